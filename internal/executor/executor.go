// Package executor keeps the instances that run functions: it pools them, starts
// them on demand, hands them to calls, and reaps them.
//
// A warm call takes its own function's lock and no other tenant's. A function
// with no instance has no goroutine and no timer.
package executor

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/tenant/quota"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/fair"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/kube/secrets"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/executor/capacity"
	"github.com/tenon-faas/tenon/internal/executor/standby"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
	"github.com/tenon-faas/tenon/internal/record/telemetry"
	"github.com/tenon-faas/tenon/internal/store/codecache"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// removalGrace is how long a removed or suspended tenant's calls may go on.
const removalGrace = 10 * time.Second

// Options configure an Executor.
type Options struct {
	Cluster *kube.Cluster
	Backend Backend
	Code    *codecache.Cache
	Plans   *tenant.Plans
	// MaxInstances counts every tenant's, pooled ones too.
	MaxInstances int
	// QueueDepth is how many calls may wait for one function.
	QueueDepth int
	// How many instances may be starting at once: in all, for one function, and for one pool.
	// One tenant can have half of MaxStarts.
	MaxStarts, MaxClaims, MaxSpareStarts int
	// Standby bounds the pools that all tenants share, whose instances count in MaxInstances only once they are taken.
	Standby standby.Bounds
	// Routers is set for a backend whose instances are Shared.
	Routers Routers
	// QuotaReached, if set, hears of each start that a quota of its tenant's plan holds up. It must not block.
	QuotaReached func(t tenant.Tenant, quota string, limit, used int64)
	Metrics      prometheus.Registerer
	// FunctionSeries bounds the series of the metrics that name functions.
	FunctionSeries int
	Log            *slog.Logger
}

// Executor is each tenant's part "executor".
type Executor struct {
	opts    Options
	tenants tenant.Table[tenantState]
	ledger  *capacity.Ledger
	starts  *fair.Slots
	secrets *secrets.Watcher
	metrics *metrics
	named   *telemetry.Starts
	syncs   *work.Queue[string]
	reports *work.Queue[types.NamespacedName]

	standbys *standby.Pools
}

// New returns an executor that follows the functions of its tenants.
func New(opts Options) *Executor {
	e := &Executor{opts: opts, secrets: secrets.NewWatcher(opts.Cluster.Client), metrics: newMetrics(opts.Metrics)}
	e.ledger, e.starts = capacity.NewLedger(opts.MaxInstances), fair.NewSlots(opts.MaxStarts, max(opts.MaxStarts/2, 1))
	e.named = telemetry.NewStarts(opts.FunctionSeries, e.series)
	opts.Metrics.MustRegister(e.named)
	e.standbys = standby.New(standby.Options{Bounds: opts.Standby, Parallel: opts.MaxSpareStarts, Metrics: opts.Metrics, Log: opts.Log})
	e.offerStandbys()
	opts.Plans.OnChange(e.offerStandbys)
	e.syncs = work.NewQueue(work.Options{Log: opts.Log}, func(_ context.Context, namespace string) error {
		if t := e.tenants.Get(namespace); t != nil {
			t.syncStale()
		}
		return nil
	})
	e.reports = work.NewQueue(work.Options{Workers: 4, Log: opts.Log}, e.report)
	e.followChanges()
	return e
}

// Run works until ctx ends. Then it stops every instance, and waits for them.
func (e *Executor) Run(ctx context.Context) {
	var wg sync.WaitGroup
	wg.Go(func() { e.syncs.Run(ctx) })
	e.reports.Run(ctx)
	wg.Wait()
	wg.Go(e.standbys.Close)
	grace := link.Linger + link.StopGrace
	if e.opts.Routers != nil {
		grace = 0 // Shared instances go on, under the next leader
	}
	for t := range e.tenants.All() {
		wg.Go(func() { t.close(grace) })
	}
	wg.Wait()
}

// Add starts serving t's functions, on its plan as it is now. For a suspended tenant it returns when the instances are gone.
func (e *Executor) Add(_ context.Context, t tenant.Tenant) error {
	now, old := e.termsOf(t), e.tenants.Get(t.Name)
	state := old
	if old == nil || old.suspended.Load() != t.Suspended {
		state = newTenantState(e, now, old)
		e.tenants.Put(t.Name, state)
	}
	state.terms.Store(now)
	state.account.SetQuotas(now.plan.Quotas)
	if old != nil && old != state {
		old.suspended.Store(true) // for the calls that wait
		old.evict()
	}
	if finder, ok := e.opts.Backend.(Finder); ok && t.Suspended {
		finder.StopAll(t.Name)
	}
	state.sync()
	return nil
}

// Remove returns when t's instances are gone.
func (e *Executor) Remove(_ context.Context, t tenant.Tenant) error {
	if state := e.tenants.Take(t.Name); state != nil {
		state.evict()
	}
	e.opts.Code.Forget(t)
	return nil
}

// Acquire returns room for one call in an instance of a function. If there is
// none it waits, for a freed instance or a new one, whichever comes first.
func (e *Executor) Acquire(ctx context.Context, namespace, name string) (lease.Lease, error) {
	f := e.function(namespace, name)
	if f == nil {
		return nil, lease.ErrNotFound
	}
	lease, err := f.acquire(ctx)
	if err != nil {
		return nil, err
	}
	return lease, nil
}

// Use returns what a namespace's instances and builds take now, those that are starting or stopping too.
func (e *Executor) Use(namespace string) quota.Use {
	if t := e.tenants.Get(namespace); t != nil {
		return t.account.Use()
	}
	return quota.Use{}
}

// Has implements [live.Witness].
func (e *Executor) Has(change live.Change) bool {
	t := e.tenants.Get(change.Namespace)
	if t == nil || !change.In(e.opts.Cluster) {
		return false
	}
	t.syncFunction(change.Function.Name)
	f := t.function(change.Function.Name)
	if f == nil {
		return true
	}
	if f.orphanMayServe() {
		return false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return !f.spec.settling && f.fencing == 0
}

func (e *Executor) function(namespace, name string) *function {
	t := e.tenants.Get(namespace)
	if t == nil {
		return nil
	}
	f := t.function(name)
	if f == nil && e.opts.Cluster.Functions.Get(namespace, name) != nil {
		t.syncFunction(name) // the router has seen the function first
		f = t.function(name)
	}
	return f
}
