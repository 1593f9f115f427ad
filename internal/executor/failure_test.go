package executor

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/call/lease"
)

func failToLoad(context.Context, *fakeInstance) error { return errors.New("no database") }

func TestFailedStartsBackOffUntilOneSucceeds(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("f")
		// wantPause has a start fail, and then checks that calls cause no other for that long.
		wantPause := func(pause time.Duration) {
			w.t.Helper()
			before := len(w.started())
			w.begin("f").wantRefused(nil, "no database")
			w.sleep(pause - time.Millisecond)
			w.begin("f").wantRefused(nil, "no database")
			equal(w, "starts in "+pause.String(), len(w.started())-before, 1)
			w.sleep(time.Millisecond)
		}
		w.onLoad(failToLoad)
		for _, seconds := range []time.Duration{1, 2, 4, 8, 16, 30, 30} {
			wantPause(seconds * time.Second)
		}
		w.wantRunning(0)
		w.wantStatus("f", "LoadFailed")
		w.wantEvent("LoadFailed", "no database")
		equal(w, "failures in the metric", value(w.metrics.coldStartErrors), 7)

		w.onLoad(nil)
		w.call("f")
		w.wantStatus("f", "Deployed")
		w.sleep(time.Hour)
		w.onLoad(failToLoad)
		wantPause(time.Second)
		wantPause(2 * time.Second)
	})
}

func TestAnUpdateEndsTheBackoff(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("f")
		w.onLoad(failToLoad)
		w.begin("f").wantRefused(nil, "no database")
		w.onLoad(nil)
		w.setCode("fixed")
		w.call("f")
	})
}

func TestAFailedStartRefusesNoCallThatHasAnInstanceToWaitFor(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("f")
		first := w.begin("f")
		w.onLoad(failToLoad)
		second := w.begin("f")
		equal(w, "failures", value(w.metrics.coldStartErrors), 1)
		equal(w, "the second call's instance", first.finish(), second.instance())
	})
}

func TestAnInterruptedStartIsNoFailure(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("f")
		w.onLoad(func(context.Context, *fakeInstance) error { return ErrInterrupted })
		c := w.begin("f")
		w.onLoad(nil)
		w.sleep(interruptedBackoff)
		c.instance()
		equal(w, "failures", value(w.metrics.coldStartErrors), 0)
	})
}

func TestStartsThatAreInterruptedAgainAndAgainBackOff(t *testing.T) {
	inWorld(t, func(w *world) {
		interrupt := func(context.Context, *fakeInstance) error { return ErrInterrupted }
		w.deploy("f")
		w.onLoad(interrupt)
		c := w.begin("f")
		w.sleep(time.Minute)
		equal(w, "starts within a minute", len(w.started()), 11)
		w.onLoad(nil)
		w.sleep(maxBackoff)
		c.instance()

		w.onLoad(interrupt)
		second := w.begin("f")
		w.onLoad(nil)
		w.sleep(interruptedBackoff)
		second.instance() // the start that succeeded has ended the backoff
	})
}

func TestAnInterruptedStartThatWasOvertakenDoesNotRaiseTheBackoff(t *testing.T) {
	inWorld(t, func(w *world) {
		interrupt := func(context.Context, *fakeInstance) error { return ErrInterrupted }
		w.deploy("f")
		w.onLoad(interrupt)
		first := w.begin("f")
		w.sleep(time.Minute)
		w.onLoad(nil)
		second := w.begin("f") // whose start succeeds while the first call's still waits out its backoff
		w.sleep(maxBackoff)
		first.instance()
		second.instance()

		w.onLoad(interrupt)
		third := w.begin("f")
		w.onLoad(nil)
		w.sleep(interruptedBackoff)
		third.instance()
	})
}

func TestALoadEndsAtTheSpecializationTimeout(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("f", poolmgr(1, 1))
		w.onLoad(func(ctx context.Context, _ *fakeInstance) error { return gate(nil).pass(ctx) })
		w.begin("f")
		w.sleep(time.Second)
		later := w.begin("f")
		w.sleep(waitTimeout - time.Second)
		later.wantRefused(nil, "still loading after its SpecializationTimeout of 2m0s")
		w.wantRunning(0)
		w.wantEvent("LoadFailed", "still loading after its SpecializationTimeout")
	})
}

func TestADelayedStartRefusesCallsAndGoesOn(t *testing.T) {
	inWorld(t, func(w *world) {
		pulled := make(gate)
		w.onStart(func(ctx context.Context, delayed func(*lease.Error)) error {
			delayed(&lease.Error{Reason: "ImageNotPulled", Public: "no such image"})
			return pulled.pass(ctx)
		})
		w.deploy("f")
		w.begin("f").wantRefused(nil, "no such image")
		w.wantStatus("f", "ImageNotPulled")
		pulled.open()
		w.wantRunning(1)
		w.wantStatus("f", "Deployed")
	})
}

func TestACrashFailsOnlyItsOwnCall(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("f", poolmgr(2, 1))
		calls := w.beginMany("f", 3)
		crashed := calls[0].instance()
		crashed.crash()
		equal(w, "the call's reason", calls[0].lease.ExitReason().Public, "the function crashed")
		equal(w, "the other instance runs", calls[1].instance().running(), true)
		equal(w, "the waiting call got the crashed instance", calls[2].instance() == crashed, false)
		equal(w, "crashes", value(w.metrics.crashes), 1)
		w.wantEvent("InstanceEnded", "the function crashed")
		w.wantStatus("f", "Deployed")
	})
}

func TestInstancesThatCrashWithNoCallAreReplacedEverMoreSlowly(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("f", newdeploy(1, 1))
		for n, seconds := range []time.Duration{1, 2, 4} {
			w.started()[n].crash()
			w.sleep(seconds*time.Second - time.Millisecond)
			w.wantRunning(0)
			w.sleep(time.Millisecond)
			w.wantRunning(1)
		}
	})
}

func TestACallerThatLeavesCausesNoFurtherStart(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("f")
		busy := w.begin("f")
		ctx, cancel := context.WithTimeout(w.t.Context(), time.Second)
		defer cancel()
		_, err := w.Acquire(ctx, "shop", "f")
		equal(w, "the error", err, context.DeadlineExceeded)
		w.sleep(time.Second)
		busy.finish()
		w.sleep(time.Minute)
		equal(w, "starts", len(w.started()), 1)
		equal(w, "reservations", w.Use("shop").Pods, 1)
	}, withMaxInstances(1))
}
