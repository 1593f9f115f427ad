package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

// formatOne is the release that defines format version 1, as hack/tools.sh builds it. It writes its data afresh for
// each run, because logs, stored calls and audit entries that were committed as files would expire.
const formatOne = "tenon-format-1"

const (
	printsItsSettings = `module.exports = async () => {
  console.log("printed at", Date.now());
  return { status: 200, body: process.env.GREETING + " " + process.env.TOKEN };
};`
	failsUntilFixed = `module.exports = async ({ request }) =>
  ({ status: process.env.FIXED ? 200 : 500, body: Buffer.concat(await request.toArray()).toString() });`
)

// fixture is test data with something of every kind that users can store.
type fixture struct {
	owner *user
	// older and newer both claim one bare path, and the trigger of newer came first.
	older, newer, suspended *testNamespace
	teamToken               string
	key, revokedKey         string
	doneCall, deadCall      string
	// builtAnswer holds the time of a build, which must not run again.
	builtAnswer string
	// objects holds the specs of the tenants' objects. answers holds the console's responses to the owner, by path.
	objects map[string]any
	answers map[string]any
}

func TestWhatFormatVersion1StoredOpensWhole(t *testing.T) {
	t.Parallel()
	receiver := startReceiver(t)
	target, err := url.Parse(receiver.url)
	testenv.Must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0) // the receiver hangs up on purpose
	var hookIsUp atomic.Bool
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if hookIsUp.Load() {
			proxy.ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(hook.Close)
	s := (&server{
		binary:  testenv.Program(t, formatOne),
		flags:   []string{"--hook-url", hook.URL, "--usage-period", "1s"},
		environ: []string{"TENON_HOOK_SECRET=" + hookSecret},
	}).start(t)
	all := createFixture(t, s)
	export := filepath.Join(tempDir(t), "export.zip")
	out, err := s.shell(t.Context(), s.binary, "export", export).CombinedOutput()
	if err != nil {
		t.Fatalf("export: %v\n%s", err, out)
	}
	testenv.Must(t, s.stop())

	t.Run("the data directory", func(t *testing.T) {
		s.binary = ""
		testenv.Must(t, s.launch())
		there := all.in(t, s)
		for path, before := range all.answers {
			testenv.Eventually(t, func() error { return checkPreserved(path, there.answer(path), before) })
		}
		there.check()
		there.older.get("/fission-function/"+all.older.name+"/large", bearer(all.teamToken)...).want(t, 200, "300000")
		fetch(t.Context(), "GET", s.router+"/contested", nil).want(t, 200, "newer")

		owner := there.owner
		owner.api("GET", "/calls/"+all.doneCall+"/result", nil).want(t, 200, "hello hush")
		owner.api("PATCH", "/functions/failing", object{"env": object{"FIXED": "yes"}}).want(t, 200)
		owner.api("POST", "/calls/"+all.deadCall+"/replay", nil).want(t, 200)
		owner.awaitCall(all.deadCall, object{"state": "done"})
		owner.api("GET", "/calls/"+all.deadCall+"/result", nil).want(t, 200, "an order")

		hookIsUp.Store(true)
		receiver.awaitEvents(all.suspended.name, "active", "suspended")
		testenv.Eventually(t, func() error { return same("calls billed", receiver.total(owner.name).Calls, there.calls()) })
	})

	t.Run("the export", func(t *testing.T) {
		fresh := startPlain(t)
		contains(t, fresh.runTenon(t, 0, "import", export), "Imported 5 tenants")
		all.in(t, fresh).check()
	})
}

func createFixture(t *testing.T, s *server) *fixture {
	all := &fixture{owner: s.user(t), older: s.tenant(t), newer: s.tenant(t), suspended: s.tenant(t)}
	all.fillConsoleTenant()
	all.fillTeamTenants()
	all.objects, all.answers = all.specs(), map[string]any{}
	testenv.Eventually(t, func() error { return same("calls counted", all.calls(), 4) })
	testenv.Eventually(t, func() error {
		return same("lines", strings.Count(all.owner.api("GET", "/functions/inline/logs", nil).body, "printed at"), 2)
	})
	day := func(later int) string { return time.Now().AddDate(0, 0, later).Format(time.DateOnly) }
	usage := "/usage?by=minute&from=" + day(-2) + "&to=" + day(2)
	for _, path := range []string{
		"/functions/inline/revisions", "/functions/inline/revisions/1", "/functions/inline/logs", "/secrets", "/keys",
		"/calls", "/calls/" + all.doneCall, "/calls/" + all.deadCall, "/audit", usage,
	} {
		all.answers[path] = all.answer(path)
	}
	return all
}

func (all *fixture) fillConsoleTenant() {
	u, t := all.owner, all.owner.t
	u.api("PUT", "/secrets/TOKEN", object{"value": "hush"}).want(t, 200)
	u.addFunction("inline", "nodejs", says("first"), object{
		"public": true, "route": "/greet", "timeout": 17, "memory": "128Mi", "ttl": "7d",
		"env": object{"GREETING": "hello"}, "secrets": []string{"TOKEN"},
	})
	u.api("PUT", "/functions/inline/code", object{"code": printsItsSettings}).want(t, 200)
	u.addFunction("failing", "nodejs", failsUntilFixed, object{"methods": []string{"POST"}})
	built := testenv.Zip(t, files{
		"index.js":     `module.exports = async () => ({ status: 200, body: require("./built.json") });`,
		"package.json": `{"scripts": {"postinstall": "echo \\\"built at $(date +%s%N)\\\" >built.json"}}`,
	})
	u.upload("POST", "/functions", built, "name", "built", "language", "nodejs").want(t, 201)
	all.builtAnswer = u.fn("/built").want(t, 200, "built at").body
	broken := testenv.Zip(t, files{"index.js": says("never"), "package.json": `{"scripts": {"postinstall": "exit 1"}}`})
	u.upload("PUT", "/functions/built/archive", broken).want(t, 200)
	testenv.Eventually(t, func() error { return u.api("GET", "/functions/built/revisions", nil).is(200, `"build_failed":true`) })
	u.api("POST", "/timetriggers", object{"name": "leap", "functionName": "inline", "cron": "0 0 29 2 *"}).want(t, 201)

	all.key = u.api("POST", "/keys", object{"scopes": []string{"read"}}).object(t, 201)["key"].(string)
	revoked := u.api("POST", "/keys", object{"scopes": []string{"read"}}).object(t, 201)
	all.revokedKey = revoked["key"].(string)
	u.api("DELETE", "/keys/"+revoked["id"].(string), nil).want(t, 200)

	u.public("/greet").want(t, 200, "hello hush")
	all.doneCall, _ = u.send("GET", "/fn/greet", nil, prefer, respondAsync).accepted(t)
	all.deadCall, _ = u.send("POST", "/fn/failing", "an order", prefer, respondAsync+"; tries=1").accepted(t)
	u.awaitCall(all.doneCall, object{"state": "done"})
	u.awaitCall(all.deadCall, object{"state": "dead"})
}

func (all *fixture) fillTeamTenants() {
	team, s := all.older, all.older.srv
	objects := team.objects(function{name: "large", spec: func(spec *fissionv1.FunctionSpec) {
		spec.Secrets, spec.ConfigMaps = []fissionv1.Reference{{Name: "db"}}, []fissionv1.Reference{{Name: "app"}}
	}})
	objects[1].(*fissionv1.Package).Spec.Deployment = storageArchive(s.storageUpload(team.t, 300_000))
	queue := &fissionv1.MessageQueueTrigger{ObjectMeta: team.meta("orders"), Spec: fissionv1.MessageQueueTriggerSpec{
		FunctionReference: fissionv1.FunctionReference{Type: "name", Name: "large"}, MessageQueueType: "kafka", Topic: "in",
	}}
	team.create(append(objects,
		&corev1.Secret{ObjectMeta: team.meta("db"), Data: map[string][]byte{"key": {0, 0xff, '\r', '\n'}}},
		&corev1.ConfigMap{ObjectMeta: team.meta("app"), Data: map[string]string{"greeting": "Grüße"}},
		team.timer("yearly", "large", "@yearly"), team.watchTrigger("jobs", "job", nil), team.canary("slow", "new", 10), queue)...)
	team.await("/large", 200, "300000")
	all.teamToken = team.token()

	contested := fissionv1.HTTPTriggerSpec{RelativeURL: "/contested"}
	all.newer.deploy(function{name: "first", code: says("newer")})
	all.newer.route("contested", "first", contested, "Routed")
	team.route("contested", "large", contested, "RouteTaken")

	s.runTenon(team.t, 0, "tenants", "suspend", all.suspended.name)
	all.suspended.awaitPhase(tenant.Suspended)
}

// in returns the same tenants on a server, for a subtest.
func (all *fixture) in(t *testing.T, s *server) *fixture {
	there := *all
	there.owner = &user{&testNamespace{t, s, all.owner.name}, all.owner.token, all.owner.prefix}
	there.older, there.newer = &testNamespace{t, s, all.older.name}, &testNamespace{t, s, all.newer.name}
	there.suspended = &testNamespace{t, s, all.suspended.name}
	return &there
}

// check verifies what must survive in both a data directory and an export.
func (all *fixture) check() {
	u, t := all.owner, all.owner.t
	u.awaitVersions("built-v1 built-v2 failing-v1 inline-v1 inline-v2")
	u.awaitOutput("", "{.items[*].spec['revisions','variables','memory']}", "functionsettings")
	u.awaitOutput("built-v1 failing-v1 inline-v2", `{.items[*].metadata.annotations.tenon\.dev/version}`, "functions")
	equal(t, "a change of the objects", checkPreserved("objects", all.specs(), all.objects), nil)
	hasFields(t, u.api("GET", "/functions/inline/revisions/2", nil).object(t, 200), object{"memory": "128Mi", "timeout": 17})
	hasFields(t, u.api("GET", "/functions/built/revisions/2", nil).object(t, 200), object{"build_failed": true})
	all.suspended.awaitPhase(tenant.Suspended)
	all.older.await("/large", 200, "300000")
	testenv.Eventually(t, func() error { return u.public("/greet").is(200, "hello hush") })
	u.public("/built").want(t, 401)
	u.fn("/built").want(t, 200, all.builtAnswer)
	u.as(all.key).api("GET", "/timetriggers/leap", nil).want(t, 200, "0 0 29 2 *")
	u.as(all.revokedKey).api("GET", "/functions", nil).want(t, 401)
	u.api("POST", "/functions/inline/rollback", nil).want(t, 200)
	u.fn("/greet").want(t, 200, "first")
	u.api("POST", "/functions/inline/rollback", object{"revision": 2}).want(t, 200)
	u.fn("/greet").want(t, 200, "hello hush")
}

func (all *fixture) answer(path string) (body any) {
	all.owner.api("GET", path, nil).decode(all.owner.t, &body)
	return body
}

func (all *fixture) calls() (sum int64) {
	var report struct{ Rows []struct{ Calls int64 } }
	all.owner.api("GET", "/usage?from=1d", nil).decode(all.owner.t, &report)
	for _, row := range report.Rows {
		sum += row.Calls
	}
	return sum
}

// specs returns what the owner and one team have in the Kubernetes API, by namespace, kind and name, without status.
func (all *fixture) specs() map[string]any {
	t := all.owner.t
	found := map[string]any{}
	seenKinds := map[string]bool{}
	kinds := []string{
		"secrets", "configmaps", "environments", "packages", "functions", "httptriggers", "timetriggers",
		"messagequeuetriggers", "kuberneteswatchtriggers", "canaryconfigs", "functionsettings", "apikeys",
	}
	for _, namespace := range []string{all.owner.name, all.older.name} {
		var list struct{ Items []object }
		listed := all.owner.srv.kubectl(t, "get", "-n", namespace, "-o", "json", strings.Join(kinds, ","))
		testenv.Must(t, json.Unmarshal([]byte(listed), &list))
		for _, item := range list.Items {
			name := fmt.Sprintf("%s/%s/%s", namespace, item["kind"], item["metadata"].(object)["name"])
			if item["kind"] == "FunctionSettings" { // the migration moves these into versions
				for _, field := range []string{"revisions", "variables", "memory"} {
					delete(item["spec"].(object), field)
				}
			}
			found[name] = object{"spec": item["spec"], "data": item["data"]}
			seenKinds[item["kind"].(string)] = true
		}
	}
	equal(t, "kinds with an object", len(seenKinds), len(kinds))
	return found
}

// checkPreserved returns an error for the first part of before that differs in after. An object may have gained fields.
func checkPreserved(path string, after, before any) error {
	switch before := before.(type) {
	case object:
		fields, _ := after.(object)
		for name, value := range before {
			if err := checkPreserved(path+"."+name, fields[name], value); err != nil {
				return err
			}
		}
		return nil
	case []any:
		items, _ := after.([]any)
		if len(items) != len(before) {
			return fmt.Errorf("%s has %d items, and had %d", path, len(items), len(before))
		}
		for i, value := range before {
			if err := checkPreserved(fmt.Sprint(path, ".", i), items[i], value); err != nil {
				return err
			}
		}
		return nil
	}
	if !reflect.DeepEqual(after, before) {
		return fmt.Errorf("%s is %v, and was %v", path, after, before)
	}
	return nil
}
