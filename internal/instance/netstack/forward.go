package netstack

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/socket"
)

const (
	// acceptPause follows a failed Accept, as when the process is out of descriptors.
	acceptPause = 20 * time.Millisecond
	// refusalTime is how long a sandbox has to read why its connection leads nowhere.
	refusalTime = 2 * time.Second
)

// DialRouter opens a connection on which a router serves one tenant.
type DialRouter func(ctx context.Context) (net.Conn, error)

// Forward joins each connection of a sandbox's listener to a new one to a router, until ctx ends and the listener is
// closed. It parses nothing, so the router sees what it would see of a pod. Past MaxConnections, further ones wait in
// the listener's backlog.
func (dial DialRouter) Forward(ctx context.Context, listener net.Listener) {
	var wg sync.WaitGroup
	defer wg.Wait()
	open := make(chan struct{}, MaxConnections)
	for {
		select {
		case open <- struct{}{}:
		case <-ctx.Done():
			_ = listener.Close()
			return
		}
		inside, err := listener.Accept()
		if err != nil {
			<-open
			if errors.Is(err, net.ErrClosed) || !lifecycle.Sleep(ctx, acceptPause) {
				return
			}
			continue
		}
		wg.Go(func() {
			dial.forward(ctx, inside)
			<-open
		})
	}
}

func (dial DialRouter) forward(ctx context.Context, inside net.Conn) {
	outside, err := dial(ctx)
	if err == nil {
		splice(ctx, inside, outside)
		return
	}
	defer inside.Close()
	defer context.AfterFunc(ctx, func() { _ = inside.Close() })()
	answerUnreachable(inside, err)
}

// answerUnreachable answers a sandbox's first request with a 503, and then discards what it sends. Closing at once
// would reset the connection before the answer is read.
func answerUnreachable(inside net.Conn, cause error) {
	_ = inside.SetDeadline(time.Now().Add(refusalTime))
	if _, err := inside.Read(make([]byte, 1)); err != nil { // a client takes an earlier answer for a stray one
		return
	}
	message := "tenon: cannot reach the router: " + cause.Error() + "\n"
	_, _ = fmt.Fprintf(inside, "HTTP/1.1 503 Service Unavailable\r\nContent-Type: text/plain; charset=utf-8\r\n"+
		"Content-Length: %d\r\nRetry-After: 1\r\nConnection: close\r\n\r\n%s", len(message), message)
	_ = socket.CloseWrite(inside)
	_, _ = io.Copy(io.Discard, inside)
}
