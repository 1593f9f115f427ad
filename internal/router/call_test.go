package router

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/record/usage"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/routingtest"
	"github.com/tenon-faas/tenon/test/testenv"
)

func bodyOf(size int) *strings.Reader { return strings.NewReader(strings.Repeat("x", size)) }

// unsized hides a body's length, so that it is streamed in chunks.
func unsized(body io.Reader) io.Reader { return io.MultiReader(body) }

func TestAnAnswerIsRelayedAndMetered(t *testing.T) {
	inWorld(t, Settings{}, func(t *testing.T, w *world) {
		w.instance = func(r *http.Request, conn net.Conn) {
			time.Sleep(3 * time.Second)
			answers(418, "teapot", "X-Own: kept", "Connection: X-Hop", "X-Hop: dropped")(r, conn)
		}
		a := w.get("/f").want(418, "teapot")
		wantHeaders(t, a.Header(), "X-Own", "kept", "X-Hop", "", "Connection", "", "Content-Type", "")
		testenv.Equal(t, "the records", len(w.usage), 1)
		testenv.Equal(t, "the usage", w.usage[0], usage.Call{
			Tenant: "shop", TenantUID: "uid-shop", Plan: plan.Team, Function: "f",
			End: time.Now(), Ran: 3 * time.Second, Memory: 64 << 20, BytesOut: 6,
		})
	})
}

func TestBodiesPassUpToTheLimit(t *testing.T) {
	const limit = 4 * smallBody
	inWorld(t, Settings{MaxBody: limit}, func(t *testing.T, w *world) {
		w.instance = func(r *http.Request, conn net.Conn) {
			body, _ := io.ReadAll(r.Body)
			answers(200, string(body))(r, conn)
		}
		for _, size := range []int{0, 1, smallBody, smallBody + 1, limit} {
			testenv.Equal(t, "the echo of a body with a length", w.post("/f", bodyOf(size)).want(200).Body.Len(), size)
			testenv.Equal(t, "the echo of a body in chunks", w.post("/f", unsized(bodyOf(size))).want(200).Body.Len(), size)
		}
		for _, body := range []io.Reader{bodyOf(limit + 1), unsized(bodyOf(limit + 1))} {
			a := w.post("/f", body).want(413, "limit of 131072 bytes")
			wantHeaders(t, a.Header(), "Connection", "close")
		}
		w.post("/f", iotest.ErrReader(errors.New("reset"))).want(400, "could not be read")

		w.limitShop(plan.Calls{BodySize: 10})
		w.post("/f", bodyOf(10)).want(200)
		w.post("/f", bodyOf(11)).want(413, "limit of 10 bytes")
		w.limitShop(plan.Calls{BodySize: 2 * limit}) // a plan can only lower the limit
		w.post("/f", bodyOf(limit+1)).want(413, "limit of 131072 bytes")
	})
}

// pipeListener accepts the connections that are sent to it.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error {
	close(l)
	return nil
}

func (pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

func TestACallerThatStopsSendingIsCutOff(t *testing.T) {
	inWorld(t, Settings{}, func(t *testing.T, w *world) {
		w.limitShop(plan.Calls{InFlight: 1})
		listener := make(pipeListener)
		server := &http.Server{Handler: w.router}
		go func() { _ = server.Serve(listener) }()
		defer server.Close()

		// A small body is read before the call takes the tenant's only slot, and a large one afterwards.
		for length, meanwhile := range map[int]int{100: 200, smallBody + 1: 429} {
			near, far := net.Pipe()
			listener <- far
			began := time.Now()
			_, err := fmt.Fprintf(near, "POST /f HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n", length)
			testenv.Must(t, err)
			synctest.Wait()
			w.get("/f").want(meanwhile)

			response, err := http.ReadResponse(bufio.NewReader(near), nil)
			testenv.Must(t, err)
			testenv.Equal(t, "the status", response.StatusCode, 408)
			testenv.Equal(t, "the connection is closed", response.Close, true)
			testenv.Equal(t, "the wait", time.Since(began), clientTimeout)
			testenv.Must(t, errors.Join(near.Close(), response.Body.Close()))
			synctest.Wait()
		}
	})
}

func TestATenantIsHeldToItsRate(t *testing.T) {
	inWorld(t, Settings{}, func(t *testing.T, w *world) {
		w.addTenant(tenant.Tenant{Name: "other"})
		w.route("other", "g", "g", spec{Prefix: "/g"})
		w.limitShop(plan.Calls{PerSecond: 1, Burst: 3})
		for range 3 {
			w.get("/f").want(200)
		}
		wantHeaders(t, w.get("/f").want(429, "rate of 1 calls a second").Header(), "Retry-After", "1")
		w.get("/g").want(200)

		w.limitShop(plan.Calls{PerSecond: 1, Burst: 3}) // the same limits refill nothing
		w.get("/f").want(429)
		time.Sleep(time.Second)
		w.get("/f").want(200)
		w.get("/f").want(429)
		testenv.Equal(t, "the calls that are billed", len(w.usage), 5)
	})
}

func TestATenantIsHeldToItsCallsInFlight(t *testing.T) {
	inWorld(t, Settings{}, func(t *testing.T, w *world) {
		w.limitShop(plan.Calls{InFlight: 2})
		finish := make(chan struct{})
		w.instance = func(r *http.Request, conn net.Conn) {
			<-finish
			answers(200, "")(r, conn)
		}
		first, second := w.getLater(), w.getLater()
		wantHeaders(t, w.get("/f").want(429, "2 calls in flight").Header(), "Retry-After", "1")
		close(finish)
		(<-first).want(200)
		(<-second).want(200)
		w.get("/f").want(200)
	})
}

func TestASuspendedOrCappedTenantRunsNothing(t *testing.T) {
	inWorld(t, Settings{}, func(t *testing.T, w *world) {
		w.addTenant(tenant.Tenant{Name: "other"})
		w.route("other", "f", "f", spec{Prefix: "/f"})
		w.addTenant(tenant.Tenant{Name: "shop", Suspended: true})
		w.get("/f").want(403, "suspended") // it keeps its claim
		w.get("/fission-function/shop/f", bearer(operatorToken)...).want(403, "suspended")

		w.addTenant(tenant.Tenant{Name: "shop", Capped: "1000 calls"})
		w.get("/f").want(403, "monthly cap").omits("1000 calls")
		w.get("/f", bearer(w.tokenOf("shop"))...).want(403, "monthly cap", "1000 calls")
		testenv.Equal(t, "the leases", len(w.leases), 0)

		w.addTenant(tenant.Tenant{Name: "shop"})
		testenv.Equal(t, "once it is resumed", w.summary(w.get("/f")), "shop/f /")
		testenv.Must(t, w.parts.Remove(t.Context(), tenant.Tenant{Name: "shop"}))
		testenv.Equal(t, "once it is removed", w.summary(w.get("/f")), "other/f /")
	})
}

func TestEachReasonForNoInstanceHasItsStatus(t *testing.T) {
	inWorld(t, Settings{}, func(t *testing.T, w *world) {
		for _, tt := range []struct {
			err                        error
			status                     int
			retryAfter, public, detail string
		}{
			{lease.ErrNotFound, 404, "", noRouteMessage, ""},
			{lease.ErrQueueFull, 429, "1", lease.ErrQueueFull.Error(), ""},
			{fmt.Errorf("%w: pods", lease.ErrQuota), 429, "1", "used up: pods", ""},
			{lease.ErrTimeout, 503, "1", "request id: ", ""},
			{fmt.Errorf("%w: no network", lease.ErrTenant), 503, "1", "tenant is not ready", "no network"},
			{&lease.Error{Public: "it does not load", Detail: "main.js:3"}, 500, "", sendFailedMessage + ": it does not load", "main.js:3"},
			{errors.New("disk full"), 500, "", sendFailedMessage + `\nrequest id: `, "disk full"},
			{context.Canceled, statusCallerGone, "", "", ""},
		} {
			w.acquire = func(context.Context, *fakeLease) error { return tt.err }
			a := w.get("/f").want(tt.status, tt.public)
			wantHeaders(t, a.Header(), "Retry-After", tt.retryAfter)
			if tt.detail != "" {
				a.omits(tt.detail)
				w.get("/f", bearer(w.tokenOf("shop"))...).want(tt.status, tt.public, tt.detail)
			}
		}
		testenv.Equal(t, "the calls that are billed", len(w.usage), 0)
	})
}

func TestARequestThatWasNotSentGoesToAnotherInstance(t *testing.T) {
	inWorld(t, Settings{}, func(t *testing.T, w *world) {
		w.acquire = func(_ context.Context, l *fakeLease) error {
			l.unreachable = len(w.leases)%3 < 2
			return nil
		}
		for _, size := range []int{5, smallBody + 1} {
			w.post("/f", bodyOf(size)).want(200)
			body, _ := io.ReadAll(w.received().Body)
			testenv.Equal(t, "the size of the body", len(body), size)
			wantHeaders(t, w.received().Header, "X-Fission-Function-Name", "f")
		}
		testenv.Equal(t, "the leases, requests and records", fmt.Sprint(len(w.leases), len(w.requests), len(w.usage)), "6 2 2")
	})
}

func TestARequestThatWasSentIsNeverSentAgain(t *testing.T) {
	for _, tt := range []struct {
		name   string
		exit   *lease.Error
		text   string
		billed int
	}{
		{"the instance hangs up", nil, "broke off its answer", 0},
		{"its runtime exits", &lease.Error{Public: "exited with status 3", Own: true}, "exited with status 3", 1},
		{"its node is lost", &lease.Error{Public: "the node was lost"}, "the node was lost", 0},
	} {
		t.Run(tt.name, func(t *testing.T) {
			inWorld(t, Settings{}, func(t *testing.T, w *world) {
				w.instance = hangsUp
				w.acquire = func(_ context.Context, l *fakeLease) error {
					l.exit = tt.exit
					return nil
				}
				w.get("/f").want(500, sendFailedMessage, tt.text)
				testenv.Equal(t, "the requests that reached the function", len(w.requests), 1)
				testenv.Equal(t, "the calls that are billed", len(w.usage), tt.billed)
			})
		})
	}
}

func TestATimeoutDiscardsTheInstance(t *testing.T) {
	inWorld(t, Settings{}, func(t *testing.T, w *world) {
		w.instance = hangs
		fn := routingtest.Function("shop", "f")
		fn.Spec.FunctionTimeout = 30
		w.put(fn)
		for longest, want := range map[time.Duration]time.Duration{time.Hour: 30 * time.Second, 2 * time.Second: 2 * time.Second} {
			w.limitShop(plan.Calls{LongestTimeout: longest})
			began := time.Now()
			w.get("/f").want(504, "timeout of "+want.String(), "request id: ")
			testenv.Equal(t, "the wait", time.Since(began).Truncate(time.Second), want)
			testenv.Equal(t, "the instance is discarded", w.leases[len(w.leases)-1].discarded, true)
			testenv.Equal(t, "the call is billed as failed", w.usage[len(w.usage)-1].Failed, true)
		}
		testenv.Equal(t, "the requests that reached the function", len(w.requests), 2)
	})
}

func TestAStreamThatIsCutAtItsTimeoutDiscardsTheInstance(t *testing.T) {
	const begun = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n"
	for answer, discarded := range map[string]bool{begun: true, begun + "0\r\n\r\n": false} {
		inWorld(t, Settings{}, func(t *testing.T, w *world) {
			w.instance = func(r *http.Request, conn net.Conn) {
				_, _ = io.WriteString(conn, answer)
				hangs(r, conn)
			}
			w.get("/f").want(200, "ok")
			testenv.Equal(t, "the instance is discarded", w.leases[0].discarded, discarded)
		})
	}
}

// The watch of Namespaces can be behind that of Functions, by the whole life of a namespace.
func TestACallGoesOnlyToTheTenantThatAdmittedIt(t *testing.T) {
	inWorld(t, Settings{}, func(t *testing.T, w *world) {
		for owner, status := range map[types.UID]int{"uid-shop": 200, "": 200, "uid-next": 503} {
			w.acquire = func(_ context.Context, l *fakeLease) error {
				l.tenant = owner
				return nil
			}
			w.get("/f").want(status)
		}
		testenv.Equal(t, "the requests that reached a function", len(w.requests), 2)
	})
}
