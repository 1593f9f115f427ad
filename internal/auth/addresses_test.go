package auth_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenon-faas/tenon/internal/auth"
)

// pods has one pod in each namespace.
type pods struct {
	in     map[string]*corev1.Pod
	notify func(namespace, name string)
}

func (p *pods) Get(namespace, _ string) *corev1.Pod          { return p.in[namespace] }
func (p *pods) OnChange(notify func(namespace, name string)) { p.notify = notify }

func follow(a *auth.Addresses, callerIn func(string) auth.Caller) func(namespace string, pod *corev1.Pod) {
	p := &pods{in: map[string]*corev1.Pod{}}
	a.Watch(p, callerIn)
	return func(namespace string, pod *corev1.Pod) {
		p.in[namespace] = pod
		p.notify(namespace, "pod")
	}
}

func tenantIn(namespace string) auth.Caller { return auth.Caller{Tenant: namespace} }

func podAt(created int64, phase corev1.PodPhase, ips ...string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.Unix(created, 0)}, Status: corev1.PodStatus{Phase: phase}}
	for _, ip := range ips {
		pod.Status.PodIPs = append(pod.Status.PodIPs, corev1.PodIP{IP: ip})
	}
	return pod
}

func TestAnAddressSpeaksForThePodThatHasIt(t *testing.T) {
	const ip = "192.0.2.1"
	type event struct {
		namespace string
		pod       *corev1.Pod
	}
	older, newer := event{"acme", podAt(1, corev1.PodRunning, ip)}, event{"globex", podAt(2, corev1.PodRunning, ip)}
	onHost := podAt(1, corev1.PodRunning, ip)
	onHost.Spec.HostNetwork = true
	for _, tt := range []struct {
		name, want string
		events     []event
	}{
		{"none", "", nil},
		{"updated", "acme", []event{older, older}},
		{"deleted", "", []event{older, {"acme", nil}}},
		{"succeeded", "", []event{older, {"acme", podAt(1, corev1.PodSucceeded, ip)}}},
		{"failed", "", []event{older, {"acme", podAt(1, corev1.PodFailed, ip)}}},
		{"moved", "", []event{older, {"acme", podAt(1, corev1.PodRunning, "192.0.2.2")}}},
		{"on the host's network", "", []event{{"acme", onHost}}},
		{"reused", "globex", []event{older, {"acme", nil}, newer}},
		{"shown by two", "", []event{older, newer}},
		{"reused before the end is reported", "globex", []event{older, newer, older, {"acme", nil}}},
		{"listed with the newer first", "globex", []event{newer, older, {"acme", podAt(1, corev1.PodFailed, ip)}}},
	} {
		var addresses auth.Addresses
		set := follow(&addresses, tenantIn)
		for _, e := range tt.events {
			set(e.namespace, e.pod)
		}
		if got := addresses.Of(ip + ":1234"); got != tenantIn(tt.want) {
			t.Errorf("%s: the caller is %+v, want %q", tt.name, got, tt.want)
		}
	}
}

func TestEachWatchHasItsOwnCallers(t *testing.T) {
	var addresses auth.Addresses
	instances, trusted := follow(&addresses, tenantIn), follow(&addresses, func(string) auth.Caller { return auth.Caller{Operator: true} })
	trusted("console", podAt(1, corev1.PodRunning, "192.0.2.1"))
	instances("acme", podAt(1, corev1.PodRunning, "192.0.2.2", "2001:db8::2"))
	trusted("acme", nil)
	for remote, want := range map[string]auth.Caller{
		"192.0.2.1:1": {Operator: true}, "192.0.2.2:1": tenantIn("acme"), "[2001:db8::2]:1": tenantIn("acme"), "192.0.2.3:1": {}, "@": {},
	} {
		if got := addresses.Of(remote); got != want {
			t.Errorf("%s is %+v, want %+v", remote, got, want)
		}
	}
}
