package executor

import (
	"slices"
	"time"

	"github.com/tenon-faas/tenon/internal/executor/capacity"
)

// Loaded instances, spares and cold starts implement [capacity.Holder], so that the ledger can ask for their state
// and evict them.

const (
	// evictionIdle is how long a remote instance must have been unused to be evicted as idle.
	evictionIdle = 50 * time.Millisecond
	// busyPause is how long a remote instance counts as busy after a probe has found a call in it.
	busyPause = time.Second
)

// loadedInstance is the holder of an instance that has been admitted to a function.
type loadedInstance struct {
	function *function
	instance *instance
}

func (l loadedInstance) State() (capacity.State, time.Time) {
	f, i := l.function, l.instance
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case i.state == stateRetired:
		return capacity.Leaving, i.retiredAt
	case i.state == stateProbing:
		return capacity.Leaving, time.Now()
	case !f.expendableLocked(i):
		return capacity.Busy, time.Time{}
	case i.paused:
		return capacity.Paused, i.lastUsed
	case f.lastDemand.After(i.lastUsed):
		return capacity.Idle, f.lastDemand
	}
	return capacity.Idle, i.lastUsed
}

func (l loadedInstance) Evict(urgency capacity.Urgency) {
	f, i := l.function, l.instance
	f.mu.Lock()
	defer f.mu.Unlock()
	switch urgency {
	case capacity.IfIdle:
		if i.state == stateServing && f.expendableLocked(i) {
			i.driver.retireIfIdleLocked(f, evictionIdle, causeEvicted)
		}
	case capacity.WhenDone:
		f.retireLocked(i, causeEvictedWhenDone)
	case capacity.Soon:
		f.retireLocked(i, causeEvicted)
	case capacity.Now:
		if i.open > 0 || i.state != stateRetired {
			f.tenant.opts.Cluster.Warn(f.spec.fn, "Evicted",
				"An instance was killed: the machine was running out of memory, and this tenant held the most.")
		}
		go i.Stop()
		f.retireLocked(i, causeEvicted)
	}
	f.reconcileLocked()
}

// expendableLocked reports whether an instance has no call, and the function has enough instances without it. For a
// remote instance that is a guess, from the calls that the routers last reported.
func (f *function) expendableLocked(i *instance) bool {
	if i.open > 0 || time.Since(i.foundBusyAt) < busyPause || f.routersWaitLocked() {
		return false
	}
	return i.revision.stayingLocked() > max(f.minInstancesLocked(), instancesFor(f.remoteCallsLocked(), f.spec.target))
}

// State makes a spare in the pool idle since for ever, even while it starts, so that spares are evicted before any
// loaded instance.
func (s *spare) State() (capacity.State, time.Time) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	switch {
	case s.removedAt.IsZero():
		return capacity.Idle, time.Time{}
	case s.takenBy != nil:
		return capacity.Starting, time.Time{}
	}
	return capacity.Leaving, s.removedAt
}

func (s *spare) Evict(urgency capacity.Urgency) {
	p := s.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if at := slices.Index(p.spares, s); at >= 0 {
		p.replaceLocked(at)
	} else if urgency != capacity.IfIdle && s.instance == nil { // a cold start waits for the spare
		s.takenBy = nil
		s.removedAt = time.Now()
		s.cancel()
	}
}

func (c *coldStart) State() (capacity.State, time.Time) {
	if at := c.evictedAt.Load(); at != nil {
		return capacity.Leaving, *at
	}
	return capacity.Starting, time.Time{}
}

// Evict cuts the start short. If the function still needs an instance, it begins another start.
func (c *coldStart) Evict(capacity.Urgency) {
	c.evictedAt.Store(new(time.Now()))
	c.cancel()
}
