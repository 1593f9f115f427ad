package pod

import (
	"strings"
	"testing"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
)

func wantUnused(t *testing.T, unused fissionv1.Unused, want ...string) {
	t.Helper()
	if len(unused) != len(want) {
		t.Fatalf("got %q, want %q", unused, want)
	}
	for i := range want {
		if !strings.HasPrefix(unused[i], want[i]) {
			t.Errorf("got %q, want %q", unused[i], want[i])
		}
	}
}

func TestWhatAPodLeavesOutIsNamed(t *testing.T) {
	b := newBackend()
	server := raw(t,
		`{ports: [{containerPort: 1}], readinessProbe: {tcpSocket: {port: 1}}, env: [{name: A, value: $(B)}, {name: B, value: $(A)}]}`)
	wantUnused(t, b.UnusedInEnvironment(environment("own/image", server, nil)))

	env := environment("fission/python-env", server, nil)
	env.Labels = map[string]string{"team": "a", "svc": "router", "app.kubernetes.io/managed-by": "Helm"}
	env.Annotations = map[string]string{
		"vault.example/inject": "true", "kubectl.kubernetes.io/last-applied-configuration": "{}", "fission-uid": "1",
	}
	env.Spec.TerminationGracePeriod, env.Spec.Resources = 2*maxGrace, raw(t, `{limits: {memory: 2Gi, cpu: 1}}`)
	env.Spec.Builder.Container = raw(t, `{args: [a], workingDir: /b}`)
	wantUnused(t, b.UnusedInEnvironment(env),
		"the runtime's ports, the runtime's probes (", "$(…) in the variable B (",
		"limits.memory (the nearest that is allowed applies, 1Gi)", "the grace period (",
		"the label svc, the annotation vault.example/inject (", "the builder's args, the builder's workingDir (")

	const asKubectlShowsIt = `{terminationMessagePath: /dev/termination-log, terminationMessagePolicy: File, ` +
		`securityContext: {runAsNonRoot: true}}`
	env = environment("own/image", raw(t, asKubectlShowsIt), nil)
	wantUnused(t, b.UnusedInEnvironment(env))
	env.Spec.Runtime.PodSpec, env.Spec.Builder.Container = raw(t,
		`{securityContext: {runAsUser: 0}, containers: [{name: own, terminationMessagePath: /why}]}`), raw(t, asKubectlShowsIt)
	wantUnused(t, b.UnusedInEnvironment(env), "the runtime's terminationMessagePath (", "the runtime's runAsNonRoot (",
		"the builder's runAsNonRoot (")

	fn := function(t, fissionv1.ExecutorContainer,
		raw(t, `{containers: [{image: a, ports: [{containerPort: 1}]}], terminationGracePeriodSeconds: 360}`))
	wantUnused(t, b.UnusedInFunction(fn))
	fn = function(t, fissionv1.ExecutorNewDeploy, nil)
	fn.Labels, fn.Spec.Resources = map[string]string{"mesh.example/inject": "true"}, raw(t, `{limits: {memory: 1Mi}}`)
	wantUnused(t, b.UnusedInFunction(fn), "limits.memory (the nearest that is allowed applies, 16Mi)", "the label mesh.example/inject (")
}
