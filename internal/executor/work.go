package executor

import (
	"time"

	"github.com/tenon-faas/tenon/internal/executor/capacity"
)

// awaitWork returns when a retired instance has finished its waitUntil work, or gets no more time for it.
func (d *localDriver) awaitWork(f *function) {
	i := d.instance
	for i.life.Err() == nil {
		f.mu.Lock()
		wait := d.pauser.StopWaitLocked()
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
