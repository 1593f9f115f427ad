// Package fair shares limited things between tenants, so that a tenant who asks for much delays the others little.
//
//   - [Slots] is a semaphore that serves tenants round-robin.
//   - [Preemptive] is a semaphore for jobs that can be stopped and started again.
//   - [Budget] shares an amount, such as memory, and evicts the work of the largest user.
//   - [Buckets] is a rate limiter for each key.
//   - [KeyedLock] is a mutex for each key.
//
// A tenant that is idle has no goroutine or timer in any of them, and is forgotten.
package fair

import (
	"context"
	"slices"
	"sync"
)

// Slots is a semaphore. A free slot goes to the waiting tenant that holds the fewest, and round-robin between tenants
// that hold equally many.
type Slots struct {
	share int

	// mu guards the fields below.
	mu   sync.Mutex
	free int
	held map[string]int
	// order holds the tenants that have waiters, in round-robin order.
	order []string
	// waiting holds each tenant's waiters, the oldest first. A waiter's channel is closed when it gets a slot.
	waiting map[string][]chan struct{}
}

// NewSlots returns size slots, of which one tenant can hold share.
func NewSlots(size, share int) *Slots {
	return &Slots{free: size, share: share, held: map[string]int{}, waiting: map[string][]chan struct{}{}}
}

// Take waits for a slot. The caller must call release exactly once.
func (s *Slots) Take(ctx context.Context, tenant string) (release func(), err error) {
	granted := make(chan struct{})
	s.mu.Lock()
	s.waiting[tenant] = append(s.waiting[tenant], granted)
	if len(s.waiting[tenant]) == 1 {
		s.order = append(s.order, tenant)
	}
	s.grantLocked()
	s.mu.Unlock()

	select {
	case <-granted:
		return func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.releaseLocked(tenant)
		}, nil
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if at := slices.Index(s.waiting[tenant], granted); at >= 0 {
		s.dequeueLocked(tenant, at)
	} else { // the slot was granted just as the context ended
		s.releaseLocked(tenant)
	}
	return nil, ctx.Err()
}

// Full reports whether every slot is taken.
func (s *Slots) Full() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.free == 0
}

func (s *Slots) releaseLocked(tenant string) {
	s.held[tenant]--
	if s.held[tenant] == 0 {
		delete(s.held, tenant)
	}
	s.free++
	s.grantLocked()
}

func (s *Slots) dequeueLocked(tenant string, at int) {
	s.waiting[tenant] = slices.Delete(s.waiting[tenant], at, at+1)
	if len(s.waiting[tenant]) == 0 {
		delete(s.waiting, tenant)
		s.order = slices.DeleteFunc(s.order, func(other string) bool { return other == tenant })
	}
}

// grantLocked hands out the free slots. A tenant that gets one goes to the end of the order.
func (s *Slots) grantLocked() {
	for s.free > 0 && len(s.order) > 0 {
		tenant := slices.MinFunc(s.order, func(a, b string) int { return s.held[a] - s.held[b] })
		if s.held[tenant] >= s.share {
			return
		}
		s.free--
		s.held[tenant]++
		at := slices.Index(s.order, tenant)
		s.order = append(slices.Delete(s.order, at, at+1), tenant)
		close(s.waiting[tenant][0])
		s.dequeueLocked(tenant, 0)
	}
}
