package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"syscall"

	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// Brokers opens the connections of a tenant's queue triggers to their brokers.
type Brokers struct {
	// Network returns the dialer of the tenant's functions, for a plan that lets triggers reach what those can.
	Network func(tenant.Tenant) Dial
	// JetStream lists the servers that hold Tenon's own streams, as --nats-url does. No plan opens them.
	JetStream string
}

// Dialer returns a dialer that reaches only the brokers that allowed lists. The caller must close the connections
// that list changes.
func (b Brokers) Dialer(t tenant.Tenant, allowed plan.Queues) Dial {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		dial := (&net.Dialer{Timeout: dialTimeout}).DialContext
		switch listing := allowed.Lists(address); {
		case listing == plan.ByName:
		case listing == plan.InDomain:
			dial = (&net.Dialer{Timeout: dialTimeout, Control: refuseReserved}).DialContext
		case slices.Contains(allowed.Brokers, plan.ByNetwork):
			dial = b.Network(t)
		default:
			return nil, fmt.Errorf("%s is %w: the tenant's plan does not list it", address, ErrRefused)
		}
		conn, err := dial(ctx, network, address)
		if err == nil && b.isJetStream(ctx, conn.RemoteAddr()) {
			refused := fmt.Errorf("%s is %w: it holds Tenon's own streams", address, ErrRefused)
			return nil, errors.Join(refused, conn.Close())
		}
		return conn, err
	}
}

// refuseReserved is a dialer's Control function. It refuses the addresses that no network rule can open.
func refuseReserved(_, resolved string, _ syscall.RawConn) error {
	target, err := netip.ParseAddrPort(resolved)
	if err != nil {
		return err
	}
	own, err := ownAddresses()
	if err != nil {
		return err
	}
	return Rules{Allowed: []plan.Rule{{Zone: plan.Internet}, {Zone: plan.Private}}}.Check(target, own)
}

// isJetStream reports whether remote is one of the servers of Tenon's own streams. It resolves their names each time,
// since their addresses change.
func (b Brokers) isJetStream(ctx context.Context, remote net.Addr) bool {
	target, _ := netip.ParseAddrPort(remote.String())
	for entry := range strings.SplitSeq(b.JetStream, ",") {
		entry = strings.TrimSpace(entry)
		if !strings.Contains(entry, "://") {
			entry = "nats://" + entry
		}
		server, err := url.Parse(entry)
		if err != nil || server.Hostname() == "" {
			continue
		}
		if port := fmt.Sprint(target.Port()); port != server.Port() && port != "4222" {
			continue
		}
		addrs, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", server.Hostname())
		if slices.ContainsFunc(addrs, func(addr netip.Addr) bool { return addr.Unmap() == target.Addr().Unmap() }) {
			return true
		}
	}
	return false
}
