package pod

import (
	"testing"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

func TestOnlyAPodThatIsTheSameCanBeAStandby(t *testing.T) {
	b, sizes, image := newBackend(), executor.SizesOf(plan.Builtin(0)[plan.Standard]), runtimes.NodeJS.Image()
	kindOf := func(env *fissionv1.Environment, sizes plan.Instances) string {
		template, problem := b.Template(env, nil, sizes)
		if problem != nil {
			t.Fatal(problem)
		}
		return b.Anonymous(template).Digest()
	}
	stock := environment(image, nil, nil)
	stock.Namespace, stock.Name, stock.UID = "", "nodejs", ""
	labelled := environment(image, nil, nil)
	labelled.Labels, labelled.Annotations = map[string]string{"team": "a"}, map[string]string{"note": "b"}
	for name, tt := range map[string]struct {
		env  *fissionv1.Environment
		same bool
	}{
		"labels":            {labelled, true},
		"the chart's image": {environment("mirror.example/js:22", nil, nil), true},
		"Fission's image":   {environment("ghcr.io/fission/node-env", nil, nil), true},
		"a variable":        {environment(image, raw(t, `{env: [{name: A, value: b}]}`), nil), true},
		"another tag":       {environment("node:20", nil, nil), false},
		"its own server":    {environment("example.test/env", nil, nil), false},
		"another language":  {environment(runtimes.Python.Image(), nil, nil), false},
		"memory":            {environment(image, raw(t, `{resources: {limits: {memory: 100Mi}}}`), nil), false},
		"CPU":               {environment(image, raw(t, `{resources: {limits: {cpu: 100m}}}`), nil), false},
		"a user":            {environment(image, raw(t, `{securityContext: {runAsUser: 7}}`), nil), false},
		"a variable of the pod's": {
			environment(image, raw(t, `{env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}]}`), nil), false,
		},
		"a node":   {environment(image, nil, raw(t, `{nodeSelector: {pool: a}}`)), false},
		"a volume": {environment(image, nil, raw(t, `{volumes: [{name: a, secret: {secretName: b}}]}`)), false},
	} {
		if same := kindOf(tt.env, sizes) == kindOf(stock, sizes); same != tt.same {
			t.Errorf("with %s, it fits a standby pod: %t", name, same)
		}
	}
	if kindOf(stock, plan.Instances{}) == kindOf(stock, sizes) {
		t.Error("another plan's sizes fit too")
	}
}
