package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
	"github.com/tenon-faas/tenon/test/testenv/issuer"
)

// markup would show as an element, and throw, if a page took it for HTML.
const markup = `<img id="injected" src="x" onerror="throw 1">`

func printsAndSays(text string) string {
	return fmt.Sprintf("def main(event, context):\n    print(%q)\n    return %[1]q\n", text)
}

func TestWebFromFirstFunctionToItsEnd(t *testing.T) {
	t.Parallel()
	s, login := shared(t), unique("web")
	b := s.browse(t)
	b.open("/")
	b.inspect("signin")
	b.fill("#demo [name=token]", login)
	b.click("#demo button")
	b.sees("h1", "Create your first function")
	u := s.signIn(t, login)
	b.inspect("empty")
	b.click(`a[href$="language=python"]`)
	b.sees("#create", "Hello")
	b.inspect("new")
	b.click("#create .primary")
	b.sees("#test", "200", "Cold start", "Hello, world!", "GET for world")
	b.inspect("function")

	// Edit and redeploy.
	b.write(printsAndSays(markup))
	b.sees("#progress", "Not deployed yet")
	b.click(`nav a[href="/console/keys"]`)
	testenv.Eventually(t, func() error { return same("warnings of unsaved work", b.warnings.Load(), 1) })
	b.save()
	b.sees("#progress", "Revision 2 is live")
	b.click("#test button")
	b.sees("#answer-body", markup)
	b.sees("#answer-log", markup)

	// A syntax error.
	b.write("def main(event, context):\n    a = 1\n    return (a +* 2)\n")
	b.save()
	b.sees("#deploy", "Go to line 3", "SyntaxError", "Nothing was deployed")
	b.inspect("syntax-error")
	u.fn("/hello").want(t, 200, markup)

	// A newer version.
	u.api("PUT", "/functions/hello/code", object{"code": printsAndSays("theirs")}).want(t, 200)
	u.api("PUT", "/functions/hello/code", object{"code": printsAndSays("stale"), "replaces": 2}).refused(t, 409, "revision is 3")
	b.write(printsAndSays("mine"))
	b.save()
	b.sees("#confirm", "Revision 3 was deployed")
	b.inspect("conflict")
	u.fn("/hello").want(t, 200, "theirs")
	b.confirm()
	b.sees("#progress", "Revision 4 is live")

	b.click("#revisions-tab")
	b.click("#compare-3")
	b.sees(".diff", `-    return "theirs"`, `+    return "mine"`)
	b.inspect("revisions")
	b.click(`[aria-label="Roll back to revision 3"]`)
	b.confirm("Roll back to revision 3")
	b.sees("#head", "Revision 5")
	u.fn("/hello").want(t, 200, "theirs")

	// A schedule, and the logs of its runs.
	b.click("#schedules-tab")
	b.fill("[name=cron]", "every day")
	b.click("#add-schedule .primary")
	b.sees("#add-schedule [data-problem]", "every day")
	b.fill("[name=cron]", "@every 90m")
	b.click("#add-schedule .primary")
	b.sees("#schedule-list", "hello-schedule", "Then in 3 hours")
	b.inspect("schedules")
	b.click("#logs-tab")
	b.sees("#log", "GET for world", markup)
	b.fill("#log-search", "theirs")
	b.sees("#log-state", "lines match")
	omits(t, b.text("#log"), "GET for world")
	before := strings.Count(b.text("#log"), "theirs")
	u.fn("/hello").want(t, 200)
	testenv.Eventually(t, func() error { return same("a new line came", strings.Count(b.text("#log"), "theirs") > before, true) })
	b.fill("#log-search", ":")
	b.inspect("logs")
	b.click("#metrics-tab")
	b.click("#range-24h")
	b.sees("#metrics-panel", "Peak", "Cold starts")
	b.inspect("metrics")

	b.open("/console/secrets")
	b.fill("[name=_name]", "TOKEN")
	b.fill("[name=value]", "hush")
	b.click("#set-secret .primary")
	b.sees("#list", "TOKEN")
	b.inspect("secrets")
	b.open("/console/functions/hello#settings")
	b.click("#general [name=public]")
	b.fill("[name=timeout]", "7")
	b.fill("[name=ttl]", "3d")
	b.click("#general .primary")
	b.sees("#toast", "settings are saved")
	b.fill("#set-variable [name=_name]", "MODE")
	b.fill(`#set-variable [name^="env/"]`, markup)
	b.click("#set-variable button")
	b.sees("#variables", "MODE", markup)
	b.click("#secrets [value=TOKEN]")
	b.click("#secrets button")
	b.sees("#toast", "secrets are saved")
	b.inspect("settings")
	has(t, u.function("hello"), object{"public": true, "timeout": 7, "env.MODE": markup, "secrets": []string{"TOKEN"}, "methods": []string{"GET", "POST"}})
	b.click(`[aria-label="Remove the variable MODE"]`)
	b.sees("#toast", "variable is removed")
	has(t, u.function("hello"), object{"env": object{}})

	u.add("other", "nodejs", says("other"))
	b.open("/console/functions")
	b.sees("#list", "hello", "Ready", "Public", "in 3 days", "other")
	b.inspect("functions")
	b.fill("#search", "node")
	omits(t, b.text("#list"), "hello")

	b.open("/console/functions/hello#settings")
	b.click("#delete button")
	b.fill("#confirm input", "hello")
	b.confirm("cannot be undone")
	b.sees("#search")
	u.api("GET", "/functions/hello", nil).want(t, 404)
	b.open("/console/functions/hello")
	b.sees("main", "Not found", "hello")
	b.inspect("not-found")
}

func TestWebZipsKeysAndQuotas(t *testing.T) {
	t.Parallel()
	u := shared(t).user(t)
	u.putOn(object{"quotas": object{"functions": 1}, "prices": object{"currency": "EUR", "millionCalls": 20_000}})
	b := u.srv.browse(t)
	b.signIn(u.token)
	b.open("/console/new#zip")
	b.upload(testenv.Zip(t, map[string]string{"app/index.js": "module.exports = async () => ({\n  status: 200,\n  body: ,\n});"}))
	b.sees("#lint", "1 of 1 checks failed", "index.js:3")
	b.inspect("zip")
	b.upload(testenv.Zip(t, map[string]string{"app/index.js": `module.exports = async () => ({ status: 200, body: require("./lib.js") });`, "app/lib.js": `module.exports = "from a zip";`}))
	b.sees("#lint", "No problem found")
	b.click("#create .primary")
	b.sees("#test", "200", "from a zip")
	b.inspect("function-zip")

	b.open("/console/new")
	b.sees("main", "your plan allows 1")
	b.click("#create .primary")
	b.sees("#create [data-problem]", "quota", "1 of 1", "See your quotas")
	b.open("/console/quota")
	b.sees(".allowance.full", "Functions", "1 of 1", "Used up")
	b.inspect("quota")

	b.open("/console/keys")
	b.fill("#make-key [name=name]", markup)
	b.click("#make-key .primary")
	b.sees("#list", markup, "invoke", "in 90 days")
	key := b.text("#made code")
	b.inspect("keys")
	u.as(key).fn("/hello").want(t, 200, "from a zip")
	b.click("#list button")
	b.confirm("Revoke")
	b.sees("#list", "You have no keys")
	u.as(key).fn("/hello").want(t, 401)

	testenv.Eventually(t, func() error {
		return differs(u.api("GET", "/usage", nil).object(t, 200), object{"total.calls": 2})
	})
	b.open("/console/usage")
	b.sees("main", "0.04 EUR", "hello")
	b.inspect("usage")
	b.open("/console/audit")
	b.sees("main", "Revoke key", "Create function", "Refused", "Sign up")
	b.inspect("audit")
	b.open("/console/reference")
	b.must("details", "e.open = true")
	b.sees("main", "/functions/{name}/code", "Check the syntax", "archive")
	b.inspect("reference")
}

func TestWebWithATextAreaAndABuild(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "go")
	u := shared(t).user(t)
	u.add("g", "go", "package main\n\nimport \"net/http\"\n\nfunc Handler(w http.ResponseWriter, r *http.Request) {\n\tw.Write(missing)\n}\n")
	b := u.srv.browse(t)
	b.call(chromedp.Call(b.ctx, network.SetBlockedURLs, network.SetBlockedURLsParams{
		URLPatterns: []*network.BlockPattern{{URLPattern: "*://*:*/*/editor.bundle.js", Block: true}},
	}))
	b.signIn(u.token)
	b.open("/console/functions/g")
	b.sees("#findings", "Go to line 6", "undefined: missing")
	b.sees("#head", "Build failed")
	b.click("#findings button")
	equal(t, "what is selected", b.must("textarea#source", "return e.value.slice(e.selectionStart, e.selectionEnd)"), "\tw.Write(missing)")
	b.inspect("build-error")
	b.write(strings.Replace(b.must("#source", "return e.value"), "missing", `[]byte("built")`, 1))
	b.save()
	b.sees("#progress", "Revision 2 is live")
	b.click("#test button")
	b.sees("#answer-body", "built")

	u.label(tenant.SuspendedLabel, "true")
	u.awaitPhase(tenant.Suspended)
	b.open("/console/functions")
	b.sees("main", "suspended", "See your usage")
	u.label(tenant.PlanLabel, "gold")
	u.awaitPhase(tenant.Failed)
	b.open("/console/welcome")
	b.sees(".stages .done", "Creating your namespace")
	b.sees(".stages .busy", `there is no plan "gold"`)
	b.inspect("welcome")
}

func TestWebOperator(t *testing.T) {
	t.Parallel()
	provider, err := issuer.Start("127.0.0.1")
	testenv.Must(t, err)
	defer provider.Close()
	s := (&server{environ: []string{"TENON_CLIENT_SECRET_MY_SSO=" + issuer.ClientSecret}, flags: identityFlags(t, object{"providers": []object{{
		"name": "my-sso", "issuer": provider.URL(), "clientID": issuer.Audience, "scopes": []string{"openid", "email", "groups"}, "operatorGroups": []string{"ops"},
	}}})}).start(t)
	busy := s.tenant(t)
	busy.deploy(function{name: "f", code: says("busy")})
	busy.get("/f").want(t, 200)
	for i := range 50 {
		s.namespace(t, fmt.Sprint("idle-", i), tenant.Label, "true")
	}
	s.namespace(t, "zebra", tenant.Label, "true", tenant.PlanLabel, "gold").awaitPhase(tenant.Failed)

	// A tenant's tokens are so short that each request renews one.
	b := s.browse(t)
	provider.Expect("tenant", 19*time.Second)
	b.open("/console/operator")
	b.inspect("signin-provider")
	b.click(`a[href^="/console/signin/my-sso"]`)
	b.sees("h1", "Create your first function")
	asked := provider.Requests.Load()
	testenv.Eventually(t, func() error {
		b.open("/console/operator")
		b.sees("main", "Not allowed", "the operator's")
		return same("the token was renewed", provider.Requests.Load() > asked, true)
	})
	b.click(`[action="/console/signout"] button`)

	provider.Expect("boss", time.Hour, "ops")
	b.click(`a[href^="/console/signin/my-sso"]`)
	b.sees("#list", "Failed 1", "Page 1 of 2", "tenant@example.com")
	b.sees("#charts", "median ≤", busy.name)
	b.click("#next")
	b.sees("#list", "Page 2 of 2", "zebra")
	b.inspect("tenants")
	b.fill("[name=q]", "TENANT@example")
	testenv.Eventually(t, func() error { return same("rows", b.must("#list tbody", "return e.children.length"), "1") })
	b.open("/console/operator")
	b.click("#phase-failed")
	b.sees(`#phase-failed[aria-current]`)
	b.click(`#list a[href$="/zebra"]`)
	b.sees("#failure", "isolation", `there is no plan "gold"`, "Next try")
	b.inspect("failed-tenant")
	b.choose("#plan select", "team")
	b.click("#plan button")
	b.sees("#head", "Active")
	b.sees("#trail", "Operator boss@example.com", "Change plan")

	b.open("/console/operator")
	b.click("[data-open=new-tenant]")
	b.fill("#new-tenant [name=name]", "acme")
	b.inspect("new-tenant")
	b.click("#new-tenant .primary")
	b.sees("#head", "acme", "Active", "standard")
	acme := &space{t, s, "acme"}
	b.click("#suspend button")
	b.confirm("Suspend acme")
	acme.awaitPhase(tenant.Suspended)
	b.click("#resume button")
	acme.awaitPhase(tenant.Active)
	b.sees("#toast", "resumed")
	b.click("#delete button")
	equal(t, "the name must be typed", b.must("#confirm", `return e.querySelector("[value=yes]").disabled`), "true")
	b.fill("#confirm input", "acme")
	b.confirm()
	acme.awaitGone()

	b.click(`nav a[href="/console/functions"]`)
	b.sees("#enter", "no tenant of your own")
	b.inspect("no-tenant")
	b.click("#enter button")
	b.sees("h1", "Create your first function")
}

func TestWebShowsAndReplaysDeadLetters(t *testing.T) {
	t.Parallel()
	s := shared(t)
	u, b := s.user(t), s.browse(t)
	u.add("errand", "nodejs", errand)
	b.signIn(u.token)
	b.click(`nav a[href="/console/calls"]`)
	b.sees("#calls", "You have no stored calls")
	store := func(path, state string) string {
		id, _ := u.api("POST", "/functions/errand/invoke", markup, prefer, "respond-async; tries=1", "X-Invoke-Path", path, "X-Note", markup).accepted(t)
		u.awaitCall(id, object{"state": state})
		return id
	}
	done := store("/?page="+strings.ReplaceAll(markup, " ", "+"), "done")
	first, second, third := store("/orders/7?fail=1", "dead"), store("/"+strings.Repeat("long", 60)+"?crash=1", "dead"), store("/?fail=1", "dead")

	b.open("/console/calls")
	b.sees("#calls", "Dead letters 3", "Done 1", "The function answered 500")
	b.inspect("calls")
	b.click("#call-" + done + " a")
	b.sees("#result", "Status 200", markup)
	b.open("/console/calls/" + first)
	b.sees("#request", "POST /orders/7?fail=1", "X-Note: "+markup)
	b.sees("#result", "Last answer", "failed try 1")
	b.inspect("call")
	b.click(`[data-api$="/replay"] button`)
	b.sees("#result", "Result", "Status 200")

	b.open("/console/calls?state=dead&function=errand")
	b.click("#call-" + second + ` [data-api^="DELETE"] button`)
	b.confirm("Discard this call to errand")
	b.sees("#calls", "Dead letters 1", "Discarded 1")
	b.click("#replay-all button")
	b.confirm("Replay all dead letters of errand")
	b.sees("#calls", "No call matches")
	u.awaitCall(third, object{"state": "done", "replays": 1})
	b.open("/console/audit")
	b.sees("main", "Replay dead calls", "Discard call", second)
}
