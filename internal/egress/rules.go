// Package egress is a tenant's way out of this machine.
//
// Every connection is judged by the address that is really dialled, after any
// name has been resolved, and by the tenant's plan at that moment.
package egress

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/tenon-faas/tenon/internal/plan"
)

// ErrRefused marks a destination that the rules do not allow.
var ErrRefused = errors.New("not allowed")

// Rules say where a tenant may connect. The internet is always allowed.
type Rules struct {
	Private bool
}

// RulesOf returns those of a plan.
func RulesOf(p *plan.Plan) Rules {
	return Rules{Private: slices.ContainsFunc(p.Network, func(r plan.Rule) bool { return r.Zone == plan.Private })}
}

var (
	forbidden = prefixes(
		"0.0.0.0/8", "192.0.0.0/24", "240.0.0.0/4",
		"::/96", "2002::/16", "2001::/32", "64:ff9b:1::/48", // they wrap IPv4 addresses
		"168.63.129.16/32", "100.100.100.200/32", "fd00:ec2::/32", "fd20:ce::254/128", // clouds' metadata services that are not link-local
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

// Check returns why addr may not be reached, or nil. own are this machine's addresses.
func (r Rules) Check(addr netip.Addr, own []netip.Addr) error {
	addr = addr.Unmap().WithZone("")
	if nat64.Contains(addr) {
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	contains := func(p netip.Prefix) bool { return p.Contains(addr) }
	switch {
	case !addr.IsGlobalUnicast(), slices.ContainsFunc(forbidden, contains), slices.Contains(own, addr):
		return fmt.Errorf("%s is %w: it is this machine's, link-local or reserved", addr, ErrRefused)
	case !r.Private && (addr.IsPrivate() || slices.ContainsFunc(alsoPrivate, contains)):
		return fmt.Errorf("%s is %w: the tenant's plan reaches no private address", addr, ErrRefused)
	}
	return nil
}
