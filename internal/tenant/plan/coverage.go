package plan

import "slices"

// Open reports whether rules allow all that any can: both zones, on every port.
func Open(rules []Rule) bool {
	return covers(rules, Rule{Zone: Internet}) && covers(rules, Rule{Zone: Private})
}

// Narrows reports whether a change of plan may close a destination. If it is false, none is closed.
func Narrows(before, after *Plan) bool {
	isClosed := func(rule Rule) bool { return !covers(after.Network, rule) }
	return !Open(after.Network) && slices.ContainsFunc(before.Network, isClosed)
}

// covers reports whether one of the rules allows all that other does.
func covers(rules []Rule, other Rule) bool {
	return slices.ContainsFunc(rules, func(rule Rule) bool {
		if rule.Zone != other.Zone {
			return false
		}
		if rule.Zone == "" && (rule.Range.Bits() > other.Range.Bits() || !rule.Range.Contains(other.Range.Addr())) {
			return false
		}
		if len(other.Ports) == 0 {
			return rule.HasPorts(Ports{From: 1, To: 65535})
		}
		return !slices.ContainsFunc(other.Ports, func(ports Ports) bool { return !rule.HasPorts(ports) })
	})
}

// HasPorts reports whether the rule opens all of wanted.
func (r Rule) HasPorts(wanted Ports) bool {
	hasWanted := func(p Ports) bool { return p.From <= wanted.From && wanted.To <= p.To }
	return len(r.Ports) == 0 || slices.ContainsFunc(r.Ports, hasWanted)
}
