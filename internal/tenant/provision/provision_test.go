package provision

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/tenon-faas/tenon/internal/tenant/egress"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

func planOf(t *testing.T, settings string) *plan.Plan {
	t.Helper()
	set, err := plan.Parse([]byte("plans: {p: "+settings+"}"), plan.Builtin(0))
	testenv.Must(t, err)
	return set["p"]
}

func TestThePolicyHasAPlansRangesAndPorts(t *testing.T) {
	for network, want := range map[string]string{
		`[]`: "own",
		// An empty list of peers would allow all.
		`[{to: 169.254.0.0/16, ports: [80]}, 127.0.0.1]`: "own",
		`[10.1.0.0/16]`: "own 10.1.0.0/16 64:ff9b::a01:0/112",
		`[{to: "2001:db8::/32", ports: [443, 8000-8100]}]`: "own; 2001:db8::/32 TCP:443 UDP:443 TCP:8000-8100 UDP:8000-8100",
		`[{to: 100.100.100.0/24, ports: [1]}, "2001:db8::1/128"]`: "own 2001:db8::1/128; " +
			"100.100.100.0/24-[100.100.100.200/32] 64:ff9b::6464:6400/120-[64:ff9b::6464:64c8/128] TCP:1 UDP:1",
	} {
		var rules []string
		allowed := egress.Rules{Allowed: planOf(t, "{network: "+network+"}").Network}
		for _, rule := range new(Provisioner).egress(allowed, ownPods())[2:] { // after DNS and the router
			var words []string
			for _, to := range rule.To {
				if to.IPBlock == nil {
					words = append(words, "own")
				} else {
					words = append(words, strings.TrimSuffix(fmt.Sprint(to.IPBlock.CIDR, "-", to.IPBlock.Except), "-[]"))
				}
			}
			for _, p := range rule.Ports {
				words = append(words, fmt.Sprint(*p.Protocol, ":", p.Port))
				if p.EndPort != nil {
					words[len(words)-1] += fmt.Sprint("-", *p.EndPort)
				}
			}
			rules = append(rules, strings.Join(words, " "))
		}
		if got := strings.Join(rules, "; "); got != want {
			t.Errorf("%s:\n got %s\nwant %s", network, got, want)
		}
	}
}

func TestAnAPIServerThatRestartsStaysKnown(t *testing.T) {
	var a apiServer
	a.remember([]string{"203.0.113.2", "10.0.0.1", "203.0.113.1", "not an address"})
	if got := fmt.Sprint(a.remember([]string{"203.0.113.2", "203.0.113.2"})); got != "[203.0.113.1 203.0.113.2]" {
		t.Errorf("the addresses are %s", got)
	}
	for i := range 100 {
		a.remember([]string{fmt.Sprint("198.51.100.", i)})
	}
	if got := a.remember(nil); len(got) != formerAddresses || got[len(got)-1].String() != "198.51.100.99" {
		t.Errorf("after many changes they are %s", got)
	}
}

func TestContainerDefaultsFitTheQuotas(t *testing.T) {
	const cpu, memory = corev1.ResourceCPU, corev1.ResourceMemory
	for _, tt := range []struct {
		plan             plan.Plan
		requests, limits amounts
	}{
		{plan.Plan{Quotas: plan.Quotas{Functions: 1, Pods: 1}, Instances: plan.Instances{LimitCPU: 100}}, nil, nil},
		{plan.Plan{Quotas: plan.Quotas{RequestsCPU: 5}}, amounts{cpu: 5}, nil},
		{plan.Plan{Quotas: plan.Quotas{LimitsMemory: 32 << 20}}, amounts{memory: 32 << 20}, amounts{memory: 32 << 20}},
		{
			plan.Plan{
				Quotas:    plan.Quotas{LimitsCPU: 1000, LimitsMemory: 1 << 30},
				Instances: plan.Instances{RequestCPU: 20, LimitCPU: 300},
			},
			amounts{cpu: 20, memory: requestMemory}, amounts{cpu: 300, memory: limitMemory},
		},
	} {
		got := containerDefaults(&tt.plan)
		if !maps.Equal(amountsOf(got.DefaultRequest), tt.requests) || !maps.Equal(amountsOf(got.Default), tt.limits) {
			t.Errorf("%+v gives requests of %v and limits of %v", tt.plan.Quotas, amountsOf(got.DefaultRequest), amountsOf(got.Default))
		}
	}
}

func TestPodsAreCountedAsKubernetesDoes(t *testing.T) {
	const sized = `resources: {requests: {cpu: 10m, memory: 1Ki}, limits: {cpu: 1, memory: 2Ki}}`
	var pods []corev1.Pod
	testenv.Must(t, yaml.UnmarshalStrict([]byte(strings.ReplaceAll(`
- spec: {initContainers: [{restartPolicy: Always, SIZED}], containers: [{SIZED}]}
- spec: {initContainers: [{SIZED}], containers: [{SIZED}]}
- {spec: {containers: [{}]}, metadata: {deletionTimestamp: "2030-01-01T00:00:00Z", deletionGracePeriodSeconds: 90}}
- {spec: {containers: [{SIZED}]}, metadata: {deletionTimestamp: "2030-01-01T00:00:00Z", deletionGracePeriodSeconds: 30}}
- {spec: {containers: [{SIZED}]}, status: {phase: Failed}}`, "SIZED", sized)), &pods))
	got := podUse(pods, time.Date(2030, 1, 1, 0, 1, 0, 0, time.UTC))
	want := amounts{"pods": 3, "requests.cpu": 30, "requests.memory": 3 << 10, "limits.cpu": 3000, "limits.memory": 6 << 10}
	if !maps.Equal(got, want) {
		t.Errorf("the use is %v, want %v", got, want)
	}
	if none := podUse(nil, time.Time{}); !slices.Equal(slices.Sorted(maps.Keys(none)), slices.Sorted(maps.Keys(got))) {
		t.Errorf("with no pod, only %v is stated", none)
	}
}
