package socket_test

import (
	"net"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tenon-faas/tenon/internal/base/socket"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestConnectionsOnLoopbackAreNotPaced(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	defer listener.Close()
	socket.SkipPacing(listener)
	dialled, err := net.Dial("tcp", listener.Addr().String())
	testenv.Must(t, err)
	defer dialled.Close()
	accepted, err := listener.Accept()
	testenv.Must(t, err)
	defer accepted.Close()
	file, err := accepted.(*net.TCPConn).File()
	testenv.Must(t, err)
	defer file.Close()
	control, err := unix.GetsockoptString(int(file.Fd()), unix.IPPROTO_TCP, unix.TCP_CONGESTION)
	testenv.Must(t, err)
	testenv.Equal(t, "the congestion control", control, "reno")
}
