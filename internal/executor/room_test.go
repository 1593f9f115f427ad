package executor

import (
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/instance/agent/link"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

func withBudget(bytes int64) option {
	return func(_ *world, opts *Options) { opts.Memory.Budget = bytes }
}

func withForks(w *world, _ *Options) { w.backend.forks = true }

func (i *fakeInstance) hold(bytes int64) *fakeInstance {
	i.backend.change(func() { i.resident = bytes })
	return i
}

// count returns how many instances have ever started, with those of the standby pools.
func (b *fakeBackend) count() (n int) {
	b.change(func() { n = len(b.instances) })
	return n
}

func TestInstancesThatGrowPastTheBudgetGiveWay(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("idle")
		w.deploy("f")
		idle := w.call("idle").hold(20 << 20)
		call := w.begin("f")
		call.instance().hold(95 << 20)
		w.sleep(2 * time.Second)
		equal(w, "the idle instance runs", idle.running(), false)
		equal(w, "the busy instance runs", call.instance().running(), true)
		call.instance().hold(101 << 20)
		w.sleep(time.Second)
		equal(w, "the busy instance runs past the budget", call.finish().running(), false)
		w.wantEvent("Evicted", "running out of memory")
	}, withBudget(100<<20))
}

func TestAnEvictedInstanceThatIgnoresSIGTERMCausesNoSecondEviction(t *testing.T) {
	inWorld(t, func(w *world) {
		w.backend.ignoresSIGTERM = true
		for _, name := range []string{"a", "b", "c"} {
			w.deploy(name)
		}
		w.call("a")
		w.sleep(time.Second)
		second := w.call("b")
		call := w.begin("c")
		w.sleep(link.StopGrace + time.Second)
		call.finish()
		w.sleep(stopTime)
		equal(w, "the second instance runs", second.running(), true)
	}, withMaxInstances(2))
}

func TestForksNeedNoPools(t *testing.T) {
	inWorld(t, func(w *world) {
		w.setPoolSize(3)
		w.deploy("f")
		w.call("f")
		w.sleep(time.Second)
		equal(w, "the instances of all pools and the function", w.backend.count(), 1)
	}, withForks, withPlan(func(p *plan.Plan) { p.Instances.Standby = true }))
}

func TestPoolsAreNotRefilledDuringABurst(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("f")
		starts := w.holdStarts()
		call := w.begin("f")
		w.setPoolSize(1)
		w.movePlan(func(p *plan.Plan) { p.Instances.Standby = true })
		w.offerStandbys()
		w.standbys.Expect(w.standbyKind(w.lookup("shop", "f").spec.Template))
		w.sleep(usualBurstWait - time.Second)
		equal(w, "the reservations during the burst", w.Use("shop").Pods, 1)
		equal(w, "the standby instances during the burst", w.backend.count(), 0)
		w.sleep(2 * time.Second)
		equal(w, "the reservations once the refill has waited long", w.Use("shop").Pods, 2)
		equal(w, "the standby instances once the refill has waited long", w.backend.count(), 1)
		starts.open()
		call.finish()
		w.wantRunning(2)
	}, func(_ *world, opts *Options) { opts.MaxStarts = 1 })
}
