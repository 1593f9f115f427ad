package netstack

import (
	"net"
	"sync"
	"time"
)

const (
	dnsPort = 53
	udpIdle = 30 * time.Second
	// dnsIdle replaces udpIdle once every DNS query has its answer. It is short, because each lookup is a flow and
	// counts against MaxConnections.
	dnsIdle = 50 * time.Millisecond
)

// udpFlow is a UDP connection that times out when it is idle, since nothing else would end it.
type udpFlow struct {
	net.Conn
	dns bool

	// mu guards unanswered, which is the datagrams sent less those received.
	mu         sync.Mutex
	unanswered int
}

func (f *udpFlow) Read(p []byte) (int, error) {
	n, err := f.Conn.Read(p)
	f.extend(-1)
	return n, err
}

func (f *udpFlow) Write(p []byte) (int, error) {
	f.extend(1)
	return f.Conn.Write(p)
}

func (f *udpFlow) extend(sent int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	idle := udpIdle
	f.unanswered += sent
	if f.dns && f.unanswered <= 0 {
		idle = dnsIdle
	}
	_ = f.SetReadDeadline(time.Now().Add(idle))
}
