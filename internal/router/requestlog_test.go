package router

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/record/requests"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/routingtest"
	"github.com/tenon-faas/tenon/test/testenv"
)

// requestLog is a RequestLog that keeps the last call.
type requestLog struct {
	mu    sync.Mutex
	calls int
	key   requests.Key
	last  requests.Entry
}

func (l *requestLog) Record(key requests.Key, entry requests.Entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls++
	l.key = key
	l.last = entry
}

// wantLogged checks that one call has been logged since the last check, and how that has ended.
func (w *world) wantLogged(status int, outcome requests.Outcome, reason, cause string) requests.Entry {
	w.t.Helper()
	got := w.logged.last
	testenv.Equal(w.t, "the calls logged", w.logged.calls, 1)
	if got.Status != status || got.Outcome != outcome || got.Reason != reason || !strings.Contains(got.Cause, cause) {
		w.t.Errorf("want %d, outcome %d, %q and %q; got %+v", status, outcome, reason, cause, got)
	}
	w.logged.calls = 0
	return got
}

func TestARequestIDIsKeptOrMadeAndNoFunctionChangesIt(t *testing.T) {
	inWorld(t, Settings{}, func(t *testing.T, w *world) {
		const name = invoke.RequestIDHeader
		w.instance = answers(200, "ok", name+": forged", componentHeader+": executor", "Connection: "+name)
		longest := strings.Repeat("~", invoke.MaxRequestID)
		for sent, kept := range map[string]bool{"a-1": true, longest: true, longest + "~": false, "": false, "a b": false, "é": false} {
			a := w.get("/f", name, sent, "X_Fission_Request_Id", "other", "Connection", name).want(200)
			id := a.Header().Get(name)
			if made, err := uuid.Parse(id); kept && id != sent || !kept && (err != nil || made.Version() != 4) {
				t.Errorf("%q gives the ID %q", sent, id)
			}
			wantHeaders(t, a.Header(), name, id, componentHeader, "")
			wantHeaders(t, w.received().Header, name, id, "X_Fission_Request_Id", "")
			testenv.Equal(t, "the logged ID", w.logged.last.ID, id)
		}
		for path, status := range map[string]int{"/absent": 404, "/a/../f": 301, "/fission-function/shop/f": 401, "/router-healthz": 200} {
			wantHeaders(t, w.get(path, name, "mine").want(status).Header(), name, "mine")
		}

		w.instance = func(_ *http.Request, conn net.Conn) {
			_, _ = fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nTrailer: %[1]s\r\n%[1]s: forged\r\n\r\n"+
				"2\r\nok\r\n0\r\n%[1]s: forged\r\n\r\n", name)
		}
		streamed := httptest.NewRecorder()
		w.router.ServeCall(streamed, newRequest("GET", "/", nil), invoke.Target{Tenant: "shop", Function: "f"})
		wantHeaders(t, streamed.Header(), name, w.received().Header.Get(name), http.TrailerPrefix+name, "")
		testenv.Must(t, uuid.Validate(streamed.Header().Get(name)))
	})
}

func TestAFailureNamesItsComponentAndShowsItsDetailOnlyToTheOwner(t *testing.T) {
	inWorld(t, Settings{}, func(t *testing.T, w *world) {
		const detail = `File "<main.py>", line 3`
		w.acquire = func(context.Context, *fakeLease) error { return &lease.Error{Detail: detail} }
		public := sendFailedMessage + "\nrequest id: id-1"
		want := map[string]string{"error": public, "component": "executor", "reason": "specialization_failed", "requestId": "id-1"}
		check := func(a *httptest.ResponseRecorder) {
			t.Helper()
			var got map[string]string
			testenv.Must(t, json.Unmarshal(a.Body.Bytes(), &got))
			testenv.Equal(t, "the body", fmt.Sprint(got), fmt.Sprint(want))
			wantHeaders(t, a.Header(), componentHeader, "executor", "Content-Type", "application/json")
			w.wantLogged(500, requests.Failed, "specialization_failed", detail)
		}
		check(w.get("/f", invoke.RequestIDHeader, "id-1", "X-Fission-Debug", "true").ResponseRecorder)
		want["message"] = detail
		check(w.get("/f", invoke.RequestIDHeader, "id-1", "Authorization", "Bearer "+w.tokenOf("shop")).ResponseRecorder)

		delete(want, "message")
		want["error"] += "\n\n" + detail
		own := httptest.NewRecorder()
		w.router.ServeCall(own, newRequest("GET", "/", nil, invoke.RequestIDHeader, "id-1"), invoke.Target{Tenant: "shop", Function: "f"})
		check(own)

		page := w.get("/f", invoke.RequestIDHeader, "id-1", "Accept", "text/html,*/*")
		testenv.Equal(t, "what a browser gets", page.Body.String(), public+"\n")
	})
}

func TestTheRequestLogSaysHowEachCallEnded(t *testing.T) {
	inWorld(t, Settings{MaxBody: 10}, func(t *testing.T, w *world) {
		w.instance = func(r *http.Request, conn net.Conn) {
			time.Sleep(2 * time.Second)
			answers(404, "its own")(r, conn)
		}
		began := time.Now()
		w.get("/f/a%2Fb?token=secret")
		got := w.wantLogged(404, requests.Served, "", "")
		testenv.Equal(t, "the call", fmt.Sprint(got.Method, " ", got.Path, " ", got.Duration, " ", got.Stage), "GET /f/a%2Fb 2s production")
		testenv.Equal(t, "its time", got.Time.Equal(began), true)
		testenv.Equal(t, "its key", w.logged.key, requests.Key{Tenant: "uid-shop", Function: w.cluster.Functions.Get("shop", "f").UID})

		w.instance = answers(503, "its own")
		w.get("/f")
		w.wantLogged(503, requests.Failed, "function_error", "")
		w.instance = hangs
		w.get("/f")
		w.wantLogged(504, requests.Failed, "function_timeout", "timeout of 1m0s")
		w.instance = hangsUp
		w.get("/f")
		w.wantLogged(500, requests.Failed, "function_error", brokenOffMessage)
		for reason, then := range map[string]func(*http.Request, net.Conn){"function_error": hangsUp, "function_timeout": hangs} {
			w.instance = func(r *http.Request, conn net.Conn) {
				_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf")
				then(r, conn)
			}
			w.get("/f")
			w.wantLogged(200, requests.Failed, reason, "its answer")
		}

		w.post("/f", strings.NewReader("more than ten bytes"))
		w.wantLogged(413, requests.Refused, "refused", "limit of 10 bytes")
		w.acquire = func(context.Context, *fakeLease) error { return context.Canceled }
		w.get("/f")
		w.wantLogged(499, requests.Served, "client_disconnect", "hung up")
		w.acquire = func(context.Context, *fakeLease) error { return lease.ErrQueueFull }
		w.limitShop(plan.Calls{PerSecond: 1})
		wantHeaders(t, w.get("/f").Header(), componentHeader, "executor")
		w.wantLogged(429, requests.Refused, "capacity_exceeded", "waiting")
		wantHeaders(t, w.get("/f").Header(), componentHeader, "router")
		w.wantLogged(429, requests.Refused, "capacity_exceeded", "plan's rate")

		private := routingtest.Trigger("shop", "private", "f", spec{Prefix: "/private"})
		private.Annotations = map[string]string{"tenon.dev/auth": "api-key"}
		w.put(private)
		w.get("/private").want(401)
		w.wantLogged(401, requests.Refused, "refused", "private")

		w.get("/fission-function/shop/absent", bearer(operatorToken)...)
		testenv.Equal(t, "the calls logged for a function that does not exist", w.logged.calls, 0)
	})
}

func TestACallByNameCanFollowTheFunctionsOwnRoute(t *testing.T) {
	inWorld(t, Settings{}, func(t *testing.T, w *world) {
		w.addTenant(tenant.Tenant{Name: consoleTenant})
		w.route(consoleTenant, "users", "users", spec{RelativeURL: consolePrefix + "/users/{id}"})
		w.route(consoleTenant, "files", "users", spec{Prefix: consolePrefix + "/files/"})
		w.route(consoleTenant, "me", "other", spec{RelativeURL: consolePrefix + "/users/me"})
		for path, want := range map[string]string{
			"/users/a%2Fb?q=1":             "/users/a%2Fb?q=1 a/b",
			"/users/me":                    "/users/me me",
			consolePrefix + "/users/7?q=1": "/?q=1 7",
			"/files/a":                     "/files/a ",
			consolePrefix + "/files/a":     "/a ",
			"/elsewhere":                   "/elsewhere ",
		} {
			target := invoke.Target{Tenant: consoleTenant, Function: "users", FollowRoute: true}
			w.router.ServeCall(httptest.NewRecorder(), newRequest("DELETE", path, nil), target)
			testenv.Equal(t, path, w.received().RequestURI+" "+w.received().Header.Get("X-Fission-Params-Id"), want)
		}
	})
}
