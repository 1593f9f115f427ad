package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

const (
	typeKafka, typeJetStream = "kafka", "nats-jetstream"
	kindFission              = "fission"
	// maxConcurrency holds whatever a plan says.
	maxConcurrency = 256
)

// Settings are the operator's: the Kafka for triggers of the kind fission.
type Settings struct {
	// KafkaBrokers has host:port, with commas between several. It is blank where there is none.
	KafkaBrokers string
	// KafkaCredentialsDir has a file for each key that a tenant's Secret could have.
	KafkaCredentialsDir string
}

// Check reports what is wrong with them.
func (s Settings) Check() error {
	if s.KafkaBrokers == "" && s.KafkaCredentialsDir != "" {
		return errors.New("--kafka-credentials-dir needs --kafka-brokers")
	} else if s.KafkaBrokers == "" {
		return nil
	}
	_, err := s.kafka()
	return err
}

// kafka reads the credentials anew, so that they can be renewed.
func (s Settings) kafka() (*kafka, error) {
	k, err := readKeys(s.KafkaCredentialsDir)
	if err != nil {
		return nil, fmt.Errorf("--kafka-credentials-dir: %w", err)
	}
	broker := reachKafka(k, s.KafkaBrokers, true)
	if err := errors.Join(k.errs...); err != nil {
		return nil, fmt.Errorf("--kafka-brokers and --kafka-credentials-dir: %w", err)
	}
	return broker, nil
}

// shares reports whether a trigger uses the installation's Kafka. Where there is none, it may name its own.
func shares(spec *fissionv1.MessageQueueTriggerSpec, installed bool) bool {
	return installed && spec.Kind == kindFission && spec.MessageQueueType == typeKafka
}

// consumer is Kafka or JetStream, as one trigger reaches it.
type consumer interface {
	// consume delivers messages until ctx ends or the connection is of no more use.
	consume(ctx context.Context, s *session) error
}

// config is all that a trigger's fields, its Secret and its plan say.
type config struct {
	trigger *fissionv1.MessageQueueTrigger
	topic   string
	broker  consumer
	dialect dialect
	// consumerID names the default group or durable. It is the trigger's UID, or the one that it had before an import.
	consumerID types.UID

	concurrency, messageSize int
	// ignored lists the fields that have no effect.
	ignored []string
}

// admit returns what keeps a trigger from running, whatever its Secret holds.
func admit(trigger *fissionv1.MessageQueueTrigger, plans plan.Set, p *plan.Plan, installed bool) error {
	spec := &trigger.Spec
	switch err := trigger.Validate(); {
	case err != nil:
		return fault("Invalid", "%v", err)
	case spec.MessageQueueType != typeKafka && spec.MessageQueueType != typeJetStream:
		return fault("BrokerTypeNotRun", "spec.messageQueueType is %q. Tenon consumes %s and %s, and starts no connector for any other.", spec.MessageQueueType, typeKafka, typeJetStream)
	case spec.MaxRetries < 0:
		return fault("Invalid", "spec.maxRetries is %d; write 0 or more", spec.MaxRetries)
	case !httpguts.ValidHeaderFieldValue(spec.ContentType):
		return fault("Invalid", "spec.contentType has a control character; write a type such as application/json")
	case !shares(spec, installed) && len(p.Queues.Brokers) == 0:
		return fault("BrokerNotAllowed", "The tenant's plan allows no brokers. The operator can list them in its queues.brokers.")
	case !shares(spec, installed):
		return nil
	}
	for _, topic := range []string{spec.Topic, spec.ResponseTopic, spec.ErrorTopic} {
		if topic != "" && !plans.GivesTopic(p, trigger.Namespace, topic) {
			given := strings.ReplaceAll(cmp.Or(strings.Join(p.Queues.Topics, ", "), "none"), "{namespace}", trigger.Namespace)
			return fault("TopicNotAllowed", "On the installation's Kafka, %.249q is not the tenant's. The operator can add it to the plan's queues.topics, which gives it: %s", topic, given)
		}
	}
	return nil
}

// sharedTopic is Fission's rule, which keeps out Kafka's own topics.
var sharedTopic = regexp.MustCompile(`^[a-zA-Z0-9][\w.-]{0,247}[a-zA-Z0-9]$`)

// configure reads a trigger that has been admitted. shared is the installation's Kafka, if the trigger uses that.
func configure(
	trigger *fissionv1.MessageQueueTrigger, consumerID types.UID, limits plan.Queues, secret map[string][]byte, shared *kafka,
) (*config, []error) {
	spec, k := &trigger.Spec, newKeys(trigger.Spec.Metadata, secret)
	c := &config{
		trigger: trigger, consumerID: consumerID, topic: spec.Topic, ignored: forScaling(spec),
		concurrency: int(plan.Cap(maxConcurrency, limits.Concurrency)), messageSize: int(plan.Cap(plan.MaxMessageSize, limits.MessageSize)),
	}
	if shared == nil {
		c.topic = cmp.Or(k.text("topic"), spec.Topic) // as Fission's connectors had it
	}
	switch {
	case shared != nil:
		c.checkTopics(k, sharedTopic, sharedTopic, "2 to 249 letters, digits, dots, hyphens and underscores, with a letter or digit at each end")
		if shared.group, c.broker = string(consumerID), shared; spec.Secret != "" {
			c.ignored = append(c.ignored, "spec.secret")
		}
	case spec.MessageQueueType == typeKafka:
		c.broker = configureKafka(k, c)
	default:
		c.broker = configureJetStream(k, c)
	}
	c.dialect, c.ignored = dialectOf(c), append(c.ignored, k.unread()...)
	return c, k.errs
}

func (c *config) checkTopics(k *keys, read, written *regexp.Regexp, wanted string) {
	check := func(field, topic string, shape *regexp.Regexp) {
		if topic != "" && !shape.MatchString(topic) {
			k.fail("spec.%s is %.80q; write %s", field, topic, wanted)
		}
	}
	check("topic", c.topic, read)
	check("respTopic", c.trigger.Spec.ResponseTopic, written)
	check("errorTopic", c.trigger.Spec.ErrorTopic, written)
}

// forScaling returns the fields that are about connector pods, unless they are as the CLI fills them in.
func forScaling(spec *fissionv1.MessageQueueTriggerSpec) (fields []string) {
	add := func(field string, value *int32, usual int32) {
		if value != nil && *value != usual {
			fields = append(fields, "spec."+field)
		}
	}
	add("pollingInterval", spec.PollingInterval, 30)
	add("cooldownPeriod", spec.CooldownPeriod, 300)
	add("minReplicaCount", spec.MinReplicaCount, 0)
	add("maxReplicaCount", spec.MaxReplicaCount, 100)
	if spec.PodSpec != nil {
		fields = append(fields, "spec.podspec")
	}
	return fields
}

func ignoring(fields []string) kube.Verdict {
	if len(fields) == 0 {
		return kube.Verdict{}
	}
	return kube.Verdict{Ready: true, Warn: true, Reason: "FieldsIgnored", Message: "These have no effect: " + strings.Join(fields, ", ")}
}

// Assess says what would become of a trigger on the plan p, without reading its Secret or
// reaching its broker. The verdict is zero if it would run as it is written. installed
// says whether the installation has a Kafka.
func Assess(trigger *fissionv1.MessageQueueTrigger, plans plan.Set, p *plan.Plan, installed bool) kube.Verdict {
	if err := admit(trigger, plans, p, installed); err != nil {
		return verdictOf(err)
	}
	var shared *kafka
	if shares(&trigger.Spec, installed) {
		shared = &kafka{}
	}
	c, errs := configure(trigger, trigger.UID, p.Queues, nil, shared)
	errs = slices.DeleteFunc(errs, func(err error) bool { return trigger.Spec.Secret != "" && errors.Is(err, errMissing) })
	if len(errs) > 0 {
		return kube.Problem("Invalid", errors.Join(errs...).Error())
	}
	return ignoring(c.ignored)
}
