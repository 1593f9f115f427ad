package capacity

import (
	"slices"
	"time"

	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

// State says what the holder of a reservation is doing, and so what its eviction would cost.
type State int

const (
	// Fixed is the state of a reservation with no holder, such as a task's. It is never evicted.
	Fixed State = iota
	// Idle has had no call since the time that comes with the state.
	Idle
	// Starting has run no call yet.
	Starting
	// Busy has calls, or is kept running for calls to come.
	Busy
	// Leaving has taken no new call since the time that comes with the state.
	Leaving
	// stopping will be released in a moment.
	stopping
)

// Urgency says what an eviction may cost.
type Urgency int

const (
	// IfIdle has no effect on a holder that has become busy since it was asked for its state.
	IfIdle Urgency = iota
	// WhenDone cancels a start, and lets calls and WebSockets end by themselves.
	WhenDone
	// Soon is like WhenDone, but gives a WebSocket only as long as a call may take.
	Soon
)

// Holder is what uses a reservation: a cold start, a spare or a loaded instance. The ledger's lock is not held when
// its methods are called.
type Holder interface {
	// State returns the state and, for Idle and Leaving, when that state began.
	State() (State, time.Time)
	// Evict asks the holder to release its reservation, and must not block. If it has an effect, the state is Leaving
	// afterwards.
	Evict(Urgency)
}

// Reservation is one instance's or task's part of the machine and of its tenant's quotas.
type Reservation struct {
	account *Account
	use     quota.Use
	// slot is false for a task.
	slot bool

	// The ledger's lock guards the rest.
	holder             Holder
	function           any
	stopping, released bool
}

// SetHolder says what uses the reservation from now on. function is any comparable value that identifies the function
// which the holder serves, or nil.
func (r *Reservation) SetHolder(holder Holder, function any) {
	r.account.ledger.mu.Lock()
	defer r.account.ledger.mu.Unlock()
	r.holder, r.function = holder, function
}

// MarkStopping says that Release will follow shortly, so that nothing else is evicted for the requests that wait.
func (r *Reservation) MarkStopping() {
	r.account.ledger.mu.Lock()
	defer r.account.ledger.mu.Unlock()
	r.stopping = true
}

// Release gives the reservation back. It must be called exactly once.
func (r *Reservation) Release() {
	a := r.account
	l := a.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	r.released = true
	a.reservations = slices.DeleteFunc(a.reservations, func(other *Reservation) bool { return other == r })
	if len(a.reservations) == 0 {
		a.reservations = nil
		delete(l.active, a)
	}
	a.use = a.use.Minus(r.use)
	if r.slot {
		a.slots--
		l.free++
	}
	l.grantLocked()
}

// snapshot is a copy of a reservation, with its holder's state. It can be read without the ledger's lock.
type snapshot struct {
	Reservation
	origin *Reservation
	state  State
	since  time.Time
}

func (a *Account) snapshotsLocked() (snapshots []*snapshot) {
	for _, r := range a.reservations {
		snapshots = append(snapshots, &snapshot{Reservation: *r, origin: r})
	}
	return snapshots
}

// readState asks the holder for its state. The caller must not hold the ledger's lock.
func (s *snapshot) readState() {
	if s.stopping {
		s.state = stopping
	} else if s.holder != nil {
		s.state, s.since = s.holder.State()
	}
}

// goesSoon reports whether the reservation is about to be released. An instance that has been Leaving for
// busyTimeout evidently has long calls, and is no longer counted on.
func (s *snapshot) goesSoon() bool {
	return s.state == stopping || (s.state == Leaving && time.Since(s.since) < busyTimeout)
}

// idleOf returns the idle reservations, the least recently used first.
func idleOf(all []*snapshot) []*snapshot {
	idle := slices.DeleteFunc(slices.Clone(all), func(s *snapshot) bool { return s.state != Idle })
	slices.SortStableFunc(idle, func(a, b *snapshot) int { return a.since.Compare(b.since) })
	return idle
}

// EvictIdle frees quota that the ledger does not count, such as a ResourceQuota of the cluster. It evicts the tenant's
// least recently used idle instance, unless an instance is about to go anyway, and reports whether any instance goes.
// For QuotaTimeout afterwards, TryReserve and TryReserveSpare fail, so that no spare takes what was freed.
func (a *Account) EvictIdle() bool {
	a.ledger.mu.Lock()
	a.externalShortageAt = time.Now()
	snapshots := a.snapshotsLocked()
	a.ledger.mu.Unlock()
	for _, s := range snapshots {
		s.readState()
		if s.goesSoon() {
			return true
		}
	}
	idle := idleOf(snapshots)
	if len(idle) == 0 {
		return false
	}
	idle[0].holder.Evict(IfIdle)
	return true
}
