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
	ns := r.tenant(t)
	owner := ns.member("cluster-admin")
	replicaSets := dryRunAs(t, "system:serviceaccount:kube-system:replicaset-controller")
	open := func(name string) *networkingv1.NetworkPolicy {
		return &networkingv1.NetworkPolicy{ObjectMeta: ns.meta(name), Spec: networkingv1.NetworkPolicySpec{
			PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeEgress},
			Egress:      []networkingv1.NetworkPolicyEgressRule{{}},
		}}
	}
	ns.create(open("own"))
	pods := []networkProbe{ns.podProbe("plain", nil), ns.podProbe("labelled", map[string]string{kube.InstanceLabel: "true"})}
	reaches := func(want string) {
		t.Helper()
		for _, pod := range pods {
			testenv.Eventually(t, func() error { return pod("to="+target).is(200, want) })
		}
	}
	awaitRules := func(name, want string) {
		t.Helper()
		testenv.Eventually(t, func() error {
			policy := &networkingv1.NetworkPolicy{ObjectMeta: ns.meta(name)}
			return cmp.Or(ns.read(policy), same("the rules of "+name, string(asJSON(policy.Spec.Egress)), want))
		})
	}
	newPod := map[string]writeAttempt{"make a pod": creating(ns.gatedPod("new"))}
	planted := open("planted")
	planted.Spec.Egress = nil
	planted.Annotations = map[string]string{"tenon.dev/suspended-egress": "[{}]"}
	awaitAdmission(t, "the owner", owner, map[string]writeAttempt{"plant rules for Tenon to apply": creating(planted)}, "Only Tenon")
	reaches("open")

	ns.label(tenant.SuspendedLabel, "true")
	ns.awaitPhase(tenant.Suspended)
	reaches("blocked")
	awaitAdmission(t, "the owner", owner, newPod, "suspended")
	awaitAdmission(t, "a ReplicaSet", replicaSets, newPod, "suspended")
	awaitAdmission(t, "the owner", owner, map[string]writeAttempt{
		"add an open policy":       creating(open("other")),
		"open its policy again":    patching(open("own"), "", `{"spec":{"egress":[{}]}}`),
		"give it other pods":       patching(open("own"), "", `{"spec":{"podSelector":{"matchLabels":{"a":"b"}}}}`),
		"change what it gets back": patching(open("own"), "", `{"metadata":{"annotations":{"tenon.dev/suspended-egress":"[]"}}}`),
		"delete Tenon's policy":    deleting(open(rbac.EgressPolicy)),
	}, byPolicy)
	ns.create(open("late")) // as a GitOps controller would
	awaitRules("late", "null")

	ns.label(tenant.SuspendedLabel, nil)
	ns.awaitPhase(tenant.Active)
	awaitRules("own", "[{}]")
	awaitRules("late", "[{}]")
	reaches("open")
	awaitAdmission(t, "the owner", owner, newPod, "")
	equal(t, "tenon-egress is gone", apierrors.IsNotFound(ns.read(open(rbac.EgressPolicy))), true)
	ns.neverFailed()

	ns.label(tenant.SuspendedLabel, "true")
	ns.awaitPhase(tenant.Suspended)
	ns.destroy()
}

func TestClusterSuspensionStopsWhatAnEarlierLeaderLeft(t *testing.T) {
	r := cluster(t)
	ns := r.tenant(t)
	ns.deploy(function{name: "w", code: testdata(t, "actions.js"), spec: func(f *functionSpec) { f.FunctionTimeout = 3000 }})
	ns.hold("/w").keepAlive()
	pod := ns.pod("w")
	ns.setCode("w", says("new"))
	ns.await("/w", 200, "new")
	r.replace(t, []corev1.Pod{r.leader(t)})
	r.awaitReady(t)
	testenv.Must(t, ns.read(&pod))

	ns.label(tenant.SuspendedLabel, "true")
	testenv.Eventually(t, func() error { return same("the pod is gone", apierrors.IsNotFound(ns.read(&pod)), true) })
}
