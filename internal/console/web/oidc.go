package web

import (
	"crypto/rand"
	"net/http"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/tenon-faas/tenon/internal/auth/session"
	"github.com/tenon-faas/tenon/internal/base/apierror"
)

const (
	flowCookie = "flow"
	// flowTime is how long a visitor may take to sign in at the provider.
	flowTime = 10 * time.Minute
)

// flow is a sign-in that is under way at an OIDC provider. It is kept in a cookie, so that a visitor who has not signed
// in cannot make the console store anything.
type flow struct{ Provider, State, Nonce, Verifier, Next string }

func (v *visit) origin() string {
	if v.secure() {
		return "https://" + v.Host
	}
	return "http://" + v.Host
}

// callback returns the redirect_uri. Taking it from the request's Host is safe, because the provider accepts only those
// that the operator has registered.
func (v *visit) callback() oauth2.AuthCodeOption {
	return oauth2.SetAuthURLParam("redirect_uri", v.origin()+root+"/callback")
}

func (s *Site) leaveForProvider(v *visit) error {
	f := flow{
		Provider: v.PathValue("provider"), State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier(),
		Next: ownPage(v.URL.Query().Get("next")),
	}
	client, err := s.providers.find(v.Context(), f.Provider)
	if err != nil {
		return v.askToSignIn(f.Next, err)
	}
	options := []oauth2.AuthCodeOption{v.callback(), oidc.Nonce(f.Nonce), oauth2.S256ChallengeOption(f.Verifier)}
	if client.prompt != "" {
		options = append(options, oauth2.SetAuthURLParam("prompt", client.prompt))
	}
	s.jar.put(v, flowCookie, f, time.Now().Add(flowTime))
	return v.redirect(client.AuthCodeURL(f.State, options...))
}

func (s *Site) returnFromProvider(v *visit) error {
	f := readCookie[flow](v, flowCookie)
	s.jar.clear(v, flowCookie)
	if f == nil || !constantTimeEqual(v.URL.Query().Get("state"), f.State) {
		const stale = "that sign-in took too long, or did not begin in this browser; start it again"
		return v.askToSignIn("", apierror.Invalid(stale))
	}
	err := v.redeem(f)
	if err == nil {
		err = v.beginSession(f.Next)
	}
	if err != nil {
		return v.askToSignIn(f.Next, err)
	}
	return nil
}

// redeem exchanges the provider's code for tokens, and gives the visit a session, which is not stored yet.
func (v *visit) redeem(f *flow) error {
	providers := v.site.providers
	query := v.URL.Query()
	if query.Has("error") {
		return apierror.New(http.StatusUnauthorized,
			"%s did not sign you in (%.200s); try again, or ask the operator for access",
			f.Provider, strings.TrimSpace(query.Get("error")+" "+query.Get("error_description")))
	}
	client, err := providers.find(v.Context(), f.Provider)
	if err != nil {
		return err
	}
	ctx := providers.context(v.Context())
	tokens, err := client.Exchange(ctx, query.Get("code"), v.callback(), oauth2.VerifierOption(f.Verifier))
	if err != nil {
		return providers.noToken(f.Provider, err)
	}
	idToken, _ := tokens.Extra("id_token").(string)
	if idToken == "" {
		return apierror.New(http.StatusUnauthorized,
			"%s gave no ID token; sign in again, and if that fails, have the operator check its scopes", f.Provider)
	}
	who, err := providers.verifier.VerifyGrant(v.Context(), f.Provider, idToken, tokens.AccessToken)
	if err != nil {
		return err
	}
	if !constantTimeEqual(who.Nonce(), f.Nonce) {
		return apierror.New(http.StatusUnauthorized, "the token is of another sign-in; start again")
	}
	v.setPerson(who)
	v.session.Grant = &session.Grant{
		Provider: f.Provider, Identity: who.Save(), Expiry: who.Expiry(), RefreshToken: tokens.RefreshToken,
	}
	return nil
}
