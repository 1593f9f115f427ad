package async

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	goleak.VerifyTestMain(m)
}

var (
	alice = tenant.Tenant{Name: "alice", UID: "uid-alice", Plan: plan.Team}
	bob   = tenant.Tenant{Name: "bob", UID: "uid-bob", Plan: plan.Team}
)

// world is a NATS server that can be cut off, and a store on it.
type world struct {
	t     *testing.T
	nats  *server.Server
	cut   atomic.Bool
	conn  *stream.Conn
	plans *tenant.Plans
	total int64
	*Store
}

func newWorld(t *testing.T, limits plan.Async, total int64) *world {
	t.Parallel()
	nats, err := server.NewServer(&server.Options{
		DontListen: true, JetStream: true, StoreDir: t.TempDir(), NoSigs: true, JetStreamMaxStore: 1 << 40,
	})
	testenv.Must(t, err)
	nats.Start()
	t.Cleanup(func() { nats.Shutdown(); nats.WaitForShutdown() })
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	w := &world{t: t, nats: nats, total: total, plans: tenant.NewPlans(plan.Set{plan.Team: {Async: limits}})}
	go w.relay(listener)
	w.conn, err = stream.Settings{URL: listener.Addr().String()}.Dial()
	testenv.Must(t, err)
	t.Cleanup(func() { _ = w.conn.Close() })
	w.Store = w.anotherStore()
	w.awaitStorage()
	return w
}

func (w *world) relay(listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		if w.cut.Load() {
			_ = client.Close()
		} else if inner, err := w.nats.InProcessConn(); err == nil {
			go func() { _, _ = io.Copy(inner, client); _ = inner.Close() }()
			go func() { _, _ = io.Copy(client, inner); _ = client.Close() }()
		}
	}
}

// cutOff disconnects the store from the server, and returns once the store has noticed.
func (w *world) cutOff() {
	w.cut.Store(true)
	testenv.Eventually(w.t, func() error {
		open, _ := w.nats.Connz(nil)
		for _, conn := range open.Conns {
			_ = w.nats.DisconnectClientByID(conn.Cid)
		}
		if _, err := w.stream.State(w.t.Context()); err == nil || !strings.Contains(err.Error(), "not connected") {
			return fmt.Errorf("the store says %w", err)
		}
		return nil
	})
}

func (w *world) awaitStorage() {
	w.cut.Store(false)
	testenv.Eventually(w.t, func() error { _, err := w.stream.State(w.t.Context()); return err })
}

// anotherStore returns the store that another process would have on the same stream.
func (w *world) anotherStore() *Store {
	return newStore(w.conn, w.total, w.plans, prometheus.NewRegistry(), slog.New(slog.DiscardHandler))
}

// submission takes names and values of headers in turn.
func submission(function string, body []byte, headers ...string) Submission {
	request := httptest.NewRequest(http.MethodPost, "/"+function, bytes.NewReader(body))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Add(headers[i], headers[i+1])
	}
	return Submission{Request: request, Body: request.Body, Ref: versions.Ref{Function: function}}
}

func (w *world) submit(t tenant.Tenant, function string, body []byte, headers ...string) string {
	w.t.Helper()
	call, err := w.Accept(w.t.Context(), t, submission(function, body, headers...))
	testenv.Must(w.t, err)
	return call.ID
}

func (w *world) await(t tenant.Tenant, id string, state State) (call *Call) {
	w.t.Helper()
	testenv.Eventually(w.t, func() (err error) {
		if call, err = w.Get(w.t.Context(), t, id); err == nil && call.State != state {
			return fmt.Errorf("the call is %s (%s), want %s", call.State, call.Error, state)
		}
		return err
	})
	return call
}

func (w *world) subjects(filter string) []string {
	w.t.Helper()
	index, err := w.stream.Index(w.t.Context(), filter)
	testenv.Must(w.t, err)
	return index.Subjects
}

// functions stands in for a router, and answers as the handler does.
type functions func(w http.ResponseWriter, r *http.Request, call *invoke.Stored)

func (f functions) ServeCall(w http.ResponseWriter, r *http.Request, target invoke.Target) {
	w.Header().Set(invoke.OutcomeHeader, invoke.Answered)
	f(w, r, target.Stored)
}

func echo(w http.ResponseWriter, r *http.Request, _ *invoke.Stored) {
	w.WriteHeader(http.StatusOK)
	_, _ = io.Copy(w, r.Body)
}

type namespaces []types.UID

func (n namespaces) All() (all []*corev1.Namespace) {
	for _, uid := range n {
		ns := &corev1.Namespace{}
		ns.UID = uid
		all = append(all, ns)
	}
	return all
}

// deliverer has alice and bob as its tenants.
func (w *world) deliverer(router functions) *Deliverer {
	c := NewDeliverer(DelivererOptions{
		Store: w.anotherStore(), Router: router, Namespaces: namespaces{alice.UID, bob.UID},
		Metrics: prometheus.NewRegistry(), Log: w.log,
	})
	w.t.Cleanup(func() { // the queues of one that never ran
		c.starts.Run(w.t.Context())
		c.cleanups.Run(w.t.Context())
	})
	for _, t := range []tenant.Tenant{alice, bob} {
		testenv.Must(w.t, c.Add(w.t.Context(), t))
	}
	return c
}

func (w *world) deliver(router functions) *Deliverer {
	c := w.deliverer(router)
	w.t.Cleanup(lifecycle.Start(w.t.Context(), c.Run))
	return c
}

func refused(t *testing.T, err error, status int, text string) {
	t.Helper()
	if !apierror.HasStatus(err, status) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want a refusal with %d and %q", err, status, text)
	}
}

func filler(size int) []byte { return bytes.Repeat([]byte("0123456789abcdef"), size/16+1)[:size] }

const soon = time.Millisecond
