package router

import (
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

func (w *world) invoke(path string, target invoke.Target, headers ...string) answer {
	handler := http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) { w.router.ServeCall(out, r, target) })
	return w.serve(handler, newRequest("GET", path, nil, headers...))
}

func TestTenonCallsWithTheTenantsRights(t *testing.T) {
	inWorld(t, Settings{}, func(t *testing.T, w *world) {
		w.addTenant(tenant.Tenant{Name: consoleTenant})
		w.route(consoleTenant, "c", "c", spec{Prefix: consolePrefix + "/c"})
		w.makePrivate(consoleTenant, "c")
		w.instance = answers(200, "", invoke.RefusedHeader+": true")

		timer := invoke.Target{Tenant: consoleTenant, Function: "c", Timer: "nightly", TellCold: true}
		a := w.invoke("/x", timer, "Prefer", "respond-async")
		testenv.Equal(t, "a call by name", w.summary(a), consoleTenant+"/c /x")
		wantHeaders(t, w.received().Header, "X-Fission-Timer-Name", "nightly", "Prefer", "")
		wantHeaders(t, a.Header(), invoke.RefusedHeader, "", invoke.ColdHeader, "false")

		for path, want := range map[string]string{
			"/c/x": consoleTenant + "/c /x", consolePrefix + "/c/x": consoleTenant + "/c /x", "/f": "404",
		} {
			testenv.Equal(t, "a call to "+path, w.summary(w.invoke(path, invoke.Target{Tenant: consoleTenant})), want)
		}
	})
}

func TestADeliveryIsToldWhoseFaultAFailureIs(t *testing.T) {
	inWorld(t, Settings{}, func(t *testing.T, w *world) {
		deliver := func(stored invoke.Stored, status int, outcome, reached string) {
			t.Helper()
			a := w.invoke("/f/x", invoke.Target{Stored: &stored}).want(status)
			wantHeaders(t, a.Header(), invoke.OutcomeHeader, outcome, invoke.ReachedHeader, reached)
		}
		stored := invoke.Stored{Tenant: "shop", TenantUID: "uid-shop", Function: "f", Covered: 2, Anonymous: true}
		w.instance = answers(503, "", invoke.OutcomeHeader+": forged")
		deliver(stored, 503, "answered", "")
		testenv.Equal(t, "the path", w.received().RequestURI, "/x")
		w.instance = hangsUp
		deliver(stored, 502, "failed", "true")
		deliver(invoke.Stored{Tenant: "shop", TenantUID: "uid-shop", Function: "gone"}, 404, "failed", "")
		deliver(invoke.Stored{Tenant: "shop", TenantUID: "uid-earlier", Function: "f"}, 502, "unsent", "")
		w.makePrivate("shop", "f")
		deliver(stored, 401, "failed", "")
		w.addTenant(tenant.Tenant{Name: "shop", Suspended: true})
		deliver(stored, 403, "unsent", "")
	})
}

func TestATriggerLearnsOfADeliveryWhileTheFunctionRuns(t *testing.T) {
	inWorld(t, Settings{}, func(t *testing.T, w *world) {
		w.instance = func(r *http.Request, conn net.Conn) {
			time.Sleep(10 * time.Second)
			answers(200, "")(r, conn)
		}
		began := time.Now()
		var sentAfter time.Duration
		request := newRequest("POST", "/", nil)
		sent := func() { sentAfter = time.Since(began) }
		_, fate, err := invoke.Track(w.router, request, invoke.Target{Tenant: "shop", Function: "f"}, sent)
		if err != nil || fate != invoke.Delivered || sentAfter != invoke.SentAfter {
			t.Errorf("got %v and %v, and the announcement after %s", fate, err, sentAfter)
		}
	})
}
