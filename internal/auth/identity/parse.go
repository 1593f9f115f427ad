package identity

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/tenon-faas/tenon/internal/base/yamlfile"
)

const maxConfig = 1 << 20

// ReadConfig reads the operator's file. It returns the defaults for a blank path.
func ReadConfig(path string) (*Config, error) {
	if path == "" {
		return defaultConfig(), nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	c, err := ParseConfig(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// ParseConfig reads YAML or JSON, and fills in the defaults. An error about the text starts with its line number.
func ParseConfig(r io.Reader) (*Config, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxConfig+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxConfig {
		return nil, errors.New("line 1: the file is over the limit of 1 MiB")
	}
	root, err := yamlfile.Document(data)
	if err != nil {
		return nil, err
	}
	if root == nil {
		return nil, errors.New("line 1: the file is empty; for no providers and no rules, write {}")
	}
	p := parser{config: defaultConfig(), names: []string{Demo}}
	if err := p.file()("", root); err != nil {
		return nil, err
	}
	for _, reference := range p.references {
		if !slices.Contains(p.names, reference.Value) {
			known := strings.Join(p.names, ", ")
			return nil, yamlfile.Problem(reference, "%.80q is no provider; use one of: %s", reference.Value, known)
		}
	}
	return p.config, nil
}

// setting reads one value of the file. name is its path there, for errors.
type setting func(name string, node *yaml.Node) error

type parser struct {
	config *Config
	// names are those of the providers so far.
	names []string
	// references name providers, which may come later in the file.
	references []*yaml.Node
}

func (p *parser) file() setting {
	c := p.config
	return section(map[string]setting{
		"providers": list(p.provider),
		"adopt":     p.providerNames(&c.Adopt),
		"sharedSubjects": list(func(name string, node *yaml.Node) error {
			c.SharedSubjects = append(c.SharedSubjects, nil)
			return p.providerNames(&c.SharedSubjects[len(c.SharedSubjects)-1])(name, node)
		}),
		"signUps": section(map[string]setting{
			"perMinute":    number(&c.SignUps.PerMinute, 1),
			"maxTenants":   number(&c.SignUps.MaxTenants, 0),
			"emailDomains": rule(list(p.emailDomain)),
			"claims":       rule(p.claims),
		}),
	})
}

func (p *parser) provider(name string, node *yaml.Node) error {
	v := Provider{Cache: defaultCache}
	err := section(map[string]setting{
		"name": text(&v.Name), "issuer": text(&v.Issuer), "audiences": texts(&v.Audiences),
		"validationURL": text(&v.ValidationURL), "method": text(&v.Method), "header": text(&v.Header),
		"cache": duration(&v.Cache), "allowHTTP": boolean(&v.AllowHTTP),
		"scheme": func(name string, node *yaml.Node) error {
			v.Scheme = new("")
			return text(v.Scheme)(name, node)
		},
		"subjectField": text(&v.SubjectField), "groupsField": text(&v.GroupsField),
		"emailField": text(&v.EmailField), "emailVerifiedField": text(&v.EmailVerifiedField),
		"trustEmails": boolean(&v.TrustEmails), "teamPrefix": text(&v.TeamPrefix),
		"operatorGroups": texts(&v.OperatorGroups), "clientID": text(&v.ClientID), "scopes": texts(&v.Scopes),
		"prompt": text(&v.Prompt),
	})(name, node)
	if err != nil {
		return err
	}
	if err := v.complete(p.names); err != nil {
		return yamlfile.Problem(node, "in %s, %v", name, err)
	}
	p.config.Providers = append(p.config.Providers, v)
	p.names = append(p.names, v.Name)
	return nil
}

func (p *parser) providerNames(into *[]string) setting {
	return list(func(name string, node *yaml.Node) error {
		p.references = append(p.references, node)
		return appendText(into)(name, node)
	})
}

var domainName = regexp.MustCompile(`^@?[\pL\pN-]+(\.[\pL\pN-]+)*$`)

func (p *parser) emailDomain(name string, node *yaml.Node) error {
	if !domainName.MatchString(node.Value) {
		return yamlfile.Problem(node, "%s is %.80q; write one whole domain, such as example.com", name, node.Value)
	}
	return appendText(&p.config.SignUps.EmailDomains)(name, node)
}

func (p *parser) claims(name string, node *yaml.Node) error {
	all := map[string][]string{}
	p.config.SignUps.Claims = all
	return yamlfile.Each(node, name, func(key, value *yaml.Node) error {
		var allowed []string
		err := rule(texts(&allowed))(name+"."+key.Value, value)
		all[key.Value] = allowed
		return err
	})
}

// section reads a mapping, whose keys may be in any case.
func section(settings map[string]setting) setting {
	names := slices.Sorted(maps.Keys(settings))
	return func(name string, node *yaml.Node) error {
		what, prefix := "the file", ""
		if name != "" {
			what, prefix = name, name+"."
		}
		lines := map[string]int{}
		return yamlfile.Each(withMerges(node, maxMerges), what, func(key, value *yaml.Node) error {
			at := slices.IndexFunc(names, func(known string) bool { return strings.EqualFold(known, key.Value) })
			if at < 0 {
				known := strings.Join(names, ", ")
				return yamlfile.Problem(key, "%.80q is no setting; use one of: %s", prefix+key.Value, known)
			}
			if line, twice := lines[names[at]]; twice {
				return yamlfile.Problem(key, "%s is on line %d already; keep one", prefix+names[at], line)
			}
			lines[names[at]] = key.Line
			return settings[names[at]](prefix+names[at], value)
		})
	}
}

// maxMerges is how deep mappings can be merged into each other.
const maxMerges = 4

// withMerges returns a mapping that has, in place of "<<: *other", the other's entries that it does not set itself.
func withMerges(node *yaml.Node, depth int) *yaml.Node {
	if node.Kind != yaml.MappingNode || depth == 0 {
		return node
	}
	merged := *node
	merged.Content = nil
	var inherited []*yaml.Node
	own := map[string]bool{}
	for pair := range slices.Chunk(node.Content, 2) {
		other := yamlfile.Resolved(pair[1])
		if pair[0].Tag == "!!merge" && other.Kind == yaml.MappingNode && inherited == nil {
			inherited = withMerges(other, depth-1).Content
		} else {
			merged.Content = append(merged.Content, pair...)
			own[pair[0].Value] = true
		}
	}
	for pair := range slices.Chunk(inherited, 2) {
		if !own[pair[0].Value] {
			merged.Content = append(merged.Content, pair...)
		}
	}
	return &merged
}

func list(item setting) setting {
	return func(name string, node *yaml.Node) error {
		if node.Kind != yaml.SequenceNode && !yamlfile.IsNull(node) {
			return yamlfile.Problem(node, "%s must be a list, such as [a, b]", name)
		}
		for i, child := range node.Content {
			if err := item(fmt.Sprintf("%s[%d]", name, i), yamlfile.Resolved(child)); err != nil {
				return err
			}
		}
		return nil
	}
}

// rule reads a restriction on sign-ups. It refuses an empty one, which could mean nobody as well as everybody.
func rule(read setting) setting {
	return func(name string, node *yaml.Node) error {
		if yamlfile.IsNull(node) || node.Kind != yaml.ScalarNode && len(node.Content) == 0 {
			return yamlfile.Problem(node, "%s is empty; list what may sign up, or remove it to allow any", name)
		}
		return read(name, node)
	}
}

func text(into *string) setting {
	return func(name string, node *yaml.Node) error {
		if yamlfile.IsNull(node) {
			return yamlfile.Problem(node, "%s has no value; give it one, or remove it", name)
		}
		if node.Kind != yaml.ScalarNode {
			return yamlfile.Problem(node, "%s must be one value", name)
		}
		*into = node.Value
		return nil
	}
}

func texts(into *[]string) setting { return list(appendText(into)) }

func appendText(into *[]string) setting {
	return func(name string, node *yaml.Node) error {
		*into = append(*into, "")
		return text(&(*into)[len(*into)-1])(name, node)
	}
}

func number(into *int, least int) setting {
	return func(name string, node *yaml.Node) (err error) {
		*into, err = strconv.Atoi(node.Value)
		if err != nil || *into < least {
			const advice = "write a whole number of %d or more, in digits alone, such as 10000"
			return yamlfile.Problem(node, "%s is %.80q; "+advice, name, node.Value, least)
		}
		return nil
	}
}

func duration(into *time.Duration) setting {
	return func(name string, node *yaml.Node) (err error) {
		*into, err = time.ParseDuration(node.Value)
		if err != nil || *into < 0 || *into > maxCache {
			return yamlfile.Problem(node, "%s is %.80q; write a time from 0s to 10m, such as 30s", name, node.Value)
		}
		return nil
	}
}

func boolean(into *bool) setting {
	return func(name string, node *yaml.Node) error {
		if yamlfile.IsNull(node) || node.Decode(into) != nil {
			return yamlfile.Problem(node, "%s is %.80q; write true or false", name, node.Value)
		}
		return nil
	}
}
