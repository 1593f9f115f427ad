package async

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	// pollPause is how long a record can go unseen if it was written while the connection was down.
	pollPause = 2 * time.Second
	// However few messages a page has, reading it costs the server as much as thousands. So after a small page the
	// deliverer pauses for readPauseFactor times as long as the read took, up to maxReadPause.
	readPauseFactor, maxReadPause = 10, 100 * time.Millisecond
	// stopGrace is how long tries may run on after Run's context has ended, which delays a change of leader. The next
	// leader repeats the tries that were cut off.
	stopGrace = time.Second
	// maxSleep bounds the wait for a call to become due, and so the delay if the system's clock is changed.
	maxSleep = time.Minute
)

// DelivererOptions configure a Deliverer.
type DelivererOptions struct {
	Store  *Store
	Router invoke.Router
	// Namespaces lists every namespace, whether or not it is a tenant.
	Namespaces interface{ All() []*corev1.Namespace }
	Metrics    prometheus.Registerer
	Log        *slog.Logger
}

// Deliverer delivers the stored calls, and deletes those whose retention has ended. It implements [tenant.Part].
//
// It reads every record of the stream, and keeps in memory only the ID and due time of each call that waits. A call
// that is already running when it is first read was started by the previous leader, and is tried again. If that leader
// is still alive, its compare-and-swap of the outcome then fails.
type Deliverer struct {
	opts DelivererOptions
	// tenants holds a tenant.Tenant for each UID.
	tenants sync.Map
	// starts holds the tenants that may have a call to start, and cleanups those that may have records to delete.
	starts, cleanups *work.Queue[types.UID]
	tries            sync.WaitGroup
	// tryContext is the context of all tries. It ends stopGrace after Run's context.
	tryContext context.Context

	// mu guards backlogs, and each backlog in it.
	mu sync.Mutex
	// backlogs has the tenants that have any record.
	backlogs map[types.UID]*backlog

	outcomes *prometheus.CounterVec
	waiting  prometheus.Gauge
}

// NewDeliverer returns a deliverer that does nothing until Run is called.
func NewDeliverer(opts DelivererOptions) *Deliverer {
	c := &Deliverer{opts: opts, backlogs: map[types.UID]*backlog{}}
	c.starts = work.NewQueue(work.Options{Workers: 1, Log: opts.Log}, c.start)
	c.cleanups = work.NewQueue(work.Options{Workers: 4, Log: opts.Log}, c.cleanUp)
	c.outcomes = promauto.With(opts.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "tenon_async_tries_total",
		Help: "Deliveries of stored calls, by result: " +
			"done, failed, dead (the last failure), or put_off (Tenon's own doing).",
	}, []string{"result"})
	c.waiting = promauto.With(opts.Metrics).NewGauge(prometheus.GaugeOpts{
		Name: "tenon_async_waiting", Help: "Stored calls that wait or run, as the leader knows them.",
	})
	return c
}

// Add starts delivering the calls of t, or applies a change such as a new plan or a suspension.
func (c *Deliverer) Add(_ context.Context, t tenant.Tenant) error {
	old, _ := c.tenants.Swap(t.UID, t)
	if old != t {
		c.requeue(t.UID)
	}
	return nil
}

// Remove stops delivering the calls of t. They stay stored for as long as the namespace exists.
func (c *Deliverer) Remove(_ context.Context, t tenant.Tenant) error {
	c.tenants.Delete(t.UID)
	c.requeue(t.UID)
	return nil
}

func (c *Deliverer) requeue(uid types.UID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.backlogs[uid] != nil {
		c.starts.Add(uid)
		c.cleanups.Add(uid)
	}
}

// tenantOf returns the tenant with a UID. If served is false there is none, and t has only the UID.
func (c *Deliverer) tenantOf(uid types.UID) (t tenant.Tenant, served bool) {
	found, _ := c.tenants.Load(uid)
	t, served = found.(tenant.Tenant)
	t.UID = uid
	return t, served
}

// Run works until ctx ends. The tenants that exist must have been added.
func (c *Deliverer) Run(ctx context.Context) {
	var stop context.CancelFunc
	c.tryContext, stop = context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	var loops sync.WaitGroup
	for _, loop := range []func(context.Context){c.starts.Run, c.cleanups.Run, c.readStream, c.sweep} {
		loops.Go(func() { loop(ctx) })
	}
	loops.Wait()
	defer time.AfterFunc(stopGrace, stop).Stop()
	c.tries.Wait()
}

// readStream reads every record from the first on, and then each new one, until ctx ends.
func (c *Deliverer) readStream(ctx context.Context) {
	var changed <-chan struct{}
	for from := uint64(1); ctx.Err() == nil; {
		if changed == nil {
			if signal, stop, err := c.opts.Store.stream.Watch(ctx, allCalls); err == nil {
				changed = signal
				defer stop()
			}
		}
		began := time.Now()
		page, err := c.opts.Store.stream.ReadAll(ctx, from)
		if err != nil && ctx.Err() == nil {
			c.opts.Store.warnings.Do(func() { c.opts.Log.Warn("the storage of calls is away", "error", err) })
		}
		pause := min(readPauseFactor*time.Since(began), maxReadPause)
		var wake <-chan struct{}
		size := 0
		for _, message := range page {
			from = message.Sequence + 1
			size += len(message.Data)
			c.read(message)
		}
		if len(page) == 0 {
			pause = pollPause
			wake = changed
		} else if size >= partSize/2 { // a large page, so more is likely to follow
			continue
		}
		select {
		case <-wake:
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

func (c *Deliverer) read(message stream.Message) {
	if _, isPart := parsePartSet(message.Subject); isPart {
		return
	}
	if call, err := decode(message); err != nil {
		c.opts.Log.Warn("a stored call is not delivered", "subject", message.Subject, "error", err)
	} else {
		c.observe(call)
	}
}

// observe applies one version of a record, which may be outdated, and schedules the start or cleanup that it needs.
func (c *Deliverer) observe(call *Call) {
	uid := call.Tenant
	t, _ := c.tenantOf(uid)
	limits := c.opts.Store.Limits(t)
	c.mu.Lock()
	defer c.mu.Unlock()
	b := c.backlogs[uid]
	if b == nil {
		b = newBacklog()
		c.backlogs[uid] = b
		c.cleanups.AddAfter(uid, firstCleanup)
	}
	before := len(b.jobs)
	b.update(call)
	c.waiting.Add(float64(len(b.jobs) - before))
	switch {
	case call.State.pending():
		c.starts.Add(uid)
	case call.State == Dead:
		c.cleanups.AddAfter(uid, time.Until(call.stored.time().Add(limits.DeadRetention)))
	default:
		wait := time.Until(call.stored.time().Add(limits.Retention))
		b.ended = b.ended.plus(load{1, call.stored.size})
		if !b.ended.within(load{limits.Results / cleanupSteps, limits.Size / cleanupSteps}) {
			b.ended = load{}
			wait = 0
		}
		c.cleanups.AddAfter(uid, wait)
	}
}

// start begins as many of a tenant's tries as are due and may run.
func (c *Deliverer) start(_ context.Context, uid types.UID) error {
	t, served := c.tenantOf(uid)
	if !served || t.Suspended || t.Capped != "" { // Add queues the tenant again when that changes
		return nil
	}
	atOnce := int(c.opts.Store.Limits(t).AtOnce)
	c.mu.Lock()
	defer c.mu.Unlock()
	for b := c.backlogs[uid]; b != nil; {
		j, wake := b.take(time.Now(), atOnce)
		if j == nil {
			if !wake.IsZero() {
				c.starts.AddAfter(uid, min(time.Until(wake), maxSleep))
			}
			break
		}
		c.tries.Go(func() {
			call, postponed := c.try(c.tryContext, t, j.id)
			c.mu.Lock()
			defer c.mu.Unlock()
			before := len(b.jobs)
			b.finish(j, call, postponed, time.Now())
			c.waiting.Add(float64(len(b.jobs) - before))
			c.starts.Add(uid)
		})
	}
	return nil
}
