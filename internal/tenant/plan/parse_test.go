package plan_test

import (
	"net/netip"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

const example = `# Ours.
plans:
  pro:
    quotas: {functions: 200, pods: unlimited, requestsCPU: 2.5, limitsMemory: 1.5Gi}
    calls: {perSecond: 2k, longestTimeout: 15m}
    logRetention: 2d
    network:
      - internet
      - {to: 10.1.2.3/16, ports: [5432, 8000-8100]}
      - {to: "fd00::1", ports: 443}
    prices: {currency: EUR, gbSecond: 1.66667e-05}
  standard:
    quotas: {packages: 7}
  closed: {from: internal, network: []}
  internal: {from: team}
`

func parse(t *testing.T, file string) plan.Set {
	t.Helper()
	set, err := plan.Parse([]byte(file), plan.Builtin(time.Minute))
	testenv.Must(t, err)
	return set
}

func TestAPlanHasWhatItSetsAndTheRestOfItsParent(t *testing.T) {
	want := plan.Builtin(time.Minute)
	want[plan.Standard].Quotas.Packages = 7
	pro, closed := *want[plan.Standard], *want[plan.Team]
	pro.Quotas.Functions, pro.Quotas.Pods, pro.Quotas.RequestsCPU, pro.Quotas.LimitsMemory = 200, 0, 2500, 3<<29
	pro.Calls.PerSecond, pro.Calls.Burst, pro.Calls.LongestTimeout = 2000, 0, 15*time.Minute
	pro.LogRetention, pro.Prices = 48*time.Hour, plan.Prices{Currency: "EUR", GBSecond: 0.0000166667}
	pro.Network = []plan.Rule{
		{Zone: plan.Internet},
		{Range: netip.MustParsePrefix("10.1.0.0/16"), Ports: []plan.Ports{{5432, 5432}, {8000, 8100}}},
		{Range: netip.MustParsePrefix("fd00::1/128"), Ports: []plan.Ports{{443, 443}}},
	}
	pro.Instances.Standby = false // for its network
	closed.Network = []plan.Rule{}
	want["pro"], want["closed"], want["internal"] = &pro, &closed, want[plan.Team]

	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(example)
	testenv.Must(t, err)
	for how, file := range map[string]string{
		"as it is":            example,
		"with CRLF and a BOM": "\uFEFF" + strings.ReplaceAll(example, "\n", "\r\n"),
		"in UTF-16":           wide,
		"between markers":     "---\n" + example + "---\n",
	} {
		got := parse(t, file)
		for name := range want {
			if !reflect.DeepEqual(got[name], want[name]) || len(got) != len(want) {
				t.Errorf("%s, %s of %d plans is\n%+v, want\n%+v", how, name, len(got), got[name], want[name])
			}
		}
	}
}

func TestAPlanWithAnotherNetworkHasToAskForStandbyInstances(t *testing.T) {
	for file, want := range map[string]bool{
		`{p: {}}`:                                           true,
		`{p: {from: team}}`:                                 false,
		`{p: {network: [internet]}}`:                        true,
		`{p: {network: []}}`:                                false,
		`{p: {network: [internet, private]}}`:               false,
		`{p: {from: q}, q: {network: [internet, private]}}`: false,
		`{p: {instances: {standby: true}, network: [internet, private]}}`:      true,
		`{p: {from: team, instances: {standby: true}}}`:                        true,
		`{p: {}, standard: {network: [{to: internet, ports: [443]}]}}`:         true,
		`{p: {}, standard: {instances: {standby: false}}}`:                     false,
		`{p: {network: [internet]}, standard: {network: [internet, private]}}`: false,
	} {
		if got := parse(t, "plans: "+file)["p"].Instances.Standby; got != want {
			t.Errorf("%s: standby is %t", file, got)
		}
	}
}

func TestWorkersAreASettingThatStandardHas(t *testing.T) {
	for settings, want := range map[string]bool{
		`{}`:                            true,
		`{from: team}`:                  false,
		`{network: []}`:                 true,
		`{instances: {workers: false}}`: false,
		`{from: team, instances: {workers: true}}`: true,
	} {
		if got := parse(t, "plans: {p: "+settings+"}")["p"].Instances.Workers; got != want {
			t.Errorf("%s: workers is %t", settings, got)
		}
	}
}

var bad = map[string]string{
	"plans:\n  a: {network: [], instances: {standby: true}}": "line 2: in the plan a, instances.standby is true, but",
	"":                                       "line 1: the file is empty",
	"standard: {}":                           `line 1: "standard" is no setting; the file has only plans`,
	"plans: [a]":                             "line 1: plans must hold lines of name: value",
	"plans:\n  a: {}\n\tb: {}":               "line 3: found character",
	"plans: {}\n---\nplans: {}":              "line 3: a second document",
	"plans:\n  a: {}\n  a: {}":               `line 3: "a" is on line 2 already`,
	"plans:\n  my plan: {}":                  `line 2: "my plan" cannot be a label's value`,
	"plans:\n  a: {from: gold}":              `line 2: there is no plan "gold"`,
	"plans:\n  a: {from: a}":                 "line 2: the plans a start from each other",
	"plans:\n  a:\n    quotas: 20":           "line 3: quotas must hold",
	"plans:\n  a: {from: b}\n  b: {from: a}": "line 3: the plans a, b start from each other",
	"plans:\n  a:\n    quotas:\n      funtions: 3": `line 4: "quotas.funtions" is no setting; ` +
		`use one of: functions, httpTriggers,`,
	"plans:\n  a:\n    quotas:\n      functions: 0": `line 4: quotas.functions is "0"; ` +
		`write a whole number above 0, such as 20, or unlimited`,
	"plans:\n  a:\n    quotas: {pods: 1.5}":                            "line 3: quotas.pods",
	"plans:\n  a:\n    quotas: {pods: 1e999999999}":                    "line 3: quotas.pods",
	"plans:\n  a:\n    quotas: {limitsCPU: 9999999999999999T}":         "line 3: quotas.limitsCPU",
	"plans:\n  a:\n    archives: {size: 50m}":                          "line 3: archives.size",
	"plans:\n  a:\n    logRetention: 7":                                "line 3: logRetention is \"7\"; write a time",
	"plans:\n  a:\n    prices: {currency: EUR, gbOut: NaN}":            "line 3: prices.gbOut",
	"plans:\n  a:\n    prices: {gbOut: 1}":                             "line 3: in the plan a, the prices have no currency",
	"plans:\n  a:\n    instances: {requestCPU: 2, limitCPU: 1}":        "line 3: in the plan a, instances.requestCPU is above",
	"plans:\n  a:\n    network:":                                       "line 3: network must list",
	"plans:\n  a:\n    network:\n      - example.com":                  `line 4: "example.com" is no destination`,
	"plans:\n  a:\n    network:\n      - ports: [1]":                   "line 4: the rule does not say where to",
	"plans:\n  a:\n    network:\n      - {to: private, ports: []}":     "line 4: ports must list",
	"plans:\n  a:\n    network:\n      - {to: private, ports: [9-8]}":  `line 4: "9-8" is no port`,
	"plans:\n  a:\n    network:\n      - {to: private, ports: 65536}":  `line 4: "65536" is no port`,
	"plans:\n  a:\n    network:\n      - {to: private, protocol: tcp}": `line 4: "protocol" is no part of a rule`,
	"plans:\n  a:\n    ingress: {hosts: example.com}":                  "line 3: ingress.hosts must list",
	"plans:\n  a:\n    ingress: {hosts: [a.*.com]}":                    `line 3: ingress.hosts has "a.*.com"; write`,
	"plans:\n  a:\n    ingress: {annotations: [a b]}":                  "line 3: ingress.annotations has",
	"plans:\n  a:\n    ingress: {tlsSecrets: [[a]]}":                   "line 3: ingress.tlsSecrets has",
	"plans:\n  a:\n    queues: {topic: []}": `line 3: "queues.topic" is no setting; ` +
		`use one of: brokers, concurrency,`,
	"plans:\n  a:\n    queues: {brokers: [kafka]}":          `line 3: queues.brokers has "kafka"; write`,
	"plans:\n  a:\n    queues: {brokers: ['*:9092']}":       "line 3: queues.brokers has",
	"plans:\n  a:\n    queues: {topics: ['{namespace}-*']}": "line 3: queues.topics has",
	"plans:\n  a:\n    queues: {topics: ['*.{namespace}']}": "line 3: queues.topics has",
	"plans:\n  a:\n    queues: {messageSize: 1Gi}":          "line 3: in the plan a, queues.messageSize is above",
	"plans: &all\n  a: *all":                                `line 2: "a" is no setting`,
}

func TestABadFileIsRefusedWithItsLine(t *testing.T) {
	for file, want := range bad {
		if _, err := plan.Parse([]byte(file), plan.Builtin(0)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", file, err, want)
		}
	}
	if _, err := plan.Parse(make([]byte, plan.MaxFile+1), plan.Builtin(0)); err == nil || !strings.Contains(err.Error(), "512 KiB") {
		t.Errorf("a file that is too large: %v", err)
	}
}

func TestVariablesSetStandard(t *testing.T) {
	set := plan.Builtin(0)
	variables := map[string]string{
		"QUOTA_FUNCTIONS": "1", "QUOTA_PACKAGES": "2", "QUOTA_HTTPTRIGGERS": "3", "QUOTA_PODS": " 4 ",
		"QUOTA_REQ_CPU": "500m", "QUOTA_LIM_CPU": "6", "QUOTA_REQ_MEM": "7Mi", "QUOTA_LIM_MEM": "8Gi",
	}
	testenv.Must(t, set.ReadVariables(func(name string) string { return variables[name] }))
	want := plan.Quotas{
		Functions: 1, Packages: 2, HTTPTriggers: 3, TimeTriggers: 100, Storage: 1 << 30,
		Pods: 4, RequestsCPU: 500, LimitsCPU: 6000, RequestsMemory: 7 << 20, LimitsMemory: 8 << 30,
	}
	if got := set[plan.Standard].Quotas; got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	variables["QUOTA_PODS"] = "many"
	err := set.ReadVariables(func(name string) string { return variables[name] })
	if err == nil || !strings.HasPrefix(err.Error(), `QUOTA_PODS is "many"; write`) {
		t.Errorf("got %v", err)
	}
}

func TestTheManualsExampleIsValid(t *testing.T) {
	page, err := os.ReadFile("../../../docs/operator/plans.md")
	testenv.Must(t, err)
	if set := parse(t, string(regexp.MustCompile("(?s)```yaml\n(.*?)```").FindSubmatch(page)[1])); set["pro"] == nil {
		t.Errorf("it has only %v", set)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(example))
	for file := range bad {
		f.Add([]byte(file))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		base := plan.Builtin(0)
		set, err := plan.Parse(file, base)
		if err != nil && !strings.HasPrefix(err.Error(), "line ") || err == nil && (set[plan.Standard] == nil || set[plan.Team] == nil) {
			t.Errorf("got %v and %v", set, err)
		}
		if !reflect.DeepEqual(base, plan.Builtin(0)) {
			t.Error("the built-in plans were changed")
		}
	})
}

func TestPausingForksAndCPUAreSettings(t *testing.T) {
	plans, err := plan.Parse([]byte(`plans:
  inherits: {}
  awake: {instances: {pauseAfter: never, freshInterpreters: true}}
  metered:
    from: team
    instances: {pauseAfter: 200ms}
    monthly: {cpuSeconds: 2k}
    prices: {currency: EUR, cpuSecond: 0.00002}
`), plan.Builtin(0))
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]time.Duration{
		plan.Team: 0, "inherits": 5 * time.Second, "awake": 0, "metered": 200 * time.Millisecond,
	} {
		if got := plans[name].Instances; got.PauseAfter != want || got.FreshInterpreters != (name == "awake") {
			t.Errorf("the instances of %s are %+v, want a pause after %s", name, got, want)
		}
	}
	if got := plans["metered"]; got.Monthly.CPUSeconds != 2000 || got.Prices.CPUSecond != 0.00002 {
		t.Errorf("the caps are %+v and the prices %+v", got.Monthly, got.Prices)
	}
	if got := strings.Join(plans.BillingCPU(), " "); got != "metered" {
		t.Errorf("the plans that bill CPU are %q", got)
	}
	_, err = plan.Parse([]byte("plans: {a: {instances: {pauseAfter: 0s}}}"), plan.Builtin(0))
	if err == nil || !strings.Contains(err.Error(), "or never") {
		t.Errorf("a pause after 0s gave %v, want an error that offers never", err)
	}
}
