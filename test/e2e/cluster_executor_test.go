//go:build cluster

package e2e

import (
	"cmp"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/tenon-faas/tenon/internal/testenv"
)

func TestClusterPlansInTheExecutor(t *testing.T) {
	for _, scenario := range []func(*testing.T){TestTheQuotaOfPods, TestASuspendedTenantHasNoInstancePoolOrBuild} {
		t.Run(nameOf(scenario), scenario)
	}
	t.Run("someone else's quota", func(t *testing.T) {
		t.Parallel()
		sp := shared(t).tenant(t)
		hard := corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1"), corev1.ResourceLimitsCPU: resource.MustParse("4")}
		quota := &corev1.ResourceQuota{ObjectMeta: sp.meta("theirs"), Spec: corev1.ResourceQuotaSpec{Hard: hard}}
		sp.create(quota)
		testenv.Eventually(t, func() error { return cmp.Or(sp.read(quota), same("what the quota counts", len(quota.Status.Used), 2)) })
		sp.deployWorkers("a", "b")
		sp.get("/a").want(t, 200)
		sp.await("/b", 200) // the cluster may be slow to count that a's pod has gone
		sp.awaitRunning(1)
	})
}
