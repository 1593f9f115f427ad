package executor

import (
	"fmt"
	"time"

	"github.com/tenon-faas/tenon/internal/executor/capacity"
)

// Work that a function has registered with waitUntil keeps a local instance from being paused or shut down, until the
// function's timeout after the instance's last call.

// workPollPeriod is how often an instance that runs on only for such work is asked whether the work is done.
const workPollPeriod = 100 * time.Millisecond

// workWaitLocked returns how long the instance runs on for its waitUntil work before it is asked again, or 0 if it
// runs on no longer. If work is then left undone, the function's log is told, with fate for what the instance is next.
func (d *localDriver) workWaitLocked(f *function, fate string) time.Duration {
	if !d.local.Pending() {
		return 0
	}
	i := d.instance
	left := time.Until(i.workFrom.Add(f.spec.callTimeout))
	var why string
	switch {
	case i.grace.Err() != nil:
		why = "the tenant is suspended or removed"
	case f.closed:
		why = "the function is deleted, or Tenon is stopping"
	case f.spec.capped:
		why = "the tenant has reached a monthly cap"
	case i.state == stateRetired && !i.cause.lingers():
		why = "another instance needs the room"
	case left <= 0:
		why = fmt.Sprintf("the function's timeout of %s is over", f.spec.callTimeout)
	default:
		return min(left, workPollPeriod)
	}
	if !d.notedWorkFrom.Equal(i.workFrom) {
		d.notedWorkFrom = i.workFrom
		d.local.Note(fmt.Sprintf("the instance is %s with waitUntil work still pending, because %s", fate, why))
	}
	return 0
}

// awaitWork returns when a retired instance has finished its waitUntil work, or gets no more time for it.
func (d *localDriver) awaitWork(f *function) {
	i := d.instance
	for i.life.Err() == nil {
		f.mu.Lock()
		wait := d.workWaitLocked(f, "stopped")
		if wait > 0 && !d.finishing {
			i.reservation.SetHolder(finishingInstance{loadedInstance{f, i}, d}, f)
		}
		if wait == 0 && d.finishing {
			i.retiredAt = time.Now() // from which the ledger expects the instance to go soon
		}
		d.finishing = wait > 0
		f.mu.Unlock()
		if wait == 0 {
			return
		}
		d.awaitExit(wait)
	}
}

// finishingInstance is the holder of a retired instance that runs on for its waitUntil work. That can take long, so the
// ledger may evict the instance as if it were idle.
type finishingInstance struct {
	loadedInstance
	driver *localDriver
}

func (h finishingInstance) State() (capacity.State, time.Time) {
	f, i := h.function, h.instance
	f.mu.Lock()
	defer f.mu.Unlock()
	if h.driver.finishing && i.cause.lingers() {
		return capacity.Idle, i.lastUsed
	}
	return capacity.Leaving, i.retiredAt
}

func (h finishingInstance) Evict(urgency capacity.Urgency) {
	f, i := h.function, h.instance
	if urgency == capacity.Now {
		go i.Stop()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	i.cause = causeEvicted
	i.retiredAt = time.Now()
}
