package versioning

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/test/testenv"
)

// autoPublish makes the version that is due, if one is, and reports whether it did.
func (w *world) autoPublish() bool {
	w.t.Helper()
	o := w.read()
	d, due := autoDraft(o, w.pkg, w.env)
	if due {
		_, err := w.store.add(w.t.Context(), &o, d, nextSequence(o))
		testenv.Must(w.t, err)
	}
	return due
}

func TestWhichChangesMakeAVersion(t *testing.T) {
	w := newWorld(t)
	settings := w.addSettings(tenonv1.FunctionSettingsSpec{})
	fn, pkg := &w.fn.Spec, &w.pkg.Spec
	for _, step := range []struct {
		what   string
		change func()
		want   bool
	}{
		{"no versioning", func() {}, false},
		{"the mode manual", func() { fn.Versioning = &fissionv1.Versioning{Mode: "manual"} }, false},
		{"the default mode", func() { fn.Versioning.Mode = "" }, true},
		{"nothing", func() {}, false},
		{"the idle timeout and the pin", func() { fn.IdleTimeout, fn.Package.PackageRef.ResourceVersion = new(5), "7" }, false},
		{"the timeout", func() { fn.FunctionTimeout = 5 }, true},
		{"the timeout of before", func() { fn.FunctionTimeout = 0 }, true},
		{"the code", func() { pkg.Deployment.Literal = []byte("next") }, true},
		{"a variable", func() { w.change(settings, func() { settings.Spec.Variables = variable("A", "1") }) }, true},
		{"a deploy to a stage", func() { w.deploy("staged") }, false},
		{"a build that has begun", func() { pkg.Source.Literal, w.pkg.Status.BuildStatus = []byte("x"), "running" }, false},
		{"one that has failed", func() { w.pkg.Status.BuildStatus = "failed" }, false},
		{"one that has succeeded", func() { w.pkg.Status.BuildStatus = "succeeded" }, true},
	} {
		w.change(w.fn, step.change)
		testenv.Equal(t, "a version after "+step.what, w.autoPublish(), step.want)
	}
	testenv.Equal(t, "what is written into the Function", len(w.read().Function.Annotations), 0)
}

func TestWhatFissionsCLIHasPublishedIsNotPublishedAgain(t *testing.T) {
	w := newWorld(t)
	w.change(w.fn, func() { w.fn.Spec.Versioning = &fissionv1.Versioning{} })
	draft := Draft{Snapshot: w.fn.Spec, from: w.pkg, auto: true}
	draft.Snapshot.Package.PackageRef.Name = "f-v1-pkg"
	v := draft.version(w.fn, 1)
	v.Annotations = map[string]string{sourcePackageAnnotation: "f-pkg"}
	w.create(v)
	testenv.Equal(t, "a version of the same", w.autoPublish(), false)
	w.pkg.Spec.Deployment.Literal = []byte("next")
	testenv.Equal(t, "a version of other code", w.autoPublish(), true)
}

func TestTheStatusOfAnAlias(t *testing.T) {
	w := newWorld(t)
	for _, code := range []string{"a", "b", "a"} {
		w.deploy(code)
	}
	o, alias := w.read(), aliasTo("f-v9")
	report := func() string {
		alias.Status = aliasStatus(o, alias, func(string) *fissionv1.Environment { return w.env })
		text := alias.Status.ResolvedVersion + ":"
		for _, c := range alias.Status.Conditions {
			text += " " + c.Reason
		}
		for _, past := range alias.Status.History {
			text += ", had " + past.Version
		}
		return text
	}
	testenv.Equal(t, "with no such version", report(), ": VersionNotFound")
	alias.Spec.Version = "f-v2"
	testenv.Equal(t, "by name", report(), "f-v2: Resolved EnvCurrent")
	alias.Spec.Version, alias.Spec.PackageDigest = "", o.Version("f-v1").Spec.PackageDigest
	w.env.Generation++
	testenv.Equal(t, "by digest", report(), "f-v3: Resolved EnvGenerationDrift, had f-v2")
	alias.Spec.PackageDigest = "sha256:00"
	testenv.Equal(t, "by a digest that is yet to come", report(), "f-v3: DigestUnmatched, had f-v2")

	for n := range 15 {
		alias.Spec = aliasTo(fmt.Sprint("f-v", 1+n%2)).Spec
		report()
	}
	testenv.Equal(t, "the length of the history", len(alias.Status.History), maxAliasHistory)
	o.Function = nil
	report()
	testenv.Equal(t, "the version of a function that is gone", alias.Status.ResolvedVersion, "")
}

func TestWhatAFunctionLeavesBehind(t *testing.T) {
	w := newWorld(t)
	w.change(w.fn, func() { w.fn.Annotations = map[string]string{tenonv1.PairAnnotation: "pair"} })
	owned, restored := w.deploy("a"), w.deploy("b")
	restored.OwnerReferences = nil
	consoles, fissions, users := aliasTo("f-v1"), aliasTo("f-v1"), aliasTo("f-v1")
	consoles.Labels = map[string]string{ConsoleLabel: "f", fissionv1.FunctionUIDLabel: string(w.fn.UID)}
	fissions.OwnerReferences = []metav1.OwnerReference{fissionv1.OwnerReference("Function", "f", w.fn.UID)}
	o := versions.Objects{
		Versions: []*fissionv1.FunctionVersion{owned, restored}, Aliases: []*fissionv1.FunctionAlias{consoles, fissions, users},
	}
	gone := leftovers{versions: o.Versions[:1], aliases: o.Aliases[:2]}
	testenv.Equal(t, "with no function", leftoversOf(o), gone)
	o.Function = w.fn
	testenv.Equal(t, "while it exists", leftoversOf(o), leftovers{})
	o.Function = &fissionv1.Function{ObjectMeta: metav1.ObjectMeta{Name: "f", UID: "later"}}
	testenv.Equal(t, "with a later one of its name", leftoversOf(o), gone)
	o.Function.Annotations = w.fn.Annotations
	testenv.Equal(t, "what a restored one gets back", leftoversOf(o).restored, o.Versions[1:])
}
