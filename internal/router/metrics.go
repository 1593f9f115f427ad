package router

import (
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tenon-faas/tenon/internal/record/telemetry"
)

// metrics are the router's totals over all tenants. A status has its own series only if Tenon gives it a meaning, and
// is otherwise counted by its class, so no function can add series.
type metrics struct {
	inFlight atomic.Int64
	duration prometheus.Histogram
	byStatus map[int]prometheus.Counter
	// byClass is indexed by the first digit of a status.
	byClass [6]prometheus.Counter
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
	inFlight := func() float64 { return float64(m.inFlight.Load()) }
	for _, name := range []string{"tenon_calls_in_flight", "http_requests_in_flight"} {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: "Calls that are waiting or running."}, inFlight)
	}
	calls := with.NewCounterVec(prometheus.CounterOpts{
		Name: "tenon_calls_total", Help: "Calls that matched a route, by status.",
	}, []string{"code"})
	for _, status := range []int{413, 429, statusCallerGone, 503, 504} {
		m.byStatus[status] = calls.WithLabelValues(strconv.Itoa(status))
	}
	for class := 1; class < len(m.byClass); class++ {
		m.byClass[class] = calls.WithLabelValues(fmt.Sprintf("%dxx", class))
	}
	return m
}

func (m *metrics) callEnded(status int, took time.Duration) {
	m.inFlight.Add(-1)
	m.duration.Observe(took.Seconds())
	counter, ok := m.byStatus[status]
	if !ok {
		counter = m.byClass[min(max(status/100, 1), 5)]
	}
	counter.Inc()
}

func (c *call) labels() telemetry.Call {
	labels := telemetry.Call{Function: c.function, Method: c.in.Method, Status: c.status}
	if c.route != nil {
		labels.Path = c.route.Pattern.String()
	}
	return labels
}

// observe records a call that has ended in the metrics and in its trace.
func (c *call) observe(began, now time.Time) {
	c.router.metrics.callEnded(c.status, now.Sub(began))
	c.trace.End(c.status, c.id(), now)
	if c.tenant == nil {
		return
	}
	// In a call by name, c.function is a slice of the request's path, which a label must not keep in memory. It may
	// also name no function. So the label is taken from the Function object.
	labels := c.labels()
	answeredAt := now
	switch {
	case !c.answeredAt.IsZero():
		labels.Function = c.lease.Function().Name
		answeredAt = c.answeredAt
	case c.route == nil:
		fn := c.router.opts.Cluster.Functions.Get(c.namespace, c.function)
		if fn == nil {
			return
		}
		labels.Function = fn.Name
	}
	c.router.functionMetrics.Observe(&c.tenant.series, labels, began, answeredAt, now)
}
