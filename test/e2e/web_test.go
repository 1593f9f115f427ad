package e2e

import (
	"html"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

func identityFlags(t *testing.T, config object) []string {
	t.Helper()
	path := filepath.Join(tempDir(t), "identity.json")
	testenv.Must(t, os.WriteFile(path, asJSON(config), 0o644))
	return []string{"--identity-config", path}
}

// visitor is a browser without scripts, which sends only what a test says.
type visitor struct {
	*user
	cookie, csrf string
}

func (s *server) postToken(t *testing.T, form url.Values, headers ...string) answer {
	return s.client(t, "").send("POST", "/console/signin", form.Encode(),
		append(headers, "Content-Type", "application/x-www-form-urlencoded")...)
}

func (s *server) visitAs(t *testing.T, token string) *visitor {
	t.Helper()
	line := s.postToken(t, url.Values{"token": {token}}).want(t, 303).header.Get("Set-Cookie")
	contains(t, line, "HttpOnly", "SameSite=Lax")
	return s.visitWith(t, line[:strings.IndexByte(line, ';')])
}

func (s *server) visitWith(t *testing.T, cookie string) *visitor {
	t.Helper()
	v := &visitor{user: s.client(t, ""), cookie: cookie}
	v.csrf = regexp.MustCompile(`name="csrf" content="([^"]+)"`).FindStringSubmatch(v.page("/reference").want(t, 200).body)[1]
	return v
}

func (v *visitor) page(path string) answer {
	return v.send("GET", "/console"+path, nil, "Cookie", v.cookie)
}

func (v *visitor) script(method, path string, body any) answer {
	return v.send(method, "/console/ui"+path, body, "Cookie", v.cookie, "X-Csrf-Token", v.csrf)
}

func (v *visitor) signOut() {
	v.t.Helper()
	v.send("POST", "/console/signout", nil, "Cookie", v.cookie).want(v.t, 303)
}

func TestWebKeepsItsCookieToItself(t *testing.T) {
	t.Parallel()
	s := shared(t)
	u, other := s.user(t), s.user(t)
	v, stranger := s.visitAs(t, u.token), s.visitAs(t, other.token)
	u.addFunction("f", "nodejs", `module.exports = async ({ request }) => ({
		status: 200, body: "<script>1</script>" + request.headers.cookie,
		headers: { "Content-Type": "text/html", "Set-Cookie": ["tenon_session=forged", "own=1"] },
	});`, object{"public": true})
	omits(t, v.cookie, u.token)
	policy := v.page("/functions/f").want(t, 200, "&lt;script&gt;1").header.Get("Content-Security-Policy")
	contains(t, policy, "default-src 'none'", "script-src 'self';", "frame-ancestors 'none'")
	omits(t, policy, "unsafe")
	stranger.page("/functions/f").want(t, 404)

	for _, path := range []string{"/fn/f", "/console/api/functions"} {
		v.send("GET", path, nil, "Cookie", v.cookie, "X-Csrf-Token", v.csrf).want(t, 401)
	}
	omits(t, v.script("GET", "/api/%2e%2e/%2e%2e/fn/f", nil).want(t, 404).body, "<script>")
	through := u.send("GET", "/fn/f", nil, "Cookie", v.cookie+"; own=1")
	equal(t, "the policy of /fn", through.header.Get("Content-Security-Policy"), "sandbox")
	equal(t, "the cookies through /fn", through.want(t, 200).body+through.header.Get("Set-Cookie"), "<script>1</script>undefined")
	own := u.get(u.prefix+"/f", "Cookie", "own=1; "+v.cookie)
	equal(t, "the cookies that the function sees", own.want(t, 200).body, "<script>1</script>own=1")
	equal(t, "those that it sets", strings.Join(own.header["Set-Cookie"], " "), "own=1")
	v.script("POST", "/test/f", object{"method": "GET", "headers": "Cookie: typed=1"}).want(t, 200, "typed=1")

	for what, headers := range map[string][]string{
		"with no token": nil, "with another's": {"X-Csrf-Token", stranger.csrf},
		"from another port": {"X-Csrf-Token", v.csrf, "Sec-Fetch-Site", "same-site"},
		"from another site": {"X-Csrf-Token", v.csrf, "Origin", "https://other.example"},
	} {
		equal(t, "a delete "+what, v.send("DELETE", "/console/ui/api/functions/f", nil, append(headers, "Cookie", v.cookie)...).status, 403)
	}
	s.postToken(t, url.Values{"token": {u.token}}, "Sec-Fetch-Site", "cross-site").want(t, 403)
	for what, cookie := range map[string]string{
		"changed": strings.Replace(v.cookie, "=", "=AAAA", 1), "shadowed": stranger.cookie + "; " + v.cookie,
	} {
		equal(t, "a cookie that is "+what, v.send("GET", "/console/ui/api/functions", nil, "Cookie", cookie).status, 401)
	}
	for next, want := range map[string]string{
		"/console/keys": "/console/keys", "//other.example": "/console/", `/console/../\other.example`: "/console/",
	} {
		equal(t, "the way on to "+next, s.postToken(t, url.Values{"token": {u.token}, "next": {next}}).header.Get("Location"), want)
	}
	contains(t, s.postToken(t, url.Values{"token": {u.token}}, "X-Forwarded-Proto", "https").header.Get("Set-Cookie"), "__Host-", "Secure")
	s.postToken(t, url.Values{"token": {"tenon_operator_guess"}}).want(t, 401, "not the operator")
	v.page("/operator").want(t, 403)
	v.script("POST", "/operator/tenants/"+other.name+"/suspend", nil).want(t, 403)

	key := u.api("POST", "/keys", object{"scopes": []string{"read"}}).object(t, 201)
	reader := s.visitAs(t, key["key"].(string))
	reader.script("DELETE", "/api/functions/f", nil).refused(t, 403, "scope deploy")
	v.script("DELETE", "/api/keys/"+key["id"].(string), nil).want(t, 200)
	reader.page("/functions").want(t, 401, "Sign in", "revoked")
	v.script("GET", "/api/usage?format=csv", nil).want(t, 200, "start,tenant")
}

func TestWebTeamsWithLongTokens(t *testing.T) {
	t.Parallel()
	s := shared(t)
	teams := []string{unique("tenon-a"), unique("tenon-b")}
	token := sharedIssuer.Token(unique("member"), object{"groups": teams, "padding": strings.Repeat("x", 6000)})
	s.signIn(t, token).addFunction("of-a", "nodejs", says("a"))
	v := s.visitAs(t, token)
	v.page("/functions").want(t, 200, "of-a", teams[1])
	switchTo := func(team string) answer {
		return v.send("POST", "/console/team", url.Values{"csrf": {v.csrf}, "team": {team}}.Encode(),
			"Cookie", v.cookie, "Content-Type", "application/x-www-form-urlencoded")
	}
	switchTo("tenon-other").want(t, 403)
	equal(t, "the cookie is small", len(v.cookie) < 300, true)
	link := regexp.MustCompile(`id="export" href="/console([^"]+)"`).FindStringSubmatch(v.page("/usage").body)
	export := html.UnescapeString(link[1])
	v.page(export).want(t, 200, "start,tenant")
	v.page("/ui/api/usage?format=csv").want(t, 403, "out of date")

	switchTo(teams[1]).want(t, 303)
	(&testNamespace{t, s, account.NamespaceOf("group:" + teams[1])}).deleteAtEnd()
	testenv.Eventually(t, func() error { return v.page("/functions").is(200, "Create your first function") })
	v.page(export).refused(t, 412, "out of date")
	v.script("GET", "/api/functions", nil).refused(t, 403, "out of date")
	v.script("PUT", "/api/secrets/A", object{"value": "of the first team"}).refused(t, 403, "out of date")
}

func TestWebOperatorSteersTenants(t *testing.T) {
	t.Parallel()
	s := shared(t)
	v := s.visitAs(t, s.admin.Token)
	ns := &testNamespace{t, s, unique("made")}
	ns.deleteAtEnd()
	v.page("/functions").want(t, http.StatusForbidden)
	v.script("POST", "/operator/tenants", object{"name": "kube-x", "plan": "team"}).refused(t, 400, "kube-")
	v.script("POST", "/operator/tenants", object{"name": ns.name, "plan": "standard"}).want(t, 200)
	v.script("POST", "/operator/tenants", object{"name": ns.name, "plan": "standard"}).refused(t, 409, "exists")
	ns.awaitPhase(tenant.Active)
	v.page("/operator?q="+ns.name).want(t, 200, "/console/operator/tenants/"+ns.name)
	v.script("POST", "/operator/tenants/"+ns.name+"/suspend", nil).want(t, 200, "suspended")
	testenv.Eventually(t, func() error { return v.page("/operator/tenants/"+ns.name).is(200, "Resume", "Create tenant") })

	nsObject := ns.object()
	testenv.Must(t, ns.read(nsObject))
	v.script("DELETE", "/operator/tenants/"+ns.name+"?uid=earlier", nil).want(t, 404)
	v.script("DELETE", "/operator/tenants/"+ns.name+"?uid="+string(nsObject.UID), nil).want(t, 200)
	testenv.Eventually(t, func() error {
		err := ns.read(nsObject)
		return same("it is being deleted", apierrors.IsNotFound(err) || nsObject.DeletionTimestamp != nil, true)
	})
	if labelled := s.tenant(t); onCluster {
		nsObject := labelled.object()
		testenv.Must(t, labelled.read(nsObject))
		v.script("DELETE", "/operator/tenants/"+nsObject.Name+"?uid="+string(nsObject.UID), nil).refused(t, 403, "kubectl delete namespace")
	}
}

func TestWebTemplatesRun(t *testing.T) {
	t.Parallel()
	u := sharedPlain(t).user(t)
	v := u.srv.visitAs(t, u.token)
	templates := regexp.MustCompile(`value="(\w+)" data-starter="([^"]+)"`).FindAllStringSubmatch(v.page("/new").want(t, 200).body, -1)
	equal(t, "templates", len(templates), 5)
	for _, match := range templates {
		language := match[1]
		code := html.UnescapeString(match[2])
		testenv.Program(t, map[string]string{"python": "python3", "nodejs": "node", "go": "go", "php": "php", "ruby": "ruby"}[language])
		u.addFunction(language, language, code)
		var call struct{ Answer object }
		v.script("POST", "/test/"+language, object{"method": "GET", "path": "/?name=you"}).want(t, 200, "Hello, you!").decode(t, &call)
		hasFields(t, call.Answer, object{"status": 200})
		broken := v.script("POST", "/check", object{"language": language, "code": code + "\n)("}).want(t, 200, `"ok":false`).body
		equal(t, "a line is named in "+broken, regexp.MustCompile(`main\.\w+:\d+`).MatchString(broken), true)
	}
}
