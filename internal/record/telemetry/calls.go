package telemetry

import (
	"cmp"
	"iter"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	maxPathLabel = 200
	// byName is the path label of calls that address a function by name, in the metrics that have no function label.
	byName = "/fission-function"
)

// Call holds the labels that identify one series of calls within a tenant.
type Call struct {
	Function string
	// Path is the route's pattern, and blank for a call by name.
	Path, Method string
	Status       int
}

// TenantCalls holds one tenant's series. The zero value is empty.
type TenantCalls = table[Call, callTimes]

type callTimes struct {
	toHeaders summary
	// whole is the total time to the end of the responses, in seconds.
	whole float64
}

// Calls is the Prometheus collector of a router's metrics of calls.
type Calls struct {
	tenants iter.Seq2[string, *TenantCalls]
	budget  budget

	calls, errors, overhead, requests, duration *prometheus.Desc
}

// NewCalls returns a collector that keeps about maxSeries sets of labels at most. With 0, it keeps none.
func NewCalls(maxSeries int, tenants iter.Seq2[string, *TenantCalls]) *Calls {
	labels := []string{"function_namespace", "function_name", "path", "method", "code"}
	return &Calls{
		tenants: tenants, budget: budget{maxSeries: int64(maxSeries)},
		calls: prometheus.NewDesc("fission_function_calls_total", "Calls of a function.", labels, nil),
		errors: prometheus.NewDesc("fission_function_errors_total", "Calls that ended with a status of 400 or more.",
			labels, nil),
		overhead: prometheus.NewDesc("fission_function_overhead_seconds",
			"Time from a call's routing to the headers of its answer.", labels, nil),
		requests: prometheus.NewDesc("http_requests_total", "Calls of all functions, by route.",
			[]string{"path", "method", "code"}, nil),
		duration: prometheus.NewDesc("http_requests_duration_seconds",
			"Time from a call's routing to the end of its answer.", []string{"path", "method"}, nil),
	}
}

// Observe counts a call that has just ended. It takes only the tenant's own lock.
func (c *Calls) Observe(t *TenantCalls, call Call, began, answered, now time.Time) {
	if c.budget.maxSeries == 0 {
		return
	}
	call.Method = knownMethod(call.Method)
	if len(call.Path) > maxPathLabel {
		call.Path = strings.ToValidUTF8(call.Path[:maxPathLabel], "")
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	times := t.valueLocked(call, Call{Function: other, Path: other, Status: call.Status / 100 * 100}, &c.budget, now)
	times.toHeaders.observe(answered.Sub(began), now)
	times.whole += now.Sub(began).Seconds()
}

// knownMethod returns the method's label, which is "(other)" for a method that is not standard. It
// returns a constant, so that a label does not keep the whole request line in memory.
func knownMethod(method string) string {
	for _, known := range [...]string{
		http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete, http.MethodPatch,
		http.MethodHead, http.MethodOptions, http.MethodConnect, http.MethodTrace,
	} {
		if method == known {
			return known
		}
	}
	return other
}

// Describe implements [prometheus.Collector].
func (c *Calls) Describe(to chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{c.calls, c.errors, c.overhead, c.requests, c.duration} {
		to <- desc
	}
}

// Collect implements [prometheus.Collector].
func (c *Calls) Collect(to chan<- prometheus.Metric) {
	type series struct {
		namespace string
		Call
		callTimes
	}
	var all []series
	now := time.Now()
	scrape(c.tenants, &c.budget, now, func(namespace string, call Call, times *callTimes) {
		all = append(all, series{namespace, call, callTimes{times.toHeaders.snapshot(now), times.whole}})
	})
	requests := map[Call]uint64{}
	durations := map[Call]summary{}
	for _, s := range all {
		labels := []string{s.namespace, s.Function, s.Path, s.Method, strconv.Itoa(s.Status)}
		count := s.toHeaders.count
		to <- prometheus.MustNewConstMetric(c.calls, prometheus.CounterValue, float64(count), labels...)
		if s.Status >= http.StatusBadRequest {
			to <- prometheus.MustNewConstMetric(c.errors, prometheus.CounterValue, float64(count), labels...)
		}
		to <- s.toHeaders.metric(c.overhead, labels...)

		route := Call{Path: cmp.Or(s.Path, byName), Method: s.Method}
		durations[route] = summary{count: durations[route].count + count, sum: durations[route].sum + s.whole}
		route.Status = s.Status
		requests[route] += count
	}
	for route, count := range requests {
		to <- prometheus.MustNewConstMetric(c.requests, prometheus.CounterValue, float64(count), route.Path,
			route.Method, strconv.Itoa(route.Status))
	}
	for route, s := range durations {
		to <- prometheus.MustNewConstSummary(c.duration, s.count, s.sum, nil, route.Path, route.Method)
	}
}
