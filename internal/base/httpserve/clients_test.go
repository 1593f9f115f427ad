package httpserve_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tenon-faas/tenon/internal/base/httpserve"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) {
	// Conserving memory outlasts the flood that began it, and then ends by itself.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/tenon-faas/tenon/internal/base/lifecycle.conserve"))
}

// start runs a server. connect opens a connection to it, and sends a text.
func start(t *testing.T, limits httpserve.Clients, handler http.HandlerFunc) (connect func(string) net.Conn, stop func(context.Context)) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	stop = limits.Serve(listener, handler, slog.New(slog.DiscardHandler))
	t.Cleanup(func() { stop(context.Background()) })
	return func(text string) net.Conn { return dial(t, listener.Addr(), text) }, stop
}

// dial opens a connection, and sends text.
func dial(t *testing.T, addr net.Addr, text string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", addr.String())
	testenv.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	_, _ = io.WriteString(conn, text)
	return conn
}

func awaitOK(t *testing.T, conn net.Conn) {
	t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	testenv.Must(t, err)
	testenv.Must(t, response.Body.Close())
	if response.StatusCode != http.StatusOK {
		t.Fatalf("got %s, want 200", response.Status)
	}
}

const request = "GET / HTTP/1.1\r\nHost: a\r\n\r\n"

func awaitClosed(t *testing.T, conn net.Conn) {
	t.Helper()
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the connection stays open")
	}
}

func TestAFullListenerDropsSlowClientsButNoRunningCall(t *testing.T) {
	running, finish := make(chan struct{}), make(chan struct{})
	connect, _ := start(t, httpserve.Clients{Max: 2, Timeout: time.Hour}, func(_ http.ResponseWriter, r *http.Request) {
		httpserve.SetWaiting(r, r.ContentLength > 0)
		running <- struct{}{}
		if _, err := io.ReadAll(r.Body); err == nil {
			<-finish
		}
	})
	var calls []net.Conn
	slow := connect("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n")
	<-running
	calls = append(calls, connect(request))
	<-running
	calls = append(calls, connect(request))
	<-running
	awaitClosed(t, slow)
	awaitClosed(t, connect(request)) // both of the allowed connections have a call now

	close(finish)
	for _, conn := range calls {
		awaitOK(t, conn)
	}
}

func TestAClientThatStallsIsDropped(t *testing.T) {
	ended := make(chan error, 1)
	connect, _ := start(t, httpserve.Clients{Max: 10, Timeout: 500 * time.Millisecond}, func(w http.ResponseWriter, _ *http.Request) {
		var err error
		for block := make([]byte, 1<<20); err == nil; {
			_, err = w.Write(block)
		}
		ended <- err
	})
	connect(request)
	silent := connect("")
	awaitClosed(t, connect("GET / HTTP/1.1\r\nHo"))
	awaitClosed(t, silent)
	select {
	case err := <-ended:
		if !errors.Is(err, net.ErrClosed) {
			t.Errorf("the write ended with %v", err)
		}
	case <-time.After(time.Minute):
		t.Fatal("a client that reads nothing holds its handler")
	}
}
