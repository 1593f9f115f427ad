package e2e

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	corev1 "k8s.io/api/core/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
	"github.com/tenon-faas/tenon/test/testenv/broker"
)

// consumerCode returns a function that answers with its message, and with the headers that it saw. If waits is set, the
// message "wait" gets no answer.
func consumerCode(waits bool) string {
	return fmt.Sprintf(`module.exports = async ({ request: { body, headers } }) => {
		if (body == "crash") process.exit(1);
		if (body == "wait" && %t) await new Promise(() => {});
		return { status: body == "fail" ? 500 : 200, body: String(body), headers: { "X-Seen": JSON.stringify(headers) } };
	};`, waits)
}

func (ns *testNamespace) queueTrigger(name string, b broker.Broker) *fissionv1.MessageQueueTrigger {
	return &fissionv1.MessageQueueTrigger{ObjectMeta: ns.meta(name), Spec: fissionv1.MessageQueueTriggerSpec{
		FunctionReference: fissionv1.FunctionReference{Type: "name", Name: "consumer"}, Kind: "keda", MessageQueueType: b.Type(),
		Topic: "in", ResponseTopic: "out", ErrorTopic: "errors", ContentType: "text/plain", Metadata: b.Metadata(),
	}}
}

func (ns *testNamespace) awaitQueue(name, reason string) {
	ns.t.Helper()
	testenv.Eventually(ns.t, func() error {
		trigger := &fissionv1.MessageQueueTrigger{ObjectMeta: ns.meta(name)}
		err := cmp.Or(ns.read(trigger), same("the trigger "+name, readyReason(trigger.Status.Conditions, trigger.Generation), reason))
		if err != nil {
			return fmt.Errorf("%w: %v", err, trigger.Status.Conditions)
		}
		return nil
	})
}

// awaitAnswers waits until a topic has the bodies in want in that order, each once or several times in a row.
func awaitAnswers(t *testing.T, b broker.Broker, topic, want string) (answers []broker.Message) {
	t.Helper()
	testenv.Eventually(t, func() error {
		var got []string
		answers = b.Read(topic)
		for _, m := range answers {
			got = append(got, m.Body)
		}
		return same("the answers on "+b.Type(), strings.Join(slices.Compact(got), " "), want)
	})
	return answers
}

func TestQueueTriggersOnBothBrokers(t *testing.T) {
	t.Parallel()
	s := shared(t)
	ip := publicIP()
	cert := broker.NewCertificate(t, ip)
	kafka := broker.NewKafka(t, ip, kfake.TLS(cert.Server), kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-512", "ann", "right"))
	kafka.Login = []kgo.Opt{kgo.DialTLSConfig(cert.Client), kgo.SASL(scram.Auth{User: "ann", Pass: "right"}.AsSha512Mechanism())}
	jetStream := broker.NewNATS(t, &natsserver.Options{Host: ip, TLSConfig: cert.Server, Username: "ann", Password: "right"},
		nats.Secure(cert.Client), nats.UserInfo("ann", "right"))
	brokers := []broker.Broker{kafka, jetStream}
	allowed := slices.Concat(kafka.Addrs(), jetStream.Addrs())
	if onCluster {
		allowed = []string{plan.ByNetwork} // there, the address stands for the internet
	}
	ns := s.tenantOnPlan(t, object{"queues": object{"brokers": allowed}})
	awaitAll := func(reason string) {
		t.Helper()
		for _, b := range brokers {
			ns.awaitQueue(b.Type(), reason)
		}
	}
	sendAll := func(body string, headers ...string) {
		for _, b := range brokers {
			b.Send("in", body, headers...)
		}
	}

	secret := &corev1.Secret{ObjectMeta: ns.meta("login"), StringData: map[string]string{
		"tls": "enable", "ca": cert.PEM, "cert": cert.PEM, "key": cert.KeyPEM,
		"sasl": "scram_sha512", "username": "ann", "password": "wrong",
	}}
	ns.create(secret)
	for _, b := range brokers {
		trigger := ns.queueTrigger(b.Type(), b)
		trigger.Spec.Secret = "login"
		trigger.Spec.Metadata["lagThreshold"] = "5"
		trigger.Spec.Metadata["ackwait"] = "2s"
		ns.create(trigger)
	}
	awaitAll("AuthenticationFailed")
	ns.awaitEvent("AuthenticationFailed", "password")
	ns.awaitEvent("FieldsIgnored", "spec.metadata.lagThreshold")
	ns.patch(secret, `{"stringData": {"password": "right"}}`)
	awaitAll("FunctionNotFound")

	const trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	sendAll("first", "traceparent", trace, "X-Own", "kept", "X-Fission-Timer-Name", "forged", "Prefer", "respond-async")
	for _, body := range []string{"fail", "crash", "second"} {
		sendAll(body)
	}
	ns.deploy(function{name: "consumer", code: consumerCode(false)})
	for _, b := range brokers {
		seen := awaitAnswers(t, b, "out", "first second")[0].Header.Get("X-Seen")
		contains(t, seen, trace[:36], `"x-own":"kept"`, `topic":"in"`, `"x-tenon-message-id":"in/`)
		omits(t, seen, "forged")
		reports := fmt.Sprint(b.Read("errors"))
		contains(t, reports, `"Message":"fail"`, `"StatusCode":500`, `"Message":"crash"`, `"StatusCode":502`)
		testenv.Eventually(t, func() error { return same("acknowledged", b.Acknowledged(), 4) })
	}
	awaitAll("Consuming")
	ns.awaitEvent("MessageFailed", "failed with 500")

	ns.label(tenant.SuspendedLabel, "true")
	awaitAll("Suspended")
	sendAll("third")
	ns.label(tenant.SuspendedLabel, nil)
	for _, b := range brokers {
		awaitAnswers(t, b, "out", "first second third")
	}

	series := fmt.Sprintf(`fission_mqt_status{trigger_name="kafka",trigger_namespace=%q}`, ns.name)
	s.awaitMetric(t, series, 1)
	ns.delete(ns.queueTrigger("kafka", kafka))
	ns.setOwnPlan(object{})
	ns.awaitQueue(jetStream.Type(), "BrokerNotAllowed")
	testenv.Eventually(t, func() error {
		return cmp.Or(same("members", len(kafka.GroupInfo(broker.Group).Members), 0), same("clients", jetStream.NumClients(), 1))
	})
	if !onCluster {
		testenv.Eventually(t, func() error {
			_, there := s.series(t)[series]
			return same("the series of a deleted trigger", there, false)
		})
	}
}

func TestQueueTriggersThatCannotRunSayWhy(t *testing.T) {
	t.Parallel()
	kafka := broker.NewKafka(t, "127.0.0.1")
	ns := shared(t).tenantOnPlan(t, object{"from": plan.Team, "queues": object{"triggers": 1}})
	first, second, other := ns.queueTrigger("a", kafka), ns.queueTrigger("b", kafka), ns.queueTrigger("c", kafka)
	other.Spec.MessageQueueType = "rabbitmq"
	ns.create(first, second, other)
	ns.awaitEvent("BrokerNotAllowed", "this machine's")
	ns.awaitEvent("TooManyTriggers", "1 oldest")
	ns.awaitEvent("BrokerTypeNotRun", "rabbitmq")
	ns.delete(first)
	ns.awaitQueue("b", "BrokerNotAllowed")
	ns.patch(second, `{"spec": {"metadata": {"bootstrapServers": null}}}`)
	ns.awaitEvent("Invalid", "bootstrapServers is not set")
	contains(t, words(ns.srv.kubectl(t, "get", "messagequeuetriggers", "-n", ns.name)), "rabbitmq in consumer False BrokerTypeNotRun")
}

func TestQueuesOfTheInstallationAndAKill(t *testing.T) {
	t.Parallel()
	kafka := broker.NewKafka(t, "127.0.0.1", kfake.SeedTopics(1, "a.in", "a.out"),
		kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-256", "operator", "right"))
	kafka.Login = []kgo.Opt{kgo.SASL(scram.Auth{User: "operator", Pass: "right"}.AsSha256Mechanism())}
	jetStream := broker.NewNATS(t, &natsserver.Options{Host: "127.0.0.1"})
	dir := tempDir(t)
	for key, value := range map[string]string{"sasl": "scram_sha256", "username": "operator", "password": "right\n"} {
		testenv.Must(t, os.WriteFile(filepath.Join(dir, key), []byte(value), 0o644))
	}
	s := startPlain(t, "--kafka-brokers", kafka.Addrs()[0], "--kafka-credentials-dir", dir)
	s.setPlan(t, plan.Team, object{"queues": object{"brokers": jetStream.Addrs()}, "calls": object{"perSecond": 3}})
	ns, neighbour := s.namespace(t, "a", tenant.Label, "true"), s.namespace(t, "a-b", tenant.Label, "true")
	for _, owner := range []*testNamespace{ns, neighbour} {
		trigger := owner.queueTrigger("kafka", kafka)
		trigger.Spec.Kind = "fission"
		trigger.Spec.Topic = "a.in"
		trigger.Spec.ResponseTopic = "a.out"
		trigger.Spec.ErrorTopic = ""
		trigger.Spec.Metadata = nil
		owner.create(trigger)
	}
	neighbour.awaitEvent("TopicNotAllowed", `"a.in"`, "a-b.*")
	trigger := ns.queueTrigger("jetstream", jetStream)
	trigger.Spec.Kind, trigger.Spec.Metadata["ackwait"] = "fission", "2s"
	ns.create(trigger)
	ns.deploy(function{name: "consumer", code: consumerCode(true), spec: func(spec *fissionv1.FunctionSpec) {
		spec.FunctionTimeout = 3600
	}})
	ns.awaitQueue("kafka", "Consuming")

	// These messages come faster than the plan's rate, and the triggers allow no retry.
	for _, body := range []string{"1", "2", "3", "wait", "4"} {
		kafka.Send("a.in", body)
		jetStream.Send("in", body)
	}
	contains(t, awaitAnswers(t, kafka, "a.out", "1 2 3")[0].Header.Get("X-Seen"), `"x-fission-mqtrigger-topic":"a.in"`)
	awaitAnswers(t, jetStream, "out", "1 2 3")
	installed := ns.queueTrigger("kafka", kafka)
	testenv.Must(t, ns.read(installed))
	testenv.Eventually(t, func() error {
		return same("the offset", kafka.GroupInfo(string(installed.UID)).Commits["a.in"][0].Offset, 3)
	})

	s.crash(t)
	// The redelivered messages hang too. A new version of the trigger cancels their calls.
	ns.deploy(function{name: "fixed", code: consumerCode(false), env: func(*fissionv1.EnvironmentSpec) {}})
	for _, each := range []*fissionv1.MessageQueueTrigger{trigger, installed} {
		ns.patch(each, `{"spec": {"functionref": {"name": "fixed"}}}`)
	}
	awaitAnswers(t, kafka, "a.out", "1 2 3 wait 4")
	awaitAnswers(t, jetStream, "out", "1 2 3 wait 4")
}

func TestQueueTriggersAsFissionsCLIMakesThem(t *testing.T) {
	t.Parallel()
	kafka := broker.NewKafka(t, "127.0.0.1")
	jetStream := broker.NewNATS(t, &natsserver.Options{Host: "127.0.0.1"})
	u := sharedPlain(t).fissionUser(t)
	u.setOwnPlan(object{"queues": object{"brokers": slices.Concat(kafka.Addrs(), jetStream.Addrs())}})
	u.deploy(function{name: "consumer", code: consumerCode(false)})
	for _, b := range []broker.Broker{kafka, jetStream} {
		var metadata []string
		for key, value := range b.Metadata() {
			metadata = append(metadata, "--metadata", key+"="+value)
		}
		const create = "mqt create --function consumer --topic in --resptopic out --errortopic errors " +
			"--maxretries 1 --contenttype text/plain"
		u.run(create+" --mqtype "+b.Type()+" --name "+b.Type(), metadata...)
		u.awaitQueue(b.Type(), "Consuming")
		b.Send("in", "fail")
		b.Send("in", "order")
		awaitAnswers(t, b, "out", "order")
		contains(t, fmt.Sprint(b.Read("errors")), `"Message":"fail"`)
		u.run("mqt delete --name " + b.Type())
	}
	omits(t, u.srv.kubectl(t, "get", "events", "-n", u.name), "FieldsIgnored")
}
