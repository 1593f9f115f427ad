package telemetry

import (
	"context"
	"net/http"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// Trace is the spans of one call: route, and below it queue, with any cold start, and call.
// Its methods do nothing on nil, which is the Trace of a router that exports no spans.
type Trace struct {
	tracer trace.Tracer
	// routed holds the span route.
	routed context.Context
	call   trace.Span
	// queued is since when the call has had no instance.
	queued time.Time
}

// Begin starts a call's trace, or carries on the caller's. It takes the caller's trace context out of header.
func Begin(tracer trace.Tracer, header http.Header, namespace string, call Call, began time.Time) *Trace {
	if tracer == nil {
		return nil
	}
	parent := propagation.TraceContext{}.Extract(context.Background(), propagation.HeaderCarrier(header))
	delete(header, "Traceparent")
	delete(header, "Tracestate")
	routed, span := tracer.Start(parent, "route", trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(began))
	if span.IsRecording() {
		span.SetAttributes(attribute.String("k8s.namespace.name", namespace), attribute.String("faas.name", call.Function),
			attribute.String("http.request.method", knownMethod(call.Method)))
		if call.Path != "" {
			span.SetAttributes(attribute.String("http.route", call.Path))
		}
	}
	return &Trace{tracer: tracer, routed: routed}
}

// Queue notes that the call looks for an instance. One that it has found before did not take it.
func (t *Trace) Queue() {
	if t == nil {
		return
	}
	if t.call != nil {
		t.call.SetAttributes(attribute.Bool("tenon.sent", false))
		t.call.End()
	}
	t.call, t.queued = nil, time.Now()
}

// Send notes that it has one, whose cold start took coldStart, or 0 if it was warm.
// It adds to headers those that give the function its trace context.
func (t *Trace) Send(headers [][2]string, coldStart time.Duration, now time.Time) [][2]string {
	if t == nil {
		return headers
	}
	waiting, queue := t.tracer.Start(t.routed, "queue", trace.WithTimestamp(t.queued))
	if coldStart > 0 {
		// Only the part that this call waited for.
		_, start := t.tracer.Start(waiting, "cold start", trace.WithTimestamp(now.Add(-min(coldStart, now.Sub(t.queued)))))
		start.End(trace.WithTimestamp(now))
	}
	queue.End(trace.WithTimestamp(now))

	var calling context.Context
	calling, t.call = t.tracer.Start(t.routed, "call", trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(now),
		trace.WithAttributes(attribute.Bool("faas.coldstart", coldStart > 0)))
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(calling, carrier)
	for name, value := range carrier {
		headers = append(headers, [2]string{name, value})
	}
	return headers
}

// End ends the spans. requestID is that of a failure that is in the log, or blank.
func (t *Trace) End(status int, requestID string, now time.Time) {
	if t == nil {
		return
	}
	route, last := trace.SpanFromContext(t.routed), t.call
	if last == nil && !t.queued.IsZero() {
		_, last = t.tracer.Start(t.routed, "queue", trace.WithTimestamp(t.queued))
	}
	if requestID != "" {
		route.SetAttributes(attribute.String("tenon.request_id", requestID))
	}
	for _, span := range []trace.Span{last, route} {
		if span == nil {
			continue
		}
		if span.SetAttributes(attribute.Int("http.response.status_code", status)); status >= http.StatusInternalServerError {
			span.SetStatus(codes.Error, "")
		}
		span.End(trace.WithTimestamp(now))
	}
}
