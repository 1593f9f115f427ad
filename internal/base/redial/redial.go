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
	// The pause between tries starts short, because a Service can lead to a replica that does not listen.
	minPause = time.Millisecond
	maxPause = 200 * time.Millisecond
	// lookupPeriod is how long a dial keeps to a remembered address that fails, before it looks the name up again.
	lookupPeriod = time.Second
)

// Limit says when a [Dialer] gives up: once it has made Tries tries, and Timeout has passed too.
type Limit struct {
	Tries int
	// Timeout must be two seconds or more for the Dialer to find a Service that has moved.
	Timeout time.Duration
}

// Dialer makes TLS connections, and tries again after a failure.
//
// A cluster's DNS loses packets and has outages, while a Service keeps its address. So a Dialer remembers the address
// at which it reached each name. The cluster still spreads the connections over the Service's pods.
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
	began := time.Now()
	nextLookup := began.Add(lookupPeriod)
	pause := minPause
	for try := 1; ; try++ {
		target := address
		if time.Now().Before(nextLookup) {
			target = d.recall(address)
		}
		conn, err := d.connect(ctx, network, target)
		if err == nil {
			d.remember(address, conn.RemoteAddr())
			return conn, nil
		}
		if target == address {
			nextLookup = time.Now().Add(lookupPeriod)
		}
		if try >= d.limit.Tries && time.Since(began) >= d.limit.Timeout {
			return nil, err
		}
		if !lifecycle.Sleep(ctx, pause) {
			return nil, ctx.Err()
		}
		pause = min(2*pause, maxPause)
	}
}

// recall returns the address that last answered for a name, or else the name.
func (d *Dialer) recall(address string) string {
	found, ok := d.found.Load(address)
	if !ok {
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
