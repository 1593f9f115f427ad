package fair

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func mustHold(t *testing.T, b *Budget, tenant string, size int64, evict func()) *Reservation {
	t.Helper()
	r := b.Reserve(tenant, evict)
	if err := r.Resize(t.Context(), size, time.Second); err != nil {
		t.Fatalf("%s asked for %d: %v", tenant, size, err)
	}
	return r
}

func TestATenantIsRefusedPastItsShareOfABudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBudget(100, 40)
		never := func() { t.Error("a reservation was evicted though the budget had enough") }
		first := mustHold(t, b, "greedy", 30, never)
		if err := b.Reserve("greedy", never).Resize(t.Context(), 11, time.Second); !errors.Is(err, ErrOverShare) {
			t.Errorf("past the share: got %v, want %v", err, ErrOverShare)
		}
		other := mustHold(t, b, "modest", 1000, never) // more than a share takes the whole of one

		time.AfterFunc(time.Second/2, first.Release)
		mustHold(t, b, "greedy", 40, never).Release()
		other.Release()
		if b.used != 0 || len(b.holders) != 0 || len(b.waiters) != 0 {
			t.Errorf("at rest it has %d used, %d holders and %d waiters", b.used, len(b.holders), len(b.waiters))
		}
	})
}

func TestTheLargestHolderOfABudgetIsEvicted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBudget(100, 50)
		var evicted []string
		hold := func(tenant string, size int64) *Reservation {
			return mustHold(t, b, tenant, size, func() { evicted = append(evicted, fmt.Sprint(tenant, size)) })
		}
		hold("b", 40)
		hold("a", 15)
		victim := hold("a", 30)
		hold("c", 15)
		began := time.Now()
		hold("modest", 10)
		if waited := time.Since(began); fmt.Sprint(evicted) != "[a30]" || waited != evictionAge+releaseTime {
			t.Errorf("evicted %v after %s, want [a30] after %s", evicted, waited, evictionAge+releaseTime)
		}
		if err := victim.Resize(t.Context(), 1, time.Second); !errors.Is(err, ErrEvicted) {
			t.Errorf("an evicted reservation grew: %v", err)
		}

		hold("c", 20)
		err := b.Reserve("b", func() {}).Resize(t.Context(), 10, time.Second)
		if !errors.Is(err, ErrExhausted) || len(evicted) != 1 {
			t.Errorf("the largest holder asked for more: got %v, and evicted %v", err, evicted)
		}
	})
}

func TestWorkThatIsUnderWayIsNotEvictedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBudget(10, 10)
		slow := mustHold(t, b, "slow", 10, func() { t.Error("it was evicted") })
		slow.Busy()
		time.AfterFunc(busyTime, slow.Release)
		mustHold(t, b, "next", 10, func() {})
	})
}

func TestAModestTenantGoesOnBesideManyGreedyOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBudget(100, 40)
		var done atomic.Bool
		var greedy sync.WaitGroup
		for i := range 60 {
			greedy.Go(func() {
				for !done.Load() {
					evicted := make(chan struct{})
					r := b.Reserve(fmt.Sprint("greedy", i%6), func() { close(evicted) })
					if r.Resize(t.Context(), 20, time.Second) == nil {
						select {
						case <-evicted:
						case <-time.After(time.Minute):
						}
					}
					r.Release()
				}
			})
		}
		for range 20 {
			time.Sleep(300 * time.Millisecond)
			began := time.Now()
			r := mustHold(t, b, "modest", 10, func() {})
			used := b.Used()
			if waited := time.Since(began); waited > 5*evictionAge || used > 100 {
				t.Errorf("it waited %s, and %d of 100 are used", waited, used)
			}
			r.Release()
		}
		done.Store(true)
		greedy.Wait()
	})
}

func TestAQueueThatMovesIsNotRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBudget(100, 10)
		var all sync.WaitGroup
		var refused atomic.Int64
		for range maxWaiters + 11 {
			all.Go(func() {
				r := b.Reserve("busy", func() {})
				defer r.Release()
				if r.Resize(t.Context(), 10, time.Second) != nil {
					refused.Add(1)
					return
				}
				time.Sleep(100 * time.Millisecond)
			})
			synctest.Wait()
		}
		all.Wait()
		if refused.Load() != 10 {
			t.Errorf("%d were refused, want the 10 that found the queue full", refused.Load())
		}
	})
}
