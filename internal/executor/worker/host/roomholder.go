package host

import (
	"time"

	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/executor/capacity"
)

// holder implements [capacity.Holder], so that the ledger can evict an instance when instances have grown too far.
type holder struct{ idler *idler }

// State counts an instance that runs on for its background work as idle, since that can take long.
func (h holder) State() (capacity.State, time.Time) {
	d := h.idler
	d.Lock()
	defer d.Unlock()
	switch {
	case !d.evictedAt.IsZero():
		return capacity.Leaving, d.evictedAt
	case d.lastUsed.IsZero():
		return capacity.Starting, time.Time{}
	case d.open > 0:
		return capacity.Busy, time.Time{}
	case d.pauser.PausedLocked():
		return capacity.Paused, d.lastUsed
	}
	return capacity.Idle, d.lastUsed
}

// Evict gets only the urgencies IfIdle and Now, since no start waits in the ledger.
func (h holder) Evict(urgency capacity.Urgency) {
	d, i := h.idler, h.idler.instance
	if urgency == capacity.Now {
		const why = "its worker was running out of memory, and this tenant held the most"
		i.log.Warn("an instance is killed, because the worker is running out of memory", "bytes", i.local.Resident())
		d.markEvicted()
		i.close()
		i.kill(&lease.Error{Reason: "Evicted", Public: "the function was killed: " + why})
		return
	}
	if i.closeIfIdle() && d.markEvicted() {
		i.stopGracefully()
	}
}
