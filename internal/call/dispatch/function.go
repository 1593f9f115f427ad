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

// unreachablePause is how long an instance that could not be dialled is passed
// over. With no controller to replace it, it may be all there is.
const unreachablePause = 2 * time.Second

// function is one Function's instances and waiting calls, as one router has them.
type function struct {
	dispatcher *Dispatcher
	uid        types.UID
	// fn is set by the first call.
	fn atomic.Pointer[fissionv1.Function]

	mu   sync.Mutex
	view lease.View
	// ready is in the order in which they are tried. instances also holds those
	// that have left the view and still have calls.
	ready     []*instance
	instances map[string]*instance
	queue     lease.Line[*attempt, *remoteLease]
	// calls have no answer yet. last numbers the newest waiting one.
	calls int
	last  uint64
	// active is set until a report has said that there are no calls; reported is the last one's count.
	active    bool
	reported  int
	forgotten bool
}

// instance is under its function's lock.
type instance struct {
	id    string
	conns *upstream.Pool
	// startedIn never changes.
	startedIn time.Duration
	// calls counts this router's that have no answer yet; open counts their bodies too.
	calls, open int
	// fullAt is when it last refused a call because of other routers' calls.
	fullAt time.Time
	// leaveLine is set while this router waits for its turn, and hasTurn once that has come.
	leaveLine func()
	hasTurn   bool
	// unusable marks one to be discarded, unreachable one that could not be dialled
	// just now, and spent one whose single call has been sent.
	unusable, unreachable, spent, shown bool
	// used is set by this router's first call.
	used bool
	// dropped is set once it has left the view. If it comes back, that is as a new one.
	dropped bool

	// ended is closed once ending is set.
	ended  chan struct{}
	ending *lease.Error
}

// attempt is one call's search for an instance.
type attempt struct {
	name   types.NamespacedName
	since  time.Time
	number uint64
	// retry keeps its place at the head of the queue.
	retry bool
	// lost counts the instances that it found gone.
	lost int
}

// acquire is called with the lock, and releases it.
func (f *function) acquire(ctx context.Context, a *attempt) (lease.Lease, error) {
	f.markActive()
	if f.queue.Len() == 0 || a.retry {
		if l := f.lease(a); l != nil {
			f.mu.Unlock()
			return l, nil
		}
	}
	if f.queue.Len() >= f.dispatcher.opts.QueueDepth && !a.retry {
		f.mu.Unlock()
		return nil, lease.ErrQueueFull
	}
	f.last++
	a.number = f.last
	place := f.queue.Join(a, a.retry)
	f.step()
	f.mu.Unlock()
	l, err := place.Wait(ctx, &f.mu, time.Until(a.since.Add(f.fn.Load().Spec.WaitTimeout())), f.dispatcher.queued)
	if err != nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.step(); errors.Is(err, lease.ErrNoRoom) && f.view.Quota != "" {
			err = quotaError(f.view.Quota)
		}
		return nil, err
	}
	return l, nil
}

func (f *function) locked(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

// lease takes room in an instance that the call has not found full, or returns nil.
// Under poolmgr it fills instances in order, so that the last ones go idle.
func (f *function) lease(a *attempt) *remoteLease {
	var best *instance
	for _, i := range f.ready {
		if i.usable() && i.calls < f.view.Limit && (i.hasTurn || i.fullAt.Before(a.since)) && (best == nil || i.calls < best.calls) {
			if best = i; i.calls == 0 || f.view.Target == f.view.Limit {
				break
			}
		}
	}
	if best == nil {
		return nil
	}
	l := &remoteLease{function: f, instance: best, attempt: a, tenant: f.view.Tenant, limit: f.view.Limit, guarded: f.view.Specializes, memory: f.view.Memory}
	l.cold, best.used = !best.used && a.number > 0, true
	if best.hasTurn {
		l.flags, best.hasTurn = link.FlagTurn, false
	}
	if f.view.OnceOnly {
		l.flags, best.spent = l.flags|link.FlagOnce, true
	}
	best.calls++
	best.open++
	if f.calls++; f.calls > max(f.reported, f.view.Target*len(f.ready)) {
		f.markUrgent()
	}
	return l
}

func (i *instance) usable() bool { return !i.unusable && !i.unreachable && !i.spent }

// step gives waiting calls what room there is, and has the rest reported.
func (f *function) step() {
	for f.queue.Len() > 0 {
		l := f.lease(f.queue.First())
		if l == nil {
			break
		}
		f.queue.Grant(l)
	}
	for _, i := range f.ready {
		switch wanted := f.queue.Len() > 0 && i.usable() && i.calls < f.view.Limit; {
		case wanted && i.leaveLine == nil:
			f.awaitTurn(i)
		case f.queue.Len() == 0 && i.leaveLine != nil:
			i.leaveLine()
			i.leaveLine = nil
		}
	}
	f.markUrgent()
}

// awaitTurn asks an instance that other routers have filled to say when it has room.
func (f *function) awaitTurn(i *instance) {
	ctx, cancel := context.WithCancel(context.Background())
	i.leaveLine = cancel
	go func(limit int) {
		defer cancel()
		err := i.conns.Borrow(func(conn net.Conn) error {
			stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
			err := conn.(*link.Conn).AwaitTurn(limit)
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
		if i.leaveLine = nil; err == nil {
			i.hasTurn, i.fullAt = true, time.Time{}
		} else {
			f.refused(i, err)
		}
		f.step()
	}(f.view.Limit)
}

// refused notes why an instance did not take a call.
func (f *function) refused(i *instance, cause error) {
	switch {
	case errors.Is(cause, link.ErrFull):
		// It goes last, so that each router comes to prefer instances that the others do not.
		if at := slices.Index(f.ready, i); at >= 0 {
			f.ready = append(slices.Delete(f.ready, at, at+1), i)
		}
		i.fullAt = time.Now()
	case errors.Is(cause, link.ErrGone):
		i.unusable = true
	case !i.unreachable:
		i.unreachable = true
		time.AfterFunc(unreachablePause, func() {
			f.locked(func() {
				if i.unreachable = false; i.shown {
					f.step()
				}
			})
		})
	}
}

func (f *function) show(v lease.View) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.view = v
	for _, i := range f.ready {
		i.shown = false
	}
	for at, endpoint := range v.Instances {
		i := f.instances[endpoint.ID]
		if i == nil || i.dropped {
			dial := func() (net.Conn, error) { return f.dispatcher.opts.DialAgent(endpoint) }
			i = &instance{id: endpoint.ID, conns: upstream.NewPool(dial), ended: make(chan struct{})}
			if at < len(v.StartedIn) {
				i.startedIn = v.StartedIn[at]
			}
			f.instances[i.id], f.ready = i, append(f.ready, i)
		}
		i.shown = true
	}
	f.ready = slices.DeleteFunc(f.ready, func(i *instance) bool {
		f.dropIfDone(i)
		return !i.shown
	})
	if f.queue.Len() > 0 {
		f.step()
	}
}

func (f *function) dropIfDone(i *instance) {
	if i.shown {
		return
	}
	if i.leaveLine != nil {
		i.leaveLine()
	}
	i.conns.Close()
	if i.dropped = true; i.open == 0 && f.instances[i.id] == i {
		delete(f.instances, i.id)
	}
}

func (f *function) ended(id string, why *lease.Error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if i := f.instances[id]; i != nil && i.ending == nil && why != nil {
		i.ending = why
		close(i.ended)
	}
}

func (f *function) refuse(last uint64, why error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.queue.Refuse(func(a *attempt) bool { return a.number <= last }, why)
	f.step()
}

func (f *function) markActive() {
	if !f.active {
		f.active = true
		f.dispatcher.active.Store(f, nil)
	}
}

func (f *function) markUrgent() {
	if f.fn.Load() != nil && !f.forgotten {
		f.markActive()
		f.dispatcher.urgent.Store(f, nil)
		f.dispatcher.wake.ring()
	}
}

// demand returns what to report, and whether the next beat must report again.
func (f *function) demand(onBeat bool) (_ lease.Demand, active bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	fn := f.fn.Load()
	d := lease.Demand{Namespace: fn.Namespace, Name: fn.Name, Function: f.uid, Calls: f.calls, Waiting: f.queue.Len(), Last: f.last}
	for _, i := range f.ready {
		switch {
		case i.unusable:
			d.Discard = append(d.Discard, i.id)
		case i.unreachable:
			d.Doubt = append(d.Doubt, i.id)
		case !i.spent:
			d.Known++
		}
	}
	f.reported = f.calls
	f.dispatcher.urgent.Delete(f)
	if onBeat && d.Calls+d.Waiting+len(d.Discard) == 0 {
		f.active = false
		f.dispatcher.active.Delete(f)
	}
	return d, f.active
}
