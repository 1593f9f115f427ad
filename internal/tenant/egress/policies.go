package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/socket"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const dialTimeout = 30 * time.Second

// Dial opens a connection on a tenant's behalf.
type Dial func(ctx context.Context, network, address string) (net.Conn, error)

// Policies holds each tenant's network rules. It is, or on a cluster belongs to, each tenant's part "isolation".
type Policies struct {
	plans *tenant.Plans
	// apiServer returns the public addresses of the Kubernetes API server.
	apiServer func() []netip.Addr
	tenants   tenant.Table[policy]
}

// policy is one tenant's rules, and the connections that they have let out.
type policy struct {
	uid types.UID

	// mu guards rules and open.
	mu    sync.Mutex
	rules Rules
	open  map[*conn]struct{}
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
			current.enforce(Rules{})
		}
		current = &policy{uid: t.UID}
		defer p.tenants.Put(t.Name, current)
	}
	current.enforce(Rules{Allowed: p.plans.Of(t).Network})
	return nil
}

// Remove closes t's connections, and refuses new ones.
func (p *Policies) Remove(_ context.Context, t tenant.Tenant) error {
	if current := p.tenants.Take(t.Name); current != nil {
		current.enforce(Rules{})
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
		dialer := net.Dialer{Timeout: dialTimeout, Control: func(_, resolved string, _ syscall.RawConn) error {
			return p.check(current, resolved)
		}}
		dialled, err := dialer.DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return current.admit(dialled)
	}
}

func (p *Policies) check(current *policy, address string) error {
	target, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	own, err := ownAddresses()
	if err != nil {
		return err
	}
	current.mu.Lock()
	rules := current.rules
	current.mu.Unlock()
	rules.APIServer = p.apiServer()
	return rules.Check(target, own)
}

// enforce puts rules in force, and closes the open connections that they do not allow.
func (p *policy) enforce(rules Rules) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rules = rules
	for c := range p.open {
		if rules.Check(c.target, nil) != nil {
			_ = c.Conn.Close()
		}
	}
}

// admit records a connection, unless the rules have closed its target while it was being made.
func (p *policy) admit(dialled net.Conn) (net.Conn, error) {
	target, _ := netip.ParseAddrPort(dialled.RemoteAddr().String()) // Check refuses the zero value
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.rules.Check(target, nil); err != nil {
		return nil, errors.Join(err, dialled.Close())
	}
	c := &conn{Conn: dialled, policy: p, target: target}
	if p.open == nil {
		p.open = map[*conn]struct{}{}
	}
	p.open[c] = struct{}{}
	return c, nil
}

// conn is a connection that its policy knows of, until it is closed.
type conn struct {
	net.Conn
	policy *policy
	target netip.AddrPort
}

func (c *conn) Close() error {
	c.policy.mu.Lock()
	delete(c.policy.open, c)
	if len(c.policy.open) == 0 {
		c.policy.open = nil // a map keeps the size that it once had
	}
	c.policy.mu.Unlock()
	return c.Conn.Close()
}

func (c *conn) CloseWrite() error { return socket.CloseWrite(c.Conn) }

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
