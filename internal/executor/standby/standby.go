// Package standby keeps instances that belong to no tenant, so that a first call need not wait for one to start.
//
// There is a pool for each kind of instance that some function could use. An instance that is taken never
// comes back. A full pool at its minimum size has no timer and starts nothing, however many tenants there are.
package standby

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Instance is a standby instance that has started.
type Instance interface {
	// Stop returns when the instance is gone.
	Stop()
	// Done is closed when the instance can no longer be used.
	Done() <-chan struct{}
}

// Kind describes the instances of one pool.
type Kind struct {
	// Runtime names the kind in metrics and in the log. Several kinds can have the same name.
	Runtime string
	// Start starts an instance. It calls delayed if the start is held up by something that only the operator can fix.
	// ctx bounds only the start.
	Start func(ctx context.Context, delayed func(error)) (Instance, error)
}

// Options configure Pools.
type Options struct {
	Bounds
	// Parallel is how many instances one pool may have starting.
	Parallel int
	Metrics  prometheus.Registerer
	Log      *slog.Logger
}

// Pools holds the pool of each kind. Only changes of functions and cold starts call it, and warm calls never do.
type Pools struct {
	opts    Options
	metrics *metrics
	// busy counts the instances that are not taken, and the goroutines that start them.
	busy sync.WaitGroup

	// mu guards the fields below, and every pool. No instance is started or stopped while it is held.
	mu     sync.Mutex
	pools  map[string]*pool
	closed bool
}

// New returns Pools that have no kind yet.
func New(opts Options) *Pools {
	return &Pools{opts: opts, metrics: newMetrics(opts.Metrics), pools: map[string]*pool{}}
}

// Offer says which kinds there are, under keys that the caller chooses. It starts nothing, and stops the instances of
// all other kinds.
func (ps *Pools) Offer(kinds map[string]Kind) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for key, p := range ps.pools {
		if _, ok := kinds[key]; !ok {
			delete(ps.pools, key)
			p.closeLocked()
		}
	}
	for key, kind := range kinds {
		if ps.pools[key] == nil && !ps.closed {
			ps.pools[key] = &pool{Pools: ps, kind: kind, series: ps.metrics.of(kind.Runtime)}
		}
	}
}

// Expect says that a function could use a kind. If the kind is on offer, its pool fills from then on.
func (ps *Pools) Expect(kind string) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if p := ps.pools[kind]; p != nil && !p.awake {
		p.awake = true
		p.reconcileLocked()
	}
}

// Take returns an instance for the caller to keep, or nil. It never waits.
//
// A tenant that has just asked for an instance does not get the last one, so it cannot empty a pool for the others.
func (ps *Pools) Take(kind, tenant string) Instance {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p := ps.pools[kind]
	if p == nil {
		return nil
	}
	p.awake = true
	p.failures = min(p.failures, maxFailures-1) // a pool that has given up tries one more start
	defer p.refillLocked()
	earlier := p.demand.record(time.Now(), tenant)
	switch {
	case earlier >= perTenant, earlier > 0 && len(p.ready) == 1:
		p.series.limited.Inc()
	case len(p.ready) == 0:
		p.series.misses.Inc()
	default:
		p.series.hits.Inc()
		return p.takeLocked()
	}
	return nil
}

// Close returns when the instances that nobody has taken are gone.
func (ps *Pools) Close() {
	ps.mu.Lock()
	ps.closed = true
	ps.mu.Unlock()
	ps.Offer(nil)
	ps.busy.Wait()
}
