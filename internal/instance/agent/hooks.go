package agent

import (
	"bufio"
	"context"
	"crypto/subtle"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/tenon-faas/tenon/internal/instance/agent/link"
)

// ServeHooks answers the kubelet, and Fission's runtimes, until the listener is closed.
// It avoids http.Server, which would add to every pod's memory.
func (a *Agent) ServeHooks(ctx context.Context, listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			_ = conn.SetReadDeadline(time.Now().Add(handshakeTimeout))
			if request, err := http.ReadRequest(bufio.NewReader(io.LimitReader(conn, 8<<10))); err == nil {
				status := a.hook(ctx, request.URL.Path)
				const response = "HTTP/1.1 %d %s\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
				_, _ = fmt.Fprintf(conn, response, status, http.StatusText(status))
			}
		}()
	}
}

// hook handles a request for path, and returns the HTTP status.
func (a *Agent) hook(ctx context.Context, path string) int {
	switch {
	case path == link.EnrolledPath:
		ctx, cancel := context.WithTimeout(ctx, link.EnrolledWait)
		defer cancel()
		if wait(ctx, a.enrolled) != nil {
			return http.StatusServiceUnavailable
		}
	case subtle.ConstantTimeCompare([]byte(path), []byte(a.opts.Hook)) == 1:
		a.admission.Close()
		if wait(ctx, a.admission.Drained()) != nil {
			return http.StatusServiceUnavailable
		}
		a.awaitBackgroundWork() // the kubelet sends the runtime SIGTERM on this answer
	case path == "/wsevent/start", path == "/wsevent/end": // the agent counts WebSockets itself
	default:
		return http.StatusNotFound
	}
	return http.StatusOK
}
