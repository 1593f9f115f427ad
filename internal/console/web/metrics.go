package web

import (
	"time"

	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/internal/record/usage"
)

// measured is a function's metrics in a window.
type measured struct {
	api.Metrics
	window window
}

// metricsPanel is the data of a function's charts.
type metricsPanel struct {
	measured
	// Usage is what has been billed in the same window. It lacks the calls that never reached an instance.
	Usage                 series
	Problem, UsageProblem error
}

// readMetrics reads the range that the address asks for. path is the function's path in the API.
func readMetrics(v *visit, path string, f api.Summary) (m metricsPanel) {
	m.window = windowNamed(v.URL.Query().Get("range"))
	m.Metrics, m.Problem = get[api.Metrics](v, path+"/metrics?range="+m.window.Name)
	query := m.window.query()
	query.Set("function", f.Name)
	// Usage is kept by name, so what came before the function was made is an earlier function's.
	if f.CreatedAt.After(m.window.start) {
		query.Set("from", f.CreatedAt.Format(time.RFC3339))
	}
	report, err := get[usage.Report](v, "/usage?"+query.Encode())
	m.Usage = m.window.series(report.Rows, f.Name)
	m.UsageProblem = err
	return m
}

// Windows returns the ranges to choose from.
func (metricsPanel) Windows() []window { return windows() }

// Charts returns those of the calls, the errors and each percentile of the duration.
func (m measured) Charts() []chart {
	return []chart{
		m.Calls(),
		m.chart("Errors", "errors", whole, func(c api.CallCounts) float64 { return float64(c.Errors) }),
		m.chart("Cold starts", "calls", whole, func(c api.CallCounts) float64 { return float64(c.ColdStarts) }),
		m.chart("Duration, median", "latency", percentile, func(c api.CallCounts) float64 { return c.P50MS }),
		m.chart("Duration, p95", "latency", percentile, func(c api.CallCounts) float64 { return c.P95MS }),
		m.chart("Duration, p99", "latency", percentile, func(c api.CallCounts) float64 { return c.P99MS }),
	}
}

// Calls returns the chart of all calls.
func (m measured) Calls() chart {
	return m.chart("Calls", "calls", whole, func(c api.CallCounts) float64 { return float64(c.Calls) })
}

// ErrorRate returns the share of the calls that have failed, whoever was at fault.
func (m measured) ErrorRate() string { return share(m.Total.Errors, m.Total.Calls) }

func (m measured) chart(title, class string, format func(float64) string, value func(api.CallCounts) float64) chart {
	if len(m.Periods) == 0 {
		return chart{Title: title, Class: class, Summary: "–"}
	}
	values := make([]float64, len(m.Periods))
	for i, period := range m.Periods {
		values[i] = value(period.CallCounts)
	}
	label := func(i int) string { return m.Periods[i].Start.UTC().Format(m.window.layout) }
	c := newChart(title, class, values, label, format)
	c.Summary = format(value(m.Total))
	c.Last += " UTC"
	return c
}

// percentile formats a percentile of the duration, which is 0 where there was no call.
func percentile(ms float64) string {
	if ms == 0 {
		return "–"
	}
	return milliseconds(ms)
}
