package invoke

import (
	"context"
	"net"
	"sync/atomic"
	"time"
)

// A Service can lead to a router that has just stopped, so a dial is short and is tried again.
const (
	dialTimeout = 2 * time.Second
	dialPause   = 200 * time.Millisecond
	dialTries   = 10
)

// serviceDialer connects to one Service. It caches the Service's address, and looks the name up again only after a
// failure. Most calls have a connection of their own, and a cluster's DNS loses packets, each of which would cost a
// dialTimeout.
type serviceDialer struct {
	connect func(ctx context.Context, network, address string) (net.Conn, error)
	// found is the Service's cluster address, or nil. The cluster still spreads its connections over the routers.
	found atomic.Pointer[string]
}

func (d *serviceDialer) dial(ctx context.Context, network, name string) (conn net.Conn, err error) {
	for range dialTries {
		address := name
		if found := d.found.Load(); found != nil {
			address = *found
		}
		conn, err = d.connect(ctx, network, address)
		if err == nil {
			d.found.Store(new(conn.RemoteAddr().String()))
			return conn, nil
		}
		if ctx.Err() != nil {
			break
		}
		d.found.Store(nil)
		time.Sleep(dialPause)
	}
	return nil, err
}
