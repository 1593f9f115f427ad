package executor

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

func TestInstancesCoverTheCalls(t *testing.T) {
	for _, tt := range []struct {
		name     string
		function []functionOption
		calls    int
		want     string
	}{
		{"one call in each by default", nil, 3, "[1 1 1]"},
		{"requestsPerPod", []functionOption{poolmgr(0, 4)}, 9, "[4 4 1]"},
		{"concurrency and requestsPerPod", []functionOption{poolmgr(5, 60)}, 300, "[60 60 60 60 60]"},
		{"onceOnly overrules both", []functionOption{poolmgr(1, 10), onceOnly}, 3, "[1 1 1]"},
		{"newdeploy ignores all three", []functionOption{newdeploy(0, 3), poolmgr(1, 1), onceOnly}, 20, "[20]"},
		{"newdeploy adds an instance for each 20 calls", []functionOption{newdeploy(0, 3)}, 30, "[21 9]"},
		{"newdeploy stops at MaxScale", []functionOption{newdeploy(0, 3)}, 99, "[33 33 33]"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.deploy("f", tt.function...)
				w.wantRunning(0)
				equal(w, "calls in each instance", finishAll(w.beginMany("f", tt.calls)), tt.want)
				w.sleep(idleTimeout + stopTime)
				w.wantRunning(0)
			})
		})
	}
}

func TestACallOverTheConcurrencyWaitsForASlot(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("f", poolmgr(2, 1))
		calls := w.beginMany("f", 3)
		w.wantRunning(2)
		equal(w, "the third call waits", calls[2].waiting(), true)
		equal(w, "its instance", calls[1].finish(), calls[2].instance())

		w.editFunction(poolmgr(1, 1))
		equal(w, "the instance over the new maximum runs during its call", calls[2].instance().running(), true)
		calls[2].finish()
		w.sleep(stopTime)
		w.wantRunning(1)
	})
}

func TestAOnceOnlyInstanceIsNeverUsedAgain(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("f", onceOnly)
		first := w.call("f")
		equal(w, "two calls shared an instance", w.call("f") == first, false)
		w.sleep(stopTime)
		w.wantRunning(0)
	})
}

func TestABurstStartsFewInstancesAtATime(t *testing.T) {
	inWorld(t, func(w *world) {
		var starts atomic.Int32
		w.onStart(func(context.Context, func(*lease.Error)) error {
			starts.Add(1)
			time.Sleep(time.Second)
			return nil
		})
		w.deploy("f")
		calls := w.beginMany("f", 20)
		equal(w, "starts at once", int(starts.Load()), w.opts.MaxFunctionStarts)
		w.sleep(time.Second)
		for _, c := range calls {
			c.finish()
		}
		w.sleep(time.Minute)
		equal(w, "starts for 20 short calls", int(starts.Load()), 2*w.opts.MaxFunctionStarts)
	})
}

func TestIdleInstancesAreReaped(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("f")
		calls := w.beginMany("f", 3)
		streaming := calls[2]
		streaming.lease.Answered()
		first, second := calls[0].finish(), calls[1].finish()
		w.sleep(idleTimeout - time.Second)
		w.wantRunning(3)
		equal(w, "the instance of the next call", w.call("f"), first)
		w.sleep(time.Second + stopTime)
		equal(w, "the unused instance runs", second.running(), false)
		w.wantRunning(2)
		w.sleep(time.Hour)
		w.wantRunning(1)
		streaming.finish()
		w.sleep(idleTimeout + stopTime)
		w.wantRunning(0)

		f := w.lookup("shop", "f")
		f.mu.Lock()
		defer f.mu.Unlock()
		equal(w, "the timer of a function with no instance", f.reapTimer, nil)
	})
}

func TestRetainPodsKeepsInstancesButStartsNone(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("f", func(s *fissionv1.FunctionSpec) { s.IdleTimeout, s.RetainPods = new(0), 1 })
		w.wantRunning(0)
		finishAll(w.beginMany("f", 3))
		w.sleep(time.Hour)
		w.wantRunning(1)
		w.call("f")
		equal(w, "starts", len(w.started()), 3)
	})
}

func TestMinScale(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("f", newdeploy(1, 3))
		w.wantRunning(1)
		calls := w.beginMany("f", 100)
		w.sleep(time.Hour)
		w.wantRunning(3)
		equal(w, "starts while the calls last", len(w.started()), 3)
		finishAll(calls)
		w.sleep(time.Hour)
		w.wantRunning(1)

		w.call("f").crash()
		w.wantRunning(1)
		equal(w, "starts after a crash", len(w.started()), 4)

		w.editFunction(newdeploy(0, 3))
		w.sleep(idleTimeout + stopTime)
		w.wantRunning(0)
		w.call("f")
	})
}

func TestAPlanCapsIdleTimeAndTimeouts(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("scaled", newdeploy(2, 2))
		w.deploy("retained", func(s *fissionv1.FunctionSpec) { s.RetainPods, s.IdleTimeout, s.FunctionTimeout = 1, new(600), 600 })
		w.call("retained")
		w.wantRunning(3)

		w.movePlan(func(p *plan.Plan) { p.Instances.LongestIdle, p.Calls.LongestTimeout = time.Second, 5*time.Minute })
		w.wantEvent("CappedByPlan", "functionTimeout of 10m0s is over the plan's limit, so 5m0s applies")
		w.wantEvent("CappedByPlan", "idletimeout of 10m0s is over the plan's limit, so 1s applies")
		w.sleep(time.Minute)
		w.wantRunning(0)
		w.call("scaled")
		w.wantRunning(2)
		w.sleep(time.Minute)
		w.wantRunning(0)

		w.movePlan(func(p *plan.Plan) { p.Instances.LongestIdle = 0 })
		w.wantRunning(2)
	})
}
