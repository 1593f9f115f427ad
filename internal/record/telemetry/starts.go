package telemetry

import (
	"iter"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// TenantStarts holds one tenant's series, by function. The zero value is empty.
type TenantStarts = table[string, startCounts]

type startCounts struct {
	started, failed uint64
	ran             summary
}

// Starts is the Prometheus collector of an executor's metrics of cold starts and instances.
type Starts struct {
	tenants iter.Seq2[string, *TenantStarts]
	budget  budget

	started, failed, ran *prometheus.Desc
}

// NewStarts returns a collector that keeps about maxSeries functions at most. With 0, it keeps none.
func NewStarts(maxSeries int, tenants iter.Seq2[string, *TenantStarts]) *Starts {
	labels := []string{"function_name", "function_namespace"}
	return &Starts{
		tenants: tenants, budget: budget{maxSeries: int64(maxSeries)},
		started: prometheus.NewDesc("fission_function_cold_starts_total", "Instances that a function was loaded into.",
			labels, nil),
		failed: prometheus.NewDesc("fission_function_cold_start_errors_total",
			"Cold starts of a function that failed.", labels, nil),
		ran: prometheus.NewDesc("fission_function_running_seconds", "Time from an instance's loading to its last use.",
			labels, nil),
	}
}

// Started counts a cold start that succeeded.
func (s *Starts) Started(t *TenantStarts, function string) {
	s.count(t, function, func(c *startCounts) { c.started++ })
}

// Failed counts a cold start that failed.
func (s *Starts) Failed(t *TenantStarts, function string) {
	s.count(t, function, func(c *startCounts) { c.failed++ })
}

// Retired notes for how long an instance was in use.
func (s *Starts) Retired(t *TenantStarts, function string, ran time.Duration) {
	s.count(t, function, func(c *startCounts) { c.ran.observe(ran, time.Now()) })
}

func (s *Starts) count(t *TenantStarts, function string, change func(*startCounts)) {
	if s.budget.maxSeries > 0 {
		t.mu.Lock()
		defer t.mu.Unlock()
		change(t.valueLocked(function, other, &s.budget, time.Now()))
	}
}

// Describe implements [prometheus.Collector].
func (s *Starts) Describe(to chan<- *prometheus.Desc) {
	to <- s.started
	to <- s.failed
	to <- s.ran
}

// Collect implements [prometheus.Collector].
func (s *Starts) Collect(to chan<- prometheus.Metric) {
	all := map[[2]string]startCounts{}
	now := time.Now()
	scrape(s.tenants, &s.budget, now, func(namespace, function string, c *startCounts) {
		all[[2]string{function, namespace}] = startCounts{c.started, c.failed, c.ran.snapshot(now)}
	})
	for labels, c := range all {
		to <- prometheus.MustNewConstMetric(s.started, prometheus.CounterValue, float64(c.started), labels[:]...)
		to <- prometheus.MustNewConstMetric(s.failed, prometheus.CounterValue, float64(c.failed), labels[:]...)
		if c.ran.count > 0 {
			to <- c.ran.metric(s.ran, labels[:]...)
		}
	}
}
