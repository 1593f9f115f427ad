package v1

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestFieldsWithNoEffectAreNamed(t *testing.T) {
	const (
		newdeploy = `"InvokeStrategy":{"ExecutionStrategy":{"ExecutorType":"newdeploy","MinScale":1,"MaxScale":2}}`
		container = `"InvokeStrategy":{"ExecutionStrategy":{"ExecutorType":"container","MaxScale":1}},"podspec":{"containers":[{}]}`
		sumOfX    = "2D711642B726B04401627CA9FBAC32F5C8530FB1903CC4DB02258717921A4881"
	)
	for _, c := range []struct {
		into       interface{ Unused() Unused }
		spec, want string
	}{
		{
			&Function{},
			`"concurrency":7,"requestsPerPod":2,"retainPods":1,"resources":{"limits":{"cpu":"0"}},"podspec":{"containers":null}`, "",
		},
		{
			&Function{}, `"resources":{"limits":{"memory":"1Gi"},"requests":{"cpu":1}}`,
			"spec.resources.limits.memory, spec.resources.requests.cpu",
		},
		{
			&Function{}, `"InvokeStrategy":{"ExecutionStrategy":{"MinScale":1,"MaxScale":2,"TargetCPUPercent":80}}`,
			"MaxScale, MinScale, TargetCPUPercent",
		},
		{&Function{}, `"onceOnly":true,"concurrency":5,"requestsPerPod":1`, "spec.concurrency"},
		{&Function{}, `"podspec":{"hostNetwork":true}`, "spec.podspec"},
		{&Function{}, newdeploy + `,"concurrency":500,"requestsPerPod":1,"resources":{"limits":{"memory":"1Gi"}}`, ""},
		{
			&Function{}, newdeploy + `,"onceOnly":true,"requestsPerPod":2,"retainPods":1`,
			"spec.onceOnly, spec.requestsPerPod, spec.retainPods",
		},
		{&Function{}, `"InvokeStrategy":{"ExecutionStrategy":{"ExecutorType":"newdeploy","MaxScale":2,` +
			`"hpaMetrics":[{}],"hpaBehavior":{"scaleUp":{"a":1}}}}`, "hpaBehavior, hpaMetrics"},
		{&Function{}, container, ""},
		{&Function{}, container + `,"environment":{"name":"e"},"package":{"functionName":"main"}`, "spec.environment, spec.package"},
		{&Environment{}, `"version":3,"poolsize":9,"allowedFunctionsPerContainer":"single"`, ""},
		{&Environment{}, `"version":1,"poolsize":3`, ""},
		{&Environment{}, `"version":2,"poolsize":9,"allowAccessToExternalNetwork":true`, "spec.poolsize|spec.allowAccessToExternalNetwork"},
		{&Environment{}, `"version":3,"allowedFunctionsPerContainer":"infinite"`, "spec.allowedFunctionsPerContainer"},
		{&Package{}, `"buildcmd":"make","source":{"literal":"eA==","checksum":{"sum":"` + sumOfX + `"}}`, ""},
		{
			&Package{}, `"buildcmd":"make","deployment":{"literal":"eQ==","url":"http://a.example","checksum":{"sum":"` + sumOfX + `"}}`,
			"spec.buildcmd|spec.deployment.checksum, spec.deployment.url",
		},
	} {
		if err := json.Unmarshal([]byte(`{"spec":{`+c.spec+`}}`), c.into); err != nil {
			t.Fatal(err)
		}
		var fields []string
		for _, entry := range c.into.Unused() {
			named, _, _ := strings.Cut(entry, " (")
			fields = append(fields, named)
		}
		if got := strings.Join(fields, "|"); got != c.want {
			t.Errorf("%s: got %q, want %q", c.spec, got, c.want)
		}
	}
}
