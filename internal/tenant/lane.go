package tenant

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// laneWidth is how many tenants of one lane have their parts added at once. Each makes up to eight requests at a time.
	laneWidth = 32
	// standstill is longer than a busy API server takes over the first of that many.
	standstill = 3 * time.Second
)

// lane paces tenants, in the order of their coming. A thousand at once would have the API server queue
// their requests in front of other tenants' pods and of the leader's own lease.
type lane struct {
	places  chan struct{}
	waiting atomic.Int64
	// passed counts the tenants that have got through with success.
	passed atomic.Int64
}

func newLane() *lane { return &lane{places: make(chan struct{}, laneWidth)} }

// pass calls do once there is a place. If no tenant gets through for standstill, those that
// have the places are stuck and not merely many, and give them up while they go on.
func (l *lane) pass(ctx context.Context, do func() error) error {
	if err := l.enter(ctx); err != nil {
		return err
	}
	done := make(chan struct{})
	var holder sync.WaitGroup
	holder.Go(func() {
		defer func() { <-l.places }()
		for seen := int64(-1); seen != l.passed.Load(); {
			seen = l.passed.Load()
			select {
			case <-done:
				return
			case <-time.After(standstill):
			}
		}
	})
	defer holder.Wait()
	defer close(done)
	err := do()
	if err == nil {
		l.passed.Add(1)
	}
	return err
}

func (l *lane) enter(ctx context.Context) error {
	l.waiting.Add(1)
	defer l.waiting.Add(-1)
	select {
	case l.places <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// crowded reports whether any tenant waits for a place.
func (l *lane) crowded() bool { return l.waiting.Load() > 0 }

// laneOf returns the lane of a name whose turn will add its parts, or nil. New tenants
// have their own, so that neither their burst nor an edit of a plan holds up the other.
func (r *Registry) laneOf(name string) *lane {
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
