package web

import (
	"crypto/subtle"
	"net/http"
	"time"

	"github.com/tenon-faas/tenon/internal/account"
	"github.com/tenon-faas/tenon/internal/identity"
	"github.com/tenon-faas/tenon/internal/refusal"
)

const (
	sessionCookie = "session"
	sessionTime   = 12 * time.Hour
	csrfHeader    = "X-Csrf-Token"
	maxForm       = 64 << 10
)

// session is a visitor's credential, and what the pages show of it. Rights come from the token alone, which is checked each time.
type session struct {
	Token, Provider, Team string
	// Refresh, if set, gets a new token from the provider once this one is near its Expiry.
	Refresh       string `json:",omitempty"`
	Expiry, Until time.Time

	// Subject is a digest that stays the same from one sign-in to the next.
	Subject         string
	Name, Namespace string
	Teams           []string `json:",omitempty"`
	// Operator shows the operator's pages in the menu. OnlyOperator is set for a credential that has no tenant.
	Operator, OnlyOperator bool
}

func (s *Site) sessionOf(token string, who identity.Identity, team string) *session {
	out := &session{
		Token: token, Provider: who.Provider, Team: team, Teams: who.Teams, Operator: who.Operator,
		Subject: s.jar.sign(who.Provider + " " + who.Subject), Name: (&account.Session{Identity: who}).Who(), Namespace: account.NamespaceOf(who.Subject),
	}
	if team == "" && len(who.Teams) > 0 {
		out.Team = who.Teams[0]
	}
	if out.Team != "" {
		out.Namespace = account.NamespaceOf("group:" + out.Team)
	}
	if who.Provider == identity.Demo {
		out.Provider, out.Name = "", "Demo login"
	}
	return out
}

func (v *visit) keep(s *session) error {
	if v.session = s; s.Until.IsZero() {
		s.Until = time.Now().Add(sessionTime)
	}
	return v.site.jar.put(v, sessionCookie, s, s.Until)
}

func (v *visit) resume() error {
	if v.session = take[session](v, sessionCookie); v.session == nil {
		return refusal.New(http.StatusUnauthorized, "you are signed out; sign in again")
	}
	if v.session.Refresh == "" || time.Until(v.session.Expiry) > renewalLead {
		return nil
	}
	renewed, err := v.site.renew(v.Context(), v.session)
	if err != nil {
		if time.Now().Before(v.session.Expiry) {
			return nil
		}
		return err
	}
	return v.keep(renewed)
}

// csrfToken is the same after signing in again, so that a page with unsaved work can go on.
func (v *visit) csrfToken() string {
	if v.session == nil {
		return ""
	}
	return v.site.jar.sign("csrf " + v.session.Subject + " " + v.session.Namespace)
}

func (v *visit) hasCSRFToken() bool {
	given := v.Header.Get(csrfHeader)
	if !v.fromScript() {
		given = v.field("csrf")
	}
	return same(given, v.csrfToken())
}

func (v *visit) field(name string) string {
	if v.PostForm == nil {
		v.Body = http.MaxBytesReader(v.w, v.Body, maxForm)
		_ = v.ParseForm() // a field that could not be read is missing
	}
	return v.PostForm.Get(name)
}

func same(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

func (v *visit) checkOperator() error {
	if same(v.session.Token, v.site.OperatorToken) {
		return nil
	}
	if v.session.Operator {
		who, err := v.site.shared.Accounts.Verifier.Verify(v.Context(), v.session.Token, v.session.Provider)
		if err != nil || who.Operator {
			return err
		}
	}
	return refusal.Forbidden("this page is the operator's; sign in with the operator's token, or as a member of an operators' group")
}
