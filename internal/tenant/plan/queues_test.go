package plan_test

import (
	"os"
	"regexp"
	"testing"

	"pgregory.net/rapid"

	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	m.Run()
}

func TestBrokersAreListedByNameOrDomain(t *testing.T) {
	const brokers = `[network, "*.kafka.svc:9092-9094", one.kafka.svc:9092, "[fd00::1]:4222"]`
	queues := parse(t, "plans: {a: {queues: {brokers: "+brokers+"}}}")["a"].Queues
	for address, want := range map[string]plan.Listing{
		"one.kafka.svc:9092": plan.ByName, "One.Kafka.svc.:9092": plan.ByName, "[fd00::1]:4222": plan.ByName,
		"one.kafka.svc:9093": plan.InDomain, "a.b.kafka.svc:9094": plan.InDomain, "*.kafka.svc:9092": plan.InDomain,
		"one.kafka.svc:9095": plan.Unlisted, "notkafka.svc:9092": plan.Unlisted, "one.kafka.svc.example:9092": plan.Unlisted,
		"network": plan.Unlisted, "network:9092": plan.Unlisted, "one.kafka.svc:9092-9093": plan.Unlisted, ":9092": plan.Unlisted,
	} {
		if got := queues.Lists(address); got != want {
			t.Errorf("%s: got %d, want %d", address, got, want)
		}
	}
}

func TestTheExamplesOfQueuesAreValid(t *testing.T) {
	page, err := os.ReadFile("../../../docs/tenant/queues.md")
	testenv.Must(t, err)
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(page, -1)
	brokers, topics := parse(t, string(examples[0][1])), parse(t, string(examples[1][1]))
	if brokers["team"].Queues.Lists("localhost:9092") != plan.ByName || !topics.GivesTopic(topics["shop"], "a", "invoices") {
		t.Errorf("got %+v and %+v", brokers["team"].Queues, topics["shop"].Queues)
	}
}

func TestTopicsGoToTheirNamespace(t *testing.T) {
	set := parse(t, `plans:
  shop: {queues: {topics: [orders.*, invoices, "*-audit-*.v1"]}}
  apps: {queues: {topics: ["app.{namespace}.*", "in-{namespace}"]}}
  all: {queues: {topics: ["*"]}}`)
	for _, c := range []struct {
		plan, namespace, topic string
		want                   bool
	}{
		{"team", "a", "a.in", true}, {"team", "a", "a-b.in", false}, {"team", "a-b", "a.b.in", false},
		{"team", "a", "a", false}, {"team", "a", "a_b.in", false},
		{"standard", "a", "a.in", false}, {"all", "a", "orders.new", true},
		{"shop", "a", "orders.new", true}, {"shop", "a", "invoices", true}, {"shop", "a", "invoices2", false},
		{"shop", "a", "x-audit-y.v1", true}, {"shop", "a", "x-audit.v1", false}, {"team", "orders", "orders.new", false},
		{"apps", "b", "app.b.in", true}, {"team", "app", "app.b.in", false}, {"team", "app", "app.in", true},
		{"apps", "a", "in-a", true}, {"apps", "a", "in-a-b", false}, {"apps", "a", "in-", false},
	} {
		if got := set.GivesTopic(set[c.plan], c.namespace, c.topic); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}

func TestNoPatternsWithThePlaceholderGiveATopicToTwoNamespaces(t *testing.T) {
	patterns := rapid.SliceOfN(rapid.StringMatching(`[a.-]{0,2}\{namespace\}([._][a.*]{0,2}\*)?`), 1, 4)
	rapid.Check(t, func(t *rapid.T) {
		set := plan.Set{
			"x": {Queues: plan.Queues{Topics: patterns.Draw(t, "x")}},
			"y": {Queues: plan.Queues{Topics: patterns.Draw(t, "y")}},
		}
		for _, topic := range rapid.SliceOfN(rapid.StringMatching(`(a|aa|a-a|\.|_){1,5}`), 20, 20).Draw(t, "topics") {
			var owners []string
			for _, namespace := range []string{"a", "aa", "aaa", "a-a", "aa-a", "a-aa"} {
				if set.GivesTopic(set["x"], namespace, topic) || set.GivesTopic(set["y"], namespace, topic) {
					owners = append(owners, namespace)
				}
			}
			if len(owners) > 1 {
				t.Fatalf("%s belongs to %v", topic, owners)
			}
		}
	})
}
