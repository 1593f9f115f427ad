package executor

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

func withStandby(w *world, _ *Options) {
	p := w.plans[plan.Team]
	p.Instances.Standby = true
	p.Network = []plan.Rule{{Zone: plan.Internet}}
}

// bridged deploys f with its own starts held up, and returns a call that runs in a standby instance.
func (w *world) bridged(options ...functionOption) (*call, gate) {
	w.t.Helper()
	starts := w.holdStarts()
	w.deploy("f", options...)
	c := w.begin("f")
	equal(w, "the first call runs in a standby instance", c.instance().standby, true)
	w.sleep(headStart)
	return c, starts
}

func TestAStandbyInstanceServesUntilTheFunctionsOwnIsReady(t *testing.T) {
	for name, poolSize := range map[string]int{"new=1 pool=0 standby=1": 0, "new=0 pool=1 standby=1": 1} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				starts := w.holdStarts()
				w.setPoolSize(poolSize)
				w.deploy("f", poolmgr(0, 50))
				last := w.begin("f")
				bridge := last.instance()
				equal(w, "the first call runs in a standby instance", bridge.standby, true)
				equal(w, "the instance of the second call", w.call("f"), bridge)
				starts.open()
				w.sleep(headStart)
				equal(w, "a call after the hand-over runs in a standby instance", w.call("f").standby, false)
				equal(w, "cold starts", w.coldStarts(), name)

				w.sleep(time.Hour)
				equal(w, "the standby instance runs during its last call", bridge.running(), true)
				last.finish()
				w.sleep(stopTime)
				equal(w, "the standby instance runs after its last call", bridge.running(), false)
			}, withStandby)
		})
	}
}

func TestAStandbyInstanceCountsInTheConcurrencyUntilItIsGone(t *testing.T) {
	inWorld(t, func(w *world) {
		first, starts := w.bridged(poolmgr(2, 1))
		starts.open()
		second, third := w.begin("f"), w.begin("f")
		equal(w, "the third call waits", third.waiting(), true)
		w.wantRunning(2)
		first.finish()
		w.sleep(stopTime)
		equal(w, "calls in each instance", finishAll([]*call{second, third}), "[1 1]")
	}, withStandby)
}

func TestAOnceOnlyStandbyInstanceTakesOneCall(t *testing.T) {
	inWorld(t, func(w *world) {
		first, starts := w.bridged(onceOnly)
		bridge := first.finish()
		second := w.begin("f")
		starts.open()
		equal(w, "the second call runs in the same instance", second.instance() == bridge, false)
	}, withStandby)
}

func TestWhenNoStandbyInstanceIsUsed(t *testing.T) {
	for name, prepare := range map[string]func(*world){
		"the plan has none":                 func(w *world) { w.movePlan(func(p *plan.Plan) { p.Instances.Standby = false }) },
		"the quota allows one instance":     func(w *world) { w.movePlan(func(p *plan.Plan) { p.Quotas.Pods = 1 }) },
		"the function may have one":         func(w *world) { w.editFunction(poolmgr(1, 1)) },
		"the function needs another memory": func(w *world) { w.editEnvironment(withMemory("300Mi")) },
		"the last start has failed": func(w *world) {
			w.onLoad(failToLoad)
			w.begin("f")
			w.sleep(time.Minute)
			w.onLoad(nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.deploy("f")
				prepare(w)
				starts := w.holdStarts()
				c := w.begin("f")
				w.sleep(time.Second)
				starts.open()
				equal(w, "the call runs in a standby instance", c.instance().standby, false)
			}, withStandby)
		})
	}
}

func TestWhatEndsAStandbyInstanceEarly(t *testing.T) {
	for name, change := range map[string]func(*world){
		"a plan that reaches less": func(w *world) { w.movePlan(func(p *plan.Plan) { p.Network = nil }) },
		"an unknown plan":          func(w *world) { w.changeTenant(func(t *tenant.Tenant) { t.Plan = "unknown" }) },
		"suspension":               func(w *world) { w.changeTenant(func(t *tenant.Tenant) { t.Suspended = true }) },
		"a change of its Secret":   func(w *world) { w.setPassword("two") },
		"an update":                func(w *world) { w.setCode("second") },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.create(secret("one"))
				c, _ := w.bridged(usesSecret)
				bridge := c.finish()
				w.sleep(stopTime)
				equal(w, "the standby instance runs before the change", bridge.running(), true)
				change(w)
				w.sleep(stopTime)
				equal(w, "the standby instance runs after the change", bridge.running(), false)
			}, withStandby)
		})
	}
}

func TestATenantThatIsRefusedPodsDoesNotLiveOffTheStandbyPool(t *testing.T) {
	inWorld(t, func(w *world) {
		w.onStart(func(context.Context, func(*lease.Error)) error {
			return &lease.Error{Reason: ReasonPodRefused, Public: "the cluster refused the pod"}
		})
		w.deploy("f")
		bridge := w.call("f")
		w.sleep(time.Minute)
		equal(w, "the standby instance runs", bridge.running(), false)
		w.begin("f").wantRefused(nil, "the cluster refused the pod")
	}, withStandby)
}

func TestAStandbyInstanceThatFailsToLoadLeavesTheCallToTheFunctionsOwn(t *testing.T) {
	inWorld(t, func(w *world) {
		w.onLoad(func(_ context.Context, i *fakeInstance) error {
			if i.standby {
				return errors.New("the database is out of reach")
			}
			return nil
		})
		w.deploy("f")
		c := w.begin("f")
		w.sleep(headStart)
		equal(w, "the call runs in a standby instance", c.instance().standby, false)
		equal(w, "starts", len(w.started()), 2)
		equal(w, "failures", value(w.metrics.coldStartErrors), 0)
		w.wantRunning(1)
	}, withStandby)
}
