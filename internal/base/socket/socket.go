// Package socket makes short reads and writes on sockets cheaper, moves long transfers between sockets with a [Pipe],
// and has helpers for half-closed, idle and paired sockets.
//
// An ordinary read or write tells Go's scheduler of the system call. That wakes the scheduler's monitor thread, which
// then polls every 20 µs, and hands the processor to another thread if it finds the call still running. A write to a
// pod takes that long, since it runs the node's whole network stack. Neither step is of use for a socket that never
// blocks, so [Direct] makes raw system calls.
//
// Between a router and an agent, that gives about a third more calls a second for small requests. It gains nothing for
// traffic with large requests in it, which go the ordinary way.
package socket

import (
	"errors"
	"net"
	"syscall"
)

// CloseWrite shuts down the sending side of conn. It returns errors.ErrUnsupported if conn cannot be half closed.
func CloseWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// Quiet reports, without blocking, whether the peer has neither closed raw nor sent anything. If the peer has sent
// something, Quiet consumes a byte of it.
func Quiet(raw syscall.RawConn) (quiet bool) {
	err := raw.Control(func(fd uintptr) { quiet = wouldBlock(fd) })
	return err == nil && quiet
}
