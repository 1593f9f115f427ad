package invoke

import (
	"context"
	"net"
	"sync/atomic"
	"time"
)

// A Service can lead to a router that has just gone.
const dialTimeout, dialPause, dialTries = 2 * time.Second, 200 * time.Millisecond, 10

// serviceDialer connects to one Service. It looks the name up only until that has worked, and again after a failure:
// most calls have a connection of their own, and a cluster's DNS loses packets, each of which would cost a dialTimeout.
type serviceDialer struct {
	connect func(ctx context.Context, network, address string) (net.Conn, error)
	// found is the Service's own address, behind which the cluster spreads the connections.
	found atomic.Pointer[string]
}

func (d *serviceDialer) dial(ctx context.Context, network, name string) (conn net.Conn, err error) {
	for range dialTries {
		address := name
		if found := d.found.Load(); found != nil {
			address = *found
		}
		if conn, err = d.connect(ctx, network, address); err == nil {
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
