//go:build cluster

package e2e

import (
	"cmp"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/tenon-faas/tenon/internal/testenv"
)

func TestClusterQuotasAndAudit(t *testing.T) {
	for _, scenario := range []func(*testing.T){
		TestConsoleQuotas, TestConsoleHoldsToTheRestOfThePlan, TestConsolePassesOnTheRoutersRefusals, TestConsoleOfASuspendedTenant,
		TestConsoleShowsATenantItsOwnUsage, TestAuditTellsWhoChangedWhat, someoneElsesQuota,
	} {
		t.Run(nameOf(scenario), scenario)
	}
}

func someoneElsesQuota(t *testing.T) {
	t.Parallel()
	u := shared(t).user(t)
	hard := corev1.ResourceList{"count/functions.fission.io": resource.MustParse("1"), corev1.ResourceRequestsCPU: resource.MustParse("1500m")}
	theirs := &corev1.ResourceQuota{ObjectMeta: u.meta("theirs"), Spec: corev1.ResourceQuotaSpec{Hard: hard}}
	u.create(theirs)
	testenv.Eventually(t, func() error { return cmp.Or(u.read(theirs), same("what it counts", len(theirs.Status.Used), 2)) })
	u.add("one", "nodejs", says("x"))
	u.awaitAllowances("theirs:count/functions.fission.io=1/1", "functions=1/20")
	contains(t, u.allowances(), "/1500 ")
	before := u.stored()
	u.api("POST", "/functions", object{"name": "two", "language": "python", "code": "x"}).refused(t, 403, "functions in the ResourceQuota theirs", "1 of 1")
	equal(t, "objects", u.stored(), before)
}
