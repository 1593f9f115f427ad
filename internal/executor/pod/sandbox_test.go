package pod

import (
	"testing"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

func configWithWorkers() *Config {
	c := newBackend().Config
	c.Workers, c.WorkerMemory = true, 1<<30
	return &c
}

func TestAConsoleFunctionHasASandboxAndKeepsItsDigest(t *testing.T) {
	sizes := plan.Builtin(0)[plan.Standard].Instances
	sizes.FreshInterpreters = true
	for language, fresh := range map[runtimes.Language]bool{runtimes.Python: true, runtimes.NodeJS: false, runtimes.Go: false} {
		// The podspec is what a function's settings come to.
		env := environment(language.Image(), nil, raw(t, `containers: [{name: own, resources: {limits: {memory: 256Mi}},
  env: [{name: A, value: b}, {name: C, valueFrom: {secretKeyRef: {name: s, key: k}}}]}]`))
		fn := function(t, fissionv1.ExecutorPool, nil)
		template, problem := configWithWorkers().Template(env, fn, sizes)
		want := executor.Sandbox{Language: language, Image: language.Image(), Name: "own", Memory: 256 << 20, CPU: 350, Fresh: fresh}
		if problem != nil || template.Sandbox != want {
			t.Errorf("the sandbox is %+v, with the problem %v, want %+v", template.Sandbox, problem, want)
		}
		asPod, _ := newBackend().Template(env, fn, sizes)
		if asPod.Sandbox != (executor.Sandbox{}) || asPod.Digest() != template.Digest() || asPod.Use != template.Use {
			t.Errorf("without workers the template is %+v, and with them %+v", asPod, template)
		}
	}
}

func TestWhichEnvironmentsAWorkerCanRun(t *testing.T) {
	const python = "tenon.dev/runtime/python"
	for _, test := range []struct {
		image, container, podSpec string
		want                      bool
	}{
		{python, ``, ``, true},
		{"python:3", ``, ``, true},
		{"ghcr.io/fission/python-env", `{name: "", resources: {}, securityContext: {}}`, `{containers: [], affinity: {}}`, true},
		{python, `{envFrom: [{secretRef: {name: s}}], imagePullPolicy: Always, ports: [{containerPort: 1}]}`, ``, true},
		{python, `{resources: {limits: {cpu: 1, memory: 512Mi}, requests: {cpu: 0}}}`, ``, true},
		{python, ``, `{imagePullSecrets: [{name: s}], terminationGracePeriodSeconds: 360, nodeSelector: {}}`, true},

		{"python:3.9", ``, ``, false},
		{"example.com/own", ``, ``, false},
		{"ghcr.io/fission/python-fastapi-env", ``, ``, false},
		{python, `{image: "python:3.9"}`, ``, false},
		{python, `{resources: {limits: {memory: 513Mi}}}`, ``, false},
		{python, `{resources: {requests: {cpu: 1}}}`, ``, false},
		{python, `{resources: {limits: {ephemeral-storage: 5Gi}}}`, ``, false},
		{python, `{resources: {limits: {nvidia.com/gpu: 1}}}`, ``, false},
		{python, `{env: [{name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]}`, ``, false},
		{python, `{workingDir: /tmp}`, ``, false},
		{python, `{securityContext: {readOnlyRootFilesystem: false}}`, ``, false},
		{python, ``, `{securityContext: {runAsUser: 0}}`, false},
		{python, ``, `{volumes: [{name: v, secret: {secretName: s}}]}`, false},
		{python, ``, `{nodeSelector: {zone: a}}`, false},
		{python, ``, `{affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {}}}}`, false},
		{python, ``, `{tolerations: [{key: gpu}]}`, false},
		{python, ``, `{topologySpreadConstraints: [{topologyKey: zone}]}`, false},
		{python, ``, `{hostUsers: false}`, false},
		{python, ``, `{terminationGracePeriodSeconds: 3600}`, false},
	} {
		env := environment(test.image, raw(t, test.container), raw(t, test.podSpec))
		template, problem := configWithWorkers().Template(env, nil, plan.Instances{Workers: true})
		if got := template.Sandbox != (executor.Sandbox{}); problem != nil || got != test.want {
			t.Errorf("%+v: the sandbox is %+v, with the problem %v", test, template.Sandbox, problem)
		}
	}
}

func TestWhatElseNeedsAPod(t *testing.T) {
	env := environment(runtimes.Python.Image(), nil, nil)
	sizes := plan.Instances{Workers: true}
	wantPod := func(what string, c *Config, env *fissionv1.Environment, fn *fissionv1.Function, sizes plan.Instances) {
		t.Helper()
		template, problem := c.Template(env, fn, sizes)
		if problem != nil || template.Sandbox != (executor.Sandbox{}) {
			t.Errorf("%s has the sandbox %+v, and the problem %v", what, template.Sandbox, problem)
		}
	}
	wantPod("a plan without workers", configWithWorkers(), env, nil, plan.Instances{})

	withClass := configWithWorkers()
	withClass.RuntimeClass = "gvisor"
	wantPod("a runtime class", withClass, env, nil, sizes)

	podSpec := raw(t, `containers: [{name: own, image: "python:3", ports: [{containerPort: 8080}]}]`)
	wantPod("a container function", configWithWorkers(), nil, function(t, fissionv1.ExecutorContainer, podSpec), sizes)

	large := function(t, "newdeploy", nil)
	large.Spec.Resources = raw(t, `limits: {memory: 1Gi}`)
	wantPod("a function with a large limit of its own", configWithWorkers(), env, large, sizes)
}
