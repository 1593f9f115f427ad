package dispatch

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/base/upstream"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/instance/agent"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// testTimeout is only ever used up by a test that fails.
const testTimeout = 30 * time.Second

// world has one function, hello. The test is its executor: it reads the demands, and publishes instances.
type world struct {
	t  *testing.T
	ca *testenv.CA
	// leader is the hub that routers reach, or nil.
	leader atomic.Pointer[leader]
	// unknown is set while the executor has not seen the function.
	unknown atomic.Bool
	version atomic.Pointer[fissionv1.FunctionVersion]
	changed atomic.Pointer[func(namespace, name string)]
}

type leader struct {
	*Hub
	world   *world
	address string
	stop    func()

	mu      sync.Mutex
	demands map[string]lease.Demand
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	w := &world{t: t, ca: testenv.NewCA(t)}
	w.lead()
	return w
}

func (w *world) Get(namespace, name string) versions.Objects {
	if name != "hello" {
		return versions.Objects{}
	}
	o := versions.Objects{Function: &fissionv1.Function{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: "uid"}}}
	if v := w.version.Load(); v != nil {
		o.Versions = append(o.Versions, v)
	}
	return o
}

func (w *world) OnChange(changed func(namespace, name string)) { w.changed.Store(&changed) }

// setVersion makes hello-v1 the function's only version. The router that was made last learns of that.
func (w *world) setVersion(snapshot fissionv1.FunctionSpec) {
	spec := fissionv1.FunctionVersionSpec{FunctionName: "hello", FunctionUID: "uid", Snapshot: snapshot}
	w.version.Store(&fissionv1.FunctionVersion{ObjectMeta: metav1.ObjectMeta{Name: "hello-v1"}, Spec: spec})
	if changed := w.changed.Load(); changed != nil {
		(*changed)("acme", "hello")
	}
}

// run runs until it is stopped, or the test ends.
func (w *world) run(do func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() { do(ctx) })
	stop = func() {
		cancel()
		wg.Wait()
	}
	w.t.Cleanup(stop)
	return stop
}

func (w *world) listen() net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(w.t, err)
	return listener
}

// lead starts a hub that has adopted the views.
func (w *world) lead(views ...lease.View) {
	listener := w.listen()
	l := &leader{Hub: NewHub(), world: w, address: listener.Addr().String(), demands: map[string]lease.Demand{}}
	for _, v := range views {
		l.Publish(v)
	}
	l.stop = w.run(func(ctx context.Context) { l.Serve(ctx, listener, l) })
	w.leader.Store(l)
}

func (w *world) resign() { w.leader.Swap(nil).stop() }

func (l *leader) Demand(router string, d lease.Demand) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.demands[router] = d
	return !l.world.unknown.Load()
}

// demand waits for a router's demand that matches.
func (w *world) demand(matches func(lease.Demand) bool) (router string, d lease.Demand) {
	w.t.Helper()
	testenv.Eventually(w.t, func() error {
		l := w.leader.Load()
		l.mu.Lock()
		defer l.mu.Unlock()
		for router, d = range l.demands {
			if matches(d) {
				return nil
			}
		}
		return fmt.Errorf("the demands are %+v", l.demands)
	})
	return router, d
}

func waitingAre(n int) func(lease.Demand) bool {
	return func(d lease.Demand) bool { return d.Waiting == n }
}

func viewOf(limit int, pods ...*pod) lease.View {
	v := lease.View{Function: "uid", Limit: limit, Target: limit}
	for _, p := range pods {
		v.Instances = append(v.Instances, p.Endpoint)
	}
	return v
}

// publish returns once the routers have the view.
func (w *world) publish(v lease.View, routers ...*router) {
	w.t.Helper()
	w.leader.Load().Publish(v)
	for _, r := range routers {
		testenv.Eventually(w.t, func() error {
			r.mu.Lock()
			defer r.mu.Unlock()
			var got []link.Endpoint
			if f := r.byUID[v.Function]; f != nil {
				f.mu.Lock()
				got = f.view.Instances
				f.mu.Unlock()
			}
			if !slices.EqualFunc(got, v.Instances, func(a, b link.Endpoint) bool { return a.ID == b.ID }) {
				return fmt.Errorf("a router has %v", got)
			}
			return nil
		})
	}
}

// pod is a real agent in front of a runtime that answers with the call's body.
type pod struct {
	link.Client
	// held gets the release of each call to /hold.
	held chan func()

	mu            sync.Mutex
	ran           []string
	running, most int
}

func (w *world) pod() *pod {
	p := &pod{held: make(chan func(), 9)}
	listener := w.listen()
	runtime := httptest.NewServer(p)
	w.t.Cleanup(runtime.Close)
	public, key, err := ed25519.GenerateKey(nil)
	testenv.Must(w.t, err)
	p.Identity = w.ca.Identity(w.t, pki.Controller)
	p.Endpoint = link.Endpoint{ID: fmt.Sprintf("%.4x", public), Address: listener.Addr().String(), Key: public}
	config := link.Config{CA: w.ca.PEM, Seed: key.Seed(), Runtime: link.Runtime{Port: runtime.Listener.Addr().(*net.TCPAddr).Port}}
	a, err := agent.New(agent.Options{Config: config, Pod: p.Endpoint.ID, Root: w.t.TempDir()})
	testenv.Must(w.t, err)
	w.run(func(ctx context.Context) { a.Serve(ctx, listener) })
	w.t.Cleanup(runtime.CloseClientConnections) // or a held call would hold up a test that has failed
	_, err = p.Ask(w.t.Context(), link.Request{Verb: link.Load, Code: &link.Code{}})
	testenv.Must(w.t, err)
	return p
}

func (p *pod) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	p.running++
	p.most = max(p.most, p.running)
	p.mu.Unlock()
	body, _ := io.ReadAll(r.Body)
	switch r.URL.Path {
	case "/hold":
		released, release := context.WithCancel(r.Context())
		p.held <- release
		<-released.Done()
	case "/work":
		time.Sleep(time.Millisecond) // the function's own work, during which calls can overlap
	}
	p.mu.Lock()
	p.running--
	p.ran = append(p.ran, string(body))
	p.mu.Unlock()
	if r.URL.Path == "/crash" {
		panic(http.ErrAbortHandler)
	}
	_, _ = w.Write(body)
}

// seen returns the calls that have run, and the most that ran at once.
func (p *pod) seen() (ran []string, most int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.ran), p.most
}

type router struct {
	*Dispatcher
	t *testing.T
}

func (w *world) router(queueDepth int) *router {
	d := w.dispatcher(queueDepth, nil)
	w.run(d.Run)
	return &router{d, w.t}
}

// dispatcher returns a dispatcher that does not run yet.
func (w *world) dispatcher(queueDepth int, limiter Limiter) *Dispatcher {
	id := w.ca.Identity(w.t, pki.Router)
	return NewDispatcher(Options{
		Functions: w, QueueDepth: queueDepth, Limiter: limiter, Metrics: prometheus.NewRegistry(), Log: slog.New(slog.DiscardHandler),
		DialAgent: func(e link.Endpoint) (net.Conn, error) { return e.Dial(id) },
		DialHub: func(context.Context) (net.Conn, error) {
			if l := w.leader.Load(); l != nil {
				return net.Dial("tcp", l.address)
			}
			return nil, errors.New("nobody leads")
		},
	})
}

// call does as the real router does. The body is streamed if it starts with "stream".
func (r *router) call(ctx context.Context, path, body string) error {
	ctx, cancel := context.WithTimeout(ctx, testTimeout)
	defer cancel()
	request := &upstream.Request{HTTP: httptest.NewRequest(http.MethodPost, path, nil), Body: []byte(body), Length: int64(len(body))}
	if strings.HasPrefix(body, "stream") {
		request.Body, request.Stream = nil, strings.NewReader(body)
	}
	l, err := r.Acquire(ctx, "acme", "hello")
	for err == nil {
		err = send(l, request, body)
		if !errors.Is(err, upstream.ErrNotSent) {
			l.Release()
			return err
		}
		l, err = l.Retry(ctx, err)
	}
	return err
}

func send(l lease.Lease, request *upstream.Request, want string) error {
	response, exchange, err := l.Send(request, time.Now().Add(testTimeout))
	if exchange != nil {
		defer exchange.Close()
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	l.Answered()
	got, err := io.ReadAll(response.Body)
	exchange.WaitForUpload()
	if err == nil && string(got) != want {
		return fmt.Errorf("the call %q got the answer %q", want, got)
	}
	return err
}

// start begins a call that the test waits for later.
func (r *router) start(path, body string) <-chan error {
	done := make(chan error, 1)
	go func() { done <- r.call(r.t.Context(), path, body) }()
	return done
}

// awaitEmpty returns once the router remembers no function.
func (r *router) awaitEmpty() {
	r.t.Helper()
	testenv.Eventually(r.t, func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		left := len(r.byUID) + len(r.keysOf)
		for _, table := range []*sync.Map{&r.byName, &r.active, &r.urgent} {
			for range table.Range {
				left++
			}
		}
		if left > 0 {
			return fmt.Errorf("%d entries are left", left)
		}
		return nil
	})
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(2 * testTimeout):
		t.Fatal("waited in vain")
	}
	return value
}
