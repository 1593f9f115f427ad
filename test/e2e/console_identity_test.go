package e2e

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
	"github.com/tenon-faas/tenon/test/testenv/issuer"
)

func namespaceOf(subject string) string {
	sum := sha256.Sum256([]byte(subject))
	return "fission-" + hex.EncodeToString(sum[:8])
}

func TestConsoleSignIn(t *testing.T) {
	t.Parallel()
	s := shared(t)
	nobody := s.client(t, "")
	login := unique("demo")
	hasFields(t, nobody.api("POST", "/auth", object{"token": login}).object(t, 200),
		object{"ok": true, "env": "test", "namespace": namespaceOf(login), "email": ""})
	u := s.signIn(t, login)
	nsObject := u.object()
	testenv.Must(t, u.read(nsObject))
	equal(t, "labels", nsObject.Labels["fission.io/managed"]+" "+nsObject.Labels["managed-by"], "true fission-console")
	omits(t, fmt.Sprint(nsObject.Annotations), login)
	status := nobody.api("GET", "/ns/status", nil, "Authorization", "Bearer "+login).object(t, 200)
	hasFields(t, status, object{"namespace": u.name, "ready": true, "phase": "active"})
	for i, name := range []string{"created", "rbac", "control-plane"} {
		hasFields(t, status["stages"].([]any)[i].(object), object{"name": name, "ready": true})
	}

	nobody.api("POST", "/auth", object{"token": " "}).refused(t, 400, "token")
	nobody.api("POST", "/auth", object{"token": "short"}).refused(t, 401, "6")
	nobody.api("GET", "/functions", nil).refused(t, 401, "X-Auth-Token")
	key := u.api("POST", "/keys", object{"scopes": []string{"read"}}).object(t, 201)["key"].(string)
	s.signIn(t, unique("john.doe.smith"))
	for _, token := range []string{
		"eyJhbGciOiJub25lIn0.e30.", "eyJhbGciOi.cut-short", "tenon_key_made_up", s.admin.Token, u.testNamespace.token(),
		`"` + s.admin.Token + `"`, key[1:],
	} {
		s.client(t, token).api("GET", "/functions", nil).refused(t, 401)
	}

	t.Run("signing in puts back no label", func(t *testing.T) {
		u := u.in(t)
		u.addFunction("kept", "nodejs", says("kept"))
		u.label(tenant.Label, nil)
		u.awaitPhase(tenant.Removed)
		testenv.Eventually(t, func() error { return u.api("GET", "/functions", nil).is(403, "suspended") })
		testenv.Eventually(t, func() error { return nobody.api("POST", "/auth", object{"token": login}).is(403, "suspended") })
		hasFields(t, u.api("GET", "/ns/status", nil).object(t, 200), object{"ready": false, "phase": "removed"})
		u.label(tenant.Label, "true")
		testenv.Eventually(t, func() error { return u.fn("/kept").is(200, "kept") })
	})
}

func TestConsoleProviders(t *testing.T) {
	t.Parallel()
	s := shared(t)
	nobody := s.client(t, "")
	subject := unique("person")
	token := sharedIssuer.Token(subject, nil)
	u := s.signIn(t, token)
	hasFields(t, nobody.api("POST", "/auth", object{"token": token}).object(t, 200),
		object{"env": "prod", "namespace": namespaceOf(subject), "email": subject + "@example.com"})
	u.addFunction("f", "nodejs", says("mine"))

	// The same subject from another provider is another identity.
	s.client(t, subject).api("GET", "/functions", nil).refused(t, 401, "another identity")
	nobody.api("POST", "/auth", object{"token": token, "env": "dev"}).refused(t, 401, "another identity")
	nobody.api("POST", "/auth", object{"token": token, "env": "staging"}).refused(t, 400, "prod, dev")
	u.as(sharedIssuer.Token(subject, issuer.Claims{"exp": time.Now().Add(-time.Minute).Unix()})).fn("/f").refused(t, 401, "expired")
	u.as(sharedIssuer.Token(subject, issuer.Claims{"aud": "other"})).fn("/f").refused(t, 401, "audience")

	other := unique("other")
	byURL := s.signIn(t, sharedIssuer.Token(other, issuer.Claims{"iss": "the cloud"}))
	hasFields(t, nobody.api("POST", "/auth", object{"token": byURL.token}).object(t, 200),
		object{"env": "dev", "namespace": namespaceOf(other), "email": other + "@example.com"})

	t.Run("a team", func(t *testing.T) {
		team := unique("tenon-team")
		member := func(groups ...string) string {
			return sharedIssuer.Token(unique("member"), issuer.Claims{"groups": groups})
		}
		first := s.signIn(t, member("staff", team))
		first.addFunction("shared", "nodejs", says("ours"))
		first.as(member(team)).fn("/shared").want(t, 200, "ours")
		both := first.as(member("tenon-a-first", team))
		both.api("GET", "/functions/shared", nil, "X-Auth-Team", team).want(t, 200)
		first.as(member("staff")).api("GET", "/functions/shared", nil, "X-Auth-Team", team).refused(t, 401, "not of the team")
		first.as(sharedIssuer.Token("group:"+team, nil)).api("GET", "/functions", nil).refused(t, 401, "another identity")
	})

	t.Run("a namespace of the earlier console", func(t *testing.T) {
		subject := unique("earlier")
		ns := s.namespace(t, namespaceOf(subject), tenant.Label, "true", "managed-by", "fission-console")
		ns.deploy(function{name: "old", code: says("from before")})
		s.client(t, subject).api("GET", "/functions", nil).refused(t, 401, "adopt")
		owner := s.client(t, sharedIssuer.Token(subject, nil))
		equal(t, "first requests", countStatuses(concurrently(4, func() answer { return owner.fn("/old") })), "[200:4]")
		ns.get("/old").want(t, 200, "from before")
		testenv.Eventually(t, func() error { return s.client(t, subject).api("GET", "/functions", nil).is(401, "another identity") })
	})
}

func TestConsoleAPIKeys(t *testing.T) {
	t.Parallel()
	u := sharedPlain(t).user(t)
	u.addFunction("f", "nodejs", mirrorJS)
	keys := map[string]*user{}
	ids := map[string]string{}
	for _, scope := range []string{"read", "invoke", "deploy"} {
		key := u.api("POST", "/keys", object{"name": "for " + scope, "scopes": []string{scope}, "ttl": "1d"}).object(t, 201)
		keys[scope] = u.as(key["key"].(string))
		ids[scope] = key["id"].(string)
	}
	for scope, want := range map[string][3]int{"read": {200, 403, 403}, "invoke": {403, 200, 403}, "deploy": {200, 403, 200}} {
		key := keys[scope]
		equal(t, "what "+scope+" gets", [3]int{
			key.api("GET", "/functions/f", nil).status, key.fn("/f").status, key.api("PATCH", "/functions/f", object{"timeout": 9}).status,
		}, want)
		key.api("POST", "/keys", object{"scopes": []string{"deploy"}}).refused(t, 403, "person")
	}
	omits(t, keys["invoke"].fn("/f").want(t, 200, `"headers"`).body, "tenon_key")
	u.api("POST", "/keys", object{"scopes": []string{"admin"}}).refused(t, 400, "scopes")
	u.api("POST", "/keys", object{}).refused(t, 400, "scopes")

	stored := &tenonv1.APIKey{ObjectMeta: u.meta(ids["read"])}
	testenv.Must(t, u.read(stored))
	token := keys["read"].token
	omits(t, string(asJSON(stored))+u.api("GET", "/keys", nil).want(t, 200, "for read").body, token[len(token)-20:])
	u.as(token[:len(token)-8]+"aaaaaaaa").api("GET", "/functions", nil).refused(t, 401)
	u.patch(stored, `{"spec":{"expiresAt":"2020-01-01T00:00:00Z"}}`)
	keys["read"].api("GET", "/functions", nil).refused(t, 401, "expired")
	u.api("DELETE", "/keys/"+ids["invoke"], nil).want(t, 200)
	keys["invoke"].fn("/f").refused(t, 401, "revoked")
	equal(t, "keys", len(u.api("GET", "/keys", nil).objects(t)), 2)
}

// Every route comes from the OpenAPI document, so a new one cannot be forgotten.
func TestConsoleKeepsTenantsApart(t *testing.T) {
	t.Parallel()
	s := sharedPlain(t)
	owner, other := s.user(t), s.user(t)
	owner.addFunction("theirs", "nodejs", says("theirs"))
	owner.api("PUT", "/functions/theirs/code", object{"code": says("still theirs")}).want(t, 200)
	owner.api("POST", "/timetriggers", object{"name": "theirs", "functionName": "theirs", "cron": "@yearly"}).want(t, 201)
	owner.api("PUT", "/secrets/theirs", object{"value": "x"}).want(t, 200)
	key := owner.api("POST", "/keys", object{"name": "theirs", "scopes": []string{"read"}}).object(t, 201)["id"].(string)
	before := owner.storedObjects()

	var document struct {
		OpenAPI string
		Paths   map[string]map[string]struct{ Security []any }
	}
	s.client(t, "").api("GET", "/openapi.json", nil).decode(t, &document)
	equal(t, "openapi", document.OpenAPI, "3.1.0")
	tried := 0
	for pattern, methods := range document.Paths {
		for method, operation := range methods {
			method = strings.ToUpper(method)
			ask := func(u *user, name, id, prefix string) answer {
				path := strings.NewReplacer("{name}", name, "{id}", id, "{revision}", "1", "/{route}", prefix+"/"+name).Replace(pattern)
				if !strings.HasPrefix(path, "/fn/") {
					path = "/console/api" + path
				}
				return u.send(method, path, object{"code": says("taken"), "timeout": 1, "cron": "@daily"})
			}
			if operation.Security != nil {
				ask(other.as(""), "theirs", key, owner.prefix).refused(t, 401)
			}
			switch {
			case pattern == "/secrets/{name}" && method == "PUT": // this creates a secret in the caller's own tenant
			case strings.Contains(pattern, "{"):
				tried++
				got := ask(other, "theirs", key, owner.prefix).refused(t, 404).body
				got = regexp.MustCompile("theirs|"+key).ReplaceAllString(got, "absent")
				equal(t, method+" "+pattern, got, ask(other, "absent", "absent", other.prefix).body)
			case method == "GET":
				omits(t, ask(other, "", "", "").want(t, 200).body, "theirs", owner.name)
			}
		}
	}
	equal(t, "enough routes were tried", tried >= 20, true)
	other.fn("/theirs").refused(t, 404)
	other.api("POST", "/timetriggers", object{"name": "t", "functionName": "theirs", "cron": "@daily"}).refused(t, 404)
	hasFields(t, other.addFunction("squat", "nodejs", says("squat"), object{"route": owner.prefix + "/theirs"}),
		object{"route": other.prefix + owner.prefix + "/theirs"})
	fetch(t.Context(), "GET", s.router+owner.prefix+"/theirs", nil, "Authorization", "Bearer "+other.testNamespace.token()).want(t, 401)
	equal(t, "the owner's objects", owner.storedObjects(), before)
	owner.fn("/theirs").want(t, 200, "still theirs")
}

func TestSignUpsAreTheOperatorsToLimit(t *testing.T) {
	t.Parallel()
	provider, err := issuer.Start("127.0.0.1")
	testenv.Must(t, err)
	defer provider.Close()
	path := filepath.Join(tempDir(t), "identity.yaml")
	configure := func(signUps string) {
		config := "\uFEFFproviders:\r\n  - {name: prod, issuer: %q, audiences: [tenon]}\r\n" +
			"signUps: {emailDomains: [example.com], claims: {plan: [paid]}, %s}\r\n"
		testenv.Must(t, os.WriteFile(path, fmt.Appendf(nil, config, provider.URL(), signUps), 0o644))
	}
	configure("perMinute: 2")
	s := (&server{
		flags:   []string{"--identity-config", path, "--demo-logins=false"},
		environ: []string{"QUOTA_FUNCTIONS=1", "QUOTA_UNPACKED_SIZE=1Ki"},
	}).start(t)
	signUp := func(subject string, claims issuer.Claims) answer {
		return s.client(t, provider.Token(subject, claims)).api("GET", "/functions", nil)
	}
	paid := issuer.Claims{"plan": "paid"}
	s.client(t, "a demo login").api("GET", "/functions", nil).refused(t, 401, "--demo-logins")
	signUp("free", issuer.Claims{"plan": "free"}).refused(t, 403, "claim plan")
	signUp("outsider", issuer.Claims{"plan": "paid", "email": "a@example.com.evil.test"}).refused(t, 403, "e-mail")
	signUp("first", paid).want(t, 200)
	signUp("second", paid).want(t, 200)
	equal(t, "Retry-After", signUp("third", paid).refused(t, 429).header.Get("Retry-After"), "30")

	u := s.signIn(t, provider.Token("first", nil)) // the rules are for signing up only
	u.upload("POST", "/functions", testenv.Zip(t, files{"main.py": strings.Repeat("#", 2000)}),
		"name", "z", "language", "python").refused(t, 413)
	u.addFunction("one", "python", pythonSays("x"))
	u.api("POST", "/functions", object{"name": "two", "language": "python", "code": "x"}).refused(t, 403, "1 of 1")

	provider.Down.Store(true)
	u.api("GET", "/functions", nil).want(t, 200)
	configure("maxTenants: 3")
	s.crash(t)
	u.api("GET", "/functions", nil).refused(t, 503, "identity provider prod")
	provider.Down.Store(false)
	testenv.Eventually(t, func() error { return u.api("GET", "/functions/one", nil).is(200) })
	equal(t, "sign-ups for the last place", countStatuses(concurrently(5, func() answer {
		return signUp(unique("late"), paid)
	})), "[200:1 403:4]")

	configure("perMinute: soon")
	contains(t, (&server{flags: s.flags}).startFails(t), "identity.yaml", "perMinute")
}

func TestDemoLoginsAreOnlyForThisMachine(t *testing.T) {
	t.Parallel()
	u := shared(t).user(t)
	u.api("GET", "/functions", nil, "Host", "localhost:8080").want(t, 200)
	u.api("GET", "/functions", nil, "Host", "rebound.example:8080").refused(t, 401, "--demo-logins-hosts")
	u.api("POST", "/auth", object{"token": u.token}, "Sec-Fetch-Site", "cross-site").refused(t, 401, "other sites")
}
