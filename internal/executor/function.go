package executor

import (
	"container/list"
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// function is one Function's instances and waiting calls.
//
// Everything that changes it ends in step, which works from the state alone.
// So a call waits only while no instance has room for it.
type function struct {
	tenant *tenantState
	name   string
	uid    types.UID

	mu   sync.Mutex
	spec *spec
	pool *pool
	// current is nil until the spec's revision is first needed.
	current *revision
	// queue holds *waiter, oldest first.
	queue  list.List
	timer  *time.Timer
	due    time.Time
	closed bool
}

// revision is the instances of one spec.revision, and how starting them goes.
type revision struct {
	// ctx ends the starts when the revision is replaced.
	ctx    context.Context
	cancel context.CancelFunc
	ready  []*instance
	// starting counts the instances on their way; claiming, those of them that have no process yet.
	starting, claiming int
	// failure is the last start's, and holds off the next one until retryAt.
	failure  error
	failures int
	retryAt  time.Time
}

type waiter struct {
	// result has room for the one answer.
	result chan grant
}

type grant struct {
	lease *Lease
	err   error
}

// update applies changed inputs. Calls from now on reach only the new revision.
func (f *function) update(in inputs, p *pool) {
	// Only the tenant's sync writes spec, so it may read it unlocked.
	if f.spec != nil && f.spec.inputs == in {
		return
	}
	next := f.tenant.resolve(in)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.spec != nil && f.spec.revision != next.revision {
		f.dropRevision()
	}
	f.spec, f.pool = next, p
	f.reap(time.Now())
}

func (f *function) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	f.dropRevision()
	f.reap(time.Now())
}

func (f *function) dropRevision() {
	if r := f.current; r != nil {
		r.cancel()
		for len(r.ready) > 0 {
			f.retire(r.ready[0])
		}
	}
	f.current = nil
}

func (f *function) acquire(ctx context.Context) (*Lease, error) {
	f.mu.Lock()
	if f.queue.Len() == 0 {
		if lease := f.lease(); lease != nil {
			if f.spec.target < f.spec.limit {
				f.scale()
			}
			f.mu.Unlock()
			return lease, nil
		}
	}
	if f.queue.Len() >= f.tenant.opts.QueueDepth {
		f.mu.Unlock()
		return nil, ErrQueueFull
	}
	w := &waiter{result: make(chan grant, 1)}
	place, timeout := f.queue.PushBack(w), f.spec.fn.Spec.WaitTimeout()
	f.step()
	f.mu.Unlock()
	return f.wait(ctx, w, place, timeout)
}

func (f *function) wait(ctx context.Context, w *waiter, place *list.Element, timeout time.Duration) (*Lease, error) {
	metrics, began := f.tenant.metrics, time.Now()
	metrics.queued.Inc()
	defer func() {
		metrics.queued.Dec()
		metrics.queueWait.Observe(time.Since(began).Seconds())
	}()
	var err error
	select {
	case g := <-w.result:
		return g.lease, g.err
	case <-ctx.Done():
		err = ctx.Err()
	case <-time.After(timeout):
		err = ErrNoRoom
	}
	f.mu.Lock()
	f.queue.Remove(place)
	f.mu.Unlock()
	select {
	case g := <-w.result: // granted meanwhile
		if g.lease != nil {
			g.lease.Release()
		}
	default:
	}
	return nil, err
}

// step gives waiting calls what room there is, and starts what is missing.
func (f *function) step() {
	for f.queue.Len() > 0 {
		g := grant{lease: f.lease()}
		if g.lease == nil {
			if g.err = f.hopeless(); g.err == nil {
				break
			}
		}
		f.queue.Remove(f.queue.Front()).(*waiter).result <- g
	}
	f.scale()
}

// hopeless returns why waiting would not help, or nil.
func (f *function) hopeless() error {
	r := f.current
	switch {
	case f.closed:
		return ErrNotFound
	case f.spec.blocked != nil:
		return f.spec.blocked
	case r != nil && len(r.ready)+r.starting == 0 && time.Now().Before(r.retryAt):
		return r.failure
	}
	return nil
}

// lease takes room in a ready instance, or returns nil. Under poolmgr it fills
// instances in order, so that the last ones go idle; otherwise it spreads the calls.
func (f *function) lease() *Lease {
	if f.current == nil {
		return nil
	}
	var best *instance
	for _, i := range f.current.ready {
		if i.calls < f.spec.limit && (best == nil || i.calls < best.calls) {
			if best = i; i.calls == 0 || f.spec.target == f.spec.limit {
				break
			}
		}
	}
	if best == nil {
		return nil
	}
	best.calls++
	best.open++
	best.longestCall = max(best.longestCall, f.spec.fn.Spec.CallTimeout())
	if f.spec.OnceOnly {
		f.retire(best)
	}
	return &Lease{Function: f.spec.fn, function: f, instance: best}
}
