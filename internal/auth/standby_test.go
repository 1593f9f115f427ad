package auth_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/auth"
)

func TestAStandbyPodSpeaksForItsAssignedTenantOnly(t *testing.T) {
	const ip, pool = "192.0.2.1", "tenon-standby"
	assigned := map[types.UID]string{"assigned": "acme"}
	a := &auth.Addresses{Standby: pool, AssignedTenant: func(pod types.UID) string { return assigned[pod] }}
	set := follow(a, tenantIn)
	pod := func(uid types.UID) *corev1.Pod {
		pod := podAt(1, corev1.PodRunning, ip)
		pod.UID, pod.Labels = uid, map[string]string{"functionNamespace": "acme"}
		return pod
	}
	for _, step := range []struct {
		name, namespace string
		pod             *corev1.Pod
		want            string
	}{
		{"assigned", pool, pod("assigned"), "acme"},
		{"another pod shows its address too", "globex", pod("own"), ""},
		{"it is gone", pool, nil, "globex"},
		{"a tenant's pod with an assigned UID", "globex", pod("assigned"), "globex"},
		{"that is gone", "globex", nil, ""},
		{"the address is an unassigned one's", pool, pod("next"), pool},
	} {
		set(step.namespace, step.pod)
		if a.Of(ip+":1") != (auth.Caller{Tenant: step.want}) {
			t.Errorf("%s: the caller is %+v, want %q", step.name, a.Of(ip+":1"), step.want)
		}
	}
}
