package usage

import (
	"context"
	"crypto/rand"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"github.com/tenon-faas/tenon/internal/base/datadir"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

const (
	flushPeriod = time.Second
	// lastRetry is the wait between attempts while a meter stops.
	lastRetry = 100 * time.Millisecond
	// While storage is down, a meter that holds coarseEntries entries counts by the hour instead of by the minute. A
	// meter that holds maxEntries creates no more, and drops the calls that would need one.
	coarseEntries, maxEntries = 100_000, 200_000
)

// Plans gives the current plans.
type Plans interface{ All() plan.Set }

// MeterOptions are the settings and dependencies of a [Meter].
type MeterOptions struct {
	Streams *stream.Conn
	Plans   Plans
	// FlushTimeout is how long the meter tries to store the last calls when it stops.
	FlushTimeout time.Duration
	Metrics      prometheus.Registerer
	Log          *slog.Logger
}

type appender interface {
	Append(ctx context.Context, subject, id string, data []byte) (uint64, error)
}

// Meter counts one router's calls, and in `tenon serve` the instances' CPU time, and stores them every second.
type Meter struct {
	opts    MeterOptions
	journal appender
	// tenants maps the UID of each tenant that has been called lately to its *tenantCounters.
	tenants sync.Map
	entries atomic.Int64
	names   dailyNames

	// id identifies this process. With number, it identifies a batch, however often that batch is
	// sent. Only Run uses number and unsent.
	id     string
	number uint64
	unsent []batch

	waiting  prometheus.Gauge
	dropped  prometheus.Counter
	warnings rate.Sometimes
}

type batch struct {
	shard, id string
	data      []byte
	calls     int64
}

// tenantCounters holds one tenant's counts that have not been put in a batch yet.
type tenantCounters struct {
	owner
	mu sync.Mutex // guards open, and the tenant's nameSet
	// open is nil once the counters have been removed from the meter.
	open map[liveBucket]*Counts
}

// liveBucket is a bucket that is quick to compare. A plan is immutable, so its address stands for its prices.
type liveBucket struct {
	function, planName string
	plan               *plan.Plan
	start              int64
}

// NewMeter returns a meter, which stores nothing until Run is called.
func NewMeter(opts MeterOptions) *Meter {
	with := promauto.With(opts.Metrics)
	return &Meter{
		opts:     opts,
		journal:  openStore(opts.Streams, DefaultLimits()).journal,
		id:       rand.Text()[:16],
		warnings: rate.Sometimes{Interval: time.Minute},
		waiting: with.NewGauge(prometheus.GaugeOpts{
			Name: "tenon_usage_waiting",
			Help: "1 while the router holds usage that it has failed to store.",
		}),
		dropped: with.NewCounter(prometheus.CounterOpts{
			Name: "tenon_usage_dropped_calls_total",
			Help: "Calls that were not counted, since storage was away and the buffer full.",
		}),
	}
}

// Record counts a call. It takes one lock, the tenant's own.
func (m *Meter) Record(call Call) {
	m.record(owner{call.Tenant, call.TenantUID}, m.bucketOf(call.Function, call.Plan, call.End), call.counts())
}

// RecordCPU counts an instance's CPU time. It takes one lock, the tenant's own.
func (m *Meter) RecordCPU(cpu CPU) {
	counts := Counts{CPUMicroseconds: max(cpu.Used.Microseconds(), 0)}
	m.record(owner{cpu.Tenant, cpu.TenantUID}, m.bucketOf(cpu.Function, cpu.Plan, cpu.End), counts)
}

func (m *Meter) bucketOf(function, planName string, end time.Time) liveBucket {
	return liveBucket{function, planName, m.opts.Plans.All()[planName], Minute.start(end.Unix())}
}

func (m *Meter) record(o owner, at liveBucket, counts Counts) {
	for {
		found, ok := m.tenants.Load(o.UID)
		if !ok {
			found, _ = m.tenants.LoadOrStore(o.UID, &tenantCounters{owner: o, open: map[liveBucket]*Counts{}})
		}
		if m.add(found.(*tenantCounters), at, counts) {
			return
		}
	}
}

// add adds counts to a tenant's counters. It reports false if those have just been removed from
// the meter, in which case the caller must look them up again.
func (m *Meter) add(a *tenantCounters, at liveBucket, counts Counts) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.open == nil {
		return false
	}
	sum := a.open[at]
	if sum == nil {
		at.function = m.names.storedNameLocked(a.UID, at.function, at.plan)
		sum = a.open[at]
	}
	if sum == nil && m.entries.Load() >= coarseEntries {
		at.start = Hour.start(at.start)
		sum = a.open[at]
	}
	if sum == nil {
		if m.entries.Load() >= maxEntries {
			m.dropped.Add(float64(counts.Calls))
			return true
		}
		sum = &Counts{}
		a.open[at] = sum
		m.entries.Add(1)
	}
	sum.Add(counts)
	return true
}

// Run stores what is counted until ctx ends, and then the rest.
func (m *Meter) Run(ctx context.Context) {
	for lifecycle.Sleep(ctx, flushPeriod) {
		m.names.advance(time.Now().Unix())
		if err := m.flush(ctx); err == nil {
			m.waiting.Set(0)
		} else if ctx.Err() == nil {
			m.waiting.Set(1)
			m.warnings.Do(func() { m.opts.Log.Warn("the storage of usage is away; counting in memory", "error", err) })
		}
	}
	// These counts are lost unless they are stored now, so a full disk must not refuse them.
	last, cancel := context.WithTimeout(datadir.WithReserve(context.WithoutCancel(ctx)), m.opts.FlushTimeout)
	defer cancel()
	for err := m.flush(last); err != nil; err = m.flush(last) {
		if !lifecycle.Sleep(last, lastRetry) {
			m.makeBatches()
			var calls int64
			for _, b := range m.unsent {
				calls += b.calls
			}
			m.opts.Log.Warn("stopping with usage that could not be stored", "calls", calls, "error", err)
			return
		}
	}
}

// flush stores all counts. It makes new batches only once the old batches are stored. Until then
// calls add up in the counters, which takes less memory.
func (m *Meter) flush(ctx context.Context) error {
	if err := m.send(ctx); err != nil {
		return err
	}
	m.makeBatches()
	return m.send(ctx)
}

func (m *Meter) send(ctx context.Context) error {
	for ; len(m.unsent) > 0; m.unsent = m.unsent[1:] {
		b := m.unsent[0]
		if _, err := m.journal.Append(ctx, b.shard, b.id, b.data); err != nil {
			return err
		}
	}
	m.unsent = nil
	return nil
}

// makeBatches moves all counts into new unsent batches.
func (m *Meter) makeBatches() {
	all := tally{}
	m.tenants.Range(func(_, a any) bool {
		m.drain(a.(*tenantCounters), all)
		return true
	})
	for shard, part := range all.split(func(k key) string { return shardOf(k.Tenant) }) {
		for keys := range slices.Chunk(part.keys(), pageEntries) {
			m.number++
			b := batch{
				shard: shard,
				id:    m.id + "-" + strconv.FormatUint(m.number, 10),
				data:  part.encode(header{Router: m.id, Number: m.number}, keys),
			}
			for _, k := range keys {
				b.calls += part[k].Calls
			}
			m.unsent = append(m.unsent, b)
		}
	}
}

// drain moves a tenant's counts into a tally. It keeps each entry for as long as it is in use, so that a
// warm call allocates nothing, and removes the counters of a tenant that has gone idle.
func (m *Meter) drain(a *tenantCounters, into tally) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for at, counts := range a.open {
		if *counts == (Counts{}) {
			delete(a.open, at)
			m.entries.Add(-1)
			continue
		}
		into.add(key{a.owner, bucket{at.function, at.start, pricingOf(at.planName, at.plan)}}, *counts)
		*counts = Counts{}
	}
	if len(a.open) == 0 {
		a.open = nil
		m.tenants.Delete(a.UID)
	}
}
