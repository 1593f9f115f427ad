package web

import (
	"context"
	"crypto/subtle"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/auth/identity"
	"github.com/tenon-faas/tenon/internal/auth/session"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

const (
	sessionCookie = "session"
	csrfHeader    = "X-Csrf-Token"
	maxForm       = 64 << 10
	// recheckInterval is how often a request that is still open checks whether its session has ended.
	recheckInterval = 2 * time.Second
)

// describe sets what the pages show of a person.
func describe(s *session.Session, who identity.Identity) {
	s.Name = (&account.Session{Identity: who}).Who()
	s.Teams = who.Teams
	s.Operator = who.Operator
	if who.Provider == identity.Demo {
		s.Name = "Demo login"
	}
}

// chooseTeam points a session at the tenant of a team, or at the person's own if team is blank.
func chooseTeam(s *session.Session, who identity.Identity, team string) {
	s.Team = team
	s.Namespace = account.NamespaceOf(who.Subject)
	if team != "" {
		s.Namespace = account.NamespaceOf("group:" + team)
	}
}

// mayActFor reports whether a person may act for a team, or for themselves if team is blank. A member of any team has
// no tenant of their own.
func mayActFor(who identity.Identity, team string) bool {
	return slices.Contains(who.Teams, team) || team == "" && len(who.Teams) == 0
}

// resume finds the visitor's session, and renews its grant if that is due.
func (v *visit) resume() error {
	key := readCookie[session.Key](v, sessionCookie)
	if key == nil {
		return session.Ended()
	}
	found, err := v.site.sessions.Resume(v.Context(), *key, v.site.providers)
	if err != nil {
		return err
	}
	v.key = *key
	v.session = found
	if found.Grant == nil {
		return nil
	}
	who, err := v.site.shared.Accounts.Verifier.Restore(found.Grant.Identity)
	if err != nil {
		return err
	}
	if !mayActFor(who, found.Team) {
		return apierror.New(http.StatusUnauthorized, "your teams have changed; sign in again")
	}
	v.who = &who
	describe(found, who)
	return nil
}

// person returns the visitor's identity: from the session's grant, or else by verifying the session's token again.
func (v *visit) person() (identity.Identity, error) {
	if v.who != nil {
		return *v.who, nil
	}
	return v.site.shared.Accounts.Verifier.Verify(v.Context(), v.session.Token, v.session.Provider)
}

// credential returns the visitor's credential for the console's API. It is one that cannot make a tenant.
func (v *visit) credential() account.Credential {
	s := v.session
	return account.Credential{
		Token: s.Token, Env: s.Provider, Who: v.who, Team: s.Team, Tenant: s.Tenant(), Existing: true,
	}
}

// endWithSession cancels the request's context once its session has ended, at any replica. While the store is down it
// cancels nothing, since no sign-out can succeed then either.
func (v *visit) endWithSession() (stop func()) {
	ctx, cancel := context.WithCancel(v.Context())
	v.Request = v.WithContext(ctx)
	sessions, key := v.site.sessions, v.key
	go func() {
		for lifecycle.Sleep(ctx, recheckInterval) {
			if _, err := sessions.Get(ctx, key); errors.Is(err, session.ErrEnded) {
				cancel()
			}
		}
	}()
	return cancel
}

// endSessions signs out each session that the browser has a cookie for. It keeps the cookie if that fails, so that
// the visitor can try again.
func (v *visit) endSessions() error {
	for _, key := range readCookies[session.Key](v, sessionCookie) {
		if err := v.site.sessions.SignOut(v.Context(), key, v.site.providers); err != nil {
			return err
		}
	}
	v.site.jar.clear(v, sessionCookie)
	return nil
}

// csrfToken returns the session's CSRF token. It is the same after signing in to the same tenant again, so that a page
// with unsaved work can still submit it.
func (v *visit) csrfToken() string {
	if v.session == nil {
		return ""
	}
	return v.site.jar.sign("csrf " + v.session.Subject + " " + v.view())
}

func (v *visit) hasCSRFToken() bool {
	given := v.Header.Get(csrfHeader)
	if !v.fromScript() {
		given = v.field("csrf")
	}
	return constantTimeEqual(given, v.csrfToken())
}

func (v *visit) field(name string) string {
	if v.PostForm == nil {
		v.Body = http.MaxBytesReader(v.w, v.Body, maxForm)
		_ = v.ParseForm() // a field that could not be read is missing
	}
	return v.PostForm.Get(name)
}

func constantTimeEqual(a, b string) bool {
	return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1
}

// checkOperator refuses a visitor who is not an operator now. A session of the operator's token needs no check, because
// it can be decrypted only while that token is in force.
func (v *visit) checkOperator() error {
	if v.session.OnlyOperator {
		return nil
	}
	if v.session.Operator {
		who, err := v.person()
		if err != nil || who.Operator {
			return err
		}
	}
	return apierror.Forbidden("this page is the operator's; " +
		"sign in with the operator's token, or as a member of an operators' group")
}
