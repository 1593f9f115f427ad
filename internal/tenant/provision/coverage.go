package provision

import (
	"net/netip"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// allowsAllOf reports whether next, which Tenon has made, lets pods reach all that previous does. previous is a
// stored policy, which anyone may have edited. The answer errs towards false: each peer of previous must be within
// a single peer of next, on all its ports.
func allowsAllOf(next, previous networkingv1.NetworkPolicySpec) bool {
	samePods := equality.Semantic.DeepEqual(next.PodSelector, previous.PodSelector)
	if !samePods || !slices.Equal(next.PolicyTypes, previous.PolicyTypes) {
		return false
	}
	for _, rule := range previous.Egress {
		if len(rule.To) == 0 { // to Kubernetes, a rule with no peer is one for all
			return false
		}
		for _, to := range rule.To {
			if !slices.ContainsFunc(next.Egress, func(r egressRule) bool { return ruleCovers(r, to, rule.Ports) }) {
				return false
			}
		}
	}
	return true
}

// ruleCovers reports whether rule opens the peer to on the given ports, where none means all.
func ruleCovers(rule egressRule, to peer, ports []port) bool {
	if !slices.ContainsFunc(rule.To, func(outer peer) bool { return peerCovers(outer, to) }) {
		return false
	}
	if len(rule.Ports) == 0 {
		return true
	}
	for _, inner := range ports {
		if !slices.ContainsFunc(rule.Ports, func(outer port) bool { return portCovers(outer, inner) }) {
			return false
		}
	}
	return len(ports) > 0
}

func peerCovers(outer, inner peer) bool {
	if outer.IPBlock == nil || inner.IPBlock == nil {
		return equality.Semantic.DeepEqual(outer, inner)
	}
	if !within(inner.IPBlock.CIDR, outer.IPBlock.CIDR) {
		return false
	}
	for _, closed := range outer.IPBlock.Except {
		overlaps := within(closed, inner.IPBlock.CIDR) || within(inner.IPBlock.CIDR, closed)
		wasClosed := slices.ContainsFunc(inner.IPBlock.Except, func(was string) bool { return within(closed, was) })
		if overlaps && !wasClosed {
			return false
		}
	}
	return true
}

// within reports whether both texts are ranges of addresses, and all of inner is in outer.
func within(inner, outer string) bool {
	in, innerErr := netip.ParsePrefix(inner)
	out, outerErr := netip.ParsePrefix(outer)
	return innerErr == nil && outerErr == nil && out.Bits() <= in.Bits() && out.Contains(in.Addr())
}

func portCovers(outer, inner port) bool {
	outerFrom, outerTo, outerOK := portRange(outer)
	innerFrom, innerTo, innerOK := portRange(inner)
	sameProtocol := equality.Semantic.DeepEqual(outer.Protocol, inner.Protocol)
	return outerOK && innerOK && sameProtocol && outerFrom <= innerFrom && innerTo <= outerTo
}

// portRange returns the first and last number of p. ok is false for a port that has a name or no number.
func portRange(p port) (from, to int32, ok bool) {
	if p.Port == nil || p.Port.Type != intstr.Int {
		return 0, 0, false
	}
	if p.EndPort != nil {
		return p.Port.IntVal, *p.EndPort, true
	}
	return p.Port.IntVal, p.Port.IntVal, true
}
