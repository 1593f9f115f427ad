package executor

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/record/telemetry"
)

// Where a cold start's instance is from.
const fromPool, fromStandby, fromNew = "pool", "standby", "new"

// None of these names a tenant or a function, so their number is fixed.
type metrics struct {
	instances, pooled        prometheus.Gauge
	queue                    *lease.Metrics
	coldStarts               *prometheus.HistogramVec
	coldStartErrors, crashes prometheus.Counter
}

func newMetrics(reg prometheus.Registerer) *metrics {
	with, buckets := promauto.With(reg), prometheus.ExponentialBuckets(0.001, 2, 18)
	m := &metrics{
		instances: with.NewGauge(prometheus.GaugeOpts{Name: "tenon_instances", Help: "Instances, pooled ones too."}),
		pooled:    with.NewGauge(prometheus.GaugeOpts{Name: "tenon_pooled_instances", Help: "Instances that wait in a pool."}),
		queue:     lease.NewMetrics(reg),
		coldStarts: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "tenon_cold_start_seconds", Help: "Time to load a function into an instance, from its tenant's pool, from the standby pool, or a new one.", Buckets: buckets,
		}, []string{"instance_from"}),
		coldStartErrors: with.NewCounter(prometheus.CounterOpts{Name: "tenon_cold_start_errors_total", Help: "Cold starts that failed."}),
		crashes:         with.NewCounter(prometheus.CounterOpts{Name: "tenon_instance_crashes_total", Help: "Loaded instances that ended by themselves."}),
	}
	for _, from := range []string{fromPool, fromStandby, fromNew} {
		m.coldStarts.WithLabelValues(from)
	}
	return m
}

func (e *Executor) series(yield func(string, *telemetry.TenantStarts) bool) {
	for t := range e.tenants.All() {
		if !yield(t.tenant.Name, t.series) {
			return
		}
	}
}
