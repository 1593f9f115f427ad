package plan

import (
	"net/netip"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tenon-faas/tenon/internal/base/yamlfile"
)

// maxRules bounds the rules of a plan, and the ports of a rule.
const maxRules = 100

func readNetwork(node *yaml.Node) ([]Rule, error) {
	if node.Kind != yaml.SequenceNode || len(node.Content) > maxRules {
		return nil, yamlfile.Problem(node,
			"network must list up to %d rules, such as [{to: internet, ports: [443]}]; [] reaches nothing", maxRules)
	}
	rules := make([]Rule, len(node.Content))
	for i, item := range node.Content {
		if err := rules[i].read(yamlfile.Resolved(item)); err != nil {
			return nil, err
		}
	}
	return rules, nil
}

func (r *Rule) read(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		return r.readTarget(node)
	}
	err := yamlfile.Each(node, "a rule", func(key, value *yaml.Node) error {
		switch key.Value {
		case "to":
			return r.readTarget(value)
		case "ports":
			return r.readPorts(value)
		}
		return yamlfile.Problem(key, "%.80q is no part of a rule; use to and ports", key.Value)
	})
	if err == nil && r.Zone == "" && !r.Range.IsValid() {
		return yamlfile.Problem(node,
			"the rule does not say where to; add to: with %s, %s or a range", Internet, Private)
	}
	return err
}

func (r *Rule) readTarget(node *yaml.Node) error {
	if zone := Zone(node.Value); zone == Internet || zone == Private {
		r.Zone = zone
		return nil
	}
	prefix, err := netip.ParsePrefix(node.Value)
	if addr, addrErr := netip.ParseAddr(node.Value); addrErr == nil {
		prefix, err = addr.Prefix(addr.BitLen())
	}
	if err != nil || prefix.Addr().Is4In6() {
		return yamlfile.Problem(node,
			"%.80q is no destination; write %s, %s, an address or a range such as 10.1.0.0/16",
			node.Value, Internet, Private)
	}
	r.Range = prefix.Masked()
	return nil
}

func (r *Rule) readPorts(node *yaml.Node) error {
	items := node.Content
	if node.Kind != yaml.SequenceNode {
		items = []*yaml.Node{node}
	}
	if len(items) == 0 || len(items) > maxRules {
		return yamlfile.Problem(node, "ports must list 1 to %d; leave it out for all", maxRules)
	}
	for _, item := range items {
		ports, ok := parsePorts(yamlfile.Resolved(item).Value)
		if !ok {
			return yamlfile.Problem(item,
				"%.80q is no port; write one from 1 to 65535, or a range such as 8000-8100", item.Value)
		}
		r.Ports = append(r.Ports, ports)
	}
	return nil
}

func parsePorts(text string) (Ports, bool) {
	first, last, isRange := strings.Cut(text, "-")
	if !isRange {
		last = first
	}
	from, fromErr := strconv.ParseUint(strings.TrimSpace(first), 10, 16)
	to, toErr := strconv.ParseUint(strings.TrimSpace(last), 10, 16)
	return Ports{uint16(from), uint16(to)}, fromErr == nil && toErr == nil && from > 0 && to >= from
}
