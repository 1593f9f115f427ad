package provision

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestAnOrphanIsOlderThanItsNamespaceByADeletionsTime(t *testing.T) {
	made := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(made)}}
	var functions []*fissionv1.Function
	for _, after := range []time.Duration{-time.Hour, -5 * time.Second, -4 * time.Second, 0, time.Hour} {
		meta := metav1.ObjectMeta{Name: after.String(), CreationTimestamp: metav1.NewTime(made.Add(after))}
		functions = append(functions, &fissionv1.Function{ObjectMeta: meta})
	}
	testenv.Equal(t, "the orphans", fmt.Sprint(orphansAmong("function", functions, ns)), "[function/-1h0m0s function/-5s]")
}

func TestTheErrorCountsAllOrphansAndNamesTheFirst(t *testing.T) {
	testenv.Must(t, orphansError(nil))
	testenv.Equal(t, "the error", orphansError(strings.Fields("l k j i h g f e d c b a")).Error(),
		orphansProblem+" (12 in all): a, b, c, d, e, f, g, h, i, j. Delete them, or the namespace")
}

func TestOnlyATenantThatWasSetUpWithNoOrphansIsSparedTheCheck(t *testing.T) {
	checked := tenant.Tenant{Since: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
	const since = " Tenant since 2030-01-01T00:00:00Z."
	const retrying = ". Tenon keeps retrying." + since
	orphans := orphansError([]string{"function/f"}).Error()
	for _, tt := range []struct {
		reason, message string
		spared          bool
	}{
		{"", "", false},
		{"Registering", "Waiting for its parts." + since, false},
		{"Failed", "isolation: " + orphans + retrying, false},
		{"Failed", "access: forbidden; isolation: " + orphans + retrying, false},
		{"Removed", "No longer a tenant.", false},
		{"Active", "Serving. Tenant since 2029-01-01T00:00:00Z.", false},
		{"Active", "Serving." + since, true},
		{"Suspended", "Running nothing." + since, true},
		{"Failed", "isolation: there is no plan" + retrying, true},
	} {
		ns := &corev1.Namespace{}
		ns.Status.Conditions = []corev1.NamespaceCondition{{Type: tenant.ConditionType, Reason: tt.reason, Message: tt.message}}
		testenv.Equal(t, tt.reason+": "+tt.message, hasPassedOrphanCheck(ns, checked), tt.spared)
	}
}
