package e2e

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/test/testenv"
	"github.com/tenon-faas/tenon/test/testenv/issuer"
)

// awaitAll waits until several new connections, and so every router, all get the status.
func (ns *testNamespace) awaitAll(path string, status int, headers ...string) {
	ns.t.Helper()
	testenv.Eventually(ns.t, func() error {
		answers := concurrently(4*routerCount(), func() answer {
			return ns.get(path, append([]string{"Connection", "close"}, headers...)...)
		})
		return same("the statuses of "+path, countStatuses(answers), fmt.Sprintf("[%d:%d]", status, len(answers)))
	})
}

func TestAPrivateFunctionTakesItsTenantsCredentials(t *testing.T) {
	t.Parallel()
	s := shared(t)
	subject := unique("owner")
	u, other := s.signIn(t, sharedIssuer.Token(subject, nil)), s.signIn(t, sharedIssuer.Token(unique("other"), nil))
	u.addFunction("f", "nodejs", testdata(t, "echo.js"))
	newKey := func(u *user, scope string) object {
		return u.api("POST", "/keys", object{"scopes": []string{scope}}).object(t, 201)
	}
	path := u.prefix + "/f"
	key := newKey(u, "invoke")
	token := key["key"].(string)

	equal(t, "the challenge", u.get(path).want(t, 401, "API key").header.Get("Www-Authenticate"), "Bearer")
	u.await("/fission-function/"+u.name+"/f", 200)
	for _, good := range []string{token, u.token} {
		testenv.Eventually(t, func() error { return u.get(path, bearer(good)...).is(200) })
		omits(t, u.get(path, "Authorization", "Bearer "+good, "X-Auth-Token", good).want(t, 200).body, good)
		equal(t, "the function's own header",
			u.get(path, "X-Auth-Token", good, "Authorization", "Basic mine").echo(t).Headers["authorization"], "Basic mine")
	}
	u.get("/fission-function/"+u.name+"/f", bearer(token)...).want(t, 200)
	for what, bad := range map[string]string{
		"a key that may only read": newKey(u, "read")["key"].(string), "another tenant's key": newKey(other, "invoke")["key"].(string),
		"another tenant's person": other.token, "the subject as a demo login": subject,
		"a token with no signature":   u.token[:strings.LastIndexByte(u.token, '.')+1],
		"an expired token":            sharedIssuer.Token(subject, issuer.Claims{"exp": time.Now().Add(-time.Hour).Unix()}),
		"one for another application": sharedIssuer.Token(subject, issuer.Claims{"aud": "other"}),
	} {
		equal(t, what, u.get(path, bearer(bad)...).status, 401)
		equal(t, what+", by name", u.get("/fission-function/"+u.name+"/f", bearer(bad)...).status, 401)
	}
	u.api("DELETE", "/keys/"+key["id"].(string), nil).want(t, 200)
	u.awaitAll(path, 401, bearer(token)...)
}

func TestATriggerCanAskForCredentials(t *testing.T) {
	t.Parallel()
	ns := shared(t).tenant(t)
	ns.deploy(function{name: "f", code: says("in"), spec: func(f *fissionv1.FunctionSpec) { f.RequestsPerPod = 100 }})
	require := func(value any) {
		ns.patch(&fissionv1.HTTPTrigger{ObjectMeta: ns.meta("f")}, `{"metadata":{"annotations":{"tenon.dev/auth":%s}}}`, asJSON(value))
	}
	token := unique("tenon_key_ci")
	key := &tenonv1.APIKey{
		ObjectMeta: ns.meta("ci"),
		Spec:       tenonv1.APIKeySpec{SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(token))), Scopes: []string{"invoke"}},
	}
	ns.create(key)
	person := sharedIssuer.Token("listed", nil)
	member := sharedIssuer.Token("member", issuer.Claims{"groups": []string{"tenon-ops"}})
	ns.patch(ns.object(), `{"metadata":{"annotations":{"tenon.dev/callers":"prod/listed, prod/group:tenon-ops"}}}`)

	require("api-key")
	ns.awaitAll("/f", 401, bearer(person)...)
	ns.awaitAll("/f", 200, bearer(token)...)
	ns.get("/f", bearer(ns.token())...).want(t, 200)
	ns.patch(key, `{"spec":{"expiresAt":%s}}`, asJSON(metav1.NewTime(time.Now().Add(-time.Minute))))
	ns.awaitAll("/f", 401, bearer(token)...)

	require("oidc")
	ns.awaitAll("/f", 200, bearer(person)...)
	ns.awaitAll("/f", 200, bearer(member)...)
	ns.get("/f", bearer(sharedIssuer.Token("group:tenon-ops", nil))...).want(t, 401)
	ns.patch(ns.object(), `{"metadata":{"annotations":{"tenon.dev/callers":null}}}`)
	ns.awaitAll("/f", 401, bearer(person)...)

	require("apikey")
	ns.awaitEvent("Invalid", "tenon.dev/auth", "write api-key, oidc")
	ns.awaitAll("/f", 404)
	require(nil)
	ns.awaitAll("/f", 200)
}

func TestFissionsLogin(t *testing.T) {
	t.Parallel()
	s := (&server{environ: []string{"AUTH_PASSWORD=secret", "JWT_SIGNING_KEY=signing"}}).start(t)
	ns := s.tenant(t)
	u := s.user(t)
	ns.deploy(function{name: "f", code: testdata(t, "echo.js")})
	u.addFunction("f", "nodejs", says("private"))
	login := func(body string, headers ...string) answer {
		return ns.do("POST", "/auth/login", strings.NewReader(body), headers...)
	}
	const right, wrong = `{"username":"admin","password":"secret"}`, `{"username":"admin","password":"guess"}`

	login("{").want(t, 400)
	login(wrong).want(t, 401)
	var given struct{ Accesstoken, Tokentype string }
	testenv.Must(t, json.Unmarshal([]byte(login(right).want(t, 201).body), &given))
	equal(t, "the type", given.Tokentype, "Bearer")
	var claims jwt.RegisteredClaims
	_, err := jwt.ParseWithClaims(given.Accesstoken, &claims, func(*jwt.Token) (any, error) {
		return []byte("signing"), nil
	}, jwt.WithIssuer("fission"))
	testenv.Must(t, err)

	sign := func(key string, lasts time.Duration) []string {
		token, err := jwt.NewWithClaims(jwt.SigningMethodHS256,
			jwt.MapClaims{"iss": "fission", "exp": time.Now().Add(lasts).Unix()}).SignedString([]byte(key))
		testenv.Must(t, err)
		return bearer(token)
	}
	for path, status := range map[string]int{"/f": 200, "/fission-function/" + ns.name + "/f": 200, "/_version": 200, "/none": 404} {
		omits(t, ns.get(path, bearer(given.Accesstoken)...).want(t, status).body, given.Accesstoken)
		ns.get(path, sign("signing", time.Hour)...).want(t, status)
		for _, bad := range [][]string{nil, sign("other", time.Hour), sign("signing", -time.Hour)} {
			ns.get(path, bad...).want(t, 401)
		}
	}
	ns.get("/router-healthz").want(t, 200)
	ns.getAsOperator("/f").want(t, 200)
	u.fn("/f").want(t, 200, "private")
	u.get(u.prefix+"/f", sign("signing", time.Hour)...).want(t, 401)
	u.get("/fission-function/"+u.name+"/f", sign("signing", time.Hour)...).want(t, 404)

	testenv.Eventually(t, func() error { return login(wrong, "X-Forwarded-For", "203.0.113.9").is(429) })
	login(right).want(t, 201)
}

// TestCallersThatLieOrDawdle has no trusted proxy on loopback.
func TestCallersThatLieOrDawdle(t *testing.T) {
	t.Parallel()
	s := (&server{flags: []string{"--client-timeout", "3s"}, untrusted: true}).start(t)
	ns := s.tenantOnPlan(t, object{"calls": object{"inFlight": 1}})
	u := s.user(t)
	ns.deploy(function{name: "f", code: testdata(t, "echo.js")})
	ns.deploy(function{name: "w", code: testdata(t, "actions.js")})
	u.addFunction("f", "nodejs", testdata(t, "echo.js"))

	lies := []string{
		"Forwarded", "for=lie", "X-Forwarded-For", "203.0.113.9", "X-Forwarded-Host", "lie",
		"X-Forwarded-Proto", "lie", "X-Forwarded-Port", "lie", "X-Real-Ip", "lie", "X_Forwarded_For", "lie",
	}
	for _, a := range []answer{ns.get("/f", lies...), u.send("GET", "/fn/f", nil, lies...)} {
		equal(t, "the caller", a.echo(t).Headers["x-forwarded-for"], "127.0.0.1")
		omits(t, a.body, `lie"`)
	}

	begin := func(path string, length int) *bufio.Reader {
		conn, err := net.Dial("tcp", strings.TrimPrefix(s.router, "http://"))
		testenv.Must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		_, err = fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n[",
			path, ns.host(), length)
		testenv.Must(t, cmp.Or(err, conn.SetDeadline(time.Now().Add(50*time.Second))))
		return bufio.NewReader(conn)
	}
	ends := func(conn *bufio.Reader, status int) {
		t.Helper()
		response, err := http.ReadResponse(conn, nil)
		testenv.Must(t, err)
		equal(t, "the status", response.StatusCode, status)
		_, err = io.Copy(io.Discard, conn)
		testenv.Must(t, cmp.Or(err, response.Body.Close()))
	}
	small, unrouted := begin("/f", 100), begin("/none", 100)
	ns.await("/w", 200)
	testenv.Eventually(t, func() error { return same("calls in the router", s.metric(t, "tenon_calls_in_flight") <= 1, true) })
	large := begin("/w/hold", 1<<20)
	ends(small, 408)
	ends(unrouted, 404)
	ends(large, 408)
	ns.await("/w", 200)
}
