//go:build !linux

package socket

import (
	"errors"
	"net"
	"syscall"
)

// Direct returns conn unchanged, since only Linux lets a program make raw system calls.
func Direct(conn net.Conn) net.Conn { return conn }

// SkipPacing does nothing.
func SkipPacing(net.Listener) {}

func wouldBlock(fd uintptr) bool {
	_, err := syscall.Read(int(fd), make([]byte, 1))
	return errors.Is(err, syscall.EAGAIN)
}
