package executor

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/record/telemetry"
)

// metrics name no tenant and no function, so the number of their series is fixed.
type metrics struct {
	instances, pooled        prometheus.Gauge
	paused                   prometheus.Gauge
	queue                    *lease.Metrics
	coldStarts               *prometheus.HistogramVec
	coldStartErrors, crashes prometheus.Counter
}

func newMetrics(reg prometheus.Registerer) *metrics {
	with := promauto.With(reg)
	m := &metrics{
		instances: with.NewGauge(prometheus.GaugeOpts{Name: "tenon_instances", Help: "Instances, pooled ones too."}),
		pooled: with.NewGauge(prometheus.GaugeOpts{
			Name: "tenon_pooled_instances", Help: "Instances that wait in a pool.",
		}),
		paused: with.NewGauge(prometheus.GaugeOpts{
			Name: "tenon_paused_instances", Help: "Idle instances that are paused.",
		}),
		queue: lease.NewMetrics(reg),
		coldStarts: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "tenon_cold_start_seconds",
			Help: "Time to load a function into an instance, " +
				"from its tenant's pool, from the standby pool, from a worker, or a new one.",
			Buckets: prometheus.ExponentialBuckets(0.001, 2, 18),
		}, []string{"instance_from"}),
		coldStartErrors: with.NewCounter(prometheus.CounterOpts{
			Name: "tenon_cold_start_errors_total", Help: "Cold starts that failed.",
		}),
		crashes: with.NewCounter(prometheus.CounterOpts{
			Name: "tenon_instance_crashes_total", Help: "Loaded instances that ended by themselves.",
		}),
	}
	for _, s := range []source{&pool{}, standbySource{}, freshSource{}} {
		m.coldStarts.WithLabelValues(s.name()) // so that the series exists before its first cold start
	}
	return m
}

// registerRoomMetrics adds the gauges that show how near local instances are to filling the machine.
func (e *Executor) registerRoomMetrics() {
	gauge := func(name, help string, value func() int64) {
		opts := prometheus.GaugeOpts{Name: name, Help: help}
		promauto.With(e.opts.Metrics).NewGaugeFunc(opts, func() float64 { return float64(value()) })
	}
	gauge("tenon_instances_limit", "The most instances that there may be, whatever their memory.",
		func() int64 { return int64(e.opts.MaxInstances) })
	gauge("tenon_instances_memory_bytes", "Memory that instances hold, with an estimate for each start.",
		func() int64 { return e.ledger.MemoryUse().Used })
	gauge("tenon_instances_headroom_bytes", "Memory that instances may still take before idle ones are evicted.",
		func() int64 { return e.ledger.MemoryUse().Headroom })
}

// tenantSeries yields each tenant's name, with its series in the metrics that name functions.
func (e *Executor) tenantSeries(yield func(string, *telemetry.TenantStarts) bool) {
	for t := range e.tenants.All() {
		if !yield(t.name, t.series) {
			return
		}
	}
}
