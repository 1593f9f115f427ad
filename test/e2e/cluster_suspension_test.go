//go:build cluster

package e2e

import (
	"cmp"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestClusterASuspendedTenantsOwnPodsAreHeld(t *testing.T) {
	t.Parallel()
	r := cluster(t)
	target, _ := serveCode(t, r.ownAddress(t))
	sp := r.tenant(t)
	owner := sp.member("cluster-admin")
	replicaSets := dryRunAs(t, "system:serviceaccount:kube-system:replicaset-controller")
	open := func(name string) *networkingv1.NetworkPolicy {
		return &networkingv1.NetworkPolicy{ObjectMeta: sp.meta(name), Spec: networkingv1.NetworkPolicySpec{
			PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeEgress},
			Egress:      []networkingv1.NetworkPolicyEgressRule{{}},
		}}
	}
	sp.create(open("own"))
	pods := []vantage{sp.podVantage("plain", nil), sp.podVantage("labelled", map[string]string{kube.InstanceLabel: "true"})}
	reaches := func(want string) {
		t.Helper()
		for _, pod := range pods {
			testenv.Eventually(t, func() error { return pod("to="+target).is(200, want) })
		}
	}
	awaitRules := func(name, want string) {
		t.Helper()
		testenv.Eventually(t, func() error {
			policy := &networkingv1.NetworkPolicy{ObjectMeta: sp.meta(name)}
			return cmp.Or(sp.read(policy), same("the rules of "+name, string(asJSON(policy.Spec.Egress)), want))
		})
	}
	newPod := map[string]move{"make a pod": creating(sp.gatedPod("new"))}
	planted := open("planted")
	planted.Spec.Egress, planted.Annotations = nil, map[string]string{"tenon.dev/suspended-egress": "[{}]"}
	judge(t, "the owner", owner, map[string]move{"plant rules for Tenon to apply": creating(planted)}, "Only Tenon")
	reaches("open")

	sp.label(tenant.SuspendedLabel, "true")
	sp.awaitPhase(tenant.Suspended)
	reaches("blocked")
	judge(t, "the owner", owner, newPod, "suspended")
	judge(t, "a ReplicaSet", replicaSets, newPod, "suspended")
	judge(t, "the owner", owner, map[string]move{
		"add an open policy":       creating(open("other")),
		"open its policy again":    patching(open("own"), "", `{"spec":{"egress":[{}]}}`),
		"give it other pods":       patching(open("own"), "", `{"spec":{"podSelector":{"matchLabels":{"a":"b"}}}}`),
		"change what it gets back": patching(open("own"), "", `{"metadata":{"annotations":{"tenon.dev/suspended-egress":"[]"}}}`),
		"delete Tenon's policy":    deleting(open(rbac.EgressPolicy)),
	}, byPolicy)
	sp.create(open("late")) // as a GitOps controller would
	awaitRules("late", "null")

	sp.label(tenant.SuspendedLabel, nil)
	sp.awaitPhase(tenant.Active)
	awaitRules("own", "[{}]")
	awaitRules("late", "[{}]")
	reaches("open")
	judge(t, "the owner", owner, newPod, "")
	equal(t, "tenon-egress is gone", apierrors.IsNotFound(sp.read(open(rbac.EgressPolicy))), true)
	sp.neverFailed()

	sp.label(tenant.SuspendedLabel, "true")
	sp.awaitPhase(tenant.Suspended)
	sp.destroy()
}

func TestClusterSuspensionStopsWhatAnEarlierLeaderLeft(t *testing.T) {
	r := cluster(t)
	sp := r.tenant(t)
	sp.deploy(function{name: "w", code: testdata(t, "worker.js"), spec: func(f *functionSpec) { f.FunctionTimeout = 3000 }})
	sp.hold("/w").lasting()
	pod := sp.pod("w")
	sp.setCode("w", says("new"))
	sp.await("/w", 200, "new")
	r.replace(t, []corev1.Pod{r.leader(t)})
	r.awaitReady(t)
	testenv.Must(t, sp.read(&pod))

	sp.label(tenant.SuspendedLabel, "true")
	testenv.Eventually(t, func() error { return same("the pod is gone", apierrors.IsNotFound(sp.read(&pod)), true) })
}
