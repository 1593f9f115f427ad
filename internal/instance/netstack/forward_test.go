package netstack

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

// forward runs Forward on a listener, whose address it returns. stop returns once Forward has.
func forward(t *testing.T, dial DialRouter) (address string, stop func()) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		dial.Forward(ctx, listener)
	}()
	return listener.Addr().String(), func() {
		cancel()
		_ = listener.Close()
		<-done
	}
}

func TestEachConnectionGetsOneOfItsOwnUpToTheLimit(t *testing.T) {
	routerEnds := make(chan net.Conn, MaxConnections+1)
	address, stop := forward(t, func(context.Context) (net.Conn, error) {
		near, far := net.Pipe()
		routerEnds <- far
		return near, nil
	})
	defer stop()
	connect := func(text string) net.Conn {
		conn, err := net.Dial("tcp", address)
		testenv.Must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		_, err = io.WriteString(conn, text)
		testenv.Must(t, err)
		return conn
	}
	wantNext := func(from net.Conn, want string) {
		got := make([]byte, len(want))
		_, err := io.ReadFull(from, got)
		testenv.Must(t, err)
		testenv.Equal(t, "what arrives", string(got), want)
	}

	first, firstEnd := connect("ping"), <-routerEnds
	wantNext(firstEnd, "ping")
	for range MaxConnections - 1 {
		connect("more")
		wantNext(<-routerEnds, "more")
	}
	last := connect("last")
	_, err := io.WriteString(firstEnd, "pong")
	testenv.Must(t, err)
	wantNext(first, "pong")
	testenv.Equal(t, "the connections past the limit", len(routerEnds), 0)

	testenv.Must(t, first.Close())
	wantNext(<-routerEnds, "last")
	stop()
	if _, err := last.Read(make([]byte, 1)); err == nil {
		t.Error("a connection outlives its sandbox's network")
	}
}

func TestASandboxLearnsWhyNoRouterAnswers(t *testing.T) {
	address, stop := forward(t, func(context.Context) (net.Conn, error) { return nil, errors.New("none is up") })
	defer stop()
	answer, err := http.Post("http://"+address, "text/plain", strings.NewReader(strings.Repeat("x", 64<<10)))
	testenv.Must(t, err)
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	testenv.Must(t, err)
	testenv.Equal(t, "the answer", answer.Status+" "+string(body),
		"503 Service Unavailable tenon: cannot reach the router: none is up\n")
}
