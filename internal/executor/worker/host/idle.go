package host

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenon-faas/tenon/internal/executor/idle"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
)

var errNotRunning = errors.New("the instance does not run")

// idler decides what a sandbox does between its calls, and after the last. It implements [idle.Owner]. No method is
// called with a lock of the instance or of its admission held.
type idler struct {
	instance *instance
	// evicted is closed when the instance's room is needed.
	evicted chan struct{}

	// The mutex guards the fields below. The locks of the instance, its admission and the ledger are taken under it.
	sync.Mutex
	pauser *idle.Pauser
	policy wire.Policy
	// open counts the calls whose answer has not ended.
	open int
	// lastUsed and workFrom are as in [idle.State]. They are zero until the function is loaded.
	lastUsed, workFrom time.Time
	// closed is set once the instance is no longer paused, because it is about to end.
	closed bool
	// evictedAt is zero until evicted is closed.
	evictedAt time.Time
	// pausedCount is the worker's count of paused instances.
	pausedCount *atomic.Int64
	// markLoaded tells the room that the start is over.
	markLoaded func()
}

// newIdler is called once the sandbox has started, and i.local is set.
func newIdler(i *instance) *idler {
	d := &idler{instance: i, evicted: make(chan struct{}), pausedCount: new(atomic.Int64), markLoaded: func() {}}
	d.pauser = idle.NewPauser(i.local, d)
	return d
}

// join ties the instance to the worker's room. It is called before the load.
func (d *idler) join(pausedCount *atomic.Int64, markLoaded func()) {
	d.Lock()
	defer d.Unlock()
	d.pausedCount, d.markLoaded = pausedCount, markLoaded
}

// setPolicy is called before the load, and at any time after it.
func (d *idler) setPolicy(policy wire.Policy) {
	d.Lock()
	defer d.Unlock()
	d.policy = policy
	d.pauser.ReconcileLocked()
}

// loaded is called when the function is loaded, before its first call.
func (d *idler) loaded() {
	d.Lock()
	defer d.Unlock()
	d.lastUsed = time.Now()
	d.workFrom = d.lastUsed
	d.markLoaded()
	d.pauser.ReconcileLocked()
}

// callBegan is called for each admitted call, before the runtime gets a byte of it. After an error the call is refused,
// the instance is closed, and callEnded is not called.
func (d *idler) callBegan() error {
	d.Lock()
	defer d.Unlock()
	if d.closed || !d.pauser.ResumeLocked() {
		return errNotRunning
	}
	d.open++
	return nil
}

// callEnded is called when a call's answer has ended. With hung, a router has cut the call at its timeout.
func (d *idler) callEnded(hung bool) {
	now := time.Now()
	d.Lock()
	defer d.Unlock()
	d.open--
	d.lastUsed = now
	if !hung {
		d.workFrom = now
	}
	if d.open == 0 {
		d.pauser.CallsEndedLocked()
	}
}

// shutDown gives a closed instance that has no open call the time for its background work, and then SIGTERM. It
// returns when the sandbox has ended or is due to be killed.
func (d *idler) shutDown() {
	d.Lock()
	d.closeLocked()
	linger := time.Until(d.lastUsed.Add(link.BackgroundGrace))
	if d.StateLocked().Denial == idle.Evicted {
		linger = 0
	}
	d.Unlock()
	for wait := linger; d.sleep(wait); {
		d.Lock()
		wait = d.pauser.StopWaitLocked()
		d.Unlock()
		if wait == 0 {
			break
		}
	}
	d.instance.local.Terminate()
	select {
	case <-d.instance.local.Done():
	case <-time.After(link.StopGrace):
	}
}

// sleep ends early for an eviction, and reports whether the sandbox is still there.
func (d *idler) sleep(wait time.Duration) bool {
	select {
	case <-d.instance.local.Done():
		return false
	case <-d.evicted:
	case <-time.After(wait):
	}
	return true
}

// ended is called once, when the sandbox is gone. Any other method may still be called afterwards.
func (d *idler) ended() {
	d.Lock()
	defer d.Unlock()
	d.closeLocked()
}

func (d *idler) closeLocked() {
	d.closed = true
	d.pauser.CloseLocked()
}

// markEvicted leaves the instance no time for background work. It reports false if that was so already.
func (d *idler) markEvicted() bool {
	d.Lock()
	defer d.Unlock()
	if !d.evictedAt.IsZero() {
		return false
	}
	d.evictedAt = time.Now()
	close(d.evicted)
	return true
}

func (d *idler) StateLocked() idle.State {
	state := idle.State{
		Idle: !d.lastUsed.IsZero() && !d.closed && d.open == 0, LastUsed: d.lastUsed, WorkFrom: d.workFrom,
		PauseAfter: d.policy.PauseAfter, CallTimeout: d.policy.CallTimeout,
	}
	switch {
	case d.policy.Denial != "":
		state.Denial = idle.Denial(d.policy.Denial)
	case d.policy.Capped:
		state.Denial = idle.Capped
	case !d.evictedAt.IsZero():
		state.Denial = idle.Evicted
	}
	return state
}

func (d *idler) ChangingLocked(paused bool) {
	if !paused {
		d.pausedCount.Add(-1)
		return
	}
	d.pausedCount.Add(1)
	d.instance.trim() // a paused instance may stay for long, and each connection costs a descriptor
}

// FailedLocked kills the instance, which has no call, and may be unable to act on SIGTERM.
func (d *idler) FailedLocked(err error) {
	d.instance.log.Warn("an instance cannot be paused or resumed, and is ended", "error", err)
	d.closeLocked()
	d.instance.close()
	d.instance.kill(nil)
}
