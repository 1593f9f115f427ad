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
	// A reservation that has been as large for evictionAge can be evicted. Most work is done before that.
	evictionAge = time.Second
	// busyTime is added to that for one whose work does not wait for a client.
	busyTime = 4 * time.Second
	// What an evicted one held counts as used until its release, or for releaseTime at most.
	releaseTime = time.Second
	// checkPeriod is how often a waiter looks for something to evict, and at its timeouts.
	checkPeriod = 50 * time.Millisecond
	// maxWait bounds any wait, and maxWaiters how many of one tenant's wait at once.
	maxWait    = 30 * time.Second
	maxWaiters = 128
)

// Budget shares out an amount, such as bytes of memory. No tenant holds more than its share. When the total runs
// short, the tenant that asks for the least comes first, and the tenant that holds the most gives way.
// A tenant that holds nothing and waits for nothing costs nothing.
type Budget struct {
	total, share int64

	mu      sync.Mutex
	used    int64
	holders map[string]*holder
	// waiters are in the order of their arrival.
	waiters []*waiter
	// evicted are the reservations that have been told to give way, and may not have done so yet.
	evicted []*Reservation
	// grantedAt is when they were last looked at.
	grantedAt time.Time
}

// holder is one tenant's part of a Budget.
type holder struct {
	used int64
	// reservations are those that hold something.
	reservations map[*Reservation]struct{}
	// waiting counts its waiters, and wanted sums their sizes.
	waiting int
	wanted  int64
	// freedAt is when it last gave something back.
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

// Reservation is what one piece of work holds of a Budget. Only Release may be called beside another method.
type Reservation struct {
	budget *Budget
	tenant string
	evict  func()

	// These are guarded by the budget's lock.
	size    int64
	grownAt time.Time
	busy    bool
	ended   bool
	// evictedAt is zero unless it has been told to give way.
	evictedAt time.Time
}

// Reserve returns an empty reservation. evict is called if it has to give way, and must end the work
// without blocking.
func (b *Budget) Reserve(tenant string, evict func()) *Reservation {
	return &Reservation{budget: b, tenant: tenant, evict: evict}
}

// Resize has the reservation hold size, or the whole share if that is less. To grow, it waits for room. It gives
// up once the tenant's share has been too full for timeout, with none of it given back in that time.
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

// Busy says that the work waits for no client until the next Resize. It is then evicted only if it is very slow.
func (r *Reservation) Busy() {
	r.budget.mu.Lock()
	defer r.budget.mu.Unlock()
	r.busy = true
}

// evictableLocked reports whether r has had its time.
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

// Stalled reports whether a tenant has waited for timeout, with nothing given back in that time.
func (b *Budget) Stalled(tenant string, timeout time.Duration) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.ContainsFunc(b.waiters, func(w *waiter) bool {
		return w.reservation.tenant == tenant && b.stalledLocked(w, timeout)
	})
}

// request shrinks r at once, or returns the waiter by which it grows.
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
	b.grantedAt = time.Time{} // it may have held up others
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

// grantLocked serves the waiters in their order, and stops at the first for which the total has no room.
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
			b.makeRoomLocked(w)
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

// makeRoomLocked evicts until there will be room for w, as far as it can.
func (b *Budget) makeRoomLocked(w *waiter) {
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
		victim.ended, victim.evictedAt = true, time.Now()
		b.evicted = append(b.evicted, victim)
		victim.evict()
	}
}

// victimLocked returns the largest reservation that is old enough of the tenant that holds the most,
// if that is more than floor. What is leaving already does not count.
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
