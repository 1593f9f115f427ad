package agent

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tenon-faas/tenon/internal/instance/agent/link"
)

// runtime is what runs the function, in the pod's other container.
type runtime interface {
	// await returns once it can be loaded.
	await(ctx context.Context) error
	load(ctx context.Context, path string, code *link.Code) error
	dial() (net.Conn, error)
	// keepAlive is how long it can be counted on to keep an idle connection.
	keepAlive() time.Duration
	// stop lets it end.
	stop()
}

const (
	// pollPeriod is how often a port is tried while its server starts.
	pollPeriod = 10 * time.Millisecond
	// maxLoadError is how much of a refusal is kept.
	maxLoadError = 8000
)

// server is an image's own HTTP server: one of Fission's environments, or a container function.
type server struct {
	address string
	version int
}

func newServer(r link.Runtime) *server {
	return &server{address: net.JoinHostPort("127.0.0.1", strconv.Itoa(r.Port)), version: r.Version}
}

func (s *server) dial() (net.Conn, error) { return net.Dial("tcp", s.address) }

// keepAlive is below the 2 s of Gunicorn, the shortest among common servers.
func (*server) keepAlive() time.Duration { return time.Second }

// stop leaves that to the kubelet.
func (*server) stop() {}

func (s *server) await(ctx context.Context) error {
	for {
		if conn, err := s.dial(); err == nil {
			return conn.Close()
		}
		select {
		case <-time.After(pollPeriod):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// load speaks Fission's specialize protocol.
func (s *server) load(ctx context.Context, path string, code *link.Code) error {
	switch s.version {
	case 0:
		return nil
	case 1:
		return s.post(ctx, "/specialize", "text/plain", nil)
	}
	body, err := json.Marshal(map[string]any{
		"filepath": path, "functionName": code.Entrypoint, "url": "", "FunctionMetadata": code.Metadata, "envVersion": s.version,
	})
	if err != nil {
		return err
	}
	return s.post(ctx, "/v2/specialize", "application/json", body)
}

// post does without http.Transport, which would add to every pod's memory.
func (s *server) post(ctx context.Context, path, contentType string, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+s.address+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", contentType)
	conn, err := s.dial()
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := request.Write(conn); err != nil {
		return err
	}
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, 1<<20)), request) //nolint:bodyclose // the connection is closed
	if err != nil {
		return fmt.Errorf("the runtime did not answer %s: %w", path, err)
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return nil
	}
	said, _ := io.ReadAll(io.LimitReader(response.Body, maxLoadError))
	return refusal{fmt.Errorf("the runtime answered %s with %s: %s", path, response.Status, strings.TrimSpace(string(said)))}
}
