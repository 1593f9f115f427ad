package provision

import (
	"net/netip"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

// opens reports whether a range of the rules holds an address.
func opens(rules []networkingv1.NetworkPolicyEgressRule, address string) bool {
	holds := func(cidr string) bool { return netip.MustParsePrefix(cidr).Contains(netip.MustParseAddr(address)) }
	return slices.ContainsFunc(rules, func(rule networkingv1.NetworkPolicyEgressRule) bool {
		return slices.ContainsFunc(rule.To, func(to peer) bool {
			return to.IPBlock != nil && holds(to.IPBlock.CIDR) && !slices.ContainsFunc(to.IPBlock.Except, holds)
		})
	})
}

func TestWorkersReachWhatThePlansWithWorkersAllow(t *testing.T) {
	const public, private, apiServer = "203.0.113.5", "10.1.0.5", "203.0.113.1"
	for file, want := range map[string][]string{
		`{}`: {public},
		`{standard: {instances: {workers: false}}}`:                nil,
		`{lab: {instances: {workers: true}, network: [private]}}`:  {public, private},
		`{lab: {instances: {workers: false}, network: [private]}}`: {public},
		`{team: {instances: {workers: true}}}`:                     {public, private, apiServer},
	} {
		plans, err := plan.Parse([]byte("plans: "+file), plan.Builtin(0))
		testenv.Must(t, err)
		rules := new(Provisioner).egressOfAll(plans, []netip.Addr{netip.MustParseAddr(apiServer)})
		for _, address := range []string{public, private, apiServer, "169.254.7.7"} {
			testenv.Equal(t, file+" opens "+address, opens(rules, address), slices.Contains(want, address))
		}
		if len(rules) != 2+min(len(want), 2) {
			t.Errorf("%s has %d rules, want DNS, the routers, and one for each plan", file, len(rules))
		}
		for _, rule := range rules {
			isOwnNamespace := func(to peer) bool { return to.IPBlock == nil && to.NamespaceSelector == nil }
			if len(rule.To) == 0 || slices.ContainsFunc(rule.To, isOwnNamespace) {
				t.Errorf("%s has a rule that opens all, or the other workers", file)
			}
		}
	}
}

func TestATenantWithPodsOrEgressRulesOfItsOwnNeedsPods(t *testing.T) {
	for phase, want := range map[corev1.PodPhase]bool{
		corev1.PodPending: true, corev1.PodRunning: true, corev1.PodSucceeded: false, corev1.PodFailed: false,
	} {
		pods := []*corev1.Pod{{Status: corev1.PodStatus{Phase: phase}}}
		testenv.Equal(t, "with a pod that is "+string(phase), hasOwnNetwork(pods, nil), want)
	}
	for name, want := range map[string]bool{rbac.InstancePolicy: false, rbac.EgressPolicy: false, "to-the-database": true} {
		policies := []*networkingv1.NetworkPolicy{{}}
		policies[0].Name = name
		testenv.Equal(t, "with "+name+" and no egress rule", hasOwnNetwork(nil, policies), false)
		policies[0].Spec.Egress = []networkingv1.NetworkPolicyEgressRule{{}}
		testenv.Equal(t, "with "+name, hasOwnNetwork(nil, policies), want)
	}
}
