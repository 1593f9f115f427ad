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
	// pollPause is how long news that came while the connection was down can go unseen.
	pollPause = 2 * time.Second
	// However few messages a page has, the server counts thousands for it. So the courier then rests for so many times as long as it took, within a bound.
	readRest, longestReadRest = 10, 100 * time.Millisecond
	// stopGrace is how long tries may run on once the courier is to stop, which holds up a handover. The next one repeats the rest.
	stopGrace = time.Second
	// maxSleep bounds the error from a clock that is set.
	maxSleep = time.Minute
)

// CourierOptions configure a Courier.
type CourierOptions struct {
	Store  *Store
	Router invoke.Router
	// Namespaces has all that exist, be they tenants or not.
	Namespaces interface{ All() []*corev1.Namespace }
	Metrics    prometheus.Registerer
	Log        *slog.Logger
}

// Courier delivers the calls, and deletes those whose time is up. It is a part of each tenant.
//
// It follows the stream, and keeps only the id and time of each call that waits. It takes one that is
// running for its predecessor's, and tries it again. If that still lives, its swap of the outcome fails.
type Courier struct {
	CourierOptions
	// tenants holds a tenant.Tenant for each UID.
	tenants        sync.Map
	starts, tidies *work.Queue[types.UID]
	tries          sync.WaitGroup
	// working ends stopGrace after Run's context.
	working context.Context

	mu sync.Mutex
	// backlogs has the tenants that have any record.
	backlogs map[types.UID]*backlog

	outcomes *prometheus.CounterVec
	waiting  prometheus.Gauge
}

// NewCourier returns one that does nothing before Run.
func NewCourier(opts CourierOptions) *Courier {
	c := &Courier{CourierOptions: opts, backlogs: map[types.UID]*backlog{}}
	c.starts = work.NewQueue(work.Options{Workers: 1, Log: opts.Log}, c.start)
	c.tidies = work.NewQueue(work.Options{Workers: 4, Log: opts.Log}, c.tidy)
	c.outcomes = promauto.With(opts.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "tenon_async_tries_total", Help: "Deliveries of stored calls, by result: done, failed, dead (the last failure), or put_off (Tenon's own doing).",
	}, []string{"result"})
	c.waiting = promauto.With(opts.Metrics).NewGauge(prometheus.GaugeOpts{Name: "tenon_async_waiting", Help: "Stored calls that wait or run, as the leader knows them."})
	return c
}

// Add starts delivering t's calls, or follows a change of its plan or standing.
func (c *Courier) Add(_ context.Context, t tenant.Tenant) error {
	if old, _ := c.tenants.Swap(t.UID, t); old != t {
		c.reconsider(t.UID)
	}
	return nil
}

// Remove stops that. The calls stay for as long as the namespace does.
func (c *Courier) Remove(_ context.Context, t tenant.Tenant) error {
	c.tenants.Delete(t.UID)
	c.reconsider(t.UID)
	return nil
}

func (c *Courier) reconsider(uid types.UID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.backlogs[uid] != nil {
		c.starts.Add(uid)
		c.tidies.Add(uid)
	}
}

// tenantOf returns, for a namespace that is no tenant, one that has only the UID.
func (c *Courier) tenantOf(uid types.UID) (t tenant.Tenant, served bool) {
	found, _ := c.tenants.Load(uid)
	t, served = found.(tenant.Tenant)
	t.UID = uid
	return t, served
}

// Run works until ctx ends. The tenants that exist must have been added.
func (c *Courier) Run(ctx context.Context) {
	var stop context.CancelFunc
	c.working, stop = context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	var loops sync.WaitGroup
	for _, loop := range []func(context.Context){c.starts.Run, c.tidies.Run, c.follow, c.sweep} {
		loops.Go(func() { loop(ctx) })
	}
	loops.Wait()
	defer time.AfterFunc(stopGrace, stop).Stop()
	c.tries.Wait()
}

// follow reads every record, from the first on.
func (c *Courier) follow(ctx context.Context) {
	var bell <-chan struct{}
	for from := uint64(1); ctx.Err() == nil; {
		if bell == nil {
			if ring, stop, err := c.Store.stream.Watch(ctx, allCalls); err == nil {
				bell = ring
				defer stop()
			}
		}
		began, size := time.Now(), 0
		page, err := c.Store.stream.ReadAll(ctx, from)
		if err != nil && ctx.Err() == nil {
			c.Store.warnings.Do(func() { c.Log.Warn("the storage of calls is away", "error", err) })
		}
		pause, wake := min(readRest*time.Since(began), longestReadRest), (<-chan struct{})(nil)
		for _, message := range page {
			from, size = message.Sequence+1, size+len(message.Data)
			c.read(message)
		}
		if len(page) == 0 {
			pause, wake = pollPause, bell
		} else if size >= partSize/2 { // so there is likely more
			continue
		}
		select {
		case <-wake:
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

func (c *Courier) read(message stream.Message) {
	if _, isPart := parsePartSet(message.Subject); isPart {
		return
	}
	if call, err := decode(message); err != nil {
		c.Log.Warn("a stored call is not delivered", "subject", message.Subject, "error", err)
	} else {
		c.note(call)
	}
}

// note takes in a version of a record, which may be an old one.
func (c *Courier) note(call *Call) {
	uid := call.Tenant
	t, _ := c.tenantOf(uid)
	limits := c.Store.Limits(t)
	c.mu.Lock()
	defer c.mu.Unlock()
	b := c.backlogs[uid]
	if b == nil {
		b = newBacklog()
		c.backlogs[uid] = b
		c.tidies.AddAfter(uid, firstTidy)
	}
	before := len(b.jobs)
	b.note(call)
	c.waiting.Add(float64(len(b.jobs) - before))
	switch {
	case call.State.pending():
		c.starts.Add(uid)
	case call.State == Dead:
		c.tidies.AddAfter(uid, time.Until(call.stored.time().Add(limits.DeadRetention)))
	default:
		wait := time.Until(call.stored.time().Add(limits.Retention))
		if b.ended = b.ended.plus(load{1, call.stored.size}); !b.ended.within(load{limits.Results / tidySteps, limits.Size / tidySteps}) {
			b.ended, wait = load{}, 0
		}
		c.tidies.AddAfter(uid, wait)
	}
}

// start begins as many of a tenant's tries as are due and may run.
func (c *Courier) start(_ context.Context, uid types.UID) error {
	t, served := c.tenantOf(uid)
	if !served || t.Suspended || t.Capped != "" { // Add comes again when that changes
		return nil
	}
	atOnce := int(c.Store.Limits(t).AtOnce)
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
			call, held := c.try(c.working, t, j.id)
			c.mu.Lock()
			defer c.mu.Unlock()
			before := len(b.jobs)
			b.putBack(j, call, held, time.Now())
			c.waiting.Add(float64(len(b.jobs) - before))
			c.starts.Add(uid)
		})
	}
	return nil
}
