package identity

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"go.uber.org/goleak"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/test/testenv"
	provided "github.com/tenon-faas/tenon/test/testenv/issuer"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func startIssuer(t *testing.T) *provided.Issuer {
	server, err := provided.Start("127.0.0.1")
	testenv.Must(t, err)
	t.Cleanup(server.Close)
	return server
}

func verifierOf(t *testing.T, providers ...string) *Verifier {
	config, err := ParseConfig(strings.NewReader("providers: [" + strings.Join(providers, ",") + "]"))
	testenv.Must(t, err)
	v := NewVerifier(config, true)
	t.Cleanup(v.client.CloseIdleConnections)
	return v
}

func byOIDC(name string, server *provided.Issuer) string {
	return fmt.Sprintf(`{name: %s, issuer: %q, audiences: [web, tenon], teamPrefix: fn-}`, name, server.URL())
}

func byURL(name, url, more string) string {
	const provider = `{name: %s, validationURL: %q, method: post, header: x-account-token, subjectField: account.sub, %s}`
	return fmt.Sprintf(provider, name, url, more)
}

// outcome is the provider and subject, or the refusal's status and message.
func outcome(t *testing.T, v *Verifier, token, env string) string {
	who, err := v.Verify(t.Context(), token, env)
	if e, ok := errors.AsType[*apierror.Error](err); ok {
		return fmt.Sprint(e.Status, " ", e.Message)
	}
	return who.Provider + "/" + who.Subject
}

func expect(t *testing.T, v *Verifier, token, env, start string, texts ...string) {
	t.Helper()
	got := outcome(t, v, token, env)
	if !strings.HasPrefix(got, start) || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(got, text) }) {
		t.Errorf("got %q, want %q with %q", got, start, texts)
	}
}

func TestOIDCTokens(t *testing.T) {
	t.Parallel()
	server := startIssuer(t)
	v := verifierOf(t, byOIDC("prod", server))
	good := server.Token("ada", nil)
	header, payload, _ := strings.Cut(good[:strings.LastIndexByte(good, '.')], ".")
	encode := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	shared, err := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims(unverified(good))).SignedString([]byte("guess"))
	testenv.Must(t, err)
	another := strings.Split(server.Token("eve", nil), ".")[2]

	expect(t, v, good, "", "prod/ada")
	expect(t, v, good, DefaultEnv, "prod/ada")
	expect(t, v, server.Token("ada", provided.Claims{"aud": []string{"other", "web"}}), "prod", "prod/ada")
	for token, reason := range map[string]string{
		server.Token("ada", provided.Claims{"aud": "other"}):                          "audience",
		server.Token("ada", provided.Claims{"exp": time.Now().Unix() - 1}):            "expired",
		server.Token("ada", provided.Claims{"exp": nil}):                              "",
		server.Token("ada", provided.Claims{"nbf": time.Now().Add(time.Hour).Unix()}): "nbf",
		server.Token("ada", provided.Claims{"iss": "https://elsewhere.test"}):         "different provider",
		server.Token("", nil):                          "no usable sub",
		header + "." + payload + "." + another:         "signature",
		encode(`{"alg":"none"}`) + "." + payload + ".": "public key",
		shared:                               "public key",
		good[:len(header)+20]:                "copy it whole",
		good[:len(header)]:                   "copy it whole",
		good[1:]:                             "copy it whole",
		`"` + good + `"`:                     "copy it whole",
		good + strings.Repeat("A", maxToken): "limit",
	} {
		expect(t, v, token, "prod", "401", reason)
	}

	who, err := v.Verify(t.Context(), server.Token("ada", provided.Claims{"groups": []any{"fn-b", "staff", 7, "fn-a"}}), "")
	testenv.Must(t, err)
	if !slices.Equal(who.Teams, []string{"fn-a", "fn-b"}) || who.Email != "ada@example.com" {
		t.Errorf("got the teams %q and the address %q", who.Teams, who.Email)
	}
}

func TestKeysAreRotated(t *testing.T) {
	t.Parallel()
	server := startIssuer(t)
	v := verifierOf(t, byOIDC("prod", server))
	old := server.Token("ada", nil)
	expect(t, v, old, "", "prod/ada")
	testenv.Must(t, server.Rotate())
	expect(t, v, server.Token("ada", nil), "", "prod/ada")
	expect(t, v, old, "", "401", "signature")

	// A key that is withdrawn goes too if no token of the new one ever comes.
	second := server.Token("ada", nil)
	testenv.Must(t, server.Rotate())
	expect(t, v, second, "", "prod/ada")
	age(v)
	testenv.Eventually(t, func() error { return startsWith(outcome(t, v, second, ""), "401") })
}

func age(v *Verifier) {
	i := v.providers[0].source.(*issuer)
	i.mu.Lock()
	defer i.mu.Unlock()
	i.tried = i.tried.Add(-maxKeysAge)
}

func startsWith(got, want string) error {
	if !strings.HasPrefix(got, want) {
		return fmt.Errorf("got %q, want %q", got, want)
	}
	return nil
}

func TestAnIssuerThatIsDown(t *testing.T) {
	t.Parallel()
	server := startIssuer(t)
	v := verifierOf(t, byOIDC("prod", server))
	known := server.Token("ada", nil)
	server.Down.Store(true)
	expect(t, v, known, "", "503", "prod")
	server.Down.Store(false)
	expect(t, v, known, "", "prod/ada")

	server.Down.Store(true)
	age(v)
	expect(t, v, server.Token("new user", nil), "", "prod/new user")
	expect(t, v, server.Token("ada", provided.Claims{"exp": 1}), "", "401", "expired")
	expect(t, v, known[:len(known)-8]+"AAAAAAAA", "", "401", "signature")
	testenv.Must(t, server.Rotate())
	expect(t, v, server.Token("ada", nil), "", "503")
	server.Down.Store(false)
	expect(t, v, server.Token("ada", nil), "", "prod/ada")
}

func TestBadTokensDoNotFloodTheIssuer(t *testing.T) {
	t.Parallel()
	server := startIssuer(t)
	v, token := verifierOf(t, byOIDC("prod", server)), server.Token("ada", nil)
	testenv.Must(t, server.Rotate())
	began := time.Now()
	var wg sync.WaitGroup
	for range 200 {
		wg.Go(func() { expect(t, v, token, "", "401") })
	}
	wg.Wait()
	if got, most := server.Requests.Load(), 2*(1+int64(time.Since(began)/fetchPause)); got > most {
		t.Errorf("the issuer got %d requests, want at most %d", got, most)
	}
}

func TestValidationURL(t *testing.T) {
	t.Parallel()
	server := startIssuer(t)
	v, token := verifierOf(t, byURL("cloud", server.ValidationURL, "cache: 1m")), server.Token("ada", nil)
	for range 3 {
		expect(t, v, token, "", "cloud/ada")
	}
	if got := server.Requests.Load(); got != 1 {
		t.Errorf("the URL was asked %d times, want once", got)
	}
	expect(t, v, token[:len(token)-8]+"AAAAAAAA", "", "401", "cloud")
	brief := server.Token("brief", provided.Claims{"exp": time.Now().Unix() + 2})
	outcome(t, v, brief, "")
	testenv.Eventually(t, func() error { return startsWith(outcome(t, v, brief, ""), "401") })
	expect(t, verifierOf(t, byURL("cloud", server.ValidationURL, "audiences: [web]")), token, "", "401")

	server.Down.Store(true)
	expect(t, v, token, "", "cloud/ada")
	expect(t, v, server.Token("unknown", nil), "", "503", "cloud")
}

func TestWhatAValidationURLAnswers(t *testing.T) {
	t.Parallel()
	for answer, want := range map[string]string{
		`200 {"account":{"sub":12345678901234567891}}`: "cloud/12345678901234567891",
		"200 \uFEFF" + `{"account.sub":"flat"}`:        "cloud/flat",
		`200 {"active":false,"account":{"sub":"ada"}}`: "401",
		`200 {"account":{"sub":null}}`:                 "401",
		`200 <html>`:                                   "503",
		`200 null`:                                     "503",
		`302 `:                                         "401",
		`403 `:                                         "401",
		`429 `:                                         "503",
		`500 `:                                         "503",
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var status int
			_, _ = fmt.Sscan(answer, &status)
			w.Header().Set("Location", "/elsewhere")
			if r.URL.Path != "/" {
				t.Error("a redirect was followed")
			}
			w.WriteHeader(status)
			_, _ = fmt.Fprint(w, answer[4:])
		}))
		expect(t, verifierOf(t, byURL("cloud", server.URL, "")), "opaque-token", "cloud", want)
		server.Close()
	}
}

func TestWhichProviderIsAsked(t *testing.T) {
	t.Parallel()
	first, second, own := startIssuer(t), startIssuer(t), startIssuer(t)
	testenv.Must(t, errors.Join(second.Rotate(), own.Rotate()))
	v := verifierOf(t, byURL("prod", first.ValidationURL, "cache: 0s"), byURL("test", second.ValidationURL, "cache: 0s"),
		byOIDC("own", own))
	expect(t, v, own.Token("ada", nil), "", "own/ada")
	if got := first.Requests.Load() + second.Requests.Load(); got != 0 {
		t.Errorf("a token that names its issuer went to %d others", got)
	}
	expect(t, v, second.Token("ada", nil), "", "test/ada")
	expect(t, v, second.Token("ada", nil), "prod", "401")
	expect(t, v, first.Token("ada", nil), "test", "401")
	expect(t, v, first.Token("ada", nil), "dev", "400", "prod, test, own")
	first.Down.Store(true)
	expect(t, v, second.Token("ada", nil), "", "test/ada")
	expect(t, v, first.Token("ada", nil), "", "503", "prod")
}

func TestDemoLogins(t *testing.T) {
	t.Parallel()
	v := verifierOf(t)
	for _, login := range []string{"abcdef", "ada.lovelace@example.com", "six ünï", "eyJust a word", "john.doe.smith", "Tenon_fan"} {
		expect(t, v, login, "prod", "demo/"+login)
	}
	for _, login := range []string{"abcde", "ünïüö", "line\nbreak", "not utf-8 \xff", strings.Repeat("a", maxSubject+1)} {
		expect(t, v, login, "", "401")
	}
	expect(t, NewVerifier(&Config{}, false), "abcdef", "", "401", "--demo-logins")
}

func TestATokenThatIsNoJWTGoesToTheValidationURL(t *testing.T) {
	t.Parallel()
	var down atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch token := r.Header.Get("X-Account-Token"); {
		case down.Load():
			w.WriteHeader(http.StatusBadGateway)
		case token == "gho_opaque", token == "one.dot":
			_, _ = fmt.Fprint(w, `{"account":{"sub":"ada"},"aud":"tenon"}`)
		default:
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer server.Close()
	v := verifierOf(t, byURL("cloud", server.URL, "cache: 0s, audiences: [tenon]"))
	for _, v.demo = range []bool{false, true} {
		expect(t, v, "gho_opaque", "", "cloud/ada")
		expect(t, v, "one.dot", DefaultEnv, "cloud/ada")
		expect(t, v, "gho_expired", "cloud", "401", "cloud")
	}
	expect(t, v, "john.doe.smith", "", "demo/john.doe.smith")
	down.Store(true)
	expect(t, v, "gho_opaque", "", "503", "cloud")
}

func TestDamagedTokensOfTenonsAreNoLoginAndGoNowhere(t *testing.T) {
	t.Parallel()
	server := startIssuer(t)
	v := verifierOf(t, byURL("cloud", server.ValidationURL, ""))
	for _, token := range []string{
		"tenon_operator_" + rand.Text(),
		"tenon_metrics_" + rand.Text(),
		"tenon_key_a3f9c1b2d4e6f8a1_abcdefg234_" + strings.ToLower(rand.Text()+rand.Text()),
		"tenon_tenant_acme_" + strings.Repeat("0f", 20),
	} {
		for _, pasted := range []string{
			`"` + token + `"`, "'" + token + "'", "“" + token + "”", token[1:], token[6:], "\uFEFF" + token,
			"Bearer " + token, "export TENON_TOKEN=" + token, strings.ToUpper(token), "T" + token[1:],
		} {
			expect(t, v, pasted, "", "401", "not copied exactly")
		}
	}
	if got := server.Requests.Load(); got != 0 {
		t.Errorf("the provider was sent %d of them", got)
	}
}

func FuzzClaims(f *testing.F) {
	f.Add(`{"a":{"b.c":[1,"x",true]},"a.b":2}`, "a.b.c")
	f.Fuzz(func(t *testing.T, payload, path string) {
		token := "eyJhbGciOiJub25lIn0." + base64.RawURLEncoding.EncodeToString([]byte(payload)) + ".y"
		c := unverified(token)
		if value := c.value(path); value != "" && !slices.Equal(c.values(path), []string{value}) {
			t.Errorf("%s is %q, and its values are %q", path, value, c.values(path))
		}
		if _, err := NewVerifier(&Config{}, true).Verify(t.Context(), token, ""); err == nil {
			t.Errorf("%s passed for a demo login", token)
		}
	})
}
