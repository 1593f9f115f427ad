package netstack

import (
	"context"
	"io"
	"net"

	"github.com/tenon-faas/tenon/internal/base/socket"
)

// MaxConnections is how many connections one instance may have open to the
// outside, since each costs Tenon a descriptor.
const MaxConnections = 256

// splice copies between a and b until both directions have ended, or ctx has. It closes a and b.
func splice(ctx context.Context, a, b net.Conn) {
	closeBoth := func() { _, _ = a.Close(), b.Close() }
	defer closeBoth()
	defer context.AfterFunc(ctx, closeBoth)()
	pipe := func(to, from net.Conn) {
		if _, err := io.Copy(to, from); err != nil || socket.CloseWrite(to) != nil {
			closeBoth()
		}
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		pipe(a, b)
	}()
	pipe(b, a)
	<-done
}
