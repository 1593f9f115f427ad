package fair

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// The errors of [Reservation.Resize].
var (
	ErrOverShare = errors.New("the tenant's share is used up")
	ErrExhausted = errors.New("the budget is used up")
	ErrEvicted   = errors.New("the reservation has been evicted")
)

const (
	// evictionAge is how long after it last grew a reservation can be evicted. Most work is done before that.
	evictionAge = time.Second
	// busyTime is added to evictionAge for a reservation whose work does not wait for a client.
	busyTime = 4 * time.Second
	// An evicted reservation counts as used until it is released, or for releaseTime at most.
	releaseTime = time.Second
	// checkPeriod is how often a waiter checks its timeouts, and looks for a reservation to evict.
	checkPeriod = 50 * time.Millisecond
	// maxWait bounds any wait, and maxWaiters the number of one tenant's waiters.
	maxWait    = 30 * time.Second
	maxWaiters = 128
)

// Budget shares an amount, such as bytes of memory, between tenants. No tenant holds more than its share. When the
// total runs short, the tenant that asks for the least is served first, and work of the tenant that holds the most is
// evicted. A tenant that holds nothing and waits for nothing takes no memory.
type Budget struct {
	total, share int64

	// mu guards the fields below, every holder and waiter, and the state of every reservation.
	mu      sync.Mutex
	used    int64
	holders map[string]*holder
	// waiters are in the order of their arrival.
	waiters []*waiter
	// evicted are the reservations that have been evicted, and may not have been released yet.
	evicted []*Reservation
	// grantedAt is when grantLocked last ran.
	grantedAt time.Time
}

// holder is one tenant's part of a Budget.
type holder struct {
	used int64
	// reservations are the tenant's that hold something.
	reservations map[*Reservation]struct{}
	// waiting counts the tenant's waiters, and wanted sums the sizes that they ask for.
	waiting int
	wanted  int64
	// freedAt is when the tenant last gave something back.
	freedAt time.Time
}

type waiter struct {
	reservation *Reservation
	size        int64
	since       time.Time
	granted     chan struct{}
}

// NewBudget returns a budget of total, of which one tenant can hold share.
func NewBudget(total, share int64) *Budget {
	return &Budget{total: total, share: share, holders: map[string]*holder{}}
}

// Reservation is what one piece of work holds of a Budget. Of its methods, only Release may be called at the same time
// as another.
type Reservation struct {
	budget *Budget
	tenant string
	evict  func()

	// These are guarded by budget.mu.
	size    int64
	grownAt time.Time
	busy    bool
	ended   bool
	// evictedAt is zero unless the reservation has been evicted.
	evictedAt time.Time
}

// Reserve returns an empty reservation. If that is evicted, evict is called with the budget's lock held: it must end
// the work without blocking, and must not call the budget.
func (b *Budget) Reserve(tenant string, evict func()) *Reservation {
	return &Reservation{budget: b, tenant: tenant, evict: evict}
}

// Resize makes the reservation hold size, or the whole share if that is less. Shrinking succeeds at once, and growing
// waits until the amount is free. Resize gives up once the tenant's share has been too full for timeout, with none of
// it given back in that time.
func (r *Reservation) Resize(ctx context.Context, size int64, timeout time.Duration) error {
	b := r.budget
	w, err := b.request(r, min(size, b.share))
	if w == nil {
		return err
	}
	ticker := time.NewTicker(checkPeriod)
	defer ticker.Stop()
	for {
		waiting, err := b.check(ctx, w, timeout)
		if !waiting {
			return err
		}
		select {
		case <-w.granted:
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
}

// Busy says that the work waits for no client until the next Resize. Such work is evicted only if it is very slow.
func (r *Reservation) Busy() {
	r.budget.mu.Lock()
	defer r.budget.mu.Unlock()
	r.busy = true
}

// evictableLocked reports whether r has held its size for long enough to be evicted.
func (r *Reservation) evictableLocked() bool {
	age := evictionAge
	if r.busy {
		age += busyTime
	}
	return !r.ended && time.Since(r.grownAt) >= age
}

// Release gives back all that the reservation holds, for good. It can be called more than once.
func (r *Reservation) Release() {
	b := r.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	r.ended = true
	b.setLocked(r, 0)
	b.grantLocked()
}

// Used returns what all tenants hold.
func (b *Budget) Used() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}

// Stalled reports whether one of a tenant's waiters has found the share full for timeout, with nothing given back in
// that time.
func (b *Budget) Stalled(tenant string, timeout time.Duration) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.ContainsFunc(b.waiters, func(w *waiter) bool {
		return w.reservation.tenant == tenant && b.stalledLocked(w, timeout)
	})
}

// request shrinks r at once, or queues and returns the waiter through which r grows.
func (b *Budget) request(r *Reservation, size int64) (*waiter, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if r.ended {
		return nil, ErrEvicted
	}
	r.busy = false
	if size <= r.size {
		b.setLocked(r, size)
		b.grantLocked()
		return nil, nil
	}
	h := b.holderLocked(r.tenant)
	if h.waiting == maxWaiters {
		return nil, ErrOverShare
	}
	w := &waiter{reservation: r, size: size, since: time.Now(), granted: make(chan struct{})}
	h.waiting++
	h.wanted += size
	b.waiters = append(b.waiters, w)
	b.grantLocked()
	return w, nil
}

// check reports whether w is still waiting, and if not, with what result.
func (b *Budget) check(ctx context.Context, w *waiter, timeout time.Duration) (waiting bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Since(b.grantedAt) >= checkPeriod { // once for all waiters
		b.grantLocked()
	}
	select {
	case <-w.granted:
		return false, nil
	default:
	}
	switch {
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case w.reservation.ended:
		err = ErrEvicted
	case b.stalledLocked(w, timeout):
		err = ErrOverShare
	case time.Since(w.since) >= maxWait:
		err = ErrExhausted
	default:
		return true, nil
	}
	b.dequeueLocked(w)
	b.grantedAt = time.Time{} // w may have held up others, so the next check grants again
	return false, err
}

func (w *waiter) missing() int64 { return w.size - w.reservation.size }

func (b *Budget) withinShareLocked(w *waiter) bool {
	return b.holders[w.reservation.tenant].used+w.missing() <= b.share
}

func (b *Budget) stalledLocked(w *waiter, timeout time.Duration) bool {
	freedAt := b.holders[w.reservation.tenant].freedAt
	return !b.withinShareLocked(w) && time.Since(w.since) >= timeout && time.Since(freedAt) >= timeout
}

// grantLocked serves the waiters in the order of nextLocked, and stops at the first that does not fit into the total.
// So small requests cannot keep a large one waiting.
func (b *Budget) grantLocked() {
	b.grantedAt = time.Now()
	b.evicted = slices.DeleteFunc(b.evicted, func(r *Reservation) bool {
		if time.Since(r.evictedAt) >= releaseTime {
			b.setLocked(r, 0)
		}
		return r.size == 0
	})
	for w := b.nextLocked(); w != nil; w = b.nextLocked() {
		if b.used+w.missing() > b.total {
			b.evictForLocked(w)
			return
		}
		w.reservation.grownAt = time.Now()
		b.setLocked(w.reservation, w.size)
		b.dequeueLocked(w)
		close(w.granted)
	}
}

// nextLocked returns the first waiter of the tenant that holds and waits for the least,
// among those that are within their share.
func (b *Budget) nextLocked() (next *waiter) {
	var least int64
	for _, w := range b.waiters {
		h := b.holders[w.reservation.tenant]
		demand := h.used + h.wanted
		if (next == nil || demand < least) && !w.reservation.ended && b.withinShareLocked(w) {
			next, least = w, demand
		}
	}
	return next
}

// evictForLocked evicts reservations until w will fit once they are released, or until none can be evicted.
func (b *Budget) evictForLocked(w *waiter) {
	for {
		var leaving int64
		leavingOf := map[string]int64{}
		for _, r := range b.evicted {
			leaving += r.size
			leavingOf[r.tenant] += r.size
		}
		if b.used-leaving+w.missing() <= b.total {
			return
		}
		victim := b.victimLocked(b.holders[w.reservation.tenant].used, leavingOf)
		if victim == nil {
			return
		}
		victim.ended = true
		victim.evictedAt = time.Now()
		b.evicted = append(b.evicted, victim)
		victim.evict()
	}
}

// victimLocked picks the tenant that holds the most, provided that this is more than floor, and returns its largest
// reservation that can be evicted, or nil. leaving is what each tenant has had evicted already, and does not count.
func (b *Budget) victimLocked(floor int64, leaving map[string]int64) (victim *Reservation) {
	var largest *holder
	for tenant, h := range b.holders {
		if staying := h.used - leaving[tenant]; staying > floor {
			largest, floor = h, staying
		}
	}
	if largest == nil {
		return nil
	}
	for r := range largest.reservations {
		if r.evictableLocked() && (victim == nil || r.size > victim.size) {
			victim = r
		}
	}
	return victim
}

// setLocked gives r a size, and updates the sums.
func (b *Budget) setLocked(r *Reservation, size int64) {
	if size == r.size {
		return
	}
	h := b.holderLocked(r.tenant)
	if size < r.size {
		h.freedAt = time.Now()
	}
	h.used += size - r.size
	b.used += size - r.size
	r.size = size
	if size > 0 {
		h.reservations[r] = struct{}{}
	} else {
		delete(h.reservations, r)
		b.forgetIfIdleLocked(r.tenant)
	}
}

func (b *Budget) dequeueLocked(w *waiter) {
	b.waiters = slices.DeleteFunc(b.waiters, func(other *waiter) bool { return other == w })
	h := b.holders[w.reservation.tenant]
	h.waiting--
	h.wanted -= w.size
	b.forgetIfIdleLocked(w.reservation.tenant)
}

func (b *Budget) holderLocked(tenant string) *holder {
	if b.holders[tenant] == nil {
		b.holders[tenant] = &holder{reservations: map[*Reservation]struct{}{}}
	}
	return b.holders[tenant]
}

func (b *Budget) forgetIfIdleLocked(tenant string) {
	if h := b.holders[tenant]; h.used == 0 && h.waiting == 0 {
		delete(b.holders, tenant)
	}
}
