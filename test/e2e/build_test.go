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
	ns := s.tenant(t)
	apply := func(code, status string) {
		t.Helper()
		out, err := s.tryKubectl(t, fmt.Sprintf(`{"apiVersion":"fission.io/v1","kind":"Package","metadata":{"name":"f"},
			"spec":{"environment":{"name":"go"},"source":{"literal":%s}}%s}`,
			asJSON([]byte(code)), status), "apply", "-n", ns.name, "-f", "-")
		if err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	const builds = `tenon_builds_total{result="succeeded"}`
	watch, err := s.kube.Watch(t.Context(), &fissionv1.PackageList{}, client.InNamespace(ns.name))
	testenv.Must(t, err)
	defer watch.Stop()

	apply(goSays("v1"), "")
	contains(t, ns.awaitBuild("f", "pending").Status.BuildLog, `Waiting for the Environment "go"`)
	objects := ns.objects(function{name: "f", language: golang, spec: func(f *functionSpec) { f.Package.PackageRef.ResourceVersion = "1" }})
	ns.create(objects[0], objects[2], objects[3])
	ns.awaitTrigger("f", "Routed")
	ns.await("/f", 200, "v1")
	var states []string
	for event := range watch.ResultChan() {
		states = append(states, event.Object.(*fissionv1.Package).Status.BuildStatus)
		if len(states) == 4 {
			break
		}
	}
	equal(t, "states", strings.Join(states, ","), ",pending,running,succeeded")
	built := ns.awaitBuild("f", "succeeded")
	equal(t, "there is a timestamp", built.Status.LastUpdateTimestamp.IsZero(), false)
	testenv.Eventually(t, func() error {
		fn := &fissionv1.Function{ObjectMeta: ns.meta("f")}
		return cmp.Or(ns.read(fn),
			same("the function's package version", fn.Spec.Package.PackageRef.ResourceVersion, built.ResourceVersion))
	})

	traffic := startLoad(t, 1, func() answer { return ns.get("/f") })
	apply(goSays("v2"), "")
	ns.await("/f", 200, "v2")
	countBodies(t, traffic.stop(t))
	apply(goSays("v2"), "")
	apply(goSays("v2"), `,"status":{"buildstatus":"pending"}`) // as Fission's spec files have it
	ns.awaitBuild("f", "succeeded")
	equal(t, "builds", s.metric(t, builds), 2)

	apply("package main\n\nvar x int = \"three\"\n", "")
	contains(t, ns.awaitBuild("f", "failed").Status.BuildLog, "main.go:3:")
	ns.awaitEvent("BuildFailed", "main.go:3:")
	t.Parallel() // only now, so that fissionv1.PinPatience passes while other tests run
	ns.awaitFunction("f", "EarlierBuild")
	ns.get("/f").want(t, 200, "v2")

	apply(goSays("v3"), "")
	ns.awaitBuild("f", "running")
	s.crash(t)
	ns.get("/f").want(t, 200, "v3")
}

func TestBuildsThatFailSayWhy(t *testing.T) {
	t.Parallel()
	ns := sharedPlain(t).tenant(t)
	zipped := func(f files) string { return string(testenv.Zip(t, f)) }
	for i, tt := range []struct {
		function
		want string
	}{
		{function{language: golang, code: "package main\n\nfunc Handler( {\n"}, "main.go:3:"},
		{function{language: golang, code: zipped(files{"README.md": ""})}, "no .go file at the top of the archive, which holds: README.md"},
		{function{language: golang, code: "package main\nimport _ \"function/absent\""}, "function/absent"},
		{function{source: true, code: zipped(files{"index.js": "", "package.json": "{\r\n,}"})}, "package.json:2:"},
		{function{source: true, code: says("x"), env: func(e *fissionv1.EnvironmentSpec) { e.Builder.Command = "./build.sh" }},
			"./build.sh, which is not in the archive"},
	} {
		tt.name = fmt.Sprint("f", i)
		ns.deploy(tt.function)
		ns.getAsOperator("/"+tt.name).want(t, 500, tt.want)
		omits(t, ns.get("/"+tt.name).want(t, 500).body, tt.want)
		contains(t, ns.awaitBuild(tt.name, "failed").Status.BuildLog, tt.want)
	}

	empty := &fissionv1.Package{ObjectMeta: ns.meta("empty")}
	ns.create(empty)
	contains(t, ns.awaitBuild("empty", "failed").Status.BuildLog, "holds no code")
	ns.deploy(function{name: "ready", code: says("x")})
	ns.awaitBuild("ready", "none")
}

func TestAScriptForFissionsGoBuilder(t *testing.T) {
	t.Parallel()
	ns := sharedPlain(t).tenant(t)
	ns.deploy(function{name: "f", language: golang, env: func(e *fissionv1.EnvironmentSpec) {
		e.Builder.Command = "./build.sh"
	}, code: string(testenv.Zip(t, files{
		"main.go":  goSays("no plugin"),
		"build.sh": "#!/bin/sh\nset -e\napk add git\ngo mod init example.test/f\ngo build -buildmode=plugin -o $DEPLOY_PKG .\n",
	}))})
	ns.awaitBuild("f", "succeeded")
	ns.get("/f").want(t, 200, "no plugin")
}
