package netstack

import (
	"context"
	"errors"
	"net"
	"os"
	"runtime"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"

	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// serve runs a gateway on a pair of datagram sockets, which keep packets apart as a tun device does. It returns the
// sandbox's end, and a function that returns once the gateway has stopped.
func serve(t *testing.T, g Gateway) (inside *os.File, stop func()) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
	testenv.Must(t, err)
	testenv.Must(t, unix.SetNonblock(fds[0], true))
	tun, inside := os.NewFile(uintptr(fds[0]), "tun"), os.NewFile(uintptr(fds[1]), "inside")
	done := make(chan error)
	go func() { done <- g.Serve(tun) }()
	return inside, func() {
		testenv.Must(t, tun.Close())
		<-done
		testenv.Must(t, inside.Close())
	}
}

// datagram returns an IPv4 packet with an empty UDP datagram for 192.0.2.1.
func datagram(port uint16) []byte {
	packet := header.IPv4(make([]byte, header.IPv4MinimumSize+header.UDPMinimumSize))
	packet.Encode(&header.IPv4Fields{
		TotalLength: uint16(len(packet)), TTL: 64, Protocol: uint8(header.UDPProtocolNumber),
		SrcAddr: tcpip.AddrFrom4([4]byte{192, 0, 0, 2}), DstAddr: tcpip.AddrFrom4([4]byte{192, 0, 2, 1}),
	})
	packet.SetChecksum(^packet.CalculateChecksum())
	header.UDP(packet.Payload()).Encode(&header.UDPFields{SrcPort: 4000, DstPort: port, Length: header.UDPMinimumSize})
	return packet
}

func TestThePacketThatStartsTheStackIsNotLost(t *testing.T) {
	dialled := make(chan string, 2)
	inside, stop := serve(t, Gateway{MTU: 1500, Dial: func(_ context.Context, _, address string) (net.Conn, error) {
		dialled <- address
		return nil, errors.New("refused")
	}})
	defer stop()
	ipv6 := []byte{6 << 4, 0, 0, 0}
	for _, packet := range [][]byte{ipv6, datagram(1), ipv6, datagram(2)} {
		_, err := inside.Write(packet)
		testenv.Must(t, err)
	}
	if first, second := <-dialled, <-dialled; first != "192.0.2.1:1" || second != "192.0.2.1:2" {
		t.Errorf("dialled %s and %s", first, second)
	}
}

func TestASilentSandboxCostsNoBuffer(t *testing.T) {
	const mtu = 16 << 20
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, stop := serve(t, Gateway{MTU: mtu})
	stop()
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated >= mtu {
		t.Errorf("allocated %d bytes", allocated)
	}
}
