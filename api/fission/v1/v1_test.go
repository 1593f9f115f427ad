package v1

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
)

func TestBuildState(t *testing.T) {
	source, built := Archive{Literal: []byte("source")}, Archive{URL: "http://storage/x", Checksum: Checksum{Sum: "ab"}}
	unbuilt := &Package{Spec: PackageSpec{Source: source}}
	digest := unbuilt.SourceDigest()
	current := Archive{URL: unbuilt.BuiltURL(built.URL)}
	outdated := Archive{URL: new(Package).BuiltURL(built.URL)}
	for _, tt := range []struct {
		name               string
		source, deployment Archive
		status             PackageStatus
		want               string
	}{
		{"nothing", Archive{}, Archive{}, PackageStatus{}, BuildFailed},
		{"a deployment", Archive{}, built, PackageStatus{}, BuildNone},
		{"a deployment from the CLI", Archive{}, built, PackageStatus{BuildStatus: BuildSucceeded}, BuildSucceeded},
		{"a deployment in place of a failed source", Archive{}, built, PackageStatus{BuildStatus: BuildFailed}, BuildNone},
		{"a source", source, Archive{}, PackageStatus{}, BuildPending},
		{"both, with no status", source, built, PackageStatus{}, BuildNone},
		{"built by Fission", source, built, PackageStatus{BuildStatus: BuildSucceeded}, BuildSucceeded},
		{"edited since its build", source, outdated, PackageStatus{BuildStatus: BuildSucceeded, SourceDigest: "old"}, BuildPending},
		{"edited, and its status dropped", source, outdated, PackageStatus{}, BuildPending},
		{"put back after a failure", source, current, PackageStatus{BuildStatus: BuildFailed, SourceDigest: "other"}, BuildSucceeded},
		{"edited since it failed", source, Archive{}, PackageStatus{BuildStatus: BuildFailed, SourceDigest: "old"}, BuildPending},
		{"failed as it is", source, outdated, PackageStatus{BuildStatus: BuildFailed, SourceDigest: digest}, BuildFailed},
		{"told to rebuild", source, built, PackageStatus{BuildStatus: BuildPending, SourceDigest: digest}, BuildPending},
		{"applied again as pending", source, current, PackageStatus{BuildStatus: BuildPending}, BuildSucceeded},
		{"its output taken away", source, Archive{}, PackageStatus{BuildStatus: BuildSucceeded, SourceDigest: digest}, BuildPending},
	} {
		p := &Package{Spec: PackageSpec{Source: tt.source, Deployment: tt.deployment}, Status: tt.status}
		whole := p.BuildState()
		p.Spec.Source.Strip()
		if stripped := p.DeepCopy().BuildState(); whole != tt.want || stripped != tt.want {
			t.Errorf("%s: %s, and %s once stripped; want %s", tt.name, whole, stripped, tt.want)
		}
	}
}

func TestMemoryLimit(t *testing.T) {
	limits := map[string]int64{
		`"256Mi"`: 256 << 20, `"1.5G"`: 1500e6, `4294967296`: 4 << 30, `"1e9"`: 1e9,
		`"1e-999999999"`: -1, `"-1"`: -1, `"256MB"`: -1, `"9E"`: -1, `{}`: -1,
	}
	for value, want := range limits {
		got, err := MemoryLimit(&runtime.RawExtension{Raw: fmt.Appendf(nil, `{"limits":{"memory":%s}}`, value)})
		if err != nil {
			got = -1
		}
		if got != want {
			t.Errorf("%s = %d, %v; want %d", value, got, err, want)
		}
	}
}

func TestCron(t *testing.T) {
	for cron, valid := range map[string]bool{
		"0 1 * * *":          true,
		"*/5 0 1 * * *":      true,
		"@every 1m30s":       true,
		"CRON_TZ=UTC @daily": true,
		"61 * * * *":         false,
		"CRON_TZ=UTC":        false,
	} {
		trigger := TimeTrigger{Spec: TimeTriggerSpec{Cron: cron, FunctionReference: FunctionReference{Type: ReferenceByName, Name: "f"}}}
		if err := trigger.Validate(); (err == nil) != valid {
			t.Errorf("%q: %v", cron, err)
		}
	}
}

// Whatever a spec holds, every kind decodes with its name, and validates without a panic.
func FuzzDecode(f *testing.F) {
	f.Add(`{"runtime":{"container":{"env":[{"name":"A","valueFrom":{}}]},"podspec":{"containers":[{"name":"x","envFrom":7}]}}}`)
	f.Add(`{"functionTimeout":"soon","cron":"TZ=","source":{"literal":"!"}}`)
	f.Add(`{"resources":{"limits":{"memory":"1e-99999999"}},"functionref":{"type":"function-weights","functionweights":{"a":-1}}}`)
	f.Fuzz(func(t *testing.T, spec string) {
		if !json.Valid([]byte(spec)) || strings.Count(spec, "[")+strings.Count(spec, "{") > 1000 {
			return
		}
		for _, obj := range []interface {
			GetName() string
			Validate() error
		}{
			&Function{}, &Environment{}, &Package{}, &HTTPTrigger{}, &TimeTrigger{}, &KubernetesWatchTrigger{}, &MessageQueueTrigger{},
			&CanaryConfig{},
		} {
			if err := json.Unmarshal([]byte(`{"metadata":{"name":"x"},"spec":`+spec+`}`), obj); err != nil || obj.GetName() != "x" {
				t.Fatalf("%T: %v", obj, err)
			}
			_ = obj.Validate()
		}
	})
}
