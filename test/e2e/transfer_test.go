package e2e

import (
	"archive/zip"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/record/usage"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
	"github.com/tenon-faas/tenon/test/testenv/broker"
)

// functionUID matches where a version names its Function's UID, which an import changes.
var functionUID = regexp.MustCompile(`"(functionUID|fission.io/function-uid)":"[^"]*"`)

// exported returns the files in an export, without the UIDs in them.
func exported(t *testing.T, path string) files {
	t.Helper()
	zipped, err := zip.OpenReader(path)
	testenv.Must(t, err)
	defer zipped.Close()
	all := files{}
	for _, z := range zipped.File {
		r, err := z.Open()
		testenv.Must(t, err)
		content, err := io.ReadAll(r)
		testenv.Must(t, err)
		all[z.Name] = functionUID.ReplaceAllString(string(content), "$1")
	}
	delete(all, "tenon-export.json")
	delete(all, "records.jsonl")
	return all
}

// roundTrip exports two tenants, a console's and a team's, from one `tenon serve`. It moves them through the server via
// to another.
func roundTrip(t *testing.T, serveBinary string, via *server) {
	from, to := (&server{binary: serveBinary}).start(t), (&server{binary: serveBinary}).start(t)
	owner := from.user(t)
	owner.addFunction("f", "nodejs", says("first"), object{"env": object{"KEPT": "in the version"}})
	owner.api("PUT", "/functions/f/code", object{"code": says("second")}).want(t, 200)
	key := owner.api("POST", "/keys", object{"scopes": []string{"read"}}).object(t, 201)["key"].(string)

	stored, _ := owner.send("GET", "/fn/f", nil, prefer, respondAsync).accepted(t)
	owner.awaitCall(stored, object{"state": "done"})
	oneCall := func(u *user) {
		t.Helper()
		testenv.Eventually(t, func() error {
			var report usage.Report
			a := u.api("GET", "/usage?from=1d&to=now", nil)
			return cmp.Or(a.is(200), json.Unmarshal([]byte(a.body), &report), same("calls", report.Total.Calls, 1))
		})
	}
	oneCall(owner)

	team := from.tenant(t)
	objects := team.objects(function{name: "large", spec: func(spec *fissionv1.FunctionSpec) {
		spec.Secrets, spec.ConfigMaps = []fissionv1.Reference{{Name: "db"}}, []fissionv1.Reference{{Name: "app"}}
	}})
	objects[1].(*fissionv1.Package).Spec.Deployment = storageArchive(from.storageUpload(t, 300_000))
	team.create(append(objects, team.timer("yearly", "large", "@yearly"),
		&corev1.Secret{ObjectMeta: team.meta("db"), Type: corev1.SecretTypeOpaque, Data: map[string][]byte{"key": {0, 0xff, '\r', '\n'}}},
		&corev1.ConfigMap{ObjectMeta: team.meta("app"), Data: map[string]string{"greeting": "Grüße <&>\r\n"}})...)
	testenv.Eventually(t, func() error { // the package's state is Tenon's last write to the exported objects
		pkg := &fissionv1.Package{ObjectMeta: team.meta("large")}
		return cmp.Or(team.read(pkg), same("the package's state", pkg.Status.BuildStatus, fissionv1.BuildNone))
	})

	dir := tempDir(t)
	there, back := filepath.Join(dir, "there.zip"), filepath.Join(dir, "back.zip")
	contains(t, from.runTenon(t, 0, "export", there, owner.name, team.name), "Exported 2 tenants", "3 archives")
	for _, name := range []string{owner.name, team.name} {
		(&testNamespace{t, via, name}).deleteAtEnd()
	}
	contains(t, via.runTenon(t, 0, "import", there), "Imported 2 tenants")
	arrived := func(s *server) *user {
		(&testNamespace{t, s, team.name}).await("/large", 200, "300000")
		u := &user{&testNamespace{t, s, owner.name}, owner.token, owner.prefix}
		testenv.Eventually(t, func() error { return u.api("GET", "/functions/f", nil).is(200, "second", "in the version") })
		testenv.Eventually(t, func() error { return u.as(key).api("GET", "/functions/f/revisions/1", nil).is(200, "first") })
		u.awaitCall(stored, object{"state": "done", "result.body": "second"})
		trail := u.api("GET", "/audit", nil).want(t, 200).body
		equal(t, "entries of the key", strings.Count(trail, `"createKey"`), 1)
		oneCall(u)
		return u
	}
	arrived(via)
	contains(t, via.runTenon(t, 0, "import", there), owner.name+": 0 objects new", team.name+": 0 objects new",
		"0 stored calls, 0 audit records and 0 usage records")

	via.runTenon(t, 0, "export", back, owner.name, team.name)
	before, after := exported(t, there), exported(t, back)
	equal(t, "the export has files", len(before) > 0, true)
	equal(t, "files", len(after), len(before))
	for name := range before {
		equal(t, name, after[name], before[name])
	}
	to.runTenon(t, 0, "import", back)
	u := arrived(to)
	u.api("POST", "/functions/f/rollback", nil).want(t, 200)
	u.fn("/f").want(t, 200, "first")
	u.public("/f").want(t, 401)
}

func TestTenantsMakeTheRoundTrip(t *testing.T) {
	t.Parallel()
	roundTrip(t, binary, shared(t))
}

func TestAContestedRouteStaysWithItsTenantAcrossAnImport(t *testing.T) {
	t.Parallel()
	from := startPlain(t)
	to := sharedPlain(t)
	// The later claim is of the older tenant, with the earlier name.
	late := from.namespace(t, unique("a"), tenant.Label, "true")
	early := from.namespace(t, unique("z"), tenant.Label, "true")
	contested, taken := unique("contested"), unique("taken")
	early.deploy(function{name: contested, code: says("early")})
	early.deploy(function{name: taken, code: says("early")})
	late.deploy(function{name: "f", code: says("late")})
	late.route("second", "f", triggerSpec{Prefix: "/" + contested}, "RouteTaken")
	resident := to.tenant(t)
	resident.deploy(function{name: taken, code: says("resident")})
	resident.awaitTrigger(taken, "Routed")
	early.awaitTrigger(contested, "Routed")
	early.awaitTrigger(taken, "Routed")

	path := filepath.Join(tempDir(t), "backup.zip")
	from.runTenon(t, 0, "export", path, late.name, early.name)
	late, early = &testNamespace{t, to, late.name}, &testNamespace{t, to, early.name}
	late.deleteAtEnd()
	early.deleteAtEnd()
	to.runTenon(t, 0, "import", path)
	late.awaitTrigger("second", "RouteTaken")
	early.awaitTrigger(taken, "RouteTaken")
	answers := func(path, text string) {
		t.Helper()
		testenv.Eventually(t, func() error { return fetch(t.Context(), "GET", to.router+"/"+path, nil).is(200, text) })
	}
	answers(contested, "early")
	answers(taken, "resident")
	contains(t, to.runTenon(t, 0, "import", path), early.name+": 0 objects new")

	// The imported claim ends with its route, like any other.
	trigger := &fissionv1.HTTPTrigger{ObjectMeta: early.meta(contested)}
	early.patch(trigger, `{"spec":{"prefix":"/%s-moved"}}`, contested)
	late.awaitTrigger("second", "Routed")
	early.awaitTrigger(contested, "Routed")
	early.patch(trigger, `{"spec":{"prefix":"/%s"}}`, contested)
	early.awaitTrigger(contested, "RouteTaken")
}

func TestAnImportedQueueTriggerGoesOnWhereItWas(t *testing.T) {
	t.Parallel()
	s := shared(t)
	kafka := broker.NewKafka(t, publicIP())
	allowed := kafka.Addrs()
	if onCluster {
		allowed = []string{plan.ByNetwork}
	}
	ns := s.tenantOnPlan(t, object{"queues": object{"brokers": allowed}})
	path := filepath.Join(tempDir(t), "backup.zip")
	ns.deploy(function{name: "consumer", code: consumerCode(false)})
	trigger := ns.queueTrigger("orders", kafka)
	delete(trigger.Spec.Metadata, "consumerGroup")
	trigger.Spec.Metadata["offsetResetPolicy"] = "earliest"
	kafka.Send("in", "before")
	ns.create(trigger)
	awaitAnswers(t, kafka, "out", "before")
	group := string(trigger.UID)

	s.runTenon(t, 0, "export", path, ns.name)
	ns.destroy()
	kafka.Send("in", "meanwhile")
	s.runTenon(t, 0, "import", path)
	awaitAnswers(t, kafka, "out", "before meanwhile")
	testenv.Eventually(t, func() error {
		return cmp.Or(ns.read(trigger), lacks(fmt.Sprint(trigger.Status.Conditions), "in the group "+group))
	})
	equal(t, "it is another object", string(trigger.UID) != group, true)
}

func TestAnImportOverwritesNothingUnasked(t *testing.T) {
	t.Parallel()
	s := sharedPlain(t)
	ns := s.tenant(t)
	path := filepath.Join(tempDir(t), "backup.zip")
	secret := &corev1.Secret{ObjectMeta: ns.meta("db"), StringData: map[string]string{"password": "old"}}
	lost := &corev1.ConfigMap{ObjectMeta: ns.meta("lost")}
	ns.patch(ns.object(), `{"metadata":{"annotations":{%q:"prod",%q:"1"}}}`, account.ProviderAnnotation, account.SubjectAnnotation)
	ns.create(secret, lost)
	s.runTenon(t, 0, "export", path, ns.name)
	info, err := os.Stat(path)
	testenv.Must(t, err)
	equal(t, "the mode", info.Mode(), 0o600)
	contains(t, s.runTenon(t, 1, "export", path, ns.name), "exists", "--force")
	contains(t, s.runTenon(t, 1, "export", path, "--force", "nobody"), `no tenant "nobody"`)

	ns.delete(lost)
	ns.patch(secret, `{"stringData":{"password":"new"}}`)
	ns.label(tenant.SuspendedLabel, "true")
	expect := func(password string, restored bool, suspended string) {
		t.Helper()
		nsObject := ns.object()
		testenv.Must(t, cmp.Or(ns.read(secret), ns.read(nsObject)))
		equal(t, "the password", string(secret.Data["password"]), password)
		equal(t, "the ConfigMap is back", !apierrors.IsNotFound(ns.read(lost)), restored)
		equal(t, "suspended", nsObject.Labels[tenant.SuspendedLabel], suspended)
	}
	output := s.runTenon(t, 1, "import", path)
	contains(t, output, "Secret/db differs", "Namespace/"+ns.name+" differs", "nothing was changed", "--on-conflict")
	contains(t, s.runTenon(t, 0, "import", path, "--on-conflict=replace", "--dry-run"), "1 object new", "2 replaced", "nothing was changed")
	data, err := os.ReadFile(path)
	testenv.Must(t, cmp.Or(err, os.WriteFile(path+".cut", data[:len(data)-9], 0o600)))
	contains(t, s.runTenon(t, 1, "import", path+".cut", "--on-conflict=replace"), "cut short")
	expect("new", false, "true")

	s.runTenon(t, 0, "import", path, "--on-conflict=keep")
	expect("new", true, "true")
	piped := s.shell(t.Context(), binary, "import", "-", "--on-conflict=replace")
	piped.Stdin = bytes.NewReader(data)
	testenv.Must(t, piped.Run())
	expect("old", true, "")

	ns.patch(ns.object(), `{"metadata":{"annotations":{%q:"2"}}}`, account.SubjectAnnotation)
	contains(t, s.runTenon(t, 1, "import", path, "--on-conflict=replace"), "another owner")
}

func TestAnExportHasOnlyTheTenantsOwnArchives(t *testing.T) {
	t.Parallel()
	s := shared(t)
	ns := s.namespace(t, unique("plain"))
	own := s.storageUpload(t, 1)
	others := s.storageUpload(t, 2)
	ns.storagePackage("own", own)
	ns.storagePackage("guessed", fissionv1.Blob{URL: others.URL, SHA256: own.SHA256})
	ns.storagePackage("gone", fissionv1.Blob{URL: blobs.URL(strings.Repeat("a", 26))})
	path := filepath.Join(tempDir(t), "backup.zip")
	contains(t, s.runTenon(t, 0, "export", path, ns.name), "Package/guessed names an archive without its checksum",
		"Package/gone names an archive that", "1 archive.")
	id, _ := blobs.ID(own.URL)
	equal(t, "it has its own", exported(t, path)["archives/"+id] != "", true)
}

func TestAnInterruptedImportServesNothingUntilItIsFinished(t *testing.T) {
	t.Parallel()
	s := sharedPlain(t)
	ns := s.tenant(t)
	path := filepath.Join(tempDir(t), "backup.zip")
	ns.create(&tenonv1.FunctionSettings{ObjectMeta: ns.meta("f"), Spec: tenonv1.FunctionSettingsSpec{Public: new(false)}})
	ns.deploy(function{name: "f", code: says("kept")})
	s.runTenon(t, 0, "export", path, ns.name)
	ns.destroy()

	refusing := s.startAPIProxy(t, "/functionsettings")
	output := s.runTenon(t, 1, "import", path, "--kubeconfig", refusing.kubeconfig, "--storage-url", s.env["FISSION_STORAGESVC_URL"])
	contains(t, output, "Function/f: it waits for its settings", "run the same command again")
	nsObject := ns.object()
	testenv.Must(t, cmp.Or(ns.read(nsObject), ns.read(&fissionv1.Package{ObjectMeta: ns.meta("f")})))
	equal(t, "its label", nsObject.Labels[tenant.Label], "")

	contains(t, s.runTenon(t, 0, "import", path), "3 objects new, 3 unchanged")
	ns.await("/f", 200, "kept")
	ns.get("/f").want(t, 401)
}
