package e2e

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

// cookiePageJS is a page that shows the cookies that it got, and sets the cookie in its query for as many hosts as it can.
const cookiePageJS = `module.exports = async ({ request }) => {
  const url = new URL(request.url, "http://" + request.headers.host);
  const cookie = url.searchParams.get("set");
  const headers = { "Service-Worker-Allowed": "/", "Content-Type": "text/html" };
  if (url.pathname.endsWith("/worker.js")) {
    const body = 'onfetch = (e) => e.respondWith(new Response("from the worker"))';
    return { status: 200, body, headers: { ...headers, "Content-Type": "text/javascript" } };
  }
  if (cookie) headers["Set-Cookie"] = [cookie + "; Path=/", "wide" + cookie + "; Path=/; Domain=" + url.searchParams.get("domain")];
  return { status: 200, headers, body: "cookies: [" + (request.headers.cookie ?? "") + "]" };
};`

// app calls a function's own host.
func (u *user) app(function, path string, headers ...string) answer {
	u.t.Helper()
	own, err := url.Parse(u.function(function)["app_url"].(string))
	testenv.Must(u.t, err)
	return fetch(u.t.Context(), "GET", u.srv.router+path, nil, append(headers, "Host", own.Host)...)
}

func TestEachFunctionHasAHost(t *testing.T) {
	t.Parallel()
	s := sharedPlain(t)
	u, other := s.user(t), s.user(t)
	long := strings.Repeat("x", 57)
	own, err := url.Parse(u.addFunction(long, "nodejs", testdata(t, "echo.js"), object{"public": true})["app_url"].(string))
	testenv.Must(t, err)
	label, domain, _ := strings.Cut(own.Hostname(), ".")
	equal(t, "the domain, the label's length and the path", fmt.Sprint(domain, " ", len(label), own.Path), "localhost 63")

	got := u.app(long, "/a%2Fb/c?d", "Cookie", "own=1").echo(t)
	equal(t, "what the function sees", got.Headers["x-forwarded-proto"]+"://"+got.Headers["host"]+got.URL, own.String()+"/a%2Fb/c?d")
	equal(t, "its cookies", got.Headers["cookie"], "own=1")
	equal(t, "the path of another tenant's prefix", u.app(long, other.prefix+"/f").echo(t).URL, other.prefix+"/f")
	equal(t, "the path at url", u.public("/"+long).echo(t).URL, "/")

	for route, paths := range map[string][2]string{"/users/{id}": {"/users/R%2FD", "/"}, "/api/*": {"/api/a/b", "/a/b"}, "/*": {"/", ""}} {
		u.api("PATCH", "/functions/"+long, object{"route": route}).want(t, 200)
		equal(t, "the path under "+route, u.app(long, paths[0]).echo(t).URL, paths[0])
		if paths[1] != "" {
			u.app(long, paths[1]).want(t, 404)
		}
	}
	u.api("PATCH", "/functions/"+long, object{"public": false, "route": "/*"}).want(t, 200)
	u.app(long, "/").want(t, 401)
	u.api("DELETE", "/functions/"+long, nil).want(t, 200)

	// A namespace named like a function's host does not get it, even while no function has it.
	squatter := s.namespace(t, label, tenant.Label, "true")
	name := unique("f")
	squatter.create(squatter.objects(function{name: name, code: says("squatter")})...)
	squatter.route("all", name, triggerSpec{Host: own.Hostname(), Prefix: "/"}, "Reserved")
	testenv.Eventually(t, func() error { return fetch(t.Context(), "GET", s.router+"/"+name, nil, "Host", own.Host).is(404) })
}

func TestPrefixRoutesKeepOffCookiesAndClaimedHosts(t *testing.T) {
	t.Parallel()
	s := sharedPlain(t)
	shop := s.tenant(t)
	stranger := s.user(t)
	host := unique("shop") + ".example"
	stranger.addFunction("page", "nodejs", cookiePageJS, object{"public": true})
	page := stranger.prefix + "/page?set=a=1&domain=example"
	atShop := func(path string) answer {
		return fetch(t.Context(), "GET", s.router+path, nil, "Host", host, "Cookie", "cart=1")
	}
	for _, a := range []answer{atShop(page), stranger.send("GET", "/fn"+page, nil, "Cookie", "cart=1")} {
		a.want(t, 200, "cookies: []")
		equal(t, "its cookies and worker's scope", a.header.Get("Set-Cookie")+a.header.Get("Service-Worker-Allowed"), "")
		equal(t, "its policy", a.header.Get("Content-Security-Policy"), "sandbox")
	}

	name := unique("shop")
	shop.deploy(function{name: name, code: cookiePageJS})
	shop.route("invoice", name, triggerSpec{Host: host, RelativeURL: "/123456789012/invoice"}, "Routed")
	testenv.Eventually(t, func() error { return atShop("/123456789012/invoice").is(200, "cookies: [cart=1]") })
	testenv.Eventually(t, func() error { return atShop(page).is(404) })
	// The prefix "/" would overlap the bare paths of every other test's tenant.
	shop.route("all", name, triggerSpec{Host: host, Prefix: stranger.prefix}, "Routed")
	var a answer
	testenv.Eventually(t, func() error {
		a = atShop(page)
		return a.is(200, "cookies: [cart=1]")
	})
	equal(t, "the shop's cookies", strings.Join(a.header["Set-Cookie"], ", "), "a=1; Path=/, widea=1; Path=/; Domain=example")
	equal(t, "the shop's policy", a.header.Get("Content-Security-Policy"), "")
	stranger.public("/page").want(t, 200)

	for _, trigger := range []string{"invoice", "all"} {
		shop.delete(&fissionv1.HTTPTrigger{ObjectMeta: shop.meta(trigger)})
	}
	testenv.Eventually(t, func() error { return atShop(page).is(200, "cookies: []") })
}

func TestTwoTenantsPagesShareNothingInABrowser(t *testing.T) {
	t.Parallel()
	const domain = "fn.localhost" // a browser takes no cookie for localhost itself
	s := startPlain(t, "--domain", domain)
	b := s.browse(t)
	first := s.user(t).addFunction("site", "nodejs", cookiePageJS, object{"public": true, "route": "/*"})
	second := s.user(t).addFunction("site", "nodejs", cookiePageJS, object{"public": true, "route": "/*"})
	run := func(address any, path, script string) string {
		t.Helper()
		b.do(chromedp.Navigate(address.(string) + path))
		result, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](
			"(async () => { "+script+" })().then(String, (e) => e.name)", chromedp.EvalAwaitPromise))
		testenv.Must(t, err)
		return result
	}
	const (
		text     = "return document.body.innerText"
		register = `await navigator.serviceWorker.register("worker.js", { scope: "/" }); await navigator.serviceWorker.ready; return "registered"`
		state    = `return [document.body.innerText, document.cookie, localStorage.length, (await indexedDB.databases()).length,
			(await navigator.serviceWorker.getRegistrations()).length].join("|")`
		store = `localStorage.secret = 1; document.cookie = "script=1"; await new Promise((done) => indexedDB.open("db").onsuccess = done);`
	)

	run(first["app_url"], "/?set=session=1&domain="+domain, store)
	const cookies = "session=1; widesession=1; script=1"
	equal(t, "the first tenant's page", run(first["app_url"], "/", state), "cookies: ["+cookies+"]|"+cookies+"|1|1|0")

	// No server can keep a script from setting a cookie for the domain. That one must not pass for the host's own.
	run(second["app_url"], "/", `document.cookie = "session=tossed; Path=/account; Domain=`+domain+`"`)
	equal(t, "beside a tossed cookie", run(first["app_url"], "/account", text), "cookies: [widesession=1; script=1]")
	equal(t, "at the next request", run(first["app_url"], "/account", text), "cookies: ["+cookies+"]")

	equal(t, "the first tenant's worker", run(first["app_url"], "/", register), "registered")
	equal(t, "its page", run(first["app_url"], "/", text), "from the worker")
	equal(t, "the second tenant's page", run(second["app_url"], "/", state), "cookies: []||0|0|0")

	// Both tenants' url is on one origin, where a page has no state at all.
	run(first["url"], "?set=session=1&domain=127.0.0.1", text)
	equal(t, "the second tenant's url", run(second["url"], "", text), "cookies: []")
	for _, script := range []string{"return document.cookie", "return localStorage.length", register} {
		equal(t, "there, "+script, run(first["url"], "", script), "SecurityError")
	}
}

func TestThereIsNoAppURLWithoutADomain(t *testing.T) {
	t.Parallel()
	s := startPlain(t, "--router-url", "https://api.example.com")
	u := s.user(t)
	team := s.tenant(t)
	made := u.addFunction("f", "nodejs", says("console"), object{"public": true})
	hasFields(t, made, object{"url": "https://api.example.com" + u.prefix + "/f"})
	if address, present := made["app_url"]; !present || address != nil {
		t.Errorf("app_url is %v, want null", address)
	}
	team.deploy(function{name: "f", code: says("team")})
	team.route("all", "f", triggerSpec{Host: "api.example.com", Prefix: "/"}, "Routed")
	fetch(t.Context(), "GET", s.router+u.prefix+"/f", nil, "Host", "api.example.com").want(t, 200, "console")
}
