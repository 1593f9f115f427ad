// Package fair shares things out between tenants, so that one who asks for much delays another by about one turn.
package fair

import (
	"context"
	"slices"
	"sync"
)

// Slots is a semaphore. A free slot goes to the waiting tenant that holds the fewest, and in turn between equals.
type Slots struct {
	share int

	mu   sync.Mutex
	free int
	held map[string]int
	// turns holds the tenants that wait, the next one first.
	turns   []string
	waiting map[string][]chan struct{}
}

// NewSlots returns size slots, of which one tenant can hold share.
func NewSlots(size, share int) *Slots {
	return &Slots{free: size, share: share, held: map[string]int{}, waiting: map[string][]chan struct{}{}}
}

// Take waits for a slot. The caller then calls release, once.
func (s *Slots) Take(ctx context.Context, tenant string) (release func(), err error) {
	granted := make(chan struct{})
	s.mu.Lock()
	if s.waiting[tenant] = append(s.waiting[tenant], granted); len(s.waiting[tenant]) == 1 {
		s.turns = append(s.turns, tenant)
	}
	s.grant()
	s.mu.Unlock()

	select {
	case <-granted:
		return func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.release(tenant)
		}, nil
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if at := slices.Index(s.waiting[tenant], granted); at >= 0 {
		s.leave(tenant, at)
	} else {
		s.release(tenant)
	}
	return nil, ctx.Err()
}

func (s *Slots) release(tenant string) {
	if s.held[tenant]--; s.held[tenant] == 0 {
		delete(s.held, tenant)
	}
	s.free++
	s.grant()
}

func (s *Slots) leave(tenant string, at int) {
	if s.waiting[tenant] = slices.Delete(s.waiting[tenant], at, at+1); len(s.waiting[tenant]) == 0 {
		delete(s.waiting, tenant)
		s.turns = slices.DeleteFunc(s.turns, func(other string) bool { return other == tenant })
	}
}

func (s *Slots) grant() {
	for s.free > 0 && len(s.turns) > 0 {
		tenant := slices.MinFunc(s.turns, func(a, b string) int { return s.held[a] - s.held[b] })
		if s.held[tenant] >= s.share {
			return
		}
		s.free--
		s.held[tenant]++
		at := slices.Index(s.turns, tenant)
		s.turns = append(slices.Delete(s.turns, at, at+1), tenant)
		close(s.waiting[tenant][0])
		s.leave(tenant, 0)
	}
}
