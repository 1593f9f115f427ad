package tenant

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// pacerSlots is how many tenants of one pacer have their parts added at once. Each makes up to eight requests at a
	// time.
	pacerSlots = 32
	// stallTimeout is longer than a busy API server takes to finish the first of that many tenants.
	stallTimeout = 3 * time.Second
)

// pacer limits how many tenants have their parts added at once, and admits them in their order of arrival. A thousand
// at once would have the API server queue their requests in front of other tenants' pods and of the leader's own
// lease.
type pacer struct {
	slots   chan struct{}
	waiting atomic.Int64
	// succeeded counts the calls of run that have ended without an error.
	succeeded atomic.Int64
}

func newPacer() *pacer { return &pacer{slots: make(chan struct{}, pacerSlots)} }

// run calls do once there is a free slot. If no tenant succeeds for stallTimeout, those that hold the slots are stuck
// and not merely many. They then give up their slots, and go on without one.
func (p *pacer) run(ctx context.Context, do func() error) error {
	if err := p.acquire(ctx); err != nil {
		return err
	}
	done := make(chan struct{})
	var holder sync.WaitGroup
	holder.Go(func() {
		defer func() { <-p.slots }()
		for seen := int64(-1); seen != p.succeeded.Load(); {
			seen = p.succeeded.Load()
			select {
			case <-done:
				return
			case <-time.After(stallTimeout):
			}
		}
	})
	defer holder.Wait()
	defer close(done)
	err := do()
	if err == nil {
		p.succeeded.Add(1)
	}
	return err
}

func (p *pacer) acquire(ctx context.Context) error {
	p.waiting.Add(1)
	defer p.waiting.Add(-1)
	select {
	case p.slots <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// hasWaiters reports whether any tenant waits for a slot.
func (p *pacer) hasWaiters() bool { return p.waiting.Load() > 0 }

// pacerOf returns the pacer for a namespace whose next reconcile will add its parts, or else nil. New tenants have a
// pacer of their own, so that a burst of them and an edit of a plan do not hold each other up.
func (r *Registry) pacerOf(name string) *pacer {
	ns, rec := r.opts.Namespaces.Get("", name), r.lookup(name)
	switch {
	case !r.opts.Policy.wants(ns):
		return nil
	case rec == nil || rec.status.Phase == Removed:
		return r.arrivals
	case !rec.applied || r.opts.Policy.describe(rec.tenant, ns) != rec.tenant:
		return r.changes
	}
	return nil
}
