package capacity

import (
	"cmp"
	"container/list"
	"slices"
	"time"

	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

// State says what the holder of a reservation is doing, and so what its eviction would cost.
type State int

const (
	// Fixed is the state of a reservation with no holder, such as a task's. It is never evicted.
	Fixed State = iota
	// Paused is like Idle, but runs nothing in the background either. It is evicted before any that is Idle.
	Paused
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
	// Now kills the instance with its calls, because the machine is about to run out of memory.
	Now
)

// Holder is what uses a reservation: a cold start, a spare or a loaded instance. The ledger's lock is not held when
// its methods are called.
type Holder interface {
	// State returns the state and, for Paused, Idle and Leaving, when that state began.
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
	slot    bool
	element *list.Element

	// The ledger's lock guards the rest.
	holder           Holder
	function         any
	loaded, released bool
	// stoppingAt is when MarkStopping was first called, and killedAt when the holder was last evicted with Now.
	stoppingAt, killedAt time.Time
	gauge                func() int64
	// size is the bytes that the reservation counts for. unseen is the part of them that its start has yet to take.
	size, unseen int64
}

// SetHolder says what uses the reservation from now on. function is any comparable value that identifies the function
// which the holder serves, or nil.
func (r *Reservation) SetHolder(holder Holder, function any) {
	r.account.ledger.mu.Lock()
	defer r.account.ledger.mu.Unlock()
	r.holder, r.function = holder, function
}

// SetGauge says how to read the bytes of memory that the instance holds. gauge must be cheap, and returns 0 if it does
// not know.
func (r *Reservation) SetGauge(gauge func() int64) {
	r.account.ledger.mu.Lock()
	defer r.account.ledger.mu.Unlock()
	r.gauge = gauge
}

// MarkLoaded says that the start is over. From now on the instance counts for what it holds, and not for what a start
// is expected to take.
func (r *Reservation) MarkLoaded() {
	r.account.ledger.mu.Lock()
	defer r.account.ledger.mu.Unlock()
	r.loaded = true
}

// MarkStopping says that Release will follow shortly, so that nothing else is evicted for the requests that wait.
func (r *Reservation) MarkStopping() {
	r.account.ledger.mu.Lock()
	defer r.account.ledger.mu.Unlock()
	if r.stoppingAt.IsZero() {
		r.stoppingAt = time.Now()
	}
}

// Release gives the reservation back. It must be called exactly once.
func (r *Reservation) Release() {
	a := r.account
	l := a.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	r.released = true
	a.reservations.Remove(r.element)
	if a.reservations.Len() == 0 {
		delete(l.active, a)
	}
	a.use = a.use.Minus(r.use)
	if r.slot {
		a.slots--
		l.free++
		l.memory.release(r)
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
	for r := range a.all {
		snapshots = append(snapshots, &snapshot{Reservation: *r, origin: r})
	}
	return snapshots
}

// readState asks the holder for its state. The caller must not hold the ledger's lock.
func (s *snapshot) readState() {
	if !s.stoppingAt.IsZero() {
		s.state, s.since = stopping, s.stoppingAt
	} else if s.holder != nil {
		s.state, s.since = s.holder.State()
	}
}

// goesSoon reports whether the reservation is about to be released. An instance that has been Leaving for
// busyTimeout evidently has long calls, and is no longer counted on.
func (s *snapshot) goesSoon() bool {
	return s.state == stopping || (s.state == Leaving && time.Since(s.since) < busyTimeout)
}

// exitsAtOnce reports whether the reservation's memory can be counted on while there is a shortfall.
func (s *snapshot) exitsAtOnce() bool {
	return time.Since(s.killedAt) < busyTimeout || (s.goesSoon() && time.Since(s.since) < exitTime)
}

func (s *snapshot) justUsed() bool { return s.state == Idle && time.Since(s.since) < recentUse }

// idleOf returns the reservations that have no call: those that have never been used, then the Paused, and then the
// Idle. Among each the least recently used is first.
func idleOf(all []*snapshot) []*snapshot {
	rank := func(s *snapshot) State {
		if s.since.IsZero() {
			return Fixed
		}
		return s.state
	}
	idle := slices.DeleteFunc(slices.Clone(all), func(s *snapshot) bool { return s.state != Paused && s.state != Idle })
	slices.SortStableFunc(idle, func(a, b *snapshot) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), a.since.Compare(b.since))
	})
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
