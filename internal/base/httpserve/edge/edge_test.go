package edge

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	goleak.VerifyTestMain(m)
}

const get = "GET / HTTP/1.1\r\nHost: a\r\n\r\n"

func settings(handler http.HandlerFunc) *http.Server {
	return &http.Server{
		Handler: handler, ReadHeaderTimeout: time.Minute, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10, ErrorLog: log.New(io.Discard, "", 0),
		ConnContext: func(ctx context.Context, _ net.Conn) context.Context { return ctx }, ConnState: func(net.Conn, http.ConnState) {},
	}
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	return l
}

func start(t *testing.T, like *http.Server) (*Server, net.Addr) {
	t.Helper()
	l := listen(t)
	s := Serve(l, like)
	t.Cleanup(func() { s.Stop(context.Background()) })
	return s, l.Addr()
}

type caller struct {
	net.Conn
	in *bufio.Reader
}

func dial(t *testing.T, addr net.Addr) caller {
	t.Helper()
	conn, err := net.Dial("tcp", addr.String())
	testenv.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	return caller{conn, bufio.NewReader(conn)}
}

func (c caller) send(text string) caller {
	_, _ = io.WriteString(c, text)
	return c
}

// hear describes all that a client can tell of the next answer, but for its time.
func (c caller) hear() string {
	answer, err := http.ReadResponse(c.in, nil)
	if err != nil {
		return "no answer"
	}
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	if _, err := http.ParseTime(answer.Header.Get("Date")); err == nil {
		answer.Header.Set("Date", "given")
	}
	return fmt.Sprintf("%d %q length=%d %v close=%v trailers=%q whole=%v body=%s", answer.StatusCode, answer.Header, answer.ContentLength, answer.TransferEncoding, answer.Close, answer.Trailer, err == nil, body)
}

func (c caller) expect(t *testing.T, body string) {
	t.Helper()
	if got := c.hear(); !strings.HasSuffix(got, "whole=true body="+body) {
		t.Fatalf("got %s, want the body %q", got, body)
	}
}

func (c caller) expectEnd(t *testing.T) {
	t.Helper()
	if rest, err := io.ReadAll(c.in); len(rest) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("the connection goes on: %q, %v", rest, err)
	}
}

// who answers with the server that took the request, and its body.
func who(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, ours := w.(*response)
	_, _ = fmt.Fprint(w, map[bool]string{true: "edge", false: "full"}[ours], string(body))
}

func TestAConnectionIsHandedOverWithNothingLost(t *testing.T) {
	_, addr := start(t, settings(who))
	const post = "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%s"
	large := strings.Repeat("x", 3*maxPlain)
	for name, tt := range map[string]struct {
		request string
		want    []string
	}{
		"a large body": {fmt.Sprintf(post, len(large), large), []string{"full" + large}},
		"a large head": {"GET / HTTP/1.1\r\nHost: a\r\nCookie: " + large + "\r\n\r\n", []string{"full"}},
		"chunks":       {"POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n", []string{"fullhi"}},
		"two at once":  {fmt.Sprintf(post, 2, "hi") + get, []string{"fullhi", "full"}},
	} {
		t.Run(name, func(t *testing.T) {
			c := dial(t, addr)
			c.send(get).expect(t, "edge")
			c.send(fmt.Sprintf(post, 2, "hi")).expect(t, "edgehi")
			c.send("\r\n" + tt.request) // as some clients end a POST
			for _, want := range tt.want {
				c.expect(t, want)
			}
			c.send(get).expect(t, "full")
		})
	}
}

func TestTheContextEndsWithTheCaller(t *testing.T) {
	waiting, ended := make(chan struct{}), make(chan error)
	_, addr := start(t, settings(func(_ http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
		defer cancel()
		close(waiting)
		<-ctx.Done()
		ended <- ctx.Err()
	}))
	c := dial(t, addr).send(get)
	<-waiting
	_ = c.Close()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("the context ended with %v", err)
	}
}

func TestTheContextEndsWithTheHandler(t *testing.T) {
	contexts := make(chan context.Context, 1)
	_, addr := start(t, settings(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/watched" && r.Context().Err() != nil {
			t.Error("the context has ended already")
		}
		contexts <- r.Context()
		who(w, r)
	}))
	c := dial(t, addr)
	for _, path := range []string{"/watched", "/", "/watched", "/watched", "/"} {
		c.send("GET "+path+" HTTP/1.1\r\nHost: a\r\n\r\n").expect(t, "edge")
		<-(<-contexts).Done()
	}
}

func TestARequestSentEarlyIsKeptAndEndsNothing(t *testing.T) {
	watching := make(chan struct{}, 1)
	_, addr := start(t, settings(func(w http.ResponseWriter, r *http.Request) {
		if ctx, ours := r.Context().(*hangUp); ours {
			_ = ctx.Done()
			watching <- struct{}{}
			if <-ctx.watched; ctx.Err() != nil {
				t.Error("the next request was taken for a hang-up")
			}
		}
		who(w, r)
	}))
	c := dial(t, addr).send(get)
	<-watching
	c.send(get).expect(t, "edge")
	c.expect(t, "full")
}

func TestSilentConnectionsAreClosed(t *testing.T) {
	like := settings(who)
	like.ReadHeaderTimeout = 50 * time.Millisecond
	_, addr := start(t, like)
	dial(t, addr).expectEnd(t)

	like = settings(who)
	like.IdleTimeout = 50 * time.Millisecond
	_, addr = start(t, like)
	c := dial(t, addr)
	c.send(get).expect(t, "edge")
	c.expectEnd(t)
}

func TestStopLetsRequestsFinish(t *testing.T) {
	running, finish := make(chan struct{}), make(chan struct{})
	s, addr := start(t, settings(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			running <- struct{}{}
			<-finish
		}
		who(w, r)
	}))
	idle := dial(t, addr)
	idle.send(get).expect(t, "edge")
	busy := map[string]caller{
		"edge": dial(t, addr).send("GET /slow HTTP/1.1\r\nHost: a\r\n\r\n"),
		"full": dial(t, addr).send("GET /slow HTTP/1.1\r\nHost: a\r\nUpgrade: no\r\n\r\n"),
	}
	<-running
	<-running
	stopped := make(chan struct{})
	go func() {
		s.Stop(context.Background())
		close(stopped)
	}()
	idle.expectEnd(t)
	close(finish)
	for server, c := range busy {
		if got := c.hear(); !strings.Contains(got, "close=true") || !strings.HasSuffix(got, server) {
			t.Errorf("%s answered %s", server, got)
		}
		c.expectEnd(t)
	}
	<-stopped
}

func TestStopCutsOffWhatOutlastsIt(t *testing.T) {
	running := make(chan struct{})
	s, addr := start(t, settings(func(_ http.ResponseWriter, r *http.Request) {
		close(running)
		<-r.Context().Done()
	}))
	c := dial(t, addr).send(get)
	<-running
	over, cancel := context.WithCancel(t.Context())
	cancel()
	s.Stop(over)
	c.expectEnd(t)
}
