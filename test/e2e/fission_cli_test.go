package e2e

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/test/testenv"
)

// fissionUser runs Fission's own CLI in a directory and a tenant of their own.
type fissionUser struct {
	*testNamespace
	dir string
	// environ is added to that of the env file.
	environ []string
}

func (s *server) fissionUser(t *testing.T) *fissionUser {
	t.Helper()
	testenv.Program(t, "fission")
	return &fissionUser{testNamespace: s.tenant(t), dir: t.TempDir()}
}

// try runs the CLI with line split at spaces, followed by the arguments in more, which may contain spaces.
func (u *fissionUser) try(line string, more ...string) (string, error) {
	cmd := u.srv.shell(u.t.Context(), "fission", append(strings.Fields(line), more...)...)
	if onCluster { // so that it finds the router and storage by port-forwarding
		cmd.Env = slices.DeleteFunc(cmd.Env, func(v string) bool { return strings.HasPrefix(v, "FISSION_") })
	}
	cmd.Dir = u.dir
	cmd.Env = slices.Concat(cmd.Env, []string{"FISSION_DEFAULT_NAMESPACE=" + u.name, "TMPDIR=" + u.t.TempDir()}, u.environ)
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("fission %s: %w\n%s", line, err, out)
	}
	return string(out), err
}

func (u *fissionUser) run(line string, more ...string) string {
	u.t.Helper()
	out, err := u.try(line, more...)
	testenv.Must(u.t, err)
	return out
}

// table returns what a command prints, with one space between words.
func (u *fissionUser) table(line string) string {
	u.t.Helper()
	return words(u.run(line))
}

// awaitPrinted runs a command until it prints each of the texts, even as it fails.
func (u *fissionUser) awaitPrinted(line string, texts ...string) {
	u.t.Helper()
	testenv.Eventually(u.t, func() error {
		out, _ := u.try(line)
		return lacks(out, texts...)
	})
}

func (u *fissionUser) write(name, content string) {
	u.t.Helper()
	testenv.Must(u.t, os.WriteFile(filepath.Join(u.dir, name), []byte(content), 0o644))
}

func (u *fissionUser) file(name string) string {
	u.t.Helper()
	content, err := os.ReadFile(filepath.Join(u.dir, name))
	testenv.Must(u.t, err)
	return string(content)
}

// writeZip writes a function that says a text. With large, the zip is over the limit of a literal.
func (u *fissionUser) writeZip(name, text string, large bool) {
	files := map[string]string{"index.js": says(text)}
	if large {
		noise := make([]byte, 2*fissionv1.MaxLiteralSize)
		_, _ = rand.Read(noise)
		files["noise"] = hex.EncodeToString(noise)
	}
	u.write(name, string(testenv.Zip(u.t, files)))
}

const createNode = "env create --name node --image ghcr.io/fission/node-env --builder ghcr.io/fission/node-builder --poolsize 0"

// fissionScenarios runs the scenarios that both `tenon serve` and a cluster must pass.
func fissionScenarios(t *testing.T, s *server) {
	for name, scenario := range map[string]func(*fissionUser){
		"functions": fissionFunctions, "packages": fissionPackages,
		"archives": fissionArchives, "triggers": fissionTriggers, "specs": fissionSpecs,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario(s.fissionUser(t))
		})
	}
}

// The CLI lists every namespace's objects, and other tests leave some on the shared server that it cannot read.
func TestFissionCLI(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "fission")
	testenv.Program(t, "node")
	s := (&server{
		flags:   []string{"--auth-login"},
		environ: []string{"AUTH_PASSWORD=open sesame", "JWT_SIGNING_KEY=" + rand.Text() + rand.Text()},
	}).start(t)
	fissionScenarios(t, s)

	t.Run("token and containers", func(t *testing.T) {
		t.Parallel()
		u := s.fissionUser(t)
		contains(t, u.run("token create --username admin --password wrong"), "401")
		token := strings.TrimSpace(u.run("token create --username admin --password", "open sesame"))
		u.run("fn run-container --name app --image example.test/app --port 80")
		u.awaitEvent("ExecutorNotSupported", "runs no containers")
		u.run("route create --name app --function app --url /" + u.name)
		u.awaitTrigger("app", "Routed")
		u.get("/"+u.name).want(t, 401)
		u.get("/"+u.name, bearer(token)...).want(t, 500)
	})
}

func fissionFunctions(u *fissionUser) {
	t := u.t
	contains(t, u.run("version"), "fission/core", "v1.", "server:")
	u.run(createNode + " --runtime-env COLOUR=red")
	u.run("env update --name node --poolsize 1 --labels team=a")
	contains(t, u.table("env list"), "node ghcr.io/fission/node-env ghcr.io/fission/node-builder 1")
	u.awaitPrinted("env pods --name node", "Running", "poolmgr", "true")

	u.write("f.js", testdata(t, "printer.js"))
	u.run("fn create --name f --env node --code f.js --requestsperpod 10 --url /" + u.name)
	u.awaitFunction("f", "Deployed")
	u.await("/"+u.name, 200, "printed")
	u.awaitPrinted("fn test --name f --query out=from-the-cli", "printed")
	u.awaitPrinted("fn log --name f", "imported\nfrom-the-cli") // in a pod's log, the call's id follows
	u.awaitPrinted("fn pods --name f", "Running", "poolmgr", "false")
	u.awaitPrinted("fn test --name f --query throw=a-bad-day", "500", "Container: node", "from-the-cli", "Error: a-bad-day")
	contains(t, u.table("fn list"), "f node poolmgr")
	equal(t, "the code", u.run("fn get --name f"), u.file("f.js"))

	// The CLI reads the function, writes the package, and then writes the function. It does not try twice.
	for i := range 3 {
		before := u.awaitFunction("f", "Deployed")
		u.write("f.js", says(fmt.Sprint("version ", i)))
		u.run("fn update --name f --code f.js")
		testenv.Eventually(t, func() error { return same("the revision is new", u.awaitFunction("f", "Deployed") != before, true) })
	}
	u.awaitPrinted("fn test --name f", "version 2")
	omits(t, u.srv.kubectl(t, "get", "events", "-n", u.name), "FieldsIgnored")

	u.run("fn update --name f --maxmemory 512")
	u.awaitEvent("FieldsIgnored", "spec.resources.limits.memory", "poolmgr")
	u.run("fn delete --name f")
	u.run("env delete --name node")
	u.await("/"+u.name, 404)
}

func fissionPackages(u *fissionUser) {
	t := u.t
	u.run(createNode)
	u.writeZip("big.zip", "stored", true)
	u.run("pkg create --name big --env node --deploy big.zip")
	u.run("fn create --name big --env node --pkg big --entrypoint index")
	u.awaitPrinted("fn test --name big", "stored")
	u.run("pkg getdeploy --name big --output back.zip")
	equal(t, "the archive comes back", u.file("back.zip") == u.file("big.zip"), true)

	u.writeZip("src.zip", "built", true)
	u.run("pkg create --name src --env node --src src.zip")
	u.run("fn create --name src --env node --pkg src --entrypoint index")
	u.awaitPinned("src")
	u.awaitPrinted("fn test --name src", "built")
	u.run("pkg getsrc --name src --output back.zip")
	equal(t, "the source comes back", u.file("back.zip") == u.file("src.zip"), true)
	u.writeZip("src.zip", "built again", false)
	u.run("pkg update --name src --src src.zip")
	u.awaitPinned("src")
	u.awaitPrinted("fn test --name src", "built again")

	u.write("broken.zip", string(testenv.Zip(t, map[string]string{"package.json": "{"})))
	u.run("pkg create --name broken --env node --src broken.zip")
	failed := u.awaitBuild("broken", "failed")
	contains(t, u.table("pkg info --name broken"), "Status: failed", "package.json")
	u.run("pkg rebuild --name broken")
	equal(t, "it has been built again", u.awaitBuild("broken", "failed").Generation > failed.Generation+1, true)
	u.run("pkg delete --orphan")
	listed := u.table("pkg list")
	contains(t, listed, "big succeeded node", "src succeeded node")
	omits(t, listed, "broken")
}

// awaitPinned waits until a function's package is built, and the function pins that version.
func (u *fissionUser) awaitPinned(function string) {
	u.t.Helper()
	testenv.Eventually(u.t, func() error {
		fn := &fissionv1.Function{ObjectMeta: u.meta(function)}
		testenv.Must(u.t, u.read(fn))
		ref := fn.Spec.Package.PackageRef
		return same("the pinned version", ref.ResourceVersion, u.awaitBuild(ref.Name, "succeeded").ResourceVersion)
	})
	u.awaitFunction(function, "Deployed")
}

func fissionArchives(u *fissionUser) {
	t := u.t
	u.writeZip("a.zip", "uploaded", false)
	words := strings.Fields(u.run("archive upload --name a.zip"))
	id := words[len(words)-1]
	contains(t, u.run("archive list"), id)
	contains(t, u.run("archive get-url --id "+id), "/v1/archive?id="+id)
	u.run("archive download --id " + id + " --output back.zip")
	equal(t, "the archive comes back", u.file("back.zip"), u.file("a.zip"))
	u.run("archive delete --id " + id)
	omits(t, u.run("archive list"), id)
}

func fissionTriggers(u *fissionUser) {
	t := u.t
	url := "/" + u.name
	u.run(createNode)
	u.write("f.js", `let ticks = 0;
		module.exports = async ({ request }) =>
			({ status: 200, body: "ticks: " + (request.headers["x-fission-timer-name"] ? ++ticks : Math.min(ticks, 1)) });`)
	u.run("fn create --name old --env node --code f.js --requestsperpod 10")
	u.run("fn create --name new --env node --code f.js")

	u.run("route create --name r --function old --url " + url + " --method POST")
	u.awaitTrigger("r", "Routed")
	u.run("route update --name r --method GET --url " + url)
	u.await(url, 200, "ticks: 0")
	contains(t, u.table("route list"), "r [GET] "+url+" old")

	contains(t, u.run("timer create --name tick --function old --cron @yearly"), "Current Server Time")
	testenv.Eventually(t, func() error { // an update conflicts with a write of the status
		timer := &fissionv1.TimeTrigger{ObjectMeta: u.meta("tick")}
		return cmp.Or(u.read(timer), same("the timer has its next run", timer.Status.NextRun != nil, true))
	})
	u.run("timer update --name tick --cron", "@every 1s")
	u.await(url, 200, "ticks: 1")
	contains(t, u.table("timer list"), "tick @every 1s old")

	u.run("watch create --name w --function old --type service")
	contains(t, u.table("watch list"), "w "+u.name+" service")
	u.run("mqt create --name q --function old --mqtype rabbitmq --topic orders")
	contains(t, u.table("mqt list"), "q old rabbitmq orders")

	u.run("route create --name split --url " + url + "/split --function new --weight 0 --function old --weight 100")
	u.run("canary create --name c --httptrigger split --newfunction new --oldfunction old --increment-interval 1h")
	contains(t, u.table("canary list"), "c split new old 20 1h 10 status-code pending")

	for _, line := range []string{
		"canary delete --name c", "mqt delete --name q", "watch delete --name w", "timer delete --name tick", "route delete --name r",
	} {
		contains(t, u.run(line), "deleted")
	}
	u.await(url, 404)
}

// versions returns each object's generation, which any write changes except a write of the status.
func (u *fissionUser) versions() (all []string) {
	u.t.Helper()
	for _, kind := range []string{"Environment", "Package", "Function", "HTTPTrigger", "TimeTrigger"} {
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(fissionv1.GroupVersion.WithKind(kind + "List"))
		testenv.Must(u.t, u.srv.kube.List(u.t.Context(), &list, client.InNamespace(u.name)))
		for _, item := range list.Items {
			all = append(all, fmt.Sprint(kind, " ", item.GetName(), " ", item.GetGeneration()))
		}
	}
	return all
}

func fissionSpecs(u *fissionUser) {
	t := u.t
	u.run("spec init")
	u.run(createNode + " --spec")
	u.writeZip("src.zip", "from a spec", true)
	u.run("fn create --spec --name f --env node --src src.zip --entrypoint index")
	u.run("route create --spec --name r --function f --url /" + u.name)
	u.run("timer create --spec --name nightly --function f --cron @daily")
	contains(t, u.run("spec apply --wait"), "uploading archive", "1 function created")
	u.awaitPinned("f")
	u.await("/"+u.name, 200, "from a spec")
	contains(t, u.run("spec apply"), "not uploading", "Everything up to date")

	u.writeZip("src.zip", "edited", false)
	u.write("g.js", says("ready to run"))
	u.run("fn create --spec --name g --env node --code g.js")
	contains(t, u.run("spec apply"), "1 package updated", "1 function updated", "1 function created")
	u.awaitPinned("f")
	u.await("/"+u.name, 200, "edited")

	// The CLI sends a package with no source at every apply, and says that it has updated it.
	before := u.versions()
	omits(t, u.run("spec apply"), "function updated", "functions updated", "packages updated", "rigger updated", "environment updated")
	equal(t, "the objects", fmt.Sprint(u.versions()), fmt.Sprint(before))

	u.run("spec destroy")
	equal(t, "what is left", fmt.Sprint(u.versions()), "[]")
}

// This test does what `fission fn update --src` does, but so slowly that the new code serves before the function is
// written.
func TestAFunctionIsLeftUnwrittenWhileTheCLIUpdatesItsPackage(t *testing.T) {
	t.Parallel()
	u := &fissionUser{testNamespace: shared(t).tenant(t)}
	u.deploy(function{name: "f", code: says("first"), source: true, spec: func(f *fissionv1.FunctionSpec) {
		f.Package.PackageRef.ResourceVersion = "1"
	}})
	u.awaitPinned("f")
	fn := &fissionv1.Function{ObjectMeta: u.meta("f")}
	pkg := &fissionv1.Package{ObjectMeta: u.meta("f")}
	testenv.Must(t, cmp.Or(u.read(fn), u.read(pkg)))
	first := fn.Status.Revision

	pkg.Spec.Source.Literal = []byte(says("second"))
	pkg.Status = fissionv1.PackageStatus{BuildStatus: fissionv1.BuildPending}
	testenv.Must(t, u.srv.kube.Update(t.Context(), pkg))
	u.await("/f", 200, "second")
	fn.Spec.Package.PackageRef.ResourceVersion = pkg.ResourceVersion
	testenv.Must(t, u.srv.kube.Update(t.Context(), fn))
	u.awaitPinned("f")
	equal(t, "the revision is new", u.awaitFunction("f", "Deployed") != first, true)
}
