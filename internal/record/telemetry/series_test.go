package telemetry

import (
	"fmt"
	"maps"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tenon-faas/tenon/test/testenv"
)

// gather returns each counter, and each summary's quantiles, by name and label values.
func gather(t *testing.T, c prometheus.Collector) map[string]float64 {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(c)
	families, err := registry.Gather()
	testenv.Must(t, err)
	all := map[string]float64{}
	for _, family := range families {
		for _, m := range family.Metric {
			key := family.GetName()
			for _, label := range m.Label {
				key += " " + label.GetValue()
			}
			all[key] = m.GetCounter().GetValue() + m.GetSummary().GetSampleSum()
			for _, q := range m.GetSummary().GetQuantile() {
				all[fmt.Sprint(key, " q", q.GetQuantile())] = q.GetValue()
			}
		}
	}
	return all
}

func want(t *testing.T, all map[string]float64, values map[string]float64) {
	t.Helper()
	for key, value := range values {
		if got, ok := all[key]; !ok || got != value && (!math.IsNaN(got) || !math.IsNaN(value)) {
			t.Errorf("%s is %v (%t), want %v", key, got, ok, value)
		}
	}
}

func count(all map[string]float64, prefix string) (n int) {
	for key := range all {
		if strings.HasPrefix(key, prefix) {
			n++
		}
	}
	return n
}

func TestCallsAreCountedByFunctionAndSummedByRoute(t *testing.T) {
	tenants, now := map[string]*TenantCalls{"a": {}, "b": {}}, time.Now()
	c := NewCalls(100, maps.All(tenants))
	for i := range 100 {
		began := now.Add(-time.Duration(i+2) * time.Second)
		c.Observe(tenants["a"], Call{"f", "/u/{id}", "GET", 200}, began, now.Add(-time.Second), now)
	}
	c.Observe(tenants["b"], Call{"g", "/u/{id}", "GET", 200}, now, now, now)
	c.Observe(tenants["b"], Call{"g", "", "BREW", 418}, now, now, now)
	for _, end := range []string{"1", "2"} {
		c.Observe(tenants["b"], Call{"g", "/" + strings.Repeat("é", 200) + end, "GET", 200}, now, now, now)
	}
	all := gather(t, c)
	want(t, all, map[string]float64{
		"fission_function_calls_total 200 f a GET /u/{id}":                     100,
		"fission_function_overhead_seconds 200 f a GET /u/{id}":                5050,
		"fission_function_overhead_seconds 200 f a GET /u/{id} q0.5":           50,
		"fission_function_overhead_seconds 200 f a GET /u/{id} q0.99":          99,
		"fission_function_errors_total 418 g b (other) ":                       1,
		"fission_function_calls_total 200 g b GET /" + strings.Repeat("é", 99): 2,
		"http_requests_total 200 GET /u/{id}":                                  101,
		"http_requests_total 418 (other) /fission-function":                    1,
		"http_requests_duration_seconds GET /u/{id}":                           5150,
	})
	if n := count(all, "fission_function_errors_total"); n != 1 {
		t.Errorf("there are %d series of errors", n)
	}
}

func TestSeriesAreBoundedAndNoCallIsLost(t *testing.T) {
	tenants, now := map[string]*TenantCalls{"a": {}, "b": {}}, time.Now()
	c := NewCalls(MaxPerTenant+101, maps.All(tenants))
	for _, name := range []string{"a", "b"} {
		for i := range 2 * MaxPerTenant {
			c.Observe(tenants[name], Call{fmt.Sprint("f", i), "/", "GET", 200 + i%100}, now, now, now)
		}
	}
	want(t, gather(t, c), map[string]float64{
		"fission_function_calls_total 200 (other) a  (other)": MaxPerTenant,
		"fission_function_calls_total 200 (other) b  (other)": 2*MaxPerTenant - 100,
	})

	delete(tenants, "a")
	gather(t, c)
	c.Observe(tenants["b"], Call{"new", "/", "GET", 200}, now, now, now)
	want(t, gather(t, c), map[string]float64{"fission_function_calls_total 200 new b GET /": 1})
}

func TestIdleSeriesLoseTheirQuantilesAndThenGo(t *testing.T) {
	tenants := map[string]*TenantCalls{"a": {}, "b": {}}
	c := NewCalls(100, maps.All(tenants))
	for name, age := range map[string]time.Duration{"a": maxAge + time.Minute, "b": keepUnused + time.Minute} {
		then := time.Now().Add(-age)
		c.Observe(tenants[name], Call{"f", "/", "GET", 200}, then, then, then)
	}
	all := gather(t, c)
	want(t, all, map[string]float64{
		"fission_function_calls_total 200 f a GET /":           1,
		"fission_function_overhead_seconds 200 f a GET / q0.5": math.NaN(),
	})
	if count(all, "fission_function_calls_total") != 1 || tenants["b"].rows != nil {
		t.Errorf("an unused series has stayed: %v", all)
	}
}

func TestQuantilesFollowTheLatestCalls(t *testing.T) {
	tenants := map[string]*TenantStarts{"a": {}}
	s := NewStarts(100, maps.All(tenants))
	for _, ran := range []time.Duration{time.Hour, time.Second} {
		for range window {
			s.Retired(tenants["a"], "f", ran)
		}
	}
	want(t, gather(t, s), map[string]float64{
		"fission_function_running_seconds f a q0.99": 1, "fission_function_running_seconds f a": 3601 * window,
	})
}

func TestALimitOfZeroNamesNothing(t *testing.T) {
	calls, starts, now := map[string]*TenantCalls{"a": {}}, map[string]*TenantStarts{"a": {}}, time.Now()
	c, s := NewCalls(0, maps.All(calls)), NewStarts(0, maps.All(starts))
	c.Observe(calls["a"], Call{"f", "/", "GET", 200}, now, now, now)
	s.Started(starts["a"], "f")
	if n := len(gather(t, c)) + len(gather(t, s)); n > 0 {
		t.Errorf("there are %d series", n)
	}
}
