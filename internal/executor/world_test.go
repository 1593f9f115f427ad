package executor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"go.uber.org/goleak"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/executor/standby"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/store/codecache"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	// idleTimeout and waitTimeout are those of a Function that sets none.
	idleTimeout = 2 * time.Minute
	waitTimeout = 2 * time.Minute
	poolIdle    = time.Hour
	// stopTime is the longest that a retired instance with no call takes to go.
	stopTime = link.BackgroundGrace + link.StopGrace
)

// world is an executor on a fake API and a fake backend. It has the tenant "shop", with the environment "env", whose
// pool is empty. Its clock is synctest's, and each of its methods returns once the executor has nothing left to do.
type world struct {
	*Executor
	t        *testing.T
	api      *fakeAPI
	backend  *fakeBackend
	workers  *fakeWorkers
	storage  fakeStorage
	registry *prometheus.Registry
	plans    plan.Set
	shop     tenant.Tenant
}

type option func(*world, *Options)

func withRouters(w *world, opts *Options) {
	w.backend.remote = true
	opts.Routers = w.backend
}

// withPlan changes the plan of the tenant.
func withPlan(change func(*plan.Plan)) option {
	return func(w *world, _ *Options) { change(w.plans[plan.Team]) }
}

func withMaxInstances(n int) option { return func(_ *world, opts *Options) { opts.MaxInstances = n } }

// inWorld runs a test in a bubble, which ends only when all of the executor's goroutines have.
func inWorld(t *testing.T, test func(*world), options ...option) {
	synctest.Test(t, func(t *testing.T) { test(newWorld(t, options...)) })
}

func newWorld(t *testing.T, options ...option) *world {
	w := &world{t: t, api: newFakeAPI(t), backend: &fakeBackend{}, registry: prometheus.NewRegistry()}
	w.plans = plan.Set{plan.Team: {Instances: plan.Instances{PoolIdle: poolIdle}}}
	fetcher := &codecache.Fetcher{Store: &w.storage, Scratch: t.TempDir()}
	code, err := codecache.NewCache(codecache.Options{Dir: t.TempDir(), Reader: w.api, Fetcher: fetcher})
	testenv.Must(t, err)
	opts := Options{
		Cluster: w.api.cluster, Reader: w.api, Backend: w.backend, Code: code,
		MaxInstances: 100, QueueDepth: 1000, MaxStarts: 100, MaxFunctionStarts: 2, MaxSpareStarts: 2,
		Standby: standby.Bounds{Min: 2, Max: 2},
		Metrics: w.registry, FunctionSeries: 10, Log: slog.New(slog.DiscardHandler),
	}
	for _, option := range options {
		option(w, &opts)
	}
	opts.Plans = tenant.NewPlans(w.plans)
	w.Executor = New(opts)
	t.Cleanup(func() { time.Sleep(time.Minute) }) // time stops with the test, and some goroutines end on a timer
	t.Cleanup(lifecycle.Start(context.Background(), w.api.cluster.Run, w.Run))
	testenv.Must(t, w.api.cluster.WaitForSync(t.Context()))
	w.shop = tenant.Tenant{Name: "shop", UID: "shop-uid", Plan: plan.Team, Guards: tenant.NewGuards()}
	w.shop.Guards.Set(nil)
	w.create(environment("env"))
	w.changeTenant(func(*tenant.Tenant) {})
	return w
}

func (w *world) changeTenant(change func(*tenant.Tenant)) {
	change(&w.shop)
	testenv.Must(w.t, w.Add(w.t.Context(), w.shop))
	synctest.Wait()
}

// movePlan puts the tenant on a changed copy of its plan.
func (w *world) movePlan(change func(*plan.Plan)) {
	changed := *w.plans[plan.Team]
	change(&changed)
	w.plans[plan.Team] = &changed
	w.changeTenant(func(*tenant.Tenant) {})
}

func (w *world) sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func objectMeta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID(name), CreationTimestamp: metav1.Now()}
}

func environment(name string) *fissionv1.Environment {
	spec := fissionv1.EnvironmentSpec{Version: 3, Runtime: fissionv1.Runtime{Image: runtimes.NodeJS.Image()}}
	return &fissionv1.Environment{ObjectMeta: objectMeta(name), Spec: spec}
}

func packageNamed(name string) *fissionv1.Package {
	pkg := &fissionv1.Package{ObjectMeta: objectMeta(name)}
	pkg.Spec.Environment.Name = "env"
	pkg.Spec.Deployment.Literal = []byte("first")
	return pkg
}

type functionOption = func(*fissionv1.FunctionSpec)

func functionNamed(name string, options ...functionOption) *fissionv1.Function {
	fn := &fissionv1.Function{ObjectMeta: objectMeta(name)}
	fn.Spec.Environment.Name = "env"
	fn.Spec.Package.PackageRef.Name = name
	for _, option := range options {
		option(&fn.Spec)
	}
	return fn
}

func poolmgr(concurrency, requestsPerPod int) functionOption {
	return func(s *fissionv1.FunctionSpec) { s.Concurrency, s.RequestsPerPod = concurrency, requestsPerPod }
}

func newdeploy(minScale, maxScale int) functionOption {
	return func(s *fissionv1.FunctionSpec) {
		s.InvokeStrategy.ExecutionStrategy = fissionv1.ExecutionStrategy{ExecutorType: "newdeploy", MinScale: minScale, MaxScale: maxScale}
	}
}

func onceOnly(s *fissionv1.FunctionSpec) { s.OnceOnly = true }

func usesSecret(s *fissionv1.FunctionSpec) { s.Secrets = []fissionv1.Reference{{Name: "db"}} }

func (w *world) create(objects ...client.Object) {
	w.t.Helper()
	for _, object := range objects {
		testenv.Must(w.t, w.api.Create(w.t.Context(), object))
		synctest.Wait()
	}
}

// deploy creates a Function, and its Package of the same name.
func (w *world) deploy(name string, options ...functionOption) {
	w.t.Helper()
	w.create(packageNamed(name), functionNamed(name, options...))
}

// editObject reads the object with example's name into example, and writes it back after change.
func editObject[T client.Object](w *world, example T, change func(T)) {
	w.t.Helper()
	testenv.Must(w.t, w.api.Get(w.t.Context(), client.ObjectKeyFromObject(example), example))
	change(example)
	testenv.Must(w.t, w.api.Update(w.t.Context(), example))
	synctest.Wait()
}

// editFunction changes the function "f".
func (w *world) editFunction(change functionOption) {
	editObject(w, functionNamed("f"), func(fn *fissionv1.Function) { change(&fn.Spec) })
}

func (w *world) editEnvironment(change func(*fissionv1.EnvironmentSpec)) {
	editObject(w, environment("env"), func(env *fissionv1.Environment) { change(&env.Spec) })
}

// setCode changes the package of the function "f".
func (w *world) setCode(code string) {
	editObject(w, packageNamed("f"), func(pkg *fissionv1.Package) { pkg.Spec.Deployment.Literal = []byte(code) })
}

func (w *world) setPoolSize(size int) {
	w.editEnvironment(func(s *fissionv1.EnvironmentSpec) { s.Poolsize = size })
}

func (w *world) delete(object client.Object) {
	testenv.Must(w.t, w.api.Delete(w.t.Context(), object))
	synctest.Wait()
}

func (w *world) onStart(hook func(context.Context, func(*lease.Error)) error) {
	w.backend.change(func() { w.backend.onStart = hook })
}

func (w *world) onLoad(hook func(context.Context, *fakeInstance) error) {
	w.backend.change(func() { w.backend.onLoad = hook })
}

// gate holds up whatever passes it, until it is sent a value or is closed.
type gate chan struct{}

func (g gate) pass(ctx context.Context) error {
	select {
	case <-g:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g gate) open() {
	close(g)
	synctest.Wait()
}

// holdStarts holds up every start that is not a standby one.
func (w *world) holdStarts() gate {
	g := make(gate, 100)
	w.onStart(func(ctx context.Context, _ func(*lease.Error)) error { return g.pass(ctx) })
	return g
}

// call is an Acquire that runs in the background.
type call struct {
	t     *testing.T
	done  chan struct{}
	lease lease.Lease
	err   error
}

func (w *world) begin(function string) *call {
	c := &call{t: w.t, done: make(chan struct{})}
	go func() {
		defer close(c.done)
		c.lease, c.err = w.Acquire(w.t.Context(), "shop", function)
	}()
	synctest.Wait()
	return c
}

func (w *world) beginMany(function string, n int) (calls []*call) {
	for range n {
		calls = append(calls, w.begin(function))
	}
	return calls
}

func (c *call) waiting() bool {
	synctest.Wait()
	select {
	case <-c.done:
		return false
	default:
		return true
	}
}

func fakeOf(l lease.Lease) *fakeInstance { return l.(*localLease).instance.Instance.(*fakeInstance) }

// instance returns the instance in which the call must have a slot by now.
func (c *call) instance() *fakeInstance {
	c.t.Helper()
	if c.waiting() {
		c.t.Fatal("the call still waits")
	}
	testenv.Must(c.t, c.err)
	return fakeOf(c.lease)
}

// finish ends a call that has a slot, and returns its instance.
func (c *call) finish() *fakeInstance {
	c.t.Helper()
	i := c.instance()
	c.lease.Release()
	synctest.Wait()
	return i
}

// wantRefused checks that the call has failed by now, with the text and, unless it is nil, the sentinel.
func (c *call) wantRefused(sentinel error, text string) {
	c.t.Helper()
	if c.waiting() {
		c.t.Fatalf("the call still waits, want the error %q", text)
	}
	if c.err == nil || !strings.Contains(c.err.Error(), text) || (sentinel != nil && !errors.Is(c.err, sentinel)) {
		c.t.Fatalf("the call has the error %v, want %v with %q", c.err, sentinel, text)
	}
}

// call makes a whole call that need not wait for the clock, and returns its instance.
func (w *world) call(function string) *fakeInstance {
	w.t.Helper()
	return w.begin(function).finish()
}

// finishAll ends the calls, and returns how many ran in each of their instances, the most first.
func finishAll(calls []*call) string {
	perInstance := map[*fakeInstance]int{}
	for _, c := range calls {
		perInstance[c.instance()]++
	}
	for _, c := range calls {
		c.finish()
	}
	var counts []int
	for _, n := range perInstance {
		counts = append(counts, n)
	}
	slices.Sort(counts)
	slices.Reverse(counts)
	return fmt.Sprint(counts)
}

func (i *fakeInstance) running() bool {
	synctest.Wait()
	i.backend.mu.Lock()
	defer i.backend.mu.Unlock()
	return i.killed.IsZero()
}

// started returns the instances that the tenant has ever had.
func (w *world) started() []*fakeInstance {
	synctest.Wait()
	w.backend.mu.Lock()
	defer w.backend.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.backend.instances), func(i *fakeInstance) bool { return i.standby && !i.assigned })
}

// wantRunning checks the number of the tenant's instances in the backend, in the metric and in the ledger.
func (w *world) wantRunning(want int) {
	w.t.Helper()
	running := len(slices.DeleteFunc(w.started(), func(i *fakeInstance) bool { return !i.running() }))
	if metric := value(w.metrics.instances); running != want || metric != want {
		w.t.Fatalf("%d instances run, and the metric has %d, want %d", running, metric, want)
	}
	if reserved := w.Use("shop").Pods; reserved < int64(want) || (want == 0 && reserved != 0) {
		w.t.Fatalf("the ledger has %d reservations for %d instances", reserved, want)
	}
}

func value(metric prometheus.Collector) int {
	synctest.Wait()
	return int(testutil.ToFloat64(metric))
}

// coldStarts returns the metric's count for each source.
func (w *world) coldStarts() string {
	families, err := w.registry.Gather()
	testenv.Must(w.t, err)
	var counts []string
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if family.GetName() == "tenon_cold_start_seconds" {
				counts = append(counts, fmt.Sprint(m.GetLabel()[0].GetValue(), "=", m.GetHistogram().GetSampleCount()))
			}
		}
	}
	return strings.Join(counts, " ")
}

// status returns the reason of a Function's Ready condition, and its revision, once any report has been written.
func (w *world) status(name string) (reason, revision string) {
	w.t.Helper()
	w.sleep(time.Second / 2)
	fn := &fissionv1.Function{}
	testenv.Must(w.t, w.api.Get(w.t.Context(), client.ObjectKey{Namespace: "shop", Name: name}, fn))
	if ready := meta.FindStatusCondition(fn.Status.Conditions, fissionv1.ConditionReady); ready != nil {
		reason = ready.Reason
	}
	return reason, fn.Status.Revision
}

func (w *world) wantStatus(name, want string) {
	w.t.Helper()
	reason, _ := w.status(name)
	equal(w, "the status of "+name, reason, want)
}

func (w *world) wantEvent(reason, text string) {
	w.t.Helper()
	w.sleep(time.Second / 2)
	w.api.mu.Lock()
	defer w.api.mu.Unlock()
	if !slices.ContainsFunc(w.api.events, func(e string) bool { return strings.HasPrefix(e, reason+": ") && strings.Contains(e, text) }) {
		w.t.Fatalf("the Events are %q, want a %s with %q", w.api.events, reason, text)
	}
}

func equal[T comparable](w *world, what string, got, want T) {
	w.t.Helper()
	if got != want {
		w.t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
