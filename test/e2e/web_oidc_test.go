package e2e

import (
	"bufio"
	"log/slog"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/auth/identity"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/console"
	"github.com/tenon-faas/tenon/internal/console/deploy"
	"github.com/tenon-faas/tenon/internal/console/web"
	"github.com/tenon-faas/tenon/internal/record/audit"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
	"github.com/tenon-faas/tenon/test/testenv/broker"
)

// consoleHost is the name that both consoles are reached by, as behind one load balancer.
const consoleHost = "console.example.com"

// oidcProvider is npm's oidc-provider, as testdata/oidc/provider.mjs sets it up.
type oidcProvider struct {
	t      *testing.T
	issuer string
}

func startOIDCProvider(t *testing.T, clientID, secret string) *oidcProvider {
	t.Helper()
	if _, err := os.Stat("../../node_modules/oidc-provider"); err != nil {
		testenv.Missing(t, "oidc-provider, which npm ci installs,")
	}
	cmd := exec.Command(testenv.Program(t, "node"), "testdata/oidc/provider.mjs",
		clientID, secret, "http://"+consoleHost+"/console/callback")
	problems := &buffer{}
	cmd.Stderr = problems
	stdin, err := cmd.StdinPipe()
	testenv.Must(t, err)
	stdout, err := cmd.StdoutPipe()
	testenv.Must(t, err)
	testenv.Must(t, cmd.Start())
	t.Cleanup(func() {
		_ = stdin.Close()
		_ = cmd.Wait()
	})
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if issuer, found := strings.CutPrefix(lines.Text(), "issuer "); found {
			return &oidcProvider{t, issuer}
		}
	}
	t.Fatalf("oidc-provider did not start:\n%s", problems)
	return nil
}

func (p *oidcProvider) counts() (counts struct{ Refreshed, Refused, Revoked int }) {
	p.t.Helper()
	fetch(p.t.Context(), "GET", p.issuer+"/test/counts", nil).decode(p.t, &counts)
	return counts
}

func (p *oidcProvider) setGroups(groups ...string) {
	p.t.Helper()
	fetch(p.t.Context(), "POST", p.issuer+"/test/groups?"+strings.Join(groups, ","), nil).want(p.t, 200)
}

// signIn leaves from one console, logs in and consents at the provider, and comes back to another console.
func (p *oidcProvider) signIn(login string, from, to *server) (cookie string) {
	t := p.t
	t.Helper()
	left := from.client(t, "").send("GET", "/console/signin/npm-sso", nil, "Host", consoleHost).want(t, 303)
	jar, err := cookiejar.New(nil)
	testenv.Must(t, err)
	client := &http.Client{Jar: jar, CheckRedirect: func(next *http.Request, _ []*http.Request) error {
		if next.URL.Host == consoleHost {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	response, err := client.Get(left.header.Get("Location"))
	testenv.Must(t, err)
	testenv.Must(t, response.Body.Close())
	for _, prompt := range []string{"login", "consent"} {
		response, err = client.PostForm(response.Request.URL.String(), url.Values{"prompt": {prompt}, "login": {login}})
		testenv.Must(t, err)
		testenv.Must(t, response.Body.Close())
	}
	callback, err := response.Location()
	testenv.Must(t, err)
	flow, _, _ := strings.Cut(left.header.Get("Set-Cookie"), ";")
	back := to.client(t, "").send("GET", callback.RequestURI(), nil, "Host", consoleHost, "Cookie", flow).want(t, 303)
	lines := back.header["Set-Cookie"]
	cookie, _, _ = strings.Cut(lines[len(lines)-1], ";")
	return cookie
}

// secondConsole runs another console in the test's process, as a cluster's second replica would be: it shares the
// server's Kubernetes API, JetStream and operator's token, and nothing else.
func (s *server) secondConsole(t *testing.T, natsURL, identityFile string) *server {
	t.Helper()
	log := slog.New(slog.DiscardHandler)
	metrics := prometheus.NewRegistry()
	config, err := s.restConfig()
	testenv.Must(t, err)
	cluster, err := kube.Connect(config)
	testenv.Must(t, err)
	namespaces := kube.Watch(cluster, &corev1.Namespace{}, "", metav1.ListOptions{})
	providers, err := identity.ReadConfig(identityFile)
	testenv.Must(t, err)
	streams, err := stream.Settings{URL: natsURL}.Dial()
	testenv.Must(t, err)

	listener := httptest.NewUnstartedServer(nil)
	trail := audit.New(streams, metrics, log)
	opts := console.Options{
		Config: console.Config{Identity: providers}, Address: listener.Listener.Addr(), DefaultRouterURL: s.router,
		Audit: trail, Metrics: metrics, Log: log,
		Resources: console.QuotaMeter{Client: cluster.Client},
		Functions: deploy.NewWriter(deploy.Options{Client: cluster.Client, Plans: tenant.NewPlans(plan.Builtin(0)), Log: log}),
		Accounts: account.New(account.Options{
			Client: cluster.Client, Namespaces: namespaces, Config: providers, Verifier: identity.NewVerifier(providers, false),
			History: account.NewHistory(streams, namespaces, log), Log: log,
		}),
	}
	listener.Config.Handler = web.New(web.Options{
		Console: console.New(opts), OperatorAPI: http.NotFoundHandler(), OperatorToken: s.admin.Token, Streams: streams,
	})
	stop := lifecycle.Start(t.Context(), cluster.Run)
	t.Cleanup(func() {
		listener.Close()
		stop()
		_ = trail.Close()
		_ = streams.Close()
	})
	testenv.Must(t, cluster.WaitForSync(t.Context()))
	listener.Start()
	return &server{env: map[string]string{"TENON_CONSOLE_URL": listener.URL}}
}

func TestWebSignsInAtOIDCProviderThroughTwoConsoles(t *testing.T) {
	t.Parallel()
	const secret = "a secret: with +&%"
	// The second console reads this process's environment. No other test has a provider of this name.
	testenv.Must(t, os.Setenv("TENON_CLIENT_SECRET_NPM_SSO", secret))
	provider := startOIDCProvider(t, "tenon", secret)
	natsURL := broker.NewNATS(t, &natsserver.Options{Host: "127.0.0.1"}).ClientURL()
	flags := identityFlags(t, object{
		"providers": []object{{
			"name": "npm-sso", "issuer": provider.issuer, "clientID": "tenon", "teamPrefix": "team-",
			"scopes": []string{"openid", "email", "groups", "offline_access"}, "prompt": "consent",
		}},
		"signUps": object{"emailDomains": []string{"example.com"}},
	})
	first := startPlain(t, append(flags, "--nats-url", natsURL)...)
	second := first.secondConsole(t, natsURL, flags[1])

	for round, login := range []string{"ann", "bare-bob"} {
		provider.setGroups("team-a")
		cookie := provider.signIn(login, first, second)
		equal(t, "the cookie is small", len(cookie) < 300, true)
		visitors := []*visitor{first.visitWith(t, cookie), second.visitWith(t, cookie)}

		// Requests come to both consoles at once, until the refresh token has been replaced twice.
		before := provider.counts().Refreshed
		testenv.Eventually(t, func() error {
			var requests sync.WaitGroup
			for i := range 4 {
				requests.Go(func() {
					status := visitors[i%2].script("GET", "/api/ns/status", nil)
					if err := status.is(200, account.NamespaceOf("group:team-a")); err != nil {
						t.Error(login, err)
					}
				})
			}
			requests.Wait()
			return same("renewed twice", t.Failed() || provider.counts().Refreshed >= before+2, true)
		})
		provider.setGroups("team-a", "team-b")
		testenv.Eventually(t, func() error {
			return visitors[1].page("/reference").is(200, login+"@example.com", "team-b")
		})

		visitors[round].signOut()
		for _, v := range visitors {
			v.script("POST", "/api/keys", object{"scopes": []string{"deploy"}}).refused(t, 401, "signed out")
		}
		counts := provider.counts()
		equal(t, "refresh tokens that the provider refused", counts.Refused, 0)
		equal(t, "grants that were revoked", counts.Revoked, round+1)
	}

	v := second.visitWith(t, provider.signIn("cy", second, first))
	provider.setGroups("team-b")
	testenv.Eventually(t, func() error { return v.script("GET", "/api/ns/status", nil).is(401, "teams have changed") })
}
