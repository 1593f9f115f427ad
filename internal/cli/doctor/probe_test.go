package doctor

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// fakeCluster is a cluster in which pods start at once.
type fakeCluster struct {
	client.Client
	// enforces lists the directions in which a policy stops the pod that it selects.
	enforces []string
	// down cuts all pods off. breaks sets down for good when the first policy is created.
	down, breaks, unpullable bool

	// mu guards down, confined and namespaces.
	mu         sync.Mutex
	confined   []string
	namespaces int
}

func (n *fakeCluster) Create(_ context.Context, obj client.Object, _ ...client.CreateOption) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch obj := obj.(type) {
	case *corev1.Namespace:
		n.namespaces++
	case *networkingv1.NetworkPolicy:
		n.confined = append(n.confined, confinement(obj))
		n.down = n.down || n.breaks
	}
	return nil
}

func (n *fakeCluster) Delete(ctx context.Context, obj client.Object, _ ...client.DeleteOption) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	switch obj := obj.(type) {
	case *corev1.Namespace:
		n.namespaces--
	case *networkingv1.NetworkPolicy:
		n.confined = slices.DeleteFunc(n.confined, func(c string) bool { return c == confinement(obj) })
	}
	return nil
}

func confinement(policy *networkingv1.NetworkPolicy) string {
	return string(policy.Spec.PolicyTypes[0]) + " " + policy.Spec.PodSelector.MatchLabels[probeLabel]
}

func (n *fakeCluster) Get(_ context.Context, _ client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	pod, ok := obj.(*corev1.Pod)
	if !ok {
		return errors.New("the probe reads only pods")
	}
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, PodIP: "192.0.2.1"}
	stopped := func(direction, pod string) bool {
		return slices.Contains(n.enforces, direction) && slices.Contains(n.confined, direction+" "+pod)
	}
	switch listener := strings.Replace(pod.Name, "caller", "listener", 1); {
	case n.unpullable:
		waiting := &corev1.ContainerStateWaiting{Reason: "ErrImagePull"}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: waiting}}}
	case !n.down && !stopped("Egress", pod.Name) && !stopped("Ingress", listener):
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	return nil
}

func TestProbeTellsEnforcementFromFaults(t *testing.T) {
	for _, tt := range []struct {
		name            string
		network         *fakeCluster
		interruptAfter  time.Duration
		ingress, egress status
		says            string
	}{
		{"both", &fakeCluster{enforces: []string{"Ingress", "Egress"}}, time.Hour, passed, passed, "is enforced"},
		{"ingress only", &fakeCluster{enforces: []string{"Ingress"}}, time.Hour, passed, failed, "not enforced for egress"},
		{"neither", &fakeCluster{}, time.Hour, failed, failed, "not enforced for ingress"},
		{"no network", &fakeCluster{down: true}, time.Hour, unknown, unknown, "even with no policy"},
		{"a fault that looks like a block", &fakeCluster{breaks: true}, time.Hour, unknown, unknown, "when the policy was gone"},
		{"no image", &fakeCluster{unpullable: true}, time.Second, unknown, unknown, "ErrImagePull"},
		{"an interrupt", &fakeCluster{}, time.Second, unknown, unknown, "Cannot tell"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), tt.interruptAfter)
				defer cancel()
				d := doctor{client: tt.network, options: options{image: "tenon"}}
				got, err := d.checkNetwork(ctx)
				if err != nil || len(got) != 2 || got[0].Status != tt.ingress || got[1].Status != tt.egress ||
					!strings.Contains(got[0].Message+got[1].Message, tt.says) {
					t.Errorf("found %+v, %v; want %s, %s and %q", got, err, tt.ingress, tt.egress, tt.says)
				}
				if tt.network.namespaces != 0 {
					t.Error("the namespace was not deleted")
				}
			})
		})
	}
}
