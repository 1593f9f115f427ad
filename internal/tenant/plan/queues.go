package plan

import (
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

const (
	// ByNetwork stands, among a plan's brokers, for all that its functions may reach.
	ByNetwork = "network"
	// MaxMessageSize is the largest message of any plan.
	MaxMessageSize = 64 << 20

	placeholder = "{namespace}"
	// separators are the characters that a topic's name can have and a namespace's cannot.
	separators = "._"
)

// Queues bound a tenant's MessageQueueTriggers.
type Queues struct {
	// Brokers are those that a trigger may name: ByNetwork, or host:ports, where a host may start with "*.".
	Brokers []string
	// Topics are the patterns of the topics that a trigger may use on the installation's brokers.
	Topics []string
	// Triggers is how many run, and Concurrency how many messages each works on at a time.
	Triggers, Concurrency int64
	// MessageSize bounds a message, a batch of them and a function's answer.
	MessageSize int64
}

// Listing is how a plan's brokers mention an address.
type Listing int

// The listings, from the weakest.
const (
	Unlisted Listing = iota
	// InDomain is a match of "*.", under which a tenant may be able to make names.
	InDomain
	ByName
)

// Lists returns how the brokers mention address, which is host:port.
func (q Queues) Lists(address string) Listing {
	host, port, ok := splitBroker(strings.ToLower(address))
	if !ok || port.From != port.To {
		return Unlisted
	}
	found := Unlisted
	for _, entry := range q.Brokers {
		switch listed, ports, ok := splitBroker(entry); {
		case !ok || port.From < ports.From || port.From > ports.To:
		case strings.HasPrefix(listed, "*."):
			if strings.HasSuffix(host, listed[1:]) {
				found = InDomain
			}
		case listed == host:
			return ByName
		}
	}
	return found
}

func splitBroker(address string) (host string, ports Ports, ok bool) {
	host, text, err := net.SplitHostPort(address)
	ports, ok = parsePorts(text)
	return strings.TrimSuffix(host, "."), ports, ok && err == nil
}

func validBroker(entry string) bool {
	host, _, ok := splitBroker(entry)
	_, err := netip.ParseAddr(host)
	return entry == ByNetwork || ok && host != "*" && (err == nil || validHost(host))
}

// topicPattern keeps the placeholder from matching two namespaces in one name, such as a and a-b in a-b-orders.
var topicPattern = regexp.MustCompile(`^([\w.*-]{1,249}|[\w.-]{0,249}\{namespace\}([._][\w.*-]{0,249})?)$`)

// GivesTopic reports whether a namespace on the plan p may use a topic of the installation's brokers.
//
// A pattern with the placeholder loses to any pattern, in any plan, that starts with more plain text. So with
// {namespace}.* in one plan and orders.* in another, a namespace named orders gains nothing.
func (s Set) GivesTopic(p *Plan, namespace, topic string) bool {
	return slices.ContainsFunc(p.Queues.Topics, func(pattern string) bool {
		owner, ok := matchTopic(pattern, topic)
		return ok && (owner == "" || owner == namespace && !s.reserves(topic, plainStart(pattern), namespace))
	})
}

// reserves reports whether a pattern with more than start bytes of plain text at its front gives topic to others.
func (s Set) reserves(topic string, start int, namespace string) bool {
	for _, p := range s {
		for _, pattern := range p.Queues.Topics {
			if plainStart(pattern) <= start {
				continue
			}
			if owner, ok := matchTopic(pattern, topic); ok && owner != namespace {
				return true
			}
		}
	}
	return false
}

// plainStart returns the length of the text before a pattern's first * or placeholder.
func plainStart(pattern string) int { return strings.IndexAny(pattern+"*", "*{") }

// matchTopic reports whether a topic matches a pattern, and what the pattern's placeholder, if it has one, stood for.
func matchTopic(pattern, topic string) (owner string, ok bool) {
	before, after, found := strings.Cut(pattern, placeholder)
	if !found {
		return "", glob(pattern, topic)
	}
	rest, ok := strings.CutPrefix(topic, before)
	end := strings.IndexAny(rest+separators, separators)
	return rest[:end], ok && end > 0 && glob(after, rest[end:])
}

// glob matches a pattern in which * stands for any text.
func glob(pattern, text string) bool {
	parts := strings.Split(pattern, "*")
	text, ok := strings.CutPrefix(text, parts[0])
	if len(parts) == 1 {
		return ok && text == ""
	}
	for _, part := range parts[1 : len(parts)-1] {
		if ok {
			_, text, ok = strings.Cut(text, part)
		}
	}
	return ok && strings.HasSuffix(text, parts[len(parts)-1])
}
