//go:build !linux

package socket

import (
	"errors"
	"net"
	"syscall"
)

// Direct returns conn as it is, since only Linux has system calls that a program may make itself.
func Direct(conn net.Conn) net.Conn { return conn }

func wouldWait(fd uintptr) bool {
	_, err := syscall.Read(int(fd), make([]byte, 1))
	return errors.Is(err, syscall.EAGAIN)
}
