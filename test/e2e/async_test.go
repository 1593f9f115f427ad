package e2e

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

// asyncJS is a function that fails, hangs, crashes or streams as its query says. Otherwise it echoes the request.
const asyncJS = `const { createHash } = require("node:crypto");
module.exports = async ({ request, response }) => {
  const { query, headers } = request, attempt = Number(headers["x-fission-call-try"]);
  if (query.stream) response.write("begun");
  if (query.stream || attempt <= Number(query.hang)) await new Promise(() => {});
  if (attempt <= Number(query.crash)) process.exit(3);
  if (attempt <= Number(query.fail)) {
    return { status: Number(query.status ?? 500), body: "failed try " + attempt, headers: { "X-Tenon-Outcome": "unsent" } };
  }
  if (query.page) return { status: 200, body: query.page, headers: { "Content-Type": "text/html", "Set-Cookie": "a=b", Refresh: "0" } };
  if (query.size) return { status: 200, body: "0123456789".repeat(query.size / 10) };
  const body = Buffer.concat(await request.toArray());
  return { status: 200, body: { method: request.method, url: request.url, headers, sum: createHash("sha256").update(body).digest("hex") } };
};`

const prefer, respondAsync = "Prefer", "respond-async"

// asyncEcho is the request as asyncJS echoes it.
type asyncEcho struct {
	Method, URL, Sum string
	Headers          map[string]string
}

func sumOf(body []byte) string { return fmt.Sprintf("%x", sha256.Sum256(body)) }

// accepted checks that a is the 202 of a stored call, and returns the call's ID and Location.
func (a answer) accepted(t *testing.T) (id, location string) {
	t.Helper()
	receipt := a.object(t, 202)
	id = receipt["id"].(string)
	location = a.header.Get("Location")
	equal(t, "Preference-Applied", a.header.Get("Preference-Applied"), respondAsync)
	hasFields(t, receipt, object{"location": location})
	contains(t, location, id)
	return id, location
}

// awaitState polls get until the stored call has the fields of want.
func awaitState(t *testing.T, get func() answer, want object) (call object) {
	t.Helper()
	testenv.Eventually(t, func() error {
		a := get()
		call = nil
		return cmp.Or(a.is(200), json.Unmarshal([]byte(a.body), &call), differs(call, want))
	})
	return call
}

func (ns *testNamespace) awaitCall(location string, want object, headers ...string) object {
	ns.t.Helper()
	return awaitState(ns.t, func() answer { return ns.get(location, headers...) }, want)
}

func (u *user) awaitCall(id string, want object) {
	u.t.Helper()
	awaitState(u.t, func() answer { return u.api("GET", "/calls/"+id, nil) }, want)
}

func TestAStoredCallArrivesAsADirectOneWould(t *testing.T) {
	t.Parallel()
	s := shared(t)
	ns := s.tenantOnPlan(t, object{"sharedRoutes": false})
	other := s.tenant(t)
	ns.deploy(function{name: "errand", code: asyncJS})
	ns.route("orders", "errand", fissionv1.HTTPTriggerSpec{RelativeURL: "/orders/{id}", Method: "PUT"}, "Routed")
	ns.awaitRouters("/orders/1")
	own := bearer(ns.token())
	large := make([]byte, 700_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	const trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-00"

	for _, call := range []struct {
		method, path string
		body         []byte
		chunked      bool
	}{
		{"PUT", "/orders/caf%C3%A9%FF?a=1&a=%20;", []byte("\xff\x00small"), false},
		{"POST", "/errand/a%2Fb/c?d", large, false},
		{"POST", "/errand", large[:256<<10], true},
		{"GET", "/fission-function/" + ns.name + "/errand/by/name", nil, false},
	} {
		send := func(headers ...string) answer {
			var body io.Reader = bytes.NewReader(call.body)
			if call.chunked {
				body = io.MultiReader(body)
			}
			return ns.do(call.method, call.path, body, append(headers,
				"X-Auth-Token", ns.token(), "Authorization", "Basic theirs",
				"Cookie", "tenon_session=ours; cart=1", "Content-Type", "application/x-test", "X-Latin", "caf\xe9",
				"X-Fission-Call-Id", "forged", "X-Forwarded-For", "203.0.113.9", "Forwarded", "for=203.0.113.9", "Traceparent", trace)...)
		}
		var direct, stored asyncEcho
		send(prefer, "return=minimal").decode(t, &direct)
		id, location := send(prefer, "Respond-Async, return=minimal").accepted(t)
		ns.awaitCall(location, object{"state": "done", "tries": 1, "result.status": 200}, own...)
		ns.get(location+"/result", own...).decode(t, &stored)
		equal(t, "the body's sum", stored.Sum, sumOf(call.body))
		equal(t, "the id and try", stored.Headers["x-fission-call-id"]+" "+stored.Headers["x-fission-call-try"], id+" 1")
		equal(t, "the trace", stored.Headers["traceparent"][:36], trace[:36])
		omits(t, string(asJSON(stored)), "tenon_", "forged")
		for _, name := range []string{
			"x-fission-call-id", "x-fission-call-try", "x-fission-request-id", "traceparent", "content-length", "transfer-encoding",
		} {
			delete(direct.Headers, name)
			delete(stored.Headers, name)
		}
		equal(t, "what the function saw of "+call.path, string(asJSON(stored)), string(asJSON(direct)))
	}
	ns.awaitCalls("errand", 8) // storing costs nothing, and each run counts once

	// Who may read a stored call.
	id, location := ns.get("/errand?page=<script>1</script>", prefer, respondAsync).accepted(t)
	omits(t, string(asJSON(ns.awaitCall(location, object{"state": "done", "result.body": "<script>1</script>"}))), "errand")
	bare := "/_tenon/calls/" + ns.name + "/" + id
	ns.get(bare).refused(t, 401)
	ns.get(bare+"."+id).refused(t, 404)
	hasFields(t, ns.get(bare, own...).object(t, 200), object{"function": "errand"})
	for _, path := range []string{
		bare, location, location + "/result", "/_tenon/calls/" + ns.name, "/_tenon/calls/" + other.name + "/" + id,
	} {
		ns.get(path, "Authorization", "Bearer "+other.token()).refused(t, 404)
	}
	page := other.get(location+"/result").want(t, 200, "<script>") // on another tenant's host
	for name, want := range map[string]string{
		"Content-Type":           "text/plain",
		"X-Content-Type-Options": "nosniff",
		"Set-Cookie":             "",
		"Refresh":                "",
		"Content-Disposition":    "attachment",
	} {
		got, _, _ := strings.Cut(page.header.Get(name), ";")
		equal(t, name, got, want)
	}
	internal := s.admin.URL
	if onCluster { // there, a Location under the admin listener would be a controller's
		internal = s.router
	}
	_, location = fetch(t.Context(), "GET", internal+"/fission-function/"+ns.name+"/errand",
		nil, append(own, prefer, respondAsync)...).accepted(t)
	fetch(t.Context(), "GET", internal+location, nil).refused(t, 401)
	fetch(t.Context(), "GET", internal+location, nil, own...).want(t, 200, "errand")

	// What is refused at once, and what is not stored.
	ns.get("/fission-function/"+ns.name+"/errand", prefer, respondAsync).want(t, 401)
	ns.get("/fission-function/"+ns.name+"/absent", append(own, prefer, respondAsync)...).want(t, 404)
	ns.get("/errand", prefer, "respond-async; tries=none").want(t, 400, "tries=3")
	ns.get("/errand", prefer, respondAsync, "X-Long", strings.Repeat("x", 40_000)).want(t, 431, "32 KiB")
	ns.route("all", "errand", fissionv1.HTTPTriggerSpec{Prefix: "/_tenon", KeepPrefix: true}, "Routed")
	ns.await("/_tenon/calls/no-tenant/x", 200, "/_tenon/calls/no-tenant/x")
	ns.patch(&fissionv1.HTTPTrigger{ObjectMeta: ns.meta("errand")}, `{"metadata":{"annotations":{"tenon.dev/async":"false"}}}`)
	testenv.Eventually(t, func() error { return ns.get("/errand", prefer, respondAsync).is(200, `"prefer":"respond-async"`) })
}

func TestAStoredCallIsRetriedAndThenADeadLetter(t *testing.T) {
	t.Parallel()
	s := shared(t)
	ns := s.tenantOnPlan(t, object{
		"async": object{"tries": 3, "backoff": "10ms", "calls": 4, "resultSize": "300Ki"}, "calls": object{"bodySize": "1Mi"},
	})
	ns.deploy(function{name: "errand", code: asyncJS})
	own := bearer(ns.token())
	calls := "/_tenon/calls/" + ns.name
	submit := func(path string, headers ...string) (id, location string) {
		t.Helper()
		var a answer
		testenv.Eventually(t, func() error { // a router's count of a full tenant lags a moment
			a = ns.get(path, append(headers, prefer, respondAsync)...)
			return a.is(202)
		})
		return a.accepted(t)
	}

	_, location := submit("/errand?crash=1&fail=2&status=429")
	ns.awaitCall(location, object{"state": "done", "tries": 3, "result.status": 200})
	_, location = submit("/errand?fail=9&status=404")
	ns.awaitCall(location, object{"state": "done", "tries": 1})
	ns.get(location+"/result").want(t, 404, "failed try 1")
	_, location = submit("/errand?size=400000")
	ns.awaitCall(location, object{"state": "done", "result.size": 300 << 10, "result.truncated": true})
	equal(t, "the result", ns.get(location+"/result").body, strings.Repeat("0123456789", 30<<10))
	ns.do("POST", "/errand", strings.NewReader(strings.Repeat("x", 1<<20+1)), prefer, respondAsync).want(t, 413)
	testenv.Eventually(t, func() error {
		return ns.do("POST", "/errand", io.MultiReader(strings.NewReader(strings.Repeat("x", 1<<20+1))), prefer, respondAsync).is(413)
	})

	failing, location := submit("/errand?fail=4", "Idempotency-Key", "k1", "Authorization", "Basic secret")
	ns.awaitCall(location, object{
		"state": "dead", "tries": 3, "result.body": "failed try 3", "error": "the function answered 500 Internal Server Error",
	})
	ns.get(location+"/result").refused(t, 502, "dead letter")
	hasFields(t, ns.get(calls+"/"+failing, own...).object(t, 200), object{"request.headers.Authorization": []string{"(hidden)"}})
	crashing, crashed := submit("/errand?crash=9", prefer, "respond-async; tries=1")
	ns.awaitCall(crashed, object{"state": "dead", "tries": 1})
	testenv.Eventually(t, func() error { // each router has to count again
		return ns.get("/errand", prefer, respondAsync).is(429, "no credential") // callers with no credential get half of the plan's 4
	})
	_, again := submit("/errand?fail=4", "Idempotency-Key", "k1", "Authorization", "Basic secret")
	equal(t, "a repeat's Location", again, location)
	ns.get("/errand?fail=4", prefer, respondAsync, "Idempotency-Key", "k1").want(t, 422, "another")

	// A tenant that has no console manages its stored calls at the router.
	ns.get(calls).refused(t, 401)
	ns.do("POST", location+"/replay", nil).refused(t, 401)
	ns.do("DELETE", location, nil).refused(t, 401)
	sh := &shell{t: t, dir: tempDir(t), environ: []string{"TENON_ROUTER_URL=" + s.router, "TENON_TOKEN=" + ns.token()}}
	contains(t, sh.run("calls", "list", "--state", "dead", "--tenant", ns.name), failing, crashing, "answered 500")
	sh.run("calls", "discard", crashing, "--tenant", ns.name)
	ns.get(crashed+"/result").refused(t, 410, "discarded")
	contains(t, sh.run("calls", "replay", "--all", "--tenant", ns.name), "replayed: 1")
	contains(t, sh.run("calls", "result", "--wait", failing, "--tenant", ns.name), `"x-fission-call-try":"5"`, "Basic secret")
	ns.do("POST", calls+"/"+failing+"/replay", nil, own...).refused(t, 409, "done")
	contains(t, fetch(t.Context(), "GET", usageAdmins(t, s)[0]+"/audit?actor=token&tenant="+ns.name,
		nil, "Authorization", "Bearer "+s.admin.Token).body,
		"discardCall", crashing, "replayDeadCalls", "count=1", "replayCall")
}

func TestTenonsOwnRefusalsCostAStoredCallNoTry(t *testing.T) {
	t.Parallel()
	s := shared(t)
	ns := s.tenantOnPlan(t, object{"async": object{"tries": 1}, "calls": object{"inFlight": 1}})
	ns.deploy(function{name: "errand", code: asyncJS, spec: func(f *fissionv1.FunctionSpec) { f.FunctionTimeout = 600 }})
	own := bearer(ns.token())
	calls := "/_tenon/calls/" + ns.name
	id, _ := ns.get("/errand?fail=1", prefer, respondAsync).accepted(t)
	ns.awaitCall(calls+"/"+id, object{"state": "dead"}, own...)

	// An answer that never ends takes the tenant's only slot for calls in flight.
	streaming, end := context.WithCancel(t.Context())
	defer end()
	testenv.Eventually(t, func() error {
		response, err := open(streaming, "GET", s.router+"/errand?stream=1", nil, "Host", ns.host()) //nolint:bodyclose // end closes it
		testenv.Must(t, err)
		return same("the status", response.StatusCode, 200)
	})
	ns.get("/errand", prefer, respondAsync).want(t, 429, "in flight")
	ns.do("POST", calls+"/"+id+"/replay", nil, own...).want(t, 200)
	testenv.Eventually(t, func() error {
		return ns.get(calls+"/"+id, own...).is(200, `"state":"waiting"`, `"tries":1`, "in flight")
	})

	ns.label(tenant.SuspendedLabel, "true")
	testenv.Eventually(t, func() error { return ns.get("/errand", prefer, respondAsync).is(403, "suspended") })
	end()
	ns.label(tenant.SuspendedLabel, nil)
	ns.awaitCall(calls+"/"+id, object{"state": "done", "tries": 2, "replays": 1}, own...)

	// A recreated namespace has none of the earlier one's stored calls.
	ns.destroy()
	ns = s.namespace(t, ns.name, tenant.Label, "true")
	ns.awaitPhase(tenant.Active)
	own = bearer(ns.token())
	ns.awaitCall(calls, object{"calls": []any{}, "counts.done": 0}, own...)
	ns.get(calls+"/"+id, own...).refused(t, 404)
}

func TestStoredCallsAtTheConsole(t *testing.T) {
	t.Parallel()
	sh, u := shared(t).signedInShell(t)
	other := u.srv.user(t)
	u.addFunction("errand", "nodejs", asyncJS, object{"methods": []string{"GET", "POST"}})
	key := func(scope string) *user {
		return u.as(u.api("POST", "/keys", object{"scopes": []string{scope}}).object(t, 201)["key"].(string))
	}
	invoker, reader := key("invoke"), key("read")

	id, location := invoker.send("POST", "/fn/errand?a=b", "body", prefer, respondAsync, "Content-Type", "application/x-test").accepted(t)
	equal(t, "the Location", location, "/console/api/calls/"+id)
	invoker.awaitCall(id, object{"state": "done", "function": "errand", "path": u.prefix + "/errand?a=b"})
	omits(t, invoker.send("GET", location+"/result", nil).want(t, 200, sumOf([]byte("body"))).body, invoker.token)
	for _, path := range []string{location, location + "/result"} {
		other.send("GET", path, nil).refused(t, 404)
	}
	fetch(t.Context(), "GET", u.srv.router+u.prefix+"/errand", nil, prefer, respondAsync).want(t, 401)
	_, location = fetch(t.Context(), "GET", u.srv.router+u.prefix+"/errand", nil,
		prefer, respondAsync, "Authorization", "Bearer "+invoker.token).accepted(t)
	u.testNamespace.get(location).refused(t, 401)
	u.testNamespace.awaitCall(location, object{"state": "done"}, "Authorization", "Bearer "+invoker.token)

	id, _ = u.api("POST", "/functions/errand/invoke?page=<script>1</script>", nil, prefer, respondAsync).accepted(t)
	u.awaitCall(id, object{"state": "done"})
	page := u.api("GET", "/calls/"+id+"/result", nil).want(t, 200, "<script>")
	contains(t, page.header.Get("Content-Type")+page.header.Get("Content-Security-Policy"), "text/plain", "sandbox")
	u.api("POST", "/functions/absent/invoke", nil, prefer, respondAsync).refused(t, 404, "absent")

	invoke := []string{"invoke", "errand", "/?fail=1", "-d", `{"order":7}`, "--async", "--tries", "1", "--idempotency-key", "order-7"}
	dead := strings.TrimSpace(sh.run(invoke...))
	equal(t, "a repeat's id", strings.TrimSpace(sh.run(invoke...)), dead)
	contains(t, sh.fails(6, "calls", "result", "--wait", dead), "dead letter", "500")
	contains(t, sh.run("calls", "show", dead), "dead", "POST /?fail=1", `{"order":7}`, "failed try 1")
	deadLetters := sh.run("calls", "list", "errand", "--state", "dead")
	contains(t, deadLetters, dead)
	omits(t, deadLetters, id)
	equal(t, "the rows of all pages", strings.Count(sh.run("calls", "list", "-n", "3"), "\n"), 4)
	omits(t, invoker.api("GET", "/calls/"+dead, nil).want(t, 200).body, "order")
	omits(t, reader.api("GET", "/calls/"+dead, nil).want(t, 200, "order").body, u.token)
	invoker.api("GET", "/calls", nil).refused(t, 403, "read")
	reader.api("POST", "/calls/"+dead+"/replay", nil).refused(t, 403, "deploy")
	other.api("POST", "/calls/"+dead+"/replay", nil).refused(t, 404)
	other.api("DELETE", "/calls/"+dead, nil).refused(t, 404)
	hasFields(t, other.api("POST", "/calls/discard", nil).object(t, 200), object{"count": 0})
	u.api("GET", "/calls?state=lost", nil).refused(t, 400, "waiting")
	sh.fails(2, "calls", "replay")
	contains(t, sh.run("calls", "replay", dead), "Replayed")
	contains(t, sh.run("calls", "result", "--wait", dead), `"x-fission-call-try":"2"`)
	contains(t, sh.run("audit", "--object", dead), "replayCall", "done", "refused (403)")
}

func TestStoredCallsOutlastACrash(t *testing.T) {
	t.Parallel()
	s := start(t)
	checkCallsOutlastCrash(t, s, func() { s.crash(t) })
}

// checkCallsOutlastCrash calls crash while some calls are being stored, some are waiting, one is running and one is a dead
// letter. None may be lost.
func checkCallsOutlastCrash(t *testing.T, s *server, crash func()) {
	ns := s.tenant(t)
	ns.deploy(function{name: "errand", code: asyncJS, spec: func(f *fissionv1.FunctionSpec) {
		f.Concurrency, f.RequestsPerPod, f.FunctionTimeout = 1, 200, 600
	}})
	own := bearer(ns.token())
	calls := "/_tenon/calls/" + ns.name
	dead, deadAt := ns.get("/errand?fail=1", prefer, "respond-async; tries=1").accepted(t)
	ns.awaitCall(deadAt, object{"state": "dead"})
	_, running := ns.get("/errand?hang=1", prefer, respondAsync).accepted(t)
	ns.awaitCall(running, object{"state": "running"})

	// Each idempotency key is sent until it is accepted, as a careful caller would. Every fourth body is so large that
	// it is stored in several parts.
	bodyOf := func(n int64) []byte { return bytes.Repeat(fmt.Append(nil, n, " "), 1+int(n%4/3)*5000) }
	submit := func(router string, n int64) answer {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second) // a pod that is gone answers nothing
		defer cancel()
		return fetch(ctx, "POST", router+"/errand", bytes.NewReader(bodyOf(n)), "Host", ns.host(),
			"Content-Type", "application/x-test", prefer, respondAsync, "Idempotency-Key", fmt.Sprint(n))
	}
	var sent, stopped atomic.Int64
	var answers sync.Map
	var callers sync.WaitGroup
	router := s.router
	for range 4 {
		callers.Go(func() {
			defer stopped.Add(1)
			for status := http.StatusAccepted; status == http.StatusAccepted && sent.Load() < 200; {
				n := sent.Add(1)
				a := submit(router, n)
				answers.Store(n, a)
				status = a.status
			}
		})
	}
	testenv.Eventually(t, func() error { return same("enough were sent", sent.Load() >= 40 || stopped.Load() > 0, true) })
	crash()
	callers.Wait()

	for n := int64(1); n <= sent.Load(); n++ {
		first, _ := answers.Load(n)
		a := first.(answer)
		// A call that raced with the crash was accepted, got no answer (0), or was refused because storage was down.
		if a.status != 0 && a.status != 202 {
			a.want(t, 503)
		}
		if a.status != 202 {
			testenv.Eventually(t, func() error { a = submit(s.router, n); return a.is(202) })
		}
		_, location := a.accepted(t)
		testenv.Eventually(t, func() error { return ns.get(location+"/result").is(200, sumOf(bodyOf(n))) })
	}
	ns.awaitCall(running, object{"state": "done", "result.status": 200})
	ns.awaitCall(calls, object{"counts.done": sent.Load() + 1, "counts.dead": 1, "counts.waiting": 0}, own...)
	testenv.Eventually(t, func() error { return ns.do("POST", calls+"/"+dead+"/replay", nil, own...).is(200) })
	ns.awaitCall(deadAt, object{"state": "done", "tries": 2})
}
