// Package otlp sends spans to the collector that OpenTelemetry's variables name.
package otlp

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	"github.com/tenon-faas/tenon/internal/base/version"
)

// flushTimeout is the longest that an unreachable collector can delay the exit of the process.
const flushTimeout = 3 * time.Second

// Start returns a tracer, and a function that flushes its last spans. The tracer is nil if no collector is configured.
func Start(ctx context.Context, service string, log *slog.Logger) (_ trace.Tracer, stop func(), err error) {
	endpoint, err := endpoint()
	if err != nil || endpoint == nil {
		return nil, func() {}, err
	}
	if err := checkSampler(); err != nil {
		return nil, nil, err
	}
	exporter, err := newExporter(ctx, endpoint)
	if err != nil {
		return nil, nil, err
	}
	host, _ := os.Hostname()
	attributes := resource.WithAttributes(
		attribute.String("service.name", service),
		attribute.String("service.version", version.Get().Version),
		attribute.String("service.instance.id", host),
	)
	own, err := resource.New(ctx, attributes, resource.WithFromEnv())
	if err != nil {
		return nil, nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES must be pairs such as a=b,c=d: %w", err)
	}
	logging := &loggingExporter{SpanExporter: exporter, log: log, warnings: rate.Sometimes{Interval: time.Minute}}
	provider := sdktrace.NewTracerProvider(sdktrace.WithResource(own), sdktrace.WithBatcher(logging))
	return provider.Tracer("tenon"), func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
		defer cancel()
		_ = provider.Shutdown(ctx) // the exporter has logged it
	}, nil
}

// variable returns an OTLP setting from the environment. The variable for traces takes precedence
// over the general one.
func variable(name string) string {
	value := cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	return strings.TrimSpace(value)
}

// endpoint returns the collector's URL, or nil if tracing is off. It also accepts Fission's form,
// host:port, which means no TLS unless the INSECURE variable is false.
func endpoint() (*url.URL, error) {
	given := variable("ENDPOINT")
	if given == "" || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return nil, nil
	}
	if _, _, err := net.SplitHostPort(given); err == nil && !strings.Contains(given, "/") {
		if strings.EqualFold(variable("INSECURE"), "false") {
			return &url.URL{Scheme: "https", Host: given}, nil
		}
		return &url.URL{Scheme: "http", Host: given}, nil
	}
	u, err := url.Parse(given)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_ENDPOINT is %q; write collector:4317, or an http or https URL",
			given)
	}
	return u, nil
}

func newExporter(ctx context.Context, endpoint *url.URL) (sdktrace.SpanExporter, error) {
	switch protocol := variable("PROTOCOL"); protocol {
	case "", "grpc":
		return otlptracegrpc.New(ctx, otlptracegrpc.WithEndpointURL(endpoint.String()))
	case "http/protobuf":
		if os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") == "" || endpoint.Path == "" {
			endpoint = endpoint.JoinPath("v1/traces")
		}
		return otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(endpoint.String()))
	default:
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL is %q; write grpc or http/protobuf", protocol)
	}
}

// checkSampler refuses sampler settings that the SDK would replace with sampling every call.
func checkSampler() error {
	name := strings.ToLower(strings.TrimSpace(os.Getenv("OTEL_TRACES_SAMPLER")))
	samplers := []string{"always_on", "always_off", "traceidratio"}
	if name != "" && !slices.Contains(samplers, strings.TrimPrefix(name, "parentbased_")) {
		return fmt.Errorf("OTEL_TRACES_SAMPLER is %q; write always_on, always_off or traceidratio, with or without "+
			"parentbased_ in front", name)
	}
	given, set := os.LookupEnv("OTEL_TRACES_SAMPLER_ARG")
	ratio, err := strconv.ParseFloat(strings.TrimSpace(given), 64)
	if set && strings.HasSuffix(name, "ratio") && (err != nil || ratio < 0 || ratio > 1) {
		return fmt.Errorf("OTEL_TRACES_SAMPLER_ARG is %q; write a number from 0 to 1", given)
	}
	return nil
}

// loggingExporter sends export failures to Tenon's log. Otherwise the SDK would print each in a format of its own.
type loggingExporter struct {
	sdktrace.SpanExporter
	log      *slog.Logger
	warnings rate.Sometimes
}

func (l *loggingExporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	if err := l.SpanExporter.ExportSpans(ctx, spans); err != nil {
		l.warnings.Do(func() { l.log.Warn("spans were lost", "error", err) })
	}
	return nil
}
