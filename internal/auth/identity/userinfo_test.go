package identity

import (
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/golang-jwt/jwt/v5"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/test/testenv"
)

// thinIssuer puts only what it is told in its tokens, and has the rest at UserInfo.
type thinIssuer struct {
	*httptest.Server
	t   *testing.T
	key ed25519.PrivateKey
	// info is UserInfo's status, a space, and its answer.
	info atomic.Value
}

func startThinIssuer(t *testing.T, signUps string) (*thinIssuer, *Verifier) {
	public, key, err := ed25519.GenerateKey(nil)
	testenv.Must(t, err)
	i := &thinIssuer{t: t, key: key}
	i.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		base := "http://" + r.Host
		switch r.URL.Path {
		case "/keys":
			_ = json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: public}}})
		case "/me":
			var status int
			_, _ = fmt.Sscan(i.info.Load().(string), &status)
			w.WriteHeader(status)
			_, _ = fmt.Fprint(w, i.info.Load().(string)[4:])
		default:
			_, _ = fmt.Fprintf(w, `{"issuer":%q,"jwks_uri":%q,"userinfo_endpoint":%q}`, base, base+"/keys", base+"/me")
		}
	}))
	t.Cleanup(i.Close)
	const file = "providers: [{name: okta, issuer: %q, clientID: web, teamPrefix: fn-, cache: 0s}]\nsignUps: {%s}"
	config, err := ParseConfig(strings.NewReader(fmt.Sprintf(file, i.URL, signUps)))
	testenv.Must(t, err)
	v := NewVerifier(config, false)
	t.Cleanup(v.client.CloseIdleConnections)
	return i, v
}

func (i *thinIssuer) token(more jwt.MapClaims) string {
	all := jwt.MapClaims{"iss": i.URL, "aud": "web", "sub": "ada", "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(all, more)
	token, err := jwt.NewWithClaims(jwt.SigningMethodEdDSA, all).SignedString(i.key)
	testenv.Must(i.t, err)
	return token
}

const memberInfo = `200 {"sub":"ada","groups":["fn-a"],"email":"ada@example.com","email_verified":true}`

func wantTeams(t *testing.T, who Identity, err error, teams ...string) {
	t.Helper()
	if err != nil || !slices.Equal(who.Teams, teams) {
		t.Errorf("got the teams %q and %v, want %q", who.Teams, err, teams)
	}
}

func wantStatus(t *testing.T, err error, status int, text string) {
	t.Helper()
	if !apierror.HasStatus(err, status) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %d with %q", err, status, text)
	}
}

func TestAThinIDTokenIsCompletedFromUserInfo(t *testing.T) {
	t.Parallel()
	server, v := startThinIssuer(t, "emailDomains: [example.com]")
	thin := server.token(jwt.MapClaims{"nonce": "n"})
	server.info.Store(memberInfo)
	who, err := v.VerifyGrant(t.Context(), "okta", thin, "access")
	wantTeams(t, who, err, "fn-a")
	testenv.Must(t, v.Admit(t.Context(), who, ""))

	restored, err := v.Restore(who.Save())
	wantTeams(t, restored, err, "fn-a")
	_, err = NewVerifier(&Config{}, true).Restore(who.Save())
	wantStatus(t, err, http.StatusUnauthorized, "okta")

	server.info.Store(`200 {"sub":"ada"}`)
	who, err = v.Renew(t.Context(), restored, "later")
	wantTeams(t, who, err)

	for answer, status := range map[string]int{`200 {"sub":"eve","groups":["fn-b"]}`: 401, "401 ": 401, "502 ": 503} {
		server.info.Store(answer)
		_, err = v.VerifyGrant(t.Context(), "okta", thin, "access")
		wantStatus(t, err, status, "okta")
	}
}

func TestABearerTokenWithoutGroups(t *testing.T) {
	t.Parallel()
	server, v := startThinIssuer(t, "")
	access := server.token(jwt.MapClaims{"scp": []string{"openid", "groups"}})
	server.info.Store(memberInfo)
	who, err := v.Verify(t.Context(), access, "")
	wantTeams(t, who, err, "fn-a")

	server.info.Store("502 ")
	_, err = v.Verify(t.Context(), access, "")
	wantStatus(t, err, http.StatusServiceUnavailable, "okta")

	// UserInfo takes no ID token, so a team's member must not be given a personal tenant by one.
	who, err = v.Verify(t.Context(), server.token(jwt.MapClaims{"at_hash": "x"}), "")
	wantTeams(t, who, err)
	wantStatus(t, v.Admit(t.Context(), who, ""), http.StatusForbidden, "no claim groups")
}

func TestAGroupsOverageIsRefused(t *testing.T) {
	t.Parallel()
	server, v := startThinIssuer(t, "")
	server.info.Store(`200 {"sub":"ada"}`)
	for _, overage := range []jwt.MapClaims{
		{"_claim_names": map[string]any{"groups": "src1"}, "_claim_sources": map[string]any{"src1": map[string]any{}}},
		{"hasgroups": true},
	} {
		_, err := v.VerifyGrant(t.Context(), "okta", server.token(overage), "access")
		wantStatus(t, err, http.StatusUnauthorized, "overage")
		_, err = v.Verify(t.Context(), server.token(overage), "")
		wantStatus(t, err, http.StatusUnauthorized, "overage")
	}
}
