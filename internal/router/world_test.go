package router

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/base/httpserve"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/upstream"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/record/usage"
	"github.com/tenon-faas/tenon/internal/router/routing"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/routingtest"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type spec = fissionv1.HTTPTriggerSpec

const (
	operatorToken = auth.Prefix + "operator"
	// consoleTenant was made by a console. It owns the path prefix consolePrefix.
	consoleTenant = "fission-a3f9c1b2d4e6f8a1"
	consolePrefix = "/a3f9c1b2d4e6"
	clientTimeout = 10 * time.Second
)

// world is a router for the domain fn.test with its real controller, on a fake API and fake instances. It implements
// the router's other dependencies itself. Its tenant shop, on the plan team, has the function f under the prefix /f.
type world struct {
	t       *testing.T
	router  *Router
	api     *routingtest.API
	cluster *kube.Routing
	plans   plan.Set
	tokens  *auth.Tokens
	parts   tenant.Part

	// instance answers each request that reaches a function, on the raw connection.
	instance func(r *http.Request, conn net.Conn)
	// connect makes a connection to an instance. It is net.Pipe unless a test needs sockets.
	connect func() (near, far net.Conn)
	// acquire, if it is set, runs before a lease is given. It may block, change the lease, or refuse.
	acquire func(context.Context, *fakeLease) error
	// gateErr, if it is set, is the gate's answer to every JWT.
	gateErr error

	// mu guards the records below.
	mu       sync.Mutex
	requests []*http.Request
	leases   []*fakeLease
	usage    []usage.Call
	outcomes map[string]int

	logged requestLog
}

// inWorld runs a test in a synctest bubble. At its end, every lease must have been given back.
func inWorld(t *testing.T, settings Settings, test func(*testing.T, *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{
			t: t, api: &routingtest.API{}, plans: plan.Builtin(0), tokens: auth.NewTokens(operatorToken, "key"),
			instance: answers(200, "ok"), connect: net.Pipe, outcomes: map[string]int{},
		}
		w.cluster = w.api.Connect(t)
		plans := tenant.NewPlans(w.plans)
		log := slog.New(slog.DiscardHandler)
		routes := routing.NewController(routing.Options{Cluster: w.cluster, Plans: plans, Domain: "fn.test", Replica: true, Log: log})
		tenants := NewTenants(plans, false)
		settings.MaxBody = cmp.Or(settings.MaxBody, 1<<20)
		settings.Clients = httpserve.Clients{Timeout: clientTimeout}
		w.router = New(Options{
			Cluster: w.cluster, Routes: routes.Tables(), Tenants: tenants, Identifier: w.tokens, Settings: settings,
			Instances: w, Gate: w, Meter: w, Requests: &w.logged, Outcomes: w, Metrics: prometheus.NewRegistry(), Log: log,
		})
		w.parts = tenant.All(w.tokens, tenants, routes)
		defer lifecycle.Start(t.Context(), w.cluster.Run, routes.Run)()
		w.addTenant(tenant.Tenant{Name: "shop"})
		w.route("shop", "f", "f", spec{Prefix: "/f"})

		test(t, w)

		for i, l := range w.leases {
			if l.ended != 1 {
				t.Errorf("lease %d was given back %d times", i, l.ended)
			}
		}
		for state := range tenants.byName.All() {
			if calls, memory := state.counters.inFlight.Load(), state.counters.memory.Load(); calls != 0 || memory != 0 {
				t.Errorf("%s still has %d calls and %d bytes counted", state.name, calls, memory)
			}
		}
	})
}

func (w *world) addTenant(t tenant.Tenant) {
	t.UID = cmp.Or(t.UID, types.UID("uid-"+t.Name))
	t.Console = t.Name == consoleTenant
	testenv.Must(w.t, w.parts.Add(w.t.Context(), t))
}

// limitShop moves the tenant shop to a plan with these limits.
func (w *world) limitShop(calls plan.Calls) {
	w.plans["limited"] = &plan.Plan{Calls: calls, SharedRoutes: true}
	w.addTenant(tenant.Tenant{Name: "shop", Plan: "limited"})
}

// put writes objects, and returns once they are routed. Each call makes later claims than the one before.
func (w *world) put(objects ...client.Object) {
	time.Sleep(time.Millisecond)
	for _, obj := range objects {
		w.api.Put(obj)
	}
	synctest.Wait()
}

func (w *world) route(namespace, name, function string, s spec) {
	w.put(routingtest.Function(namespace, function), routingtest.Trigger(namespace, name, function, s))
}

// newRequest takes a host and a path as its target, and the names and values of headers in turn.
func newRequest(method, target string, body io.Reader, headers ...string) *http.Request {
	host, path, _ := strings.Cut(target, "/")
	r := httptest.NewRequest(method, "/"+path, body)
	r.Host = cmp.Or(host, "router.test")
	for i := 0; i < len(headers); i += 2 {
		r.Header.Add(headers[i], headers[i+1])
	}
	return r
}

func (w *world) serve(handler http.Handler, r *http.Request) answer {
	recorder := httptest.NewRecorder()
	what := r.Method + " " + r.Host + r.RequestURI
	handler.ServeHTTP(recorder, r)
	return answer{recorder, w.t, what}
}

func (w *world) get(target string, headers ...string) answer {
	return w.serve(w.router, newRequest("GET", target, nil, headers...))
}

func (w *world) post(target string, body io.Reader) answer {
	return w.serve(w.router, newRequest("POST", target, body))
}

// getLater starts a call of /f, and returns once that can get no further.
func (w *world) getLater(headers ...string) <-chan answer {
	result := make(chan answer, 1)
	go func() { result <- w.get("/f", headers...) }()
	synctest.Wait()
	return result
}

func bearer(token string) []string { return []string{"Authorization", "Bearer " + token} }

func (w *world) tokenOf(namespace string) string {
	token, _ := w.tokens.Token(namespace)
	return token
}

// received returns the last request that reached a function.
func (w *world) received() *http.Request {
	w.t.Helper()
	if len(w.requests) == 0 {
		w.t.Fatal("no request has reached a function")
	}
	return w.requests[len(w.requests)-1]
}

// summary returns "<namespace>/<function> <URL as the function saw it>" for an answer of 200, and else the status.
func (w *world) summary(a answer) string {
	if a.Code != 200 {
		return strings.TrimSpace(fmt.Sprint(a.Code, " ", a.Header().Get("Location")))
	}
	r := w.received()
	return r.Header.Get("X-Fission-Function-Namespace") + "/" + r.Header.Get("X-Fission-Function-Name") + " " + r.RequestURI
}

type answer struct {
	*httptest.ResponseRecorder
	t       *testing.T
	request string
}

// want checks the status, and that the body has each text.
func (a answer) want(status int, texts ...string) answer {
	a.t.Helper()
	if a.Code != status {
		a.t.Fatalf("%.80s: got %d %q, want %d", a.request, a.Code, a.Body, status)
	}
	for _, text := range texts {
		if !strings.Contains(a.Body.String(), text) {
			a.t.Errorf("%.80s: the body %q lacks %q", a.request, a.Body, text)
		}
	}
	return a
}

func (a answer) omits(text string) {
	a.t.Helper()
	if strings.Contains(a.Body.String(), text) {
		a.t.Errorf("%.80s: the body %q has %q", a.request, a.Body, text)
	}
}

// wantHeaders takes names and values in turn. A blank value means that the header must be absent.
func wantHeaders(t *testing.T, header http.Header, pairs ...string) {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		testenv.Equal(t, "the header "+pairs[i], strings.Join(header.Values(pairs[i]), ", "), pairs[i+1])
	}
}

// answers returns an instance that sends a status, a body and lines of headers.
func answers(status int, body string, headers ...string) func(*http.Request, net.Conn) {
	return func(_ *http.Request, conn net.Conn) {
		headers := append([]string{fmt.Sprint("Content-Length: ", len(body))}, headers...)
		_, _ = fmt.Fprintf(conn, "HTTP/1.1 %d X\r\n%s\r\n\r\n%s", status, strings.Join(headers, "\r\n"), body)
	}
}

// hangs is an instance that never answers.
func hangs(_ *http.Request, conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }

// hangsUp is an instance that closes the connection once it has read the request.
func hangsUp(*http.Request, net.Conn) {}

// Acquire implements Instances.
func (w *world) Acquire(ctx context.Context, namespace, name string) (lease.Lease, error) {
	l := &fakeLease{world: w, target: name, function: w.cluster.Functions.Get(namespace, versions.ParseKey(name).Function)}
	if l.function == nil {
		return nil, lease.ErrNotFound
	}
	if w.acquire != nil {
		if err := w.acquire(ctx, l); err != nil {
			return nil, err
		}
	}
	l.pool = upstream.NewPool(l.dial)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.leases = append(w.leases, l)
	return l, nil
}

// Record implements Meter.
func (w *world) Record(call usage.Call) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.usage = append(w.usage, call)
}

// CountVersion implements Outcomes.
func (*world) CountVersion(string, *versions.Target, bool) {}

// Count implements Outcomes.
func (w *world) Count(_, trigger, function string, failed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.outcomes[fmt.Sprint(trigger, " ", function, " failed=", failed)]++
}

// keyOf and personOf return the only API key and the only JWT that the gate accepts for a tenant.
func keyOf(namespace string) string    { return auth.KeyPrefix + namespace }
func personOf(namespace string) string { return "ey." + namespace + ".signature" }

// HasKey implements Gate.
func (w *world) HasKey(_ context.Context, namespace, token string) bool {
	return token == keyOf(namespace)
}

// CheckPerson implements Gate.
func (w *world) CheckPerson(_ context.Context, namespace, token string) error {
	if w.gateErr == nil && token != personOf(namespace) {
		return unauthorized("the token is of nobody who may call this route")
	}
	return w.gateErr
}

// fakeLease is a lease on an instance at the other end of world.connect.
type fakeLease struct {
	world    *world
	function *fissionv1.Function
	target   string
	pool     *upstream.Pool

	// These are for world.acquire to set.
	tenant      types.UID
	unreachable bool
	exit        *lease.Error

	// ended counts the calls of Release and Retry.
	ended     int
	discarded bool
}

func (l *fakeLease) dial() (net.Conn, error) {
	if l.unreachable {
		return nil, net.ErrClosed
	}
	near, far := l.world.connect()
	instance := l.world.instance
	go func() {
		defer far.Close()
		r, err := http.ReadRequest(bufio.NewReader(far))
		if err != nil {
			return
		}
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		w := l.world
		w.mu.Lock()
		w.requests = append(w.requests, r)
		w.mu.Unlock()
		instance(r, far)
	}()
	return near, nil
}

func (l *fakeLease) Send(r *upstream.Request, deadline time.Time) (*http.Response, *upstream.Exchange, error) {
	return l.pool.Send(r, deadline)
}

func (l *fakeLease) Retry(ctx context.Context, _ error) (lease.Lease, error) {
	l.Release()
	return l.world.Acquire(ctx, l.function.Namespace, l.target)
}

func (l *fakeLease) Release() {
	l.ended++
	l.pool.Close()
}

func (l *fakeLease) Function() *fissionv1.Function { return l.function }
func (l *fakeLease) Tenant() types.UID             { return l.tenant }
func (l *fakeLease) Memory() int64                 { return 64 << 20 }
func (l *fakeLease) Cold() bool                    { return false }
func (l *fakeLease) ColdStart() time.Duration      { return 0 }
func (l *fakeLease) Answered()                     {}
func (l *fakeLease) Discard()                      { l.discarded = true }
func (l *fakeLease) ExitReason() *lease.Error      { return l.exit }
