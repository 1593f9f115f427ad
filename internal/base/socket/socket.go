// Package socket reads and writes short messages without telling Go's scheduler.
//
// An ordinary read or write wakes the scheduler's monitor thread, which then polls every 20 µs, and hands
// the processor to another thread if it finds the call still running. A write to a pod takes that long, since
// it runs the node's whole network stack. Neither is of use for a socket that never blocks.
package socket

import (
	"errors"
	"net"
	"syscall"
)

// CloseWrite ends what conn sends, if it can do that and still receive.
func CloseWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// Quiet reports whether the peer has neither closed raw nor sent anything. If it has, a byte is lost.
func Quiet(raw syscall.RawConn) (quiet bool) {
	return raw.Control(func(fd uintptr) { quiet = wouldWait(fd) }) == nil && quiet
}
