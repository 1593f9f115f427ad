package standby

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	ready, target    *prometheus.GaugeVec
	claims, failures *prometheus.CounterVec
}

// series are those of one runtime.
type series struct {
	ready, target                   prometheus.Gauge
	hits, misses, limited, failures prometheus.Counter
}

func newMetrics(reg prometheus.Registerer) *metrics {
	with, runtime := promauto.With(reg), []string{"runtime"}
	return &metrics{
		ready:  with.NewGaugeVec(prometheus.GaugeOpts{Name: "tenon_standby_instances", Help: "Standby instances that are ready, and belong to no tenant yet."}, runtime),
		target: with.NewGaugeVec(prometheus.GaugeOpts{Name: "tenon_standby_target_instances", Help: "How many there should be, by recent demand."}, runtime),
		claims: with.NewCounterVec(prometheus.CounterOpts{
			Name: "tenon_standby_claims_total", Help: "Cold starts that got a standby instance (hit), found none (miss), or were over their tenant's share (limited).",
		}, []string{"runtime", "result"}),
		failures: with.NewCounterVec(prometheus.CounterOpts{Name: "tenon_standby_failures_total", Help: "Standby instances that did not start, or ended soon after."}, runtime),
	}
}

func (m *metrics) of(runtime string) *series {
	return &series{
		ready: m.ready.WithLabelValues(runtime), target: m.target.WithLabelValues(runtime), failures: m.failures.WithLabelValues(runtime),
		hits: m.claims.WithLabelValues(runtime, "hit"), misses: m.claims.WithLabelValues(runtime, "miss"), limited: m.claims.WithLabelValues(runtime, "limited"),
	}
}
