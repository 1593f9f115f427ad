package plan

import (
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tenon-faas/tenon/internal/base/yamlfile"
)

// MaxFile is the size of the largest file of plans.
const MaxFile = 512 << 10

// Parse returns base with the plans of the operator's file added or replaced. Its error starts with the number of the
// line.
func Parse(data []byte, base Set) (Set, error) {
	root, err := document(data)
	if err != nil {
		return nil, err
	}
	p := parser{base: base, nodes: map[string]*yaml.Node{}, done: Set{}}
	var names []string
	err = yamlfile.Each(root, "the file", func(key, plans *yaml.Node) error {
		if key.Value != "plans" {
			return yamlfile.Problem(key, "%.80q is no setting; the file has only plans", key.Value)
		}
		return yamlfile.Each(plans, "plans", func(name, settings *yaml.Node) error {
			if name.Value == "" || len(validation.IsValidLabelValue(name.Value)) > 0 {
				return yamlfile.Problem(name,
					"%.80q cannot be a label's value; name a plan with up to 63 letters, digits and hyphens",
					name.Value)
			}
			names = append(names, name.Value)
			p.nodes[name.Value] = settings
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if _, err := p.plan(name, nil); err != nil {
			return nil, err
		}
	}
	all := maps.Clone(base)
	maps.Copy(all, p.done)
	for _, name := range names {
		if all[name].Instances.Standby && Narrows(all[Standard], all[name]) {
			return nil, yamlfile.Problem(p.nodes[name], "in the plan %s, %s is true, "+
				"but a standby instance has the network of %s, which reaches more; set it to false",
				name, standbyField, Standard)
		}
	}
	return all, nil
}

func document(data []byte) (*yaml.Node, error) {
	if len(data) > MaxFile {
		return nil, errors.New("line 1: the file is over the limit of 512 KiB")
	}
	root, err := yamlfile.Document(data)
	if err == nil && root == nil {
		// An editor that saves in place leaves the file so for a moment.
		return nil, errors.New("line 1: the file is empty; for the built-in plans alone, write plans: {}")
	}
	return root, err
}

// parser builds the file's plans, each from the plan that it inherits from.
type parser struct {
	base Set
	// nodes holds the settings of each plan in the file, and done the plans that have been built.
	nodes map[string]*yaml.Node
	done  Set
}

// plan builds one of the file's plans. chain lists the plans that inherit from it and are being built, so that a cycle
// is found.
func (p *parser) plan(name string, chain []string) (*Plan, error) {
	if done := p.done[name]; done != nil {
		return done, nil
	}
	parent, err := p.parent(name, append(chain, name))
	if err != nil {
		return nil, err
	}
	node := p.nodes[name]
	plan := new(*parent)
	plan.Calls.Burst = 0
	fields := plan.fields()
	saysStandby := false
	setStandby := fields[standbyField]
	fields[standbyField] = func(text string) error {
		saysStandby = true
		return setStandby(text)
	}
	if err := plan.read(node, "", fields); err != nil {
		return nil, err
	}
	// A standby instance has the network of standard, so a plan that changes the network has to ask for standby.
	if !saysStandby && name != Standard && (Narrows(parent, plan) || Narrows(plan, parent)) {
		plan.Instances.Standby = false
	}
	// The burst is inherited only together with the rate.
	if plan.Calls.Burst == 0 && plan.Calls.PerSecond == parent.Calls.PerSecond {
		plan.Calls.Burst = parent.Calls.Burst
	}
	if err := plan.check(); err != nil {
		return nil, yamlfile.Problem(node, "in the plan %s, %v", name, err)
	}
	p.done[name] = plan
	return plan, nil
}

// parent returns the plan that a plan inherits from: the one that its setting "from" names, else the built-in one of
// the same name, else standard.
func (p *parser) parent(name string, chain []string) (*Plan, error) {
	node, parent := p.nodes[name], Standard
	from := node
	err := yamlfile.Each(node, "the plan "+name, func(key, value *yaml.Node) error {
		if key.Value == "from" {
			from, parent = value, value.Value
		}
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case p.base[name] != nil && (from == node || parent == name):
		return p.base[name], nil
	case slices.Contains(chain, parent):
		names := strings.Join(chain, ", ")
		return nil, yamlfile.Problem(from, "the plans %s start from each other; take one from out", names)
	case p.nodes[parent] != nil:
		return p.plan(parent, chain)
	case p.base[parent] == nil:
		return nil, yamlfile.Problem(from,
			"there is no plan %.80q to start from; name %s, %s or one in this file", parent, Standard, Team)
	}
	return p.base[parent], nil
}

// read sets the fields of one section, whose names start with prefix.
func (p *Plan) read(node *yaml.Node, prefix string, fields map[string]field) error {
	return yamlfile.Each(node, strings.TrimSuffix(prefix, "."), func(key, value *yaml.Node) (err error) {
		name := prefix + key.Value
		switch set, list := fields[name], p.lists()[name]; {
		case name == "from":
		case name == "network":
			p.Network, err = readNetwork(value)
		case list.into != nil:
			return list.read(name, value)
		case set != nil:
			if err := set(strings.TrimSpace(value.Value)); err != nil {
				return yamlfile.Problem(key, "%s is %.80q; %v", name, value.Value, err)
			}
		case len(p.namesUnder(name+".")) > 0:
			return p.read(value, name+".", fields)
		default:
			known := strings.Join(p.namesUnder(prefix), ", ")
			return yamlfile.Problem(key, "%.80q is no setting; use one of: %s", name, known)
		}
		return err
	})
}

func (p *Plan) namesUnder(prefix string) (names []string) {
	all := slices.AppendSeq([]string{"from", "network"}, maps.Keys(p.fields()))
	for _, name := range slices.AppendSeq(all, maps.Keys(p.lists())) {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			first, _, _ := strings.Cut(rest, ".")
			names = append(names, first)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// check finds values that contradict each other.
func (p *Plan) check() error {
	switch i := p.Instances; {
	case p.Prices.Currency == "" && p.Prices != Prices{}:
		return errors.New("the prices have no currency; add prices.currency")
	case Cap(i.RequestCPU, i.LimitCPU) < i.RequestCPU:
		return errors.New("instances.requestCPU is above instances.limitCPU; lower it")
	case Cap(i.RequestMemory, i.LimitMemory) < i.RequestMemory:
		return errors.New("instances.requestMemory is above instances.limitMemory; lower it")
	case p.Queues.MessageSize > MaxMessageSize:
		return errors.New("queues.messageSize is above 64Mi; lower it")
	}
	return nil
}

// ReadFile reads no more of a file than Parse needs to refuse it.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, MaxFile+1))
}
