package egress

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/tenant"
)

const dialTimeout = 30 * time.Second

// Dial opens a connection on a tenant's behalf.
type Dial func(ctx context.Context, network, address string) (net.Conn, error)

// Policies holds each tenant's rules. It is each tenant's part "isolation".
type Policies struct {
	plans   *tenant.Plans
	tenants tenant.Table[policy]
}

type policy struct {
	uid   types.UID
	rules Rules
}

// NewPolicies returns policies that let nobody out yet.
func NewPolicies(plans *tenant.Plans) *Policies { return &Policies{plans: plans} }

// Add puts the rules of t's plan in force. With an unknown plan, t reaches nothing.
func (p *Policies) Add(_ context.Context, t tenant.Tenant) error {
	if err := p.plans.Check(t); err != nil {
		p.tenants.Take(t.Name)
		return err
	}
	p.tenants.Put(t.Name, &policy{uid: t.UID, rules: RulesOf(p.plans.Of(t))})
	return nil
}

// Remove closes t's way out.
func (p *Policies) Remove(_ context.Context, t tenant.Tenant) error {
	p.tenants.Take(t.Name)
	return nil
}

// Dialer returns the way out for t.
func (p *Policies) Dialer(t tenant.Tenant) Dial {
	dialer := &net.Dialer{Timeout: dialTimeout, Control: func(_, address string, _ syscall.RawConn) error {
		policy := p.tenants.Get(t.Name)
		if policy == nil || policy.uid != t.UID {
			return fmt.Errorf("%w: the tenant has no network rules", ErrRefused)
		}
		target, err := netip.ParseAddrPort(address)
		if err != nil {
			return err
		}
		own, err := ownAddresses()
		if err != nil {
			return err
		}
		return policy.rules.Check(target.Addr(), own)
	}}
	return dialer.DialContext
}

func ownAddresses() ([]netip.Addr, error) {
	addrs, err := net.InterfaceAddrs()
	var own []netip.Addr
	for _, addr := range addrs {
		if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
			own = append(own, prefix.Addr().Unmap())
		}
	}
	return own, err
}
