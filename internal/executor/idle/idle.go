// Package idle decides how long a sandboxed instance runs on after its last call, in `tenon serve` and in a worker.
//
// An instance that has no call is paused after its plan's time. Work that its function has registered with waitUntil
// puts off the pause, and the instance's end, until the function's timeout after the last call.
package idle

import (
	"sync"
	"time"
)

// Sandbox is the part of an instance that runs.
type Sandbox interface {
	Pause() error
	Resume() error
	// Pending reports whether the function has unfinished work that it registered with waitUntil.
	Pending() bool
	// Note adds a line to the function's log.
	Note(text string)
}

// State is what an Owner knows of its instance.
type State struct {
	// Idle is set while the instance takes calls, and has none that is open.
	Idle bool
	// LastUsed is when the last call ended, or else the load. WorkFrom is the same, without the calls that were cut at
	// their timeout.
	LastUsed, WorkFrom time.Time
	// PauseAfter counts from LastUsed, and 0 is never. CallTimeout counts from WorkFrom.
	PauseAfter, CallTimeout time.Duration
	// Denial is set if the instance gets no time for waitUntil work.
	Denial Denial
}

// Owner counts an instance's calls. Its lock also guards the instance's Pauser.
type Owner interface {
	sync.Locker
	StateLocked() State
	// ChangingLocked is called before each pause and each resume.
	ChangingLocked(paused bool)
	// FailedLocked is called if the instance cannot be paused or resumed. It must get no further call.
	FailedLocked(error)
}

// Pauser pauses and resumes one instance. Calls do not move its timer: when that fires early, it is set again for the
// time that is left.
type Pauser struct {
	sandbox Sandbox
	owner   Owner

	// The owner's lock guards the rest.
	paused bool
	// timer runs ReconcileLocked. It is nil while nothing is due, and may be nil while a call is open.
	timer *time.Timer
	// noted is the State's WorkFrom when the log was last told of work that is left undone.
	noted time.Time
}

// NewPauser returns the Pauser of a running instance. It does nothing until it is called.
func NewPauser(sandbox Sandbox, owner Owner) *Pauser { return &Pauser{sandbox: sandbox, owner: owner} }

// PausedLocked reports whether the instance is paused.
func (p *Pauser) PausedLocked() bool { return p.paused }

// ReconcileLocked pauses or resumes an idle instance, whichever is due. It is called after the load, and whenever the
// State's times may have changed. It leaves a timer only if the instance is yet to be paused.
func (p *Pauser) ReconcileLocked() {
	p.stopTimerLocked()
	state := p.owner.StateLocked()
	if !state.Idle {
		return
	}
	if state.PauseAfter == 0 {
		p.ResumeLocked()
		return
	}
	wait := time.Until(state.LastUsed.Add(state.PauseAfter))
	if wait <= 0 {
		wait = p.workWaitLocked(state, "paused")
	}
	if p.setPausedLocked(wait <= 0) && wait > 0 {
		p.timer = time.AfterFunc(wait, func() {
			p.owner.Lock()
			defer p.owner.Unlock()
			p.ReconcileLocked()
		})
	}
}

// ResumeLocked is called before each call, and reports whether the instance runs.
func (p *Pauser) ResumeLocked() bool { return p.setPausedLocked(false) }

// CallsEndedLocked is called when the last open call has ended.
func (p *Pauser) CallsEndedLocked() {
	if p.timer == nil {
		p.ReconcileLocked()
	}
}

// CloseLocked is called once the instance takes no more calls. It resumes the instance, so that the program can act on
// SIGTERM.
func (p *Pauser) CloseLocked() {
	p.stopTimerLocked()
	p.ResumeLocked()
}

func (p *Pauser) stopTimerLocked() {
	if p.timer != nil {
		p.timer.Stop()
		p.timer = nil
	}
}

// setPausedLocked reports whether the instance is now as asked.
func (p *Pauser) setPausedLocked(paused bool) bool {
	if p.paused == paused {
		return true
	}
	p.paused = paused
	p.owner.ChangingLocked(paused)
	change := p.sandbox.Resume
	if paused {
		change = p.sandbox.Pause
	}
	err := change()
	if err != nil {
		p.owner.FailedLocked(err)
	}
	return err == nil
}
