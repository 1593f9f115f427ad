package console

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestEveryRouteButTwoNeedsAValidToken(t *testing.T) {
	f := newFixture(t)
	owner := f.newTenant("f")
	var open []string
	for _, e := range f.endpoints() {
		if !e.needsToken {
			open = append(open, e.id)
			continue
		}
		owner.as("").send(e.method, e.path("f", "id"), nil).refused(401, api.TokenHeader)
		owner.as("tenon_key_made_up").send(e.method, e.path("f", "id"), nil).refused(401, "no API key")
	}
	slices.Sort(open)
	testenv.Equal(t, "the routes that need no token", open, []string{"getOpenAPI", "signIn"})
}

func TestSigningInMakesATenantOnce(t *testing.T) {
	nobody := caller{fixture: newFixture(t)}
	const login = "a new login"
	name := account.NamespaceOf(login)
	for range 2 {
		got := decoded[api.SignedIn](nobody.send("POST", "/auth", api.SignIn{Token: " " + login + "\n"}).want(200))
		testenv.Equal(t, "the answer", got, api.SignedIn{OK: true, Env: "test", Namespace: name, Prefix: "/" + name[len("fission-"):][:12]})
	}
	testenv.Equal(t, "the audit trail", nobody.as(login).trail(), []string{"demo signUp 200"})
	nobody.get("/ns/status", "Authorization", "Bearer "+login).want(200, name, `"ready":true,"phase":"active"`)

	nobody.get("/functions", "Authorization", "Basic "+login).refused(401, api.TokenHeader)
	nobody.send("POST", "/auth", api.SignIn{Token: " "}).refused(400, "token is missing")
	nobody.send("POST", "/auth", api.SignIn{Token: "short"}).refused(401, "6")
	nobody.send("POST", "/auth", api.SignIn{Token: login, Team: "theirs"}).refused(401, "not of the team")
	nobody.send("POST", "/auth", api.SignIn{Token: strings.Repeat("x", maxSmallJSON)}).refused(413, "64 KiB")
}

func TestDemoLoginsComeOnlyFromThisMachinesPages(t *testing.T) {
	owner := newFixture(t).newTenant()
	key, _ := owner.newKey("read")
	from := func(c caller, host string) answer {
		r := c.request("GET", "/functions", nil)
		r.Host = host
		return c.do(r)
	}
	for _, host := range []string{"localhost:8080", "127.0.0.1", "[::1]:80", "Console.Test:8080"} {
		from(owner, host).want(200)
	}
	from(owner, "rebound.example:8080").refused(401, "--demo-logins-hosts")
	from(key, "rebound.example:8080").want(200)
	owner.send("POST", "/auth", api.SignIn{Token: owner.token}, "Sec-Fetch-Site", "cross-site").refused(401, "other sites")
}

func TestAKeyCanDoOnlyWhatItsScopeAllows(t *testing.T) {
	f := newFixture(t)
	owner := f.newTenant()
	allowedScopes := func(e endpoint) []string {
		switch {
		case !e.needsToken, e.id == "getStatus":
			return []string{"read", "invoke", "deploy"}
		case strings.HasPrefix(e.pattern, "/keys"):
			return nil
		case e.id == "invoke", strings.HasPrefix(e.pattern, callPath):
			return []string{"invoke"}
		case e.id == "getCall", e.id == "getCallResult":
			return []string{"read", "invoke", "deploy"}
		case e.method == "GET":
			return []string{"read", "deploy"}
		}
		return []string{"deploy"}
	}
	for _, scope := range []string{"read", "invoke", "deploy"} {
		key, _ := owner.newKey(scope)
		for _, e := range f.endpoints() {
			a := key.send(e.method, e.path("absent", "absent"), nil)
			if !slices.Contains(allowedScopes(e), scope) {
				a.refused(403, "API key")
			} else if a.Code == 401 || a.Code == 403 || a.Code >= 500 {
				t.Errorf("%s with the scope %s: got %d %s", e.id, scope, a.Code, a.Body)
			}
		}
	}
}

func TestTheLifeOfAKey(t *testing.T) {
	owner := newFixture(t).newTenant()
	owner.send("POST", "/keys", object{}).refused(400, "scopes")
	owner.send("POST", "/keys", api.NewKey{Scopes: []string{"admin"}}).refused(400, "scopes")
	owner.send("POST", "/keys", api.NewKey{Scopes: []string{"read"}, TTL: "soon"}).refused(400, "ttl")

	made := decoded[api.Key](owner.send("POST", "/keys", api.NewKey{Name: "ci", Scopes: []string{"read"}, TTL: "1d"}).want(201))
	key := owner.as(made.Key)
	key.get("/functions").want(200)
	owner.get("/keys").want(200, made.ID, `"name":"ci"`).omits(made.Key[len(made.Key)-20:])
	owner.as(made.Key[:len(made.Key)-8] + "aaaaaaaa").get("/functions").refused(401)
	owner.send("DELETE", "/keys/"+made.ID, nil).want(200)
	key.get("/functions").refused(401, "revoked")
	owner.send("DELETE", "/keys/"+made.ID, nil).refused(404)

	expired, stored := owner.newKey("read")
	stored.Spec.ExpiresAt = new(metav1.Now())
	testenv.Must(t, owner.kube.Update(t.Context(), stored))
	expired.get("/functions").refused(401, "expired")
}

func TestANeighbourLearnsNothing(t *testing.T) {
	f := newFixture(t)
	owner, neighbour := f.newTenant("theirs"), f.newTenant()
	owner.send("POST", "/timetriggers", api.NewSchedule{Name: "theirs", FunctionName: "theirs", Cron: "@yearly"}).want(201)
	owner.send("PUT", "/secrets/theirs", object{"value": "x"}).want(200)
	_, key := owner.newKey("read")
	before := owner.stored()
	body := object{"code": "taken", "timeout": 1, "cron": "@daily"}
	for _, e := range f.endpoints() {
		switch {
		case e.id == "setSecret": // which makes a secret of the neighbour's own
		case strings.Contains(e.pattern, "{"):
			got := neighbour.send(e.method, e.path("theirs", key.Name), body).refused(404)
			masked := strings.NewReplacer("theirs", "absent", key.Name, "absent").Replace(got.Body.String())
			testenv.Equal(t, e.id, masked, neighbour.send(e.method, e.path("absent", "absent"), body).Body.String())
		case e.method == "GET":
			neighbour.get(e.pattern).want(200).omits("theirs", key.Name, owner.tenant.Name)
		}
	}
	for _, path := range []string{"/usage", "/audit"} {
		neighbour.get(path+"?tenant="+owner.tenant.Name).refused(400, "only the operator")
		neighbour.get(path + "?tenant=" + neighbour.tenant.Name).want(200)
	}
	neighbour.send("POST", "/timetriggers", api.NewSchedule{Name: "t", FunctionName: "theirs", Cron: "@daily"}).refused(404)
	theirRoute := "/" + owner.tenant.Prefix() + "/theirs"
	neighbour.send("POST", "/functions", object{"name": "squat", "language": "nodejs", "code": "x", "route": theirRoute}).
		want(201, `"route":"/`+neighbour.tenant.Prefix()+theirRoute+`"`)
	testenv.Equal(t, "the owner's objects", owner.stored(), before)
}

func TestASuspendedTenantCanOnlySeeWhy(t *testing.T) {
	f := newFixture(t)
	owner := f.newTenant("f")
	key, _ := owner.newKey("deploy")
	before := owner.stored()
	owner.editNamespace(func(ns *corev1.Namespace) { ns.Labels[tenant.SuspendedLabel] = "true" })
	allowed := map[string]string{
		"signIn": `"suspended":true`, "getStatus": `"ready":false,"phase":"suspended"`, "getQuota": `"suspended":true`,
		"getUsage": `"rows"`, "getAudit": `"entries"`, "getOpenAPI": `"openapi"`,
	}
	for _, e := range f.endpoints() {
		a := owner.send(e.method, e.path("f", "id"), api.SignIn{Token: owner.token})
		if text, ok := allowed[e.id]; ok {
			a.want(200, text)
		} else {
			a.refused(403, "suspended", "operator")
		}
	}
	key.send("DELETE", "/functions/f", nil).refused(403, "suspended")
	key.get("/audit?outcome=refused&action=deleteFunction").want(200, "suspended")
	testenv.Equal(t, "the tenant's objects", owner.stored(), before)

	owner.editNamespace(func(ns *corev1.Namespace) { delete(ns.Labels, tenant.SuspendedLabel) })
	owner.get("/fn/f").want(200, "f")
}

func TestARequestWaitsForItsTenantToBeServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		owner := newBubbleFixture(t).newTenant()
		owner.editNamespace(func(ns *corev1.Namespace) { ns.Annotations[phaseAnnotation] = string(tenant.Discovered) })
		owner.get("/ns/status").want(200, `{"name":"control-plane","ready":false,"message":"The tenant is discovered."}`)
		owner.get("/functions").refused(503, "not ready yet", "/ns/status")

		time.AfterFunc(5*time.Second, func() {
			owner.editNamespace(func(ns *corev1.Namespace) { delete(ns.Annotations, phaseAnnotation) })
		})
		owner.get("/functions").want(200)
	})
}
