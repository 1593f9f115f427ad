package executor

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/executor/capacity"
)

// instanceState says whether an instance takes its function's calls.
//
//	generic ──▶ serving ──▶ retired
//	             ▲   │         ▲
//	             │   ▼         │
//	            probing ───────┘
//
// An instance can exit in any state. One that has been serving is then retired.
type instanceState uint8

const (
	// stateGeneric runs no function yet: the instance is a spare, or a cold start is loading it.
	stateGeneric instanceState = iota
	// stateServing is among its revision's ready instances, and takes calls.
	stateServing
	// stateProbing still takes calls, but is being asked to close if it is idle. It therefore does not count among
	// the instances that stay. Only a remote instance is probed.
	stateProbing
	// stateRetired takes no new call, and is stopped once its running calls are over.
	stateRetired
)

func (s instanceState) String() string {
	return [...]string{"generic", "serving", "probing", "retired"}[s]
}

// canBecome holds the transitions.
func (s instanceState) canBecome(next instanceState) bool {
	switch s {
	case stateGeneric:
		return next == stateServing
	case stateServing:
		return next == stateProbing || next == stateRetired
	case stateProbing:
		return next == stateServing || next == stateRetired
	default:
		return false
	}
}

// retireCause says why an instance is retired, which decides how long the instance may run on.
type retireCause uint8

const (
	// causeUnneeded is an instance that is idle, outdated, broken or over the maximum.
	causeUnneeded retireCause = iota
	// causeEvicted is an instance whose reservation another start needs.
	causeEvicted
	// causeEvictedWhenDone is an eviction that may not cut a call or a WebSocket short.
	causeEvictedWhenDone
	// causeHandedOver is a standby instance that has stopped bridging, or an instance that has been replaced.
	causeHandedOver
)

// lingers reports whether the instance may run on briefly after its last call, for background work.
func (c retireCause) lingers() bool { return c == causeUnneeded || c == causeHandedOver }

// keepsSockets reports whether the instance's WebSockets may go on for longer than a call's timeout.
func (c retireCause) keepsSockets() bool { return c == causeEvictedWhenDone || c == causeHandedOver }

// driver is all that the executor does differently for a local and a remote instance. The executor counts a local
// instance's calls itself, and so can act at once. It has to ask a remote instance, and to tell the routers.
type driver interface {
	// closeLocked keeps new calls from an instance that has just been retired, and has the instance shut down once
	// its running calls are over.
	closeLocked(f *function)
	// retireIfIdleLocked retires an instance that seems to have been unused for idle, if it really has been.
	retireIfIdleLocked(f *function, idle time.Duration, cause retireCause)
	// reconcilePauseLocked pauses or resumes an instance that has been admitted, or whose function or plan has changed.
	reconcilePauseLocked(f *function)
	// reportExit tells the routers why the instance broke off its calls.
	reportExit(f *function, reason *lease.Error)
	// drain waits for the calls that still run after Done was closed.
	drain(ctx context.Context)
	// terminate asks the program to exit, and returns when Stop should be called.
	terminate()
	// minIdleTimeout is the lower bound on the function's idle timeout.
	minIdleTimeout() time.Duration
	// copiesCode reports whether Load copies the code, so that the code cache need not keep it any longer.
	copiesCode() bool
}

// instance is a backend's Instance, and what the executor knows of it.
type instance struct {
	Instance
	driver      driver
	reservation *capacity.Reservation
	// life ends when the instance takes no more calls.
	life context.Context
	// grace is the tenant's: when it ends, the instance gets no more time for background work.
	grace context.Context
	// exists ends once the instance has stopped and its reservation is released.
	exists context.Context
	// standby is set if the instance came from the standby pools.
	standby bool
	// sandboxed is set for an instance in a worker. leaving is its [Sandboxed.Leaving], and otherwise nil.
	sandboxed bool
	leaving   <-chan struct{}
	// owner is nil while the instance is generic.
	owner atomic.Pointer[function]
	// drainTimeout is the time.Duration for which a remote instance's calls may go on after life has ended.
	drainTimeout atomic.Int64

	// The lock of the function that the instance is loaded with guards the rest.
	state    instanceState
	revision *revision
	// cause and retiredAt are set in stateRetired. In stateProbing, cause is the probe's.
	cause     retireCause
	retiredAt time.Time
	// calls counts the local calls that have no answer yet. open also counts those whose body still flows.
	calls, open          int
	admittedAt, lastUsed time.Time
	// startedIn is the duration of the cold start. It is set before the instance serves, and never changes.
	startedIn time.Duration
	// longestTimeout is the longest timeout that a local call was given, or 0 before the first call.
	longestTimeout time.Duration
	// workFrom is when the time for waitUntil work began: at the end of the load, or of the last local call that was
	// not cut at its timeout.
	workFrom time.Time
	// paused is set while a local instance is paused. Such an instance is serving, and has no open call.
	paused bool
	// foundBusyAt is when a probe last found a call running.
	foundBusyAt time.Time
	// replacing is set while a cold start is making the instance's replacement. After failedReplacements of those, the
	// next waits until replaceAt.
	replacing          bool
	failedReplacements int
	replaceAt          time.Time
}

func (i *instance) setStateLocked(next instanceState) {
	if !i.state.canBecome(next) {
		panic(fmt.Sprintf("executor: an instance that is %s cannot become %s", i.state, next))
	}
	i.state = next
}

// track watches an instance that has started. When the instance exits or its tenant is closed, track stops the
// instance and releases its reservation.
func (t *tenantState) track(reservation *capacity.Reservation, started Instance) *instance {
	life, endLife := context.WithCancel(context.Background())
	exists, markGone := context.WithCancel(context.Background())
	i := &instance{Instance: started, reservation: reservation, life: life, grace: t.grace, exists: exists}
	switch remote := started.(type) {
	case Sandboxed:
		i.driver = &sandboxedDriver{remoteDriver: remoteDriver{instance: i, remote: remote}, sandboxed: remote}
		i.sandboxed, i.leaving = true, remote.Leaving()
	case Remote:
		i.driver = &remoteDriver{instance: i, remote: remote}
	default:
		local := started.(Local)
		i.driver = newLocalDriver(i, local)
		reservation.SetGauge(local.Resident)
	}
	t.metrics.instances.Inc()
	t.busy.Go(func() {
		t.awaitLeaving(i)
		select {
		case <-i.Done():
			endLife()
			i.driver.drain(t.life)
		case <-t.life.Done():
		}
		reservation.MarkStopping()
		if i.owner.Load() != nil && t.life.Err() == nil {
			i.shutDown()
		} else {
			i.Stop()
		}
		endLife()
		reservation.Release()
		t.metrics.instances.Dec()
		markGone()
	})
	return i
}

// shutDown lets a loaded instance finish its background work, and returns when the instance has stopped. An instance
// of a tenant that is suspended or removed is killed at once.
func (i *instance) shutDown() {
	i.reservation.MarkStopping()
	if i.grace.Err() == nil {
		i.driver.terminate()
	}
	i.Stop()
}

// shutDownAfter calls shutDown after delay, unless the instance is gone by then.
func (i *instance) shutDownAfter(delay time.Duration) {
	select {
	case <-i.exists.Done():
	case <-time.After(delay):
		i.shutDown()
	}
}
