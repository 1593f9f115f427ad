//go:build cluster

package e2e

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenon-faas/tenon/test/testenv"
)

// The kubelet sets the variables of an image's own server when its pod starts, which may be in the pool.
func TestClusterAPooledPodHasNoEarlierSecret(t *testing.T) {
	t.Parallel()
	ns := shared(t).tenant(t)
	ns.create(&corev1.Secret{ObjectMeta: ns.meta("paint"), StringData: map[string]string{"COLOUR": "red"}})
	ns.deploy(function{name: "f", code: runtimeInfoJS, env: func(e *environmentSpec) {
		ownImage(t, 3)(e)
		withPool(1)(e)
		e.Runtime.Container = raw(`{"envFrom":[{"secretRef":{"name":"paint"}}]}`)
	}})
	testenv.Eventually(t, func() error {
		running := func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning }
		return same("a pooled pod runs", slices.ContainsFunc(ns.instances("managed", "true"), running), true)
	})
	spare := ns.instances("managed", "true")[0]
	ns.patch(&corev1.Secret{ObjectMeta: ns.meta("paint")}, `{"stringData":{"COLOUR":"blue"}}`)
	testenv.Eventually(t, func() error {
		isSpare := func(pod corev1.Pod) bool { return pod.UID == spare.UID }
		return same("it is still there", slices.ContainsFunc(ns.instances(), isSpare), false)
	})
	equal(t, "the variable", ns.get("/f").runtimeInfo(t).Colour, "blue")
}
