package queue

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

const (
	// maxServers bounds a list of brokers.
	maxServers = 32
	// maxIterations bounds SCRAM's iterations. It is four times the most that Kafka allows.
	maxIterations = 1 << 16
)

var (
	kafkaTopic = regexp.MustCompile(`^[\w.-]{1,249}$`)
	kafkaSeed  = regexp.MustCompile(`^([\w.-]+|\[[0-9a-fA-F:.]+\])(:[0-9]{1,5})?$`)
)

// kafka says how to reach a Kafka cluster, and which consumer group a trigger uses there.
type kafka struct {
	seeds []string
	// tls and sasl are nil where they are not used.
	tls  *tls.Config
	sasl sasl.Mechanism

	group string
	// earliest makes a new group start at the oldest message, instead of at the next to arrive.
	earliest bool
}

func configureKafka(k *keys, c *config) *kafka {
	hint := "list the brokers as host:port"
	if c.trigger.Spec.Kind == kindFission {
		hint += ", or have the operator set --kafka-brokers"
	}
	broker := configureKafkaConnection(k, k.required(hint, "bootstrapServers", "brokerList"), false)
	broker.group = cmp.Or(k.text("consumerGroup"), string(c.consumerID))
	if len(broker.group) > 255 {
		k.fail("consumerGroup is longer than 255 bytes")
	}
	broker.earliest = k.choice("offsetResetPolicy", "latest", "earliest") == "earliest"
	c.checkTopics(k, kafkaTopic, kafkaTopic, "up to 249 letters, digits, dots, hyphens and underscores")
	return broker
}

// configureKafkaConnection reads the keys that say how to connect: brokers, TLS and SASL. With
// impliedTLS, certificates turn TLS on unless the key tls says otherwise.
func configureKafkaConnection(k *keys, servers string, impliedTLS bool) *kafka {
	broker := &kafka{seeds: splitServers(k, servers)}
	for _, seed := range broker.seeds {
		if !kafkaSeed.MatchString(seed) {
			k.fail("a broker must be host:port, with no scheme, and commas go between several")
			break
		}
	}
	if k.tlsWanted(impliedTLS) {
		broker.tls = k.tlsConfig()
	}
	mechanism := k.choice("sasl", "none", "plaintext", "scram_sha256", "scram_sha512")
	if mechanism == "" || mechanism == "none" {
		return broker
	}
	user := k.required("sasl needs it", "username", "user")
	password := k.required("sasl needs it", "password")
	switch mechanism {
	case "plaintext":
		broker.sasl = plain.Auth{User: user, Pass: password}.AsMechanism()
	case "scram_sha256":
		broker.sasl = boundedSCRAM{scram.Auth{User: user, Pass: password}.AsSha256Mechanism()}
	case "scram_sha512":
		broker.sasl = boundedSCRAM{scram.Auth{User: user, Pass: password}.AsSha512Mechanism()}
	}
	return broker
}

func splitServers(k *keys, list string) []string {
	servers := strings.Fields(strings.ReplaceAll(list, ",", " "))
	if len(servers) > maxServers || len(servers) == 0 && list != "" {
		k.fail("list 1 to %d brokers, with commas between them", maxServers)
	}
	return servers
}

// boundedSCRAM refuses a challenge with more than maxIterations, so that a broker cannot make
// Tenon compute for as long as it likes.
type boundedSCRAM struct{ sasl.Mechanism }

func (m boundedSCRAM) Authenticate(ctx context.Context, host string) (sasl.Session, []byte, error) {
	inner, first, err := m.Mechanism.Authenticate(ctx, host)
	return boundedExchange{inner}, first, err
}

type boundedExchange struct{ sasl.Session }

func (e boundedExchange) Challenge(challenge []byte) (bool, []byte, error) {
	for attribute := range bytes.SplitSeq(challenge, []byte(",")) {
		if text, ok := bytes.CutPrefix(attribute, []byte("i=")); ok {
			if n, err := strconv.Atoi(string(text)); err != nil || n > maxIterations {
				return false, nil, problemf("AuthenticationFailed",
					"The broker asks for more than %d iterations of SCRAM.", maxIterations)
			}
		}
	}
	return e.Session.Challenge(challenge)
}

// explainKafka turns an error of the Kafka client into a problem with a reason and a hint, where
// it knows one. topic is the topic that the request was about.
func explainKafka(err error, topic string) error {
	among := func(targets ...error) bool {
		for _, target := range targets {
			if errors.Is(err, target) {
				return true
			}
		}
		return false
	}
	_, known := errors.AsType[*problem](err)
	_, closedAtOnce := errors.AsType[*kgo.ErrFirstReadEOF](err)
	_, answered := errors.AsType[*kerr.Error](err)
	switch {
	case known:
	case among(kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState):
		return problemf("AuthenticationFailed",
			"The broker refuses the credentials; check the keys sasl, username and password: %v", err)
	case among(kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed):
		return problemf("NotAuthorized", "The broker denies the use of the topic %s, or of the consumer group: %v",
			topic, err)
	case among(kerr.UnknownTopicOrPartition, kerr.UnknownTopicID):
		return problemf("TopicNotFound", "The broker has no topic %s; create it.", topic)
	case among(kerr.MessageTooLarge, kerr.RecordListTooLarge):
		return errOversized
	case closedAtOnce:
		return hangUpProblem()
	case answered:
		return problemf("BrokerError", "The broker says: %v", err)
	}
	return err
}

func hangUpProblem() error {
	return problemf("AuthenticationFailed", "The broker hangs up, as one does that wants TLS or other credentials; "+
		"check the keys tls, sasl, username and password.")
}
