// Package collector is an OTLP receiver that keeps spans for a test to read.
package collector

import (
	"context"
	"encoding/hex"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"

	service "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracev1 "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// Collector takes spans over gRPC at Address, and as an [http.Handler].
type Collector struct {
	service.UnimplementedTraceServiceServer
	Address string
	Stop    func()

	mu    sync.Mutex
	spans []*tracev1.Span
}

// Start listens on a free port of ip.
func Start(ip string) (*Collector, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(ip, "0"))
	if err != nil {
		return nil, err
	}
	server := grpc.NewServer()
	c := &Collector{Address: listener.Addr().String(), Stop: server.Stop}
	service.RegisterTraceServiceServer(server, c)
	go func() { _ = server.Serve(listener) }()
	return c, nil
}

// Export implements the gRPC service.
func (c *Collector) Export(
	_ context.Context, request *service.ExportTraceServiceRequest,
) (*service.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range request.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			c.spans = append(c.spans, scope.Spans...)
		}
	}
	return &service.ExportTraceServiceResponse{}, nil
}

func (c *Collector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request := &service.ExportTraceServiceRequest{}
	if body, err := io.ReadAll(r.Body); err != nil || proto.Unmarshal(body, request) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	_, _ = c.Export(r.Context(), request)
}

// Trace returns the spans received so far of the trace with an ID in hex.
func (c *Collector) Trace(id string) []*tracev1.Span {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.spans), func(s *tracev1.Span) bool {
		return hex.EncodeToString(s.TraceId) != id
	})
}
