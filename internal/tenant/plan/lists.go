package plan

import (
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tenon-faas/tenon/internal/base/yamlfile"
)

// maxEntries bounds a list.
const maxEntries = 1000

// list is a setting that holds names.
type list struct {
	into  *[]string
	valid func(entry string) bool
	// wanted says what an entry is.
	wanted string
}

// lists returns p's lists by their names in the file.
func (p *Plan) lists() map[string]list {
	return map[string]list{
		"ingress.hosts": {&p.Ingress.Hosts, validHost, `a host in lower case, "*.example.com" or "*"`},
		"ingress.annotations": {
			&p.Ingress.Annotations, passes(validation.IsQualifiedName), "the name of an annotation",
		},
		"ingress.tlsSecrets": {&p.Ingress.TLSSecrets, passes(validation.IsDNS1123Subdomain), "the name of a Secret"},

		"queues.brokers": {&p.Queues.Brokers, validBroker,
			ByNetwork + `, or a host in lower case and its ports, ` +
				`such as kafka.example.com:9092 or "*.kafka.svc:9092-9094"`},
		"queues.topics": {&p.Queues.Topics, topicPattern.MatchString,
			`a topic's name, in which * stands for any text and ` + placeholder + ` for the tenant. ` +
				`That comes before any *, and is last or followed by . or _, as in "` + placeholder + `.*"`},
	}
}

func (l list) read(name string, node *yaml.Node) error {
	if node.Kind != yaml.SequenceNode || len(node.Content) > maxEntries {
		return yamlfile.Problem(node, "%s must list up to %d entries, as [a, b]; [] is none", name, maxEntries)
	}
	entries := make([]string, len(node.Content))
	for i, item := range node.Content {
		entries[i] = strings.TrimSpace(yamlfile.Resolved(item).Value)
		if !l.valid(entries[i]) {
			return yamlfile.Problem(item, "%s has %.80q; write %s", name, entries[i], l.wanted)
		}
	}
	*l.into = entries
	return nil
}

func passes(check func(string) []string) func(string) bool {
	return func(text string) bool { return len(check(text)) == 0 }
}

func validHost(host string) bool {
	return host == "*" || len(validation.IsDNS1123Subdomain(strings.TrimPrefix(host, "*."))) == 0
}
