package executor

import (
	"time"

	"github.com/tenon-faas/tenon/internal/executor/idle"
)

// pauseOwner implements [idle.Owner] for a local instance that has been admitted to a function.
type pauseOwner struct{ *localDriver }

func (o pauseOwner) function() *function { return o.instance.owner.Load() }

func (o pauseOwner) Lock() { o.function().mu.Lock() }

func (o pauseOwner) Unlock() { o.function().mu.Unlock() }

func (o pauseOwner) StateLocked() idle.State {
	f, i := o.function(), o.instance
	return idle.State{
		Idle: i.state == stateServing && i.open == 0, LastUsed: i.lastUsed, WorkFrom: i.workFrom,
		PauseAfter: f.spec.plan.Instances.PauseAfter, CallTimeout: f.spec.callTimeout, Denial: f.denialLocked(i),
	}
}

// denialLocked says why an instance gets no time for waitUntil work, if that is so.
func (f *function) denialLocked(i *instance) idle.Denial {
	switch {
	case i.grace.Err() != nil:
		return idle.Suspended
	case f.closed:
		return idle.Deleted
	case f.spec.capped:
		return idle.Capped
	case i.state == stateRetired && !i.cause.lingers():
		return idle.Evicted
	}
	return ""
}

func (o pauseOwner) ChangingLocked(paused bool) {
	o.instance.paused = paused
	count := o.function().tenant.metrics.paused
	if !paused {
		count.Dec()
		return
	}
	count.Inc()
	o.conns.Trim() // a paused instance may stay for long, and each connection costs a descriptor
}

func (o pauseOwner) FailedLocked(err error) {
	f, i := o.function(), o.instance
	if i.state == stateRetired {
		return
	}
	f.tenant.opts.Log.Warn("an instance cannot be paused or resumed, and is replaced",
		"namespace", f.tenant.name, "function", f.key.Function, "error", err)
	f.retireLocked(i, causeUnneeded)
	f.scheduleReapLocked(time.Now()) // which starts another, if the function needs one
}

func (d *localDriver) reconcilePauseLocked(*function) { d.pauser.ReconcileLocked() }
