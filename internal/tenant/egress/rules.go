// Package egress decides which addresses a tenant may connect to, and makes the connections that Tenon opens on a
// tenant's behalf.
//
// Every connection is checked against the address that is really dialled, after any name has been resolved, and again
// whenever the tenant's plan changes.
package egress

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// ErrRefused marks a destination that the rules do not allow.
var ErrRefused = errors.New("not allowed")

// Rules say where a tenant may connect. The zero value allows nothing.
type Rules struct {
	Allowed []plan.Rule
	// APIServer holds the public addresses of a cluster's API server. They do not count as the internet, unless the
	// rules are open.
	APIServer []netip.Addr
}

var (
	// forbidden are the ranges that no plan can open.
	forbidden = prefixes(
		"0.0.0.0/8", "192.0.0.0/24", "240.0.0.0/4",
		"::/96", "2002::/16", "2001::/32", "64:ff9b:1::/48", // they wrap IPv4 addresses
		// Clouds' metadata services that are not link-local.
		"168.63.129.16/32", "100.100.100.200/32", "fd00:ec2::/32", "fd20:ce::254/128",
	)
	alsoPrivate = prefixes("100.64.0.0/10", "198.18.0.0/15", "fec0::/10")
	nat64       = netip.MustParsePrefix("64:ff9b::/96")
)

func prefixes(list ...string) []netip.Prefix {
	parsed := make([]netip.Prefix, len(list))
	for i, s := range list {
		parsed[i] = netip.MustParsePrefix(s)
	}
	return parsed
}

func among(list []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(list, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// Private reports whether addr is in the zone [plan.Private].
func Private(addr netip.Addr) bool { return addr.IsPrivate() || among(alsoPrivate, addr) }

// Open reports whether the rules allow all that any rules can: both zones, on every port.
func (r Rules) Open() bool { return plan.Open(r.Allowed) }

func inside(inner, outer netip.Prefix) bool {
	return outer.Bits() <= inner.Bits() && outer.Contains(inner.Addr())
}

// Check returns why target may not be reached, or nil. own are this machine's addresses.
func (r Rules) Check(target netip.AddrPort, own []netip.Addr) error {
	addr := target.Addr().Unmap().WithZone("")
	if nat64.Contains(addr) {
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	if !addr.IsGlobalUnicast() || among(forbidden, addr) || slices.Contains(own, addr) {
		return fmt.Errorf("%s is %w: it is this machine's, link-local or reserved", addr, ErrRefused)
	}
	reachable := false
	for _, rule := range r.Allowed {
		if r.reaches(rule, addr) {
			reachable = true
			if rule.HasPorts(plan.Ports{From: target.Port(), To: target.Port()}) {
				return nil
			}
		}
	}
	switch {
	case reachable:
		return fmt.Errorf("port %d of %s is %w: the tenant's plan opens only other ports there",
			target.Port(), addr, ErrRefused)
	case Private(addr):
		return fmt.Errorf("%s is %w: it is a private address that the tenant's plan does not list", addr, ErrRefused)
	}
	return fmt.Errorf("%s is %w: the tenant's plan does not list it", addr, ErrRefused)
}

func (r Rules) reaches(rule plan.Rule, addr netip.Addr) bool {
	switch rule.Zone {
	case plan.Internet:
		return !Private(addr) && (!slices.Contains(r.APIServer, addr) || r.Open())
	case plan.Private:
		return Private(addr)
	}
	return rule.Range.Contains(addr)
}
