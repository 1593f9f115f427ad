// Package capacity decides who may start an instance or a task: within its
// tenant's quotas, and with the machine shared fairly between tenants.
//
// Only starts and stops come here. While nobody waits and no tenant is over a
// quota, it has no goroutine and no timer.
package capacity

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/tenon-faas/tenon/internal/tenant/quota"

	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// ErrNotNeeded ends the wait of a claim whose Need has become None.
var ErrNotNeeded = errors.New("the room is no longer needed")

// Need says how far a claim may go to get room.
type Need int

// The needs.
const (
	None Need = iota
	// More is that of a function which has instances. It displaces idle ones.
	More
	// First is that of one which has none, or of a task. It can also take one from a function that has several.
	First
)

// Claim asks for room. No lock is held when its functions are called.
type Claim struct {
	Use quota.Use
	// Task is set for what takes no slot of the machine.
	Task bool
	Need func() Need
	// HeldUp is called once, if a quota has no room and nothing idle can make any. It must not block.
	HeldUp func(*quota.Shortage)
}

// Ledger holds the slots of the machine.
type Ledger struct {
	size int
	bell chan struct{}

	mu   sync.Mutex
	free int
	// active holds the accounts that have rooms, and pending those that have waiters or are over a quota.
	active, pending map[*Account]bool
	grants          uint64
	tending         bool
}

// NewLedger returns the ledger of a machine with that many slots.
func NewLedger(size int) *Ledger {
	return &Ledger{size: size, free: size, bell: make(chan struct{}, 1), active: map[*Account]bool{}, pending: map[*Account]bool{}}
}

// Account is one tenant's part of a ledger, under its lock.
type Account struct {
	ledger  *Ledger
	quotas  plan.Quotas
	use     quota.Use
	slots   int
	rooms   []*Room
	waiters []*waiter
	// turn numbers its last grant, and grantedAt is when a waiter last had one.
	turn      uint64
	grantedAt time.Time
	// crowdedAt is when MakeRoom was last called.
	crowdedAt time.Time
}

type waiter struct {
	Claim
	since time.Time
	need  Need
	// stuck is set while no room is being made for it. Later claims can then pass it.
	stuck, told bool
	// done is closed once room or err is set.
	done chan struct{}
	room *Room
	err  error
}

// Open returns an account with no quotas. It needs no closing.
func (l *Ledger) Open() *Account { return &Account{ledger: l} }

// SetQuotas applies at once. What is over them is given up, with no call cut short.
func (a *Account) SetQuotas(quotas plan.Quotas) {
	a.ledger.mu.Lock()
	defer a.ledger.mu.Unlock()
	a.quotas = quotas
	a.review()
}

// Use returns the sum of its rooms.
func (a *Account) Use() quota.Use {
	a.ledger.mu.Lock()
	defer a.ledger.mu.Unlock()
	return a.use
}

// Take waits for room. It fails with a *Shortage if that is lasting, or once the
// tenant's quotas have let nothing start for Patience.
func (a *Account) Take(ctx context.Context, claim Claim) (*Room, error) {
	l, w := a.ledger, &waiter{Claim: claim, since: time.Now(), need: More, done: make(chan struct{})}
	l.mu.Lock()
	if lasting := (quota.Use{}).Lacks(claim.Use, a.quotas); lasting != nil {
		l.mu.Unlock()
		return nil, lasting
	}
	a.waiters = append(a.waiters, w)
	a.review()
	l.mu.Unlock()

	select {
	case <-w.done:
		return w.room, w.err
	case <-ctx.Done():
	}
	l.mu.Lock()
	a.answer(w, nil, ctx.Err())
	l.grant()
	l.mu.Unlock()
	return w.room, w.err
}

// Spare returns room that nobody else wants, or nil. It leaves half the machine to instances that have work.
func (a *Account) Spare(use quota.Use) *Room {
	l := a.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	if 2*(l.size-l.free+1) > l.size || len(a.waiters) > 0 || time.Since(a.crowdedAt) < Patience || a.use.Lacks(use, a.quotas) != nil {
		return nil
	}
	return a.add(use, true)
}

// Free returns room that is there at once and that nobody of the tenant waits for, or nil.
func (a *Account) Free(use quota.Use) *Room {
	a.ledger.mu.Lock()
	defer a.ledger.mu.Unlock()
	if a.ledger.free == 0 || len(a.waiters) > 0 || time.Since(a.crowdedAt) < Patience || a.use.Lacks(use, a.quotas) != nil {
		return nil
	}
	return a.add(use, true)
}

// Adopt returns room for what already runs, whatever the quotas, or nil if the machine is full.
func (a *Account) Adopt(use quota.Use) *Room {
	a.ledger.mu.Lock()
	defer a.ledger.mu.Unlock()
	if a.ledger.free == 0 {
		return nil
	}
	defer a.review()
	return a.add(use, true)
}

func (a *Account) add(use quota.Use, slot bool) *Room {
	l, r := a.ledger, &Room{account: a, use: use, slot: slot}
	if a.rooms, a.use = append(a.rooms, r), a.use.Plus(use); slot {
		a.slots++
		l.free--
	}
	l.grants++
	l.active[a], a.turn = true, l.grants
	return r
}

// answer ends a wait, unless that is over.
func (a *Account) answer(w *waiter, room *Room, err error) {
	if at := slices.Index(a.waiters, w); at >= 0 {
		a.waiters = slices.Delete(a.waiters, at, at+1)
		w.room, w.err = room, err
		close(w.done)
	}
}

func (a *Account) settled() bool {
	return len(a.waiters) == 0 && a.use.Lacks(quota.Use{}, a.quotas) == nil
}

// review grants what it can, and has the rest seen to.
func (a *Account) review() {
	l := a.ledger
	l.pending[a] = true
	if l.grant(); !l.pending[a] {
		return
	}
	if !l.tending {
		l.tending = true
		go l.tend()
	}
	l.ring()
}

func (l *Ledger) ring() {
	select {
	case l.bell <- struct{}{}:
	default:
	}
}

// grant gives each free slot to the tenant that has the fewest, and in turn between equals.
func (l *Ledger) grant() {
	for {
		var best *Account
		var next *waiter
		for a := range l.pending {
			if a.settled() {
				delete(l.pending, a)
			} else if best == nil || a.slots < best.slots || (a.slots == best.slots && a.turn < best.turn) {
				if w := a.next(); w != nil {
					best, next = a, w
				}
			}
		}
		if best == nil {
			if l.tending && len(l.pending) == 0 {
				l.ring()
			}
			return
		}
		best.grantedAt = time.Now()
		best.answer(next, best.add(next.Use, !next.Task), nil)
	}
}

// next returns the first waiter that has room, apart from what is being made for those before it.
func (a *Account) next() *waiter {
	taken := a.use
	for _, w := range a.waiters {
		if (w.Task || a.ledger.free > 0) && taken.Lacks(w.Use, a.quotas) == nil {
			return w
		}
		if !w.stuck {
			taken = taken.Plus(w.Use)
		}
	}
	return nil
}
