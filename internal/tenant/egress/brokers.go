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

// Brokers is the way out for a tenant's queue triggers.
type Brokers struct {
	// Network is the way of its functions.
	Network func(tenant.Tenant) Dial
	// JetStream lists the servers that hold Tenon's own streams, as --nats-url does. No plan opens them.
	JetStream string
}

// Dialer returns the way to the brokers that allowed lists. Its caller closes the connections when those change.
func (b Brokers) Dialer(t tenant.Tenant, allowed plan.Queues) Dial {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		dial := (&net.Dialer{Timeout: dialTimeout}).DialContext
		switch listing := allowed.Lists(address); {
		case listing == plan.ByName:
		case listing == plan.InDomain:
			dial = (&net.Dialer{Timeout: dialTimeout, Control: elsewhere}).DialContext
		case slices.Contains(allowed.Brokers, plan.ByNetwork):
			dial = b.Network(t)
		default:
			return nil, fmt.Errorf("%s is %w: the tenant's plan does not list it", address, ErrRefused)
		}
		conn, err := dial(ctx, network, address)
		if err == nil && b.isJetStream(ctx, conn.RemoteAddr()) {
			return nil, errors.Join(fmt.Errorf("%s is %w: it holds Tenon's own streams", address, ErrRefused), conn.Close())
		}
		return conn, err
	}
}

// elsewhere refuses what no network rule can open.
func elsewhere(_, resolved string, _ syscall.RawConn) error {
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

// isJetStream resolves the servers' names each time, since their addresses change.
func (b Brokers) isJetStream(ctx context.Context, remote net.Addr) bool {
	target, _ := netip.ParseAddrPort(remote.String())
	for entry := range strings.SplitSeq(b.JetStream, ",") {
		if entry = strings.TrimSpace(entry); !strings.Contains(entry, "://") {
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
