package dispatch

import (
	"context"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
)

// redialDelay is short, because the Service may route a connection to a controller that does not lead.
const redialDelay = 50 * time.Millisecond

// Functions is a [versions.Cache].
type Functions interface {
	Get(namespace, function string) versions.Objects
	OnChange(func(namespace, function string))
}

// Options configure a Dispatcher.
type Options struct {
	Functions Functions
	// DialHub connects to the controller, and DialAgent to an instance.
	DialHub   func(context.Context) (net.Conn, error)
	DialAgent func(link.Endpoint) (net.Conn, error)
	// QueueDepth is how many calls may wait for one function.
	QueueDepth int
	// Limiter, if set, has the router's limits hold across all routers.
	Limiter Limiter
	Metrics prometheus.Registerer
	Log     *slog.Logger
}

// Dispatcher is a router's end of the connection to the controller. It gives the router's calls their leases.
type Dispatcher struct {
	opts         Options
	queueMetrics *lease.Metrics
	connected    prometheus.Gauge
	synced       atomic.Bool
	wake         signal
	owners       podOwners
	// trimPeriod is the constant of that name, except in tests.
	trimPeriod time.Duration

	// useMu guards unsentUse.
	useMu     sync.Mutex
	unsentUse uses

	// byName maps the types.NamespacedName of a key to its *function, for the functions that have been called.
	byName sync.Map
	// active and urgent are sets of *function: those to report on the next heartbeat, and those to report at once.
	active, urgent sync.Map

	// mu guards the fields below, and writes to byName. No warm call takes it.
	mu    sync.Mutex
	byUID map[types.UID]*function
	// keysOf holds the names that byName has for each Function.
	keysOf map[types.NamespacedName][]types.NamespacedName
}

// NewDispatcher returns a dispatcher that knows of no instance until it runs.
func NewDispatcher(opts Options) *Dispatcher {
	d := &Dispatcher{
		opts:         opts,
		queueMetrics: lease.NewMetrics(opts.Metrics),
		connected: promauto.With(opts.Metrics).NewGauge(prometheus.GaugeOpts{
			Name: "tenon_router_connected", Help: "1 while the router has its connection to the leading controller.",
		}),
		wake:       newSignal(),
		trimPeriod: trimPeriod,
		byUID:      map[types.UID]*function{},
		keysOf:     map[types.NamespacedName][]types.NamespacedName{},
	}
	opts.Functions.OnChange(func(namespace, name string) {
		d.mu.Lock()
		defer d.mu.Unlock()
		changed := types.NamespacedName{Namespace: namespace, Name: name}
		for _, key := range d.keysOf[changed] {
			d.byName.Delete(key)
		}
		delete(d.keysOf, changed)
	})
	return d
}

// HasSynced reports whether the dispatcher has ever received a snapshot of the instances.
func (d *Dispatcher) HasSynced() bool { return d.synced.Load() }

// Acquire returns a slot for one call in an instance of the [versions.Key] with a name. If no slot is free, it waits
// until a call ends or a new instance is ready, whichever comes first.
func (d *Dispatcher) Acquire(ctx context.Context, namespace, name string) (lease.Lease, error) {
	return d.acquire(ctx, types.NamespacedName{Namespace: namespace, Name: name}, lease.NewAttempt())
}

func (d *Dispatcher) acquire(ctx context.Context, name types.NamespacedName, a lease.Attempt) (lease.Lease, error) {
	for {
		f := d.lookup(name)
		if f == nil {
			return nil, lease.ErrNotFound
		}
		f.mu.Lock()
		if !f.forgotten {
			return f.acquireAndUnlock(ctx, a)
		}
		f.mu.Unlock() // the entry was dropped after the lookup, and the next lookup makes a new one
	}
}

// lookup returns the entry of the key with a name, or nil if the caches lack its Function or its version.
func (d *Dispatcher) lookup(name types.NamespacedName) *function {
	if f, ok := d.byName.Load(name); ok {
		return f.(*function)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	key := versions.ParseKey(name.Name)
	objects := d.opts.Functions.Get(name.Namespace, key.Function)
	if !objects.Has(key) {
		return nil
	}
	fn := objects.Function
	if v := objects.Version(key.Version); v != nil {
		fn = versions.FunctionOf(fn, v)
	}
	f := d.ensureFunctionLocked(key.ID(fn.UID))
	f.called.Store(&called{name: name, fn: fn})
	owner := types.NamespacedName{Namespace: name.Namespace, Name: key.Function}
	if !slices.Contains(d.keysOf[owner], name) {
		d.keysOf[owner] = append(d.keysOf[owner], name)
	}
	d.byName.Store(name, f)
	return f
}

func (d *Dispatcher) ensureFunctionLocked(id types.UID) *function {
	f := d.byUID[id]
	if f == nil {
		f = &function{dispatcher: d, id: id, instances: map[string]*instance{}}
		d.byUID[id] = f
	}
	return f
}

// forgetIfUnused drops a function that has no instance and no call, so that an idle function costs nothing.
func (d *Dispatcher) forgetIfUnused(f *function) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.forgotten || f.active || len(f.instances) > 0 || f.queue.Len() > 0 {
		return
	}
	f.forgotten = true
	delete(d.byUID, f.id)
	c := f.called.Load()
	if c == nil || !d.byName.CompareAndDelete(c.name, f) {
		return
	}
	owner := types.NamespacedName{Namespace: c.name.Namespace, Name: c.fn.Name}
	d.keysOf[owner] = slices.DeleteFunc(d.keysOf[owner], func(key types.NamespacedName) bool { return key == c.name })
	if len(d.keysOf[owner]) == 0 {
		delete(d.keysOf, owner)
	}
}

// Run keeps the connection to the controller until ctx ends.
func (d *Dispatcher) Run(ctx context.Context) {
	for ctx.Err() == nil {
		if conn, err := d.opts.DialHub(ctx); err == nil {
			d.serveConn(ctx, conn)
		}
		select {
		case <-ctx.Done():
		case <-time.After(redialDelay):
		}
	}
	d.apply(update{}, true) // an empty snapshot closes the connections to every instance
}

func (d *Dispatcher) serveConn(ctx context.Context, conn net.Conn) {
	stopSharing := d.shareUse(ctx)
	defer stopSharing()
	first := true
	err := exchangeMessages(ctx, conn, d.wake, d.nextReport, func(u update) {
		d.apply(u, first)
		if first {
			first = false
			d.synced.Store(true)
			d.connected.Set(1)
			d.opts.Log.Info("connected to the controller")
		}
	})
	d.connected.Set(0)
	if !first && ctx.Err() == nil {
		d.opts.Log.Warn("lost the controller; warm calls go on", "error", err)
	}
}

// apply merges an update from the controller. A snapshot also clears the functions that it omits.
func (d *Dispatcher) apply(u update, snapshot bool) {
	d.owners.apply(u.Owners, snapshot)
	if d.opts.Limiter != nil {
		for _, use := range u.Uses {
			d.opts.Limiter.AddPeerUse(use)
		}
	}
	d.mu.Lock()
	views := map[*function]lease.View{}
	if snapshot {
		for _, f := range d.byUID {
			views[f] = lease.View{}
		}
	}
	for _, v := range u.Views {
		views[d.ensureFunctionLocked(v.Function)] = v
	}
	for f, v := range views {
		f.setView(v)
	}
	for _, e := range u.Exits {
		if f := d.byUID[e.Function]; f != nil {
			f.recordExit(e.Instance, e.Why)
		}
	}
	for _, r := range u.Refusals {
		if f := d.byUID[r.Function]; f != nil {
			f.refuse(r.Last, r.err())
		}
	}
	d.mu.Unlock()
	for f, v := range views {
		if len(v.Instances) == 0 {
			d.forgetIfUnused(f)
		}
	}
}

// nextReport returns the demands that cannot wait or, on a heartbeat, the demands of every function in use.
func (d *Dispatcher) nextReport(onHeartbeat bool) report {
	r := report{Uses: d.takeUnsentUse()}
	due := &d.urgent
	if onHeartbeat {
		due = &d.active
	}
	for key := range due.Range {
		f := key.(*function)
		demand, active := f.demand(onHeartbeat)
		r.Demands = append(r.Demands, demand)
		if !active {
			d.forgetIfUnused(f)
		}
	}
	return r
}
