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

// Trace holds the spans of one call: "route", and its children "queue" and "call". A cold start is a child of
// "queue". A router that exports no spans uses a nil Trace, whose methods do nothing.
type Trace struct {
	tracer trace.Tracer
	// routed is the context of the span "route".
	routed context.Context
	call   trace.Span
	// queued is when the call began to wait for an instance.
	queued time.Time
}

// Begin starts a call's trace, or continues the caller's trace. It removes the caller's trace context from header.
func Begin(tracer trace.Tracer, header http.Header, namespace string, call Call, began time.Time) *Trace {
	if tracer == nil {
		return nil
	}
	parent := propagation.TraceContext{}.Extract(context.Background(), propagation.HeaderCarrier(header))
	delete(header, "Traceparent")
	delete(header, "Tracestate")
	routed, span := tracer.Start(parent, "route", trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(began))
	if span.IsRecording() {
		span.SetAttributes(attribute.String("k8s.namespace.name", namespace),
			attribute.String("faas.name", call.Function),
			attribute.String("http.request.method", knownMethod(call.Method)))
		if call.Path != "" {
			span.SetAttributes(attribute.String("http.route", call.Path))
		}
	}
	return &Trace{tracer: tracer, routed: routed}
}

// Queue notes that the call starts to wait for an instance. If the call had an instance before,
// that attempt's span ends, marked as not sent.
func (t *Trace) Queue() {
	if t == nil {
		return
	}
	if t.call != nil {
		t.call.SetAttributes(attribute.Bool("tenon.sent", false))
		t.call.End()
	}
	t.call = nil
	t.queued = time.Now()
}

// Send notes that the call has an instance, whose cold start took coldStart, or 0 if it was warm. It
// returns headers with those appended that give the function its trace context.
func (t *Trace) Send(headers [][2]string, coldStart time.Duration, now time.Time) [][2]string {
	if t == nil {
		return headers
	}
	waiting, queue := t.tracer.Start(t.routed, "queue", trace.WithTimestamp(t.queued))
	if coldStart > 0 {
		// The span covers only the part of the cold start that this call waited for.
		began := now.Add(-min(coldStart, now.Sub(t.queued)))
		_, start := t.tracer.Start(waiting, "cold start", trace.WithTimestamp(began))
		start.End(trace.WithTimestamp(now))
	}
	queue.End(trace.WithTimestamp(now))

	var calling context.Context
	calling, t.call = t.tracer.Start(t.routed, "call",
		trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(now),
		trace.WithAttributes(attribute.Bool("faas.coldstart", coldStart > 0)))
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(calling, carrier)
	for name, value := range carrier {
		headers = append(headers, [2]string{name, value})
	}
	return headers
}

// End ends the spans.
func (t *Trace) End(status int, requestID string, now time.Time) {
	if t == nil {
		return
	}
	route := trace.SpanFromContext(t.routed)
	last := t.call
	if last == nil && !t.queued.IsZero() {
		_, last = t.tracer.Start(t.routed, "queue", trace.WithTimestamp(t.queued))
	}
	route.SetAttributes(attribute.String("tenon.request_id", requestID))
	for _, span := range []trace.Span{last, route} {
		if span == nil {
			continue
		}
		span.SetAttributes(attribute.Int("http.response.status_code", status))
		if status >= http.StatusInternalServerError {
			span.SetStatus(codes.Error, "")
		}
		span.End(trace.WithTimestamp(now))
	}
}
