package queue

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube/secrets"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/call/async"
	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
	"github.com/tenon-faas/tenon/test/testenv/broker"
)

const loopback = "127.0.0.1"

func TestMain(m *testing.M) {
	// The tests mostly wait for brokers, so more of them can run at once than there are cores.
	// A -parallel on the command line still wins, because the flags are parsed later.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

func newNATS(t *testing.T) *broker.NATS { return broker.NewNATS(t, &server.Options{Host: loopback}) }

func onBoth(t *testing.T, scenario func(*testing.T, *fixture)) {
	t.Parallel()
	t.Run("kafka", func(t *testing.T) { t.Parallel(); scenario(t, newFixture(t, broker.NewKafka(t, loopback))) })
	t.Run("jetstream", func(t *testing.T) { t.Parallel(); scenario(t, newFixture(t, newNATS(t))) })
}

// fixture runs a trigger against a real broker. It stands in for the router, the tenant's Secret and the dead letters.
type fixture struct {
	broker.Broker
	t        *testing.T
	trigger  *fissionv1.MessageQueueTrigger
	spec     *fissionv1.MessageQueueTriggerSpec
	plan     plan.Plan
	deps     dependencies
	registry *prometheus.Registry
	// function is the tenant's function. The default echoes the body, and uses a body that is a number as the status.
	function func(w http.ResponseWriter, r *http.Request, body string)
	running  *subscription
	stop     func()

	mu            sync.Mutex
	calls         []broker.Message
	warnings      []string
	dead          []async.DeadLetter
	deadRefusal   error
	secret        secrets.Data
	secretChanged func()
}

func newFixture(t *testing.T, b broker.Broker) *fixture {
	r := &fixture{Broker: b, t: t, registry: prometheus.NewRegistry(), function: echo}
	r.trigger = newTrigger(b.Type(), b.Metadata())
	r.spec, r.plan.Queues = &r.trigger.Spec, plan.Queues{Brokers: b.Addrs(), MessageSize: 1 << 20}
	r.deps = dependencies{
		router: r, secrets: r, deadLetters: r, metrics: newMetrics(r.registry), warn: r.warn,
		timings: timings{
			firstBackoff:      10 * time.Millisecond,
			maxBackoff:        100 * time.Millisecond,
			maxBlockedBackoff: 20 * time.Millisecond,
			probe:             50 * time.Millisecond,
			grace:             time.Minute,
			closeTimeout:      time.Minute,
		},
	}
	return r
}

func newTrigger(kind string, metadata map[string]string) *fissionv1.MessageQueueTrigger {
	return &fissionv1.MessageQueueTrigger{
		ObjectMeta: metav1.ObjectMeta{Namespace: "acme", Name: "orders", UID: "uid"},
		Spec: fissionv1.MessageQueueTriggerSpec{
			FunctionReference: fissionv1.FunctionReference{Type: "name", Name: "fn"}, Kind: "keda", MessageQueueType: kind,
			Topic: "in", ResponseTopic: "out", ErrorTopic: "errors", ContentType: "text/plain", Metadata: metadata,
		},
	}
}

func echo(w http.ResponseWriter, _ *http.Request, body string) {
	if status, err := strconv.Atoi(body); err == nil {
		w.WriteHeader(status)
	}
	_, _ = io.WriteString(w, body)
}

func (r *fixture) ServeCall(w http.ResponseWriter, req *http.Request, target invoke.Target) {
	body, _ := io.ReadAll(req.Body)
	for _, h := range target.Headers {
		req.Header.Add(h[0], h[1])
	}
	r.mu.Lock()
	r.calls = append(r.calls, broker.Message{Body: string(body), Header: req.Header})
	r.mu.Unlock()
	r.function(w, req, string(body))
}

func (r *fixture) Hold(_ context.Context, _ secrets.Ref, changed func()) (secrets.Data, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.secretChanged = changed
	return r.secret, nil
}

func (r *fixture) Keep(_ context.Context, _ tenant.Tenant, letter async.DeadLetter) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.deadRefusal == nil {
		r.dead = append(r.dead, letter)
	}
	return r.deadRefusal
}

func (r *fixture) setSecret(pairs ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.spec.Secret, r.secret = "login", secrets.Data{}
	for pair := range slices.Chunk(pairs, 2) {
		r.secret[pair[0]] = []byte(pair[1])
	}
	if r.secretChanged != nil {
		r.secretChanged()
	}
}

func (r *fixture) warn(_ *fissionv1.MessageQueueTrigger, reason, message string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.warnings = append(r.warnings, reason+": "+message)
}

// start runs the trigger as it is now, and waits for the reason of its condition.
func (r *fixture) start(reason string, texts ...string) {
	r.t.Helper()
	r.running = &subscription{
		dependencies: new(r.deps),
		trigger:      r.trigger.DeepCopy(),
		tenant:       tenant.Tenant{Name: "acme"},
		plan:         new(r.plan),
		health:       health{changed: func() {}},
	}
	r.stop = sync.OnceFunc(lifecycle.Start(r.t.Context(), r.running.run))
	r.t.Cleanup(r.stop)
	r.await(reason, texts...)
}

func (r *fixture) await(reason string, texts ...string) {
	r.t.Helper()
	testenv.Eventually(r.t, func() error {
		ready, _ := r.running.health.verdicts()
		return lacks(ready.Reason+": "+ready.Message, append(texts, reason+": ")...)
	})
}

func (r *fixture) called() []broker.Message {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.calls)
}

func (r *fixture) awaitCalls(n int) []broker.Message {
	r.t.Helper()
	testenv.Eventually(r.t, func() error { return same("calls", min(len(r.called()), n), n) })
	return r.called()
}

func (r *fixture) awaitAcknowledged(n int) {
	r.t.Helper()
	testenv.Eventually(r.t, func() error { return same("acknowledged", r.Acknowledged(), n) })
}

// passes sends a message, and waits for its echo on the response topic.
func (r *fixture) passes(body string) {
	r.t.Helper()
	r.Send("in", body)
	testenv.Eventually(r.t, func() error { return lacks(bodies(r.Read("out")), body) })
}

// metric sums the series of a name, and counts them.
func (r *fixture) metric(name string) (sum float64, series int) {
	families, err := r.registry.Gather()
	testenv.Must(r.t, err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if family.GetName() == name {
				sum, series = sum+m.GetGauge().GetValue()+m.GetCounter().GetValue(), series+1
			}
		}
	}
	return sum, series
}

func (r *fixture) awaitMetric(name string, want float64) {
	r.t.Helper()
	testenv.Eventually(r.t, func() error {
		got, _ := r.metric(name)
		return same(name, got, want)
	})
}

// gate blocks the function until the channel is closed, or the call is cancelled.
type gate chan struct{}

func (g gate) pass(r *http.Request) {
	select {
	case <-g:
	case <-r.Context().Done():
	}
}

// fakeServer listens on loopback, serves each connection with serve, and returns its address.
func fakeServer(t *testing.T, serve func(net.Conn)) string {
	listener, err := net.Listen("tcp", loopback+":0")
	testenv.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return listener.Addr().String()
}

func bodies(messages []broker.Message) string {
	var all []string
	for _, m := range messages {
		all = append(all, m.Body)
	}
	return strings.Join(all, " ")
}

func lacks(text string, wanted ...string) error {
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			return fmt.Errorf("%.1000q lacks %.100q", text, want)
		}
	}
	return nil
}

func same[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	return nil
}
