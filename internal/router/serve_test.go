package router

import (
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/call/route"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/routingtest"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestEachFormOfTriggerGetsItsRequests(t *testing.T) {
	inWorld(t, Settings{}, func(t *testing.T, w *world) {
		for i, r := range []struct {
			function string
			spec     spec
		}{
			{"one", spec{RelativeURL: "/exact", Method: "POST", Methods: []string{"GET"}}},
			{"one", spec{RelativeURL: "/u/{userId}"}},
			{"two", spec{RelativeURL: "/u/me"}},
			{"one", spec{RelativeURL: "/n/{id:[0-9]{2,3}}/{rest:.*}"}},
			{"one", spec{Prefix: "/a", RelativeURL: "/ignored"}},
			{"two", spec{Prefix: "/a/b"}},
			{"one", spec{Prefix: "/b/"}},
			{"one", spec{Prefix: "/keep", KeepPrefix: true}},
			{"one", spec{Prefix: "/v{version}/files"}},
			{"two", spec{RelativeURL: "/exact", Host: "shop.example", Method: "GET"}},
		} {
			w.route("shop", fmt.Sprint("r", i), r.function, r.spec)
		}
		for _, tt := range []struct{ host, method, path, want string }{
			{"", "GET", "/exact?x=1", "one /?x=1"},
			{"", "POST", "/exact", "one /"},
			{"", "HEAD", "/exact", "405"},
			{"", "GET", "/exact/", "404"},
			{"", "GET", "/u/42?t=1&t=2;3", "one /?t=1&t=2;3 userid=42"},
			{"", "GET", "/u/a%20b%0A", "one / userid=a b%0A"},
			{"", "GET", "/u/me", "two /"},
			{"", "GET", "/u/R%2FD", "one / userid=R/D"},
			{"", "GET", "/u/R%252FD", "one / userid=R%2FD"},
			{"", "GET", "/u/..%2Fexact", "one / userid=../exact"},
			{"", "GET", "/u/%2E%2E", "one / userid=.."},
			{"", "GET", "/u%2Fme", "404"},
			{"", "GET", "/a%2Fb/c", "404"},
			{"", "GET", "/a/b%2Fc", "one /b%2Fc"},
			{"", "GET", "/a/%2e%2e/exact", "one /%2e%2e/exact"},
			{"", "GET", "/keep/x%2F%2Fy", "one /keep/x%2F%2Fy"},
			{"", "GET", "/n/12/a%2Fb/c", "one / id=12 rest=a/b/c"},
			{"", "GET", "/v1%2F2/files/x%2Fy", "one /x%2Fy version=1/2"},
			{"", "GET", "/u//R%2FD?q", "301 /u/R%2FD?q"},
			{"", "GET", "/u/42/more", "404"},
			{"", "GET", "/n/123/x/y", "one / id=123 rest=x/y"},
			{"", "GET", "/n/1/x", "404"},
			{"", "GET", "/a", "one /"},
			{"", "GET", "/a/x%2Fy/", "one /x%2Fy/"},
			{"", "GET", "/a/b/c", "two /c"},
			{"", "GET", "/a/bc", "one /bc"},
			{"", "GET", "/a/v2/specialize", "one /v2/specialize"},
			{"", "GET", "/ab", "404"},
			{"", "GET", "/ignored", "404"},
			{"", "GET", "/b", "404"},
			{"", "GET", "/b/c", "one /c"},
			{"", "GET", "/keep/it", "one /keep/it"},
			{"", "GET", "/v2/files/x", "one /x version=2"},
			{"Shop.Example:8888", "GET", "/exact", "two /"},
			{"shop.example", "POST", "/exact", "one /"},
			{"", "GET", "/a/../exact?q", "301 /exact?q"},
			{"", "GET", "//elsewhere.example", "301 /elsewhere.example"},
		} {
			a := w.serve(w.router, newRequest(tt.method, tt.host+tt.path, nil))
			got := strings.TrimPrefix(w.summary(a), "shop/")
			if a.Code == 200 {
				header := w.received().Header
				for _, name := range []string{"userid", "id", "rest", "version"} {
					if value := header.Get("X-Fission-Params-" + name); value != "" {
						got += " " + name + "=" + value
					}
				}
				wantHeaders(t, header, "X-Fission-Full-Url", tt.path)
			}
			testenv.Equal(t, a.request, got, tt.want)
		}
		w.get("/a/..%2Fexact", "X-Forwarded-For", "203.0.113.9").want(400, "proxy in front")
		wrongMethod := w.serve(w.router, newRequest("PUT", "/exact", nil)).want(405)
		wantHeaders(t, wrongMethod.Header(), "Allow", "GET, POST")
	})
}

func TestACatchAllTakesNoSystemPath(t *testing.T) {
	inWorld(t, Settings{}, func(t *testing.T, w *world) {
		testenv.Equal(t, "the default /", w.get("/").want(200).Body.String(), "")
		w.route("shop", "all", "f", spec{RelativeURL: "/{url:.*}"})
		w.get("/").want(200, "ok")
		w.get("/anything").want(200, "ok")
		testenv.Equal(t, "health", w.get("/router-healthz").want(200).Body.String(), "")
		w.get("/_version").want(200, `"Build"`, `"CurrentTime"`)
		w.get("/fission-function/x").want(401)
		w.get("/" + strings.Repeat("x", maxPath)).want(414)

		admin := http.NewServeMux()
		w.router.RegisterSystem(admin)
		w.serve(admin, newRequest("GET", "/fission-function/shop/f", nil, bearer(operatorToken)...)).want(200, "ok")
		w.serve(admin, newRequest("GET", "/_tenon/calls/nobody/x", nil)).want(404, noRouteMessage)
	})
}

func TestTheHostAndThePrefixPickTheTenant(t *testing.T) {
	inWorld(t, Settings{}, func(t *testing.T, w *world) {
		w.route("shop", "all", "all", spec{Prefix: "/"})
		w.addTenant(tenant.Tenant{Name: consoleTenant})
		w.route(consoleTenant, "bare", "c", spec{RelativeURL: "/c"})
		w.route(consoleTenant, "own", "c", spec{RelativeURL: consolePrefix + "/c"})
		w.route(consoleTenant, "custom", "c", spec{RelativeURL: "/shop", Host: "shop.example"})
		for target, want := range map[string]string{
			consolePrefix + "/c":            consoleTenant + "/c /",
			consolePrefix + "/none":         "404",
			"/ffffffffffff/c":               "404",
			"/c":                            "shop/all /c",
			"shop.example/shop":             "shop/all /shop",
			consoleTenant + ".fn.test/c":    consoleTenant + "/c /",
			consoleTenant + ".fn.test/shop": consoleTenant + "/c /",
			consoleTenant + ".fn.test/f":    "404",
			"nobody.fn.test/":               "404",
			"x.shop.fn.test/f":              "404",
			"fn.test/f":                     "shop/f /",
		} {
			testenv.Equal(t, target, w.summary(w.get(target)), want)
		}
	})
}

func TestAConsoleFunctionHasAHostOfItsOwn(t *testing.T) {
	inWorld(t, Settings{PublicURL: "https://{namespace}.fn.test"}, func(t *testing.T, w *world) {
		w.addTenant(tenant.Tenant{Name: consoleTenant})
		w.route(consoleTenant, "c-route", "c", spec{RelativeURL: consolePrefix + "/c"})
		host := route.FunctionLabel(consoleTenant, "c") + ".fn.test"
		testenv.Equal(t, "the default route", w.summary(w.get(host+"/a%2Fb/c?d", "Cookie", "own=1")), consoleTenant+"/c /a%2Fb/c?d")
		testenv.Equal(t, "the Host", w.received().Host, host)
		wantHeaders(t, w.received().Header, "X-Forwarded-Proto", "https", "Cookie", "own=1")

		w.route(consoleTenant, "c-route", "c", spec{RelativeURL: consolePrefix + "/users/{id}"})
		testenv.Equal(t, "another route", w.summary(w.get(host+"/users/R%2FD")), consoleTenant+"/c /users/R%2FD")
		w.get(host + "/").want(404)
		w.get(route.FunctionLabel(consoleTenant, "other") + ".fn.test/users/1").want(404)
	})
}

func TestPrefixRoutesKeepOffCookiesAndClaimedHosts(t *testing.T) {
	inWorld(t, Settings{PublicURL: "https://api.example.com"}, func(t *testing.T, w *world) {
		w.instance = answers(200, "", "Set-Cookie: a=1; Domain=example", "Service-Worker-Allowed: /")
		w.addTenant(tenant.Tenant{Name: consoleTenant})
		const page = consolePrefix + "/page"
		w.route(consoleTenant, "page", "page", spec{RelativeURL: page})
		wantSandboxed := func(host string) {
			t.Helper()
			a := w.get(host+page, "Cookie", "cart=1")
			testenv.Equal(t, a.request, w.summary(a), consoleTenant+"/page /")
			wantHeaders(t, w.received().Header, "Cookie", "")
			wantHeaders(t, a.Header(), "Set-Cookie", "", "Service-Worker-Allowed", "", "Content-Security-Policy", "sandbox")
		}
		wantSandboxed("shop.example")
		w.get(page, "Service-Worker", "script").want(403, "app_url")

		w.route("shop", "invoice", "f", spec{Host: "shop.example", RelativeURL: "/123456789012/invoice"})
		a := w.get("shop.example/123456789012/invoice", "Cookie", "cart=1").want(200)
		wantHeaders(t, w.received().Header, "Cookie", "cart=1")
		wantHeaders(t, a.Header(), "Set-Cookie", "a=1; Domain=example", "Content-Security-Policy", "")
		w.get("shop.example" + page).want(404)

		for _, host := range []string{"api.example.com", "localhost", "192.0.2.7"} { // the router's own addresses
			w.route("shop", "invoice", "f", spec{Host: host, Prefix: "/"})
			wantSandboxed(host)
		}
		wantSandboxed("shop.example")
	})
}

func TestNoCookieCrossesBetweenTenantsHosts(t *testing.T) {
	inWorld(t, Settings{}, func(t *testing.T, w *world) {
		w.instance = answers(200, "", "Set-Cookie: a=1; Domain=fn.test", "Set-Cookie: "+auth.CookiePrefix+"session=forged")
		a := w.get("shop.fn.test/f", "Cookie", "sid=tossed; theme=dark; sid=own; "+auth.CookiePrefix+"session=secret").want(200)
		wantHeaders(t, w.received().Header, "Cookie", "theme=dark")
		wantHeaders(t, a.Header(), "Set-Cookie",
			"sid=; Max-Age=0; Domain=fn.test; Path=/, sid=; Max-Age=0; Domain=fn.test; Path=/f, a=1")
	})
}

func TestCallsByNameNeedTheTenantsToken(t *testing.T) {
	inWorld(t, Settings{}, func(t *testing.T, w *world) {
		w.addTenant(tenant.Tenant{Name: "default"})
		w.addTenant(tenant.Tenant{Name: "other"})
		w.put(routingtest.Function("default", "shop"))
		owner := w.tokenOf("shop")
		for _, tt := range []struct{ token, path, want string }{
			{operatorToken, "/shop/f", "shop/f /"},
			{operatorToken, "/shop/f/sub/path?q=1", "shop/f /sub/path?q=1"},
			{operatorToken, "/shop", "default/shop /"},
			{operatorToken, "/default/shop/f", "default/shop /f"},
			{operatorToken, "/shop/none", "404"},
			{operatorToken, "/", "404"},
			{owner, "/shop/f", "shop/f /"},
			{owner, "/shop", "404"},
			{keyOf("shop"), "/shop/f", "shop/f /"},
			{w.tokenOf("default"), "/shop/f", "default/shop /f"},
			{w.tokenOf("other"), "/shop/f", "404"},
			{keyOf("other"), "/shop/f", "401"},
			{personOf("shop"), "/shop/f", "401"},
			{"", "/shop/f", "401"},
			{owner + "0", "/shop/f", "401"},
		} {
			got := w.summary(w.get("/fission-function"+tt.path, bearer(tt.token)...))
			testenv.Equal(t, fmt.Sprintf("%s with %.20s", tt.path, tt.token), got, tt.want)
		}
	})
}

func TestAnInstanceSeesOnlyItsOwnTenant(t *testing.T) {
	inWorld(t, Settings{}, func(t *testing.T, w *world) {
		w.addTenant(tenant.Tenant{Name: "other"})
		w.route("other", "g", "g", spec{Prefix: "/g"})
		byAddress := w.router.ByOrigin(func(string) auth.Caller { return auth.Caller{Tenant: "other"} })
		for _, handler := range []http.Handler{w.router.ForInstance(tenant.Tenant{Name: "other"}), byAddress} {
			for target, want := range map[string]string{
				"/g": "other/g /", "/fission-function/other/g": "other/g /",
				"/f": "404", "shop.fn.test/f": "404", "/fission-function/shop/f": "404",
			} {
				testenv.Equal(t, target, w.summary(w.serve(handler, newRequest("GET", target, nil, bearer(operatorToken)...))), want)
			}
		}
	})
}

func TestWeightsShareOutTheCalls(t *testing.T) {
	inWorld(t, Settings{}, func(t *testing.T, w *world) {
		w.put(routingtest.Function("shop", "light"), routingtest.Function("shop", "off"))
		w.route("shop", "split", "heavy", spec{RelativeURL: "/split", FunctionReference: fissionv1.FunctionReference{
			Type: fissionv1.ReferenceByWeights, FunctionWeights: map[string]int64{"heavy": 3, "light": 1, "off": 0},
		}})
		for range 400 {
			w.get("/split").want(200)
		}
		light := w.outcomes["split light failed=false"]
		if light < 45 || light > 155 || light+w.outcomes["split heavy failed=false"] != 400 { // six standard deviations
			t.Errorf("400 calls at 3:1:0 went %v", w.outcomes)
		}
		w.api.Delete(routingtest.Function("shop", "off"))
		synctest.Wait()
		w.get("/split").want(404)
	})
}

func TestAFunctionGetsOnlyHeadersThatItCanTrust(t *testing.T) {
	lies := []string{
		"Forwarded", "for=edge", "X-Forwarded-For", "203.0.113.9", "X-Forwarded-Host", "edge.example",
		"X-Forwarded-Proto", "https", "X-Real-Ip", "203.0.113.9", "X_Forwarded_For", "forged",
		"X-Fission-Params-Id", "forged", "X-Fission-Function-Name", "forged", "X_Fission_Timer_Name", "forged",
		"Connection", "Upgrade, X-Fission-Full-Url", "Upgrade", "h2c", "X-Auth-Token", operatorToken,
		"Authorization", "Bearer mine", "Traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
	}
	for _, tt := range []struct {
		name    string
		proxies auth.Proxies
		want    []string
	}{
		{"from a stranger", nil, []string{
			"Forwarded", "host=shop.example;", "X-Forwarded-For", "192.0.2.1", "X-Forwarded-Host", "shop.example",
			"X-Forwarded-Proto", "", "X-Real-Ip", "",
		}},
		{"from a trusted proxy", auth.Proxies{netip.MustParsePrefix("192.0.2.0/24")}, []string{
			"Forwarded", "for=edge", "X-Forwarded-For", "203.0.113.9, 192.0.2.1", "X-Forwarded-Host", "edge.example",
			"X-Forwarded-Proto", "https", "X-Real-Ip", "203.0.113.9",
		}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			inWorld(t, Settings{Proxies: tt.proxies}, func(t *testing.T, w *world) {
				w.get("shop.example/f", lies...).want(200)
				got, fn := w.received(), w.cluster.Functions.Get("shop", "f")
				testenv.Equal(t, "the Host", got.Host, backendHost)
				wantHeaders(t, got.Header, tt.want...)
				wantHeaders(t, got.Header,
					"X-Fission-Function-Uid", string(fn.UID), "X-Fission-Function-Resourceversion", fn.ResourceVersion,
					"X-Fission-Function-Name", "f", "X-Fission-Function-Namespace", "shop", "X-Fission-Full-Url", "/f",
					"Authorization", "Bearer mine", "Traceparent", lies[len(lies)-1], "Upgrade", "", "X-Auth-Token", "")
				testenv.Equal(t, "a forged header arrives", strings.Contains(fmt.Sprint(got.Header), "forged"), false)
			})
		})
	}
}
