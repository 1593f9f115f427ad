package upstream

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/tenon-faas/tenon/internal/base/socket"
	"github.com/tenon-faas/tenon/test/testenv"
)

// Each instance has begun a stream, or is being sent a body, when its caller hangs up.
func TestOnlyAnInstanceThatIgnoresAHangUpIsOverdue(t *testing.T) {
	const begun = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n"
	spins := func(ctx context.Context, _ io.ReadWriter) { <-ctx.Done() }
	hangsUp := func(_ context.Context, conn io.ReadWriter) { _, _ = io.Copy(io.Discard, conn) }
	for name, tt := range map[string]struct {
		uploading bool
		react     func(context.Context, io.ReadWriter)
		overdue   bool
	}{
		"it spins":                     {react: spins, overdue: true},
		"it spins during an upload":    {uploading: true, react: spins, overdue: true},
		"it hangs up":                  {react: hangsUp},
		"it hangs up during an upload": {uploading: true, react: hangsUp},
		"it ends the answer": {react: func(ctx context.Context, conn io.ReadWriter) {
			hangsUp(ctx, conn)
			_, _ = io.WriteString(conn, "0\r\n\r\n")
			<-ctx.Done()
		}},
		"it writes until that fails": {react: func(_ context.Context, conn io.ReadWriter) {
			for err := error(nil); err == nil; time.Sleep(time.Millisecond) {
				_, err = io.WriteString(conn, "2\r\nok\r\n")
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ours, theirs, err := socket.Pair()
			testenv.Must(t, err)
			go func() {
				defer theirs.Close()
				_, _ = http.ReadRequest(bufio.NewReader(theirs))
				if !tt.uploading {
					_, _ = io.WriteString(theirs, begun)
				}
				tt.react(t.Context(), theirs)
			}()
			caller, hangUp := context.WithCancel(t.Context())
			hangUp()
			request := &Request{}
			request.HTTP, err = http.NewRequestWithContext(caller, "POST", "http://function/", nil)
			testenv.Must(t, err)
			if tt.uploading {
				request.Length = -1
				request.Stream = io.MultiReader(strings.NewReader("part"), iotest.ErrReader(io.ErrUnexpectedEOF))
			}
			timeout := time.Minute
			if tt.overdue {
				timeout = 200 * time.Millisecond
			}
			pool := NewPool(func() (net.Conn, error) { return ours, nil })
			response, exchange, err := pool.Send(request, time.Now().Add(timeout)) //nolint:bodyclose // the exchange is the body
			if err == nil {
				_, err = io.Copy(io.Discard, response.Body)
			}
			defer exchange.Close()
			testenv.Equal(t, "the exchange has failed", err != nil, true)
			testenv.Equal(t, "it is overdue", exchange.Overdue(time.Now()), tt.overdue)
			testenv.Equal(t, "the function is at fault", exchange.Broken(), tt.overdue && !tt.uploading)
		})
	}
}
