package e2e

import (
	"cmp"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/test/testenv"
)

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
	// env, if set, gives the function an Environment of its own, and edits it.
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

// objects returns a function's Environment, Package, Function and HTTPTrigger, in that order.
func (ns *testNamespace) objects(f function) []client.Object {
	ns.t.Helper()
	language := cmp.Or(f.language, node)
	if !onCluster {
		testenv.Program(ns.t, map[string]string{node: "node", python: "python3", golang: "go", php: "php", ruby: "ruby"}[language])
	}
	env := &fissionv1.Environment{ObjectMeta: ns.meta(language)}
	env.Spec = fissionv1.EnvironmentSpec{Version: 3, Runtime: fissionv1.Runtime{Image: "ghcr.io/fission/" + language + "-env"}}
	if f.env != nil {
		env.Name = f.name
		f.env(&env.Spec)
	}
	pkg := &fissionv1.Package{ObjectMeta: ns.meta(f.name)}
	pkg.Spec.Environment.Name = env.Name
	if archive := (fissionv1.Archive{Type: "literal", Literal: []byte(f.code)}); f.source || language == golang {
		pkg.Spec.Source = archive
	} else {
		pkg.Spec.Deployment = archive
	}
	fn := &fissionv1.Function{ObjectMeta: ns.meta(f.name)}
	fn.Spec.Environment.Name, fn.Spec.Package.PackageRef.Name, fn.Spec.Package.FunctionName = env.Name, f.name, f.entry
	if f.spec != nil {
		f.spec(&fn.Spec)
	}
	methods := []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}
	return []client.Object{env, pkg, fn, ns.trigger(f.name, f.name, fissionv1.HTTPTriggerSpec{Prefix: "/" + f.name, Methods: methods})}
}

func (ns *testNamespace) trigger(name, function string, spec fissionv1.HTTPTriggerSpec) *fissionv1.HTTPTrigger {
	if function != "" {
		spec.FunctionReference = fissionv1.FunctionReference{Type: fissionv1.ReferenceByName, Name: function}
	}
	if spec.Method == "" && spec.Methods == nil {
		spec.Method = "GET"
	}
	return &fissionv1.HTTPTrigger{ObjectMeta: ns.meta(name), Spec: spec}
}

// deploy creates a function's objects, and returns once the controllers and routers have seen them.
func (ns *testNamespace) deploy(f function) {
	ns.t.Helper()
	ns.create(ns.objects(f)...)
	served := false
	testenv.Eventually(ns.t, func() error {
		trigger := &fissionv1.HTTPTrigger{ObjectMeta: ns.meta(f.name)}
		fn := &fissionv1.Function{ObjectMeta: ns.meta(f.name)}
		testenv.Must(ns.t, cmp.Or(ns.read(trigger), ns.read(fn)))
		// A build raises the generation of a function that pins its package's version.
		ofFunction := readyReason(fn.Status.Conditions, fn.Generation)
		for _, reason := range []string{readyReason(trigger.Status.Conditions, 1), ofFunction} {
			if reason == "" || strings.HasSuffix(reason, "NotFound") {
				return fmt.Errorf("%s is not deployed: %q", f.name, reason)
			}
		}
		// A trigger whose bare path another tenant has is still served on its tenant's own host.
		served = slices.Contains([]string{"Routed", "RouteTaken"}, readyReason(trigger.Status.Conditions, 1))
		return nil
	})
	if served {
		ns.awaitRouters("/" + f.name)
	}
}

// awaitRouters waits until every router serves a path on the tenant's own host. On a cluster the leader writes a
// trigger's status, and a router's watch may lag behind that.
func (ns *testNamespace) awaitRouters(path string) {
	ns.t.Helper()
	if ns.srv.installed != nil {
		testenv.Eventually(ns.t, func() error { return ns.srv.installed.checkRoute(ns.t, ns.host(), path) })
	}
}

// route adds a trigger, and waits until its Ready condition has the reason.
func (ns *testNamespace) route(name, function string, spec fissionv1.HTTPTriggerSpec, reason string) {
	ns.t.Helper()
	ns.create(ns.trigger(name, function, spec))
	ns.awaitTrigger(name, reason)
}

func (ns *testNamespace) setCode(name, code string) {
	ns.t.Helper()
	ns.patch(&fissionv1.Package{ObjectMeta: ns.meta(name)}, `{"spec":{"deployment":{"literal":%s}}}`, asJSON([]byte(code)))
}

func newdeploy(minScale, maxScale int) fissionv1.InvokeStrategy {
	return fissionv1.InvokeStrategy{ExecutionStrategy: fissionv1.ExecutionStrategy{
		ExecutorType: fissionv1.ExecutorNewDeploy, MinScale: minScale, MaxScale: maxScale,
	}}
}

type functionSpec = fissionv1.FunctionSpec

type files = map[string]string

func goSays(text string) string {
	return fmt.Sprintf(
		"package main\n\nimport \"net/http\"\n\nfunc Handler(w http.ResponseWriter, r *http.Request) { w.Write([]byte(%q)) }\n", text)
}

func pythonSays(text string) string {
	return fmt.Sprintf("def main(event, context):\n    return %q\n", text)
}

func withPool(size int) func(*fissionv1.EnvironmentSpec) {
	return func(e *fissionv1.EnvironmentSpec) { e.Poolsize = size }
}

func (ns *testNamespace) awaitBuild(name, state string) *fissionv1.Package {
	ns.t.Helper()
	var pkg *fissionv1.Package
	testenv.Eventually(ns.t, func() error {
		pkg = &fissionv1.Package{ObjectMeta: ns.meta(name)}
		return cmp.Or(ns.read(pkg),
			same("the build, with the log "+pkg.Status.BuildLog, pkg.Status.BuildStatus+" "+pkg.BuildState(), state+" "+state))
	})
	return pkg
}

func (ns *testNamespace) timer(name, function, cron string) *fissionv1.TimeTrigger {
	return &fissionv1.TimeTrigger{
		ObjectMeta: ns.meta(name),
		Spec:       fissionv1.TimeTriggerSpec{Cron: cron, FunctionReference: fissionv1.FunctionReference{Type: "name", Name: function}},
	}
}

// withArchive creates a function, and returns its Package.
func (ns *testNamespace) withArchive(name string, a fissionv1.Archive) *fissionv1.Package {
	ns.t.Helper()
	objects := ns.objects(function{name: name})
	pkg := objects[1].(*fissionv1.Package)
	pkg.Spec.Deployment, pkg.Status.BuildStatus = a, fissionv1.BuildSucceeded
	ns.create(objects...)
	return pkg
}

// deployProbe deploys probe.py, and returns a function that makes it try one action inside its sandbox.
func deployProbe(ns *testNamespace, name string, spec func(*functionSpec)) func(action, argument string) answer {
	ns.t.Helper()
	ns.deploy(function{name: name, language: python, code: testdata(ns.t, "probe.py"), spec: spec})
	return func(action, argument string) answer {
		return ns.get("/" + name + "/" + action + "?arg=" + url.QueryEscape(argument))
	}
}

// heldCall is a call to actions.js that runs until the test ends its request body.
type heldCall struct {
	body   *io.PipeWriter
	answer chan answer
}

// beginCall starts a heldCall, and returns at once. The function prints say when the call reaches it.
func (ns *testNamespace) beginCall(path, say string) heldCall {
	r, w := io.Pipe()
	call := heldCall{w, make(chan answer, 1)}
	ns.t.Cleanup(func() { _ = w.Close() })
	go func() { call.answer <- ns.do("POST", path+"/hold?say="+say, r) }()
	return call
}

// hold starts a heldCall, and returns once the function is running it.
func (ns *testNamespace) hold(path string) heldCall {
	ns.t.Helper()
	marker := unique("holding")
	call := ns.beginCall(path, marker)
	testenv.Eventually(ns.t, func() error {
		if len(call.answer) > 0 {
			ns.t.Fatalf("the call was not held: %v", <-call.answer)
		}
		return lacks(ns.srv.output.String(), marker)
	})
	return call
}

func (c heldCall) release() answer {
	_ = c.body.Close()
	return <-c.answer
}

// keepAlive keeps sending the call's body, so that the router does not time the call out as a slow client's.
func (c heldCall) keepAlive() heldCall {
	go func() {
		for range time.Tick(time.Second) {
			if _, err := c.body.Write(make([]byte, 4<<10)); err != nil {
				return
			}
		}
	}()
	return c
}
