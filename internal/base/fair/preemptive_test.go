package fair

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const grace = 5 * time.Second

// workload runs jobs that take a fixed time, and checks that no more run at once than there are slots.
type workload struct {
	t       *testing.T
	slots   *Preemptive
	running atomic.Int64
}

// run returns how long the job took in all, and how often it started.
func (w *workload) run(length time.Duration) (took time.Duration, tries int) {
	began := time.Now()
	err := w.slots.Run(w.t.Context(), grace, func() {}, func(ctx context.Context) error {
		tries++
		if n := w.running.Add(1); n > int64(w.slots.protected+w.slots.express) {
			w.t.Errorf("%d run at once", n)
		}
		defer w.running.Add(-1)
		select {
		case <-time.After(length):
			return nil
		case <-ctx.Done():
			time.Sleep(100 * time.Millisecond) // stopping takes a moment
			return ctx.Err()
		}
	})
	if err != nil {
		w.t.Errorf("a job of %s: %v", length, err)
	}
	return time.Since(began), tries
}

func TestAShortJobWaitsSecondsAndLongOnesFinish(t *testing.T) {
	for _, greedy := range []int{2, 4, 50} {
		synctest.Test(t, func(t *testing.T) {
			w := &workload{t: t, slots: NewPreemptive(2, 2)}
			var wg sync.WaitGroup
			for i := range greedy {
				wg.Go(func() {
					if _, tries := w.run(9 * time.Minute); tries > 8 || i < 2 && tries > 1 {
						t.Errorf("long job %d of %d started %d times", i, greedy, tries)
					}
				})
				synctest.Wait()
			}
			for range 20 {
				if took, _ := w.run(time.Second); took > grace+2*time.Second || greedy == 2 && took > time.Second {
					t.Errorf("beside %d long jobs, one of a second took %s", greedy, took)
				}
				time.Sleep(47 * time.Second)
			}
			wg.Wait()
			if len(w.slots.jobs) > 0 || w.slots.timer != nil {
				t.Errorf("this is left: %+v", w.slots)
			}
		})
	}
}

func TestALongJobFinishesAmongEndlessShortOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &workload{t: t, slots: NewPreemptive(1, 1)}
		var wg sync.WaitGroup
		var over atomic.Bool
		for range 5 {
			wg.Go(func() {
				for !over.Load() {
					w.run(4 * time.Second)
				}
			})
		}
		synctest.Wait()
		if took, _ := w.run(time.Minute); took > 2*time.Minute {
			t.Errorf("it took %s", took)
		}
		over.Store(true)
		wg.Wait()
	})
}

func TestAJobThatGivesUpLeavesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &workload{t: t, slots: NewPreemptive(1, 0)}
		go w.run(time.Minute)
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		waits := 0
		err := w.slots.Run(ctx, grace, func() { waits++ }, func(context.Context) error { return nil })
		if !errors.Is(err, context.DeadlineExceeded) || waits != 1 {
			t.Errorf("got %v after %d waits", err, waits)
		}
		if took, _ := w.run(time.Second); took != time.Minute {
			t.Errorf("the next took %s", took)
		}
	})
}
