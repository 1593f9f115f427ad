package process

import (
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestWhatASandboxLeavesOutIsNamed(t *testing.T) {
	b := &Backend{Memory: executor.Memory{Default: 128 << 20, Max: 1 << 30}}
	var stubs, env fissionv1.Environment
	testenv.Must(t, yaml.Unmarshal([]byte(`
metadata: {name: e}
spec:
  terminationGracePeriod: 360
  resources: {limits: {memory: 64Mi}}
  runtime: {image: a, container: {name: e, image: a, resources: {}}, podspec: {containers: [{name: e}]}}
  builder: {image: ghcr.io/fission/go-builder-1.25, container: {name: builder}, podspec: {containers: [{name: builder}]}}`), &stubs))
	if unused := b.UnusedInEnvironment(&stubs); len(unused) > 0 {
		t.Errorf("what the CLI writes gives %q", unused)
	}

	testenv.Must(t, yaml.Unmarshal([]byte(`
metadata: {name: e, annotations: {vault.example/inject: "true"}}
spec:
  terminationGracePeriod: 5
  imagepullsecret: s
  resources: {limits: {memory: 2Gi, cpu: 1}}
  runtime:
    image: a
    container: {image: b, imagePullPolicy: Always, resources: {requests: {memory: 1Mi}}, env: [{name: A, value: a}, {name: B, value: $(A)}]}
  builder:
    image: own
    container:
      env: [{name: PLAIN, value: p}, {name: TOKEN, valueFrom: {secretKeyRef: {name: s, key: k}}}]
      envFrom: [{secretRef: {name: s}}]
    podspec: {nodeSelector: {a: b}, containers: [{name: builder, resources: {limits: {memory: 1Gi}}}]}`), &env))
	var fn fissionv1.Function
	testenv.Must(t,
		yaml.Unmarshal([]byte(`spec: {InvokeStrategy: {ExecutionStrategy: {ExecutorType: newdeploy}}, resources: {requests: {cpu: 1}}}`),
			&fn))
	got := strings.Join(slices.Concat(b.UnusedInEnvironment(&env), b.UnusedInFunction(&fn)), "\n")
	for _, want := range []string{
		"spec.terminationGracePeriod", "spec.imagepullsecret", "spec.resources.limits.cpu", "applies, 1Gi", "vault.example/inject",
		"container.image,", "container.imagePullPolicy", "container.resources.requests.memory", "in the variable B",
		"spec.builder.image", "variable TOKEN", "builder's envFrom", "builder's limits.memory", "spec.builder.podspec.nodeSelector",
		"spec.resources.requests.cpu",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("%q is not in:\n%s", want, got)
		}
	}
	if variables, _ := builderVariables(&env); !slices.Equal(variables, []string{"PLAIN=p"}) {
		t.Errorf("a build gets %q", variables)
	}
}
