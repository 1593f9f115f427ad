package e2e

import (
	"cmp"
	"testing"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/buildtest"
	"github.com/tenon-faas/tenon/test/testenv"
)

func buildCommand(command string) func(*fissionv1.EnvironmentSpec) {
	return func(e *fissionv1.EnvironmentSpec) {
		e.Builder = fissionv1.Builder{Image: "ghcr.io/fission/node-builder", Command: command}
	}
}

// awaitBuildLog waits for a text in the log of a build that still runs.
func (ns *testNamespace) awaitBuildLog(name, text string) {
	ns.t.Helper()
	testenv.Eventually(ns.t, func() error {
		pkg := &fissionv1.Package{ObjectMeta: ns.meta(name)}
		return cmp.Or(ns.read(pkg), lacks(pkg.Status.BuildLog, text), same("the state", pkg.Status.BuildStatus, "running"))
	})
}

func TestBuildsInstallFromMirrors(t *testing.T) {
	t.Parallel()
	s := startPlain(t)
	buildsInstallFromMirrors(t, s, func() {
		for name, url := range buildtest.Mirrors(t, "127.0.0.1") {
			s.flags = append(s.flags, "--"+name+"-mirror", url)
		}
		s.crash(t)
	})
}

// buildsInstallFromMirrors takes a server that has no package mirrors. restart must restart it with mirrors, at an
// address that no tenant may reach.
func buildsInstallFromMirrors(t *testing.T, s *server, restart func()) {
	standard := func() *testNamespace { return s.tenant(t, tenant.PlanLabel, plan.Standard) }
	ns := standard()
	ns.deploy(function{name: "slow", source: true, env: buildCommand("./build.sh"), code: string(testenv.Zip(t, files{
		"index.js": says("outlasted"), "package.json": `{"dependencies":{"greeting":"1"}}`,
		"build.sh": "#!/bin/sh\r\necho first step\r\n[ -n \"$npm_config_registry\" ] || sleep 600\r\nenv\r\nbuild\r\n",
	}))})
	ns.awaitBuildLog("slow", "first step")
	ns.deploy(function{name: "plain", source: true, code: string(testenv.Zip(t, files{"index.js": says("at once"), "package.json": "{}"}))})
	ns.awaitBuild("plain", "succeeded")

	restart()
	tenants := map[string]*testNamespace{}
	for _, project := range buildtest.Projects() {
		if !onCluster {
			testenv.Program(t, project.Manager)
		}
		tenants[project.Registry] = standard()
		tenants[project.Registry].deploy(function{
			name: "f", language: project.Language, source: true, code: string(testenv.Zip(t, project.Files)),
		})
	}
	log := ns.awaitBuild("slow", "succeeded").Status.BuildLog
	contains(t, log, "npm_config_registry=", "added 1 package")
	omits(t, log, buildtest.Password)
	ns.await("/slow", 200, "outlasted")
	for registry, ns := range tenants {
		ns.awaitBuild("f", "succeeded")
		ns.await("/f", 200, "hello from "+registry)
	}

	// The console updates a function by a new Package that starts with the old deployment.
	ns = tenants["pypi"]
	next := &fissionv1.Package{
		ObjectMeta: ns.meta("next"),
		Spec:       ns.awaitBuild("f", "succeeded").Spec,
		Status:     fissionv1.PackageStatus{BuildStatus: "pending"},
	}
	next.Spec.Source.Literal = testenv.Zip(t, files{"main.py": "def main(): return 'new'", "requirements.txt": "absent"})
	ns.create(next)
	ns.patch(&fissionv1.Function{ObjectMeta: ns.meta("f")}, `{"spec":{"package":{"packageref":{"name":"next"}}}}`)
	contains(t, ns.awaitBuild("next", "failed").Status.BuildLog, "No matching distribution found for absent")
	ns.awaitFunction("f", "EarlierBuild")
	ns.await("/f", 200, "hello from pypi")
}
