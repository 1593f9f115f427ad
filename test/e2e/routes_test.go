package e2e

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

type triggerSpec = fissionv1.HTTPTriggerSpec

// echoed is what echo.js answers.
type echoed struct {
	Method, URL string
	Headers     map[string]string
}

func (a answer) echo(t *testing.T) (e echoed) {
	t.Helper()
	a.decode(t, &e)
	return e
}

// The router's unit tests have every form. This one follows an escaped path through a real listener to a function.
func TestATriggersPathReachesItsFunctionAsSent(t *testing.T) {
	t.Parallel()
	ns := sharedPlain(t).tenant(t)
	ns.deploy(function{name: "f", code: testdata(t, "echo.js")})
	ns.route("files", "f", triggerSpec{Prefix: "/v{version}/files"}, "Routed")

	const path = "/v1%2F2/files/x%2Fy?t=1&t=2;3"
	e := ns.get(path).echo(t)
	equal(t, "the URL", e.URL, "/x%2Fy?t=1&t=2;3")
	equal(t, "the parameter", e.Headers["x-fission-params-version"], "1/2")
	equal(t, "X-Fission-Full-Url", e.Headers["x-fission-full-url"], path)
	ns.get("/"+strings.Repeat("x", 9000)).want(t, 414)
}

func TestTriggersThatCannotServeSayWhy(t *testing.T) {
	t.Parallel()
	ns := sharedPlain(t).tenant(t)
	ns.deploy(function{name: "f", code: says("hi")})
	path := "/" + unique("twice")
	ns.route("first", "f", triggerSpec{RelativeURL: path}, "Routed")
	for i, tt := range []struct {
		function     string
		spec         triggerSpec
		reason, text string
	}{
		{"f", triggerSpec{RelativeURL: "/{id:[}"}, "Invalid", "missing closing ]"},
		{"f", triggerSpec{RelativeURL: "/}{"}, "Invalid", "unbalanced"},
		{"f", triggerSpec{RelativeURL: "/search?q=1"}, "Invalid", "no ? or #"},
		{"f", triggerSpec{}, "Invalid", "add relativeurl or prefix"},
		{"absent", triggerSpec{RelativeURL: "/absent"}, "FunctionNotFound", `"absent"`},
		{"f", triggerSpec{RelativeURL: "/router-healthz"}, "Reserved", "Tenon's own"},
		{"f", triggerSpec{Prefix: "/fission-function/x"}, "Reserved", "Tenon's own"},
		{"f", triggerSpec{RelativeURL: "/x", Host: "other.localhost"}, "Reserved", ns.host()},
		{"f", triggerSpec{RelativeURL: "/0123456789ab/x"}, "Reserved", "12 hex digits"},
		{"f", triggerSpec{RelativeURL: path}, "Duplicate", `"first"`},
	} {
		ns.route(fmt.Sprint("r", i), tt.function, tt.spec, tt.reason)
		ns.awaitEvent(tt.reason, tt.text)
	}
	ns.get("/f").want(t, 200, "hi")
	ns.get("/absent").want(t, 404)
}

func TestWeights(t *testing.T) {
	t.Parallel()
	ns := sharedPlain(t).tenant(t)
	for _, name := range []string{"heavy", "light", "off"} {
		ns.deploy(function{name: name, code: says(name)})
	}
	path := "/" + unique("split")
	weights := fissionv1.FunctionReference{
		Type: fissionv1.ReferenceByWeights, FunctionWeights: map[string]int64{"heavy": 3, "light": 1, "off": 0},
	}
	ns.route("split", "", triggerSpec{RelativeURL: path, FunctionReference: weights}, "Routed")
	counts := map[string]int{}
	for range 400 {
		counts[ns.get(path).want(t, 200).body]++
	}
	if counts["light"] < 45 || counts["light"] > 155 || counts["off"] > 0 { // six standard deviations
		t.Errorf("400 calls at 3:1:0 went %v", counts)
	}
	ns.delete(&fissionv1.Function{ObjectMeta: ns.meta("off")})
	ns.await(path, 404)
}

func TestHeaders(t *testing.T) {
	t.Parallel()
	ns := shared(t).tenant(t)
	ns.deploy(function{name: "echo", code: testdata(t, "echo.js")})
	host := unique("shop") + ".example"
	ns.route("shop", "echo", triggerSpec{Host: host, Prefix: "/shop"}, "Routed")
	ns.awaitRouters("/shop")
	fn := &fissionv1.Function{ObjectMeta: ns.meta("echo")}
	testenv.Must(t, ns.read(fn))

	const trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	got := ns.get("/shop", "Host", host, "Authorization", "Bearer mine", "Traceparent", trace, "X-Forwarded-For", "203.0.113.9",
		"X-Fission-Params-Id", "forged", "X-Fission-Function-Name", "forged", "X_Fission_Timer_Name", "forged",
		"Connection", "Upgrade, X-Fission-Full-Url", "Upgrade", "h2c").echo(t).Headers
	client := "127.0.0.1"
	if onCluster { // where the node stands in for a caller from outside
		client = ns.get("/echo").echo(t).Headers["x-forwarded-for"]
	}
	for name, want := range map[string]string{
		"x-fission-function-uid": string(fn.UID), "x-fission-function-name": "echo", "x-fission-function-namespace": ns.name,
		"x-fission-full-url": "/shop", "x-forwarded-host": host, "forwarded": "host=" + host + ";",
		"x-forwarded-for": "203.0.113.9, " + client, "authorization": "Bearer mine", "upgrade": "",
	} {
		equal(t, name, got[name], want)
	}
	contains(t, got["traceparent"], trace[:36]) // this server adds a span
	equal(t, "there is a resource version", got["x-fission-function-resourceversion"] != "", true)
	omits(t, fmt.Sprint(got), "forged")

	got = ns.get("/echo", "X-Forwarded-Host", "edge.example", "X-Forwarded-Proto", "https").echo(t).Headers
	equal(t, "behind a proxy", got["x-forwarded-host"]+" "+got["x-forwarded-proto"]+" "+got["forwarded"], "edge.example https ")
	omits(t, ns.get("/echo", "Authorization", "Bearer "+ns.srv.admin.Token, "X-Auth-Token", ns.token()).want(t, 200).body, "tenon_")
}

func TestTwoTenantsWantOneRoute(t *testing.T) {
	t.Parallel()
	s := alonePlain(t)
	// The later claim is made by the older tenant, with the older trigger and the earlier name.
	early, late := s.namespace(t, "z", tenant.Label, "true"), s.namespace(t, "a", tenant.Label, "true")
	late.deploy(function{name: "other", code: says("late")})
	early.deploy(function{name: "hello", code: says("early")})
	late.patch(&fissionv1.HTTPTrigger{ObjectMeta: late.meta("other")}, `{"spec":{"prefix":"/hello"}}`)
	late.awaitTrigger("other", "RouteTaken")
	late.awaitEvent("RouteTaken", "http://a.localhost"+strings.TrimSuffix(s.router[strings.LastIndex(s.router, ":"):], ":80")+"/hello")
	bare := func(path string, headers ...string) string {
		return fetch(t.Context(), "GET", s.router+path, nil, headers...).body
	}
	equal(t, "the bare path", bare("/hello"), "early")
	early.get("/hello").want(t, 200, "early")
	late.get("/hello").want(t, 200, "late")

	late.route("narrower", "other", triggerSpec{RelativeURL: "/hello/there", Host: "shop.example"}, "RouteTaken")
	equal(t, "a more specific later claim", bare("/hello/there", "Host", "shop.example"), "early")
	late.route("free", "other", triggerSpec{RelativeURL: "/hello", Method: "TRACE"}, "Routed")

	early.patch(&fissionv1.HTTPTrigger{ObjectMeta: early.meta("hello")}, `{"spec":{"keepPrefix":true}}`)
	early.awaitTrigger("hello", "Routed")
	s.crash(t)
	equal(t, "after an edit that asks for nothing new, and a restart", bare("/hello"), "early")

	early.label(tenant.Label, nil)
	late.awaitTrigger("other", "Routed")
	early.awaitPhase(tenant.Removed)
	early.label(tenant.Label, "true")
	early.awaitTrigger("hello", "RouteTaken")
	equal(t, "after the first tenant has been away", bare("/hello"), "late")
	s.crash(t)
	equal(t, "and after a restart", bare("/hello"), "late")
}

func TestOwnSpaces(t *testing.T) {
	t.Parallel()
	s := startPlain(t, "--domain", "fn.example")
	greedy := s.tenant(t)
	greedy.deploy(function{name: "f", code: says("greedy")})
	greedy.route("all", "f", triggerSpec{Prefix: "/"}, "Routed")
	console := s.namespace(t, "fission-a3f9c1b2d4e6f8a1", tenant.Label, "true", "managed-by", "fission-console")
	console.deploy(function{name: "c", code: says("console")})
	console.route("own", "c", triggerSpec{RelativeURL: "/a3f9c1b2d4e6/c"}, "Routed")
	console.route("custom", "c", triggerSpec{RelativeURL: "/shop", Host: "shop.example"}, "OwnSpaceOnly")

	for _, tt := range []struct {
		host, path string
		status     int
		body       string
	}{
		{"", "/a3f9c1b2d4e6/c", 200, "console"},
		{"", "/a3f9c1b2d4e6/none", 404, ""},
		{"", "/ffffffffffff/c", 404, ""},
		{"", "/c", 200, "greedy"},
		{"shop.example", "/shop", 200, "greedy"},
		{console.name + ".fn.example", "/c", 200, "console"},
		{console.name + ".fn.example", "/shop", 200, "console"},
		{console.name + ".fn.example", "/f", 404, ""},
		{"nobody.fn.example", "/", 404, ""},
		{"x." + greedy.name + ".fn.example", "/f", 404, ""},
		{"fn.example", "/f", 200, "greedy"},
	} {
		if err := fetch(t.Context(), "GET", s.router+tt.path, nil, "Host", tt.host).is(tt.status, tt.body); err != nil {
			t.Errorf("%s%s: %v", tt.host, tt.path, err)
		}
	}
}

func TestInternalRoutes(t *testing.T) {
	t.Parallel()
	s := alonePlain(t)
	acme := s.namespace(t, "acme", tenant.Label, "true")
	other := s.tenant(t)
	defaults := &testNamespace{t, s, "default"}
	acme.deploy(function{name: "f", code: testdata(t, "echo.js")})
	defaults.deploy(function{name: "acme", code: testdata(t, "echo.js")})
	operator := s.admin.Token
	owner := acme.token()
	call := func(base, token, path string) string {
		a := fetch(t.Context(), "PATCH", base+"/fission-function"+path, nil, "Authorization", "Bearer "+token)
		if a.status != 200 {
			return fmt.Sprint(a.status)
		}
		e := a.echo(t)
		return e.Headers["x-fission-function-namespace"] + " " + e.URL
	}
	for _, tt := range []struct{ token, path, want string }{
		{operator, "/acme/f", "acme /"},
		{operator, "/acme/f/sub/path?q=1", "acme /sub/path?q=1"},
		{operator, "/acme", "default /"},
		{operator, "/default/acme/f", "default /f"},
		{operator, "/acme/none", "404"},
		{operator, "/", "404"},
		{owner, "/acme/f", "acme /"},
		{owner, "/acme", "404"},
		{defaults.token(), "/acme/f", "default /f"},
		{other.token(), "/acme/f", "404"},
		{"", "/acme/f", "401"},
		{owner + "0", "/acme/f", "401"},
	} {
		for _, base := range []string{s.router, s.admin.URL} {
			equal(t, fmt.Sprintf("%s with %.20s", tt.path, tt.token), call(base, tt.token, tt.path), tt.want)
		}
	}

	acme.patch(acme.object(), `{"metadata":{"annotations":{%q:"2"}}}`, tenant.TokenAnnotation)
	// Each router learns of the change from its own watch, so the one that names the successor may be behind another.
	testenv.Eventually(t, func() error {
		return cmp.Or(
			same("a revoked token", call(s.router, owner, "/acme/f"), "401"),
			same("its successor", call(s.router, acme.token(), "/acme/f"), "acme /"),
		)
	})
}
