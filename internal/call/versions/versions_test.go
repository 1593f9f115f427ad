package versions

import (
	"errors"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/test/testenv"
)

// published returns the function f with the versions 1 and 2, of which production has 1 and the stage staging 2.
func published() Objects {
	fn := &fissionv1.Function{ObjectMeta: metav1.ObjectMeta{Name: "f", UID: "uid"}}
	fn.Annotations = map[string]string{tenonv1.VersionAnnotation: "f-v1"}
	o := Objects{Function: fn, Settings: &tenonv1.FunctionSettings{}}
	for sequence := int64(1); sequence <= 2; sequence++ {
		v := &fissionv1.FunctionVersion{ObjectMeta: metav1.ObjectMeta{Name: fissionv1.VersionName("f", sequence)}}
		v.Spec = fissionv1.FunctionVersionSpec{FunctionName: "f", FunctionUID: "uid", Sequence: sequence}
		v.Spec.Settings = &fissionv1.VersionSettings{
			Memory: "64Mi", Variables: []fissionv1.Variable{{Name: "DB", Value: "live"}, {Name: "OF", Value: v.Name}},
		}
		o.Versions = append(o.Versions, v)
	}
	o.Aliases = []*fissionv1.FunctionAlias{{
		ObjectMeta: metav1.ObjectMeta{Name: "f-staging"}, Spec: fissionv1.FunctionAliasSpec{FunctionName: "f", Version: "f-v2"},
	}}
	return o
}

func describe(split *Split, err error) string {
	if missing, ok := errors.AsType[*NotFoundError](err); ok {
		return missing.Reason
	}
	if split.Secondary == nil {
		return split.Primary.Name
	}
	return fmt.Sprint(split.Primary.Name, " ", split.Weight, "% ", split.Secondary.Name)
}

func ownVariables(o Objects) {
	o.Settings.Spec.Stages = []tenonv1.Stage{{Alias: "f-staging", Variables: []fissionv1.Variable{{Name: "DB", Value: "test"}}}}
}

func rollOut(o Objects) {
	alias := o.Aliases[0]
	alias.Name, alias.Annotations = "f-production", map[string]string{tenonv1.ReplacesAnnotation: "f-v1"}
	alias.Spec.Version, alias.Spec.SecondaryVersion, alias.Spec.Weight = "f-v1", "f-v2", new(90)
}

func TestWhereACallGoes(t *testing.T) {
	staging := Ref{Alias: "f-staging"}
	for what, tt := range map[string]struct {
		change func(Objects)
		ref    Ref
		want   string
	}{
		"production":            {func(Objects) {}, Ref{}, "f@f-v1"},
		"a new idle timeout":    {func(o Objects) { o.Function.Spec.IdleTimeout = new(1) }, Ref{}, "f@f-v1"},
		"an edited spec":        {func(o Objects) { o.Function.Spec.FunctionTimeout = 1 }, Ref{}, "f"},
		"edited settings":       {func(o Objects) { o.Settings.Spec.Memory = "1Gi" }, Ref{}, "f"},
		"a function made again": {func(o Objects) { o.Function.UID = "later" }, Ref{}, "f"},
		"its earlier version":   {func(o Objects) { o.Function.UID = "later" }, Ref{Version: "f-v2"}, VersionNotFound},
		"a version":             {ownVariables, Ref{Version: "f-v2"}, "f@f-v2"},
		"a stage":               {func(Objects) {}, staging, "f@f-v2"},
		"one with variables":    {ownVariables, staging, "f@f-v2@f-staging"},
		"no such stage":         {func(Objects) {}, Ref{Alias: "f-test"}, AliasNotFound},
		"another function's":    {func(o Objects) { o.Aliases[0].Spec.FunctionName = "g" }, staging, AliasNotFound},
		"one with no version":   {func(o Objects) { o.Aliases[0].Spec.Version = "f-v3" }, staging, VersionNotFound},
		"a missing second one":  {func(o Objects) { o.Aliases[0].Spec.SecondaryVersion = "f-v3" }, staging, "f@f-v2"},
		"a roll-out":            {rollOut, Ref{}, "f@f-v1 90% f@f-v2"},
		"one that a publish ends": {func(o Objects) {
			rollOut(o)
			o.Function.Annotations[tenonv1.VersionAnnotation] = "f-v2"
		}, Ref{}, "f@f-v2"},
		"a stage before its entry": {
			func(o Objects) { o.Aliases[0].Annotations = map[string]string{tenonv1.StageAnnotation: "true"} }, staging, AliasNotFound,
		},
	} {
		o := published()
		tt.change(o)
		testenv.Equal(t, what, describe(o.Resolve(tt.ref)), tt.want)
	}
}

func TestASplitGivesEachVersionItsShare(t *testing.T) {
	o := published()
	rollOut(o)
	calls := map[int64]int{}
	for n := range int64(fissionv1.FullWeight) {
		calls[o.Production().Pick(func(int64) int64 { return n }).Sequence]++
	}
	testenv.Equal(t, "the calls by version", calls, map[int64]int{1: 90, 2: 10})
}

func TestWhatEachKeyRunsWith(t *testing.T) {
	o := published()
	ownVariables(o)
	o.Settings.Spec.Variables = []fissionv1.Variable{{Name: "DB", Value: "edited"}}
	o.Versions = append(o.Versions, &fissionv1.FunctionVersion{
		ObjectMeta: metav1.ObjectMeta{Name: "f-v3"}, Spec: fissionv1.FunctionVersionSpec{FunctionName: "f", FunctionUID: "uid"},
	})
	for name, want := range map[string]string{
		"f":                "64Mi OF=f-v1 DB=edited",
		"f@f-v2":           "64Mi DB=live OF=f-v2",
		"f@f-v2@f-staging": "64Mi OF=f-v2 DB=test",
		"f@f-v3":           "64Mi OF=f-v1 DB=edited",
	} {
		key := ParseKey(name)
		testenv.Equal(t, "the name of the key", key.String(), name)
		settings := o.SettingsOf(key)
		got := settings.Memory
		for _, v := range settings.Variables {
			got += " " + v.Name + "=" + v.Value
		}
		testenv.Equal(t, name, got, want)
	}
}
