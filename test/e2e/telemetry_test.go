package e2e

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"testing"

	tracev1 "go.opentelemetry.io/proto/otlp/trace/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/test/testenv"
	"github.com/tenon-faas/tenon/test/testenv/collector"
)

// sharedCollector receives the shared server's spans. That server samples only the calls whose callers ask for it.
var sharedCollector *collector.Collector

const (
	sampler      = "parentbased_always_off"
	callersSpan  = "00f067aa0ba902b7"
	echoesTraces = `module.exports = ({ request }) => ({
		status: Number(request.query.s ?? 200),
		body: [request.headers.traceparent, request.headers.tracestate, request.headers.baggage].join(" "),
	});`
)

func newTrace() (id, traceparent string) {
	id = hex.EncodeToString([]byte(rand.Text()[:16]))
	return id, "00-" + id + "-" + callersSpan + "-01"
}

// awaitSpans waits until a trace has the wanted pairs of parent and child, and returns its spans by name.
func awaitSpans(t *testing.T, id string, want ...string) (byName map[string]*tracev1.Span) {
	t.Helper()
	testenv.Eventually(t, func() error {
		spans := sharedCollector.Trace(id)
		names := map[string]string{callersSpan: "caller"}
		byName = map[string]*tracev1.Span{}
		for _, span := range spans {
			byName[span.Name], names[hex.EncodeToString(span.SpanId)] = span, span.Name
		}
		var pairs []string
		for _, span := range spans {
			pairs = append(pairs, names[hex.EncodeToString(span.ParentSpanId)]+" > "+span.Name)
		}
		slices.Sort(pairs)
		return same("spans", strings.Join(slices.Compact(pairs), ", "), strings.Join(want, ", "))
	})
	return byName
}

func attributesOf(span *tracev1.Span) (text string) {
	for _, a := range span.Attributes {
		text += fmt.Sprintf("%s=%s%.0d;", a.Key, a.Value.GetStringValue(), a.Value.GetIntValue())
	}
	return text
}

func TestSpansAndFissionsMetrics(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "node")
	ns := shared(t).tenant(t)
	ns.deploy(function{name: "f", code: echoesTraces, spec: func(s *fissionv1.FunctionSpec) { s.Concurrency, s.RequestsPerPod = 1, 10 }})
	ns.deploy(function{name: "broken", code: "module.exports = ("})

	cold, parent := newTrace()
	seen := ns.get("/f", "traceparent", parent, "tracestate", "vendor=1", "baggage", "a=b").want(t, 200).body
	warm, parent := newTrace()
	ns.get("/f?s=404", "traceparent", parent).want(t, 404)
	failed, parent := newTrace()
	requestID := ns.get("/broken", "traceparent", parent).want(t, 500).header.Get("X-Fission-Request-ID")
	contains(t, ns.get("/f", "traceparent", "nonsense").want(t, 200).body, "00-", "-00 ")
	byName := func(name string) answer {
		return fetch(t.Context(), "POST", ns.srv.router+"/fission-function/"+ns.name+"/"+name, nil, "Authorization", "Bearer "+ns.token())
	}
	byName("f").want(t, 200)
	byName("absent").want(t, 404)

	spans := awaitSpans(t, cold, "caller > route", "queue > cold start", "route > call", "route > queue")
	equal(t, "the function's trace context", seen, fmt.Sprintf("00-%s-%x-01 vendor=1 a=b", cold, spans["call"].SpanId))
	contains(t, attributesOf(spans["route"]), "k8s.namespace.name="+ns.name+";",
		"faas.name=f;", "http.route=/f;", "http.response.status_code=200;")
	start := spans["cold start"]
	if start.StartTimeUnixNano < spans["queue"].StartTimeUnixNano || start.EndTimeUnixNano <= start.StartTimeUnixNano ||
		start.EndTimeUnixNano > spans["call"].StartTimeUnixNano {
		t.Errorf("the cold start is not within the wait: %v", spans)
	}
	awaitSpans(t, warm, "caller > route", "route > call", "route > queue")
	spans = awaitSpans(t, failed, "caller > route", "route > queue")
	equal(t, "the wait's status", spans["queue"].Status.GetCode(), tracev1.Status_STATUS_CODE_ERROR)
	contains(t, attributesOf(spans["route"]), "tenon.request_id="+requestID)

	ofCalls := func(name string, code int, function, method, path string) string {
		return fmt.Sprintf(`fission_function_%s{code="%d",function_name=%q,function_namespace=%q,method=%q,path=%q}`,
			name, code, function, ns.name, method, path)
	}
	ofStarts := func(name, function string) string {
		return fmt.Sprintf(`fission_function_%s{function_name=%q,function_namespace=%q}`, name, function, ns.name)
	}
	ns.delete(&fissionv1.Function{ObjectMeta: ns.meta("f")})
	testenv.Eventually(t, func() (err error) {
		all := ns.srv.series(t)
		for series, want := range map[string]float64{
			ofCalls("calls_total", 200, "f", "GET", "/f"):            2,
			ofCalls("overhead_seconds_count", 200, "f", "GET", "/f"): 2,
			ofCalls("errors_total", 404, "f", "GET", "/f"):           1,
			ofCalls("errors_total", 500, "broken", "GET", "/broken"): 1,
			ofCalls("calls_total", 200, "f", "POST", ""):             1,
			ofCalls("calls_total", 404, "absent", "POST", ""):        0,
			ofStarts("cold_starts_total", "f"):                       1,
			ofStarts("running_seconds_count", "f"):                   1,
			ofStarts("cold_start_errors_total", "broken"):            1,
		} {
			err = cmp.Or(err, same(series, all[series], want))
		}
		return err
	})
}

func TestTraceContextPassesWithNoCollector(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "node")
	s := startPlain(t, "--function-series=0")
	ns := s.tenant(t)
	ns.deploy(function{name: "f", code: echoesTraces})
	_, parent := newTrace()
	equal(t, "the function's trace context",
		ns.get("/f", "traceparent", parent, "tracestate", "vendor=1").want(t, 200).body, parent+" vendor=1 ")
	s.awaitMetric(t, `tenon_calls_total{code="2xx"}`, 1)
	omits(t, fmt.Sprint(s.series(t)), ns.name)
}
