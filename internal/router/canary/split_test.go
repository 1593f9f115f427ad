package canary

import (
	"reflect"
	"testing"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/call/versions"
)

func stagingSplit(spec fissionv1.FunctionAliasSpec) aliasSplit {
	alias := &fissionv1.FunctionAlias{Spec: spec}
	alias.Namespace, alias.Name, alias.Spec.FunctionName = "acme", "shop-staging", "shop"
	return aliasSplit{alias, &fissionv1.CanaryConfigSpec{OldFunction: "shop-v1", NewFunction: "shop-v2"}}
}

func TestAnAliasGetsItsNewVersionOnlyAtTheEnd(t *testing.T) {
	type spec = fissionv1.FunctionAliasSpec
	start := stagingSplit(spec{Version: "shop-v1", Weight: new(10), SecondaryVersion: "shop-v9"})
	if start.weights() != rolledBack {
		t.Errorf("another version's share counts as the new one's: %v", start.weights())
	}
	for name, test := range map[string]struct {
		to    weights
		final bool
		want  spec
	}{
		"a step":            {weights{70, 30}, false, spec{Version: "shop-v1", Weight: new(70), SecondaryVersion: "shop-v2"}},
		"all, but unjudged": {promoted, false, spec{Version: "shop-v1", Weight: new(0), SecondaryVersion: "shop-v2"}},
		"success":           {promoted, true, spec{Version: "shop-v2"}},
		"a rollback":        {rolledBack, true, spec{Version: "shop-v1"}},
	} {
		want := stagingSplit(test.want)
		if got := start.with(test.to, test.final); !reflect.DeepEqual(got, want.object()) {
			t.Errorf("%s: got %+v", name, got)
		}
		if want.weights() != test.to || want.needsCalls() != (name != "success") {
			t.Errorf("%s: reads back as %v, and needs calls: %t", name, want.weights(), want.needsCalls())
		}
	}
}

func TestWhichAliasesACanaryLeavesAlone(t *testing.T) {
	type spec = fissionv1.FunctionAliasSpec
	applied := stagingSplit(spec{Version: "shop-v1"})
	applied.alias.Annotations = map[string]string{specAnnotation: ""}
	for split, want := range map[aliasSplit]string{
		stagingSplit(spec{Version: "shop-v1"}):        "",
		stagingSplit(spec{Version: "shop-v2"}):        "",
		stagingSplit(spec{Version: "shop-v3"}):        "AliasMoved",
		stagingSplit(spec{PackageDigest: "sha256:0"}): "AliasPinned",
		applied: "AliasManaged",
	} {
		if got := split.refusal().Reason; got != want {
			t.Errorf("%+v: got %q, want %q", split.alias.Spec, got, want)
		}
	}
}

func TestOnlyOneStagesCallsToOneVersionCount(t *testing.T) {
	var c Counter
	subject := stagingSplit(fissionv1.FunctionAliasSpec{}).subject()
	c.read(subject)
	newer := versions.Key{Function: "shop", Version: "shop-v2", Alias: "shop-staging"}
	judged := &versions.Target{Key: newer, Stage: "staging"}
	if n := testing.AllocsPerRun(1, func() { c.CountVersion("acme", judged, false) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
	c.CountVersion("other", judged, true)
	c.CountVersion("acme", &versions.Target{Key: newer, Stage: "production"}, true)
	c.CountVersion("acme", &versions.Target{Key: versions.Key{Function: "shop", Version: "shop-v1"}, Stage: "staging"}, true)
	if got := c.read(subject).Counts; got != (Counts{Succeeded: 2}) { // AllocsPerRun warms up with one call
		t.Errorf("got %+v", got)
	}
}
