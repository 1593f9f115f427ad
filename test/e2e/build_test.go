package e2e

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestBuildStates(t *testing.T) {
	s := startPlain(t)
	sp := s.tenant(t)
	apply := func(code, status string) {
		t.Helper()
		out, err := s.tryKubectl(t, fmt.Sprintf(`{"apiVersion":"fission.io/v1","kind":"Package","metadata":{"name":"f"},
			"spec":{"environment":{"name":"go"},"source":{"literal":%s}}%s}`, asJSON([]byte(code)), status), "apply", "-n", sp.name, "-f", "-")
		if err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	const builds = `tenon_builds_total{result="succeeded"}`
	watch, err := s.kube.Watch(t.Context(), &fissionv1.PackageList{}, client.InNamespace(sp.name))
	testenv.Must(t, err)
	defer watch.Stop()

	apply(goSays("v1"), "")
	contains(t, sp.awaitBuild("f", "pending").Status.BuildLog, `Waiting for the Environment "go"`)
	objects := sp.objects(function{name: "f", language: golang, spec: func(f *functionSpec) { f.Package.PackageRef.ResourceVersion = "1" }})
	sp.create(objects[0], objects[2], objects[3])
	sp.awaitTrigger("f", "Routed")
	sp.await("/f", 200, "v1")
	var states []string
	for event := range watch.ResultChan() {
		if states = append(states, event.Object.(*fissionv1.Package).Status.BuildStatus); len(states) == 4 {
			break
		}
	}
	equal(t, "states", strings.Join(states, ","), ",pending,running,succeeded")
	built := sp.awaitBuild("f", "succeeded")
	equal(t, "there is a timestamp", built.Status.LastUpdateTimestamp.IsZero(), false)
	testenv.Eventually(t, func() error {
		fn := &fissionv1.Function{ObjectMeta: sp.meta("f")}
		return cmp.Or(sp.read(fn), same("the function's package version", fn.Spec.Package.PackageRef.ResourceVersion, built.ResourceVersion))
	})

	traffic := startLoad(t, 1, func() answer { return sp.get("/f") })
	apply(goSays("v2"), "")
	sp.await("/f", 200, "v2")
	bodies(t, traffic.stop(t))
	apply(goSays("v2"), "")
	apply(goSays("v2"), `,"status":{"buildstatus":"pending"}`) // as Fission's spec files have it
	sp.awaitBuild("f", "succeeded")
	equal(t, "builds", s.metric(t, builds), 2)

	apply("package main\n\nvar x int = \"three\"\n", "")
	contains(t, sp.awaitBuild("f", "failed").Status.BuildLog, "main.go:3:")
	sp.awaitEvent("BuildFailed", "main.go:3:")
	t.Parallel() // only now, so that fissionv1.PinPatience passes while other tests run
	sp.awaitFunction("f", "EarlierBuild")
	sp.get("/f").want(t, 200, "v2")

	apply(goSays("v3"), "")
	sp.awaitBuild("f", "running")
	s.crash(t)
	sp.get("/f").want(t, 200, "v3")
}

func TestBuildsThatFailSayWhy(t *testing.T) {
	t.Parallel()
	sp := shared(t).tenant(t)
	zipped := func(f files) string { return string(testenv.Zip(t, f)) }
	for i, tt := range []struct {
		function
		want string
	}{
		{function{language: golang, code: "package main\n\nfunc Handler( {\n"}, "main.go:3:"},
		{function{language: golang, code: zipped(files{"README.md": ""})}, "no .go file at the top of the archive, which holds: README.md"},
		{function{language: golang, code: "package main\nimport _ \"function/absent\""}, "function/absent"},
		{function{source: true, code: zipped(files{"index.js": "", "package.json": "{\r\n,}"})}, "package.json:2:"},
		{function{source: true, code: says("x"), env: func(e *fissionv1.EnvironmentSpec) { e.Builder.Command = "./build.sh" }}, "./build.sh, which is not in the archive"},
	} {
		tt.name = fmt.Sprint("f", i)
		sp.deploy(tt.function)
		sp.getAsOperator("/"+tt.name).want(t, 500, tt.want)
		omits(t, sp.get("/"+tt.name).want(t, 500).body, tt.want)
		contains(t, sp.awaitBuild(tt.name, "failed").Status.BuildLog, tt.want)
	}

	empty := &fissionv1.Package{ObjectMeta: sp.meta("empty")}
	sp.create(empty)
	contains(t, sp.awaitBuild("empty", "failed").Status.BuildLog, "holds no code")
	sp.deploy(function{name: "ready", code: says("x")})
	sp.awaitBuild("ready", "none")
}

func TestAScriptForFissionsGoBuilder(t *testing.T) {
	t.Parallel()
	sp := shared(t).tenant(t)
	sp.deploy(function{name: "f", language: golang, env: func(e *fissionv1.EnvironmentSpec) { e.Builder.Command = "./build.sh" }, code: string(testenv.Zip(t, files{
		"main.go":  goSays("no plugin"),
		"build.sh": "#!/bin/sh\nset -e\napk add git\ngo mod init example.test/f\ngo build -buildmode=plugin -o $DEPLOY_PKG .\n",
	}))})
	sp.awaitBuild("f", "succeeded")
	sp.get("/f").want(t, 200, "no plugin")
}
