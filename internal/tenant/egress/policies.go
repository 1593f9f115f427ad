package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/tenant"
)

// Policies holds each tenant's network rules. It is, or on a cluster belongs to, each tenant's part "isolation".
type Policies struct {
	plans *tenant.Plans
	// apiServer returns the public addresses of the Kubernetes API server.
	apiServer func() []netip.Addr
	tenants   tenant.Table[tenantPolicy]
}

// tenantPolicy is the policy of the tenant whose namespace has the UID.
type tenantPolicy struct {
	uid types.UID
	Policy
}

// NewPolicies returns the policies of `tenon serve`, whose API server is on this machine and needs no rule of its
// own. They let no tenant out until it is added.
func NewPolicies(plans *tenant.Plans) *Policies {
	return NewClusterPolicies(plans, func() []netip.Addr { return nil })
}

// NewClusterPolicies is NewPolicies for a cluster, where apiServer returns the API server's public addresses.
func NewClusterPolicies(plans *tenant.Plans, apiServer func() []netip.Addr) *Policies {
	return &Policies{plans: plans, apiServer: apiServer}
}

// Add puts the rules of t's plan in force, and ends the connections that they do not
// allow. With an unknown plan, t reaches nothing.
func (p *Policies) Add(ctx context.Context, t tenant.Tenant) error {
	if err := p.plans.Check(t); err != nil {
		return errors.Join(err, p.Remove(ctx, t))
	}
	current := p.tenants.Get(t.Name)
	if current == nil || current.uid != t.UID {
		if current != nil {
			current.Enforce(Rules{})
		}
		current = &tenantPolicy{uid: t.UID, Policy: Policy{apiServer: p.apiServer}}
		defer p.tenants.Put(t.Name, current)
	}
	current.Enforce(Rules{Allowed: p.plans.Of(t).Network})
	return nil
}

// Remove closes t's connections, and refuses new ones.
func (p *Policies) Remove(_ context.Context, t tenant.Tenant) error {
	if current := p.tenants.Take(t.Name); current != nil {
		current.Enforce(Rules{})
	}
	return nil
}

// Dialer returns a dialer that holds t to its rules.
func (p *Policies) Dialer(t tenant.Tenant) Dial {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		current := p.tenants.Get(t.Name)
		if current == nil || current.uid != t.UID {
			return nil, fmt.Errorf("%w: the tenant has no network rules", ErrRefused)
		}
		return current.Dial(ctx, network, address)
	}
}
