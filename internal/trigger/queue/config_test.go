package queue

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestAssess(t *testing.T) {
	type spec = fissionv1.MessageQueueTriggerSpec
	with := func(key, value string) func(*spec) { return func(s *spec) { s.Metadata[key] = value } }
	onNATS := func(change func(*spec)) func(*spec) {
		return func(s *spec) {
			s.MessageQueueType, s.Metadata = typeJetStream, map[string]string{"natsServer": "nats://a:4222, b"}
			change(s)
		}
	}
	shared := func(topics ...string) func(*spec) {
		return func(s *spec) {
			s.Kind, s.Metadata, s.Topic, s.ResponseTopic, s.ErrorTopic = kindFission, nil, topics[0], topics[1], topics[2]
		}
	}
	plans := plan.Builtin(0)
	for i, c := range []struct {
		change func(*spec)
		want   string
	}{
		{func(s *spec) { s.PollingInterval, s.MinReplicaCount = new(int32(30)), new(int32(0)) }, ""},
		{func(s *spec) { s.Metadata = map[string]string{"BROKER_LIST": "a:1, [::1]:2"} }, ""},
		{func(s *spec) { s.Metadata, s.Secret = map[string]string{"sasl": "plaintext"}, "holds-the-rest" }, ""},
		{func(s *spec) {
			s.MaxReplicaCount, s.PodSpec, s.Metadata["lagThreshold"] = new(int32(3)), &runtime.RawExtension{}, "5"
		},
			"FieldsIgnored: These have no effect: spec.maxReplicaCount, spec.podspec, spec.metadata.lagThreshold"},
		{with("username", "ann"), "FieldsIgnored: These have no effect: spec.metadata.username"},
		{func(s *spec) { s.MessageQueueType = "rabbitmq" }, `BrokerTypeNotRun: spec.messageQueueType is "rabbitmq"`},
		{func(s *spec) { s.FunctionReference.Type = "function-weights" }, "Invalid: spec.functionref.type"},
		{func(s *spec) { s.MaxRetries = -1 }, "Invalid: spec.maxRetries"},
		{func(s *spec) { s.ContentType = "a\r\nb: c" }, "Invalid: spec.contentType"},
		{func(s *spec) { s.ErrorTopic = "a b" }, `Invalid: spec.errorTopic is "a b"`},
		{func(s *spec) { s.Metadata = nil }, "Invalid: bootstrapServers is not set"},
		{with("bootstrapServers", "SASL_SSL://a:9092"), "Invalid: a broker must be host:port"},
		{with("bootstrapServers", ","), "Invalid: list 1 to 32"},
		{with("sasl", "gssapi"), `Invalid: sasl is "gssapi"; write one of`},
		{with("offsetResetPolicy", "first"), "Invalid: offsetResetPolicy"},
		{func(s *spec) { s.Metadata["tls"], s.Metadata["ca"] = "enable", "text" }, "Invalid: ca holds no certificate"},
		{func(s *spec) { s.Metadata["tls"], s.Metadata["key"] = "enable", "text" }, "Invalid: cert and key"},

		{onNATS(func(s *spec) { s.Topic, s.Kind, s.Metadata["ackWait"] = "a.*.>", kindFission, "2m" }), ""},
		{onNATS(with("account", "$G")), "FieldsIgnored: These have no effect: spec.metadata.account"},
		{onNATS(with("natsServer", "ws://ann:secret@a")), "Invalid: natsServer must be like"},
		{onNATS(with("consumer", "a.b")), "Invalid: stream and consumer"},
		{onNATS(with("ackwait", "30")), "Invalid: ackwait"},
		{onNATS(with("concurrent", "many")), "Invalid: concurrent"},
		{onNATS(with("creds", "secret")), "Invalid: creds"},
		{onNATS(with("nkey", "secret")), "Invalid: nkey"},
		{onNATS(func(s *spec) { s.Topic = "a\r\nPUB b" }), "Invalid: spec.topic"},
		{onNATS(func(s *spec) { s.ResponseTopic = "a.*" }), "Invalid: spec.respTopic"},
		{onNATS(func(s *spec) { s.ResponseTopic = "$JS.API.STREAM.DELETE.a" }), `Invalid: "$JS.API`},
		{onNATS(func(s *spec) { s.ErrorTopic = "tenon.logs.a" }), `Invalid: "tenon.logs.a"`},

		{shared("acme.in", "acme.out", ""), ""},
		{
			shared("acme-b.in", "", ""),
			`TopicNotAllowed: On the installation's Kafka, "acme-b.in" is not the tenant's. ` +
				`The operator can add it to the plan's queues.topics, which gives it: acme.*`,
		},
		{shared("acme.in", "b.out", ""), "TopicNotAllowed"},
		{shared("acme.in", "", "b.errors"), "TopicNotAllowed"},
		{shared("acme.in,b.in", "", ""), "Invalid: spec.topic"},
	} {
		trigger := newTrigger(typeKafka, map[string]string{"bootstrapServers": "a:9092"})
		c.change(&trigger.Spec)
		v := Assess(trigger, plans, plans[plan.Team], true)
		got := strings.TrimPrefix(v.Reason+": "+v.Message, ": ")
		if !strings.HasPrefix(got, c.want) || c.want == "" && got != "" || strings.Contains(got, "secret") {
			t.Errorf("%d: got %q, want %q", i, got, c.want)
		}
	}
	trigger := newTrigger(typeKafka, nil)
	testenv.Equal(t, "on standard", Assess(trigger, plans, plans[plan.Standard], true).Reason, "BrokerNotAllowed")
	trigger.Spec.Kind = kindFission
	testenv.Must(t, lacks(Assess(trigger, plans, plans[plan.Team], false).Message, "--kafka-brokers"))
}

func TestTheSecretWinsOverTheMetadataAndThatOverTheTopic(t *testing.T) {
	trigger := newTrigger(typeKafka, map[string]string{"bootstrapServers": "a:1", "topic": "other"})
	c, errs := configure(trigger, trigger.UID, plan.Queues{}, map[string][]byte{"BOOTSTRAP_SERVERS": []byte("b:2\n")}, nil)
	testenv.Equal(t, "the config", fmt.Sprint(errs, c.broker.(*kafka).seeds, c.topic, c.ignored), "[] [b:2]other[]")
}

func TestBadSettingsAreRefused(t *testing.T) {
	for settings, want := range map[Settings]string{
		{}:                          "<nil>",
		{KafkaBrokers: "a:1,b:2"}:   "<nil>",
		{KafkaBrokers: "kafka://a"}: "host:port",
		{KafkaCredentialsDir: "."}:  "needs --kafka-brokers",
		{KafkaBrokers: "a:1", KafkaCredentialsDir: t.TempDir() + "/missing"}: "no such file",
	} {
		testenv.Must(t, lacks(fmt.Sprint(settings.Check()), want))
	}
}
