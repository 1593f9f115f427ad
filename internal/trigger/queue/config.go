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
	// maxConcurrency bounds a trigger's concurrent calls, whatever its plan allows.
	maxConcurrency = 256
)

// Settings are the operator's settings for the installation's own Kafka, which triggers of the kind fission use.
type Settings struct {
	// KafkaBrokers is a comma-separated list of host:port. It is blank if the installation has no Kafka.
	KafkaBrokers string
	// KafkaCredentialsDir holds the credentials, one file for each key. The keys are those of a tenant's Secret.
	KafkaCredentialsDir string
}

// Check refuses settings with which the installation's Kafka could not be reached.
func (s Settings) Check() error {
	if s.KafkaBrokers == "" && s.KafkaCredentialsDir != "" {
		return errors.New("--kafka-credentials-dir needs --kafka-brokers")
	} else if s.KafkaBrokers == "" {
		return nil
	}
	_, err := s.kafka()
	return err
}

// kafka returns the installation's Kafka. It reads the credentials on every call, so that they can be rotated.
func (s Settings) kafka() (*kafka, error) {
	k, err := readKeys(s.KafkaCredentialsDir)
	if err != nil {
		return nil, fmt.Errorf("--kafka-credentials-dir: %w", err)
	}
	broker := configureKafkaConnection(k, s.KafkaBrokers, true)
	if err := errors.Join(k.errs...); err != nil {
		return nil, fmt.Errorf("--kafka-brokers and --kafka-credentials-dir: %w", err)
	}
	return broker, nil
}

// usesSharedKafka reports whether a trigger uses the installation's Kafka. If the installation has
// none, a trigger of the kind fission may name its own brokers.
func usesSharedKafka(spec *fissionv1.MessageQueueTriggerSpec, installed bool) bool {
	return installed && spec.Kind == kindFission && spec.MessageQueueType == typeKafka
}

// consumer is one trigger's way to consume from its broker, which is Kafka or JetStream.
type consumer interface {
	// consume delivers messages until ctx ends or the connection fails.
	consume(ctx context.Context, s *session) error
}

// config is a trigger's effective configuration, from its fields, its Secret and its plan.
type config struct {
	trigger *fissionv1.MessageQueueTrigger
	topic   string
	broker  consumer
	dialect dialect
	// consumerID is the default name of the Kafka group or the JetStream durable. It is the trigger's
	// UID, or the UID that the trigger had before it was imported.
	consumerID types.UID

	concurrency, messageSize int
	// ignored lists the fields that have no effect.
	ignored []string
}

// admit checks a trigger's fields against its plan, and returns the reason if it may not run. It
// does not read the Secret.
func admit(trigger *fissionv1.MessageQueueTrigger, plans plan.Set, p *plan.Plan, installed bool) error {
	spec := &trigger.Spec
	switch err := trigger.Validate(); {
	case err != nil:
		return problemf("Invalid", "%v", err)
	case spec.MessageQueueType != typeKafka && spec.MessageQueueType != typeJetStream:
		return problemf("BrokerTypeNotRun",
			"spec.messageQueueType is %q. Tenon consumes %s and %s, and starts no connector for any other.",
			spec.MessageQueueType, typeKafka, typeJetStream)
	case spec.MaxRetries < 0:
		return problemf("Invalid", "spec.maxRetries is %d; write 0 or more", spec.MaxRetries)
	case !httpguts.ValidHeaderFieldValue(spec.ContentType):
		return problemf("Invalid", "spec.contentType has a control character; write a type such as application/json")
	case !usesSharedKafka(spec, installed) && len(p.Queues.Brokers) == 0:
		return problemf("BrokerNotAllowed",
			"The tenant's plan allows no brokers. The operator can list them in its queues.brokers.")
	case !usesSharedKafka(spec, installed):
		return nil
	}
	for _, topic := range []string{spec.Topic, spec.ResponseTopic, spec.ErrorTopic} {
		if topic != "" && !plans.GivesTopic(p, trigger.Namespace, topic) {
			topics := cmp.Or(strings.Join(p.Queues.Topics, ", "), "none")
			given := strings.ReplaceAll(topics, "{namespace}", trigger.Namespace)
			return problemf("TopicNotAllowed", "On the installation's Kafka, %.249q is not the tenant's. The "+
				"operator can add it to the plan's queues.topics, which gives it: %s", topic, given)
		}
	}
	return nil
}

// sharedTopic is Fission's rule for topics on the installation's Kafka. It excludes Kafka's internal topics.
var sharedTopic = regexp.MustCompile(`^[a-zA-Z0-9][\w.-]{0,247}[a-zA-Z0-9]$`)

// configure builds the config of a trigger that admit has accepted. shared is the installation's
// Kafka if the trigger uses that, and otherwise nil.
func configure(
	trigger *fissionv1.MessageQueueTrigger, consumerID types.UID, limits plan.Queues, secret map[string][]byte,
	shared *kafka,
) (*config, []error) {
	spec := &trigger.Spec
	k := newKeys(trigger.Spec.Metadata, secret)
	c := &config{
		trigger:     trigger,
		consumerID:  consumerID,
		topic:       spec.Topic,
		ignored:     ignoredScalingFields(spec),
		concurrency: int(plan.Cap(maxConcurrency, limits.Concurrency)),
		messageSize: int(plan.Cap(plan.MaxMessageSize, limits.MessageSize)),
	}
	if shared == nil {
		c.topic = cmp.Or(k.text("topic"), spec.Topic) // the key wins, as in Fission's connectors
	}
	switch {
	case shared != nil:
		c.checkTopics(k, sharedTopic, sharedTopic,
			"2 to 249 letters, digits, dots, hyphens and underscores, with a letter or digit at each end")
		shared.group = string(consumerID)
		c.broker = shared
		if spec.Secret != "" {
			c.ignored = append(c.ignored, "spec.secret")
		}
	case spec.MessageQueueType == typeKafka:
		c.broker = configureKafka(k, c)
	default:
		c.broker = configureJetStream(k, c)
	}
	c.dialect = dialectOf(c)
	c.ignored = append(c.ignored, k.unread()...)
	return c, k.errs
}

// checkTopics checks the topic that is consumed against read, and the topics that are published to
// against written. wanted describes a valid topic, for the error.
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

// ignoredScalingFields returns the fields that configure Fission's connector pods, which Tenon
// does not have. Fields at the Fission CLI's defaults are left out.
func ignoredScalingFields(spec *fissionv1.MessageQueueTriggerSpec) (fields []string) {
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

// ignoredFieldsVerdict returns the warning about fields that have no effect, or the zero verdict if there are none.
func ignoredFieldsVerdict(fields []string) kube.Verdict {
	if len(fields) == 0 {
		return kube.Verdict{}
	}
	return kube.Verdict{
		Ready:   true,
		Warn:    true,
		Reason:  "FieldsIgnored",
		Message: "These have no effect: " + strings.Join(fields, ", "),
	}
}

// Assess predicts what would become of a trigger on the plan p, without reading its Secret or contacting its broker.
// The verdict is zero if the trigger would run as written. installed says whether the installation has a Kafka.
func Assess(trigger *fissionv1.MessageQueueTrigger, plans plan.Set, p *plan.Plan, installed bool) kube.Verdict {
	if err := admit(trigger, plans, p, installed); err != nil {
		return verdictOf(err)
	}
	var shared *kafka
	if usesSharedKafka(&trigger.Spec, installed) {
		shared = &kafka{}
	}
	c, errs := configure(trigger, trigger.UID, p.Queues, nil, shared)
	errs = slices.DeleteFunc(errs, func(err error) bool {
		return trigger.Spec.Secret != "" && errors.Is(err, errMissing)
	})
	if len(errs) > 0 {
		return kube.Problem("Invalid", errors.Join(errs...).Error())
	}
	return ignoredFieldsVerdict(c.ignored)
}
