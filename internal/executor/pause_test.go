package executor

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/executor/idle"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

const (
	pauseAfter = 5 * time.Second
	// callTimeout is that of a Function that sets none.
	callTimeout = time.Minute
)

func pausesAfter(after time.Duration) func(*plan.Plan) {
	return func(p *plan.Plan) { p.Instances.PauseAfter = after }
}

func withPausing(w *world, opts *Options) { withPlan(pausesAfter(pauseAfter))(w, opts) }

func (i *fakeInstance) setPending(pending bool) { i.backend.change(func() { i.pending = pending }) }

// wantPaused checks the tenant's only serving instance, and the metric.
func (w *world) wantPaused(i *fakeInstance, want bool) {
	w.t.Helper()
	metric := value(w.metrics.paused)
	w.backend.mu.Lock()
	defer w.backend.mu.Unlock()
	equal(w, "the instance is paused", i.paused, want)
	equal(w, "the metric counts it", metric == 1, want)
}

// wantPausedAfter checks that the instance is paused after exactly that long.
func (w *world) wantPausedAfter(i *fakeInstance, after time.Duration) {
	w.t.Helper()
	w.sleep(after - 1)
	w.wantPaused(i, false)
	w.sleep(1)
	w.wantPaused(i, true)
}

// wantNotes checks that the instance's log has one line for each text, which ends with that text.
func (w *world) wantNotes(i *fakeInstance, texts ...string) {
	w.t.Helper()
	synctest.Wait()
	w.backend.mu.Lock()
	defer w.backend.mu.Unlock()
	equal(w, "the number of lines in "+strings.Join(i.notes, "; "), len(i.notes), len(texts))
	for at, text := range texts {
		equal(w, i.notes[at]+" ends with "+text, strings.HasSuffix(i.notes[at], text), true)
	}
}

func setCapped(capped string) func(*tenant.Tenant) {
	return func(t *tenant.Tenant) { t.Capped = capped }
}

func TestAnIdleInstanceIsPausedUntilItsNextCall(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("f", newdeploy(1, 1))
		i := w.started()[0]
		w.wantPausedAfter(i, pauseAfter)
		for range 3 {
			c := w.begin("f")
			equal(w, "the instance of the call", c.instance(), i)
			w.wantPaused(i, false)
			w.sleep(time.Second)
			c.finish()
		}
		w.wantPausedAfter(i, pauseAfter)
		w.wantNotes(i)
	}, withPausing)
}

func TestAnOpenStreamKeepsItsInstanceRunning(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("f")
		socket := w.begin("f")
		i := socket.instance()
		socket.lease.Answered()
		w.call("f")
		w.sleep(time.Hour)
		w.wantPaused(i, false)
		socket.finish()
		w.wantPausedAfter(i, pauseAfter)
	}, withPausing)
}

func TestAWarmCallLeavesThePauseTimerAlone(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("f")
		w.call("f")
		ctx := w.t.Context()
		equal(w, "allocations, of which a new timer would be one", testing.AllocsPerRun(100, func() {
			l, err := w.Acquire(ctx, "shop", "f")
			testenv.Must(w.t, err)
			l.Release()
		}), 1)
	}, withPausing)
}

func TestAChangeOfThePlanPausesAndResumesLiveInstances(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("f", newdeploy(1, 1))
		i := w.call("f")
		w.sleep(time.Hour)
		w.wantPaused(i, false)
		w.movePlan(pausesAfter(pauseAfter))
		w.wantPaused(i, true)
		w.movePlan(pausesAfter(2 * time.Hour))
		w.wantPausedAfter(i, time.Hour)
		w.movePlan(pausesAfter(0))
		w.sleep(time.Hour)
		w.wantPaused(i, false)
	})
}

func TestPendingWorkPutsOffThePause(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("f", newdeploy(1, 1))
		i := w.call("f")
		i.setPending(true)
		w.sleep(3 * pauseAfter)
		i.setPending(false)
		w.wantPausedAfter(i, idle.WorkPollPeriod)
		w.wantNotes(i)

		w.call("f").setPending(true)
		w.wantPausedAfter(i, callTimeout)
		w.movePlan(pausesAfter(time.Second))
		w.wantPaused(i, true)
		w.wantNotes(i, "is paused with waitUntil work still pending, because the function's timeout of 1m0s is over")
	}, withPausing)
}

func TestATenantOverAMonthlyCapRunsNoWork(t *testing.T) {
	for name, after := range map[string]time.Duration{"a plan that pauses": pauseAfter, "a plan that does not": 0} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.deploy("f")
				i := w.call("f")
				i.setPending(true)
				w.changeTenant(setCapped("calls"))
				w.sleep(link.BackgroundGrace)
				equal(w, "the instance runs", i.running(), false)
				w.wantNotes(i, "the tenant has reached a monthly cap")
			}, withPlan(pausesAfter(after)))
		})
	}
}

func TestAPausedInstanceIsResumedForSIGTERM(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("f")
		i := w.call("f")
		w.wantPausedAfter(i, pauseAfter)
		<-i.done
		equal(w, "it has seen the signal", i.terminated.IsZero(), false)
		w.wantPaused(i, false)
	}, withPausing)
}

func TestAPausedInstanceThatDiesLeavesTheMetric(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("f")
		i := w.call("f")
		w.wantPausedAfter(i, pauseAfter)
		i.crash()
		equal(w, "the metric", value(w.metrics.paused), 0)
	}, withPausing)
}

func TestAnInstanceThatCannotBePausedOrResumedIsReplaced(t *testing.T) {
	inWorld(t, func(w *world) {
		breakPausing := func(i *fakeInstance) { w.backend.change(func() { i.pauseErr = errors.New("broken") }) }
		w.deploy("f", newdeploy(1, 1))
		first := w.call("f")
		breakPausing(first)
		w.sleep(pauseAfter + minReapDelay)
		equal(w, "the instance that cannot be paused runs", first.running(), false)

		second := w.started()[1]
		w.sleep(pauseAfter)
		w.wantPaused(second, true)
		breakPausing(second)
		equal(w, "the instance that cannot be resumed takes the call", w.call("f") == second, false)
		w.sleep(time.Second)
		w.wantRunning(1)
		equal(w, "the metric", value(w.metrics.paused), 0)
	}, withPausing)
}

func TestARetiredInstanceFinishesItsWork(t *testing.T) {
	const (
		never = -1
		// later is between two looks at the work, and seen is the next look.
		later = 20*time.Second + idle.WorkPollPeriod/2
		seen  = 20*time.Second + idle.WorkPollPeriod
	)
	update := func(w *world) { w.setCode("second") }
	for _, tt := range []struct {
		name string
		spec functionOption
		// retire comes right after the call, and then comes after later.
		retire     func(*world)
		then       func(*world, *fakeInstance)
		terminated time.Duration
		notes      []string
	}{
		{name: "updated", retire: update, then: func(_ *world, i *fakeInstance) { i.setPending(false) }, terminated: seen},
		{name: "work that never ends", retire: update, terminated: callTimeout, notes: []string{"timeout of 1m0s is over"}},
		{name: "used once", spec: onceOnly, then: func(_ *world, i *fakeInstance) { i.setPending(false) }, terminated: seen},
		{
			name: "reaped", spec: func(s *fissionv1.FunctionSpec) { s.IdleTimeout = new(1) },
			then: func(_ *world, i *fakeInstance) { i.setPending(false) }, terminated: seen,
		},
		{
			name: "evicted", retire: func(w *world) { w.begin("other") },
			terminated: 0, notes: []string{"is stopped with waitUntil work still pending, because another instance needs the room"},
		},
		{
			name: "evicted meanwhile", retire: update, then: func(w *world, _ *fakeInstance) { w.begin("other") },
			terminated: seen, notes: []string{"another instance needs the room"},
		},
		{
			name: "deleted meanwhile", retire: update, then: func(w *world, _ *fakeInstance) { w.delete(functionNamed("f")) },
			terminated: seen, notes: []string{"the function is deleted, or Tenon is stopping"},
		},
		{
			name: "capped meanwhile", retire: update, then: func(w *world, _ *fakeInstance) { w.changeTenant(setCapped("calls")) },
			terminated: seen, notes: []string{"monthly cap"},
		},
		{
			name: "suspended meanwhile", retire: update,
			then:       func(w *world, _ *fakeInstance) { w.changeTenant(func(t *tenant.Tenant) { t.Suspended = true }) },
			terminated: never, notes: []string{"the tenant is suspended or removed"},
		},
	} {
		t.Run(tt.name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.deploy("other")
				w.deploy("f")
				if tt.spec != nil {
					w.editFunction(tt.spec)
				}
				c := w.begin("f")
				i := c.instance()
				i.setPending(true)
				c.finish()
				began := time.Now()
				if tt.retire != nil {
					tt.retire(w)
				}
				if tt.then != nil {
					w.sleep(later)
					tt.then(w, i)
				}
				<-i.done
				terminated := i.terminated.Sub(began)
				if i.terminated.IsZero() {
					terminated = never
					equal(w, "the time until the kill", i.killed.Sub(began), later)
				}
				equal(w, "the time until SIGTERM", terminated, tt.terminated)
				w.wantNotes(i, tt.notes...)
			}, withPausing, withPods(1))
		})
	}
}

func TestTheWorkOfACallThatOutlastsAnUpdateGetsItsWholeTime(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("f")
		c := w.begin("f")
		i := c.instance()
		i.setPending(true)
		w.setCode("second")
		w.sleep(callTimeout / 2)
		c.finish()
		began := time.Now()
		<-i.done
		equal(w, "the time until SIGTERM", i.terminated.Sub(began), callTimeout)
	})
}

func TestACallThatIsCutAtItsTimeoutEarnsNoTimeForWork(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("f")
		c := w.begin("f")
		i := c.instance()
		i.setPending(true)
		w.sleep(callTimeout)
		c.lease.Discard()
		c.finish()
		began := time.Now()
		<-i.done
		equal(w, "the time until SIGTERM", i.terminated.Sub(began), link.BackgroundGrace)
	})
}
