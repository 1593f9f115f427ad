package tenant

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/tenon-faas/tenon/internal/base/work"
)

// Namespaces is the cache of Namespaces.
type Namespaces interface {
	Get(namespace, name string) *corev1.Namespace
	In(namespace string) []*corev1.Namespace
	OnChange(func(namespace, name string))
}

// Publisher makes a tenant's state visible on its Namespace.
type Publisher interface {
	SetNamespaceCondition(context.Context, *corev1.Namespace, corev1.NamespaceCondition) error
	Note(obj runtime.Object, reason, message string)
	Warn(obj runtime.Object, reason, message string)
}

// Options configure a Registry.
type Options struct {
	Policy     Policy
	Namespaces Namespaces
	Publisher  Publisher
	// Parts are added in parallel, and removed one by one from last to first.
	Parts   []Subscription
	Metrics prometheus.Registerer
	Log     *slog.Logger
}

// Registry decides each tenant's phase.
type Registry struct {
	opts    Options
	queue   *work.Queue[string]
	metrics *metrics
	synced  chan struct{}

	// arrivals paces new tenants, and changes paces the tenants whose parts are added again.
	arrivals, changes *pacer

	// mu guards the three maps, and each record's status and serving.
	mu      sync.RWMutex
	records map[string]*record
	// initial holds the namespaces found at start that have not been reconciled yet.
	initial map[string]bool
	// rechecks holds the tenants whose parts must be added again although the tenant has not changed.
	rechecks map[string]bool
}

// record is one tenant. Only the goroutine that reconciles its name writes it. That goroutine holds Registry.mu to
// write status and serving, because others read those.
type record struct {
	status Status
	// serving is true from the first Add until removal starts.
	serving bool
	// held is true while a part may still hold something of the tenant.
	held bool
	// applied is true when every part has taken tenant as it is now.
	applied bool
	tenant  Tenant
}

// NewRegistry returns a registry that does nothing until it runs.
func NewRegistry(opts Options) *Registry {
	r := &Registry{
		opts: opts, synced: make(chan struct{}), arrivals: newPacer(), changes: newPacer(),
		records: map[string]*record{}, initial: map[string]bool{}, rechecks: map[string]bool{},
	}
	r.metrics = newMetrics(opts.Metrics, r)
	r.queue = work.NewQueue(work.Options{Log: opts.Log}, r.process)
	opts.Policy.onChange(opts.Namespaces, r.queue.Add)
	return r
}

// Run reconciles until ctx ends. Every cache must have synced before.
func (r *Registry) Run(ctx context.Context) {
	for _, ns := range r.opts.Namespaces.In("") {
		r.restore(ns)
		// Synced does not wait for a removal, which can take long.
		if rec := r.records[ns.Name]; r.keeps(ns) && (rec == nil || rec.serving || !rec.held) {
			r.initial[ns.Name] = true
		}
		r.queue.Add(ns.Name)
	}
	if len(r.initial) == 0 {
		close(r.synced)
	}
	r.queue.Run(ctx)
}

// Synced is closed once each namespace that was to be served at start has been reconciled once, with or without
// success.
func (r *Registry) Synced() <-chan struct{} { return r.synced }

// process handles one name from the queue: it reconciles the name, through a pacer if it has one, and records when a
// failed tenant is tried again.
func (r *Registry) process(ctx context.Context, name string) error {
	r.withLock(func() {
		if rec := r.records[name]; rec != nil && r.rechecks[name] {
			rec.applied = false
		}
		delete(r.rechecks, name)
	})
	var err error
	seen := time.Now()
	if pacer := r.pacerOf(name); pacer == nil {
		err = r.reconcile(ctx, name, seen)
	} else {
		err = pacer.run(ctx, func() error { return r.reconcile(ctx, name, seen) })
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if rec := r.records[name]; rec != nil {
		rec.status.RetryAt = time.Time{}
		if err != nil && rec.status.Phase == Failed {
			rec.status.RetryAt = time.Now().UTC().Add(r.queue.Backoff(name))
		}
	}
	if r.initial[name] {
		delete(r.initial, name)
		if len(r.initial) == 0 {
			close(r.synced)
		}
	}
	return err
}

// Recheck has a tenant's parts added again. It is for a part that finds its work undone.
func (r *Registry) Recheck(name string) {
	r.withLock(func() { r.rechecks[name] = true })
	r.queue.Add(name)
}

// Reserved reports whether a namespace can never be a tenant.
func (r *Registry) Reserved(name string) bool { return r.opts.Policy.reserved(name) }

// Serves reports whether a namespace is served as a tenant, or is about to be.
func (r *Registry) Serves(name string) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	rec := r.records[name]
	return (rec != nil && rec.serving) || r.opts.Policy.wants(r.opts.Namespaces.Get("", name))
}

// Get returns one tenant's status.
func (r *Registry) Get(name string) (Status, bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	rec, ok := r.records[name]
	if !ok {
		return Status{}, false
	}
	return rec.status, true
}

// List returns every tenant's status, by name.
func (r *Registry) List() []Status {
	r.mu.RLock()
	all := make([]Status, 0, len(r.records))
	for _, rec := range r.records {
		all = append(all, rec.status)
	}
	r.mu.RUnlock()
	slices.SortFunc(all, byName)
	return all
}

func (r *Registry) lookup(name string) *record {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.records[name]
}

func (r *Registry) withLock(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}
