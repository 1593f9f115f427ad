package egress

import (
	"net/netip"
	"slices"
	"testing"
)

// Both are made of prefixes, so where they differ, they differ at the edge of one.
func TestRangesAgreeWithCheck(t *testing.T) {
	edges := slices.Concat(forbidden, alsoPrivate, prefixes(
		"10.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.168.0.0/16", "224.0.0.0/4", "198.51.100.0/24",
		"fc00::/7", "fe80::/10", "ff00::/8", "::ffff:0:0/96", "64:ff9b::/96", "2000::/3", "2001:db8::/32",
	))
	for _, rules := range []Rules{{}, {Private: true}} {
		ranges := rules.Ranges()
		for _, r := range ranges {
			edges = slices.Concat(edges, r.Except, []netip.Prefix{r.Within})
			for _, except := range r.Except {
				if !r.Within.Contains(except.Addr()) || except.Bits() <= r.Within.Bits() {
					t.Errorf("%s is no part of %s, so Kubernetes would refuse the policy", except, r.Within)
				}
			}
		}
		for _, edge := range edges {
			first, last := edge.Addr(), lastOf(edge)
			for _, addr := range slices.DeleteFunc([]netip.Addr{first.Prev(), first, last, last.Next()}, func(a netip.Addr) bool { return !a.IsValid() }) {
				contains := func(p netip.Prefix) bool { return p.Contains(addr) }
				listed := slices.ContainsFunc(ranges, func(r Range) bool { return contains(r.Within) && !slices.ContainsFunc(r.Except, contains) })
				// The ranges may leave out the IPv6 addresses that no network hands out.
				inUse := slices.ContainsFunc(prefixes("0.0.0.0/0", "2000::/3", "fc00::/7", "64:ff9b::/96"), contains)
				if err := rules.Check(addr, nil); listed != (err == nil && inUse) {
					t.Errorf("%+v on %s: listed is %v, and Check says %v", rules, addr, listed, err)
				}
			}
		}
	}
}

func lastOf(p netip.Prefix) netip.Addr {
	bytes := p.Addr().AsSlice()
	for bit := p.Bits(); bit < 8*len(bytes); bit++ {
		bytes[bit/8] |= 0x80 >> (bit % 8)
	}
	last, _ := netip.AddrFromSlice(bytes)
	return last
}
