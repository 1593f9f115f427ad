package standby

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	ready, target      *prometheus.GaugeVec
	requests, failures *prometheus.CounterVec
}

// series holds the metrics of one runtime.
type series struct {
	ready, target                   prometheus.Gauge
	hits, misses, limited, failures prometheus.Counter
}

func newMetrics(reg prometheus.Registerer) *metrics {
	with := promauto.With(reg)
	return &metrics{
		ready: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "tenon_standby_instances", Help: "Standby instances that are ready, and belong to no tenant yet.",
		}, []string{"runtime"}),
		target: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "tenon_standby_target_instances", Help: "How many there should be, by recent demand.",
		}, []string{"runtime"}),
		requests: with.NewCounterVec(prometheus.CounterOpts{
			Name: "tenon_standby_claims_total",
			Help: "Cold starts that got a standby instance (hit), found none (miss), " +
				"or were over their tenant's share (limited).",
		}, []string{"runtime", "result"}),
		failures: with.NewCounterVec(prometheus.CounterOpts{
			Name: "tenon_standby_failures_total", Help: "Standby instances that did not start, or ended soon after.",
		}, []string{"runtime"}),
	}
}

func (m *metrics) of(runtime string) *series {
	return &series{
		ready:    m.ready.WithLabelValues(runtime),
		target:   m.target.WithLabelValues(runtime),
		hits:     m.requests.WithLabelValues(runtime, "hit"),
		misses:   m.requests.WithLabelValues(runtime, "miss"),
		limited:  m.requests.WithLabelValues(runtime, "limited"),
		failures: m.failures.WithLabelValues(runtime),
	}
}
