package web

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/console"
	"github.com/tenon-faas/tenon/internal/refusal"
	"github.com/tenon-faas/tenon/internal/router/route"
)

const welcomePath = root + "/welcome"

type signInData struct {
	Providers []string
	Demo      bool
	Next      string
	Problem   string
}

func (s *Site) signInPage(v *visit) error { return v.askToSignIn(v.URL.Query().Get("next"), nil) }

func (v *visit) askToSignIn(next string, problem error) error {
	data, status := signInData{Providers: v.site.providers.names(), Demo: v.site.Demo, Next: ownPage(next)}, http.StatusOK
	if e, ok := errors.AsType[*refusal.Error](problem); ok {
		data.Problem, status = e.Message, e.Status
	} else if problem != nil {
		return problem
	}
	v.session = nil
	return v.renderStatus(status, "signin", "Sign in", data)
}

// ownPage returns next if that is a page of the console, and else "".
func ownPage(next string) string {
	path, _, _ := strings.Cut(next, "?")
	if !strings.HasPrefix(path, root+"/") || route.Clean(path) != path || strings.ContainsAny(path, `\%`) ||
		strings.HasPrefix(path, scriptPath) || strings.HasPrefix(path, console.BasePath) || strings.HasPrefix(path, signInPath) {
		return ""
	}
	return next
}

func (s *Site) signIn(v *visit) error {
	token := strings.TrimSpace(auth.Bearer(strings.TrimSpace(v.field("token"))))
	found, err := s.identify(v, token)
	if err == nil {
		err = v.enter(found, v.field("next"))
	}
	if err != nil {
		return v.askToSignIn(v.field("next"), err)
	}
	return nil
}

// identify makes no tenant, so that the welcome page can show that happen.
func (s *Site) identify(v *visit, token string) (*session, error) {
	switch {
	case token == "":
		return nil, refusal.Invalid("type or paste a token first")
	case same(token, s.OperatorToken):
		return &session{Token: token, Name: "Operator", Subject: "operator", Operator: true, OnlyOperator: true}, nil
	case strings.HasPrefix(token, auth.OperatorPrefix):
		return nil, refusal.New(http.StatusUnauthorized, "that is not the operator's token; copy all of $TENON_ADMIN_TOKEN")
	case strings.HasPrefix(token, auth.KeyPrefix):
		v.session = &session{Token: token, Name: "API key", Subject: s.jar.sign(token)}
		status, err := get[console.Status](v, "/ns/status")
		v.session.Namespace = status.Namespace
		return v.session, err
	case strings.HasPrefix(token, auth.Prefix):
		return nil, refusal.New(http.StatusUnauthorized, "that token only calls functions; sign in with an API key, or a token of your provider")
	}
	who, err := s.shared.Accounts.Verifier.Verify(v.Context(), token, "")
	return s.sessionOf(token, who, ""), err
}

func (v *visit) enter(s *session, next string) error {
	if err := v.keep(s); err != nil {
		return err
	}
	if !s.Operator && v.isNew() {
		return v.redirect(welcomePath)
	}
	return v.redirect(cmp.Or(ownPage(next), root+"/"))
}

func (v *visit) isNew() bool {
	return v.site.shared.Accounts.Namespaces.Get("", v.session.Namespace) == nil
}

func (s *Site) welcome(v *visit) error { return v.render("welcome", "Setting up", nil) }

func (s *Site) signOut(v *visit) error {
	s.jar.clear(v, sessionCookie)
	return v.redirect(signInPath)
}

func (s *Site) switchTeam(v *visit) error {
	who, err := s.shared.Accounts.Verifier.Verify(v.Context(), v.session.Token, v.session.Provider)
	if err != nil {
		return err
	}
	if !slices.Contains(who.Teams, v.field("team")) {
		return refusal.Forbidden("you are not in that team; sign in again to see those that you are in")
	}
	next := s.sessionOf(v.session.Token, who, v.field("team"))
	next.Refresh, next.Expiry, next.Until = v.session.Refresh, v.session.Expiry, v.session.Until
	return v.enter(next, homePath)
}
