package e2e

import (
	"cmp"
	"fmt"
	"io"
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
	served := false
	testenv.Eventually(sp.t, func() error {
		trigger, fn := &fissionv1.HTTPTrigger{ObjectMeta: sp.meta(f.name)}, &fissionv1.Function{ObjectMeta: sp.meta(f.name)}
		testenv.Must(sp.t, cmp.Or(sp.read(trigger), sp.read(fn)))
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
		sp.awaitRouters("/" + f.name)
	}
}

// awaitRouters waits until every router serves a path on the tenant's own host. On a cluster the leader writes a
// trigger's status, and a router's watch may lag behind that.
func (sp *space) awaitRouters(path string) {
	sp.t.Helper()
	if sp.srv.installed != nil {
		testenv.Eventually(sp.t, func() error { return sp.srv.installed.routes(sp.t, sp.host(), path) })
	}
}

// route adds a trigger, and waits for the reason that it gets.
func (sp *space) route(name, function string, spec fissionv1.HTTPTriggerSpec, reason string) {
	sp.t.Helper()
	sp.create(sp.trigger(name, function, spec))
	sp.awaitTrigger(name, reason)
}

func (sp *space) setCode(name, code string) {
	sp.t.Helper()
	sp.patch(&fissionv1.Package{ObjectMeta: sp.meta(name)}, `{"spec":{"deployment":{"literal":%s}}}`, asJSON([]byte(code)))
}

func newdeploy(minScale, maxScale int) fissionv1.InvokeStrategy {
	return fissionv1.InvokeStrategy{ExecutionStrategy: fissionv1.ExecutionStrategy{
		ExecutorType: fissionv1.ExecutorNewDeploy, MinScale: minScale, MaxScale: maxScale,
	}}
}

type functionSpec = fissionv1.FunctionSpec

type files = map[string]string

func goSays(text string) string {
	return fmt.Sprintf("package main\n\nimport \"net/http\"\n\nfunc Handler(w http.ResponseWriter, r *http.Request) { w.Write([]byte(%q)) }\n", text)
}

func pythonSays(text string) string {
	return fmt.Sprintf("def main(event, context):\n    return %q\n", text)
}

func withPool(size int) func(*fissionv1.EnvironmentSpec) {
	return func(e *fissionv1.EnvironmentSpec) { e.Poolsize = size }
}

func (sp *space) awaitBuild(name, state string) *fissionv1.Package {
	sp.t.Helper()
	var pkg *fissionv1.Package
	testenv.Eventually(sp.t, func() error {
		pkg = &fissionv1.Package{ObjectMeta: sp.meta(name)}
		return cmp.Or(sp.read(pkg), same("the build, with the log "+pkg.Status.BuildLog, pkg.Status.BuildStatus+" "+pkg.BuildState(), state+" "+state))
	})
	return pkg
}

func (sp *space) timer(name, function, cron string) *fissionv1.TimeTrigger {
	return &fissionv1.TimeTrigger{ObjectMeta: sp.meta(name), Spec: fissionv1.TimeTriggerSpec{Cron: cron, FunctionReference: fissionv1.FunctionReference{Type: "name", Name: function}}}
}

// withArchive creates a function, and returns its Package.
func (sp *space) withArchive(name string, a fissionv1.Archive) *fissionv1.Package {
	sp.t.Helper()
	objects := sp.objects(function{name: name})
	pkg := objects[1].(*fissionv1.Package)
	pkg.Spec.Deployment, pkg.Status.BuildStatus = a, fissionv1.BuildSucceeded
	sp.create(objects...)
	return pkg
}

// heldCall is a call that worker.js keeps until it is released.
type heldCall struct {
	body   *io.PipeWriter
	answer chan answer
}

// begin starts such a call.
func (sp *space) begin(path, say string) heldCall {
	r, w := io.Pipe()
	call := heldCall{w, make(chan answer, 1)}
	sp.t.Cleanup(func() { _ = w.Close() })
	go func() { call.answer <- sp.do("POST", path+"/hold?say="+say, r) }()
	return call
}

// hold returns once the function is running the call.
func (sp *space) hold(path string) heldCall {
	sp.t.Helper()
	word := unique("holding")
	call := sp.begin(path, word)
	testenv.Eventually(sp.t, func() error {
		if len(call.answer) > 0 {
			sp.t.Fatalf("the call was not held: %v", <-call.answer)
		}
		return lacks(sp.srv.output.String(), word)
	})
	return call
}

func (c heldCall) release() answer {
	_ = c.body.Close()
	return <-c.answer
}

// lasting keeps the call's body coming, so that the router does not take it for a slow caller's.
func (c heldCall) lasting() heldCall {
	go func() {
		for range time.Tick(time.Second) {
			if _, err := c.body.Write(make([]byte, 4<<10)); err != nil {
				return
			}
		}
	}()
	return c
}
