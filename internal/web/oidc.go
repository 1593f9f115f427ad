package web

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/tenon-faas/tenon/internal/identity"
	"github.com/tenon-faas/tenon/internal/refusal"
)

const (
	flowCookie = "flow"
	// flowTime is how long a visitor may stay at the provider.
	flowTime = 10 * time.Minute
	// renewalLead is how long before its end a token is renewed.
	renewalLead     = 20 * time.Second
	providerTimeout = 10 * time.Second
)

// flow is a sign-in that is away at its provider.
type flow struct{ Provider, State, Nonce, Verifier, Next string }

// providers are those that a browser can be sent to.
type providers struct {
	all    []identity.Provider
	client *http.Client
	// endpoints holds the oauth2.Endpoint of each that has been found.
	endpoints sync.Map
	// A refresh token may work only once, and a page sends several requests with it.
	renewing singleflight.Group
	renewed  *cache.LRUExpireCache
}

func newProviders(config *identity.Config) *providers {
	p := &providers{client: &http.Client{Timeout: providerTimeout}, renewed: cache.NewLRUExpireCache(10_000)}
	for _, provider := range config.Providers {
		if provider.ClientID != "" {
			p.all = append(p.all, provider)
		}
	}
	return p
}

func (p *providers) names() (names []string) {
	for _, provider := range p.all {
		names = append(names, provider.Name)
	}
	return names
}

// config returns the client of a provider, and the context to use it in.
func (p *providers) config(ctx context.Context, name string) (*oauth2.Config, context.Context, error) {
	ctx = oidc.ClientContext(ctx, p.client)
	for _, provider := range p.all {
		if provider.Name != name {
			continue
		}
		if _, known := p.endpoints.Load(name); !known {
			found, err := oidc.NewProvider(ctx, provider.Issuer)
			if err != nil {
				return nil, ctx, refusal.Unavailable("the identity provider "+name, err)
			}
			p.endpoints.Store(name, found.Endpoint())
		}
		endpoint, _ := p.endpoints.Load(name)
		config := &oauth2.Config{
			ClientID: provider.ClientID, Endpoint: endpoint.(oauth2.Endpoint), Scopes: provider.Scopes,
			ClientSecret: os.Getenv("TENON_CLIENT_SECRET_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))),
		}
		if config.ClientSecret == "" {
			config.Endpoint.AuthStyle = oauth2.AuthStyleInParams
		}
		return config, ctx, nil
	}
	return nil, ctx, refusal.New(http.StatusUnauthorized, "there is no provider %.80q to sign in with; choose another way", name)
}

func (v *visit) origin() string {
	return map[bool]string{false: "http://", true: "https://"}[v.secure()] + v.Host
}

// callback is checked by the provider against those that the operator has registered.
func (v *visit) callback() string { return v.origin() + root + "/callback" }

func (s *Site) leaveForProvider(v *visit) error {
	f := flow{Provider: v.PathValue("provider"), State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier(), Next: ownPage(v.URL.Query().Get("next"))}
	config, _, err := s.providers.config(v.Context(), f.Provider)
	if err == nil {
		err = s.jar.put(v, flowCookie, f, time.Now().Add(flowTime))
	}
	if err != nil {
		return v.askToSignIn(f.Next, err)
	}
	config.RedirectURL = v.callback()
	return v.redirect(config.AuthCodeURL(f.State, oidc.Nonce(f.Nonce), oauth2.S256ChallengeOption(f.Verifier)))
}

func (s *Site) returnFromProvider(v *visit) error {
	f := take[flow](v, flowCookie)
	if s.jar.clear(v, flowCookie); f == nil || !same(v.URL.Query().Get("state"), f.State) {
		return v.askToSignIn("", refusal.Invalid("that sign-in took too long, or did not begin in this browser; start it again"))
	}
	found, err := s.redeem(v, f)
	if err == nil {
		err = v.enter(found, f.Next)
	}
	if err != nil {
		return v.askToSignIn(f.Next, err)
	}
	return nil
}

func (s *Site) redeem(v *visit, f *flow) (*session, error) {
	query := v.URL.Query()
	if query.Has("error") {
		return nil, refusal.New(http.StatusUnauthorized, "%s did not sign you in (%.200s); try again, or ask the operator for access",
			f.Provider, strings.TrimSpace(query.Get("error")+" "+query.Get("error_description")))
	}
	config, ctx, err := s.providers.config(v.Context(), f.Provider)
	if err != nil {
		return nil, err
	}
	config.RedirectURL = v.callback()
	tokens, err := config.Exchange(ctx, query.Get("code"), oauth2.VerifierOption(f.Verifier))
	found, who, err := s.sessionFrom(ctx, f.Provider, "", tokens, err)
	if err == nil && !same(who.Nonce(), f.Nonce) {
		return nil, refusal.New(http.StatusUnauthorized, "the token is of another sign-in; start again")
	}
	return found, err
}

// sessionFrom takes a provider's answer.
func (s *Site) sessionFrom(ctx context.Context, provider, team string, tokens *oauth2.Token, err error) (*session, identity.Identity, error) {
	if err != nil {
		s.shared.Log.Warn("the identity provider gave no token", "provider", provider, "error", err)
		if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok && refused.Response.StatusCode < http.StatusInternalServerError {
			return nil, identity.Identity{}, refusal.New(http.StatusUnauthorized, "%s gave no token; sign in again, and if that fails, have the operator read the console's log", provider)
		}
		return nil, identity.Identity{}, refusal.Unavailable("the identity provider "+provider, err)
	}
	token, _ := tokens.Extra("id_token").(string)
	if !identity.MayBeJWT(token) {
		return nil, identity.Identity{}, refusal.New(http.StatusUnauthorized, "%s gave no ID token; sign in again, and if that fails, have the operator check its scopes", provider)
	}
	who, err := s.shared.Accounts.Verifier.Verify(ctx, token, provider)
	found := s.sessionOf(token, who, team)
	found.Refresh, found.Expiry = tokens.RefreshToken, who.Expiry()
	return found, who, err
}

func (s *Site) renew(ctx context.Context, old *session) (*session, error) {
	key := old.Refresh + " " + old.Team + " " + old.Expiry.String()
	found, err, _ := s.providers.renewing.Do(key, func() (any, error) {
		if found, ok := s.providers.renewed.Get(key); ok {
			return found, nil
		}
		config, ctx, err := s.providers.config(context.WithoutCancel(ctx), old.Provider)
		if err != nil {
			return nil, err
		}
		tokens, err := config.TokenSource(ctx, &oauth2.Token{RefreshToken: old.Refresh}).Token()
		found, _, err := s.sessionFrom(ctx, old.Provider, old.Team, tokens, err)
		if err == nil {
			found.Until = old.Until
			s.providers.renewed.Add(key, found, renewalLead/4)
		}
		return found, err
	})
	if err != nil {
		return nil, err
	}
	return found.(*session), nil
}
