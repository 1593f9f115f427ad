package executor

import (
	"context"
	"time"
)

// While every start slot is taken, an instance that is started ahead of need only delays those that calls wait for. So
// pools and standby pools are not refilled during such a burst.

const (
	// burstGap is how long after the last full use of the slots a burst is over, and how often a refill asks.
	burstGap = 100 * time.Millisecond
	// longestBurstWait bounds how long a refill is put off, so that busy tenants cannot keep others' pools empty.
	longestBurstWait = 5 * time.Second
)

// noteBurst is called by each start before it gives its slot back.
func (e *Executor) noteBurst() {
	if e.startSlots.Full() {
		e.burstAt.Store(time.Now().UnixNano())
	}
}

// yieldsToBurst reports whether a refill that has been due since that time must still wait.
func (e *Executor) yieldsToBurst(due time.Time) bool {
	burst := e.startSlots.Full() || time.Since(time.Unix(0, e.burstAt.Load())) < burstGap
	return burst && time.Since(due) < longestBurstWait
}

// awaitEndOfBurst returns when a refill may begin, or ctx has ended.
func (e *Executor) awaitEndOfBurst(ctx context.Context) error {
	for due := time.Now(); e.yieldsToBurst(due); {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(burstGap):
		}
	}
	return nil
}

// yieldsToBurstLocked reports whether the pool must wait before it starts the spares that it lacks.
func (p *pool) yieldsToBurstLocked() bool {
	if p.refillDue.IsZero() {
		p.refillDue = time.Now()
	}
	if p.tenant.yieldsToBurst(p.refillDue) {
		return true
	}
	p.refillDue = time.Time{}
	return false
}
