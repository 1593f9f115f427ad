//go:build cluster

package e2e

import (
	"cmp"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestClusterANewLeaderReplacesThePodsOfANarrowedPlan(t *testing.T) {
	place(t, inPods)
	r := cluster(t)
	r.clear(t)
	internet := object{"network": []string{"internet"}}
	narrowed, widened := r.tenantOnPlan(t, internet), r.tenantOnPlan(t, internet)
	old, kept := narrowed.warm("w", nil), widened.warm("w", nil)
	pod := narrowed.pod("w")
	leader := r.leader(t)
	widened.setOwnPlan(object{"network": []string{"internet", "10.99.0.0/16"}})
	narrowed.setOwnPlan(object{"network": []string{}})
	testenv.Eventually(t, func() error {
		policy := &networkingv1.NetworkPolicy{ObjectMeta: narrowed.meta(rbac.InstancePolicy)}
		return cmp.Or(narrowed.read(policy), same("the policy's annotations", len(policy.Annotations), 1))
	})
	r.replace(t, []corev1.Pod{leader})

	testenv.Eventually(t, func() error { return same("the pod is gone", apierrors.IsNotFound(narrowed.read(&pod)), true) })
	omits(t, narrowed.get("/w").want(t, 200).body, old)
	widened.get("/w").want(t, 200, kept)
}
