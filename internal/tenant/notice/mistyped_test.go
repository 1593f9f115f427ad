package notice

import (
	"encoding/json"
	"strings"
	"testing"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestAWronglyTypedValueIsNamed(t *testing.T) {
	for _, tt := range []struct {
		obj        object
		spec, want string
	}{
		{&fissionv1.Function{}, `"resources":{},"podspec":null`, ""},
		{&fissionv1.Function{}, `"podspec":{"containers":[{"name":"\ue1234","unknown":1}]}`, ""},
		{&fissionv1.Function{}, `"resources":{"limits":{"cpu":"1e-999999999","memory":"` + strings.Repeat("9", 100_000) + `"}}`, ""},
		{&fissionv1.Function{}, `"resources":{"limits":{"cpu":"plenty"}}`, "spec.resources: quantities must match"},
		{&fissionv1.Function{}, `"InvokeStrategy":{"ExecutionStrategy":{"hpaMetrics":[{"type":1}]}}`, "hpaMetrics"},
		{&fissionv1.Environment{}, `"runtime":{"podspec":{"hostNetwork":"yes"}}`, "hostNetwork of type bool"},
		{&fissionv1.Environment{}, `"builder":{"container":{"args":"-v"}}`, "spec.builder.container"},
		{&fissionv1.MessageQueueTrigger{}, `"podspec":{"containers":[{"name":7}]}`, "containers.name of type string"},
	} {
		testenv.Must(t, json.Unmarshal([]byte(`{"spec":{`+tt.spec+`}}`), tt.obj))
		if got := mistyped(tt.obj); (got == kube.Verdict{}) != (tt.want == "") || !strings.Contains(got.Message, tt.want) {
			t.Errorf("%.80s gives %q, want %q", tt.spec, got.Message, tt.want)
		}
	}
}
