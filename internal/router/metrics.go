package router

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tenon-faas/tenon/internal/record/telemetry"
)

// None of these names a tenant, and a status is counted by its class unless Tenon
// gives it a meaning, so a function cannot add series.
type metrics struct {
	inFlight atomic.Int64
	duration prometheus.Histogram
	byStatus map[int]prometheus.Counter
	byClass  [6]prometheus.Counter
}

func newMetrics(reg prometheus.Registerer) *metrics {
	with := promauto.With(reg)
	m := &metrics{
		duration: with.NewHistogram(prometheus.HistogramOpts{
			Name: "tenon_call_duration_seconds", Help: "Time from a call's routing to the end of its answer.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 2, 20),
		}),
		byStatus: map[int]prometheus.Counter{},
	}
	for _, name := range []string{"tenon_calls_in_flight", "http_requests_in_flight"} {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: "Calls that are waiting or running."}, func() float64 { return float64(m.inFlight.Load()) })
	}
	calls := with.NewCounterVec(prometheus.CounterOpts{Name: "tenon_calls_total", Help: "Calls that matched a route, by status."}, []string{"code"})
	for _, status := range []int{413, 429, statusCallerGone, 503, 504} {
		m.byStatus[status] = calls.WithLabelValues(fmt.Sprint(status))
	}
	for class := 1; class < len(m.byClass); class++ {
		m.byClass[class] = calls.WithLabelValues(fmt.Sprintf("%dxx", class))
	}
	return m
}

func (m *metrics) observe(status int, took time.Duration) {
	m.inFlight.Add(-1)
	m.duration.Observe(took.Seconds())
	counter, ok := m.byStatus[status]
	if !ok {
		counter = m.byClass[min(max(status/100, 1), 5)]
	}
	counter.Inc()
}

func (r *Router) series(yield func(string, *telemetry.TenantCalls) bool) {
	for t := range r.tenants.All() {
		if !yield(t.name, &t.series) {
			return
		}
	}
}

func (c *call) labels() telemetry.Call {
	labels := telemetry.Call{Function: c.function, Method: c.in.Method, Status: c.status}
	if c.route != nil {
		labels.Path = c.route.Pattern.String()
	}
	return labels
}

// observe counts a call that has ended.
func (c *call) observe(began, now time.Time) {
	c.router.metrics.observe(c.status, now.Sub(began))
	c.trace.End(c.status, c.requestID, now)
	labels, answered := c.labels(), c.answeredAt
	switch {
	case c.tenant == nil:
		return
	case !answered.IsZero():
		labels.Function = c.lease.Function().Name // which, unlike the caller's word for it, is no part of a request
	case c.route != nil:
		answered = now
	default:
		fn := c.router.opts.Cluster.Functions.Get(c.namespace, c.function)
		if fn == nil {
			return
		}
		labels.Function, answered = fn.Name, now
	}
	c.router.calls.Observe(&c.tenant.series, labels, began, answered, now)
}
