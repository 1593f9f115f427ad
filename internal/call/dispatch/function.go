package dispatch

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/upstream"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
)

// unreachablePause is how long an instance that could not be dialled is passed over. The instance is then tried
// again, because with no controller to replace it, it may be the only one.
const unreachablePause = 2 * time.Second

// trimPeriod is how long an instance's calls must not have overlapped before its spare connections are closed. Those
// cost descriptors and memory in a worker, which tenants share.
const trimPeriod = 10 * time.Second

// function is one router's record of a key's instances and waiting calls.
type function struct {
	dispatcher *Dispatcher
	id         types.UID
	// called is nil until the function's first call through this router.
	called atomic.Pointer[called]

	// mu guards the fields below, and the function's instances.
	mu   sync.Mutex
	view lease.View
	// ready holds the instances of the view, in the order in which calls try them.
	ready []*instance
	// instances holds those by ID, and also the instances that have left the view and still have calls.
	instances map[string]*instance
	queue     lease.Queue[*remoteLease]
	// calls counts the calls that have no answer yet, and reportedCalls is that count as it was last reported.
	calls, reportedCalls int
	// active is set from a call until a report has said that the function has no calls.
	active bool
	// forgotten is set once the dispatcher has dropped this record. It then takes no more calls.
	forgotten bool
}

// called is what a router's caches say of a function that it has called.
type called struct {
	// name holds the name of the key.
	name types.NamespacedName
	// fn has the spec of the key's version.
	fn *fissionv1.Function
}

// instance is one router's record of an instance. Its function's lock guards the fields that change.
type instance struct {
	id    string
	conns *upstream.Pool
	// startedIn is the duration of the instance's cold start.
	startedIn time.Duration

	// calls counts this router's calls that have no answer yet. open also counts those whose body still flows.
	calls, open int
	// overlapped is set if a call has begun beside another since the last look, and trimDue while a look is to come.
	overlapped, trimDue bool
	// used is set by this router's first call.
	used bool
	// fullAt is when the instance last refused a call because other routers had filled it.
	fullAt time.Time
	// cancelSlotWait is set while this router waits in the agent's queue for a slot.
	cancelSlotWait func()
	// slotReserved is set once the agent has kept a slot for this router.
	slotReserved bool

	// discarded is set if the instance is hung or closed, so that the executor should replace it.
	discarded bool
	// unreachable is set for unreachablePause after a failed dial.
	unreachable bool
	// spent is set once the single call of a onceOnly instance has been given to it.
	spent bool
	// dropped is set once the instance has left the view. If it comes back, it gets a new record.
	dropped bool

	// exited is closed once exitReason is set.
	exited     chan struct{}
	exitReason *lease.Error
}

func (i *instance) usable() bool { return !i.discarded && !i.unreachable && !i.spent }

// acquireAndUnlock is called with the lock held, and releases it before it waits or returns.
func (f *function) acquireAndUnlock(ctx context.Context, a lease.Attempt) (lease.Lease, error) {
	f.markActiveLocked()
	if f.queue.MaySkip(a) {
		if l, ok := f.takeSlotLocked(a); ok {
			f.mu.Unlock()
			return l, nil
		}
	}
	waiter, err := f.queue.Join(a, f.dispatcher.opts.QueueDepth)
	if err != nil {
		f.mu.Unlock()
		return nil, err
	}
	f.reconcileLocked()
	f.mu.Unlock()

	l, err := waiter.Wait(ctx, &f.mu, f.called.Load().fn.Spec.WaitTimeout(), f.dispatcher.queueMetrics)
	if err == nil {
		return l, nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.reconcileLocked()
	if errors.Is(err, lease.ErrTimeout) && f.view.Quota != "" {
		err = lease.DecodeError(lease.ErrQuota, f.view.Quota)
	}
	return nil, err
}

// takeSlotLocked takes a slot in an instance that has not been found full since the call arrived.
func (f *function) takeSlotLocked(a lease.Attempt) (*remoteLease, bool) {
	i, ok := lease.Choose(f.ready, f.view.Limit, f.view.Target, func(i *instance) (int, bool) {
		return i.calls, i.usable() && (i.slotReserved || i.fullAt.Before(a.Arrived()))
	})
	if !ok {
		return nil, false
	}
	l := &remoteLease{
		function: f, instance: i, attempt: a, cold: !i.used && a.Waited(),
		tenant: f.view.Tenant, limit: f.view.Limit, specializes: f.view.Specializes, memory: f.view.Memory,
	}
	if i.slotReserved {
		l.flags |= link.FlagReserved
		i.slotReserved = false
	}
	if f.view.OnceOnly {
		l.flags |= link.FlagOnce
		i.spent = true
	}
	i.used = true
	i.calls++
	i.open++
	if i.open > 1 {
		i.overlapped = true
		f.trimLaterLocked(i)
	}
	f.calls++
	if f.calls > max(f.reportedCalls, f.view.Target*len(f.ready)) {
		f.markUrgentLocked() // the executor should start another instance
	}
	return l, true
}

// trimLaterLocked closes all of an instance's idle connections but one, once its calls have stopped overlapping.
func (f *function) trimLaterLocked(i *instance) {
	if i.trimDue {
		return
	}
	i.trimDue = true
	time.AfterFunc(f.dispatcher.trimPeriod, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		i.trimDue = false
		if !i.dropped && (i.overlapped || i.open > 1) {
			i.overlapped = false
			f.trimLaterLocked(i)
		} else {
			i.conns.Trim()
		}
	})
}

// reconcileLocked gives the free slots to waiting calls. For the calls that remain, it asks the instances that other
// routers have filled for a slot, and has the demand reported to the controller.
func (f *function) reconcileLocked() {
	f.queue.Grant(f.takeSlotLocked)
	waiting := f.queue.Len() > 0
	for _, i := range f.ready {
		switch {
		case waiting && i.cancelSlotWait == nil && i.usable() && i.calls < f.view.Limit:
			f.requestSlotLocked(i)
		case !waiting && i.cancelSlotWait != nil:
			i.cancelSlotWait()
			i.cancelSlotWait = nil
		}
	}
	f.markUrgentLocked()
}

// requestSlotLocked asks the agent of an instance that other routers have filled to keep its next free slot for this
// router. It does not wait for the answer.
func (f *function) requestSlotLocked(i *instance) {
	ctx, cancel := context.WithCancel(context.Background())
	i.cancelSlotWait = cancel
	limit := f.view.Limit
	go func() {
		defer cancel()
		err := i.conns.Borrow(func(conn net.Conn) error {
			stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
			err := conn.(*link.Conn).AwaitSlot(limit)
			if !stop() {
				return ctx.Err()
			}
			return err
		})
		f.mu.Lock()
		defer f.mu.Unlock()
		if ctx.Err() != nil {
			return
		}
		i.cancelSlotWait = nil
		if err == nil {
			i.slotReserved = true
			i.fullAt = time.Time{}
		} else {
			f.recordRefusalLocked(i, err)
		}
		f.reconcileLocked()
	}()
}

// recordRefusalLocked records why an instance did not take a call.
func (f *function) recordRefusalLocked(i *instance, cause error) {
	switch {
	case errors.Is(cause, link.ErrFull):
		// The instance is tried last from now on, so that each router comes to prefer instances that the others do not.
		if at := slices.Index(f.ready, i); at >= 0 {
			f.ready = append(slices.Delete(f.ready, at, at+1), i)
		}
		i.fullAt = time.Now()
	case errors.Is(cause, link.ErrGone):
		i.discarded = true
	case !i.unreachable:
		i.unreachable = true
		time.AfterFunc(unreachablePause, func() {
			f.mu.Lock()
			defer f.mu.Unlock()
			i.unreachable = false
			if !i.dropped {
				f.reconcileLocked()
			}
		})
	}
}

// setView replaces the function's instances with those of v, and keeps the records of the instances that stay.
func (f *function) setView(v lease.View) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.view = v
	inView := make(map[*instance]bool, len(v.Instances))
	for at, endpoint := range v.Instances {
		i := f.instances[endpoint.ID]
		if i == nil || i.dropped {
			dial := func() (net.Conn, error) { return f.dispatcher.opts.DialAgent(endpoint) }
			i = &instance{id: endpoint.ID, conns: upstream.NewPool(dial), exited: make(chan struct{})}
			if at < len(v.StartedIn) {
				i.startedIn = v.StartedIn[at]
			}
			f.instances[i.id] = i
			f.ready = append(f.ready, i)
		}
		inView[i] = true
	}
	for _, i := range f.ready {
		if !inView[i] {
			f.dropLocked(i)
		}
	}
	f.ready = slices.DeleteFunc(f.ready, func(i *instance) bool { return i.dropped })
	if f.queue.Len() > 0 {
		f.reconcileLocked()
	}
}

// dropLocked closes the connections to an instance that has left the view. The record stays until the instance's
// calls are over, so that they can still learn why the instance exited.
func (f *function) dropLocked(i *instance) {
	i.dropped = true
	if i.cancelSlotWait != nil {
		i.cancelSlotWait()
	}
	i.conns.Close()
	if i.open == 0 && f.instances[i.id] == i {
		delete(f.instances, i.id)
	}
}

func (f *function) recordExit(id string, why *lease.Error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if i := f.instances[id]; i != nil && i.exitReason == nil && why != nil {
		i.exitReason = why
		close(i.exited)
	}
}

// refuse fails the waiting calls whose number is at most last. The executor has not seen the later ones yet.
func (f *function) refuse(last uint64, why error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.queue.Refuse(last, why)
	f.reconcileLocked()
}

// markActiveLocked has the function's demand reported on the next heartbeat.
func (f *function) markActiveLocked() {
	if !f.active {
		f.active = true
		f.dispatcher.active.Store(f, nil)
	}
}

// markUrgentLocked has the function's demand reported at once.
func (f *function) markUrgentLocked() {
	if f.called.Load() != nil && !f.forgotten {
		f.markActiveLocked()
		f.dispatcher.urgent.Store(f, nil)
		f.dispatcher.wake.notify()
	}
}

// demand returns what to report to the controller, and whether the next heartbeat must report the function again.
func (f *function) demand(onHeartbeat bool) (_ lease.Demand, active bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	name := f.called.Load().name
	d := lease.Demand{
		Namespace: name.Namespace, Name: name.Name, Function: f.id,
		Calls: f.calls, Waiting: f.queue.Len(), Last: f.queue.Last(),
	}
	for _, i := range f.ready {
		switch {
		case i.discarded:
			d.Discard = append(d.Discard, i.id)
		case i.unreachable:
			d.Unreachable = append(d.Unreachable, i.id)
		case !i.spent:
			d.Known++
		}
	}
	f.reportedCalls = f.calls
	f.dispatcher.urgent.Delete(f)
	if onHeartbeat && d.Calls+d.Waiting+len(d.Discard) == 0 {
		f.active = false
		f.dispatcher.active.Delete(f)
	}
	return d, f.active
}
