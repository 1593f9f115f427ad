package capacity

import (
	"slices"
	"time"

	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

// State says what is in a room.
type State int

// The states.
const (
	// Fixed is never given up.
	Fixed State = iota
	// Idle has had no call since the time that goes with it.
	Idle
	// Starting has run no call yet.
	Starting
	// Busy has calls, or is kept for them.
	Busy
	// Leaving has taken no new call since the time that goes with it.
	Leaving
	// stopping will be gone in a moment.
	stopping
)

// Urgency says what giving up a room may cost.
type Urgency int

// The urgencies.
const (
	// IfIdle leaves alone what has become busy.
	IfIdle Urgency = iota
	// WhenDone cuts a start short, and lets calls and sockets end by themselves.
	WhenDone
	// Soon gives a socket only as long as a call.
	Soon
)

// Keeper answers for what is in a room. No lock is held when it is called.
type Keeper interface {
	State() (State, time.Time)
	// GiveUp must not block. If it has an effect, the state is Leaving afterwards.
	GiveUp(Urgency)
}

// Room is one instance's or task's part of the machine and of its tenant's quotas.
type Room struct {
	account *Account
	use     quota.Use
	slot    bool

	keeper             Keeper
	function           any
	stopping, released bool
}

// Keep says who answers for the room from now on, and which function it serves, if any.
func (r *Room) Keep(keeper Keeper, function any) {
	r.account.ledger.mu.Lock()
	defer r.account.ledger.mu.Unlock()
	r.keeper, r.function = keeper, function
}

// Stopping says that Release will follow, so nothing else need go for those who wait.
func (r *Room) Stopping() {
	r.account.ledger.mu.Lock()
	defer r.account.ledger.mu.Unlock()
	r.stopping = true
}

// Release must be called once.
func (r *Room) Release() {
	a, l := r.account, r.account.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	r.released = true
	if a.rooms = slices.DeleteFunc(a.rooms, func(other *Room) bool { return other == r }); len(a.rooms) == 0 {
		a.rooms = nil
		delete(l.active, a)
	}
	if a.use = a.use.Minus(r.use); r.slot {
		a.slots--
		l.free++
	}
	l.grant()
}

// sighting is a room as it was a moment ago.
type sighting struct {
	Room
	origin *Room
	state  State
	since  time.Time
}

// sight is called with the lock, and ask without.
func (a *Account) sight() (seen []*sighting) {
	for _, r := range a.rooms {
		seen = append(seen, &sighting{Room: *r, origin: r})
	}
	return seen
}

func (s *sighting) ask() {
	if s.stopping {
		s.state = stopping
	} else if s.keeper != nil {
		s.state, s.since = s.keeper.State()
	}
}

// goesSoon is false for one whose last calls turn out to be long.
func (s *sighting) goesSoon() bool {
	return s.state == stopping || (s.state == Leaving && time.Since(s.since) < busyPatience)
}

// idleOf returns the idle ones, the least recently used first.
func idleOf(seen []*sighting) []*sighting {
	idle := slices.DeleteFunc(slices.Clone(seen), func(s *sighting) bool { return s.state != Idle })
	slices.SortStableFunc(idle, func(a, b *sighting) int { return a.since.Compare(b.since) })
	return idle
}

// MakeRoom is for a quota that someone else counts. It gives up the tenant's least recently used idle
// instance, unless one is going already, and reports whether any is. Spares stay away for a while.
func (a *Account) MakeRoom() bool {
	a.ledger.mu.Lock()
	a.crowdedAt = time.Now()
	seen := a.sight()
	a.ledger.mu.Unlock()
	for _, s := range seen {
		if s.ask(); s.goesSoon() {
			return true
		}
	}
	idle := idleOf(seen)
	if len(idle) > 0 {
		idle[0].keeper.GiveUp(IfIdle)
	}
	return len(idle) > 0
}
