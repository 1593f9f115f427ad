// Package redial connects to a Kubernetes Service whose pods come and go.
package redial

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

const (
	// tryTimeout is short, because a Service can lead to a pod that has just stopped.
	tryTimeout = 2 * time.Second
	pause      = 200 * time.Millisecond
)

// Limit says when a [Dialer] gives up: once it has made Tries tries, and Timeout has passed too.
type Limit struct {
	Tries   int
	Timeout time.Duration
}

// Dialer makes TLS connections, and tries again after a failure.
//
// A cluster's DNS loses packets and has outages, while a Service keeps its address. So a Dialer remembers the address
// at which it reached each name, and only a dial's every second try looks the name up again. The cluster still spreads
// the connections over the Service's pods.
type Dialer struct {
	limit   Limit
	connect func(ctx context.Context, network, address string) (net.Conn, error)
	// found maps a name and port to the address that last answered for it.
	found sync.Map
}

// New returns a Dialer that makes its handshakes with config.
func New(config *tls.Config, limit Limit) *Dialer {
	connect := func(ctx context.Context, network, address string) (net.Conn, error) {
		// Lookups through one resolver join those under way, so a try would wait for the packet that the last one lost.
		tcp := &net.Dialer{Timeout: tryTimeout, Resolver: &net.Resolver{}}
		return (&tls.Dialer{Config: config, NetDialer: tcp}).DialContext(ctx, network, address)
	}
	return &Dialer{limit: limit, connect: connect}
}

// Dial connects to an address. If it gives up, it returns the error of its last try.
func (d *Dialer) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	deadline := time.Now().Add(d.limit.Timeout)
	for try := 1; ; try++ {
		conn, err := d.connect(ctx, network, d.target(address, try))
		if err == nil {
			d.remember(address, conn.RemoteAddr())
			return conn, nil
		}
		if try >= d.limit.Tries && !time.Now().Before(deadline) {
			return nil, err
		}
		if !lifecycle.Sleep(ctx, pause) {
			return nil, ctx.Err()
		}
	}
}

func (d *Dialer) target(address string, try int) string {
	found, ok := d.found.Load(address)
	if !ok || try%2 == 0 {
		return address
	}
	return found.(string)
}

// remember keeps nothing for an IP address, so the map does not grow as pods are replaced.
func (d *Dialer) remember(address string, found net.Addr) {
	if _, err := netip.ParseAddrPort(address); err != nil {
		d.found.Store(address, found.String())
	}
}
