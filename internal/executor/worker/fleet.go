package worker

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/base/podnames"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// reconcilePeriod is how often the fleet looks at what depends on the time.
const reconcilePeriod = 100 * time.Millisecond

// Pods is the cache of the pods in the workers' namespace that have [podnames.WorkerLabel].
type Pods interface {
	All() []*corev1.Pod
	OnChange(func(namespace, name string))
}

// TenantSource is what the fleet needs of [Tenants]. A worker is named by the UID of its pod.
type TenantSource interface {
	NeedsPods(tenant.Tenant) bool
	Describe(t tenant.Tenant, pod types.UID) (wire.Tenant, error)
	Vouches(pod types.UID, owner wire.Owner) bool
	Sync(ctx context.Context, pod types.UID, do Do)
}

// Options configure a Fleet.
type Options struct {
	Pods Pods
	// Languages are those that have a Deployment of workers.
	Languages []runtimes.Language
	// Min and Max bound the number of workers of each language in use.
	Min, Max int
	// Identity is the controller's certificate, and Key the installation's secret.
	Identity *pki.Identity
	Key      []byte
	// CodeDir is the directory of a packed code cache.
	CodeDir string
	Tenants TenantSource
	Records Records
	Metrics prometheus.Registerer
	Log     *slog.Logger
}

type dialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// Fleet implements [executor.Workers].
type Fleet struct {
	opts      Options
	transport *http.Transport
	// addressOf returns where a pod that has an IP listens.
	addressOf func(*corev1.Pod) string
	// life ends with Run. From then on the instances are left to the next leader.
	life context.Context
	end  context.CancelFunc
	// podsChanged wakes Run, and changed the reader of Changed.
	podsChanged, changed chan struct{}
	// listed is closed once the workers that were there at the start are in workers.
	listed chan struct{}
	// groups has each of Options.Languages, and never changes.
	groups map[runtimes.Language]*group

	// mu guards the fields below, and what changes in every group, worker and instance.
	mu      sync.Mutex
	workers map[types.UID]*worker
	// byTenant holds every instance that is not known to be gone, by its tenant's name.
	byTenant map[string]map[*instance]bool
	// listedAt is when listed was closed.
	listedAt time.Time
	// tookOver is set by RetireOrphans. No instance is adopted after that.
	tookOver bool
	adopted  int
}

var _ executor.Workers = (*Fleet)(nil)

// New returns a fleet that connects to no worker until it runs.
func New(opts Options) *Fleet {
	dialer := &net.Dialer{Timeout: dialTimeout}
	f := &Fleet{
		opts:      opts,
		transport: newTransport(opts.Identity, sharedKey(opts.Key), dialer.DialContext),
		addressOf: func(pod *corev1.Pod) string {
			return net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(podnames.AgentPort))
		},
		podsChanged: make(chan struct{}, 1),
		changed:     make(chan struct{}, 1),
		listed:      make(chan struct{}),
		groups:      map[runtimes.Language]*group{},
		workers:     map[types.UID]*worker{},
		byTenant:    map[string]map[*instance]bool{},
	}
	f.life, f.end = context.WithCancel(context.Background())
	for _, language := range opts.Languages {
		f.groups[language] = &group{fleet: f, language: language, held: map[types.UID]int{}}
	}
	opts.Pods.OnChange(func(_, _ string) { lifecycle.Notify(f.podsChanged) })
	opts.Metrics.MustRegister(newCollector(f))
	return f
}

// Run keeps a connection to each worker until ctx ends. The instances that exist then go on serving. The watch must
// have synced.
func (f *Fleet) Run(ctx context.Context) {
	var connections sync.WaitGroup
	defer connections.Wait()
	defer f.end()
	ticks := time.NewTicker(reconcilePeriod)
	defer ticks.Stop()
	f.syncPods(&connections)
	close(f.listed)
	for {
		select {
		case <-ctx.Done():
			return
		case <-f.podsChanged:
			f.syncPods(&connections)
		case <-ticks.C:
		}
		f.reconcile()
	}
}

// syncPods brings the workers in line with the watch, and connects to those that are new.
func (f *Fleet) syncPods(connections *sync.WaitGroup) {
	pods := map[types.UID]*corev1.Pod{}
	for _, pod := range f.opts.Pods.All() {
		pods[pod.UID] = pod
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	inherited := f.listedAt.IsZero()
	if inherited {
		f.listedAt = time.Now()
	}
	for uid, pod := range pods {
		g := f.groups[runtimes.Language(pod.Labels[podnames.WorkerLabel])]
		if g != nil && f.workers[uid] == nil && !podFinished(pod) {
			w := newWorker(g, pod)
			w.unsurveyed = inherited && containerOf(pod).State.Running != nil
			f.workers[uid] = w
			g.addLocked(w)
			connections.Go(w.run)
		}
	}
	for uid, w := range f.workers {
		w.observeLocked(pods[uid])
	}
	lifecycle.Notify(f.changed)
}

func (f *Fleet) reconcile() {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	for _, w := range f.workers {
		w.reconcileLocked(now)
	}
	for _, g := range f.groups {
		g.grantLocked(now)
	}
}

// Use implements [executor.Workers].
func (f *Fleet) Use(language runtimes.Language) (release func()) {
	g := f.groups[language]
	if g == nil {
		return func() {}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	g.functions++
	if g.functions == 1 {
		g.stalledAt = time.Time{} // a worker may come now
		lifecycle.Notify(f.changed)
	}
	return sync.OnceFunc(func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		g.functions--
		if g.functions == 0 {
			lifecycle.Notify(f.changed)
		}
	})
}

// Changed is signalled when a language comes into or out of use, a start begins to wait, or a worker's pod or state has
// changed. It is for one reader.
func (f *Fleet) Changed() <-chan struct{} { return f.changed }

// Snapshot makes no request.
func (f *Fleet) Snapshot() Snapshot {
	f.mu.Lock()
	defer f.mu.Unlock()
	var snapshot Snapshot
	now := time.Now()
	for _, language := range slices.Sorted(maps.Keys(f.groups)) {
		g := f.groups[language]
		if g.functions+len(g.workers)+len(g.queue) == 0 && g.fallbacks == 0 {
			continue
		}
		described := Group{Language: language, Functions: g.functions, Waiting: len(g.queue), Fallbacks: g.fallbacks}
		for _, w := range g.workers {
			described.Workers = append(described.Workers, w.infoLocked(now))
		}
		snapshot = append(snapshot, described)
	}
	return snapshot
}

// Drain makes the worker with a pod's UID take no new instance, for good, and has its instances handed over.
func (f *Fleet) Drain(ctx context.Context, pod types.UID) error {
	f.mu.Lock()
	w := f.workers[pod]
	f.mu.Unlock()
	if w == nil {
		return nil
	}
	if err := w.ask(ctx, wire.DrainWorker, "", nil, nil); err != nil {
		return fmt.Errorf("drain the worker %s: %w", w.name, err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	w.status.Draining = true
	return nil
}

// Evict tells all of a tenant's instances to leave. It does not block.
func (f *Fleet) Evict(t types.UID) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, w := range f.workers {
		if w.held[t] == 0 {
			continue
		}
		for _, i := range w.instances {
			if i.record.TenantUID == t {
				i.leaveLocked()
			}
		}
	}
}
