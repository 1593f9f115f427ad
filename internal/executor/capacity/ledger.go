// Package capacity decides who may start an instance or a task: within its tenant's quotas, and with the machine
// shared fairly between tenants.
//
// The [Ledger] has a slot for each instance that the machine may run, and an [Account] for each tenant. Each instance
// and task holds a [Reservation] from before its start until it is gone. When a [Request] does not fit, or instances
// outgrow the [Memory], the ledger evicts reservations through their [Holder].
//
// Only starts and stops call this package, and warm calls never do. While no request waits and no tenant is over a
// quota, the ledger has no goroutine and no timer, but for one that measures memory while there are instances.
package capacity

import (
	"container/list"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

// ErrNotNeeded ends the wait of a request whose Need has become NeedNone.
var ErrNotNeeded = errors.New("the room is no longer needed")

// Need says what may be evicted for a request.
type Need int

const (
	// NeedNone withdraws the request.
	NeedNone Need = iota
	// NeedMore is the need of a function that has instances already. It evicts idle instances.
	NeedMore
	// NeedFirst is the need of a function that has no instance, or of a task. It can also evict a busy instance of a
	// function that has several.
	NeedFirst
)

// Request asks for a reservation. The ledger's lock is not held when its functions are called.
type Request struct {
	Use quota.Use
	// Task is set for a build or a check, which counts in the tenant's quotas but takes no slot.
	Task bool
	// Need is asked again and again while the request waits.
	Need func() Need
	// OnShortage is called once, if a quota is used up and evicting idle instances would not help. It must not block.
	OnShortage func(*quota.Shortage)
}

// Ledger holds the slots and the memory of the machine, and the tenants' accounts.
type Ledger struct {
	size int
	// wake has the eviction loop run a round at once.
	wake chan struct{}

	// mu guards the fields below, and every account and reservation. No Holder or Request is called while it is held,
	// so callers may hold their own locks when they call the ledger.
	mu     sync.Mutex
	free   int
	memory memoryState
	// active holds the accounts that have reservations, and pending those that have waiters or are over a quota.
	active, pending map[*Account]bool
	// grants counts the reservations that have ever been made.
	grants uint64
	// evicting is set while the eviction loop runs.
	evicting bool
}

// NewLedger returns the ledger of a machine with size slots.
func NewLedger(size int, memory Memory) *Ledger {
	l := &Ledger{
		size: size, free: size, memory: memoryState{Memory: memory, startSize: maxStartSize / 2},
		wake: make(chan struct{}, 1), active: map[*Account]bool{}, pending: map[*Account]bool{},
	}
	l.measure()
	return l
}

// hasRoomLocked reports whether the machine has a slot and the memory for one more start.
func (l *Ledger) hasRoomLocked() bool {
	return l.free > 0 && l.memory.forStarts() >= l.memory.startSize
}

// Account is one tenant's part of a ledger. The ledger's lock guards it.
type Account struct {
	ledger *Ledger
	quotas plan.Quotas
	// use and slots are the sums over reservations.
	use   quota.Use
	slots int
	// reservations holds each *Reservation, the oldest first.
	reservations list.List
	waiters      []*waiter
	// lastGrant is the ledger's count of grants at this account's last one. It gives the round-robin order.
	lastGrant uint64
	// grantedAt is when a waiter was last granted a reservation.
	grantedAt time.Time
	// externalShortageAt is when EvictIdle was last called.
	externalShortageAt time.Time
}

// all yields the account's reservations, the oldest first. The caller holds the ledger's lock.
func (a *Account) all(yield func(*Reservation) bool) {
	for e := a.reservations.Front(); e != nil; e = e.Next() {
		if !yield(e.Value.(*Reservation)) {
			return
		}
	}
}

// waiter is a request that has not been granted yet.
type waiter struct {
	Request
	since time.Time
	// need is the last answer of Request.Need.
	need Need
	// stuck is set while nothing can be evicted for the request. Later requests can then pass it.
	stuck bool
	// notified is set once OnShortage has been called.
	notified bool
	// done is closed once reservation or err is set.
	done        chan struct{}
	reservation *Reservation
	err         error
}

// Open returns an account with no quotas. It needs no closing.
func (l *Ledger) Open() *Account { return &Account{ledger: l} }

// SetQuotas applies at once. Reservations over the new quotas are evicted, but no call is cut short.
func (a *Account) SetQuotas(quotas plan.Quotas) {
	a.ledger.mu.Lock()
	defer a.ledger.mu.Unlock()
	a.quotas = quotas
	a.reconcileLocked()
}

// Use returns the sum of the account's reservations.
func (a *Account) Use() quota.Use {
	a.ledger.mu.Lock()
	defer a.ledger.mu.Unlock()
	return a.use
}

// Reserve waits until the request is granted. It fails with a *quota.Shortage at once if the request could never fit
// the tenant's quotas, or else when those have let nothing start for QuotaTimeout.
func (a *Account) Reserve(ctx context.Context, request Request) (*Reservation, error) {
	l := a.ledger
	w := &waiter{Request: request, since: time.Now(), need: NeedMore, done: make(chan struct{})}
	l.mu.Lock()
	if lasting := (quota.Use{}).FirstShortage(request.Use, a.quotas); lasting != nil {
		l.mu.Unlock()
		return nil, lasting
	}
	a.waiters = append(a.waiters, w)
	a.reconcileLocked()
	l.mu.Unlock()

	select {
	case <-w.done:
		return w.reservation, w.err
	case <-ctx.Done():
	}
	l.mu.Lock()
	a.finishLocked(w, nil, ctx.Err())
	l.grantLocked()
	l.mu.Unlock()
	return w.reservation, w.err
}

// TryReserve returns a reservation if one is free now and no request of the tenant waits, and otherwise nil.
func (a *Account) TryReserve(use quota.Use) *Reservation {
	a.ledger.mu.Lock()
	defer a.ledger.mu.Unlock()
	if !a.ledger.hasRoomLocked() || !a.hasSurplusLocked(use) {
		return nil
	}
	return a.addLocked(use, true)
}

// TryReserveSpare is TryReserve for a pool's spare. It leaves half of the machine to instances that have work.
func (a *Account) TryReserveSpare(use quota.Use) *Reservation {
	l := a.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	taken := l.size - l.free
	halfOfMemory := l.memory.headroom()-l.memory.startSize < l.memory.used+l.memory.startSize
	if 2*(taken+1) > l.size || halfOfMemory || !a.hasSurplusLocked(use) {
		return nil
	}
	return a.addLocked(use, true)
}

// hasSurplusLocked reports whether use fits the tenant's quotas, and no other start of the tenant is short of quota.
func (a *Account) hasSurplusLocked(use quota.Use) bool {
	return len(a.waiters) == 0 && time.Since(a.externalShortageAt) >= QuotaTimeout &&
		a.use.FirstShortage(use, a.quotas) == nil
}

// Adopt returns a reservation for an instance that runs already, whatever the quotas, or nil if the machine is full.
func (a *Account) Adopt(use quota.Use) *Reservation {
	a.ledger.mu.Lock()
	defer a.ledger.mu.Unlock()
	if a.ledger.free == 0 {
		return nil
	}
	r := a.addLocked(use, true)
	a.reconcileLocked()
	return r
}

func (a *Account) addLocked(use quota.Use, slot bool) *Reservation {
	l := a.ledger
	r := &Reservation{account: a, use: use, slot: slot}
	r.element = a.reservations.PushBack(r)
	a.use = a.use.Plus(use)
	if slot {
		a.slots++
		l.free--
		l.memory.resize(r, l.memory.startSize, l.memory.startSize)
		if l.memory.limited() {
			l.startLoopLocked()
		}
	}
	l.grants++
	a.lastGrant = l.grants
	l.active[a] = true
	return r
}

// finishLocked ends a waiter's wait, unless the wait is over already.
func (a *Account) finishLocked(w *waiter, r *Reservation, err error) {
	if at := slices.Index(a.waiters, w); at >= 0 {
		a.waiters = slices.Delete(a.waiters, at, at+1)
		w.reservation, w.err = r, err
		close(w.done)
	}
}

// settledLocked reports whether the account has no waiter and is within its quotas.
func (a *Account) settledLocked() bool {
	return len(a.waiters) == 0 && a.use.FirstShortage(quota.Use{}, a.quotas) == nil
}

// reconcileLocked grants every request that fits. If the account is still not settled, it starts the eviction loop.
func (a *Account) reconcileLocked() {
	l := a.ledger
	l.pending[a] = true
	l.grantLocked()
	if l.pending[a] {
		l.startLoopLocked()
		lifecycle.Notify(l.wake)
	}
}

func (l *Ledger) startLoopLocked() {
	if !l.evicting {
		l.evicting = true
		go l.evictionLoop()
	}
}

// grantLocked grants every request that fits. Each goes to the tenant with the fewest slots, and round-robin between
// tenants that have equally many.
func (l *Ledger) grantLocked() {
	for {
		var best *Account
		var next *waiter
		for a := range l.pending {
			if a.settledLocked() {
				delete(l.pending, a)
			} else if best == nil || a.slots < best.slots || (a.slots == best.slots && a.lastGrant < best.lastGrant) {
				if w := a.nextWaiterLocked(); w != nil {
					best, next = a, w
				}
			}
		}
		if best == nil {
			if l.evicting && l.atRestLocked() {
				lifecycle.Notify(l.wake) // so that the loop ends
			}
			return
		}
		best.grantedAt = time.Now()
		best.finishLocked(next, best.addLocked(next.Use, !next.Task), nil)
	}
}

// nextWaiterLocked returns the first waiter that fits, without the quota that is being freed for earlier waiters.
func (a *Account) nextWaiterLocked() *waiter {
	taken := a.use
	for _, w := range a.waiters {
		if (w.Task || a.ledger.hasRoomLocked()) && taken.FirstShortage(w.Use, a.quotas) == nil {
			return w
		}
		if !w.stuck {
			taken = taken.Plus(w.Use)
		}
	}
	return nil
}
