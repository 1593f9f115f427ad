package otlp

import (
	"bytes"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
	"github.com/tenon-faas/tenon/test/testenv/collector"
)

func setenv(t *testing.T, variables string) {
	for _, pair := range strings.Fields(variables) {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(strings.Replace(name, "OTLP_", "OTEL_EXPORTER_OTLP_", 1), value)
	}
}

// export makes one span and stops. It returns the trace's id, and the log.
func export(t *testing.T) (id, log string) {
	var out bytes.Buffer
	tracer, stop, err := Start(t.Context(), "tenon", slog.New(slog.NewTextHandler(&out, nil)))
	testenv.Must(t, err)
	_, span := tracer.Start(t.Context(), "span")
	span.End()
	stop()
	return span.SpanContext().TraceID().String(), out.String()
}

func TestSpansReachTheCollector(t *testing.T) {
	c, err := collector.Start("127.0.0.1")
	testenv.Must(t, err)
	defer c.Stop()
	mux := http.NewServeMux()
	for _, path := range []string{"/v1/traces", "/base/v1/traces", "/whole"} {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Key") == "secret" {
				c.ServeHTTP(w, r)
			}
		})
	}
	web := httptest.NewServer(mux)
	defer web.Close()

	const overHTTP = "OTLP_PROTOCOL=http/protobuf OTLP_HEADERS=key=secret "
	for name, variables := range map[string]string{
		"Fission's form":       "OTLP_ENDPOINT=" + c.Address,
		"gRPC":                 "OTLP_ENDPOINT=http://" + c.Address,
		"HTTP":                 overHTTP + "OTLP_ENDPOINT=" + web.URL,
		"HTTP with no scheme":  overHTTP + "OTLP_ENDPOINT=" + web.Listener.Addr().String(),
		"HTTP below a path":    overHTTP + "OTLP_ENDPOINT=" + web.URL + "/base/",
		"HTTP for traces only": overHTTP + "OTLP_ENDPOINT=" + web.URL + "/elsewhere OTLP_TRACES_ENDPOINT=" + web.URL + "/whole",
	} {
		t.Run(name, func(t *testing.T) {
			setenv(t, variables)
			if id, log := export(t); len(c.Trace(id)) != 1 {
				t.Errorf("the span did not arrive: %s", log)
			}
		})
	}
	t.Run("a refusal is logged", func(t *testing.T) {
		setenv(t, overHTTP+"OTLP_ENDPOINT="+web.URL+"/elsewhere")
		if _, log := export(t); !strings.Contains(log, "spans were lost") || !strings.Contains(log, "404") {
			t.Errorf("the log is %q", log)
		}
	})
}

func TestVariables(t *testing.T) {
	const named = "OTLP_ENDPOINT=127.0.0.1:1 "
	for variables, want := range map[string]string{
		"OTLP_ENDPOINT=":                  "",
		named + "OTEL_SDK_DISABLED=true":  "",
		"OTLP_ENDPOINT=collector":         "write collector:4317",
		"OTLP_ENDPOINT=ftp://collector:1": "write collector:4317",
		named + "OTLP_PROTOCOL=http/json": "write grpc or http/protobuf",
		named + "OTEL_TRACES_SAMPLER=few": "write always_on",
		named + "OTEL_TRACES_SAMPLER=traceidratio OTEL_TRACES_SAMPLER_ARG=10%": "from 0 to 1",
	} {
		t.Run(variables, func(t *testing.T) {
			setenv(t, variables)
			tracer, _, err := Start(t.Context(), "tenon", slog.Default())
			if tracer != nil || (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
				t.Errorf("got %v and %v, want no tracer and %q", tracer, err, want)
			}
		})
	}
	setenv(t, named+"OTLP_INSECURE=false")
	if u, _ := endpoint(); u.Scheme != "https" {
		t.Errorf("with TLS asked for, the endpoint is %s", u)
	}
}
