package charts

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenon-faas/tenon/test/testenv"
)

func TestEachAlertHasARemedy(t *testing.T) {
	manual, err := os.ReadFile("../docs/operator/operate.md")
	testenv.Must(t, err)
	rules := render(t, `{prometheusRule: {enabled: true}, workers: {enabled: true}}`)["PrometheusRule/tenon"]
	alerts := regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(rules, -1)
	if len(alerts) == 0 {
		t.Fatal("the chart renders no alert")
	}
	for _, alert := range alerts {
		if !strings.Contains(string(manual), "| `"+alert[1]+"`") {
			t.Errorf("docs/operator/operate.md has no row for %s", alert[1])
		}
	}
}

func TestDashboardIsJSON(t *testing.T) {
	configMap := get[corev1.ConfigMap](t, render(t, `dashboard: {enabled: true}`), "ConfigMap/tenon-dashboard")
	var dashboard struct{ Panels []any }
	testenv.Must(t, json.Unmarshal([]byte(configMap.Data["tenon.json"]), &dashboard))
	if len(dashboard.Panels) == 0 {
		t.Error("the dashboard has no panel")
	}
}

// Prometheus takes a query of a metric that does not exist, so a rename would silence an alert.
func TestQueriedMetricsExist(t *testing.T) {
	var code strings.Builder
	testenv.Must(t, filepath.WalkDir("../internal", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := os.ReadFile(path)
		code.Write(source)
		return err
	}))
	all := render(t, `{prometheusRule: {enabled: true}, dashboard: {enabled: true}, workers: {enabled: true}}`)
	metric := regexp.MustCompile(`\b(tenon_\w+?)(_bucket|_count)?\b`)
	for _, key := range []string{"PrometheusRule/tenon", "ConfigMap/tenon-dashboard"} {
		used := metric.FindAllStringSubmatch(all[key], -1)
		if len(used) == 0 {
			t.Errorf("%s uses no metric", key)
		}
		for _, match := range used {
			if !strings.Contains(code.String(), `"`+match[1]+`"`) {
				t.Errorf("%s uses %s, which no code exports", key, match[1])
			}
		}
	}
}

func TestRoutersGetTheCollector(t *testing.T) {
	variables := func(values string) string {
		container := pod(t, render(t, values), "router").Spec.Containers[0]
		return fmt.Sprint(container.Env, container.EnvFrom, container.Args)
	}
	if got := variables(""); strings.Contains(got, "OTEL_") || !strings.Contains(got, "--function-series=20000") {
		t.Errorf("by default the router has %s", got)
	}
	got := variables("metrics: {functionSeries: 0}\n" +
		"openTelemetry: {otlpCollectorEndpoint: 'collector:4317', otlpInsecure: false, tracesSamplingRate: 0, existingSecret: headers}")
	for _, want := range []string{
		"_ENDPOINT collector:4317 ", "_INSECURE false ",
		"_SAMPLER parentbased_traceidratio ", "_SAMPLER_ARG 0 ", "Name:headers", "--function-series=0",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("the router lacks %q: %s", want, got)
		}
	}
}
