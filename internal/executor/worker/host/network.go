package host

import (
	"context"
	"errors"
	"net"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/internal/instance/netstack"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/egress"
)

var errUnnamedTenant = errors.New("the tenant has no name or no UID")

// network carries the connections of the sandboxes, under the rules of their tenants.
type network struct {
	routers *routers

	// mu guards tenants, and each one's instances. It comes before heldTenant.mu.
	mu      sync.Mutex
	tenants map[types.UID]*heldTenant
}

func newNetwork(opts Options) (*network, error) {
	routers, err := newRouters(opts.RouterAddr, opts.Log)
	if err != nil {
		return nil, err
	}
	return &network{routers: routers, tenants: map[types.UID]*heldTenant{}}, nil
}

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

// buffersOf returns a gauge of the bytes that the worker may hold for a tenant's connections, divided among its
// instances.
func (n *network) buffersOf(t tenant.Tenant) func() int64 {
	held := n.heldOrClosed(t)
	return func() int64 {
		connections := held.connections.Load()
		if connections == 0 {
			return 0
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		return connections * connectionSize / int64(max(held.instances, 1))
	}
}

// routerDialer returns the dialer for the connections of a tenant's instances to router.fission. t has only its name
// and UID.
func (n *network) routerDialer(t tenant.Tenant) netstack.DialRouter {
	held := n.heldOrClosed(t)
	return func(ctx context.Context) (net.Conn, error) {
		return held.withinLimit(func() (net.Conn, error) { return held.dialRouter(ctx, n.routers) })
	}
}

// dialer returns the dialer for all other connections of a tenant's instances. As in a pod, the routers' Service is
// open on any plan, and is the same as router.fission.
func (n *network) dialer(t tenant.Tenant) egress.Dial {
	held := n.heldOrClosed(t)
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		return held.withinLimit(func() (net.Conn, error) {
			if network == "tcp" && n.routers.areAt(ctx, address) {
				return held.dialRouter(ctx, n.routers)
			}
			return held.policy.Dial(ctx, network, address)
		})
	}
}
