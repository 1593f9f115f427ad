//go:build !linux

package socket

import "net"

// Direct returns conn as it is, since only Linux has system calls that a program may make itself.
func Direct(conn net.Conn) net.Conn { return conn }
