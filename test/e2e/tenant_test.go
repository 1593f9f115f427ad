package e2e

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/testenv"
)

// space is a namespace that a test works in.
type space struct {
	t    *testing.T
	srv  *server
	name string
}

func unique(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:8]) }

// namespace creates one. labels are names and values in turn.
func (s *server) namespace(t *testing.T, name string, labels ...string) *space {
	t.Helper()
	sp := &space{t, s, name}
	ns := sp.object()
	for i := 0; i < len(labels); i += 2 {
		metav1.SetMetaDataLabel(&ns.ObjectMeta, labels[i], labels[i+1])
	}
	if s == sharedServer {
		sp.awaitGone() // an earlier test may have had the name
		sp.deleteAtEnd()
	}
	testenv.Must(t, s.kube.Create(t.Context(), ns))
	return sp
}

func (sp *space) deleteAtEnd() {
	sp.t.Cleanup(func() { _ = sp.srv.kube.Delete(context.Background(), sp.object()) })
}

// tenant creates an active tenant.
func (s *server) tenant(t *testing.T) *space {
	t.Helper()
	sp := s.namespace(t, unique("t"), tenant.Label, "true")
	sp.awaitPhase(tenant.Active)
	return sp
}

// in returns the same namespace for use in a subtest.
func (sp *space) in(t *testing.T) *space { return &space{t, sp.srv, sp.name} }

func (sp *space) object() *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: sp.name}}
}

func (sp *space) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: sp.name, Name: name}
}

// label sets a label, or removes it for nil.
func (sp *space) label(name string, value any) {
	sp.t.Helper()
	sp.patch(sp.object(), `{"metadata":{"labels":{%q:%s}}}`, name, asJSON(value))
}

func asJSON(value any) []byte {
	data, _ := json.Marshal(value)
	return data
}

func (sp *space) patch(obj client.Object, format string, args ...any) {
	sp.t.Helper()
	testenv.Must(sp.t, sp.srv.kube.Patch(sp.t.Context(), obj, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))))
}

func (sp *space) create(objects ...client.Object) {
	sp.t.Helper()
	for _, obj := range objects {
		err := sp.srv.kube.Create(sp.t.Context(), obj)
		if _, shared := obj.(*fissionv1.Environment); shared {
			err = client.IgnoreAlreadyExists(err)
		}
		testenv.Must(sp.t, err)
	}
}

func (sp *space) delete(obj client.Object) {
	sp.t.Helper()
	testenv.Must(sp.t, sp.srv.kube.Delete(sp.t.Context(), obj))
}

// read fills obj, which has its name.
func (sp *space) read(obj client.Object) error {
	return sp.srv.kube.Get(sp.t.Context(), client.ObjectKeyFromObject(obj), obj)
}

func (sp *space) awaitPhase(want tenant.Phase) {
	sp.t.Helper()
	testenv.Eventually(sp.t, func() error {
		ns := sp.object()
		err := cmp.Or(sp.read(ns), same("the phase of "+sp.name, tenant.PhaseOf(ns), want))
		if err == nil && sp.srv.installed != nil {
			return sp.srv.installed.knows(sp.t, sp.name, want)
		}
		return err
	})
}

func (sp *space) destroy() {
	sp.t.Helper()
	sp.delete(sp.object())
	sp.awaitGone()
}

func (sp *space) awaitGone() {
	sp.t.Helper()
	testenv.Eventually(sp.t, func() error { return same(sp.name+" is gone", apierrors.IsNotFound(sp.read(sp.object())), true) })
}

// awaitEvent waits for an Event with the reason, and each of the texts in its message.
func (sp *space) awaitEvent(reason string, texts ...string) {
	sp.t.Helper()
	testenv.Eventually(sp.t, func() error {
		var events corev1.EventList
		testenv.Must(sp.t, sp.srv.kube.List(sp.t.Context(), &events, client.InNamespace(sp.name)))
		var seen strings.Builder
		for _, e := range events.Items {
			if e.Reason == reason && lacks(e.Message, texts...) == nil {
				return nil
			}
			fmt.Fprintf(&seen, "%s: %s\n", e.Reason, e.Message)
		}
		return fmt.Errorf("no Event %s with %q among:\n%s", reason, texts, &seen)
	})
}

func readyReason(conditions []metav1.Condition, generation int64) string {
	if c := meta.FindStatusCondition(conditions, fissionv1.ConditionReady); c != nil && c.ObservedGeneration == generation {
		return c.Reason
	}
	return ""
}

func (sp *space) awaitTrigger(name, reason string) {
	sp.t.Helper()
	testenv.Eventually(sp.t, func() error {
		trigger := &fissionv1.HTTPTrigger{ObjectMeta: sp.meta(name)}
		return cmp.Or(sp.read(trigger), same("the trigger "+name, readyReason(trigger.Status.Conditions, trigger.Generation), reason))
	})
}

// awaitFunction waits for a reason, and returns the revision.
func (sp *space) awaitFunction(name, reason string) (revision string) {
	sp.t.Helper()
	testenv.Eventually(sp.t, func() error {
		fn := &fissionv1.Function{ObjectMeta: sp.meta(name)}
		err := sp.read(fn)
		revision = fn.Status.Revision
		return cmp.Or(err, same("the function "+name, readyReason(fn.Status.Conditions, fn.Generation), reason))
	})
	return revision
}

func (sp *space) host() string { return sp.name + ".localhost" }

// do calls the tenant's own host.
func (sp *space) do(method, path string, body io.Reader, headers ...string) answer {
	return fetch(sp.t.Context(), method, sp.srv.router+path, body, append([]string{"Host", sp.host()}, headers...)...)
}

func (sp *space) get(path string, headers ...string) answer {
	return sp.do("GET", path, nil, headers...)
}

// getAsOperator gets the detail of a failure too.
func (sp *space) getAsOperator(path string) answer {
	return sp.get(path, "Authorization", "Bearer "+sp.srv.admin.Token)
}

func (sp *space) await(path string, status int, texts ...string) {
	sp.t.Helper()
	testenv.Eventually(sp.t, func() error { return sp.getAsOperator(path).is(status, texts...) })
}

func (sp *space) token() string {
	sp.t.Helper()
	token, err := sp.srv.admin.TenantToken(sp.t.Context(), sp.name)
	testenv.Must(sp.t, err)
	return token
}

// The languages, as Fission's images name them.
const (
	node   = "node"
	python = "python"
	golang = "go"
	php    = "php"
	ruby   = "ruby"
)

// function describes an Environment, Package, Function and HTTPTrigger. The
// trigger takes every method, under the prefix /<name>.
type function struct {
	name, language string
	// code is one file or a zip.
	code  string
	entry string
	// source makes code the package's source, as it always is for Go.
	source bool
	spec   func(*fissionv1.FunctionSpec)
	// env shapes an environment of the function's own.
	env func(*fissionv1.EnvironmentSpec)
}

func testdata(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	testenv.Must(t, err)
	return string(data)
}

// says is a Node.js function that answers with a text.
func says(text string) string {
	return fmt.Sprintf("module.exports = async () => ({ status: 200, body: %q });", text)
}

func raw(text string) *runtime.RawExtension { return &runtime.RawExtension{Raw: []byte(text)} }

func (sp *space) objects(f function) []client.Object {
	sp.t.Helper()
	language := cmp.Or(f.language, node)
	if !onCluster {
		testenv.Program(sp.t, map[string]string{node: "node", python: "python3", golang: "go", php: "php", ruby: "ruby"}[language])
	}
	env := &fissionv1.Environment{ObjectMeta: sp.meta(language)}
	env.Spec = fissionv1.EnvironmentSpec{Version: 3, Runtime: fissionv1.Runtime{Image: "ghcr.io/fission/" + language + "-env"}}
	if f.env != nil {
		env.Name = f.name
		f.env(&env.Spec)
	}
	pkg := &fissionv1.Package{ObjectMeta: sp.meta(f.name)}
	pkg.Spec.Environment.Name = env.Name
	if archive := (fissionv1.Archive{Type: "literal", Literal: []byte(f.code)}); f.source || language == golang {
		pkg.Spec.Source = archive
	} else {
		pkg.Spec.Deployment = archive
	}
	fn := &fissionv1.Function{ObjectMeta: sp.meta(f.name)}
	fn.Spec.Environment.Name, fn.Spec.Package.PackageRef.Name, fn.Spec.Package.FunctionName = env.Name, f.name, f.entry
	if f.spec != nil {
		f.spec(&fn.Spec)
	}
	methods := []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}
	return []client.Object{env, pkg, fn, sp.trigger(f.name, f.name, fissionv1.HTTPTriggerSpec{Prefix: "/" + f.name, Methods: methods})}
}

func (sp *space) trigger(name, function string, spec fissionv1.HTTPTriggerSpec) *fissionv1.HTTPTrigger {
	if function != "" {
		spec.FunctionReference = fissionv1.FunctionReference{Type: fissionv1.ReferenceByName, Name: function}
	}
	if spec.Method == "" && spec.Methods == nil {
		spec.Method = "GET"
	}
	return &fissionv1.HTTPTrigger{ObjectMeta: sp.meta(name), Spec: spec}
}

// deploy returns once the function's route and objects have been seen.
func (sp *space) deploy(f function) {
	sp.t.Helper()
	sp.create(sp.objects(f)...)
	testenv.Eventually(sp.t, func() error {
		trigger, fn := &fissionv1.HTTPTrigger{ObjectMeta: sp.meta(f.name)}, &fissionv1.Function{ObjectMeta: sp.meta(f.name)}
		testenv.Must(sp.t, cmp.Or(sp.read(trigger), sp.read(fn)))
		for _, reason := range []string{readyReason(trigger.Status.Conditions, 1), readyReason(fn.Status.Conditions, 1)} {
			if reason == "" || strings.HasSuffix(reason, "NotFound") {
				return fmt.Errorf("%s is not deployed: %q", f.name, reason)
			}
		}
		if sp.srv.installed != nil && readyReason(trigger.Status.Conditions, 1) == "Routed" {
			return sp.srv.installed.routes(sp.t, sp.host(), "/"+f.name)
		}
		return nil
	})
}

// route adds a trigger, and waits for the reason that it gets.
func (sp *space) route(name, function string, spec fissionv1.HTTPTriggerSpec, reason string) {
	sp.t.Helper()
	sp.create(sp.trigger(name, function, spec))
	sp.awaitTrigger(name, reason)
}

func (sp *space) setCode(name, field, code string) {
	sp.t.Helper()
	sp.patch(&fissionv1.Package{ObjectMeta: sp.meta(name)}, `{"spec":{%q:{"literal":%s}}}`, field, asJSON([]byte(code)))
}

func newdeploy(minScale, maxScale int) fissionv1.InvokeStrategy {
	return fissionv1.InvokeStrategy{ExecutionStrategy: fissionv1.ExecutionStrategy{
		ExecutorType: fissionv1.ExecutorNewDeploy, MinScale: minScale, MaxScale: maxScale,
	}}
}
