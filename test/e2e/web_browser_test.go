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
	s := sharedPlain(t)
	login := unique("web")
	b := s.browse(t)
	b.open("/")
	b.checkAccessibility("signin")
	b.fill("#demo [name=token]", login)
	b.click("#demo button")
	b.awaitText("h1", "Create your first function")
	u := s.signIn(t, login)
	b.checkAccessibility("empty")
	b.click(`a[href$="language=python"]`)
	b.awaitText("#create", "Hello")
	b.checkAccessibility("new")
	b.click("#create .primary")
	b.awaitText("#test", "200", "Warm", "Hello, world!", "GET for world")
	b.checkAccessibility("function")

	b.save()
	b.awaitText("#progress", "Nothing changed")

	// Edit and redeploy.
	b.write(printsAndSays(markup))
	b.awaitText("#progress", "Not deployed yet")
	b.click(`nav a[href="/console/keys"]`)
	testenv.Eventually(t, func() error { return same("warnings of unsaved work", b.warnings.Load(), 1) })
	b.save()
	b.awaitText("#progress", "Revision 2 is live")
	b.click("#test button")
	b.awaitText("#answer-body", markup)
	b.awaitText("#answer-log", markup)

	// A syntax error.
	b.write("def main(event, context):\n    a = 1\n    return (a +* 2)\n")
	b.save()
	b.awaitText("#deploy", "Go to line 3", "SyntaxError", "revision 2 serves on", "Deploy without the check")
	b.checkAccessibility("syntax-error")
	u.fn("/hello").want(t, 200, markup)

	// A newer version.
	u.api("PUT", "/functions/hello/code", object{"code": printsAndSays("theirs")}).want(t, 200)
	u.api("PUT", "/functions/hello/code", object{"code": printsAndSays("stale"), "replaces": 2}).refused(t, 409, "revision is 3")
	b.write(printsAndSays("mine"))
	b.save()
	b.awaitText("#confirm", "Revision 3 was deployed")
	b.checkAccessibility("conflict")
	u.fn("/hello").want(t, 200, "theirs")
	b.confirm()
	b.awaitText("#progress", "Revision 4 is live")

	b.click("#revisions-tab")
	b.click("#compare-3")
	b.awaitText(".diff", `-    return "theirs"`, `+    return "mine"`)
	b.checkAccessibility("revisions")
	b.click(`[aria-label="Roll back to revision 3"]`)
	b.confirm("Roll back to revision 3")
	b.awaitText("#head", "Revision 3")
	u.fn("/hello").want(t, 200, "theirs")

	// A schedule, and the logs of its runs.
	b.click("#schedules-tab")
	b.fill("[name=cron]", "every day")
	b.click("#add-schedule .primary")
	b.awaitText("#add-schedule [data-problem]", "every day")
	b.fill("[name=cron]", "@every 90m")
	b.click("#add-schedule .primary")
	b.awaitText("#schedule-list", "hello-schedule", "Then in 3 hours")
	b.checkAccessibility("schedules")
	b.click("#logs-tab")
	b.awaitText("#log", "GET for world", markup)
	b.fill("#log-search", "theirs")
	b.awaitText("#log-state", "lines match")
	b.awaitText("#log", "theirs")
	omits(t, b.text("#log"), "GET for world")
	before := strings.Count(b.text("#log"), "theirs")
	u.fn("/hello").want(t, 200)
	testenv.Eventually(t, func() error { return same("a new line came", strings.Count(b.text("#log"), "theirs") > before, true) })
	for range 40 {
		u.fn("/hello").want(t, 200)
	}
	b.fill("#log-search", "in no line")
	b.fill("#log-search", "")
	testenv.Eventually(t, func() error {
		follows := b.mustEval("#log", "return e.scrollTop > 0 && e.scrollHeight - e.scrollTop - e.clientHeight < 2")
		return same("the log follows after its search is cleared", follows, "true")
	})
	b.checkAccessibility("logs")
	b.click("#metrics-tab")
	b.click("#range-24h")
	b.awaitText("#metrics-panel", "Peak", "Cold starts", "p95")
	b.checkAccessibility("metrics")

	b.open("/console/secrets")
	b.fill("[name=_name]", "TOKEN")
	b.fill("[name=value]", "hush")
	b.click("#set-secret .primary")
	b.awaitText("#list", "TOKEN")
	b.checkAccessibility("secrets")
	b.open("/console/functions/hello#settings")
	b.click("#general [name=public]")
	b.fill("[name=timeout]", "7")
	b.fill("[name=ttl]", "3d")
	b.click("#general .primary")
	b.awaitText("#toast", "settings are saved")
	b.fill("#set-variable [name=_name]", "MODE")
	b.fill(`#set-variable [name^="env/"]`, markup)
	b.click("#set-variable button")
	b.awaitText("#variables", "MODE", markup)
	b.click("#secrets [value=TOKEN]")
	b.click("#secrets button")
	b.awaitText("#toast", "secrets are saved")
	b.fill("#set-variable [name=_name]", "TOKEN")
	b.click("#set-variable button")
	b.awaitText("#set-variable [data-problem]", "TOKEN", "secret")
	b.click("#set-secrets summary")
	b.fill("#set-secret [name=_name]", "AUTH")
	b.click("#set-secret button")
	b.awaitText("#variables", "AUTH", "From the secret TOKEN")
	b.checkAccessibility("settings")
	hasFields(t, u.function("hello"), object{
		"public": true, "timeout": 7, "env.MODE": markup, "secrets": []string{"TOKEN"}, "methods": []string{"GET", "POST"},
		"secret_env.AUTH": "TOKEN",
	})
	b.click(`[aria-label="Remove the variable MODE"]`)
	b.awaitText("#toast", "variable is removed")
	hasFields(t, u.function("hello"), object{"env": object{}})

	// The revisions that the settings have made are no reason to ask before a deploy.
	b.click("#code-tab")
	b.write(printsAndSays("after the settings"))
	b.save()
	b.awaitText("#progress", "is live")
	u.fn("/hello").want(t, 200, "after the settings")

	b.open("/console/new")
	b.fill("#create [name=name]", "other")
	b.click("[name=language][value=nodejs]")
	b.awaitText("#create", "module.exports")
	b.click("#create .primary")
	b.awaitText("#test", "200", "Hello, world!")
	b.mustEval("main", "history.back()")
	b.awaitText("#create", "module.exports")
	equal(t, "the language after Back", b.mustEval("[name=language]:checked", "return e.value"), "nodejs")

	b.open("/console/functions")
	b.awaitText("#list", "hello", "Ready", "Public", "in 3 days", "other")
	b.checkAccessibility("functions")
	b.fill("#search", "node")
	b.awaitText("#list", "other")
	omits(t, b.text("#list"), "hello")

	b.open("/console/functions/hello#settings")
	b.click("#delete button")
	b.fill("#confirm input", "hello")
	b.confirm("cannot be undone")
	b.awaitText("#search")
	u.api("GET", "/functions/hello", nil).want(t, 404)
	b.open("/console/functions/hello")
	b.awaitText("main", "Not found", "hello")
	b.checkAccessibility("not-found")
}

func TestWebZipsKeysAndQuotas(t *testing.T) {
	t.Parallel()
	u := sharedPlain(t).user(t)
	u.setOwnPlan(object{"quotas": object{"functions": 1}, "prices": object{"currency": "EUR", "millionCalls": 20_000}})
	b := u.srv.browse(t)
	b.signIn(u.token)
	b.open("/console/new#zip")
	b.upload(testenv.Zip(t, map[string]string{"app/index.js": "module.exports = async () => ({\n  status: 200,\n  body: ,\n});"}))
	b.awaitText("#lint", "1 of 1 checks failed", "index.js:3")
	b.checkAccessibility("zip")
	b.upload(testenv.Zip(t, map[string]string{"index.php": "<?php echo 1;", "assets/app.js": "alert(1);"}))
	b.awaitText("label:has([value=php]:checked)")
	b.awaitText("#lint", "No problem found")
	zipSaying := func(text string) []byte {
		return testenv.Zip(t, map[string]string{
			"app/index.js":    `module.exports = async () => ({ status: 200, body: require("./lib/a #1.js") });`,
			"app/lib/a #1.js": fmt.Sprintf("module.exports = %q;\n", text),
		})
	}
	b.upload(zipSaying("the first zip"))
	b.awaitText("label:has([value=nodejs]:checked)")
	b.awaitText("#lint", "No problem found")
	b.click("#create .primary")
	b.awaitText("#test", "200", "the first zip")
	b.click("#files-file-1")
	b.awaitText("#files", "index.js", `module.exports = "the first zip"`)
	equal(t, "the download", b.fetchText(b.mustEval("#files [download]", "return e.href"))[:2], "PK")
	b.checkAccessibility("function-zip")

	u.upload("PUT", "/functions/hello/archive", zipSaying("their zip")).want(t, 200)
	b.upload(zipSaying("from a zip"))
	b.click("#upload .primary")
	b.confirm("Revision 2 was deployed")
	b.awaitText("#progress", "Revision 3 is live")
	b.click("#revisions-tab")
	b.click("#compare-2")
	b.awaitText("#revision-shown", "lib/a #1.js, changed", `-module.exports = "their zip"`, `+module.exports = "from a zip"`)
	omits(t, b.text("#revision-shown"), "index.js")

	b.open("/console/new")
	b.awaitText("main", "your plan allows 1")
	b.click("#create .primary")
	b.awaitText("#create [data-problem]", "quota", "1 of 1", "See your quotas")
	b.open("/console/quota")
	b.awaitText(".allowance.full", "Functions", "1 of 1", "Used up")
	b.checkAccessibility("quota")

	b.open("/console/keys")
	b.fill("#make-key [name=name]", markup)
	b.click("#make-key .primary")
	b.awaitText("#list", markup, "invoke", "in 90 days")
	key := b.text("#made code")
	b.checkAccessibility("keys")
	u.as(key).fn("/hello").want(t, 200, "from a zip")
	b.click("#list button")
	b.confirm("Revoke")
	b.awaitText("#list", "You have no keys")
	u.as(key).fn("/hello").want(t, 401)

	testenv.Eventually(t, func() error {
		return differs(u.api("GET", "/usage", nil).object(t, 200), object{"total.calls": 2})
	})
	b.open("/console/usage")
	b.awaitText("main", "0.04 EUR", "hello")
	b.checkAccessibility("usage")
	b.open("/console/audit")
	b.awaitText("main", "Revoke key", "Create function", "Refused", "Sign up")
	b.checkAccessibility("audit")
	b.open("/console/reference")
	b.mustEval("details", "e.open = true")
	b.awaitText("main", "/functions/{name}/code", "Check the syntax", "archive")
	b.checkAccessibility("reference")
}

func TestWebWithATextAreaAndABuild(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "go")
	u := sharedPlain(t).user(t)
	b := u.srv.browse(t)
	b.call(chromedp.Call(b.ctx, network.SetBlockedURLs, network.SetBlockedURLsParams{
		URLPatterns: []*network.BlockPattern{{URLPattern: "*://*:*/*/editor.bundle.js", Block: true}},
	}))
	b.signIn(u.token)
	b.open("/console/new?language=go")
	b.write("package main\n\nimport \"net/http\"\n\nfunc Handler(w http.ResponseWriter, r *http.Request) {\n\tw.Write(missing)\n}\n")
	b.click("#create .primary")
	b.awaitText("#findings", "Go to line 6", "undefined: missing")
	b.awaitText("#head", "Build failed")
	b.click("#findings button")
	equal(t, "what is selected",
		b.mustEval("textarea#source", "return e.value.slice(e.selectionStart, e.selectionEnd)"), "\tw.Write(missing)")
	b.checkAccessibility("build-error")
	broken := b.mustEval("#source", "return e.value")
	b.write(strings.Replace(broken, "missing", `[]byte("built")`, 1))
	// The second save comes before the page can have had an answer to the first.
	b.mustEval("#deploy", `e.requestSubmit();
		e.querySelector("#source").value = e.querySelector("#source").value.replace("built", "queued");
		e.requestSubmit()`)
	b.awaitText("#progress", "next save queued")
	b.awaitText("#progress", "is live")
	b.click("#test button")
	b.awaitText("#answer-body", "queued")

	u.label(tenant.SuspendedLabel, "true")
	u.awaitPhase(tenant.Suspended)
	b.open("/console/functions")
	b.awaitText("main", "suspended", "See your usage")
	u.label(tenant.PlanLabel, "gold")
	u.awaitPhase(tenant.Failed)
	b.open("/console/welcome")
	b.awaitText(".stages .done", "Creating your namespace")
	b.awaitText(".stages .busy", `there is no plan "gold"`)
	b.checkAccessibility("welcome")
}

func TestWebOperator(t *testing.T) {
	t.Parallel()
	provider, err := issuer.Start("127.0.0.1")
	testenv.Must(t, err)
	defer provider.Close()
	flags := identityFlags(t, object{"providers": []object{{
		"name": "my-sso", "issuer": provider.URL(), "clientID": issuer.Audience,
		"scopes": []string{"openid", "email", "groups"}, "operatorGroups": []string{"ops"},
	}}})
	s := (&server{environ: []string{"TENON_CLIENT_SECRET_MY_SSO=" + issuer.ClientSecret}, flags: flags}).start(t)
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
	b.checkAccessibility("signin-provider")
	b.click(`a[href^="/console/signin/my-sso"]`)
	b.awaitText("h1", "Create your first function")
	asked := provider.Requests.Load()
	testenv.Eventually(t, func() error {
		b.open("/console/operator")
		b.awaitText("main", "Not allowed", "the operator's")
		return same("the token was renewed", provider.Requests.Load() > asked, true)
	})
	b.click(`[action="/console/signout"] button`)

	provider.Expect("boss", time.Hour, "ops")
	b.click(`a[href^="/console/signin/my-sso"]`)
	b.awaitText("#list", "Failed 1", "Page 1 of 2", "tenant@example.com")
	b.awaitText("#charts", "median ≤", busy.name)
	b.click("#next")
	b.awaitText("#list", "Page 2 of 2", "zebra")
	b.checkAccessibility("tenants")
	b.click("#sort-cpu")
	b.awaitText("#sort-cpu[aria-current]")
	testenv.Eventually(t, func() error {
		b.open("/console/operator?sort=cpu")
		return lacks(b.text("#list tbody tr"), busy.name)
	})
	b.fill("[name=q]", "TENANT@example")
	testenv.Eventually(t, func() error { return same("rows", b.mustEval("#list tbody", "return e.children.length"), "1") })
	b.open("/console/operator")
	b.click("#phase-failed")
	b.awaitText(`#phase-failed[aria-current]`)
	b.click(`#list a[href$="/zebra"]`)
	b.awaitText("#failure", "isolation", `there is no plan "gold"`, "Next try")
	b.checkAccessibility("failed-tenant")
	b.choose("#plan select", "team")
	b.click("#plan button")
	b.awaitText("#head", "Active")
	b.awaitText("#trail", "Operator boss@example.com", "Change plan")

	b.open("/console/operator")
	b.click("[data-open=new-tenant]")
	b.fill("#new-tenant [name=name]", "acme")
	b.checkAccessibility("new-tenant")
	b.click("#new-tenant .primary")
	b.awaitText("#head", "acme", "Active", "standard")
	acme := &testNamespace{t, s, "acme"}
	b.click("#suspend button")
	b.confirm("Suspend acme")
	acme.awaitPhase(tenant.Suspended)
	b.click("#resume button")
	acme.awaitPhase(tenant.Active)
	b.awaitText("#toast", "resumed")
	b.click("#delete button")
	equal(t, "the name must be typed", b.mustEval("#confirm", `return e.querySelector("[value=yes]").disabled`), "true")
	b.fill("#confirm input", "acme")
	b.confirm()
	acme.awaitGone()

	b.click(`nav a[href="/console/functions"]`)
	b.awaitText("#enter", "no tenant of your own")
	b.checkAccessibility("no-tenant")
	b.click("#enter button")
	b.awaitText("h1", "Create your first function")
}

func TestWebShowsAndReplaysDeadLetters(t *testing.T) {
	t.Parallel()
	s := sharedPlain(t)
	u := s.user(t)
	b := s.browse(t)
	u.addFunction("errand", "nodejs", asyncJS)
	b.signIn(u.token)
	b.click(`nav a[href="/console/calls"]`)
	b.awaitText("#calls", "You have no stored calls")
	store := func(path, state string) string {
		id, _ := u.api("POST", "/functions/errand/invoke", markup, prefer,
			"respond-async; tries=1", "X-Invoke-Path", path, "X-Note", markup).accepted(t)
		u.awaitCall(id, object{"state": state})
		return id
	}
	done := store("/?page="+strings.ReplaceAll(markup, " ", "+"), "done")
	first := store("/orders/7?fail=1", "dead")
	second := store("/"+strings.Repeat("long", 60)+"?crash=1", "dead")
	third := store("/?fail=1", "dead")

	b.open("/console/calls")
	b.awaitText("#calls", "Dead letters 3", "Done 1", "The function answered 500")
	b.checkAccessibility("calls")
	b.click("#call-" + done + " a")
	b.awaitText("#result", "Status 200", markup)
	b.open("/console/calls/" + first)
	b.awaitText("#request", "POST /orders/7?fail=1", "X-Note: "+markup)
	b.awaitText("#result", "Last answer", "failed try 1")
	b.checkAccessibility("call")
	b.click(`[data-api$="/replay"] button`)
	b.awaitText("#result", "Result", "Status 200")

	b.open("/console/calls?state=dead&function=errand")
	b.click("#call-" + second + ` [data-api^="DELETE"] button`)
	b.confirm("Discard this call to errand")
	b.awaitText("#calls", "Dead letters 1", "Discarded 1")
	b.click("#replay-all button")
	b.confirm("Replay all dead letters of errand")
	b.awaitText("#calls", "No call matches")
	u.awaitCall(third, object{"state": "done", "replays": 1})
	b.open("/console/audit")
	b.awaitText("main", "Replay dead calls", "Discard call", second)
}
