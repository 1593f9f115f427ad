package host

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/internal/instance/netstack"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/egress"
)

var (
	errUnnamedTenant = errors.New("the tenant has no name or no UID")
	errCutOff        = fmt.Errorf("%w: the tenant is suspended or removed, or its plan is unknown", egress.ErrRefused)
)

// network carries the connections of the sandboxes, under the rules of their tenants.
type network struct {
	routers *routers

	// mu guards tenants, and each one's instances. It comes before heldTenant.mu.
	mu      sync.Mutex
	tenants map[types.UID]*heldTenant
}

// heldTenant is a tenant that has instances in this worker.
type heldTenant struct {
	name      string
	instances int
	policy    egress.Policy

	// mu guards the rest, and is held while policy changes.
	mu      sync.Mutex
	version int64
	pass    string
	// open is false while the tenant may not reach the routers.
	open bool
	// toRouters are the open connections that the pass has been shown on.
	toRouters map[*routerConn]struct{}
}

func newNetwork(opts Options) (*network, error) {
	routers, err := newRouters(opts.RouterAddr, opts.Log)
	if err != nil {
		return nil, err
	}
	return &network{routers: routers, tenants: map[types.UID]*heldTenant{}}, nil
}

// close is called once the last sandbox is gone.
func (n *network) close() {}

// hold keeps what is known of a tenant until release is called, once. It is called for each instance, before
// routerDialer and dialer are.
func (n *network) hold(t wire.Tenant) (release func(), err error) {
	if t.Name == "" || t.UID == "" {
		return nil, errUnnamedTenant
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	held := n.tenants[t.UID]
	if held == nil {
		held = &heldTenant{name: t.Name}
		n.tenants[t.UID] = held
	}
	held.instances++
	held.update(t)
	return func() { n.release(t.UID, held) }, nil
}

func (n *network) release(uid types.UID, held *heldTenant) {
	n.mu.Lock()
	defer n.mu.Unlock()
	held.instances--
	if held.instances == 0 {
		delete(n.tenants, uid)
	}
}

// put takes the body of [wire.PutTenant]. It ignores a tenant that has no instance here.
func (n *network) put(t wire.Tenant) error {
	if t.Name == "" || t.UID == "" {
		return errUnnamedTenant
	}
	if held := n.find(t.UID); held != nil {
		held.update(t)
	}
	return nil
}

// list answers [wire.ListTenants].
func (n *network) list() []wire.HeldTenant {
	n.mu.Lock()
	defer n.mu.Unlock()
	all := make([]wire.HeldTenant, 0, len(n.tenants))
	for uid, held := range n.tenants {
		held.mu.Lock()
		owner := wire.Owner{Name: held.name, UID: uid, Pass: held.pass}
		all = append(all, wire.HeldTenant{Owner: owner, Version: held.version})
		held.mu.Unlock()
	}
	return all
}

func (n *network) find(uid types.UID) *heldTenant {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.tenants[uid]
}

// heldOrClosed returns a tenant that is held, or else one that reaches nothing.
func (n *network) heldOrClosed(t tenant.Tenant) *heldTenant {
	if held := n.find(t.UID); held != nil {
		return held
	}
	return &heldTenant{name: t.Name}
}

// routerDialer returns the dialer for the connections of a tenant's instances to router.fission. t has only its name
// and UID.
func (n *network) routerDialer(t tenant.Tenant) netstack.DialRouter {
	held := n.heldOrClosed(t)
	return func(ctx context.Context) (net.Conn, error) { return held.dialRouter(ctx, n.routers) }
}

// dialer returns the dialer for all other connections of a tenant's instances. As in a pod, the routers' Service is
// open on any plan, and is the same as router.fission.
func (n *network) dialer(t tenant.Tenant) egress.Dial {
	held := n.heldOrClosed(t)
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		if network == "tcp" && n.routers.areAt(ctx, address) {
			return held.dialRouter(ctx, n.routers)
		}
		return held.policy.Dial(ctx, network, address)
	}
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
