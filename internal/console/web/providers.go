package web

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/tenon-faas/tenon/internal/auth/identity"
	"github.com/tenon-faas/tenon/internal/auth/session"
	"github.com/tenon-faas/tenon/internal/base/apierror"
)

const (
	providerTimeout = 10 * time.Second
	// revokeTimeout is how long a sign-out waits for the provider.
	revokeTimeout = 5 * time.Second
	// defaultGrantTime is how long a refreshed grant lasts if the response has neither an ID token nor expires_in.
	defaultGrantTime = 5 * time.Minute
)

// providers are the OIDC providers that a browser can be sent to. They implement [session.Providers].
type providers struct {
	all      []identity.Provider
	verifier *identity.Verifier
	client   *http.Client
	log      *slog.Logger
	// clients holds an *oidcClient for each provider whose endpoints have been discovered, by name.
	clients sync.Map
}

// oidcClient is the console's registration at one provider.
type oidcClient struct {
	oauth2.Config
	prompt string
	// revocationURL is blank for a provider that offers none.
	revocationURL string
}

func newProviders(config *identity.Config, verifier *identity.Verifier, log *slog.Logger) *providers {
	p := &providers{verifier: verifier, client: &http.Client{Timeout: providerTimeout}, log: log}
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

// context returns a context that makes oauth2 and oidc use the providers' HTTP client.
func (p *providers) context(ctx context.Context) context.Context {
	return oidc.ClientContext(ctx, p.client)
}

// find returns the client for a provider. It discovers the endpoints on first use.
func (p *providers) find(ctx context.Context, name string) (*oidcClient, error) {
	if known, ok := p.clients.Load(name); ok {
		return known.(*oidcClient), nil
	}
	at := slices.Index(p.names(), name)
	if at < 0 {
		return nil, apierror.New(http.StatusUnauthorized,
			"there is no provider %.80q to sign in with; choose another way", name)
	}
	provider := p.all[at]
	var document struct {
		RevocationURL string `json:"revocation_endpoint"`
	}
	found, err := oidc.NewProvider(p.context(ctx), provider.Issuer)
	if err == nil {
		err = found.Claims(&document)
	}
	if err != nil {
		return nil, apierror.Unavailable("the identity provider "+name, err)
	}
	client := &oidcClient{prompt: provider.Prompt, revocationURL: document.RevocationURL, Config: oauth2.Config{
		ClientID: provider.ClientID, Endpoint: found.Endpoint(), Scopes: provider.Scopes,
		ClientSecret: os.Getenv("TENON_CLIENT_SECRET_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))),
	}}
	if client.ClientSecret == "" {
		client.Endpoint.AuthStyle = oauth2.AuthStyleInParams
	}
	known, _ := p.clients.LoadOrStore(name, client)
	return known.(*oidcClient), nil
}

// noToken logs a failure of the token endpoint. It returns 401 if the provider has refused, and 503 if a retry may
// succeed.
func (p *providers) noToken(name string, err error) error {
	p.log.Warn("the identity provider gave no token", "provider", name, "error", err)
	refused, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok || temporary(refused.Response.StatusCode) {
		return apierror.Unavailable("the identity provider "+name, err)
	}
	return apierror.New(http.StatusUnauthorized,
		"%s gave no token; sign in again, and if that fails, have the operator read the console's log", name)
}

func temporary(status int) bool {
	return status >= http.StatusInternalServerError ||
		status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
}

// Refresh implements [session.Providers]. OpenID Connect allows a response without an ID token. In that case UserInfo
// says who the person is.
func (p *providers) Refresh(ctx context.Context, grant session.Grant) (session.Grant, error) {
	old, err := p.verifier.Restore(grant.Identity)
	if err != nil {
		return grant, err
	}
	client, err := p.find(ctx, grant.Provider)
	if err != nil {
		return grant, err
	}
	tokens, err := client.TokenSource(p.context(ctx), &oauth2.Token{RefreshToken: grant.RefreshToken}).Token()
	if err != nil {
		return grant, p.noToken(grant.Provider, err)
	}
	grant.RefreshToken = tokens.RefreshToken // oauth2 repeats the old one if the answer has none

	var who identity.Identity
	expiry := tokens.Expiry
	if idToken, _ := tokens.Extra("id_token").(string); idToken != "" {
		who, err = p.verifier.VerifyGrant(ctx, grant.Provider, idToken, tokens.AccessToken)
		expiry = who.Expiry()
	} else {
		who, err = p.verifier.Renew(ctx, old, tokens.AccessToken)
	}
	if err != nil {
		return grant, err
	}
	if who.Subject != old.Subject {
		return grant, apierror.New(http.StatusUnauthorized,
			"%s now names another person; sign in again", grant.Provider)
	}
	if expiry.IsZero() {
		expiry = time.Now().Add(defaultGrantTime)
	}
	grant.Identity = who.Save()
	grant.Expiry = expiry
	return grant, nil
}

// Revoke implements [session.Providers]. It only logs a failure, since the console has deleted its copy of the token by
// then, and nobody else ever had one.
func (p *providers) Revoke(ctx context.Context, grant session.Grant) {
	if grant.RefreshToken == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, revokeTimeout)
	defer cancel()
	client, err := p.find(ctx, grant.Provider)
	if err == nil && client.revocationURL != "" {
		// Providers take a secret in a header or in the form. As oauth2 does for tokens, this tries both.
		hasSecret := client.ClientSecret != ""
		err = p.postRevocation(ctx, client, grant.RefreshToken, hasSecret)
		if err != nil && hasSecret {
			err = p.postRevocation(ctx, client, grant.RefreshToken, false)
		}
	}
	if err != nil {
		p.log.Warn("a refresh token was not revoked at its provider", "provider", grant.Provider, "error", err)
	}
}

// postRevocation sends the request of RFC 7009.
func (p *providers) postRevocation(ctx context.Context, client *oidcClient, token string, basicAuth bool) error {
	form := url.Values{"token": {token}, "token_type_hint": {"refresh_token"}}
	if !basicAuth {
		form.Set("client_id", client.ClientID)
		if client.ClientSecret != "" {
			form.Set("client_secret", client.ClientSecret)
		}
	}
	body := strings.NewReader(form.Encode())
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, client.revocationURL, body)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if basicAuth {
		request.SetBasicAuth(url.QueryEscape(client.ClientID), url.QueryEscape(client.ClientSecret))
	}
	response, err := p.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s answered %s", client.revocationURL, response.Status)
	}
	return nil
}
