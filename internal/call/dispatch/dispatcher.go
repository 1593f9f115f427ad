package dispatch

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
)

// redial is short, since a Service may lead to the controller that stands by.
const redial = 50 * time.Millisecond

// Functions is the cache of Functions.
type Functions interface {
	Get(namespace, name string) *fissionv1.Function
	OnChange(func(namespace, name string))
}

// Options configure a Dispatcher.
type Options struct {
	Functions Functions
	// DialHub connects to the controller, and DialAgent to an instance.
	DialHub   func(context.Context) (net.Conn, error)
	DialAgent func(link.Endpoint) (net.Conn, error)
	// QueueDepth is how many calls may wait for one function.
	QueueDepth int
	Metrics    prometheus.Registerer
	Log        *slog.Logger
}

// Dispatcher is a router's end. It gives calls their leases.
type Dispatcher struct {
	opts      Options
	queued    *lease.Metrics
	connected prometheus.Gauge
	informed  atomic.Bool
	wake      bell
	claims    claims

	// limiter may be nil. useMu guards unsentUse.
	limiter   Limiter
	useMu     sync.Mutex
	unsentUse uses

	// byName holds *function by types.NamespacedName, for those that have been called.
	byName sync.Map
	// active holds as keys the functions to report on the next beat, and urgent those to report now.
	active, urgent sync.Map

	// mu guards byUID, and writes to byName. No warm call takes it.
	mu    sync.Mutex
	byUID map[types.UID]*function
}

// NewDispatcher returns a dispatcher that knows of no instance until it runs.
func NewDispatcher(opts Options) *Dispatcher {
	d := &Dispatcher{opts: opts, queued: lease.NewMetrics(opts.Metrics), wake: newBell(), byUID: map[types.UID]*function{}}
	d.connected = promauto.With(opts.Metrics).NewGauge(prometheus.GaugeOpts{
		Name: "tenon_router_connected", Help: "1 while the router has its connection to the leading controller.",
	})
	opts.Functions.OnChange(func(namespace, name string) {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.byName.Delete(types.NamespacedName{Namespace: namespace, Name: name})
	})
	return d
}

// Informed reports whether it has ever been told of the instances.
func (d *Dispatcher) Informed() bool { return d.informed.Load() }

// Acquire returns room for one call in an instance of a function. If there is
// none it waits, for a freed instance or a new one, whichever comes first.
func (d *Dispatcher) Acquire(ctx context.Context, namespace, name string) (lease.Lease, error) {
	return d.acquire(ctx, &attempt{name: types.NamespacedName{Namespace: namespace, Name: name}, since: time.Now()})
}

func (d *Dispatcher) acquire(ctx context.Context, a *attempt) (lease.Lease, error) {
	for {
		f := d.named(a.name)
		if f == nil {
			return nil, lease.ErrNotFound
		}
		if f.mu.Lock(); !f.forgotten {
			return f.acquire(ctx, a)
		}
		f.mu.Unlock()
	}
}

func (d *Dispatcher) named(name types.NamespacedName) *function {
	if f, ok := d.byName.Load(name); ok {
		return f.(*function)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	fn := d.opts.Functions.Get(name.Namespace, name.Name)
	if fn == nil {
		return nil
	}
	f := d.entry(fn.UID)
	f.fn.Store(fn)
	d.byName.Store(name, f)
	return f
}

func (d *Dispatcher) entry(uid types.UID) *function {
	f := d.byUID[uid]
	if f == nil {
		f = &function{dispatcher: d, uid: uid, instances: map[string]*instance{}}
		d.byUID[uid] = f
	}
	return f
}

// forget drops a function that has no instance and no call, so that an idle one costs nothing.
func (d *Dispatcher) forget(f *function) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.forgotten || f.active || len(f.instances) > 0 || f.queue.Len() > 0 {
		return
	}
	f.forgotten = true
	delete(d.byUID, f.uid)
	if fn := f.fn.Load(); fn != nil {
		d.byName.CompareAndDelete(types.NamespacedName{Namespace: fn.Namespace, Name: fn.Name}, f)
	}
}

// Run keeps the connection to the controller, until ctx ends.
func (d *Dispatcher) Run(ctx context.Context) {
	for ctx.Err() == nil {
		if conn, err := d.opts.DialHub(ctx); err == nil {
			d.converse(ctx, conn)
		}
		select {
		case <-ctx.Done():
		case <-time.After(redial):
		}
	}
	d.take(news{}, true)
}

func (d *Dispatcher) converse(ctx context.Context, conn net.Conn) {
	defer d.shareUse(ctx)()
	first := true
	err := converse(ctx, conn, d.wake, d.report, func(n news) {
		if d.take(n, first); first {
			first = false
			d.informed.Store(true)
			d.connected.Set(1)
			d.opts.Log.Info("connected to the controller")
		}
	})
	if d.connected.Set(0); !first && ctx.Err() == nil {
		d.opts.Log.Warn("lost the controller; warm calls go on", "error", err)
	}
}

// take applies news. With complete, a function that it does not name has no instance.
func (d *Dispatcher) take(n news, complete bool) {
	d.claims.take(n.Claims, complete)
	if d.limiter != nil {
		for _, use := range n.Uses {
			d.limiter.AddPeerUse(use)
		}
	}
	d.mu.Lock()
	views := map[*function]lease.View{}
	if complete {
		for _, f := range d.byUID {
			views[f] = lease.View{}
		}
	}
	for _, v := range n.Views {
		views[d.entry(v.Function)] = v
	}
	for f, v := range views {
		f.show(v)
	}
	for _, e := range n.Endings {
		if f := d.byUID[e.Function]; f != nil {
			f.ended(e.Instance, e.Why)
		}
	}
	for _, r := range n.Refusals {
		if f := d.byUID[r.Function]; f != nil {
			f.refuse(r.Last, r.err())
		}
	}
	d.mu.Unlock()
	for f, v := range views {
		if len(v.Instances) == 0 {
			d.forget(f)
		}
	}
}

// report returns the demands that cannot wait and, on a beat, those of every function in use.
func (d *Dispatcher) report(onBeat bool) report {
	r := report{Uses: d.takeUnsentUse()}
	due := &d.urgent
	if onBeat {
		due = &d.active
	}
	due.Range(func(key, _ any) bool {
		f := key.(*function)
		demand, active := f.demand(onBeat)
		if r.Demands = append(r.Demands, demand); !active {
			d.forget(f)
		}
		return true
	})
	return r
}
