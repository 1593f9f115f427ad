package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/tenon-faas/tenon/internal/base/socket"
)

// inTransitTime is how long the bytes of an abandoned answer are taken to have been on their way already.
const inTransitTime = 100 * time.Millisecond

var errAbandoned = fmt.Errorf("nobody waits for the answer: %w", net.ErrClosed)

// watch abandons the exchange when the caller hangs up. An upgraded connection has no deadline, and is closed instead.
func (x *Exchange) watch(caller context.Context) {
	if x.deadline.IsZero() {
		x.stopWatching = context.AfterFunc(caller, func() { _ = x.conn.Close() })
		return
	}
	x.stopWatching = context.AfterFunc(caller, x.abandon)
	if caller.Err() != nil {
		x.abandoned.Store(true) // before the first Read
	}
}

// abandon shows the instance a caller that has hung up, but keeps the connection open for reading. So an instance that
// does not react is found out at the deadline, as if the caller had stayed.
func (x *Exchange) abandon() {
	x.abandoned.Store(true)
	if socket.CloseWrite(x.conn.Conn) != nil {
		_ = x.conn.Close()
	}
}

// awaitReaction drops an abandoned answer until the instance ends it or hangs up. An instance that writes on has not
// noticed yet, and learns of the hang-up from a write that fails after Close. err is that of the last read.
func (x *Exchange) awaitReaction(buffer []byte, err error) error {
	for began := time.Now(); err == nil && time.Since(began) < inTransitTime; {
		_, err = x.body.Read(buffer)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	x.complete = errors.Is(err, io.EOF)
	return errAbandoned
}

// Overdue reports whether the deadline has come before the end of the answer, so that the function may still be
// running. Call it when the answer is no longer being read.
func (x *Exchange) Overdue(now time.Time) bool {
	return !x.deadline.IsZero() && !x.arrived && !x.complete && !now.Before(x.deadline)
}
