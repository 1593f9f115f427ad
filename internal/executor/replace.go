package executor

import (
	"errors"
	"slices"
	"time"
)

// Two kinds of instance are replaced while they still serve: one whose worker is draining, and a pod of a function
// that could run in a worker. The old instance takes calls until the new one has loaded, so no call waits.

const (
	// inUsePeriod is how long after its last call a function is worth a cold start that no call has asked for.
	inUsePeriod = 30 * time.Second
	// movePeriod is the time between two tries to replace a pod with an instance in a worker.
	movePeriod = time.Minute
)

// errNoRoom ends a replacement for which the quotas have no room beside the old instance.
var errNoRoom = errors.New("there is no capacity for both instances")

// isLeaving reports whether the instance's worker is draining.
func (i *instance) isLeaving() bool {
	select {
	case <-i.leaving:
		return true
	default:
		return false
	}
}

// awaitLeaving has the instance replaced when its worker drains. It returns then, or when the instance has to stop.
func (t *tenantState) awaitLeaving(i *instance) {
	select {
	case <-i.Done():
	case <-t.life.Done():
	case <-i.leaving:
		if f := i.owner.Load(); f != nil { // otherwise the function finds out when it admits the instance
			f.mu.Lock()
			defer f.mu.Unlock()
			f.reconcileLocked()
		}
	}
}

// beginReplacementsLocked begins the replacements that are due. A pod needs no timer for that, because it is only
// replaced while the routers report calls.
func (f *function) beginReplacementsLocked() {
	r := f.current
	if r == nil || !f.spec.Template.inWorkers() {
		return
	}
	now := time.Now()
	for _, i := range slices.Clone(r.ready) {
		switch {
		case i.state != stateServing, i.replacing, i.standby:
		case i.isLeaving():
			f.replaceLeavingLocked(i, now)
		case i.sandboxed, f.spec.OnceOnly, now.Sub(i.admittedAt) < movePeriod, now.Before(i.replaceAt):
		case f.inUseLocked(now) && len(r.ready)+r.starting < f.spec.max:
			f.beginReplacementLocked(i, []source{workerSource{}})
		}
	}
}

// replaceLeavingLocked replaces an instance whose worker is draining, or just retires it if the function can do
// without.
func (f *function) replaceLeavingLocked(i *instance, now time.Time) {
	r := f.current
	lasting := 0
	for _, other := range r.ready {
		if other.replacing || (other.state == stateServing && !other.isLeaving()) {
			lasting++
		}
	}
	needed := f.minInstancesLocked()
	if f.inUseLocked(now) && !f.spec.OnceOnly {
		needed = max(needed, 1, instancesFor(f.remoteCallsLocked(), f.spec.target))
	}
	switch {
	case lasting >= needed:
		f.retireReplacedLocked(i)
	case now.Before(i.replaceAt):
		f.scheduleReapLocked(i.replaceAt) // which comes back here
	case len(r.ready)+r.starting < f.spec.max:
		f.beginReplacementLocked(i, f.sourcesLocked())
	case r.starting == 0: // nothing else will make room
		f.retireReplacedLocked(i)
	}
}

func (f *function) inUseLocked(now time.Time) bool {
	return len(f.demands) > 0 || now.Sub(f.lastDemand) < inUsePeriod
}

func (f *function) beginReplacementLocked(old *instance, sources []source) {
	old.replacing = true
	f.beginColdStartLocked(&coldStart{revision: f.current, sources: sources, replaces: old})
}

// endReplacementLocked takes the outcome of the cold start that was to replace old. A failure is not the function's
// while the old instance serves. Once that is gone, the next cold start decides.
func (f *function) endReplacementLocked(old *instance, err error) {
	old.replacing = false
	switch {
	case err == nil, old.isLeaving() && errors.Is(err, errNoRoom):
		f.retireReplacedLocked(old)
	case old.isLeaving():
		old.replaceAt = time.Now().Add(backoff(firstBackoff, old.failedReplacements))
		old.failedReplacements++
	default:
		old.replaceAt = time.Now().Add(movePeriod)
	}
}

// retireReplacedLocked lets the instance's WebSockets go on, until an update ends them as it would in any instance.
func (f *function) retireReplacedLocked(i *instance) {
	if i.state == stateRetired {
		return
	}
	f.retireLocked(i, causeHandedOver)
	replaced, grace := i.revision.ctx.Done(), f.spec.drainTimeout()
	go func() {
		select {
		case <-i.exists.Done():
		case <-replaced:
			i.shutDownAfter(grace)
		}
	}()
}
