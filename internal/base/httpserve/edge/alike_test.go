package edge

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// These tests hold the edge to http.Server.

func describe(r *http.Request) string {
	body, err := io.ReadAll(r.Body)
	return fmt.Sprintf("%s %q %q %s %q %d %q %v", r.Method, r.RequestURI, r.URL, r.Host, r.Header, r.ContentLength, body, err)
}

// requests tells whether each is plain.
var requests = map[string]bool{
	get: true,
	"GET //b/c?d=%20 HTTP/1.1\r\nHost: a:80\r\nConnection: Keep-Alive\r\nx-a: 1\r\nX-A: 2\r\n\r\n": true,
	"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nhi":                                    true,
	"GET / HTTP/1.1\nHost: a\nFolded: a\n b\n\n":                                                   true,

	"GET / HTTP/1.1\r\nHost: a\r\n":                                                                  false,
	"GET / HTTP/1.1\r\n\r\n":                                                                         false,
	"GET / HTTP/1.0\r\nHost: a\r\n\r\n":                                                              false,
	"GET / HTTP/2.0\r\nHost: a\r\n\r\n":                                                              false,
	"GET http://b/ HTTP/1.1\r\nHost: a\r\n\r\n":                                                      false,
	"OPTIONS * HTTP/1.1\r\nHost: a\r\n\r\n":                                                          false,
	"HEAD / HTTP/1.1\r\nHost: a\r\n\r\n":                                                             false,
	"CONNECT / HTTP/1.1\r\nHost: a\r\n\r\n":                                                          false,
	"GET / HTTP/1.1\r\nHost: a b\r\n\r\n":                                                            false,
	"GET / HTTP/1.1\r\nHost: a\r\nHost: b\r\n\r\n":                                                   false,
	"GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n":                                         false,
	"GET / HTTP/1.1\r\nHost: a\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n":                 false,
	"GET / HTTP/1.1\r\nHost: a\r\nExpect: wonders\r\n\r\n":                                           false,
	"GET / HTTP/1.1\r\nHost: a\r\nA: \x00\r\n\r\n":                                                   false,
	"POST / HTTP/1.1\r\nHost: a\r\nContent-Length : 2\r\n\r\n":                                       false,
	"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 3\r\n\r\nhi":                                      false,
	"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\nContent-Length: 3\r\n\r\nhi":                 false,
	"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n": false,
	get + get: false,
}

func TestWhichRequestsArePlain(t *testing.T) {
	for text, want := range requests {
		if got := newScratch().parse([]byte(text)) != nil; got != want {
			t.Errorf("%q: plain is %v", text, got)
		}
	}
}

// recording is a connection that brings a text, and drops what is written to it.
type recording struct {
	net.Conn
	text io.Reader
}

func (r recording) Read(p []byte) (int, error) { return r.text.Read(p) }

func (recording) Write(p []byte) (int, error) { return len(p), nil }

func FuzzAPlainRequestIsTheOneThatHTTPServerSees(f *testing.F) {
	for text := range requests {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ours := newScratch().parse([]byte(text))
		if ours == nil {
			return
		}
		var seen []string
		closed := make(chan struct{})
		server := settings(func(_ http.ResponseWriter, r *http.Request) { seen = append(seen, describe(r)) })
		server.ConnState = func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				close(closed)
			}
		}
		conn, _ := net.Pipe()
		l := newHandover(conn.LocalAddr())
		go func() { _ = server.Serve(l) }()
		defer server.Close()
		// That it takes a second request shows that the first ended where the edge says.
		l.give(recording{conn, strings.NewReader(text + get)}, nil)
		<-closed
		if want := describe(ours); len(seen) != 2 || seen[0] != want || seen[1] != describe(newScratch().parse([]byte(get))) {
			t.Errorf("the edge sees %s, and http.Server %q", want, seen)
		}
	})
}

// behaviour is what a handler does.
type behaviour struct {
	Header http.Header
	Status int
	// Parts are the sizes of the writes, with -1 for a flush.
	Parts []int
	// Short is by how much the stated length exceeds the body, or -1 to state none.
	Short                     int
	Trailer, LateTrailer, Cut bool
}

func (b behaviour) serve(w http.ResponseWriter) {
	length := b.Short
	for _, size := range b.Parts {
		length += max(size, 0)
	}
	for name, values := range b.Header {
		w.Header()[name] = values
	}
	if b.Short >= 0 {
		w.Header().Set("Content-Length", strconv.Itoa(length))
	}
	if b.Trailer {
		w.Header().Set("Trailer", "sum, Other")
	}
	w.WriteHeader(b.Status)
	w.Header().Set("Too-Late", "yes")
	for _, size := range b.Parts {
		if size < 0 {
			_ = http.NewResponseController(w).Flush()
		} else {
			_, _ = io.WriteString(w, strings.Repeat("<html>", size)[:size])
		}
	}
	if b.Cut {
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}
	if b.Trailer {
		w.Header().Set("Sum", "1")
	}
	if b.LateTrailer {
		w.Header().Set(http.TrailerPrefix+"Late", "2")
	}
}

func drawBehaviour(t *rapid.T) behaviour {
	b := behaviour{
		Header: http.Header{}, Status: rapid.SampledFrom([]int{200, 200, 204, 304, 404, 299, 999}).Draw(t, "status"),
		Parts: rapid.SliceOfN(rapid.SampledFrom([]int{-1, 0, 600, maxHeld, maxHeld + 1, 9000}), 0, 4).Draw(t, "parts"),
		Short: rapid.SampledFrom([]int{-1, -1, 0, 0, 1}).Draw(t, "short"), Cut: rapid.IntRange(0, 5).Draw(t, "cut") == 5,
		Trailer: rapid.Bool().Draw(t, "trailer"), LateTrailer: rapid.Bool().Draw(t, "late trailer"),
	}
	for _, field := range rapid.SliceOfN(rapid.SampledFrom([][]string{
		{"Content-Type"}, {"Content-Type", "a/b"}, {"Content-Encoding", "gzip"}, {"Date"}, {"Date", "never"}, {"Connection", "close"},
		{"Set-Cookie", "a=1", "b=2"}, {"Split", "a\r\nForged: b"}, {"Bad\r\nName", "a"}, {"Large", strings.Repeat("x", 2*maxPlain)},
	}), 0, 4).Draw(t, "headers") {
		b.Header[field[0]] = field[1:]
	}
	return b
}

func TestAnswersAreThoseOfHTTPServer(t *testing.T) {
	next := make(chan behaviour, 1)
	handler := func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/" {
			(<-next).serve(w)
		}
	}
	_, edge := start(t, settings(handler))
	l, full := listen(t), settings(handler)
	go func() { _ = full.Serve(l) }()
	defer func() { _ = full.Shutdown(context.Background()) }()

	rapid.Check(t, func(r *rapid.T) {
		b := drawBehaviour(r)
		var heard []string
		for _, addr := range []net.Addr{edge, l.Addr()} {
			next <- b
			c := dial(t, addr)
			heard = append(heard, c.send(get).hear()+"\nand then "+c.send("GET /next HTTP/1.1\r\nHost: a\r\n\r\n").hear())
			_ = c.Close()
		}
		if heard[0] != heard[1] {
			r.Fatalf("the edge answers\n%.600s\nand http.Server\n%.600s", strings.ReplaceAll(heard[0], "<html>", ""), strings.ReplaceAll(heard[1], "<html>", ""))
		}
	})
}

func TestAWriteDeadlineIsOneAnswers(t *testing.T) {
	_, addr := start(t, settings(func(w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("Content-Length", "4"); r.URL.Path == "/" {
			defer func() {
				_ = http.NewResponseController(w).Flush()
				_ = http.NewResponseController(w).SetWriteDeadline(time.Unix(1, 0))
			}()
		}
		who(w, r)
	}))
	c := dial(t, addr)
	c.send(get).expect(t, "edge")
	c.send("GET /next HTTP/1.1\r\nHost: a\r\n\r\n").expect(t, "edge")
}
