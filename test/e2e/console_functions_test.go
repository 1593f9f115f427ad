package e2e

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/test/testenv"
)

// mirrorJS answers with what it was sent, and with its variables.
const mirrorJS = `module.exports = async ({ request: r }) => {
	if (r.query.exit) process.exit(3);
	if (r.query.hang) await new Promise(() => {});
	if (r.query.binary) return { status: 200, body: Buffer.from([255, 0, 1]) };
	return { status: Number(r.query.status || 200), headers: { "X-Own": "yes" },
		body: { method: r.method, url: r.url, headers: r.headers, body: r.body,
			MODE: process.env.MODE ?? null, TOKEN: process.env.TOKEN ?? null } };
};`

func TestConsoleLifeOfAFunction(t *testing.T) {
	t.Parallel()
	u := shared(t).user(t)
	for _, kind := range []string{"functions", "environments", "packages", "httptriggers", "timetriggers"} {
		equal(t, kind, u.api("GET", "/"+kind, nil).want(t, 200).body, "[]\n")
	}
	route := u.prefix + "/hello"
	hasFields(t, u.addFunction("hello", "python", pythonSays("v1")), object{
		"name": "hello", "package": "hello-pkg", "httptrigger": "hello-route", "route": route, "expires_at": nil, "live": true,
	})
	invoked := u.api("POST", "/functions/hello/invoke", "{}").object(t, 200)
	hasFields(t, invoked, object{"status": 200, "response_raw": "v1"})
	equal(t, "latency_ms is above 0", invoked["latency_ms"].(float64) > 0, true)
	equal(t, "objects", u.storedObjects(),
		"Environment/python-env Function/hello FunctionSettings/hello HTTPTrigger/hello-route Package/hello-pkg")

	got := u.function("hello")
	hasFields(t, got, object{
		"name": "hello", "namespace": u.name, "environment": "python-env", "package": "hello-pkg", "entrypoint": "main.main", "timeout": 60,
		"code": pythonSays("v1"), "source_type": "code", "archive_filename": "", "route": route, "methods": []string{"GET"},
		"raw.kind": "Function", "raw.metadata.name": "hello",
		"raw.spec.package.packageref.name": "hello-pkg", "build.status": "none", "public": false,
	})
	for _, field := range []string{"created_at", "updated_at"} {
		at, err := time.Parse(time.RFC3339, got[field].(string))
		equal(t, field+" is now", err == nil && time.Since(at).Abs() < 5*time.Minute, true)
	}
	for kind, name := range map[string]string{
		"functions": "hello", "environments": "python-env", "packages": "hello-pkg", "httptriggers": "hello-route",
	} {
		items := u.api("GET", "/"+kind, nil).objects(t)
		equal(t, "the number of "+kind, len(items), 1)
		hasFields(t, items[0], object{"apiVersion": "fission.io/v1", "metadata.name": name})
	}

	u.fn("/hello").want(t, 200, "v1")
	u.fn(route).want(t, 200, "v1")
	u.public("/hello").want(t, 401, "private")
	u.get(route).want(t, 401)
	u.api("PATCH", "/functions/hello", object{"public": true}).want(t, 200)
	u.public("/hello").want(t, 200, "v1")

	updated := u.api("PUT", "/functions/hello/code", object{"code": pythonSays("v2"), "timeout": 30}).object(t, 200)
	hasFields(t, updated, object{"updated": true, "live": true})
	pkg := updated["package"].(string)
	equal(t, "the new package "+pkg, strings.HasPrefix(pkg, "hello-pkg-") && len(pkg) == len("hello-pkg-")+6, true)
	u.public("/hello").want(t, 200, "v2")
	hasFields(t, u.function("hello"), object{"package": pkg, "timeout": 30, "code": pythonSays("v2"), "revision": 2})
	hasFields(t, u.api("PUT", "/functions/hello/timeout", object{"timeout": 5}).object(t, 200), object{"updated": true, "timeout": 5})
	u.api("PATCH", "/functions/hello", object{"public": false}).want(t, 200)
	u.public("/hello").want(t, 401)

	u.api("POST", "/timetriggers", object{"name": "nightly", "functionName": "hello", "cron": "0 1 * * *"}).want(t, 201)
	u.create(u.trigger("by-kubectl", "hello", fissionv1.HTTPTriggerSpec{RelativeURL: "/other"}))
	hasFields(t, u.api("DELETE", "/functions/hello", nil).object(t, 200), object{"deleted": true, "name": "hello", "package": pkg})
	equal(t, "what is left", u.storedObjects(), "Environment/python-env")
	u.api("DELETE", "/functions/hello", nil).refused(t, 404)
	u.fn("/hello").refused(t, 404)
	u.public("/hello").want(t, 404)
}

func TestConsoleRefusesWhatIsInvalid(t *testing.T) {
	t.Parallel()
	u := sharedPlain(t).user(t)
	for field, values := range map[string][]any{
		"name":       {nil, "", "Upper", "-a", "a-", "a_b", "a.b", "../x", strings.Repeat("a", 58), 7},
		"language":   {nil, "", "cobol"},
		"code":       {nil, "", " \n", strings.Repeat("#", 1<<20+1), strings.Repeat("#", 8<<20)},
		"ttl":        {"0d", "-1h", "99z", "abc", "1.5h", "10", "99999999999d", 5},
		"timeout":    {-1, 1 << 31, "60", 1.5},
		"methods":    {[]string{"FETCH"}, "GET"},
		"route":      {"/a b", "/../x", "/a//b", "/{", "/a?b=c", "/" + strings.Repeat("a", 1100)},
		"entrypoint": {"a\nb"},
		"memory":     {"1", "1Mi", "999Gi", "lots"},
		"env":        {object{"A": 1}},
	} {
		for _, value := range values {
			fields := object{"name": "f", "language": "python", "code": pythonSays("x"), field: value}
			if a := u.api("POST", "/functions", fields); a.is(400) != nil {
				t.Errorf("%s = %.40s: got %d %.200q", field, asJSON(value), a.status, a.body)
			}
		}
	}
	for _, body := range []string{"{", "[]", "null", ""} {
		u.api("POST", "/functions", body).refused(t, 400)
	}
	zip := testenv.Zip(t, files{"main.py": pythonSays("x")})
	u.upload("POST", "/functions", nil, "name", "f", "language", "python").refused(t, 400, "archive")
	u.upload("POST", "/functions", zip, "name", "f").refused(t, 400, "language")
	u.upload("POST", "/functions", zip, "name", "f", "environment", "none").refused(t, 400, "no environment")
	u.upload("POST", "/functions", zip, "name", "f", "language", "python", "timeout", "soon").refused(t, 400, "timeout")
	u.upload("POST", "/functions", []byte("print(1)"), "name", "f", "language", "python").refused(t, 400, "not a zip")
	u.upload("POST", "/functions", zip[:len(zip)/2], "name", "f", "language", "python").refused(t, 400, "cut short")
	u.upload("POST", "/functions", testenv.Zip(t, files{"../main.py": "x"}), "name", "f", "language", "python").refused(t, 400, "outside")
	u.upload("POST", "/functions", make([]byte, 50<<20+1), "name", "f", "language", "python").refused(t, 413, "50 MiB")
	equal(t, "what refusals have left", u.storedObjects(), "")

	longest := strings.Repeat("a", 57)
	u.addFunction(longest, "python", pythonSays("x"), object{"route": "taken/{id}", "unknown": "is ignored"})
	equal(t, "a cut name's length",
		len(u.api("PUT", "/functions/"+longest+"/code", object{"code": pythonSays("y")}).object(t, 200)["package"].(string)), 63)
	before := u.storedObjects()
	u.api("POST", "/functions", object{"name": longest, "language": "nodejs", "code": says("x")}).refused(t, 409, "already exists")
	u.api("POST", "/functions", object{
		"name": "f", "language": "nodejs", "code": says("x"), "route": "/taken/{name}",
	}).refused(t, 409, "route")
	u.api("PUT", "/functions/"+longest+"/code", object{"code": "  "}).refused(t, 400, "blank")
	u.api("PUT", "/functions/"+longest+"/code", object{"code": strings.Repeat("#", 1<<20+1)}).refused(t, 413, "1 MiB")
	u.api("PUT", "/functions/"+longest+"/code", object{"code": pythonSays("z"), "timeout": -5}).refused(t, 400, "timeout")
	u.api("PUT", "/functions/"+longest+"/archive", object{}).refused(t, 400, "archive")
	equal(t, "objects", u.storedObjects(), before)
	hasFields(t, u.function(longest), object{"code": pythonSays("y")})

	t.Run("a create that fails half-way", func(t *testing.T) {
		u := u.in(t)
		theirs := u.objects(function{name: "half-pkg", code: says("x")})[1]
		u.create(theirs)
		before := u.storedObjects()
		u.api("POST", "/functions", object{"name": "half", "language": "ruby", "code": "x"}).refused(t, 409, "half-pkg")
		equal(t, "objects", u.storedObjects(), before)
	})

	equal(t, "Allow", u.api("PUT", "/functions", nil).refused(t, 405).header.Get("Allow"), "GET, POST")
	equal(t, "Allow", u.api("GET", "/functions/f/invoke", nil).refused(t, 405).header.Get("Allow"), "POST")
	u.api("GET", "/nothing", nil).refused(t, 404)
	u.api("GET", "/functions/Not%20A%2FName", nil).refused(t, 404)
}

func TestConsoleCalls(t *testing.T) {
	t.Parallel()
	u := sharedPlain(t).user(t)
	hasFields(t, u.addFunction("m", "nodejs", mirrorJS, object{"route": "/api/*", "methods": []string{"get", "PUT"}, "timeout": 2}),
		object{"route": u.prefix + "/api/*", "methods": []string{"GET", "PUT"}})

	a := u.send("PUT", "/fn/api/a%2Fb?status=418", object{"n": 1}, "X-Extra", "kept",
		"Authorization", "Basic its-own", "X-Fission-Timer-Name", "forged")
	hasFields(t, a.object(t, 418), object{
		"method":                "PUT",
		"url":                   "/a%2Fb?status=418",
		"body.n":                1,
		"headers.x-extra":       "kept",
		"headers.authorization": "Basic its-own",
	})
	equal(t, "X-Own", a.header.Get("X-Own"), "yes")
	omits(t, a.body, u.token, "forged", "x-tenon")
	omits(t, u.as("").send("GET", "/fn/api", nil, "Authorization", "Bearer "+u.token).want(t, 200).body, u.token)
	u.as("").fn("/api").refused(t, 401)
	equal(t, "Allow", u.send("POST", "/fn/api", nil).refused(t, 405).header.Get("Allow"), "GET, PUT")
	u.fn("/fission-function/"+u.name+"/m").refused(t, 404)

	invoked := u.api("POST", "/functions/m/invoke?status=404", object{"n": 2}, "Authorization", "Bearer "+u.token).object(t, 200)
	hasFields(t, invoked, object{"status": 404, "headers.X-Own": []string{"yes"}})
	contains(t, invoked["response_raw"].(string), `"method":"POST"`, `"n":2`)
	omits(t, invoked["response_raw"].(string), u.token)
	invoked = u.api("POST", "/functions/m/invoke", nil, "X-Invoke-Method", "DELETE", "X-Invoke-Path", "/users/1?a=b").object(t, 200)
	contains(t, invoked["response_raw"].(string), `"method":"DELETE"`, `"url":"/users/1?a=b"`)
	hasFields(t, u.api("POST", "/functions/m/invoke?binary=1", nil).object(t, 200), object{"response_base64": []byte{255, 0, 1}})

	u.api("POST", "/functions/m/invoke?exit=1", nil).refused(t, 502, "status 3")
	u.api("POST", "/functions/m/invoke?hang=1", nil).refused(t, 502, "timeout of 2s")
	u.fn("/api?exit=1").refused(t, 502)
	u.addFunction("broken", "nodejs", "\n\nfunction (", object{"public": true, "no_check": true})
	u.api("POST", "/functions/broken/invoke", nil).refused(t, 502, "main.js:3")
	omits(t, u.public("/broken").want(t, 500, "request id").body, "main.js")
}

func TestConsoleArchivesAndRevisions(t *testing.T) {
	t.Parallel()
	u := sharedPlain(t).user(t)
	version := func(n int) []byte {
		return testenv.Zip(t, files{
			"app/index.js": `exports.run = require("./lib.js");`, "app/lib.js": says(fmt.Sprint("zip ", n)), "__MACOSX/._app": "",
		})
	}
	created := u.upload("POST", "/functions", version(1), "name", "z", "environment", "nodejs-env",
		"entrypoint", "index.run", "methods", "GET, POST", "timeout", "9", "ttl", "", "route", "")
	hasFields(t, created.object(t, 201), object{
		"name":        "z",
		"namespace":   u.name,
		"environment": "nodejs-env",
		"source_type": "archive",
		"package":     "z-pkg",
		"httptrigger": "z-route",
		"route":       u.prefix + "/z",
		"expires_at":  nil,
	})
	u.fn("/z").want(t, 200, "zip 1")
	hasFields(t, u.function("z"), object{
		"source_type": "archive", "archive_filename": "code.zip", "code": "", "timeout": 9, "methods": []string{"GET", "POST"},
	})
	first := u.archiveOf("z-pkg")
	first().want(t, 200)
	u.api("POST", "/functions/z/rollback", nil).refused(t, 400, "no earlier revision")

	hasFields(t, u.upload("PUT", "/functions/z/archive", version(2)).object(t, 200), object{"updated": true, "revision": 2})
	u.fn("/z").want(t, 200, "zip 2")
	large := says("large") + "//" + strings.Repeat("x", 1<<20-100)
	u.api("PUT", "/functions/z/code", object{"code": large, "entrypoint": "main"}).want(t, 200)
	u.fn("/z").want(t, 200, "large")
	equal(t, "large code comes back", u.function("z")["code"] == large, true)

	hasFields(t, u.api("POST", "/functions/z/rollback", object{"revision": 1}).object(t, 200),
		object{"revision": 1, "package": "z-pkg", "entrypoint": "index.run", "source_type": "archive"})
	u.fn("/z").want(t, 200, "zip 1")
	u.api("POST", "/functions/z/rollback", nil).refused(t, 400, "no earlier revision")
	u.api("POST", "/functions/z/rollback", object{"revision": 3}).want(t, 200)
	u.fn("/z").want(t, 200, "large")
	u.api("POST", "/functions/z/rollback", object{"revision": 99}).refused(t, 404)
	revisions := u.api("GET", "/functions/z/revisions", nil).objects(t)
	equal(t, "revisions", len(revisions), 3)
	hasFields(t, revisions[0], object{"revision": 3, "current": true, "stages": []string{"production"}})
	hasFields(t, revisions[2], object{"revision": 1, "current": false, "source_type": "archive"})

	// Make more updates than the quota of packages allows, and more than the number of revisions that are kept.
	u.addFunction("other", "nodejs", says("other"))
	for n := range 42 {
		u.api("PUT", "/functions/z/code", object{"code": says(strconv.Itoa(n)), "no_check": true}).want(t, 200)
	}
	equal(t, "packages", strings.Count(u.storedObjects(), "Package/"), 2)
	testenv.Eventually(t, func() error {
		return same("revisions", len(u.api("GET", "/functions/z/revisions", nil).objects(t)), 10)
	})
	hasFields(t, u.api("GET", "/functions/z/revisions/44", nil).object(t, 200), object{"code": says("40")})
	u.api("GET", "/functions/z/revisions/1", nil).refused(t, 404)
	testenv.Eventually(t, func() error { return first().is(404) })

	last := u.archiveOf(u.upload("PUT", "/functions/z/archive", version(3), "entrypoint", "index.run").object(t, 200)["package"].(string))
	last().want(t, 200)
	u.api("DELETE", "/functions/z", nil).want(t, 200)
	testenv.Eventually(t, func() error { return last().is(404) })
}

// archiveOf returns a function that asks storage, as the operator, whether a Package's archive exists.
func (u *user) archiveOf(name string) func() answer {
	u.t.Helper()
	pkg := &fissionv1.Package{ObjectMeta: u.meta(name)}
	testenv.Must(u.t, u.read(pkg))
	_, id, _ := strings.Cut(pkg.Spec.Deployment.URL, "?")
	return func() answer {
		return fetch(u.t.Context(), "HEAD", u.srv.env["FISSION_STORAGESVC_URL"]+"/v1/archive?"+id, nil)
	}
}

func TestConsoleUpdatesUnderLoad(t *testing.T) {
	t.Parallel()
	u := shared(t).user(t)
	u.addFunction("f", "nodejs", says("0"), object{"public": true})
	var acknowledged atomic.Int64
	load := startLoad(t, 4, func() answer {
		least := acknowledged.Load()
		a := u.public("/f")
		if version, _ := strconv.ParseInt(a.body, 10, 64); a.status == 200 && version < least {
			return answer{body: fmt.Sprintf("version %d after %d was acknowledged", version, least)}
		}
		return a
	})
	for version := range int64(3) {
		hasFields(t, u.api("PUT", "/functions/f/code", object{"code": says(fmt.Sprint(version + 1))}).object(t, 200), object{"live": true})
		acknowledged.Store(version + 1)
		load.awaitMore(t, 10)
	}
	equal(t, "versions that answered", len(countBodies(t, load.stop(t))), 4)
}

func TestConsoleRaces(t *testing.T) {
	t.Parallel()
	s := shared(t)
	u := s.client(t, unique("racer"))
	var n atomic.Int64
	create := func(name, route string) answer {
		return u.api("POST", "/functions", object{"name": name, "language": "nodejs", "code": says(name), "route": route, "no_check": true})
	}
	equal(t, "first requests, for one name", countStatuses(concurrently(8, func() answer { return create("one", "") })), "[201:1 409:7]")
	u = s.signIn(t, u.token)
	one := "Environment/nodejs-env Function/one FunctionSettings/one HTTPTrigger/one-route Package/one-pkg"
	equal(t, "objects", u.storedObjects(), one)

	// One console takes them in turn. Of those that race in two consoles, an earlier one gives way to a later one.
	updates := countStatuses(concurrently(6, func() answer {
		return u.api("PUT", "/functions/one/code", object{"code": says(fmt.Sprint("v", n.Add(1)))})
	}))
	if !regexp.MustCompile(`^\[200:\d( 409:\d)?\]$`).MatchString(updates) || len(s.admins(t)) == 1 && updates != "[200:6]" {
		t.Errorf("the updates got %s", updates)
	}
	equal(t, "packages", strings.Count(u.storedObjects(), "Package/"), 1)
	equal(t, "the code that runs", says(u.fn("/one").want(t, 200).body), u.function("one")["code"].(string))
	equal(t, "deletes", countStatuses(concurrently(6, func() answer { return u.api("DELETE", "/functions/one", nil) })), "[200:1 404:5]")
	equal(t, "objects", u.storedObjects(), "Environment/nodejs-env")

	equal(t, "creates for one route", countStatuses(concurrently(6, func() answer {
		return create(fmt.Sprint("r", n.Add(1)), "/same")
	})), "[201:1 409:5]")
	equal(t, "objects", len(strings.Fields(u.storedObjects())), 5)

	for i := range 19 {
		create(fmt.Sprint("q", i), "").want(t, 201)
	}
	create("too-many", "").refused(t, 403, "functions", "20 of 20")
}

func TestConsoleSettingsAndSecrets(t *testing.T) {
	t.Parallel()
	u := sharedPlain(t).user(t)
	u.api("POST", "/functions",
		object{"name": "a", "language": "nodejs", "code": mirrorJS, "secrets": []string{"TOKEN"}}).refused(t, 400, "no secret")
	hasFields(t, u.api("PUT", "/secrets/TOKEN", object{"value": "hush-1"}).object(t, 200), object{"created": true})
	u.addFunction("a", "nodejs", mirrorJS, object{"env": object{"MODE": "$(a)"}, "secrets": []string{"TOKEN"}})
	u.addFunction("b", "nodejs", mirrorJS, object{"env": object{"TOKEN": "its own", "MODE": "b"}})
	hasFields(t, u.fn("/a").object(t, 200), object{"MODE": "$(a)", "TOKEN": "hush-1"})
	hasFields(t, u.fn("/b").object(t, 200), object{"MODE": "b", "TOKEN": "its own"})

	changes := object{"env": object{"MODE": nil}, "methods": []string{"POST"}, "route": "/moved", "memory": "100Mi"}
	hasFields(t, u.api("PATCH", "/functions/b", changes).object(t, 200),
		object{"env": object{"TOKEN": "its own"}, "route": u.prefix + "/moved", "memory": "100Mi"})
	u.fn("/b").refused(t, 404)
	hasFields(t, u.send("POST", "/fn/moved", nil).object(t, 200), object{"MODE": nil, "TOKEN": "its own"})
	u.api("PATCH", "/functions/b", object{"route": "/a", "methods": []string{"GET"}}).refused(t, 409)
	u.api("PUT", "/functions/b/code", object{
		"code": `module.exports = () => { for (const all = []; ; ) all.push(Buffer.alloc(1 << 20, 1)); };`,
	}).want(t, 200)
	u.api("POST", "/functions/b/invoke", nil).refused(t, 502, "100 MiB")

	hasFields(t, u.api("PUT", "/secrets/TOKEN", object{"value": "hush-2"}).object(t, 200), object{"created": false})
	testenv.Eventually(t, func() error { return differs(u.fn("/a").object(t, 200), object{"TOKEN": "hush-2"}) })
	equal(t, "the list", u.api("GET", "/secrets", nil).want(t, 200).body, `[{"name":"TOKEN","functions":["a"]}]`+"\n")
	for _, path := range []string{"/functions/a", "/functions", "/overview"} {
		omits(t, u.api("GET", path, nil).want(t, 200).body, "hush-", base64.StdEncoding.EncodeToString([]byte("hush-2")))
	}
	u.api("GET", "/secrets/TOKEN", nil).refused(t, 405)
	u.api("PUT", "/secrets/no-dash", object{"value": "x"}).refused(t, 400)
	u.api("PUT", "/secrets/LARGE", object{"value": strings.Repeat(rand.Text(), 2000)}).refused(t, 400, "32 KiB")
	u.api("DELETE", "/secrets/TOKEN", nil).refused(t, 409, "in use")
	u.api("PATCH", "/functions/a", object{"secrets": []string{}}).want(t, 200)
	hasFields(t, u.fn("/a").object(t, 200), object{"MODE": "$(a)", "TOKEN": nil})
	u.api("DELETE", "/secrets/TOKEN", nil).want(t, 200)
	u.api("DELETE", "/secrets/TOKEN", nil).refused(t, 404)
}

func TestConsoleBesideKubectl(t *testing.T) {
	t.Parallel()
	u := sharedPlain(t).user(t)
	u.deploy(function{name: "k", code: says("by kubectl")})
	hasFields(t, u.function("k"), object{"code": says("by kubectl"), "language": "nodejs", "route": "/k/*", "public": true, "revision": 0})
	u.fn("/k").want(t, 200, "by kubectl")
	u.api("PUT", "/functions/k/code", object{"code": says("by the console")}).want(t, 200)
	u.get("/k").want(t, 200, "by the console")
	contains(t, u.storedObjects(), "Package/k ")
	fn := &fissionv1.Function{ObjectMeta: u.meta("k")}
	testenv.Must(t, u.read(fn))
	equal(t, "the labels that it has gained", len(fn.Labels), 0)
	equal(t, "its version", fn.Annotations[tenonv1.VersionAnnotation], "k-v2")
	u.api("POST", "/functions/k/rollback", nil).want(t, 200)
	u.get("/k").want(t, 200, "by kubectl")

	// After kubectl deletes a function, its leftover objects neither block the name nor pass to the next function.
	u.addFunction("c", "nodejs", mirrorJS, object{"public": true, "env": object{"MODE": "old"}})
	u.delete(&fissionv1.Function{ObjectMeta: u.meta("c")})
	u.addFunction("c", "nodejs", mirrorJS)
	hasFields(t, u.fn("/c").object(t, 200), object{"MODE": nil})
	u.public("/c").want(t, 401)

	u.delete(&tenonv1.FunctionSettings{ObjectMeta: u.meta("c")})
	u.awaitFunction("c", "SettingsNotFound")
	u.public("/c").want(t, 401)
}

func TestConsoleBuildsGo(t *testing.T) {
	t.Parallel()
	u := sharedPlain(t).user(t)
	program := func(body string) string {
		return "package main\n\nimport \"net/http\"\n\nfunc Handler(w http.ResponseWriter, r *http.Request) {\n\t" + body + "\n}\n"
	}
	broken, good := program(`w.Write(missing)`), program(`w.Write([]byte("first"))`)
	place := object{"file": "main.go", "line": 6}
	failure := u.api("POST", "/functions", object{"name": "g", "language": "go", "code": broken}).object(t, 422)
	hasFields(t, failure, place)
	contains(t, failure["error"].(string), "the build failed", "main.go:6", "undefined: missing")
	failed := u.function("g")
	hasFields(t, failed, object{"build.status": "failed", "state": "build-failed", "message": failure["error"], "code": broken})
	contains(t, failed["build"].(object)["log"].(string), "main.go:6", "undefined: missing")

	// A client that does not wait follows the build, and then sends its request again.
	building := u.api("PUT", "/functions/g/code", object{"code": good}, "Prefer", "wait=0").object(t, 202)
	testenv.Eventually(t, func() error {
		return u.api("GET", "/functions/g/builds/"+building["package"].(string), nil).is(200, `"status":"succeeded"`)
	})
	hasFields(t, u.function("g"), object{"state": "build-failed"})
	hasFields(t, u.api("PUT", "/functions/g/code", object{"code": good}, "Prefer", "wait=0").object(t, 200),
		object{"state": "ready", "revision": 2, "package": building["package"]})
	u.fn("/g").want(t, 200, "first")
	hasFields(t, u.function("g"), object{"build.status": "succeeded", "state": "ready", "code": good})
	equal(t, "packages", strings.Count(u.storedObjects(), "Package/"), 1)
	u.api("POST", "/functions/g/rollback", object{"revision": 1}).refused(t, 400, "did not build")
}

func TestConsoleLoadsCodeBeforeItGetsACall(t *testing.T) {
	t.Parallel()
	u := sharedPlain(t).user(t)
	app := func(source string) []byte { return testenv.Zip(t, files{"app.py": source}) }
	failure := u.upload("POST", "/functions", app("\ndef main(:\n"), "name", "f", "language", "auto", "env", `{"A":"1"}`).object(t, 422)
	hasFields(t, failure, object{"file": "app.py", "line": 2})
	contains(t, failure["error"].(string), "app.py:2", "SyntaxError")
	hasFields(t, u.function("f"), object{"state": "failed", "message": failure["error"], "env.A": "1", "entrypoint": "app.main"})

	good := "import os\nA = os.environ['A']\ndef main(event, context): return A\n"
	hasFields(t, u.upload("PUT", "/functions/f/archive", app(good)).object(t, 200), object{"state": "ready", "revision": 2})
	hasFields(t, u.api("POST", "/functions/f/invoke", nil).object(t, 200), object{"response_raw": "1", "cold": false})
	hasFields(t, u.upload("PUT", "/functions/f/archive", app(good)).object(t, 200), object{"unchanged": true, "revision": 2})

	before := u.storedObjects()
	u.upload("PUT", "/functions/f/archive", app("import absent\n"), "public", "true").want(t, 422, "absent", `"line":1`)
	u.upload("PUT", "/functions/f/archive", app("x = 1\n")).want(t, 422, "app.py")
	u.api("PATCH", "/functions/f", object{"env": object{"A": nil}}).want(t, 422, "KeyError", `"line":2`)
	equal(t, "objects", u.storedObjects(), before)
	equal(t, "revisions", len(u.api("GET", "/functions/f/revisions", nil).objects(t)), 2)
	u.fn("/f").want(t, 200, "1")
	u.public("/f").want(t, 401)

	u.api("PATCH", "/functions/f", object{"env": object{"A": "bad"}}).want(t, 200, `"revision":3`)
	u.fn("/f").want(t, 200, "bad")
	u.api("POST", "/functions/f/rollback", nil).want(t, 200, `"revision":2`)
	u.fn("/f").want(t, 200, "1")

	u.delete(&fissionv1.Package{ObjectMeta: u.meta(u.function("f")["package"].(string))})
	u.fn("/f").want(t, 200, "1")
	testenv.Eventually(t, func() error { return same("objects", u.storedObjects(), before) })
}

func TestConsoleLeavesNoInstance(t *testing.T) {
	t.Parallel()
	s := alonePlain(t)
	u := s.user(t)
	u.addFunction("f", "nodejs", says("x"))
	u.fn("/f").want(t, 200)
	s.awaitMetric(t, "tenon_instances", 2) // the function's, and the pool's
	u.api("DELETE", "/functions/f", nil).want(t, 200)
	testenv.Eventually(t, func() error { return same("processes or pods", s.running(t), 0) })
}
