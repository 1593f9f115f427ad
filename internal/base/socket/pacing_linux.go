package socket

import (
	"net"

	"golang.org/x/sys/unix"
)

// SkipPacing keeps the connections of a listener on loopback from pacing what they send. Where the machine's congestion
// control is BBR, that takes a timer for each packet of a long answer, and protects no network. Any other listener is
// left as it is.
func SkipPacing(l net.Listener) {
	tcp, ok := l.(*net.TCPListener)
	if !ok || !tcp.Addr().(*net.TCPAddr).IP.IsLoopback() {
		return
	}
	if raw, err := tcp.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // every kernel has Reno, and lets every user pick it
			_ = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
		})
	}
}
