package egress

import (
	"maps"
	"net/netip"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

var landmarks = slices.Concat(closedRanges, privateRanges, prefixes(
	"0.0.0.0/0", "::/0", "10.1.0.0/16", "169.254.77.0/24", "128.0.0.0/1", "198.51.100.0/24", "198.51.100.7/32", "fd00::/8",
	"fe80::/10", "ff00::/8", "::ffff:0:0/96", "64:ff9b::/96", "2000::/3", "2001:db8::/32", "2001:db8::7/128",
))

func anyRules(t *rapid.T, label string) []plan.Rule {
	ports := rapid.SampledFrom([][]plan.Ports{
		nil, {{From: 80, To: 80}}, {{From: 80, To: 90}, {From: 443, To: 443}}, {{From: 1, To: 65535}},
	})
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) plan.Rule {
		zone := rapid.SampledFrom([]plan.Zone{"", plan.Internet, plan.Private}).Draw(t, "zone")
		rule := plan.Rule{Zone: zone, Ports: ports.Draw(t, "ports")}
		if rule.Zone == "" {
			rule.Range = rapid.SampledFrom(landmarks).Draw(t, "range")
		}
		return rule
	}), 0, 4).Draw(t, label)
}

// edges returns targets on both sides of each end of some prefixes, and of the ports that anyRules uses.
func edges(of []netip.Prefix) (targets []netip.AddrPort) {
	for _, p := range of {
		first, last := p.Addr(), lastOf(p)
		edges := []netip.Addr{first.Prev(), first, last, last.Next()}
		for _, addr := range slices.DeleteFunc(edges, func(a netip.Addr) bool { return !a.IsValid() }) {
			for _, port := range []uint16{79, 80, 90, 91, 443} {
				targets = append(targets, netip.AddrPortFrom(addr, port))
			}
		}
	}
	return targets
}

// Both are made of prefixes, so where they differ, they differ at the edge of one.
func TestOpeningsAgreeWithCheck(t *testing.T) {
	handedOut := append(prefixes("64:ff9b::/96"), inUse...)
	rapid.Check(t, func(t *rapid.T) {
		rules := Rules{Allowed: anyRules(t, "rules"), APIServer: addresses("198.51.100.7", "2001:db8::7", "10.1.0.0")}
		openings, bounds := rules.Openings(), map[netip.Prefix]bool{}
		for _, opening := range openings {
			for _, r := range opening.Ranges {
				bounds[r.Within] = true
				for _, except := range r.Except {
					bounds[except] = true
					if !inside(except, r.Within) || except == r.Within {
						t.Fatalf("%s is no part of %s, so Kubernetes would refuse the policy", except, r.Within)
					}
				}
			}
		}
		for _, target := range edges(slices.AppendSeq(slices.Clone(landmarks), maps.Keys(bounds))) {
			addr := target.Addr()
			listed := slices.ContainsFunc(openings, func(o Opening) bool {
				hasPort := func(p plan.Ports) bool { return p.From <= target.Port() && target.Port() <= p.To }
				return (o.Ports == nil || slices.ContainsFunc(o.Ports, hasPort)) &&
					slices.ContainsFunc(o.Ranges, func(r Range) bool { return r.Within.Contains(addr) && !among(r.Except, addr) })
			})
			if err := rules.Check(target, nil); listed != (err == nil && among(handedOut, addr)) {
				t.Fatalf("%s: listed is %v, and Check says %v", target, listed, err)
			}
		}
	})
}

func TestNarrowsMissesNoChangeThatClosesSomething(t *testing.T) {
	targets, api := edges(landmarks), addresses("198.51.100.7")
	rapid.Check(t, func(t *rapid.T) {
		before, after := &plan.Plan{Network: anyRules(t, "before")}, &plan.Plan{Network: anyRules(t, "after")}
		if plan.Narrows(before, &plan.Plan{Network: slices.Concat(after.Network, before.Network)}) {
			t.Fatal("adding rules counts as narrowing")
		}
		if plan.Narrows(before, after) {
			return
		}
		for _, target := range targets {
			if (Rules{before.Network, api}).Check(target, nil) == nil && (Rules{after.Network, api}).Check(target, nil) != nil {
				t.Fatalf("%s has been closed", target)
			}
		}
	})
}

func lastOf(p netip.Prefix) netip.Addr {
	bytes := p.Addr().AsSlice()
	for bit := p.Bits(); bit < 8*len(bytes); bit++ {
		bytes[bit/8] |= 0x80 >> (bit % 8)
	}
	last, _ := netip.AddrFromSlice(bytes)
	return last
}
