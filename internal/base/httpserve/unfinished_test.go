package httpserve_test

import (
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/base/httpserve"
	"github.com/tenon-faas/tenon/test/testenv"
)

// largeHead lacks its end, and counts as 80 KB. So some 420 fit the budget.
var largeHead = "GET / HTTP/1.1\r\nHost: a\r\n" + strings.Repeat("A: "+strings.Repeat("b", 315)+"\r\n", 190)

// flood is how many connections with a large head are well over the budget.
const flood = 540

// awaitSomeClosed waits until the server has closed 20 of conns.
func awaitSomeClosed(t *testing.T, conns []net.Conn) {
	t.Helper()
	closed := make(chan struct{}, len(conns))
	for _, conn := range conns {
		_ = conn.SetDeadline(time.Time{})
		go func() {
			_, _ = io.Copy(io.Discard, conn)
			closed <- struct{}{}
		}()
	}
	for count := range 20 {
		select {
		case <-closed:
		case <-time.After(time.Minute):
			t.Errorf("only %d of the connections are closed", count)
			return
		}
	}
}

func TestUnfinishedRequestsShareOneBudget(t *testing.T) {
	for name, unfinished := range map[string]string{
		"heads":  largeHead,
		"bodies": "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1000000\r\n\r\n",
	} {
		t.Run(name, func(t *testing.T) {
			running, finish := make(chan struct{}), make(chan struct{})
			connect, _ := start(t, httpserve.Clients{Max: 1000, Timeout: time.Hour}, func(_ http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/long" {
					close(running)
					<-finish
					return
				}
				httpserve.SetWaiting(r, true)
				httpserve.ReserveBody(r, r.ContentLength)
				_, _ = io.Copy(io.Discard, r.Body)
			})
			call := connect(strings.Replace(largeHead, "/", "/long", 1) + "\r\n")
			<-running
			modest := connect("GET / HTTP/1.1\r\n")

			var conns []net.Conn
			for range flood {
				conns = append(conns, connect(unfinished))
			}
			awaitSomeClosed(t, conns)

			close(finish)
			_, _ = io.WriteString(modest, "Host: a\r\n\r\n")
			awaitOK(t, call)
			awaitOK(t, modest)
		})
	}
}

func TestAHeadThatIsReadAheadCounts(t *testing.T) {
	short := "GET / HTTP/1.1\r\n" + strings.Repeat("A:\n", 1300) // 130 KB, once parsed
	connect, _ := start(t, httpserve.Clients{Max: 1000, Timeout: time.Hour}, func(http.ResponseWriter, *http.Request) {})
	closed := make(chan error, 400)
	for range cap(closed) {
		conn := connect(request + short)
		go func() {
			_, err := io.Copy(io.Discard, conn)
			closed <- err
		}()
	}
	if errors.Is(<-closed, os.ErrDeadlineExceeded) {
		t.Error("every connection stays open")
	}
}

func TestListenersOfAGroupShareOneBudget(t *testing.T) {
	var group httpserve.Group
	var conns []net.Conn
	for range 6 { // no single listener is over the budget
		guarded := &http.Server{Handler: http.NotFoundHandler(), ReadHeaderTimeout: time.Hour}
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		testenv.Must(t, err)
		listener = group.Guard(guarded, listener)
		go func() { _ = guarded.Serve(listener) }()
		t.Cleanup(func() { _ = guarded.Close() })
		for range flood / 6 {
			conns = append(conns, dial(t, listener.Addr(), largeHead))
		}
	}
	awaitSomeClosed(t, conns)
}
