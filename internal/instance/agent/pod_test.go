package agent_test

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/instance/agent"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
	"github.com/tenon-faas/tenon/test/testenv"
)

// TestMain gives the runtimes a temporary directory of their own, since one that is killed leaves files there.
func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "agent")
	if err == nil {
		err = os.Setenv("TMPDIR", dir)
	}
	if err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
		_ = os.RemoveAll(dir)
		os.Exit(code)
	}))
}

const (
	// testTimeout is only ever used up by a test that fails.
	testTimeout = 30 * time.Second
	drainHook   = "/drain/secret"
	okAnswer    = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
)

// pod is a running agent, with the test as its controller and its routers.
type pod struct {
	t *testing.T
	link.Client
	agent         *agent.Agent
	ca            *testenv.CA
	router        *pki.Identity
	root, sockets string
	// terminate is the kubelet's signal, and exited is closed when the agent has obeyed.
	terminate func()
	exited    chan struct{}
}

func newPod(t *testing.T, runtime link.Runtime) *pod {
	t.Helper()
	p := &pod{t: t, ca: testenv.NewCA(t), root: t.TempDir(), sockets: "@tenon-test-" + rand.Text(), exited: make(chan struct{})}
	for _, dir := range []string{link.ToolsDir, link.CodeDir, link.SecretsDir, link.ConfigsDir} {
		testenv.Must(t, os.MkdirAll(p.root+dir, 0o755))
	}
	public, key, err := ed25519.GenerateKey(nil)
	testenv.Must(t, err)
	config := link.Config{CA: p.ca.PEM, Seed: key.Seed(), Hook: drainHook, Runtime: runtime}
	p.agent, err = agent.New(agent.Options{Config: config, Pod: "uid", Root: p.root, Sockets: p.sockets})
	testenv.Must(t, err)
	p.agent.SetBackgroundGrace(0)
	listener := listen(t)
	p.Identity, p.router = p.ca.Identity(t, pki.Controller), p.ca.Identity(t, pki.Router)
	p.Endpoint = link.Endpoint{ID: "uid", Address: listener.Addr().String(), Key: public}

	ctx, cancel := context.WithCancel(context.Background())
	p.terminate = cancel
	go func() {
		defer close(p.exited)
		p.agent.Serve(ctx, listener)
	}()
	t.Cleanup(func() {
		cancel()
		receive(t, p.exited, "the agent's exit, which a call that is still counted holds up")
	})
	return p
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func portOf(listener net.Listener) int { return listener.Addr().(*net.TCPAddr).Port }

func receive[T any](t *testing.T, from <-chan T, what string) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(testTimeout):
		t.Fatalf("waited in vain for %s", what)
	}
	return value
}

func (p *pod) send(request link.Request, content io.Reader, result io.Writer) link.Reply {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), testTimeout)
	defer cancel()
	reply, err := p.Send(ctx, request, content, result)
	testenv.Must(p.t, err)
	return reply
}

func (p *pod) ask(verb link.Verb) link.Reply {
	p.t.Helper()
	return p.send(link.Request{Verb: verb}, nil, nil)
}

func (p *pod) load(code link.Code, content string) link.Reply {
	p.t.Helper()
	code.Size = int64(len(content))
	return p.send(link.Request{Verb: link.Load, Record: "loaded", Code: &code}, strings.NewReader(content), nil)
}

// awaitIdle returns once the agent counts no call.
func (p *pod) awaitIdle() {
	p.t.Helper()
	testenv.Eventually(p.t, func() error {
		if reply := p.ask(link.State); reply.Unused == 0 {
			return fmt.Errorf("the agent is still in use: %+v", reply)
		}
		return nil
	})
}

// conn is a router's connection.
type conn struct {
	t *testing.T
	*link.Conn
	in *bufio.Reader
}

func (p *pod) dial() *conn {
	p.t.Helper()
	c, err := p.Endpoint.Dial(p.router)
	testenv.Must(p.t, err)
	p.t.Cleanup(func() { _ = c.Close() })
	testenv.Must(p.t, c.SetDeadline(time.Now().Add(testTimeout)))
	return &conn{t: p.t, Conn: c.(*link.Conn), in: bufio.NewReader(c)}
}

// request is a call whose body is its name.
func request(method, name string) string {
	return fmt.Sprintf("%s / HTTP/1.1\r\nHost: fn\r\nContent-Length: %d\r\n\r\n%s", method, len(name), name)
}

// call begins one, under a limit of 1.
func (c *conn) call(flags byte, name string) *conn {
	c.t.Helper()
	method := http.MethodPost
	if flags&link.FlagHead != 0 {
		method = http.MethodHead
	}
	testenv.Must(c.t, c.Begin(1, flags))
	write(c.t, c, request(method, name))
	return c
}

// answer returns the body.
func (c *conn) answer() (string, error) {
	response, err := http.ReadResponse(c.in, nil)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

// expect reads exactly these bytes.
func (c *conn) expect(want string) {
	c.t.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(c.in, got); err != nil || string(got) != want {
		c.t.Fatalf("the router read %.200q, %v; want %.200q", got[:n], err, want)
	}
}

func write(t *testing.T, to io.Writer, text string) {
	t.Helper()
	_, err := io.WriteString(to, text)
	testenv.Must(t, err)
}

// server is an image's own, whose answers the test writes.
type server struct {
	t        *testing.T
	listener net.Listener
	arrivals chan arrival
	// received counts bytes.
	received atomic.Int64
}

type arrival struct {
	conn net.Conn
	body string
}

// newServerPod returns a pod that takes calls, and its runtime.
func newServerPod(t *testing.T) (*pod, *server) {
	t.Helper()
	s := newServer(t)
	p := newPod(t, link.Runtime{Port: portOf(s.listener)})
	if reply := p.load(link.Code{}, ""); reply.Error != "" {
		t.Fatal(reply.Error)
	}
	return p, s
}

func newServer(t *testing.T) *server {
	t.Helper()
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	s := &server{t: t, listener: listen(t), arrivals: make(chan arrival, 16)}
	wg.Go(func() {
		for {
			conn, err := s.listener.Accept()
			if err != nil {
				return
			}
			wg.Go(func() { s.read(conn) })
		}
	})
	return s
}

func (s *server) Write(p []byte) (int, error) {
	s.received.Add(int64(len(p)))
	return len(p), nil
}

func (s *server) read(conn net.Conn) {
	defer conn.Close()
	for in := bufio.NewReader(io.TeeReader(conn, s)); ; {
		r, err := http.ReadRequest(in)
		if err != nil {
			return
		}
		body, _ := io.ReadAll(r.Body)
		s.arrivals <- arrival{conn, string(body)}
	}
}

// next returns the connection of the next call, which must have the name.
func (s *server) next(name string) net.Conn {
	s.t.Helper()
	got := receive(s.t, s.arrivals, "a call to reach the runtime")
	if got.body != name {
		s.t.Fatalf("the runtime got the call %.80q, want %.80q", got.body, name)
	}
	return got.conn
}

// serves takes one call through from end to end, and returns the runtime's connection.
func (s *server) serves(c *conn, flags byte, name string) net.Conn {
	s.t.Helper()
	c.call(flags, name)
	runtime := s.next(name)
	write(s.t, runtime, okAnswer)
	c.expect(okAnswer)
	return runtime
}
