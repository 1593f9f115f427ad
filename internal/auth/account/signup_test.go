package account

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

// atOnce makes requests in parallel, and counts them by their status.
func atOnce(count int, request func(i int) error) map[int]int {
	errs := make([]error, count)
	var requests sync.WaitGroup
	for i := range count {
		requests.Go(func() { errs[i] = request(i) })
	}
	requests.Wait()
	statuses := map[int]int{}
	for _, err := range errs {
		switch refusal, ok := errors.AsType[*apierror.Error](err); {
		case ok:
			statuses[refusal.Status]++
		case err == nil:
			statuses[http.StatusOK]++
		default:
			statuses[http.StatusInternalServerError]++
		}
	}
	return statuses
}

func wantStatuses(t *testing.T, what string, got, want map[int]int) {
	t.Helper()
	if !maps.Equal(got, want) {
		t.Errorf("%s: got the statuses %v, want %v", what, got, want)
	}
}

func TestTheFirstRequestMakesATenant(t *testing.T) {
	inWorld(t, "", func(t *testing.T, w *world) {
		ada := person("prod", "ada")
		ada.Who.Email = "ada@example.com"
		first, err := w.Authenticate(t.Context(), ada)
		testenv.Must(t, err)
		ns := first.Namespace
		labels := map[string]string{"fission.io/managed": "true", "managed-by": "fission-console", podSecurityLabel: "restricted"}
		owner := map[string]string{ProviderAnnotation: "prod", SubjectAnnotation: digest("ada"), NameAnnotation: "ada@example.com"}
		if ns.Name != "fission-"+digest("ada")[:16] || !maps.Equal(ns.Labels, labels) || !maps.Equal(ns.Annotations, owner) {
			t.Errorf("the namespace is %+v", ns.ObjectMeta)
		}
		second := w.signIn(ada)
		if first.Arrival != SignedUp || second.Arrival != Returned || second.Namespace.UID != ns.UID {
			t.Errorf("the arrivals are %d and %d, want a sign-up and a return to the same tenant", first.Arrival, second.Arrival)
		}
	})
}

func TestRacingFirstRequestsCountAsOneSignUp(t *testing.T) {
	inWorld(t, "signUps: {perMinute: 1}", func(t *testing.T, w *world) {
		got := atOnce(8, func(int) error { return w.try(person("prod", "ada")) })
		wantStatuses(t, "one person's first requests", got, map[int]int{200: 8})
		w.wantTenants(1)
	})
}

func TestSignUpsAreLimitedInRate(t *testing.T) {
	inWorld(t, "signUps: {perMinute: 2}", func(t *testing.T, w *world) {
		w.signIn(person("prod", "first"))
		w.signIn(person("prod", "second"))
		err := w.try(person("prod", "third"))
		refusal, ok := errors.AsType[*apierror.Error](err)
		if !ok || refusal.Status != http.StatusTooManyRequests || refusal.RetryAfter != 30*time.Second {
			t.Fatalf("the third sign-up: got %#v, want 429 and a wait of 30s", err)
		}
		w.signIn(person("prod", "first")) // who is not signing up
		time.Sleep(refusal.RetryAfter)
		testenv.Must(t, w.try(person("prod", "third")))
	})
}

func TestSignUpsAreLimitedInNumber(t *testing.T) {
	inWorld(t, "signUps: {maxTenants: 2}", func(t *testing.T, w *world) {
		operators := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "acme", Labels: map[string]string{tenant.Label: "true"}}}
		testenv.Must(t, w.api.Create(t.Context(), operators)) // which does not count
		first := w.signIn(person("prod", "first"))
		got := atOnce(5, func(i int) error { return w.try(person("prod", fmt.Sprint("late", i))) })
		wantStatuses(t, "sign-ups for the last free slot", got, map[int]int{200: 1, 403: 4})
		wantRefusal(t, "a further sign-up", w.try(person("prod", "last")), http.StatusForbidden, "limit is 2")

		w.deleteNamespace(first.Namespace.Name)
		testenv.Must(t, w.try(person("prod", "last")))
	})
}

func TestARefusedSignUpMakesNoTenant(t *testing.T) {
	inWorld(t, "signUps: {perMinute: 1, emailDomains: [example.com], claims: {plan: [paid]}}", func(t *testing.T, w *world) {
		with := func(email string, verified bool, plan string) Credential {
			const saved = `{"provider":"prod","token":{"sub":"ada","email":%q,"email_verified":%t,"plan":%q}}`
			who, err := w.Verifier.Restore(fmt.Appendf(nil, saved, email, verified, plan))
			testenv.Must(t, err)
			return Credential{Who: &who}
		}
		good := with("ada@example.com", true, "paid")
		existing := good
		existing.Existing = true
		for _, tt := range []struct {
			name       string
			credential Credential
			status     int
			reason     string
		}{
			{"another domain", with("ada@example.com.else.test", true, "paid"), http.StatusForbidden, "operator's domains"},
			{"an unverified address", with("ada@example.com", false, "paid"), http.StatusForbidden, "verified"},
			{"another claim", with("ada@example.com", true, "free"), http.StatusForbidden, "claim plan"},
			{"a credential only for an existing tenant", existing, http.StatusUnauthorized, "no tenant yet"},
		} {
			wantRefusal(t, tt.name, w.try(tt.credential), tt.status, tt.reason)
		}
		w.records.down.Store(true)
		wantRefusal(t, "while the history cannot be read", w.try(good), http.StatusServiceUnavailable, "storage")
		w.wantTenants(0)

		w.records.down.Store(false)
		w.signIn(good) // the refusals have not used up the rate
		w.records.down.Store(true)
		w.signIn(person("prod", "ada")) // a tenant that exists needs neither the rules nor storage
	})
}

func TestANamespaceWithNoOwnerIsAdoptedOnce(t *testing.T) {
	inWorld(t, "adopt: [prod, dev]", func(t *testing.T, w *world) {
		for _, subject := range []string{"ada", "contested"} {
			labels := map[string]string{tenant.Label: "true", tenant.ConsoleLabel: tenant.ConsoleName}
			ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: NamespaceOf(subject), Labels: labels}}
			testenv.Must(t, w.api.Create(t.Context(), ns))
		}
		wantRefusal(t, "a provider that may not adopt", w.try(person("cloud", "ada")), http.StatusUnauthorized, "no recorded owner")
		if s := w.signIn(person("prod", "ada")); s.Arrival != Adopted {
			t.Errorf("the arrival is %d, want an adoption", s.Arrival)
		}
		wantRefusal(t, "a second adoption", w.try(person("dev", "ada")), http.StatusUnauthorized, "another identity")

		got := atOnce(6, func(i int) error { return w.try(person([]string{"prod", "dev"}[i%2], "contested")) })
		wantStatuses(t, "two identities that race", got, map[int]int{200: 3, 401: 3})
	})
}
