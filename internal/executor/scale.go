package executor

import (
	"context"
	"slices"
	"time"
)

// minReapDelay keeps an idle timeout of 0 from waking the reaper for every call.
const minReapDelay = 100 * time.Millisecond

// instancesFor returns how many instances the calls need, with at most perInstance in each.
func instancesFor(calls, perInstance int) int { return (calls + perInstance - 1) / perInstance }

// scaleUpLocked begins cold starts until the instances cover the calls that run and wait.
func (f *function) scaleUpLocked() {
	if f.closed || f.spec.revision == "" || f.tenant.suspended.Load() {
		return
	}
	if f.current == nil && f.load == nil && f.queue.Len()+len(f.demands)+f.minInstancesLocked() == 0 {
		return
	}
	r := f.ensureRevisionLocked()
	// Only a few starts at a time: the existing instances may serve the calls first, and other tenants need starts too.
	for f.missingLocked() > 0 && r.acquiring < f.tenant.opts.MaxFunctionStarts {
		if r.failure != nil && time.Now().Before(r.retryAt) {
			f.scheduleReapLocked(r.retryAt) // which comes back here
			return
		}
		if r.failure != nil && r.starting > 0 {
			return // after a failure, only one start at a time
		}
		f.beginColdStartLocked(&coldStart{revision: r, sources: f.sourcesLocked()})
	}
}

// missingLocked returns how many more instances the current revision should start. It is negative if the revision has
// too many, with those that are starting.
func (f *function) missingLocked() int {
	r := f.current
	wanted := f.wantedLocked()
	have := len(r.ready) + r.starting
	for _, i := range r.ready {
		if i.replacing { // its replacement is among the starts, and adds no slot
			wanted = min(wanted+1, f.spec.max)
		}
	}
	if b := f.bridge; b != nil {
		if b.servingLocked() { // the standby instance is among the ready ones, but must be replaced
			wanted = max(wanted, 1)
			have--
		}
		wanted = min(wanted, max(f.spec.max-1, 1))
	}
	return wanted - have
}

// wantedLocked returns how many instances the current revision should have.
func (f *function) wantedLocked() int {
	calls := f.queue.Len()
	for _, i := range f.current.ready {
		calls += i.calls
	}
	wanted := max(instancesFor(calls, f.spec.target), f.wantedByRoutersLocked(), f.minInstancesLocked())
	if f.load != nil {
		wanted = max(wanted, 1)
	}
	return min(wanted, f.spec.max)
}

// admitLocked puts a loaded instance into service, until stale ends because a Secret or ConfigMap has changed. Even if
// stale has ended already, the instance serves the calls that waited, so that constant change starves no call.
func (f *function) admitLocked(stale context.Context, r *revision, i *instance) {
	i.setStateLocked(stateServing)
	i.revision = r
	i.admittedAt = time.Now()
	i.lastUsed = i.admittedAt
	i.workFrom = i.admittedAt
	i.owner.Store(f)
	i.reservation.SetHolder(loadedInstance{f, i}, f)
	i.drainTimeout.Store(int64(f.spec.drainTimeout()))
	f.instances++
	context.AfterFunc(i.exists, f.instanceGone)
	r.ready = append(r.ready, i)
	f.viewChanged = true
	if r != f.current {
		f.retireLocked(i, causeUnneeded)
		return
	}
	if !i.standby {
		f.clearFailureLocked(r)
	}
	context.AfterFunc(i.life, func() { f.handleExit(i) })
	context.AfterFunc(stale, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.retireLocked(i, causeUnneeded)
		r.retryAt = time.Time{} // a start may have failed for want of the very object that has changed
		f.reconcileLocked()
	})
	f.scheduleReapLocked(i.lastUsed.Add(f.idleTimeoutLocked(i)))
	i.driver.reconcilePauseLocked(f)
}

// retireLocked takes an instance out of service, unless it is retired already. The instance is shut down when its
// calls are over.
func (f *function) retireLocked(i *instance, cause retireCause) {
	if i.state == stateRetired {
		return
	}
	i.setStateLocked(stateRetired)
	i.cause = cause
	i.retiredAt = time.Now()
	if cause.keepsSockets() {
		i.drainTimeout.Store(int64(longDrainTimeout))
	}
	i.revision.ready = slices.DeleteFunc(i.revision.ready, func(other *instance) bool { return other == i })
	f.viewChanged = true
	f.tenant.functionMetrics.Retired(f.tenant.series, f.key.Function, i.lastUsed.Sub(i.admittedAt))
	i.driver.closeLocked(f)
}

func (f *function) idleTimeoutLocked(i *instance) time.Duration {
	return max(f.spec.idle, i.driver.minIdleTimeout())
}

// scheduleReapLocked makes sure that reapLocked runs by due, or after minReapDelay if that is later.
func (f *function) scheduleReapLocked(due time.Time) {
	if f.reapTimer != nil {
		if !due.Before(f.reapAt) {
			return
		}
		f.reapTimer.Stop()
	}
	f.reapAt = due
	f.reapTimer = time.AfterFunc(max(time.Until(due), minReapDelay), func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.reapLocked(time.Now())
	})
}

// reapLocked scales the function down and then reconciles it. It leaves a timer only if there is something to come
// back for.
func (f *function) reapLocked(now time.Time) {
	if f.reapTimer != nil {
		f.reapTimer.Stop()
		f.reapTimer = nil
	}
	f.sleepIfUnusedLocked(now)
	f.retireIfLeftLocked(now)
	if f.current != nil {
		f.scaleDownLocked(now)
	}
	f.reconcileLocked()
}

// scaleDownLocked retires the instances that are over the maximum or have been idle too long, the newest first.
func (f *function) scaleDownLocked(now time.Time) {
	staying := f.current.stayingLocked()
	needed := max(f.retainedLocked(), f.wantedLocked())
	if needed == 0 && staying > 0 && f.heldUntil.After(now) {
		needed = 1
		f.scheduleReapLocked(f.heldUntil)
	}
	for _, i := range slices.Backward(slices.Clone(f.current.ready)) {
		idle := f.idleTimeoutLocked(i)
		expiry := i.lastUsed.Add(idle)
		switch {
		case i.state == stateProbing:
		case staying > f.spec.max:
			f.retireLocked(i, causeUnneeded)
			staying--
		case i.open > 0, staying <= needed:
		case expiry.After(now):
			f.scheduleReapLocked(expiry)
		default:
			i.driver.retireIfIdleLocked(f, idle, causeUnneeded)
			staying--
		}
	}
}

// minInstancesLocked returns how many instances are started without any call. It is 0 while the function is asleep.
func (f *function) minInstancesLocked() int {
	if f.asleep {
		return 0
	}
	return f.spec.min
}

// retainedLocked returns how many idle instances are kept. It is 0 while the function is asleep.
func (f *function) retainedLocked() int {
	if f.asleep {
		return 0
	}
	return f.spec.retain
}

// markUsedLocked records a call, which wakes a function that is asleep.
func (f *function) markUsedLocked(now time.Time) {
	f.lastUsed = now
	if f.asleep {
		f.asleep = false
		f.sleepIfUnusedLocked(now)
	}
}

// sleepIfUnusedLocked puts a function that keeps idle instances to sleep, once it has had no call for the plan's
// longest idle time. Before then, it schedules the reaper for that time.
func (f *function) sleepIfUnusedLocked(now time.Time) {
	s := f.spec
	if f.asleep || s.longestIdle == 0 || s.retain == 0 || f.current == nil || s.min+len(f.current.ready) == 0 {
		return
	}
	if due := f.lastUsed.Add(s.longestIdle); due.After(now) {
		f.scheduleReapLocked(due)
	} else {
		f.asleep = true
	}
}
