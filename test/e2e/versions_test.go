package e2e

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/test/testenv"
)

// awaitOutput waits until `kubectl get` prints the words in want, for a JSONPath of what args name.
func (ns *testNamespace) awaitOutput(want, path string, args ...string) {
	ns.t.Helper()
	args = append([]string{"get", "-n", ns.name, "-o", "jsonpath=" + path}, args...)
	testenv.Eventually(ns.t, func() error {
		out, err := ns.srv.tryKubectl(ns.t, "", args...)
		return cmp.Or(err, same(strings.Join(args, " "), words(out), want))
	})
}

func (ns *testNamespace) awaitVersions(want string) {
	ns.t.Helper()
	testenv.Eventually(ns.t, func() error {
		var list fissionv1.FunctionVersionList
		testenv.Must(ns.t, ns.srv.kube.List(ns.t.Context(), &list, client.InNamespace(ns.name)))
		var names []string
		for _, v := range list.Items {
			names = append(names, v.Name)
		}
		return same("the versions", strings.Join(names, " "), want)
	})
}

func TestVersionsAndAliasesWithKubectl(t *testing.T) {
	t.Parallel()
	s := shared(t)
	ns := s.tenant(t)
	ns.deploy(function{name: "f", code: says("one"), spec: func(f *functionSpec) { f.Versioning = &fissionv1.Versioning{Retain: new(1)} }})
	ns.awaitVersions("f-v1")
	route := func(name, target string) string {
		return fmt.Sprintf(`{apiVersion: fission.io/v1, kind: HTTPTrigger, metadata: {name: %s},
  spec: {relativeurl: /%[1]s, methods: [GET], functionref: {type: name, name: f, %s}}}`, name, target)
	}
	alias := `{apiVersion: fission.io/v1, kind: FunctionAlias, metadata: {name: stable}, spec: {functionName: f, version: f-v1}}`
	manifests := "---\n" + strings.Join([]string{alias, route("stable", "alias: stable"), route("first", "version: f-v1")}, "\n---\n")
	_, err := s.tryKubectl(t, manifests, "apply", "-n", ns.name, "-f", "-")
	testenv.Must(t, err)

	ns.setCode("f", says("two"))
	ns.awaitVersions("f-v1 f-v2")
	ns.await("/f", 200, "two")
	ns.await("/stable", 200, "one")
	s.kubectl(t, "patch", "-n", ns.name, "fnalias", "stable", "--type=merge", "-p", `{"spec":{"version":"f-v2"}}`)
	ns.await("/stable", 200, "two")
	const status = "{.status.resolvedVersion} {.status.history[*].version} {.status.conditions[*].reason}"
	ns.awaitOutput("f-v2 f-v1 Resolved EnvCurrent", status, "fnalias", "stable")

	const change = `{"spec":{"snapshot":{"concurrency":1}}}`
	out, err := s.tryKubectl(t, "", "patch", "-n", ns.name, "fnver", "f-v1", "--type=merge", "-p", change)
	contains(t, fmt.Sprint(out, err), "a version cannot be changed")

	ns.setCode("f", says("three"))
	ns.awaitVersions("f-v1 f-v2 f-v3")
	ns.setCode("f", says("four"))
	ns.awaitVersions("f-v1 f-v2 f-v4")
	ns.await("/first", 200, "one")
	ns.delete(&fissionv1.HTTPTrigger{ObjectMeta: ns.meta("first")})
	ns.awaitVersions("f-v2 f-v4")

	export := filepath.Join(tempDir(t), "export.zip")
	s.runTenon(t, 0, "export", export, ns.name, "--no-records")
	ns.delete(&fissionv1.Function{ObjectMeta: ns.meta("f")})
	ns.awaitVersions("")
	s.kubectl(t, "delete", "-n", ns.name, "fnalias", "stable")
	contains(t, s.runTenon(t, 0, "import", export), "4 objects new")
	ns.await("/stable", 200, "two")
	ns.awaitOutput("f-v2 f-v1 Resolved EnvCurrent", status, "fnalias", "stable")
	contains(t, s.runTenon(t, 0, "import", export), "0 objects new")
}

func TestAPublishedFunctionIsRestoredAndEditedWithKubectl(t *testing.T) {
	t.Parallel()
	u := sharedPlain(t).user(t)
	u.addFunction("f", "nodejs", says("deployed"), object{"env": object{"WHO": "by hand"}})
	u.fn("/f").want(t, 200, "deployed")

	// A tool that restores objects leaves out their owners, and gives the Function another UID.
	fn, v := &fissionv1.Function{ObjectMeta: u.meta("f")}, &fissionv1.FunctionVersion{ObjectMeta: u.meta("f-v1")}
	u.patch(v, `{"metadata":{"ownerReferences":null}}`)
	testenv.Must(t, u.read(fn))
	u.delete(fn)
	fn.UID, fn.ResourceVersion = "", ""
	u.create(fn)
	testenv.Eventually(t, func() error { return cmp.Or(u.read(v), same("the version's function", v.Spec.FunctionUID, fn.UID)) })

	u.awaitOutput("", "{.items[*].spec['revisions','variables','memory']}", "functionsettings")
	u.setCode("f-pkg", `module.exports = async () => ({ status: 200, body: "edited " + process.env.WHO });`)
	testenv.Eventually(t, func() error { return u.fn("/f").is(200, "edited by hand") })
}

func TestTheQuotaOfAliasesFollowsFromThatOfFunctions(t *testing.T) {
	t.Parallel()
	ns := sharedPlain(t).tenantOnPlan(t, object{"quotas": object{"functions": 1}})
	alias := func(n int) *fissionv1.FunctionAlias {
		spec := fissionv1.FunctionAliasSpec{FunctionName: "f", Version: "f-v1"}
		return &fissionv1.FunctionAlias{ObjectMeta: ns.meta(fmt.Sprint("f-", n)), Spec: spec}
	}
	for n := range 25 {
		ns.create(alias(n))
	}
	contains(t, fmt.Sprint(ns.srv.kube.Create(t.Context(), alias(25))), "limited: count/functionaliases.fission.io=25")
}
