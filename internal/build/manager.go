// Package build takes source Packages from pending through running to succeeded or failed.
//
// A source is built once: its digest is kept in the status. A build that a
// restart cut short is still "running" with nobody on it, and so starts again.
package build

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/fair"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// parallelQuick is the most sources at once that are looked at, or stored as they are.
const parallelQuick = 16

// Options configure a Manager.
type Options struct {
	Cluster *kube.Cluster
	Builder Builder
	// Parallel is how many builds at once are sure to run to their end. A quarter as many, but at
	// least two, run beside them until another tenant needs their slots. A tenant has one at a time.
	Parallel int
	Metrics  prometheus.Registerer
	Log      *slog.Logger
}

// Manager is each tenant's part "buildermgr".
type Manager struct {
	Options
	queue   *work.Queue[types.NamespacedName]
	pins    *pins
	tenants tenant.Table[tenantBuilds]
	builds  *prometheus.CounterVec
	// slots are for the steps that run a command, and quickSlots for the others.
	slots, quickSlots *fair.Preemptive
}

type tenantBuilds struct {
	tenant atomic.Pointer[tenant.Tenant]
	// A tenant holds one slot of each kind at a time.
	installing, inspecting *lane

	mu      sync.Mutex
	removed bool
	// running holds the builds that have begun, by package name.
	running map[string]*running
}

type running struct {
	uid    types.UID
	digest string
	cancel context.CancelFunc
	done   chan struct{}
}

// NewManager returns a manager that follows the Packages of its tenants.
func NewManager(opts Options) *Manager {
	m := &Manager{
		Options:    opts,
		slots:      fair.NewPreemptive(opts.Parallel, max(2, opts.Parallel/4)),
		quickSlots: fair.NewPreemptive(parallelQuick/2, parallelQuick/2),
	}
	m.builds = promauto.With(opts.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "tenon_builds_total", Help: "Builds that ended, by result.",
	}, []string{"result"})
	m.pins = newPins(opts.Cluster, opts.Log)
	m.queue = work.NewQueue(work.Options{Log: opts.Log}, m.reconcile)
	opts.Cluster.Packages.OnChange(m.packageChanged)
	opts.Cluster.Environments.OnChange(func(namespace, _ string) { m.addAll(namespace) })
	return m
}

// Run builds until ctx ends.
func (m *Manager) Run(ctx context.Context) {
	defer lifecycle.Start(ctx, m.pins.queue.Run)()
	m.queue.Run(ctx)
}

// Add starts building t's packages. Suspension stops its builds as a restart does, so they start again afterwards.
func (m *Manager) Add(ctx context.Context, t tenant.Tenant) error {
	if t.Suspended {
		return m.Remove(ctx, t)
	}
	tb := m.tenants.Get(t.Name)
	if tb == nil {
		tb = &tenantBuilds{installing: newLane(), inspecting: newLane(), running: map[string]*running{}}
	}
	tb.tenant.Store(&t)
	m.tenants.Put(t.Name, tb)
	m.addAll(t.Name)
	return nil
}

// Tenant returns the tenant of a namespace, once its tasks can be isolated.
func (m *Manager) Tenant(ctx context.Context, namespace string) (tenant.Tenant, error) {
	tb := m.tenants.Get(namespace)
	if tb == nil {
		return tenant.Tenant{}, fmt.Errorf("the namespace %q is not an active tenant", namespace)
	}
	t := *tb.tenant.Load()
	return t, t.Guards.Wait(ctx)
}

// Remove stops t's builds, and waits for them.
func (m *Manager) Remove(ctx context.Context, t tenant.Tenant) error {
	tb := m.tenants.Take(t.Name)
	if tb == nil {
		return nil
	}
	tb.mu.Lock()
	tb.removed = true
	var stopping []*running
	for _, r := range tb.running {
		r.cancel()
		stopping = append(stopping, r)
	}
	tb.mu.Unlock()
	for _, r := range stopping {
		select {
		case <-r.done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (m *Manager) addAll(namespace string) {
	for _, pkg := range m.Cluster.Packages.In(namespace) {
		m.packageChanged(namespace, pkg.Name)
	}
}

// packageChanged also cuts short a build whose source is no longer wanted.
func (m *Manager) packageChanged(namespace, name string) {
	tb := m.tenants.Get(namespace)
	if tb == nil {
		return
	}
	pkg := m.Cluster.Packages.Get(namespace, name)
	tb.mu.Lock()
	if r := tb.running[name]; r != nil && (pkg == nil || pkg.UID != r.uid || pkg.SourceDigest() != r.digest) {
		r.cancel()
	}
	tb.mu.Unlock()
	switch key := (types.NamespacedName{Namespace: namespace, Name: name}); {
	case pkg == nil || !needsWork(pkg):
	case needsBuild(pkg):
		m.queue.Add(key)
	default:
		m.queue.AddAfter(key, kube.SettleTime)
	}
}

// begin registers a build. The caller calls end, and stops if the context is done.
func (tb *tenantBuilds) begin(ctx context.Context, name string, uid types.UID, digest string) (_ context.Context, end func()) {
	ctx, cancel := context.WithCancel(ctx)
	r := &running{uid: uid, digest: digest, cancel: cancel, done: make(chan struct{})}
	tb.mu.Lock()
	defer tb.mu.Unlock()
	if tb.running[name] = r; tb.removed {
		cancel()
	}
	return ctx, func() {
		cancel()
		tb.mu.Lock()
		defer tb.mu.Unlock()
		delete(tb.running, name)
		close(r.done)
	}
}
