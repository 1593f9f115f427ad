package host

import (
	"context"
	"errors"
	"net"
	"net/http"

	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/egress"
)

// network carries the connections of the sandboxes, under the rules of their tenants.
type network struct{}

func newNetwork(Options) (*network, error) { return &network{}, nil }

// close is called once the last sandbox is gone.
func (n *network) close() {}

// hold keeps what is known of a tenant until release is called, once. It is called for each instance, before router and
// dialer are.
func (n *network) hold(wire.Tenant) (release func(), err error) { return func() {}, nil }

// put takes the body of [wire.PutTenant].
func (n *network) put(wire.Tenant) error { return nil }

// router returns the handler of a tenant's calls to router.fission. t has only its name and UID.
func (n *network) router(tenant.Tenant) http.Handler { return http.NotFoundHandler() }

// dialer returns the dialer for all other connections of a tenant's instances.
func (n *network) dialer(tenant.Tenant) egress.Dial {
	return func(context.Context, string, string) (net.Conn, error) { return nil, errors.ErrUnsupported }
}
