package process

import (
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/record/cputime"
	"github.com/tenon-faas/tenon/internal/record/usage"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

// fakeClock is a sandbox whose CPU time the test sets.
type fakeClock struct {
	used, reads atomic.Int64
	done        chan struct{}
}

func (c *fakeClock) CPU() time.Duration {
	c.reads.Add(1)
	return time.Duration(c.used.Load())
}

func (c *fakeClock) Done() <-chan struct{} { return c.done }

func (c *fakeClock) use(d time.Duration) { c.used.Add(int64(d)) }

func (c *fakeClock) kill() { close(c.done) }

func (c *fakeClock) ended() bool { return (&sampled{clock: c}).ended() }

// cpuFixture is a sampler with the one tenant shop, and the usage that it has recorded.
type cpuFixture struct {
	*CPUSampler
	registry *prometheus.Registry
	shop     atomic.Pointer[corev1.Namespace]
	changed  func(namespace, name string)

	mu     sync.Mutex
	byPlan map[string]time.Duration
}

func shopNamespace(planName string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop", UID: "uid", Labels: map[string]string{tenant.PlanLabel: planName}}}
}

func newCPUFixture() *cpuFixture {
	f := &cpuFixture{registry: prometheus.NewRegistry(), byPlan: map[string]time.Duration{}}
	f.shop.Store(shopNamespace(plan.Team))
	f.CPUSampler = NewCPUSampler(cputime.NewRecorder(cputime.Options{
		Usage: f, Namespaces: f, Plans: tenant.NewPlans(plan.Builtin(0)),
		Metrics: f.registry, FunctionSeries: 10,
	}), slog.New(slog.DiscardHandler))
	return f
}

func (f *cpuFixture) Get(_, _ string) *corev1.Namespace { return f.shop.Load() }

func (f *cpuFixture) In(string) []*corev1.Namespace { return []*corev1.Namespace{f.shop.Load()} }

func (f *cpuFixture) OnChange(changed func(namespace, name string)) { f.changed = changed }

func (f *cpuFixture) RecordCPU(cpu usage.CPU) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.byPlan[cpu.Plan] += cpu.Used
}

func (f *cpuFixture) recorded() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return fmt.Sprint(f.byPlan)
}

// load adds an instance that has used a second before its load.
func (f *cpuFixture) load() *fakeClock {
	c := &fakeClock{done: make(chan struct{})}
	c.use(time.Second)
	f.add(tenant.Of(f.shop.Load()), "f", c, c.kill)
	return c
}

func (f *cpuFixture) setCapped(status corev1.ConditionStatus) {
	ns := f.shop.Load().DeepCopy()
	ns.Status.Conditions = []corev1.NamespaceCondition{{Type: tenant.CapCondition, Status: status, Message: "a cap"}}
	f.shop.Store(ns)
}

func passSamples(n int) {
	time.Sleep(time.Duration(n) * samplePeriod)
	synctest.Wait()
}

func TestCPUFromTheLoadToTheEndIsRecordedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newCPUFixture()
		stop := lifecycle.Start(t.Context(), f.Run)
		running, failedLoad := f.load(), f.load()
		failedLoad.use(20 * time.Millisecond)
		failedLoad.kill()
		for range 2 { // parts of a microsecond add up
			running.use(50*time.Millisecond + 500*time.Nanosecond)
			passSamples(1)
		}
		testenv.Equal(t, "the usage", f.recorded(), "map[team:120.001ms]")
		testenv.Equal(t, "reads of the instance that ended", failedLoad.reads.Load(), 2)

		passSamples(1) // which finds the instance quiet
		running.use(time.Second)
		f.load().use(2 * time.Second)
		stop()
		testenv.Equal(t, "the usage after a stop", f.recorded(), "map[team:3.120001s]")
	})
}

func TestAQuietInstanceIsReadLessOftenButAtOnceWhenItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newCPUFixture()
		defer lifecycle.Start(t.Context(), f.Run)()
		c := f.load()
		passSamples(10 * (quietSkips + 1))
		testenv.Equal(t, "reads", c.reads.Load(), 1+10)
		testenv.Equal(t, "the usage", f.recorded(), "map[]")
		passSamples(1)
		c.use(time.Second)
		c.kill()
		passSamples(1)
		testenv.Equal(t, "the usage", f.recorded(), "map[team:1s]")
	})
}

func TestCPUIsBilledOnTheTenantsPresentPlanAndItsSeriesGoWithIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newCPUFixture()
		defer lifecycle.Start(t.Context(), f.Run)()
		c := f.load()
		c.use(time.Second)
		passSamples(1)
		f.shop.Store(shopNamespace(plan.Standard))
		c.use(2 * time.Second)
		passSamples(1)
		const series = "tenon_function_cpu_seconds_total"
		testenv.Must(t, testutil.GatherAndCompare(f.registry, strings.NewReader(
			"# HELP "+series+" CPU time of a function's instances.\n# TYPE "+series+" counter\n"+
				series+`{function_name="f",function_namespace="shop"} 3`+"\n"), series))

		successor := shopNamespace(plan.Team)
		successor.UID = "another"
		f.shop.Store(successor)
		f.changed("", "shop")
		c.use(4 * time.Second)
		c.kill()
		passSamples(1)
		testenv.Equal(t, "the usage", f.recorded(), "map[standard:6s team:1s]")
		left, err := testutil.GatherAndCount(f.registry, series)
		testenv.Must(t, err)
		testenv.Equal(t, "series of the deleted tenant", left, 0)
	})
}

func TestPastACapAnInstanceThatSpinsIsKilledAndOneThatWaitsIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newCPUFixture()
		defer lifecycle.Start(t.Context(), f.Run)()
		spinning, waiting := f.load(), f.load()
		run := func(seconds int) {
			for range seconds {
				spinning.use(time.Second)
				waiting.use(time.Millisecond)
				passSamples(1)
			}
		}
		run(10)
		f.setCapped(corev1.ConditionTrue)
		run(2)
		f.setCapped(corev1.ConditionFalse) // a raised plan starts the allowance afresh
		run(10)
		f.setCapped(corev1.ConditionTrue)
		run(2)
		testenv.Equal(t, "killed within its allowance", spinning.ended(), false)
		run(1)
		testenv.Equal(t, "killed after it", spinning.ended(), true)
		run(600)
		testenv.Equal(t, "the instance that waits is killed", waiting.ended(), false)
	})
}

func BenchmarkASampleOf2000PausedInstances(b *testing.B) {
	f := newCPUFixture()
	for range 2000 {
		f.load()
	}
	for b.Loop() {
		f.sample(false)
	}
}
