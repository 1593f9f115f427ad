package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/tenon-faas/tenon/internal/base/socket"
)

const dialTimeout = 30 * time.Second

// Dial opens a connection on a tenant's behalf.
type Dial func(ctx context.Context, network, address string) (net.Conn, error)

// Policy is one tenant's rules, and the connections that they have let out. The zero value allows nothing.
type Policy struct {
	// apiServer, if it is set, returns the addresses that take the place of Rules.APIServer for a new connection.
	apiServer func() []netip.Addr

	// mu guards rules and open.
	mu    sync.Mutex
	rules Rules
	open  map[*conn]struct{}
}

// Dial opens a connection if the rules allow it, and closes it when they no longer do.
func (p *Policy) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout, Control: p.check}
	dialled, err := dialer.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return p.admit(dialled)
}

// check is a dialer's Control function.
func (p *Policy) check(_, resolved string, _ syscall.RawConn) error {
	target, err := netip.ParseAddrPort(resolved)
	if err != nil {
		return err
	}
	own, err := ownAddresses()
	if err != nil {
		return err
	}
	p.mu.Lock()
	rules := p.rules
	p.mu.Unlock()
	if p.apiServer != nil {
		rules.APIServer = p.apiServer()
	}
	return rules.Check(target, own)
}

// Enforce puts rules in force, and closes the open connections that they do not allow.
func (p *Policy) Enforce(rules Rules) {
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
func (p *Policy) admit(dialled net.Conn) (net.Conn, error) {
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
	policy *Policy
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
