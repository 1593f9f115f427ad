package e2e

import (
	"bytes"
	"io/fs"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

// signInThroughProxy goes through a proxy like nginx with only proxy_pass, which sends the console's own
// address as the Host, and no header that shows it.
func (s *server) signInThroughProxy(t *testing.T, token string) answer {
	t.Helper()
	console, err := url.Parse(s.env["TENON_CONSOLE_URL"])
	testenv.Must(t, err)
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(console) }})
	defer proxy.Close()
	body := bytes.NewReader(asJSON(object{"token": token}))
	return fetch(t.Context(), "POST", proxy.URL+"/console/api/auth", body,
		"Host", "tenon.example.com", "Content-Type", "application/json")
}

func TestNobodySignsUpByDefaultAndACopiedDataDirectoryIsClosed(t *testing.T) {
	t.Parallel()
	s := (&server{defaultLogins: true, untrusted: true}).start(t)
	stranger := s.client(t, "any token at all")
	stranger.api("GET", "/functions", nil).refused(t, 401, "--demo-logins")
	stranger.api("POST", "/auth", object{"token": stranger.token}, "Host", "localhost").refused(t, 401, "--demo-logins")
	s.signInThroughProxy(t, stranger.token).refused(t, 401, "--demo-logins")
	s.awaitOutput(t, "Nobody can sign up yet")

	testenv.Must(t, s.stop())
	testenv.Must(t, filepath.WalkDir(s.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Chmod(path, map[bool]fs.FileMode{true: 0o755, false: 0o644}[entry.IsDir()])
	}))
	s.flags = append(s.flags, "--demo-logins")
	testenv.Must(t, s.launch())
	s.signInThroughProxy(t, stranger.token).want(t, 200) // so it was the default that refused, and not the proxy
	for _, name := range []string{
		"admin-token", "metrics-token", "tenant-token-key", "api-server.pem", "kubeconfig", "env",
		"etcd", "blobs", "streams",
	} {
		info, err := os.Stat(filepath.Join(s.dir, name))
		testenv.Must(t, err)
		equal(t, "what others may do with "+name, info.Mode().Perm()&0o077, 0)
	}
}

func TestMetricsNameTenantsOnlyToATokenForThem(t *testing.T) {
	t.Parallel()
	s := shared(t)
	ns := s.tenant(t)
	ns.deploy(function{name: "f", code: says("hi")})
	tokens := []string{s.admin.Token}
	if !onCluster {
		tokens = append(tokens, s.env["TENON_METRICS_TOKEN"])
		fetch(t.Context(), "GET", s.admin.URL+"/tenants", nil, bearer(tokens[1])...).refused(t, 401)
	}
	ns.get("/f").want(t, 200)
	admins := s.admins(t)
	for _, token := range tokens {
		testenv.Eventually(t, func() error {
			var all strings.Builder
			for _, url := range admins {
				all.WriteString(fetch(t.Context(), "GET", url+"/metrics", nil, bearer(token)...).want(t, 200).body)
			}
			return lacks(all.String(), ns.name)
		})
	}
	for _, url := range admins {
		open := fetch(t.Context(), "GET", url+"/metrics", nil).want(t, 200, "go_goroutines")
		omits(t, open.body, ns.name, "function_name", "path=")
		fetch(t.Context(), "GET", url+"/metrics", nil, bearer(ns.token())...).refused(t, 401)
	}
}

func TestOnlyASignInBringsBackADeletedTenantAndWithItsSuspension(t *testing.T) {
	t.Parallel()
	s := shared(t)
	u := s.client(t, unique("user"))
	u.name = namespaceOf(u.token)
	u.deleteAtEnd()
	first := concurrently(4, func() answer { return u.api("GET", "/functions", nil) })
	equal(t, "the very first requests", countStatuses(first), "[200:4]")
	staysDeleted := func() {
		t.Helper()
		u.destroy()
		for _, path := range []string{"/functions", "/ns/status", "/quota", "/functions"} {
			testenv.Eventually(t, func() error { return u.api("GET", path, nil).is(401, "has been deleted") })
		}
		u.awaitGone()
	}
	signIn := func() (fields object) {
		testenv.Eventually(t, func() error { // another console may not have seen the deletion yet
			a := u.api("POST", "/auth", object{"token": u.token})
			if a.status == 200 {
				fields = a.object(t, 200)
			}
			return a.is(200)
		})
		return fields
	}
	staysDeleted()
	equal(t, "suspended", signIn()["suspended"], nil)

	s.runTenonAtController(t, 0, "tenants", "suspend", u.name)
	staysDeleted()
	hasFields(t, signIn(), object{"suspended": true})
	u.awaitPhase(tenant.Suspended)
	testenv.Eventually(t, func() error { return u.api("GET", "/functions", nil).is(403, "suspended") })
	s.runTenonAtController(t, 0, "tenants", "resume", u.name)
	testenv.Eventually(t, func() error { return u.api("GET", "/functions", nil).is(200) })
}

func TestAnImportBringsBackNoRevokedCredential(t *testing.T) {
	t.Parallel()
	s := shared(t)
	u := s.user(t)
	path := filepath.Join(tempDir(t), "backup.zip")
	newKey := func() (id string, holder *user) {
		key := u.api("POST", "/keys", object{"scopes": []string{"read"}}).object(t, 201)
		return key["id"].(string), u.as(key["key"].(string))
	}
	revokedID, revoked := newKey()
	deletedID, deleted := newKey()
	_, kept := newKey()
	leaked := u.testNamespace.token()
	s.runTenon(t, 0, "export", path, u.name)

	u.api("DELETE", "/keys/"+revokedID, nil).want(t, 200)
	u.delete(&tenonv1.APIKey{ObjectMeta: u.meta(deletedID)})
	u.patch(u.object(), `{"metadata":{"annotations":{%q:"2"}}}`, tenant.TokenAnnotation)
	output := s.runTenon(t, 0, "import", path, "--on-conflict=replace")
	equal(t, "keys that are said to stay revoked", strings.Count(output, "stays revoked"), 2)
	revoked.api("GET", "/functions", nil).refused(t, 401)
	deleted.api("GET", "/functions", nil).refused(t, 401)
	nsObject := u.object()
	testenv.Must(t, u.read(nsObject))
	equal(t, "the generation of the tenant's token", nsObject.Annotations[tenant.TokenAnnotation], "2")
	testenv.Eventually(t, func() error { return same("it has the leaked token", u.testNamespace.token() == leaked, false) })

	u.destroy()
	s.runTenon(t, 0, "import", path)
	testenv.Eventually(t, func() error { return kept.api("GET", "/functions", nil).is(200) })
	revoked.api("GET", "/functions", nil).refused(t, 401)
}
