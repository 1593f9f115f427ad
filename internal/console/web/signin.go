package web

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/auth/identity"
	"github.com/tenon-faas/tenon/internal/auth/session"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/route"
	"github.com/tenon-faas/tenon/internal/console/api"
)

const (
	welcomePath = root + "/welcome"
	// readyTimeout is how long a sign-in waits for its tenant to be served. After that the welcome page shows why not.
	readyTimeout = 5 * time.Second
	// maxNext keeps the address of the page after a sign-in small enough for a cookie.
	maxNext = 1024
)

type signInData struct {
	Providers []string
	Demo      bool
	// Closed is set if there is no way to sign up, not even with a pasted token.
	Closed  bool
	Next    string
	Problem string
}

func (s *Site) signInPage(v *visit) error { return v.askToSignIn(v.URL.Query().Get("next"), nil) }

func (v *visit) askToSignIn(next string, problem error) error {
	status := http.StatusOK
	data := signInData{Providers: v.site.providers.names(), Demo: v.site.Demo, Next: ownPage(next)}
	data.Closed = !data.Demo && len(v.site.shared.Accounts.Config.Providers) == 0
	if e, ok := errors.AsType[*apierror.Error](problem); ok {
		data.Problem = e.Message
		status = e.Status
	} else if problem != nil {
		return problem
	}
	v.session = nil
	return v.renderStatus(status, "signin", "Sign in", data)
}

// ownPage returns next if that is a page of the console, and else "". It keeps a link to the sign-in page from
// redirecting elsewhere.
func ownPage(next string) string {
	path, _, _ := strings.Cut(next, "?")
	if len(next) > maxNext || !strings.HasPrefix(path, root+"/") || route.Clean(path) != path ||
		strings.ContainsAny(path, `\%`) || strings.HasPrefix(path, scriptPath) ||
		strings.HasPrefix(path, api.BasePath) || strings.HasPrefix(path, signInPath) {
		return ""
	}
	return next
}

func (s *Site) signIn(v *visit) error {
	err := v.identify(strings.TrimSpace(auth.Bearer(strings.TrimSpace(v.field("token")))))
	if err == nil {
		err = v.beginSession(v.field("next"))
	}
	if err != nil {
		return v.askToSignIn(v.field("next"), err)
	}
	return nil
}

// identify verifies a token and gives the visit a session for it, which is not stored yet.
func (v *visit) identify(token string) error {
	switch {
	case token == "":
		return apierror.Invalid("type or paste a token first")
	case constantTimeEqual(token, v.site.OperatorToken):
		v.session = &session.Session{Name: "Operator", Subject: "operator", Operator: true, OnlyOperator: true}
		return nil
	case strings.HasPrefix(token, auth.OperatorPrefix):
		return apierror.New(http.StatusUnauthorized, "that is not the operator's token; copy all of $TENON_ADMIN_TOKEN")
	case strings.HasPrefix(token, auth.KeyPrefix):
		v.session = &session.Session{Token: token, Name: "API key", Subject: v.site.jar.sign(token)}
		status, err := get[api.Status](v, "/ns/status")
		v.session.Namespace = status.Namespace
		return err
	case strings.HasPrefix(token, auth.Prefix):
		return apierror.New(http.StatusUnauthorized,
			"that token only calls functions; sign in with an API key, or a token of your provider")
	}
	who, err := v.site.shared.Accounts.Verifier.Verify(v.Context(), token, "")
	if err != nil {
		return err
	}
	v.setPerson(who)
	v.session.Token = token
	if who.Provider != identity.Demo {
		v.session.Provider = who.Provider
	}
	return nil
}

// setPerson gives the visit a session for someone who has just proved who they are, in their first team.
func (v *visit) setPerson(who identity.Identity) {
	v.who = &who
	v.session = &session.Session{Subject: v.site.jar.sign(who.Provider + " " + who.Subject)}
	describe(v.session, who)
	chooseTeam(v.session, who, cmp.Or(who.Teams...))
}

// beginSession stores the visit's new session, and redirects to next. A session is stored only for someone who has a
// tenant or is an operator. So the limits on sign-ups also bound how many owners have a share of the store.
func (v *visit) beginSession(next string) error {
	s := v.session
	owner := s.Subject
	next = cmp.Or(ownPage(next), root+"/")
	switch {
	case s.OnlyOperator:
	case s.Operator: // an operator must get in even when no tenant can be made, and may never want one
		v.bindTenant()
	case v.who == nil: // an API key: a tenant can keep making new ones, so they all have one share
		owner = "keys of " + s.Namespace
		v.bindTenant()
	default:
		if v.site.shared.Accounts.Namespaces.Get("", s.Namespace) == nil {
			next = homePath // a new tenant has nothing that a link could lead to
		}
		ready, err := v.enterTenant()
		if err != nil {
			return err
		}
		if !ready {
			next = welcomePath
		}
	}
	// The session that this one replaces is not revoked at the provider, which may have put both under one grant.
	if old := readCookie[session.Key](v, sessionCookie); old != nil {
		if _, err := v.site.sessions.Delete(v.Context(), *old); err != nil {
			return err
		}
	}
	key, err := v.site.sessions.Create(v.Context(), owner, s)
	if err != nil {
		return err
	}
	v.site.jar.put(v, sessionCookie, key, s.Until)
	return v.redirect(next)
}

// enterTenant signs the person in at the API, which makes the tenant if there is none. No other request of the pages
// can make one. ready is false if the tenant exists but is not served yet.
func (v *visit) enterTenant() (ready bool, err error) {
	r, err := v.onBehalf(http.MethodPost, api.BasePath+"/auth", strings.NewReader("{}"))
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), readyTimeout)
	defer cancel()
	ctx = account.WithCredential(ctx, account.Credential{Who: v.who, Team: v.session.Team})
	_, err = callHandler[api.SignedIn](v.site.Console, r.WithContext(ctx), nil)
	if err != nil && !apierror.HasStatus(err, http.StatusServiceUnavailable) {
		return false, err
	}
	if !v.bindTenant() {
		return false, cmp.Or(err, v.checkTenant())
	}
	return err == nil, nil
}

// bindTenant ties the session to the namespace that has its tenant's name now, and reports whether there is one.
func (v *visit) bindTenant() bool {
	s := v.session
	ns := v.site.shared.Accounts.Namespaces.Get("", s.Namespace)
	if ns == nil || ns.DeletionTimestamp != nil {
		return false
	}
	setTenant(s, ns.UID)
	return true
}

func setTenant(s *session.Session, uid types.UID) {
	if s.Tenants == nil {
		s.Tenants = map[string]types.UID{}
	}
	s.Tenants[s.Namespace] = uid
}

// namespace returns the namespace that the session is tied to, or nil if that is gone.
func (v *visit) namespace() *corev1.Namespace {
	ns := v.site.shared.Accounts.Namespaces.Get("", v.session.Namespace)
	if ns == nil || ns.UID != v.session.Tenant() {
		return nil
	}
	return ns
}

func (s *Site) welcome(v *visit) error { return v.render("welcome", "Setting up", nil) }

func (s *Site) signOut(v *visit) error {
	if err := v.endSessions(); err != nil {
		return apierror.New(http.StatusServiceUnavailable, "you are still signed in: %v", err)
	}
	return v.redirect(signInPath)
}

// switchTeam moves the session to another team's tenant. The first switch to a team is a sign-in, which may make the
// tenant. A later one is not, so it does not bring back a tenant that has been deleted since.
func (s *Site) switchTeam(v *visit) error {
	if v.session.OnlyOperator || strings.HasPrefix(v.session.Token, auth.KeyPrefix) {
		return apierror.Forbidden("only a person has teams; sign out, and sign in as one")
	}
	who, err := v.person()
	if err != nil {
		return err
	}
	team := v.field("team")
	if !mayActFor(who, team) {
		return apierror.Forbidden("you are not in that team; sign in again to see those that you are in")
	}
	// The switch is prepared on a copy, so that the page which reports a failure is still that of the old team.
	trial, moved := *v, *v.session
	moved.Tenants = maps.Clone(moved.Tenants)
	trial.session = &moved
	trial.who = &who
	chooseTeam(&moved, who, team)
	next := homePath
	if moved.Tenant() == "" {
		ready, err := trial.enterTenant()
		if err != nil {
			return err
		}
		if !ready {
			next = welcomePath
		}
	}
	_, err = s.sessions.Update(v.Context(), v.key, func(stored *session.Session) {
		chooseTeam(stored, who, team)
		setTenant(stored, moved.Tenant())
	})
	if err != nil {
		return err
	}
	return v.redirect(next)
}
