package executor

import "time"

// A local instance that has no call is paused after its plan's PauseAfter, unless it has waitUntil work to finish.
// Calls do not move the timer for that. When the timer fires early, it is set again for the time that is left.

// reconcilePauseLocked pauses or resumes a serving instance that has no open call, whichever is due. It leaves a timer
// only if the instance is yet to be paused.
func (d *localDriver) reconcilePauseLocked(f *function) {
	i := d.instance
	d.stopPauseTimerLocked()
	if i.state != stateServing || i.open > 0 {
		return
	}
	after := f.spec.plan.Instances.PauseAfter
	if after == 0 {
		d.setPausedLocked(f, false)
		return
	}
	wait := time.Until(i.lastUsed.Add(after))
	if wait <= 0 {
		wait = d.workWaitLocked(f, "paused")
	}
	if d.setPausedLocked(f, wait <= 0) && wait > 0 {
		d.pauseTimer = time.AfterFunc(wait, func() {
			f.mu.Lock()
			defer f.mu.Unlock()
			d.reconcilePauseLocked(f)
		})
	}
}

func (d *localDriver) stopPauseTimerLocked() {
	if d.pauseTimer != nil {
		d.pauseTimer.Stop()
		d.pauseTimer = nil
	}
}

// setPausedLocked reports whether the instance is now as asked. If not, the instance is retired.
func (d *localDriver) setPausedLocked(f *function, paused bool) bool {
	i := d.instance
	if i.paused == paused {
		return true
	}
	i.paused = paused
	var err error
	if paused {
		f.tenant.metrics.paused.Inc()
		d.conns.Trim() // a paused instance may stay for long, and each connection costs a descriptor
		err = d.local.Pause()
	} else {
		f.tenant.metrics.paused.Dec()
		err = d.local.Resume()
	}
	if err != nil && i.state != stateRetired {
		f.tenant.opts.Log.Warn("an instance cannot be paused or resumed, and is replaced",
			"namespace", f.tenant.name, "function", f.name, "error", err)
		f.retireLocked(i, causeUnneeded)
		f.scheduleReapLocked(time.Now()) // which starts another, if the function needs one
	}
	return err == nil
}

// reconcilePauseLocked has nothing to do, because a remote instance is never paused.
func (*remoteDriver) reconcilePauseLocked(*function) {}
