package relay

import (
	"slices"
	"sync"
	"time"

	"github.com/tenon-faas/tenon/internal/instance/agent/link"
)

// reservationTimeout is how long a slot stays reserved for a waiting router that has been told of it.
const reservationTimeout = 100 * time.Millisecond

// Admission enforces an instance's limit on concurrent calls, across all routers.
//
// A slot that becomes free is reserved for the router that has waited longest, so that one busy router cannot keep an
// instance to itself.
type Admission struct {
	// closed is closed when no more calls are admitted. drained is closed after it, once no call is open or the
	// controller has aborted those that are.
	closed, drained chan struct{}
	// setDrained closes drained. It can be called more than once.
	setDrained func()
	// onClose, if set, is called on a goroutine of its own when closed is closed.
	onClose func()

	// mu guards the fields below. No other lock is taken while it is held.
	mu sync.Mutex
	// started is set once the function is loaded. isClosed is set when closed is closed.
	started, isClosed bool
	// running counts the calls whose answer has not begun, each of which holds a slot.
	running int
	// open counts the calls whose answer has not ended.
	open int
	// lastCall is when the last call ended. lastUsed is the same, but is the time of the load until there is a call.
	lastCall, lastUsed time.Time
	// queue holds the routers that wait for a slot, oldest first.
	queue []*waiter
	// reserved has one timer for each reserved slot, oldest first.
	reserved []*time.Timer
}

// waiter is a router that waits for a slot.
type waiter struct {
	// limit is the instance's limit on concurrent calls, as the router knows it.
	limit int
	// notify is called with link.Admitted or link.Gone, on a goroutine of its own.
	notify func(status byte)
}

// NewAdmission returns an admission that refuses calls until Start. onClose may be nil.
func NewAdmission(onClose func()) *Admission {
	a := &Admission{closed: make(chan struct{}), drained: make(chan struct{}), onClose: onClose}
	a.setDrained = sync.OnceFunc(func() { close(a.drained) })
	return a
}

// Closed is closed when no more calls are admitted.
func (a *Admission) Closed() <-chan struct{} { return a.closed }

// Drained is closed after Closed, once no call is open or Abort has been called.
func (a *Admission) Drained() <-chan struct{} { return a.drained }

// Start begins to admit calls.
func (a *Admission) Start() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.started = true
	a.lastUsed = time.Now()
}

// admit returns link.Admitted, link.Full or link.Gone. For an admitted call, the caller must later call answered, and
// then done.
func (a *Admission) admit(limit int, flags byte) byte {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.started || a.isClosed {
		return link.Gone
	}
	if flags&link.FlagReserved != 0 && len(a.reserved) > 0 {
		a.reserved[0].Stop()
		a.reserved = a.reserved[1:]
	}
	if a.running+len(a.reserved) >= limit {
		return link.Full
	}
	a.running++
	a.open++
	if flags&link.FlagOnce != 0 {
		a.closeLocked()
	}
	return link.Admitted
}

// answered frees the slot of a call whose answer has begun.
func (a *Admission) answered() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.running--
	a.grantLocked()
}

// done records that a call's answer has ended.
func (a *Admission) done() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.lastUsed = time.Now()
	a.lastCall = a.lastUsed
	a.open--
	if a.open == 0 && a.isClosed {
		a.setDrained()
	}
}

// enqueue adds a router to the queue, where it stays until it is notified or leaves.
func (a *Admission) enqueue(w *waiter) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.queue = append(a.queue, w)
	a.grantLocked()
}

func (a *Admission) leave(w *waiter) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.queue = slices.DeleteFunc(a.queue, func(other *waiter) bool { return other == w })
}

// grantLocked reserves the free slots for the oldest waiters. After close, it sends every waiter away.
func (a *Admission) grantLocked() {
	for ; len(a.queue) > 0; a.queue = a.queue[1:] {
		switch next := a.queue[0]; {
		case a.isClosed:
			go next.notify(link.Gone)
		case a.running+len(a.reserved) < next.limit:
			a.reserveLocked()
			go next.notify(link.Admitted)
		default:
			return
		}
	}
}

// reserveLocked reserves one slot for reservationTimeout.
func (a *Admission) reserveLocked() {
	var timer *time.Timer
	timer = time.AfterFunc(reservationTimeout, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.reserved = slices.DeleteFunc(a.reserved, func(other *time.Timer) bool { return other == timer })
		a.grantLocked()
	})
	a.reserved = append(a.reserved, timer)
}

// CloseIfIdle stops admitting calls if the instance has been unused for idle. With 0 it always does.
func (a *Admission) CloseIfIdle(idle time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.unusedForLocked() >= idle {
		a.closeLocked()
	}
}

// Close stops admitting calls.
func (a *Admission) Close() { a.CloseIfIdle(0) }

// Abort is Close, and counts the instance as drained although calls may be open.
func (a *Admission) Abort() {
	a.Close()
	a.setDrained()
}

func (a *Admission) closeLocked() {
	if a.isClosed {
		return
	}
	a.isClosed = true
	close(a.closed)
	if a.open == 0 {
		a.setDrained()
	}
	a.grantLocked()
	if a.onClose != nil {
		go a.onClose()
	}
}

// LastCall returns when the last call ended, or the zero time.
func (a *Admission) LastCall() time.Time {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.lastCall
}

// State reports whether the admission is closed, and for how long it has had no open call.
func (a *Admission) State() (closed bool, unused time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.isClosed, a.unusedForLocked()
}

func (a *Admission) unusedForLocked() time.Duration {
	if a.open > 0 || !a.started {
		return 0
	}
	return time.Since(a.lastUsed)
}
