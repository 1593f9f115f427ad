package executor

import (
	"context"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/call/lease"
)

func TestAFunctionInUseGetsItsReplacementBeforeItsWorkerLetsGo(t *testing.T) {
	inWorld(t, func(w *world) {
		old := w.warmRemote()
		starts := w.holdWorkerStarts()
		w.drainWorker()
		w.sleep(10 * time.Second)
		w.wantView("1")
		starts.open()
		w.wantView("2")
		equal(w, "the old instance runs", old.running(), false)
		w.wantRunning(1)
		w.wantNoFailure()
	}, withWorkers)
}

func TestWhatADrainingWorkerLeaves(t *testing.T) {
	for name, test := range map[string]struct {
		function functionOption
		option   option
		// before follows a burst that has left three instances, or as many as are allowed.
		before func(*world)
		want   int
	}{
		"an idle function": {poolmgr(0, 1), nil, func(w *world) { w.sleep(inUsePeriod) }, 0},
		"a recent call":    {poolmgr(0, 1), nil, func(*world) {}, 1},
		"two running calls": {poolmgr(0, 1), nil, func(w *world) {
			w.demand("a", lease.Demand{Calls: 2, Known: 3})
		}, 2},
		"calls that fill the most instances": {poolmgr(3, 1), nil, func(w *world) {
			w.demand("a", lease.Demand{Calls: 3, Known: 3})
		}, 2},
		"a MinScale":                   {newdeploy(2, 5), nil, func(w *world) { w.sleep(inUsePeriod) }, 2},
		"a function that may have one": {poolmgr(1, 1), nil, func(*world) {}, 0},
		"a tenant at its quota":        {poolmgr(0, 3), withPods(1), func(*world) {}, 0},
		"a onceOnly function":          {onceOnly, nil, func(*world) {}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			options := []option{withWorkers}
			if test.option != nil {
				options = append(options, test.option)
			}
			inWorld(t, func(w *world) {
				w.deploy("f", test.function)
				w.demand("a", lease.Demand{Waiting: 3})
				w.demand("a", lease.Demand{})
				test.before(w)
				old := w.started()
				w.drainWorker()
				for _, i := range old {
					equal(w, "an old instance runs", i.running(), false)
				}
				equal(w, "new instances", len(w.started())-len(old), test.want)
				w.wantRunning(test.want)
				w.wantNoFailure()
			}, options...)
		})
	}
}

func TestALeavingInstanceIsReplacedByAPodIfNoWorkerHasRoom(t *testing.T) {
	inWorld(t, func(w *world) {
		w.warmRemote()
		w.setWorkersFull(true)
		w.drainWorker()
		w.wantView("2")
		equal(w, "cold starts", w.coldStarts(), "new=1 pool=0 standby=0 worker=1")
	}, withWorkers)
}

func TestALeavingInstanceServesOnWhileItsReplacementFails(t *testing.T) {
	inWorld(t, func(w *world) {
		w.warmRemote()
		w.onLoad(failToLoad)
		w.drainWorker()
		w.sleep(10 * time.Second)
		w.wantView("1")
		equal(w, "instances, with tries at 0, 1, 3 and 7 s", len(w.started()), 5)
		w.wantNoFailure()
		w.onLoad(nil)
		w.sleep(5 * time.Second)
		w.wantView("6")
	}, withWorkers)
}

func TestAnInstanceWhoseWorkerDrainsDuringItsLoadServesAndIsReplaced(t *testing.T) {
	inWorld(t, func(w *world) {
		loads := make(gate, 1)
		w.onLoad(func(ctx context.Context, _ *fakeInstance) error { return loads.pass(ctx) })
		w.deploy("f")
		w.demand("a", lease.Demand{Waiting: 1})
		w.drainWorker()
		loads <- struct{}{}
		w.wantView("1")
		loads.open()
		w.wantView("2")
		w.wantRunning(1)
	}, withWorkers)
}

func TestAReplacedInstanceKeepsItsSocketsUntilAnUpdate(t *testing.T) {
	inWorld(t, func(w *world) {
		old := w.warmRemote()
		w.backend.change(func() { old.hasSocket = true })
		w.drainWorker()
		w.wantView("2")
		w.sleep(time.Hour)
		equal(w, "the old instance runs for its socket", old.running(), true)
		w.setCode("second")
		w.sleep(2 * time.Minute)
		equal(w, "the old instance runs after an update", old.running(), false)
	}, withWorkers)
}

func TestAReplacementThatWaitsHoldsUpNoOtherInstance(t *testing.T) {
	inWorld(t, func(w *world) {
		w.warmRemote()
		w.holdWorkerStarts()
		w.drainWorker()
		w.onWorkerStart(nil)
		w.demand("a", lease.Demand{Calls: 1, Waiting: 1, Known: 1})
		w.wantView("1 2")
	}, withWorkers)
}

func TestAPodOfAFunctionInUseMovesToAWorker(t *testing.T) {
	inWorld(t, func(w *world) {
		callFor := func(d time.Duration) {
			for range d / time.Second {
				w.sleep(time.Second)
				w.demand("a", lease.Demand{Known: 1})
			}
		}
		w.setWorkersFull(true)
		pod := w.warmRemote()
		w.backend.change(func() { pod.busy = true })
		callFor(3 * movePeriod)
		equal(w, "the starts that workers were asked for", read(w.backend, &w.workers.starts), 4)
		equal(w, "pods", len(w.started()), 1)

		w.setWorkersFull(false)
		w.sleep(10 * movePeriod)
		w.wantView("1")
		callFor(time.Second)
		w.wantView("2")
		w.wantRunning(1)
		callFor(movePeriod + time.Second)
		equal(w, "cold starts", w.coldStarts(), "new=1 pool=0 standby=0 worker=1")
		w.wantNoFailure()
	}, withWorkers)
}
