package lease

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type fakeLease struct {
	order    int
	released int
}

func (l *fakeLease) Release() { l.released++ }

func newMetrics() *Metrics { return NewMetrics(prometheus.NewRegistry()) }

func join(t *testing.T, q *Queue[*fakeLease], a Attempt) *Waiter[*fakeLease] {
	t.Helper()
	w, err := q.Join(a, 4)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func TestCallsAreServedInOrder(t *testing.T) {
	var queue Queue[*fakeLease]
	var waiters []*Waiter[*fakeLease]
	for range 4 {
		waiters = append(waiters, join(t, &queue, NewAttempt()))
	}
	waiters = append(waiters, join(t, &queue, Attempt{arrived: time.Now(), retried: true}))
	queue.Refuse(2, errors.New("no"))
	granted := 0
	queue.Grant(func(Attempt) (*fakeLease, bool) {
		granted++
		return &fakeLease{order: granted}, true
	})
	got := ""
	for _, w := range waiters {
		l, err := w.Wait(t.Context(), new(sync.Mutex), time.Minute, newMetrics())
		got += fmt.Sprint(l, err, ", ")
	}
	if want := "<nil> no, <nil> no, &{2 0} <nil>, &{3 0} <nil>, &{1 0} <nil>, "; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

// lateLock lets the queue's owner act after a call has given up, and before the call has left the queue.
type lateLock func()

func (l lateLock) Lock() { l() }
func (lateLock) Unlock() {}

func TestACallThatGivesUpKeepsNothing(t *testing.T) {
	for callerStays, want := range map[time.Duration]error{time.Second: context.DeadlineExceeded, time.Hour: ErrTimeout} {
		for _, meanwhile := range []string{"nothing", "granted", "refused"} {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), callerStays)
				defer cancel()
				var queue Queue[*fakeLease]
				leaver := join(t, &queue, NewAttempt())
				next := join(t, &queue, NewAttempt())
				granted := &fakeLease{}
				got, err := leaver.Wait(ctx, lateLock(func() {
					switch meanwhile {
					case "granted":
						queue.Grant(func(a Attempt) (*fakeLease, bool) { return granted, a.number == 1 })
					case "refused":
						queue.Refuse(1, errors.New("no"))
					}
				}), time.Minute, newMetrics())
				if got != nil || !errors.Is(err, want) || (granted.released == 1) != (meanwhile == "granted") {
					t.Errorf("with %s meanwhile: %v, %v and %d releases", meanwhile, got, err, granted.released)
				}
				if queue.Len() != 1 || queue.waiters.Front() != next.element {
					t.Errorf("with %s meanwhile, %d calls wait, want only the next one", meanwhile, queue.Len())
				}
			})
		}
	}
}
