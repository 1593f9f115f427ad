package versioning

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

const (
	workers = 4
	// workTimeout bounds the work on one function.
	workTimeout = 30 * time.Second
	// migrationsPerSecond is how many functions are migrated in a second. Each takes about a dozen writes.
	migrationsPerSecond = 10
	// pruneDelay lets one Prune do for a run of deploys.
	pruneDelay = 250 * time.Millisecond
)

// Options configure a Controller. All are required.
type Options struct {
	Cluster   *kube.Cluster
	Archives  Archives
	Observers Observers
	Log       *slog.Logger
}

// Controller is a [tenant.Part] that runs on the leader. For each function it:
//
//   - migrates the revisions of an earlier release;
//   - makes the versions that spec.versioning asks for, and deletes those that retention lets go;
//   - writes the status of its aliases;
//   - has an edit of its Package take effect, also while a version is published;
//   - deletes what it has left behind once it is gone, since `tenon serve` has no garbage collector.
//
// It decides from the caches whether there is work, and asks the API server only then.
type Controller struct {
	cluster *kube.Cluster
	store   *Store
	cache   *versions.Cache
	log     *slog.Logger
	tenants tenant.Table[tenant.Tenant]
	// functions are indexed by their Package, and snapshots by the function of the version that owns them.
	functions kube.Index[*fissionv1.Function]
	snapshots kube.Index[*fissionv1.Package]
	// triggersOf has, for each kind, a lookup of the triggers that name a version.
	triggersOf []func(namespace, version string) []client.Object
	// queue and migrations hold functions. Migrations have their own, so that they delay nothing else.
	queue, migrations *work.Queue[types.NamespacedName]
	migrationRate     *rate.Limiter

	// mu guards delayed.
	mu sync.Mutex
	// delayed holds the steps that wait for a function to stop changing. A new leader waits afresh.
	delayed map[types.NamespacedName]map[string]delay
}

// delay is the wait of one step, since the function was first seen in a state.
type delay struct {
	state string
	until time.Time
}

// NewController adds indexes and handlers to the cluster's caches, and so must be called before the cluster runs.
func NewController(opts Options) *Controller {
	cluster := opts.Cluster
	c := &Controller{
		cluster:       cluster,
		store:         &Store{Client: cluster.Client, Archives: opts.Archives, Observers: opts.Observers},
		cache:         versions.NewCache(cluster.Routing),
		log:           opts.Log,
		functions:     kube.FunctionsByPackage(cluster),
		snapshots:     kube.NewIndex(cluster.Packages, "snapshot", functionsOfSnapshot),
		migrationRate: rate.NewLimiter(migrationsPerSecond, migrationsPerSecond),
		delayed:       map[types.NamespacedName]map[string]delay{},
	}
	c.store.Index = c
	c.queue = work.NewQueue(work.Options{Workers: workers, Log: opts.Log}, c.reconcile)
	c.migrations = work.NewQueue(work.Options{Workers: workers, Log: opts.Log}, c.migrate)
	c.cache.OnChange(c.enqueue)
	cluster.Packages.OnChange(c.enqueueUsersOf)
	cluster.Environments.OnChange(func(namespace, _ string) { c.enqueueAll(namespace) })
	watchTriggers(c, cluster.HTTPTriggers)
	watchTriggers(c, cluster.TimeTriggers)
	watchTriggers(c, cluster.WatchTriggers)
	watchTriggers(c, cluster.QueueTriggers)
	return c
}

// watchTriggers indexes one kind of trigger by the version that it names, and queues a function when a trigger lets go
// of one of its versions.
func watchTriggers[T any, P object[T]](c *Controller, store *kube.Store[P]) {
	index := kube.NewIndex(store, "version", func(trigger P) []string {
		if version := referenceOf(trigger).Version; version != "" {
			return []string{version}
		}
		return nil
	})
	c.triggersOf = append(c.triggersOf, func(namespace, version string) (all []client.Object) {
		for _, trigger := range index.Get(namespace, version) {
			all = append(all, trigger)
		}
		return all
	})
	store.OnVersion(func(before, _ P) {
		if before != nil && referenceOf(before).Version != "" {
			c.enqueue(before.GetNamespace(), referenceOf(before).Name)
		}
	})
}

func (c *Controller) enqueue(namespace, function string) {
	if function != "" && c.tenants.Get(namespace) != nil {
		c.queue.Add(types.NamespacedName{Namespace: namespace, Name: function})
	}
}

// enqueueUsersOf queues the functions that run a Package, and the one whose snapshot it is.
func (c *Controller) enqueueUsersOf(namespace, name string) {
	for _, fn := range c.functions.Get(namespace, name) {
		c.enqueue(namespace, fn.Name)
	}
	if pkg := c.cluster.Packages.Get(namespace, name); pkg != nil {
		for _, function := range functionsOfSnapshot(pkg) {
			c.enqueue(namespace, function)
		}
	}
}

// enqueueAll queues a namespace's functions, and those that its other objects are of.
func (c *Controller) enqueueAll(namespace string) {
	for _, fn := range c.cluster.Functions.In(namespace) {
		c.enqueue(namespace, fn.Name)
	}
	for _, v := range c.cluster.Versions.In(namespace) {
		c.enqueue(namespace, v.Spec.FunctionName)
	}
	for _, alias := range c.cluster.Aliases.In(namespace) {
		c.enqueue(namespace, alias.Spec.FunctionName)
	}
	for _, pkg := range c.cluster.Packages.In(namespace) {
		for _, function := range functionsOfSnapshot(pkg) {
			c.enqueue(namespace, function)
		}
	}
}

// NamesOf implements [Index] with the cache of versions, for a namespace that has many. Aliases are always listed,
// since the version of one that the cache lacked would be pruned.
func (c *Controller) NamesOf(_ context.Context, namespace, function string, kind quota.Kind) (names []string, ok bool) {
	if kind.Kind != quota.Versions().Kind || len(c.cluster.Versions.In(namespace)) <= FewObjects {
		return nil, false
	}
	for _, v := range c.cache.Get(namespace, function).Versions {
		names = append(names, v.Name)
	}
	return names, true
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	defer lifecycle.Start(ctx, c.migrations.Run)()
	c.queue.Run(ctx)
}

// Add starts the work for a tenant.
func (c *Controller) Add(_ context.Context, t tenant.Tenant) error {
	c.tenants.Put(t.Name, &t)
	c.enqueueAll(t.Name)
	return nil
}

// Remove stops the work for a tenant.
func (c *Controller) Remove(_ context.Context, t tenant.Tenant) error {
	c.tenants.Take(t.Name)
	return nil
}

// pass is one look at a function.
type pass struct {
	*Controller
	tenant tenant.Tenant
	key    types.NamespacedName
	// cached are the function's objects, and pkg its Package. The Function and the Package may be nil.
	cached versions.Objects
	pkg    *fissionv1.Package
	// before holds the delays that the last pass left, and after those that this one leaves.
	before, after map[string]delay
}

func (c *Controller) reconcile(ctx context.Context, key types.NamespacedName) error {
	p := &pass{Controller: c, key: key, cached: c.cache.Get(key.Namespace, key.Name), after: map[string]delay{}}
	p.before = c.swapDelays(key, nil)
	defer func() { c.swapDelays(key, p.after) }()
	t := c.tenants.Get(key.Namespace)
	if t == nil || t.Suspended { // Add is called again when a tenant resumes
		return nil
	}
	p.tenant = *t
	ctx, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	err := errors.Join(p.reportAliases(ctx), p.clearLeftovers(ctx))
	fn := p.cached.Function
	if fn == nil || !fn.Readable() || fn.DeletionTimestamp != nil {
		return err
	}
	p.pkg = c.cluster.Packages.Get(key.Namespace, fn.Spec.Package.PackageRef.Name)
	if hasOldRecords(p.cached.Settings) {
		if p.pkg == nil || !building(p.pkg) {
			c.migrations.Add(key)
		}
		return err
	}
	return errors.Join(err, p.followEdit(ctx), p.autoPublish(ctx), p.prune(ctx))
}

func (c *Controller) swapDelays(key types.NamespacedName, delays map[string]delay) (before map[string]delay) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before = c.delayed[key]
	delete(c.delayed, key)
	if len(delays) > 0 {
		c.delayed[key] = delays
	}
	return before
}

// hasWaited reports whether every pass has found the step due, in the same state, for the given time. If not, it
// queues the function for when that will be so.
func (p *pass) hasWaited(step, state string, wait time.Duration) bool {
	d, waiting := p.before[step]
	if !waiting || d.state != state {
		d = delay{state: state, until: time.Now().Add(wait)}
	}
	p.after[step] = d
	left := time.Until(d.until)
	if left > 0 {
		p.queue.AddAfter(p.key, left)
	}
	return left <= 0
}

func (p *pass) prune(ctx context.Context) error {
	var triggers []client.Object
	for _, v := range p.cached.Versions {
		for _, lookup := range p.triggersOf {
			triggers = append(triggers, lookup(v.Namespace, v.Name)...)
		}
	}
	all, next := surplus(p.cached, usedBy(p.cached, triggers), time.Now())
	if !next.IsZero() {
		p.queue.AddAfter(p.key, time.Until(next))
	}
	if len(all) == 0 || !p.hasWaited("prune", "", pruneDelay) {
		return nil
	}
	delete(p.after, "prune") // the next version waits too
	return ignoreGone(p.store.Prune(ctx, p.tenant, p.key.Name))
}

// migrate turns the revisions of an earlier release into versions.
func (c *Controller) migrate(ctx context.Context, key types.NamespacedName) error {
	t := c.tenants.Get(key.Namespace)
	if t == nil || t.Suspended || !hasOldRecords(c.cluster.Settings.Get(key.Namespace, key.Name)) {
		return nil
	}
	if err := c.migrationRate.Wait(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	o, err := c.store.Read(ctx, *t, key.Name)
	if err != nil || !hasOldRecords(o.Settings) {
		return ignoreGone(err)
	}
	if losesRoute(o.Settings.Spec.Pending) {
		c.cluster.Warn(o.Function, "RouteDropped",
			"An upgrade of Tenon came between a deploy and its new route or methods; send those again.")
	}
	if _, err := c.store.Adopt(ctx, *t, o); err != nil {
		c.warnOf(o.Function, "NotMigrated", "Its revisions have not become versions yet", err)
		return err
	}
	c.log.Info("migrated a function's revisions to versions", "namespace", t.Name, "function", key.Name)
	return nil
}

// ignoreGone returns err, or nil for the 404 of [Store.Read].
func ignoreGone(err error) error {
	if apierror.HasStatus(err, http.StatusNotFound) {
		return nil
	}
	return err
}
