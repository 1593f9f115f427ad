package executor

import (
	"slices"
	"time"

	"github.com/tenon-faas/tenon/internal/executor/capacity"
)

// What can be in a room answers for it here, as a [capacity.Keeper].

const (
	// leastSharedIdle is how long a Shared instance must have been unused to count as idle.
	leastSharedIdle = 50 * time.Millisecond
	// busyPause is how long one that was not is left alone.
	busyPause = time.Second
)

// loaded is an instance that has a function.
type loaded struct {
	*function
	instance *instance
}

func (l loaded) State() (capacity.State, time.Time) {
	f, i := l.function, l.instance
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case i.retired:
		return capacity.Leaving, i.retiredAt
	case i.probed:
		return capacity.Leaving, time.Now()
	case !f.expendable(i):
		return capacity.Busy, time.Time{}
	case f.lastDemand.After(i.lastUsed):
		return capacity.Idle, f.lastDemand
	}
	return capacity.Idle, i.lastUsed
}

func (l loaded) GiveUp(urgency capacity.Urgency) {
	f, i := l.function, l.instance
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case i.retired, urgency == capacity.IfIdle && (i.probed || !f.expendable(i)):
		return
	case urgency == capacity.IfIdle && i.shared != nil:
		f.probe(i, leastSharedIdle)
		return
	case urgency == capacity.WhenDone:
		i.unhurried = true
		i.drainTime.Store(int64(onceOnlyDrain))
	}
	i.evicted = true
	f.retire(i)
	f.step()
}

// expendable can only guess for a Shared instance, from the calls that the routers last told of.
func (f *function) expendable(i *instance) bool {
	calls, staying := 0, 0
	for _, d := range f.demands {
		if calls += d.Calls; d.Waiting > 0 {
			return false
		}
	}
	for _, other := range i.revision.ready {
		if !other.probed {
			staying++
		}
	}
	return i.open == 0 && time.Since(i.foundBusy) >= busyPause && staying > max(f.least(), (calls+f.spec.target-1)/f.spec.target)
}

// State puts a spare ahead of any instance that has been loaded, even while it starts.
func (s *spare) State() (capacity.State, time.Time) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	switch {
	case s.takenAt.IsZero():
		return capacity.Idle, time.Time{}
	case s.claimant != nil:
		return capacity.Starting, time.Time{}
	}
	return capacity.Leaving, s.takenAt
}

func (s *spare) GiveUp(urgency capacity.Urgency) {
	p := s.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if at := slices.Index(p.spares, s); at >= 0 {
		p.lose(at)
	} else if urgency != capacity.IfIdle && s.instance == nil {
		s.claimant, s.takenAt = nil, time.Now()
		s.cancel()
	}
}

func (c *coldStart) State() (capacity.State, time.Time) {
	if at := c.displacedAt.Load(); at != nil {
		return capacity.Leaving, *at
	}
	return capacity.Starting, time.Time{}
}

// GiveUp cuts the start short. Its function then asks again.
func (c *coldStart) GiveUp(capacity.Urgency) {
	c.displacedAt.Store(new(time.Now()))
	c.cancel()
}
