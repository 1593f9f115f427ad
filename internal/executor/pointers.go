package executor

import "time"

// A function outlasts its last pointer only briefly, and one that never had any exists only while it is in use.

// leaveTime is how long a key's instances stay after its last pointer has left, and after the last call that waited.
// A call that was routed a moment earlier then needs no cold start.
const leaveTime = time.Second

// followPointersLocked acts on a change of what points at the function's key. f.spec has the pointers as they are now.
func (f *function) followPointersLocked(before pointers, now time.Time) {
	after := f.spec.pointers
	switch {
	case after.count > before.count, after.production && !before.production:
		f.retireAt = time.Time{}
		f.shortenHoldLocked(now)
	case after.count == 0 && before.count > 0:
		f.retireAt = now.Add(leaveTime)
	}
}

// wasJustPointedAt reports whether the key had a pointer at the last sync, or has only just lost it.
func (f *function) wasJustPointedAt() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.spec != nil && (f.spec.pointers.count > 0 || !f.retireAt.IsZero())
}

// retireIfLeftLocked retires the instances of a key that its pointers have left, once that is due.
func (f *function) retireIfLeftLocked(now time.Time) {
	if f.retireAt.IsZero() {
		return
	}
	if f.callsWaitLocked() {
		f.retireAt = now.Add(leaveTime)
	}
	if due := later(f.retireAt, f.heldUntil); due.After(now) {
		f.scheduleReapLocked(due)
		return
	}
	f.retireAt = time.Time{}
	f.dropRevisionLocked()
}

// callsWaitLocked reports whether any call waits for the function, in this process or in a router.
func (f *function) callsWaitLocked() bool { return f.queue.Len() > 0 || f.routersWaitLocked() }

// freeAtLocked returns when the function can be forgotten. unused is false while it has a pointer, an instance or a
// call. A failure is remembered for long enough that its backoff grows.
func (f *function) freeAtLocked() (due time.Time, unused bool) {
	r := f.current
	switch {
	case f.spec.pointers.count > 0, f.closed, f.freed, !f.retireAt.IsZero(), f.load != nil, f.bridge != nil:
		return due, false
	case f.instances+f.closing+f.queue.Len()+len(f.demands) > 0, r != nil && r.starting > 0:
		return due, false
	}
	due = f.lastUsed.Add(settleTime)
	if r != nil && r.failure != nil {
		due = later(due, r.retryAt.Add(maxBackoff))
	}
	return due, true
}

// scheduleFreeLocked has a sync free the function, if that is unused.
func (f *function) scheduleFreeLocked() {
	switch due, unused := f.freeAtLocked(); {
	case !unused:
	case due.After(time.Now()):
		f.scheduleReapLocked(due)
	default:
		f.tenant.queueSync(f.key.Function)
	}
}

// freeIfUnused reports whether the function has been freed. The caller holds the tenant's syncMu, and then takes the
// function out of its family.
func (f *function) freeIfUnused() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	due, unused := f.freeAtLocked()
	if !unused || due.After(time.Now()) {
		return false
	}
	f.freed = true
	f.shutDownLocked()
	return true
}

// instanceGone counts the end of an instance that was admitted.
func (f *function) instanceGone() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.instances--
	f.scheduleFreeLocked()
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
