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

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/code"
	"github.com/tenon-faas/tenon/internal/kube"
	"github.com/tenon-faas/tenon/internal/live"
	"github.com/tenon-faas/tenon/internal/secrets"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/work"
)

// removalGrace is how long a removed tenant's calls may go on.
const removalGrace = 10 * time.Second

// Options configure an Executor.
type Options struct {
	Cluster *kube.Cluster
	Backend Backend
	Code    *code.Cache
	Plans   *tenant.Plans
	// MaxInstances counts every tenant's, pooled ones too.
	MaxInstances int
	// QueueDepth is how many calls may wait for one function.
	QueueDepth int
	// How many instances may be starting at once: in all, for one function, and for one pool.
	MaxStarts, MaxClaims, MaxSpareStarts int
	// Routers is set for a backend whose instances are Shared.
	Routers Routers
	// QuotaReached, if set, hears of each start that a quota of its tenant's plan holds up. It must not block.
	QuotaReached func(t tenant.Tenant, quota string, limit, used int64)
	Metrics      prometheus.Registerer
	Log          *slog.Logger
}

// Executor is each tenant's part "executor".
type Executor struct {
	opts    Options
	tenants tenant.Table[tenantState]
	machine *machine
	secrets *secrets.Watcher
	metrics *metrics
	syncs   *work.Queue[string]
	reports *work.Queue[types.NamespacedName]
}

// New returns an executor that follows the functions of its tenants.
func New(opts Options) *Executor {
	e := &Executor{opts: opts, secrets: secrets.NewWatcher(opts.Cluster.Client), metrics: newMetrics(opts.Metrics)}
	e.machine = newMachine(opts.Backend, opts.MaxInstances, opts.MaxStarts, e.metrics)
	e.syncs = work.NewQueue(work.Options{Log: opts.Log}, func(_ context.Context, namespace string) error {
		if t := e.tenants.Get(namespace); t != nil {
			t.sync()
		}
		return nil
	})
	e.reports = work.NewQueue(work.Options{Workers: 4, Log: opts.Log}, e.report)
	changed := func(namespace, _ string) {
		if e.tenants.Get(namespace) != nil {
			e.syncs.Add(namespace)
		}
	}
	opts.Cluster.Functions.OnChange(changed)
	opts.Cluster.Environments.OnChange(changed)
	opts.Cluster.Packages.OnChange(changed)
	opts.Cluster.Settings.OnChange(changed)
	return e
}

// Run works until ctx ends. Then it stops every instance, and waits for them.
func (e *Executor) Run(ctx context.Context) {
	var wg sync.WaitGroup
	wg.Go(func() { e.syncs.Run(ctx) })
	wg.Go(func() { e.reports.Run(ctx) })
	wg.Wait()
	for t := range e.tenants.All() {
		wg.Go(func() { t.close(0) })
	}
	wg.Wait()
}

// Add starts serving t's functions.
func (e *Executor) Add(_ context.Context, t tenant.Tenant) error {
	state := e.tenants.Get(t.Name)
	if state == nil {
		state = newTenantState(e, t)
		state.poolIdle.Store(int64(e.opts.Plans.Of(t).Instances.PoolIdle)) // before any sync can see it
		e.tenants.Put(t.Name, state)
	}
	state.poolIdle.Store(int64(e.opts.Plans.Of(t).Instances.PoolIdle))
	state.sync()
	return nil
}

// Remove returns when t's instances are gone.
func (e *Executor) Remove(_ context.Context, t tenant.Tenant) error {
	if state := e.tenants.Take(t.Name); state != nil {
		state.close(removalGrace)
	}
	e.opts.Code.Forget(t)
	return nil
}

// Acquire returns room for one call in an instance of a function. If there is
// none it waits, for a freed instance or a new one, whichever comes first.
func (e *Executor) Acquire(ctx context.Context, namespace, name string) (Lease, error) {
	f := e.function(namespace, name)
	if f == nil {
		return nil, ErrNotFound
	}
	lease, err := f.acquire(ctx)
	if err != nil {
		return nil, err
	}
	return lease, nil
}

// Use is what a tenant's instances and builds take of its quotas, in millicores and bytes.
type Use struct{ Pods, RequestsCPU, LimitsCPU, RequestsMemory, LimitsMemory int64 }

// Use returns that of a namespace.
func (e *Executor) Use(namespace string) (use Use) {
	e.machine.mu.Lock()
	defer e.machine.mu.Unlock()
	for i := range e.machine.keepers {
		if f := i.owner.Load(); f != nil && f.tenant.tenant.Name == namespace {
			use.Pods++
		}
	}
	return use
}

// Has implements [live.Witness].
func (e *Executor) Has(change live.Change) bool {
	t := e.tenants.Get(change.Namespace)
	if t == nil || !change.In(e.opts.Cluster) {
		return false
	}
	t.sync()
	f := t.function(change.Function.Name)
	if f == nil {
		return true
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
		t.sync() // the router has seen the function first
		f = t.function(name)
	}
	return f
}
