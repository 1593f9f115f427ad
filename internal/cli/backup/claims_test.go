package backup

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

func year(n int) time.Time { return time.Date(n, 1, 1, 0, 0, 0, 0, time.UTC) }

func TestAnExportCarriesNoBackdatedClaim(t *testing.T) {
	imported := tenant.ImportedClaims("").With("imported", year(2010))
	ns := &corev1.Namespace{}
	ns.Annotations = map[string]string{tenant.ImportedClaimsAnnotation: string(imported)}
	ns.Status.Conditions = []corev1.NamespaceCondition{
		{Type: tenant.ConditionType, Message: "Served. Tenant since 2020-01-01T00:00:00Z."},
	}
	for _, c := range []struct {
		what, uid             string
		created, stated, want int
	}{
		{"a true claim", "own", 2021, 2022, 2022},
		{"one before its trigger", "own", 2021, 2000, 2021},
		{"one before its tenant", "own", 2015, 2016, 2020},
		{"an imported one", "imported", 2021, 2010, 2010},
		{"one before its import's", "imported", 2021, 2000, 2021},
	} {
		trigger := objectOf(t, fmt.Sprintf(`{kind: HTTPTrigger, spec: {prefix: /shop},
			metadata: {name: shop, uid: %s, creationTimestamp: "%d-01-01T00:00:00Z"},
			status: {claim: {time: "%d-01-01T00:00:00.000000Z"}}}`, c.uid, c.created, c.stated))
		if got := claimsOf(ns, []*object{trigger})["shop"]; !got.Equal(year(c.want)) {
			t.Errorf("%s is exported as of %v, want %d", c.what, got, c.want)
		}
	}
}

func TestAClaimDatedAheadDoesNotPostponeImportedOnes(t *testing.T) {
	scheme := runtime.NewScheme()
	testenv.Must(t, fissionv1.AddToScheme(scheme))
	resident := &fissionv1.HTTPTrigger{ObjectMeta: metav1.ObjectMeta{Namespace: "resident", Name: "any"}}
	resident.Spec.Prefix = "/any"
	resident.Status.Claim = &fissionv1.Claim{Time: metav1.NewMicroTime(year(2999))}
	inst := installation{client: fake.NewClientBuilder().WithScheme(scheme).WithObjects(resident).Build()}

	began := time.Now()
	clock, err := inst.newClaimClock(t.Context(), []tenantEntry{{Name: "acme", Claims: map[string]time.Time{"a": year(2020)}}})
	testenv.Must(t, err)
	if got := clock.timeOf(year(2020)); got.Before(began) || got.After(time.Now().Add(time.Second)) {
		t.Errorf("the imported claim is of %v, want the time of the import", got)
	}
}
