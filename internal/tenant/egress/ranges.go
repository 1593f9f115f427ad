package egress

import (
	"net/netip"
	"slices"

	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// Range is the addresses within a prefix, less some.
type Range struct {
	Within netip.Prefix
	Except []netip.Prefix
}

// Opening is what one rule allows, as lists of ranges and ports such as a NetworkPolicy takes.
type Opening struct {
	// Ranges may be empty, and then the rule opens nothing.
	Ranges []Range
	// Ports are all if there are none.
	Ports []plan.Ports
	// Private is set if the ranges take in the whole private zone.
	Private bool
}

var (
	// inUse leaves out the IPv6 addresses that no network hands out.
	inUse         = prefixes("0.0.0.0/0", "2000::/3", "fc00::/7")
	closedRanges  = slices.Concat(forbidden, prefixes("127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/4"))
	privateRanges = slices.Concat(alsoPrivate, prefixes("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"))
)

// Openings returns the rules as lists. They allow nothing that Check refuses.
func (r Rules) Openings() []Opening {
	if r.Open() {
		return []Opening{{Ranges: subtract(inUse, closedRanges), Private: true}}
	}
	openings := make([]Opening, len(r.Allowed))
	for i, rule := range r.Allowed {
		wanted, refused := []netip.Prefix{rule.Range}, closedRanges
		switch rule.Zone {
		case plan.Internet:
			wanted, refused = inUse, slices.Concat(closedRanges, privateRanges)
			for _, addr := range r.APIServer {
				if !among(refused, addr) {
					refused = append(refused, netip.PrefixFrom(addr, addr.BitLen()))
				}
			}
		case plan.Private:
			wanted = privateRanges
		}
		openings[i] = Opening{Ranges: subtract(wanted, refused), Ports: rule.Ports, Private: rule.Zone == plan.Private}
	}
	return openings
}

// subtract returns the addresses of wanted that are in use and not refused. Each IPv4 range is followed, at the end of
// the result, by its NAT64 form.
func subtract(wanted, refused []netip.Prefix) []Range {
	var ranges, translated []Range
	for _, within := range overlaps(wanted, inUse) {
		if slices.ContainsFunc(refused, func(p netip.Prefix) bool { return inside(within, p) }) {
			continue
		}
		r := Range{Within: within, Except: overlaps(refused, []netip.Prefix{within})}
		ranges = append(ranges, r)
		if within.Addr().Is4() {
			through := Range{Within: toNAT64(within)}
			for _, except := range r.Except {
				through.Except = append(through.Except, toNAT64(except))
			}
			translated = append(translated, through)
		}
	}
	return append(ranges, translated...)
}

// overlaps returns what two lists share. Of two prefixes that overlap, one is inside the other.
func overlaps(first, second []netip.Prefix) (shared []netip.Prefix) {
	for _, a := range first {
		for _, b := range second {
			if inside(a, b) {
				shared = append(shared, a)
			} else if inside(b, a) {
				shared = append(shared, b)
			}
		}
	}
	return shared
}

func toNAT64(v4 netip.Prefix) netip.Prefix {
	address := nat64.Addr().As16()
	copy(address[12:], v4.Addr().AsSlice())
	return netip.PrefixFrom(netip.AddrFrom16(address), nat64.Bits()+v4.Bits())
}
