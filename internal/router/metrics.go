package router

import (
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// No metric names a tenant, and a status is counted by its class unless Tenon
// gives it a meaning, so a function cannot add series.
type metrics struct {
	inFlight prometheus.Gauge
	duration prometheus.Histogram
	byStatus map[int]prometheus.Counter
	byClass  [6]prometheus.Counter
}

func newMetrics(reg prometheus.Registerer) *metrics {
	with := promauto.With(reg)
	m := &metrics{
		inFlight: with.NewGauge(prometheus.GaugeOpts{Name: "tenon_calls_in_flight", Help: "Calls that are waiting or running."}),
		duration: with.NewHistogram(prometheus.HistogramOpts{
			Name: "tenon_call_duration_seconds", Help: "Time from a call's routing to the end of its answer.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 2, 20),
		}),
		byStatus: map[int]prometheus.Counter{},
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
	m.inFlight.Dec()
	m.duration.Observe(took.Seconds())
	counter, ok := m.byStatus[status]
	if !ok {
		counter = m.byClass[min(max(status/100, 1), 5)]
	}
	counter.Inc()
}
