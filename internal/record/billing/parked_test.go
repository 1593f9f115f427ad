package billing

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/test/testenv"
)

// operate makes a request to the operator's routes, and returns the answer's body.
func operate(t *testing.T, o *outbox, method, path string, want int) []byte {
	t.Helper()
	routes, mux := map[string]http.Handler{}, http.NewServeMux()
	o.addTo(routes)
	for pattern, handler := range routes {
		mux.Handle(pattern, handler)
	}
	answer := httptest.NewRecorder()
	mux.ServeHTTP(answer, httptest.NewRequest(method, ParkedPath+path, nil))
	if answer.Code != want {
		t.Fatalf("%s %s = %d %s, want %d", method, path, answer.Code, answer.Body, want)
	}
	return answer.Body.Bytes()
}

func parkedIn(t *testing.T, o *outbox) (all []string) {
	t.Helper()
	var page ParkedPage
	testenv.Must(t, json.Unmarshal(operate(t, o, "GET", "", 200), &page))
	for _, e := range page.Events {
		all = append(all, fmt.Sprint(e.Number, "=", e.ID, ":", e.Status))
	}
	return all
}

func TestAnEventThatIsAlwaysRejectedHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusBadRequest, http.StatusForbidden, http.StatusInternalServerError} {
		conn, _ := connect(t, t.TempDir())
		var fixed atomic.Bool
		other, picky := newReceiver(t, accepts), newReceiver(t, func(_ http.Header, r *http.Request) int {
			if strings.HasPrefix(r.Header.Get("Webhook-Id"), "bad") && !fixed.Load() {
				return status
			}
			return http.StatusOK
		})
		o := newOutbox(conn, settings(picky.url, other.url), prometheus.NewRegistry(), quiet())
		o.clock = &instantClock{}
		add(t, o, "a", "bad<1>", "bad2", "b")
		stop := lifecycle.Start(t.Context(), o.run)
		picky.await(t, "a", "b")
		other.await(t, "a", "bad<1>", "bad2", "b")
		testenv.Eventually(t, func() error {
			return same("parked", fmt.Sprint(parkedIn(t, o)), fmt.Sprintf("[1=bad<1>:%d 2=bad2:%[1]d]", status))
		})
		stop()
		testenv.Must(t, o.countParked(t.Context()))
		testenv.Must(t, same("the metric", testutil.ToFloat64(o.parkedNow.WithLabelValues(o.hooks[0].name)), 2))
		testenv.Must(t, same("lost", testutil.ToFloat64(o.hooks[0].lost), 0))

		operate(t, o, "POST", "/1/resend", 502)
		fixed.Store(true)
		operate(t, o, "POST", "/1/resend", 200)
		picky.await(t, "a", "b", "bad<1>")
		operate(t, o, "POST", "/1/resend", 404)
		o.client.CloseIdleConnections()

		moved := newOutbox(conn, settings(other.url), prometheus.NewRegistry(), quiet())
		operate(t, moved, "POST", "/2/resend", 409)
		operate(t, moved, "POST", "/2/resend?to=2", 400)
		operate(t, moved, "DELETE", "/2", 200)
		testenv.Must(t, same("parked", len(parkedIn(t, moved)), 0))
	}
}

func TestNothingIsParkedWhileAReceiverFailsEveryEvent(t *testing.T) {
	t.Parallel()
	conn, _ := connect(t, t.TempDir())
	var fixed atomic.Bool
	r := newReceiver(t, func(http.Header, *http.Request) int {
		if fixed.Load() {
			return http.StatusOK
		}
		return http.StatusInternalServerError
	})
	o := newOutbox(conn, settings(r.url), prometheus.NewRegistry(), quiet())
	defer o.client.CloseIdleConnections()
	add(t, o, "a", "b", "c")
	for range 2 * suspectTries {
		testenv.Must(t, same("it fails", o.hooks[0].sendPage(t.Context()) != nil, true))
	}
	fixed.Store(true)
	testenv.Must(t, o.hooks[0].sendPage(t.Context()))
	r.await(t, "a", "b", "c")
	testenv.Must(t, same("parked", len(parkedIn(t, o)), 0))
}

func TestEachURLCanHaveItsOwnSecret(t *testing.T) {
	const first, second = "https://a.test/x?y=1", "https://b.test"
	own := "whsec_" + strings.Repeat("A", 43) + "="
	s := settings(first, second)
	s.Secret = exampleSecret + "\n" + first + "=" + own
	testenv.Must(t, s.Check())
	for url, size := range map[string]int{first: 32, second: 24} {
		keys, err := s.secretsFor(url)
		if err != nil || len(keys) != 1 || len(keys[0]) != size {
			t.Errorf("%s has the keys %x, and %v", url, keys, err)
		}
	}
	for secret, want := range map[string]string{
		first + "=" + own:                          "no secret for --hook-url number 2",
		exampleSecret + " https://c.test=" + own:   "number 2 in $TENON_HOOK_SECRET is for a URL that is no --hook-url",
		exampleSecret + " " + first + "=whsec_AAA": "number 2 in $TENON_HOOK_SECRET is not",
	} {
		s.Secret = secret
		if got := fmt.Sprint(s.Check()); !strings.Contains(got, want) || strings.Contains(got, ".test") {
			t.Errorf("got %q, want %q and no URL", got, want)
		}
	}
}
