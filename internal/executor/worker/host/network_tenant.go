package host

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"

	"github.com/tenon-faas/tenon/internal/base/socket"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/internal/tenant/egress"
)

// maxTenantConnections is how many connections all of a tenant's instances in one worker may have open. Each costs the
// worker descriptors and buffers, which no instance's limit counts.
const maxTenantConnections = 1024

// connectionSize is about the bytes that a connection's buffers take when they are full.
const connectionSize = 256 << 10

var (
	errCutOff = fmt.Errorf("%w: the tenant is suspended or removed, or its plan is unknown", egress.ErrRefused)

	errTooManyConnections = fmt.Errorf("the tenant has %d connections open from this worker; close some",
		maxTenantConnections)
)

// heldTenant is a tenant that has instances in this worker.
type heldTenant struct {
	name      string
	instances int
	policy    egress.Policy
	// connections counts those that are open or being made.
	connections atomic.Int64

	// mu guards the rest, and is held while policy changes.
	mu      sync.Mutex
	version int64
	pass    string
	// open is false while the tenant may not reach the routers.
	open bool
	// toRouters are the open connections that the pass has been shown on.
	toRouters map[*routerConn]struct{}
}

// update puts a copy of the tenant in force unless it is outdated, and closes the connections that it does not allow.
func (h *heldTenant) update(t wire.Tenant) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if t.Version < h.version {
		return
	}
	h.version = t.Version
	h.pass = t.Pass
	h.open = !t.CutOff
	h.policy.Enforce(egress.Rules{Allowed: t.Network, APIServer: t.APIServer})
	if t.CutOff {
		for conn := range h.toRouters {
			_ = conn.Conn.Close()
		}
	}
}

// dialRouter opens a connection on which a router serves the tenant.
func (h *heldTenant) dialRouter(ctx context.Context, routers *routers) (net.Conn, error) {
	h.mu.Lock()
	pass, open := h.pass, h.open
	h.mu.Unlock()
	if !open {
		return nil, errCutOff
	}
	dialled, err := routers.dial(ctx, pass)
	if err != nil {
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.open {
		return nil, errors.Join(errCutOff, dialled.Close())
	}
	conn := &routerConn{Conn: dialled, tenant: h}
	if h.toRouters == nil {
		h.toRouters = map[*routerConn]struct{}{}
	}
	h.toRouters[conn] = struct{}{}
	return conn, nil
}

// routerConn is a connection to a router that its tenant knows of, until it is closed.
type routerConn struct {
	net.Conn
	tenant *heldTenant
}

func (c *routerConn) Close() error {
	c.tenant.mu.Lock()
	delete(c.tenant.toRouters, c)
	c.tenant.mu.Unlock()
	return c.Conn.Close()
}

// CloseWrite closes the whole connection, since a router takes either for a hang-up. A half-close would leave the
// worker's port in TIME_WAIT.
func (c *routerConn) CloseWrite() error { return c.Close() }

// withinLimit calls dial, unless the tenant has maxTenantConnections.
func (h *heldTenant) withinLimit(dial func() (net.Conn, error)) (net.Conn, error) {
	uncount := sync.OnceFunc(func() { h.connections.Add(-1) })
	if h.connections.Add(1) > maxTenantConnections {
		uncount()
		return nil, errTooManyConnections
	}
	conn, err := dial()
	if err != nil {
		uncount()
		return nil, err
	}
	return &countedConn{Conn: conn, uncount: uncount}, nil
}

// countedConn counts against its tenant's limit until it is closed.
type countedConn struct {
	net.Conn
	uncount func()
}

func (c *countedConn) Close() error {
	c.uncount()
	return c.Conn.Close()
}

func (c *countedConn) CloseWrite() error { return socket.CloseWrite(c.Conn) }
