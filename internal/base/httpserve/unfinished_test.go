package httpserve_test

import (
	"bufio"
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

func TestUnfinishedRequestsShareOneBudget(t *testing.T) {
	for name, unfinished := range map[string]string{"heads": largeHead, "bodies": "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1000000\r\n\r\n"} {
		t.Run(name, func(t *testing.T) {
			running, finish := make(chan struct{}), make(chan struct{})
			connect := serve(t, httpserve.Clients{Max: 1000, Timeout: time.Hour}, func(_ http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/long" {
					close(running)
					<-finish
					return
				}
				httpserve.Waiting(r, true)
				httpserve.Expect(r, r.ContentLength)
				_, _ = io.Copy(io.Discard, r.Body)
			})
			call := connect(strings.Replace(largeHead, "/", "/long", 1) + "\r\n")
			<-running
			modest := connect("GET / HTTP/1.1\r\n")

			closed := make(chan struct{}, 540)
			for range cap(closed) {
				conn := connect(unfinished)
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
					close(finish)
					return
				}
			}

			close(finish)
			_, _ = io.WriteString(modest, "Host: a\r\n\r\n")
			for _, conn := range []net.Conn{call, modest} {
				response, err := http.ReadResponse(bufio.NewReader(conn), nil)
				testenv.Must(t, err)
				testenv.Must(t, response.Body.Close())
			}
		})
	}
}

func TestAHeadThatIsReadAheadCounts(t *testing.T) {
	short := "GET / HTTP/1.1\r\n" + strings.Repeat("A:\n", 1300) // 130 KB, once parsed
	connect := serve(t, httpserve.Clients{Max: 1000, Timeout: time.Hour}, func(http.ResponseWriter, *http.Request) {})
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
	closed := make(chan struct{}, 540)
	for range 6 { // none of which is over it alone
		guarded := &http.Server{Handler: http.NotFoundHandler(), ReadHeaderTimeout: time.Hour}
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		testenv.Must(t, err)
		listener = group.Guard(guarded, listener)
		go func() { _ = guarded.Serve(listener) }()
		t.Cleanup(func() { _ = guarded.Close() })
		for range 90 {
			conn, err := net.Dial("tcp", listener.Addr().String())
			testenv.Must(t, err)
			t.Cleanup(func() { _ = conn.Close() })
			_, _ = io.WriteString(conn, largeHead)
			go func() {
				_, _ = io.Copy(io.Discard, conn)
				closed <- struct{}{}
			}()
		}
	}
	for count := range 20 {
		select {
		case <-closed:
		case <-time.After(time.Minute):
			t.Fatalf("only %d of the connections are closed", count)
		}
	}
}
