package doctor

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
)

func TestStandbyPodsThatAreStuckAreNamed(t *testing.T) {
	d := &doctor{}
	waiting := func(reason string) corev1.Pod {
		return parse[corev1.Pod](t, `{metadata: {name: nodejs-a},
			status: {phase: Pending, containerStatuses: [{state: {waiting: {reason: `+reason+`}}}]}}`)
	}
	running, fresh := parse[corev1.Pod](t, `status: {phase: Running}`), parse[corev1.Pod](t, `status: {phase: Pending}`)
	expect(t, d.judgeStandby("tenon-standby", []corev1.Pod{running, fresh, waiting("ContainerCreating")}), passed, "3 pods")
	expect(t, d.judgeStandby("tenon-standby", []corev1.Pod{running, waiting("ImagePullBackOff")}), warning, "nodejs-a: ImagePullBackOff")
}

func TestTheLastFlagSaysWhetherThereIsAStandbyPool(t *testing.T) {
	for args, want := range map[string]bool{`[]`: false, `[--standby-max=20]`: true, `[--standby-max=20, --standby-max=0]`: false} {
		controller := parse[appsv1.Deployment](t, `spec: {template: {spec: {containers: [{args: `+args+`}]}}}`)
		if got := (install{deployments: map[rbac.Role]*appsv1.Deployment{rbac.Controller: &controller}}).hasStandby(); got != want {
			t.Errorf("with %s: %t", args, got)
		}
	}
}
