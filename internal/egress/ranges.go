package egress

import (
	"net/netip"
	"slices"
)

// Range is the addresses within a prefix, less some.
type Range struct {
	Within netip.Prefix
	Except []netip.Prefix
}

// Ranges returns the rules for an enforcer that takes lists. They allow nothing that Check refuses.
func (r Rules) Ranges() []Range {
	refused := slices.Concat(forbidden, prefixes("127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/4"))
	allowed := prefixes("0.0.0.0/0", "2000::/3")
	if r.Private {
		allowed = append(allowed, prefixes("fc00::/7")...)
	} else {
		refused = slices.Concat(refused, alsoPrivate, prefixes("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"))
	}
	ranges := make([]Range, len(allowed))
	for i, within := range allowed {
		ranges[i].Within = within
		for _, except := range refused {
			if within.Contains(except.Addr()) {
				ranges[i].Except = append(ranges[i].Except, except)
			}
		}
	}
	translated := Range{Within: nat64}
	for _, except := range ranges[0].Except {
		address := nat64.Addr().As16()
		copy(address[12:], except.Addr().AsSlice())
		translated.Except = append(translated.Except, netip.PrefixFrom(netip.AddrFrom16(address), nat64.Bits()+except.Bits()))
	}
	return append(ranges, translated)
}
