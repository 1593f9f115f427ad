// Package netstack carries a sandbox's traffic to the outside: a userspace network stack, and an HTTP proxy.
package netstack

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/channel"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/tenon-faas/tenon/internal/tenant/egress"
)

const (
	nic         = 1
	packetQueue = 512
	// tcpBuffer bounds what one connection holds in Tenon's memory, each way.
	tcpBuffer = 128 << 10
)

// Gateway terminates a sandbox's TCP and UDP over IPv4 in a userspace network stack, and forwards each flow through
// Dial.
type Gateway struct {
	Dial egress.Dial
	MTU  uint32
	// Nameserver is the address that the sandbox sends DNS queries to. They go
	// on to this machine's own name server.
	Nameserver netip.Addr
}

// Serve relays the packets of tun, which must be non-blocking, until it is closed. Until the first IPv4 packet it holds
// no stack and no buffer.
func (g Gateway) Serve(tun *os.File) error {
	packet, err := g.awaitFirst(tun)
	if err != nil {
		return err
	}
	r, err := g.newRelay(tun)
	if err != nil {
		return err
	}
	defer r.close()
	for {
		if isIPv4(packet) {
			in := stack.NewPacketBuffer(stack.PacketBufferOptions{Payload: buffer.MakeWithData(packet)})
			r.link.InjectInbound(ipv4.ProtocolNumber, in)
			in.DecRef()
		}
		n, err := tun.Read(packet[:g.MTU])
		if err != nil {
			return err
		}
		packet = packet[:n]
	}
}

// awaitFirst returns the first IPv4 packet, in a buffer that has room for any other.
func (g Gateway) awaitFirst(tun *os.File) ([]byte, error) {
	raw, err := tun.SyscallConn()
	if err != nil {
		return nil, err
	}
	for {
		if err := raw.Read(isReadable); err != nil {
			return nil, err
		}
		packet := make([]byte, g.MTU)
		n, err := tun.Read(packet)
		if err != nil || isIPv4(packet[:n]) {
			return packet[:n], err
		}
	}
}

// isReadable reports whether a read of the descriptor would not wait. It is also true if that is unknown.
func isReadable(fd uintptr) bool {
	ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
	return ready > 0 || err != nil
}

func isIPv4(packet []byte) bool { return header.IPVersion(packet) == header.IPv4Version }

type relay struct {
	Gateway
	ctx    context.Context
	cancel context.CancelFunc
	stack  *stack.Stack
	link   *channel.Endpoint
	// flows is a semaphore that holds the open flows to MaxConnections.
	flows  chan struct{}
	writer sync.WaitGroup
}

func (g Gateway) newRelay(tun io.Writer) (*relay, error) {
	r := &relay{Gateway: g, link: channel.New(packetQueue, g.MTU, ""), flows: make(chan struct{}, MaxConnections)}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.stack = stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol, udp.NewProtocol},
	})
	tcpForwarder := tcp.NewForwarder(r.stack, 0, MaxConnections, r.forwardTCP)
	r.stack.SetTransportProtocolHandler(tcp.ProtocolNumber, tcpForwarder.HandlePacket)
	r.stack.SetTransportProtocolHandler(udp.ProtocolNumber, udp.NewForwarder(r.stack, r.forwardUDP).HandlePacket)
	receiveBuffer := tcpip.TCPReceiveBufferSizeRangeOption{Min: tcp.MinBufferSize, Default: tcpBuffer, Max: tcpBuffer}
	sendBuffer := tcpip.TCPSendBufferSizeRangeOption{Min: tcp.MinBufferSize, Default: tcpBuffer, Max: tcpBuffer}
	for _, err := range []tcpip.Error{
		r.stack.SetTransportProtocolOption(tcp.ProtocolNumber, &receiveBuffer),
		r.stack.SetTransportProtocolOption(tcp.ProtocolNumber, &sendBuffer),
		r.stack.SetTransportProtocolOption(tcp.ProtocolNumber, new(tcpip.TCPTimeWaitTimeoutOption(time.Second))),
		r.stack.CreateNIC(nic, r.link),
		r.stack.SetPromiscuousMode(nic, true), // take packets for any address
		r.stack.SetSpoofing(nic, true),        // and answer from it
	} {
		if err != nil {
			r.close()
			return nil, fmt.Errorf("build the network stack: %s", err)
		}
	}
	r.stack.SetRouteTable([]tcpip.Route{{Destination: header.IPv4EmptySubnet, NIC: nic}})
	r.writer.Go(func() {
		for out := r.link.ReadContext(r.ctx); out != nil; out = r.link.ReadContext(r.ctx) {
			view := out.ToView()
			_, _ = tun.Write(view.AsSlice()) // TCP and UDP both allow for lost packets
			view.Release()
			out.DecRef()
		}
	})
	return r, nil
}

func (r *relay) close() {
	r.cancel()
	r.writer.Wait()
	r.stack.Destroy()
	r.link.Close()
}

// open dials the destination of a flow, unless the sandbox has MaxConnections open. After a success, the caller must
// call done.
func (r *relay) open(network string, id stack.TransportEndpointID) (net.Conn, error) {
	select {
	case r.flows <- struct{}{}:
	default:
		return nil, fmt.Errorf("more than %d connections", MaxConnections)
	}
	target := netip.AddrPortFrom(netip.AddrFrom4(id.LocalAddress.As4()), id.LocalPort)
	dial := r.Dial
	if target == netip.AddrPortFrom(r.Nameserver, dnsPort) {
		dial, target = new(net.Dialer).DialContext, hostNameserver()
	}
	conn, err := dial(r.ctx, network, target.String())
	if err != nil {
		<-r.flows
	}
	return conn, err
}

func (r *relay) done(outside net.Conn) {
	_ = outside.Close()
	<-r.flows
}

// forwardTCP completes the sandbox's handshake only once the destination has accepted, so that the sandbox sees a
// refused connection as refused.
func (r *relay) forwardTCP(request *tcp.ForwarderRequest) {
	outside, err := r.open("tcp", request.ID())
	if err != nil {
		request.Complete(true)
		return
	}
	defer r.done(outside)
	var queue waiter.Queue
	endpoint, failure := request.CreateEndpoint(&queue)
	request.Complete(failure != nil)
	if failure == nil {
		splice(r.ctx, gonet.NewTCPConn(&queue, endpoint), outside)
	}
}

func (r *relay) forwardUDP(request *udp.ForwarderRequest) (handled bool) {
	outside, err := r.open("udp", request.ID())
	if err != nil {
		return false
	}
	var queue waiter.Queue
	endpoint, failure := request.CreateEndpoint(&queue)
	if failure != nil {
		r.done(outside)
		return false
	}
	go func() {
		defer r.done(outside)
		flow := &udpFlow{Conn: outside, dns: request.ID().LocalPort == dnsPort}
		splice(r.ctx, gonet.NewUDPConn(&queue, endpoint), flow)
	}()
	return true
}
