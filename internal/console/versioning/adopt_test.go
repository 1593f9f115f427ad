package versioning

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/test/deploytest"
	"github.com/tenon-faas/tenon/test/testenv"
)

func (w *world) addSettings(spec tenonv1.FunctionSettingsSpec) *tenonv1.FunctionSettings {
	settings := &tenonv1.FunctionSettings{ObjectMeta: named("f"), Spec: spec}
	w.create(settings)
	return settings
}

func variable(name, value string) []fissionv1.Variable {
	return []fissionv1.Variable{{Name: name, Value: value}}
}

func day(n int) metav1.Time { return metav1.NewTime(time.Date(2026, 1, n, 0, 0, 0, 0, time.UTC)) }

// addOldRevisions gives f the revisions 3 to 7, of which 4 has failed to build and 6 was cut short.
func (w *world) addOldRevisions() {
	token := fissionv1.Variable{Name: "TOKEN", SecretKeyRef: &fissionv1.SecretKey{Name: rbac.ConsoleSecret, Key: "TOKEN"}}
	w.addSettings(tenonv1.FunctionSettingsSpec{Variables: append(variable("A", "1"), token), Memory: "64Mi", Revisions: []tenonv1.Revision{
		{
			Number: 3, CreatedAt: day(3), Package: "f-pkg-aaaaaa", Entrypoint: "old", Filename: "app.zip",
			Deployment: w.put("third"), Access: &tenonv1.Access{Route: "/old"},
		},
		{Number: 4, CreatedAt: day(4), Package: "f-pkg-bbbbbb", Source: w.put("broken"), BuildFailed: true},
		{Number: 5, CreatedAt: day(5), Deployment: w.put("fifth")},
		{Number: 6, CreatedAt: day(6), Package: "f-pkg-cccccc"},
		{Number: 7, CreatedAt: day(7), Package: "f-pkg"},
	}})
}

func TestAdoptChangesNoCallWhereverItIsCutShort(t *testing.T) {
	for want, prepare := range map[string]func(*world){
		"v1": func(w *world) {
			w.addSettings(tenonv1.FunctionSettingsSpec{Variables: variable("A", "1"), Memory: "64Mi"})
		},
		"v3 v4 v5 v7": (*world).addOldRevisions,
	} {
		for writes, died := 0, true; died; writes++ {
			w := newWorld(t)
			prepare(w)
			before := w.production()
			w.api.AfterWrite = func() { testenv.Equal(t, "production after a write", w.production(), before) }
			w.api.DieAfter(writes)
			if _, err := w.store.Adopt(t.Context(), shop, w.read()); err != nil && !errors.Is(err, deploytest.ErrDead) {
				t.Fatal(err)
			}
			died = w.api.Revive()
			if o := w.adopt(); o.Published() == nil || hasOldRecords(o.Settings) {
				t.Errorf("after %d writes and a second try, the settings are %+v", writes, o.Settings.Spec)
			}
			testenv.Equal(t, fmt.Sprint("the versions after ", writes, " writes"), w.versionNames(), want)
		}
	}
}

func TestRevisionsKeepWhatTheyHad(t *testing.T) {
	w := newWorld(t)
	w.addOldRevisions()
	o := w.adopt()
	var got []string
	for _, v := range o.Versions {
		spec := v.Spec
		got = append(got, fmt.Sprintf("%d of day %d: %s %q %s %q %v %s", spec.Sequence, spec.PublishedAt.UTC().Day(),
			w.text(spec.Code.Deployment), spec.Code.Filename, spec.Snapshot.Package.PackageRef.Name, spec.Snapshot.Package.FunctionName,
			variableNames(spec.Settings.Variables), v.Annotations[tenonv1.FailureAnnotation]))
	}
	testenv.Equal(t, "the versions", got, []string{
		`3 of day 3: third "app.zip" f-pkg-aaaaaa "old" [A=1] `,
		`4 of day 4: nothing "" f-pkg-bbbbbb "" [A=1 TOKEN=] the build failed`,
		`5 of day 5: fifth "" f-pkg-000005 "" [A=1 TOKEN=] `,
		`7 of day 7: now "" f-pkg "" [A=1 TOKEN=] `,
	})
	history, _ := json.Marshal(tenonv1.History(o.Function))
	testenv.Equal(t, "the history", string(history), `[{"sequence":3,"access":{"route":"/old"}},{"sequence":5}]`)
}

func TestTheRevisionThatServesAfterAFailedBuildIsPublished(t *testing.T) {
	w := newWorld(t)
	built := w.put("built")
	w.change(w.pkg, func() {
		w.pkg.Spec.Source, w.pkg.Spec.Deployment = fissionv1.Archive{Literal: []byte("broken")}, built.Archive()
		w.pkg.Status = fissionv1.PackageStatus{BuildStatus: fissionv1.BuildFailed, BuildLog: "syntax error"}
	})
	w.addSettings(tenonv1.FunctionSettingsSpec{Revisions: []tenonv1.Revision{
		{Number: 1, Package: "f-pkg-aaaaaa", Source: w.put("good"), Deployment: built},
		{Number: 2, Package: "f-pkg"},
	}})
	o := w.adopt()
	testenv.Equal(t, "the published source", w.text(o.Published().Spec.Code.Source), "good")
	failed := o.Version("f-v2")
	testenv.Equal(t, "the failed code", w.text(failed.Spec.Code.Source)+", "+w.text(failed.Spec.Code.Deployment), "broken, nothing")
	testenv.Equal(t, "its failure", failed.Annotations[tenonv1.FailureAnnotation], "the build failed:\nsyntax error")
	testenv.Equal(t, "the Package counts as edited", edited(w.pkg, o.Published()), false)
}

func TestPendingSettingsApplyOnlyToTheirCode(t *testing.T) {
	for want, change := range map[string]func(*tenonv1.PendingSettings){
		"now [A=new] , public true":  func(*tenonv1.PendingSettings) {},
		"now [A=old] , public false": func(p *tenonv1.PendingSettings) { p.Package = "f-pkg-other" },
		"now [A=new] , public false": func(p *tenonv1.PendingSettings) { p.Route = "/elsewhere" },
	} {
		w := newWorld(t)
		pending := &tenonv1.PendingSettings{
			Package: "f-pkg", Digest: tenonv1.CodeDigest(w.pkg), Variables: variable("A", "new"), Public: true,
		}
		change(pending)
		w.addSettings(tenonv1.FunctionSettingsSpec{Public: new(false), Variables: variable("A", "old"), Pending: pending})
		o := w.adopt()
		testenv.Equal(t, "the function", fmt.Sprint(w.production(), ", public ", *o.Settings.Spec.Public), want)
		testenv.Equal(t, "there is more to migrate", hasOldRecords(o.Settings), false)
	}
}

func TestAnEditIsAdoptedWithTheSettingsThatItRunsWith(t *testing.T) {
	w := newWorld(t)
	settings := w.addSettings(tenonv1.FunctionSettingsSpec{Variables: variable("A", "1")})
	first := w.adopt().Published()
	w.change(settings, func() { settings.Spec.Variables = variable("B", "2") })
	o := w.adopt()
	testenv.Equal(t, "production", o.Published().Name+" "+w.production(), "f-v2 now [A=1 B=2] ")
	testenv.Equal(t, "the history", tenonv1.History(o.Function), []tenonv1.Past{{Sequence: 1}})
	testenv.Equal(t, "the archive of the same code", o.Published().Spec.Code.Deployment.URL, first.Spec.Code.Deployment.URL)
}

func TestAdoptRefusesWhatItCannotBeSureOf(t *testing.T) {
	w := newWorld(t)
	w.addSettings(tenonv1.FunctionSettingsSpec{Variables: variable("A", "1")})
	stale := w.read()
	w.change(w.fn, func() { w.fn.Spec.FunctionTimeout = 5 })
	if _, err := w.store.Adopt(t.Context(), shop, stale); !apierrors.IsConflict(err) {
		t.Errorf("after an edit since the read: %v", err)
	}

	w.store.Observers = deploytest.Observers{Silent: true}
	if _, err := w.store.Adopt(t.Context(), shop, w.read()); !apierror.HasStatus(err, http.StatusServiceUnavailable) {
		t.Errorf("with a router that does not confirm: %v", err)
	}
	testenv.Equal(t, "the variables that stay", variableNames(w.read().Settings.Spec.Variables), []string{"A=1"})

	w.change(w.pkg, func() { w.pkg.Spec.Source, w.pkg.Spec.Deployment = w.pkg.Spec.Deployment, fissionv1.Archive{} })
	if _, err := w.store.Adopt(t.Context(), shop, w.read()); !errors.Is(err, ErrBuilding) {
		t.Errorf("during a build: %v", err)
	}
}

func TestOnlyOtherCodeThatTheConsoleDidNotWriteIsAnEdit(t *testing.T) {
	w := newWorld(t)
	write := func(code string) { w.change(w.pkg, func() { w.pkg.Spec.Deployment.Literal = []byte(code) }) }
	published := w.adopt().Published()
	testenv.Equal(t, "the same code", edited(w.pkg, published), false)
	write("next")
	w.change(w.pkg, func() { MarkWritten(w.pkg) })
	testenv.Equal(t, "the console's next code", edited(w.pkg, published), false)
	write("edit")
	testenv.Equal(t, "an edit", edited(w.pkg, published), true)

	w.change(w.fn, func() { w.fn.Spec.Package.PackageRef.ResourceVersion = w.pkg.ResourceVersion })
	published = w.adopt().Published()
	write("next")
	testenv.Equal(t, "an edit back to the console's code", edited(w.pkg, published), true)
}
