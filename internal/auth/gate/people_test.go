package gate

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/auth/identity"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
	"github.com/tenon-faas/tenon/test/testenv/issuer"
)

// withProviders returns a gate whose provider prod is an OIDC issuer on loopback. That shares its subjects with cloud,
// which has a validation URL.
func withProviders(t *testing.T) (*world, *issuer.Issuer) {
	server, err := issuer.Start("127.0.0.1")
	testenv.Must(t, err)
	t.Cleanup(server.Close)
	const file = `
providers:
  - {name: prod, issuer: %q, audiences: [tenon], teamPrefix: team-}
  - {name: cloud, validationURL: %q, method: post, header: x-account-token, subjectField: account.sub}
sharedSubjects: [[prod, cloud]]`
	config, err := identity.ParseConfig(strings.NewReader(fmt.Sprintf(file, server.URL(), server.ValidationURL)))
	testenv.Must(t, err)
	return newWorld(config), server
}

func ownedBy(provider, subject string, team bool) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Labels: map[string]string{tenant.ConsoleLabel: tenant.ConsoleName},
		Annotations: map[string]string{
			account.ProviderAnnotation: provider, account.SubjectAnnotation: digest(subject), account.TeamAnnotation: fmt.Sprint(team),
		},
	}}
}

func withCallers(list string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{CallersAnnotation: list}}}
}

// wantRefusal expects a 401 whose message has the reason, or no error if the reason is blank.
func wantRefusal(t *testing.T, what string, err error, reason string) {
	t.Helper()
	switch {
	case reason == "" && err != nil:
		t.Errorf("%s: got %v, want no refusal", what, err)
	case reason != "" && (!apierror.HasStatus(err, http.StatusUnauthorized) || !strings.Contains(err.Error(), reason)):
		t.Errorf("%s: got %v, want 401 with %q", what, err, reason)
	}
}

func TestWhichPeopleMayCall(t *testing.T) {
	w, server := withProviders(t)
	ada := server.Token("ada", nil)
	member := server.Token("bob", issuer.Claims{"groups": []string{"staff", "team-ops"}})
	namedLikeTheTeam := server.Token("group:team-ops", nil)
	notTheConsoles := ownedBy("prod", "ada", false)
	notTheConsoles.Labels = nil
	const nobody = "of nobody who may call"

	// The cases share a gate, so they also show that a cached token gets no cached permission.
	for _, tt := range []struct {
		name           string
		ns             *corev1.Namespace
		token, refusal string
	}{
		{"the owner", ownedBy("prod", "ada", false), ada, ""},
		{"the owner of a deleted namespace", nil, ada, nobody},
		{"the former owner of a name that is used again", ownedBy("prod", "eve", false), ada, nobody},
		{"the owner at a provider with shared subjects", ownedBy("cloud", "ada", false), ada, ""},
		{"the same subject at another provider", ownedBy("dev", "ada", false), ada, nobody},
		{"an owner that the console has not recorded", notTheConsoles, ada, nobody},
		{"a member of the owning team", ownedBy("prod", "group:team-ops", true), member, ""},
		{"a subject named like the owning team", ownedBy("prod", "group:team-ops", true), namedLikeTheTeam, nobody},
		{"a team named like the owner", ownedBy("prod", "group:team-ops", false), member, nobody},
		{"a listed person", withCallers("prod/eve, prod/ada"), ada, ""},
		{"a person whose listing is removed", &corev1.Namespace{}, ada, nobody},
		{"a person listed for another provider", withCallers("dev/ada"), ada, nobody},
		{"a person listed with no provider", withCallers("ada"), ada, nobody},
		{"a member of a listed team", withCallers("prod/group:team-ops"), member, ""},
		{"a member of a listed group that is no team", withCallers("prod/group:staff"), member, nobody},
		{"a subject named like a listed team", withCallers("prod/group:team-ops"), namedLikeTheTeam, nobody},
	} {
		w.namespaces.set("", "acme", tt.ns)
		wantRefusal(t, tt.name, w.CheckPerson(t.Context(), "acme", tt.token), tt.refusal)
		wantRefusal(t, tt.name+", at another tenant", w.CheckPerson(t.Context(), "globex", tt.token), nobody)
	}
}

func TestAnOwnersTokenMustBeValid(t *testing.T) {
	w, server := withProviders(t)
	w.namespaces.set("", "acme", ownedBy("prod", "ada", false))
	good := server.Token("ada", nil)
	for _, tt := range []struct{ name, token, refusal string }{
		{"a valid token", good, ""},
		{"an expired token", server.Token("ada", issuer.Claims{"exp": time.Now().Add(-time.Hour).Unix()}), "expired"},
		{"a token for another application", server.Token("ada", issuer.Claims{"aud": "other"}), "audience"},
		{"a token with no signature", good[:strings.LastIndexByte(good, '.')+1], "signature"},
		{"a token that only a validation URL knows", server.Token("ada", issuer.Claims{"iss": "the cloud"}), "issuer is none"},
		{"a demo login", "ada lovelace", "demo logins are off"},
	} {
		wantRefusal(t, tt.name, w.CheckPerson(t.Context(), "acme", tt.token), tt.refusal)
	}
}

func TestAVerifiedTokenIsCachedUntilItOrTheCacheExpires(t *testing.T) {
	w := newWorld(&identity.Config{}) // with no provider, only the cache can admit a token
	w.namespaces.set("", "acme", ownedBy("prod", "ada", false))
	for _, tt := range []struct {
		name                 string
		cacheLeft, tokenLeft time.Duration
		refusal              string
	}{
		{"both are fresh", time.Hour, time.Hour, ""},
		{"the token has expired", time.Hour, -time.Second, "neither a JWT"},
		{"the cache has expired", -time.Second, time.Hour, "neither a JWT"},
	} {
		cached := personOf(identity.Identity{Provider: "prod", Subject: "ada"})
		cached.expiry = time.Now().Add(tt.tokenLeft)
		cache := &verifiedTokens{until: time.Now().Add(tt.cacheLeft)}
		cache.people.Store("token", cached)
		w.verified.Store(cache)
		wantRefusal(t, tt.name, w.CheckPerson(t.Context(), "acme", "token"), tt.refusal)
	}
}
