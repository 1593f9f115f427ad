package tenant

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// OnboardingMetric is the name of the histogram of the time from a label to an active tenant.
const OnboardingMetric = "tenon_tenant_onboarding_seconds"

type metrics struct {
	events     *prometheus.CounterVec
	onboarding prometheus.Histogram
	tenants    *prometheus.Desc
	registry   *Registry
}

func newMetrics(reg prometheus.Registerer, r *Registry) *metrics {
	m := &metrics{
		events: promauto.With(reg).NewCounterVec(prometheus.CounterOpts{
			Name: "tenon_tenant_lifecycle_events_total", Help: "Times that a tenant entered a phase.",
		}, []string{"phase"}),
		onboarding: promauto.With(reg).NewHistogram(prometheus.HistogramOpts{
			Name: OnboardingMetric, Help: "Time from seeing a namespace's label to publishing the phase active.",
			Buckets: prometheus.ExponentialBuckets(0.001, 2, 16),
		}),
		tenants: prometheus.NewDesc(
			"tenon_tenants", "Tenants, by phase and source.", []string{"phase", "source"}, nil),
		registry: r,
	}
	for _, phase := range Phases() {
		m.events.WithLabelValues(string(phase))
	}
	reg.MustRegister(m)
	return m
}

func (m *metrics) entered(phase Phase) { m.events.WithLabelValues(string(phase)).Inc() }

func (m *metrics) observeOnboarding(rec *record, start time.Time) {
	if rec.status.Phase == Active {
		m.onboarding.Observe(time.Since(start).Seconds())
	}
}

func (m *metrics) Describe(out chan<- *prometheus.Desc) { out <- m.tenants }

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	type key struct {
		phase  Phase
		source Source
	}
	counts := map[key]float64{}
	for _, s := range m.registry.List() {
		counts[key{s.Phase, s.Source}]++
	}
	for _, phase := range Phases() {
		for _, source := range []Source{SourceWatcher, SourceEnv} {
			count := counts[key{phase, source}]
			out <- prometheus.MustNewConstMetric(m.tenants, prometheus.GaugeValue, count, string(phase), string(source))
		}
	}
}
