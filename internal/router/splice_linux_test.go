package router

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"testing"

	"github.com/tenon-faas/tenon/internal/base/httpserve"
	"github.com/tenon-faas/tenon/internal/base/socket"
	"github.com/tenon-faas/tenon/test/testenv"
)

// getOverSockets calls f twice on one connection, with real sockets on both sides of the router. It returns the last
// body, and how many bytes of both the router has spliced.
func (w *world) getOverSockets() (body []byte, spliced int64, err error) {
	w.connect = func() (net.Conn, net.Conn) {
		near, file, err := socket.Pair()
		testenv.Must(w.t, err)
		defer file.Close()
		far, err := net.FileConn(file)
		testenv.Must(w.t, err)
		return socket.Direct(near), far
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(w.t, err)
	handler := http.HandlerFunc(func(to http.ResponseWriter, r *http.Request) {
		w.router.ServeHTTP(spliceCounter{to, &spliced}, r)
	})
	stop := httpserve.Clients{Max: 10, Timeout: clientTimeout}.Serve(listener, handler, slog.New(slog.DiscardHandler))
	caller := &http.Client{Transport: &http.Transport{}}
	for i := 0; i < 2 && err == nil; i++ {
		var response *http.Response
		response, err = caller.Get("http://" + listener.Addr().String() + "/f")
		testenv.Must(w.t, err)
		body, err = io.ReadAll(response.Body)
		_ = response.Body.Close()
	}
	caller.CloseIdleConnections()
	stop(w.t.Context())
	for _, l := range w.leases {
		l.pool.Close()
	}
	return body, spliced, err
}

type spliceCounter struct {
	http.ResponseWriter
	spliced *int64
}

func (c spliceCounter) ReadFrom(source io.Reader) (int64, error) {
	n, err := c.ResponseWriter.(io.ReaderFrom).ReadFrom(source)
	*c.spliced += n
	return n, err
}

func (c spliceCounter) Unwrap() http.ResponseWriter { return c.ResponseWriter }

func TestALongAnswerIsSplicedAndMetered(t *testing.T) {
	content := make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	for name, tt := range map[string]struct {
		// The instance announces length bytes, and writes sent of them in parts of a size.
		length, sent, part  int
		spliced, tenantFull bool
	}{
		"at once":                  {length: 3 << 20, sent: 3 << 20, part: 3 << 20, spliced: true},
		"in tiny parts":            {length: longAnswer, sent: longAnswer, part: 50},
		"with more than announced": {length: 1<<20 + 1, sent: 2 << 20, part: 2 << 20, spliced: true},
		"broken off":               {length: 2 << 20, sent: 1 << 20, part: 1 << 20, spliced: true},
		"with no memory to spare":  {length: 1 << 20, sent: 1 << 20, part: 1 << 20, tenantFull: true},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, Settings{}, func(t *testing.T, w *world) {
				w.instance = func(_ *http.Request, conn net.Conn) {
					_, _ = fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n", tt.length)
					for part := range slices.Chunk(content[:tt.sent], tt.part) {
						_, _ = conn.Write(part)
					}
				}
				for state := range w.router.opts.Tenants.byName.All() {
					if tt.tenantFull {
						state.counters.memory.Add(maxSpareMemory)
						defer state.counters.memory.Add(-maxSpareMemory)
					}
				}
				body, spliced, err := w.getOverSockets()
				want := content[:min(tt.length, tt.sent)]
				testenv.Equal(t, "the body is the instance's", bytes.Equal(body, want), true)
				testenv.Equal(t, "the caller sees a failure", err != nil, tt.sent < tt.length)
				testenv.Equal(t, "it is spliced", spliced > 0, tt.spliced)
				testenv.Equal(t, "the bytes metered", w.usage[0].BytesOut, int64(len(want)))
				testenv.Equal(t, "the call has failed", w.usage[0].Failed, tt.sent < tt.length)
			})
		})
	}
}
