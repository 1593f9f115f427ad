package executor

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/fair"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/kube/secrets"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/executor/capacity"
	"github.com/tenon-faas/tenon/internal/executor/standby"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
	"github.com/tenon-faas/tenon/internal/record/telemetry"
	"github.com/tenon-faas/tenon/internal/store/codecache"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

// removalGrace is how long the running calls of a removed or suspended tenant may go on.
const removalGrace = 10 * time.Second

// Options configure an Executor.
type Options struct {
	Cluster *kube.Cluster
	// Reader reads FunctionVersions from the API server, and not from a cache.
	Reader  client.Reader
	Backend Backend
	// Workers is nil where there are none.
	Workers Workers
	Code    *codecache.Cache
	Plans   *tenant.Plans
	// MaxInstances bounds the instances of all tenants together, with their pools' spares.
	MaxInstances int
	// Memory bounds what local instances hold together.
	Memory capacity.Memory
	// QueueDepth is how many calls may wait for one function in this process.
	QueueDepth int
	// MaxStarts is how many instances the backend may be starting at once. One tenant can have half of them.
	MaxStarts int
	// MaxFunctionStarts is how many cold starts of one function may be waiting for a generic instance at once.
	MaxFunctionStarts int
	// MaxSpareStarts is how many instances may be starting at once for one pool, or for one standby pool.
	MaxSpareStarts int
	// Standby bounds the size of each standby pool. A standby instance counts in MaxInstances only once it is taken.
	Standby standby.Bounds
	// Routers must be set if the backend's instances are remote, and nil if they are local.
	Routers Routers
	// QuotaReached, if set, is called for each start that a quota of its tenant's plan holds up. It must not block.
	QuotaReached func(t tenant.Tenant, quota string, limit, used int64)
	Metrics      prometheus.Registerer
	// FunctionSeries bounds the number of series in the metrics that name functions.
	FunctionSeries int
	Log            *slog.Logger
}

// Executor scales the functions of all tenants. The registry of tenants drives it through Add and Remove, as the
// part "executor".
type Executor struct {
	opts     Options
	objects  *versions.Cache
	tenants  tenant.Table[tenantState]
	ledger   *capacity.Ledger
	standbys *standby.Pools
	finders  []Finder
	// startSlots shares MaxStarts between the tenants.
	startSlots *fair.Slots
	// burstAt is when a start last ended with all of those slots taken, in Unix nanoseconds.
	burstAt atomic.Int64
	awaited awaitedStarts
	secrets *secrets.Watcher
	// workerWarnings limits how often the log says that a worker has failed to start an instance.
	workerWarnings rate.Sometimes

	metrics         *metrics
	functionMetrics *telemetry.Starts

	// syncs holds the namespaces whose objects have changed, and reports the Functions whose status may be outdated.
	syncs   *work.Queue[string]
	reports *work.Queue[types.NamespacedName]
}

// New returns an executor that watches the functions of its tenants. It must be called before opts.Cluster runs.
func New(opts Options) *Executor {
	e := &Executor{
		opts:    opts,
		objects: versions.NewCache(opts.Cluster.Routing),
		ledger:  capacity.NewLedger(opts.MaxInstances, opts.Memory),
		standbys: standby.New(standby.Options{
			Bounds: opts.Standby, Parallel: opts.MaxSpareStarts, Metrics: opts.Metrics, Log: opts.Log,
		}),
		startSlots: fair.NewSlots(opts.MaxStarts, max(opts.MaxStarts/2, 1)),
		secrets:    secrets.NewWatcher(opts.Cluster.Client),
		metrics:    newMetrics(opts.Metrics),
		finders:    findersOf(opts),

		workerWarnings: rate.Sometimes{Interval: 10 * time.Second},
	}
	e.functionMetrics = telemetry.NewStarts(opts.FunctionSeries, e.tenantSeries)
	opts.Metrics.MustRegister(e.functionMetrics)
	if opts.Routers == nil {
		e.registerRoomMetrics()
	}
	if opts.Workers != nil {
		e.metrics.coldStarts.WithLabelValues(workerSource{}.name())
	}
	e.offerStandbys()
	opts.Plans.OnChange(e.offerStandbys)
	e.syncs = work.NewQueue(work.Options{Log: opts.Log}, func(_ context.Context, namespace string) error {
		if t := e.tenants.Get(namespace); t != nil {
			t.syncStale()
		}
		return nil
	})
	e.reports = work.NewQueue(work.Options{Workers: 4, Log: opts.Log}, e.report)
	e.watchObjects()
	return e
}

// Run works until ctx ends. Then it stops every instance, and waits for them.
func (e *Executor) Run(ctx context.Context) {
	var wg sync.WaitGroup
	wg.Go(func() { e.syncs.Run(ctx) })
	e.reports.Run(ctx)
	wg.Wait()
	wg.Go(e.standbys.Close)
	grace := link.BackgroundGrace + link.StopGrace
	if e.opts.Routers != nil {
		grace = 0 // remote instances run on, and the next leader adopts them
	}
	for t := range e.tenants.All() {
		wg.Go(func() { t.close(grace) })
	}
	wg.Wait()
}

// Add starts serving t's functions, or applies a change of t or its plan. For a suspended tenant, it returns when the
// tenant's instances are gone.
func (e *Executor) Add(_ context.Context, t tenant.Tenant) error {
	policy := e.policyOf(t)
	old := e.tenants.Get(t.Name)
	state := old
	if old == nil || old.suspended.Load() != t.Suspended {
		state = newTenantState(e, policy, old)
		e.tenants.Put(t.Name, state)
	}
	state.policy.Store(policy)
	state.account.SetQuotas(policy.plan.Quotas)
	if old != nil && old != state {
		old.suspended.Store(true) // so that the calls that wait are refused with that reason
		old.revoke()
	}
	if t.Suspended {
		for _, finder := range e.finders {
			finder.StopAll(t.Name)
		}
	}
	state.syncAll()
	return nil
}

// Remove stops serving t's functions, and returns when its instances are gone.
func (e *Executor) Remove(_ context.Context, t tenant.Tenant) error {
	if state := e.tenants.Take(t.Name); state != nil {
		state.revoke()
	}
	e.opts.Code.Forget(t)
	return nil
}

// Acquire returns a slot for one call in a local instance of the [versions.Key] with a name. If no slot is free, it
// waits until a call ends or a new instance is ready, whichever comes first.
func (e *Executor) Acquire(ctx context.Context, namespace, name string) (lease.Lease, error) {
	return acquire(ctx, e.lookup(namespace, name), lease.NewAttempt())
}

// Use returns what a namespace's instances and builds take of its quotas now, with those that start or stop.
func (e *Executor) Use(namespace string) quota.Use {
	if t := e.tenants.Get(namespace); t != nil {
		return t.account.Use()
	}
	return quota.Use{}
}

// Has reports whether every call from now on sees the change. Package live asks that.
func (e *Executor) Has(change live.Change) bool {
	t := e.tenants.Get(change.Namespace)
	if t == nil || !change.In(e.opts.Cluster) {
		return false
	}
	t.syncFunction(change.Function.Name)
	all := t.family(change.Function.Name)
	return all == nil || (!all.production().orphanMayServe() && !slices.ContainsFunc(all, (*function).lags))
}

// lookup returns the function of the key with a name, or nil.
func (e *Executor) lookup(namespace, name string) *function {
	t := e.tenants.Get(namespace)
	if t == nil {
		return nil
	}
	if f := t.function(name); f != nil {
		return f
	}
	// Either nothing points at the key, or the router has seen its objects before the executor's sync.
	if key := versions.ParseKey(name); e.objects.Get(namespace, key.Function).Has(key) {
		return t.ensureFunction(key)
	}
	return nil
}
