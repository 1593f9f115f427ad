// Package identity finds out whom a token belongs to: from an OIDC issuer, from a URL that validates tokens, or by
// taking it as a demo login.
//
// A provider that is down gives a 503 and never a 401, so that an outage signs nobody out. Nothing that looks like one
// of Tenon's own tokens is sent to a provider.
package identity

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/tenon-faas/tenon/internal/base/apierror"
)

const (
	// DefaultEnv is what clients of Fission's console send when they mean no provider in particular.
	DefaultEnv = "test"

	// maxToken and maxSubject are in bytes. minDemo is the least number of characters in a demo login.
	maxToken, maxSubject, minDemo = 32 << 10, 1024, 6
	// providerTimeout bounds one request to a provider.
	providerTimeout = 5 * time.Second
	maxAnswer       = 1 << 20
)

// Identity is who a token stands for.
type Identity struct {
	Provider, Subject, Email string
	EmailVerified            bool
	// Teams are the groups that have a tenant, sorted.
	Teams []string
	// Operator is set for a member of one of the operators' groups.
	Operator bool
	// TeamsUnknown, unless nil, says why Teams may be empty although the person is in a team.
	TeamsUnknown error

	// claims is fromToken merged with fromUserInfo, which may be nil.
	claims, fromToken, fromUserInfo claims
}

// Expiry returns when the token expires. For a token that does not say, that is in the past.
func (who Identity) Expiry() time.Time {
	seconds, _ := strconv.ParseFloat(who.claims.value("exp"), 64)
	return time.Unix(int64(seconds), 0)
}

// Nonce ties an ID token to the sign-in that asked for it.
func (who Identity) Nonce() string { return who.claims.value("nonce") }

// source verifies a token and returns its claims. Its error is a refusal with 401 or 503.
type source interface {
	verify(ctx context.Context, token string) (claims, error)
}

// Verifier verifies tokens. It contacts no provider until a token needs that.
type Verifier struct {
	providers []provider
	signUps   SignUps
	demo      bool
	client    *http.Client
}

type provider struct {
	*Provider
	source
}

// NewVerifier returns a verifier that takes demo logins if demo is set.
func NewVerifier(config *Config, demo bool) *Verifier {
	client := &http.Client{Timeout: providerTimeout, Transport: http.DefaultTransport.(*http.Transport).Clone()}
	v := &Verifier{signUps: config.SignUps, demo: demo, client: client}
	for i := range config.Providers {
		if p := &config.Providers[i]; p.ValidationURL != "" {
			v.providers = append(v.providers, provider{p, newValidator(p, *v.client)})
		} else {
			v.providers = append(v.providers, provider{p, &issuer{Provider: p, client: v.client}})
		}
	}
	return v
}

func rejected(format string, args ...any) error {
	return apierror.New(http.StatusUnauthorized, format, args...)
}

// Verify returns whose token this is. env, if not blank, names the provider to ask.
func (v *Verifier) Verify(ctx context.Context, token, env string) (Identity, error) {
	who, err := v.Check(ctx, token, env)
	if err != nil || who.Provider == Demo {
		return who, err
	}
	return v.named(who.Provider).completeBearer(ctx, who, token)
}

// Check is like Verify, but goes by the token alone. It never asks UserInfo for groups that the token lacks.
func (v *Verifier) Check(ctx context.Context, token, env string) (Identity, error) {
	switch {
	case len(token) > maxToken:
		return Identity{}, rejected("the token is over the limit of 32 KiB")
	case isJWT(token):
		candidates, err := v.candidates(token, env)
		return askEach(ctx, candidates, token, err)
	case ownToken.MatchString(token):
		return Identity{}, rejected("that looks like a key or token of Tenon's that was not copied exactly, " +
			"or one that is not for the console; send a whole API key, with no quotes around it")
	}
	return v.checkOpaque(ctx, token, env)
}

// checkOpaque verifies a token that is no JWT. That counts as a demo login only once every validation URL has refused
// it.
func (v *Verifier) checkOpaque(ctx context.Context, token, env string) (Identity, error) {
	urls, named := v.providers, v.named(env)
	if named != nil {
		urls = []provider{*named}
	}
	urls = slices.DeleteFunc(slices.Clone(urls), func(p provider) bool { return p.ValidationURL == "" })
	if len(urls) > 0 {
		who, err := askEach(ctx, urls, token, nil)
		meantForProvider := named != nil && env != DefaultEnv
		if !isNotAccepted(err) || meantForProvider {
			return who, err
		}
		if !v.demo {
			return Identity{}, rejected("%v (demo logins are off; the operator turns them on with --demo-logins)", err)
		}
	}
	switch {
	case damagedJWT.MatchString(token):
		return Identity{}, rejected("the token looks like a JWT, but does not parse as one; " +
			"copy it whole, with no quotes")
	case !v.demo:
		return Identity{}, demoIsOff()
	case utf8.RuneCountInString(token) < minDemo || !usable(token):
		return Identity{}, rejected("a demo login is a text of %d to %d characters", minDemo, maxSubject)
	}
	return Identity{Provider: Demo, Subject: token}, nil
}

func demoIsOff() error {
	return rejected("the token is neither a JWT nor an API key, and demo logins are off; " +
		"use a token from your identity provider, or have the operator set --demo-logins")
}

// named returns a provider, or nil.
func (v *Verifier) named(name string) *provider {
	at := slices.IndexFunc(v.providers, func(p provider) bool { return p.Name == name })
	if at < 0 {
		return nil
	}
	return &v.providers[at]
}

// usable reports whether a text can be a subject or a team's name.
func usable(subject string) bool {
	return subject != "" && len(subject) <= maxSubject &&
		utf8.ValidString(subject) && !strings.ContainsFunc(subject, unicode.IsControl)
}

// askEach returns the identity from the first candidate that accepts a token. If none does, it returns 503 if any of
// them was down, and else the last refusal. With no candidates it returns err.
func askEach(ctx context.Context, candidates []provider, token string, err error) (Identity, error) {
	for _, p := range candidates {
		found, problem := p.verify(ctx, token)
		if problem == nil {
			return p.identify(found, nil)
		}
		if !apierror.HasStatus(err, http.StatusServiceUnavailable) {
			err = problem
		}
	}
	return Identity{}, err
}

// candidates returns the providers to ask about a JWT. Its error is the refusal to give if there are none, and may be
// set beside a list that is not empty.
func (v *Verifier) candidates(token, env string) ([]provider, error) {
	only := func(keep func(provider) bool) []provider {
		return slices.DeleteFunc(slices.Clone(v.providers), func(p provider) bool { return !keep(p) })
	}
	if len(v.providers) == 0 {
		return nil, rejected("the token is a JWT, and no identity provider is set up; " +
			"the operator does that with --identity-config")
	}
	if named := only(func(p provider) bool { return p.Name == env }); len(named) > 0 {
		return named, nil
	}
	if env != "" && env != DefaultEnv {
		var names []string
		for _, p := range v.providers {
			names = append(names, p.Name)
		}
		return nil, apierror.Invalid("there is no provider %.80q; leave env out, or use one of: %s",
			env, strings.Join(names, ", "))
	}
	iss := unverified(token).value("iss")
	if own := only(func(p provider) bool { return iss != "" && p.Issuer == iss }); len(own) > 0 {
		return own, nil
	}
	withoutIssuer := only(func(p provider) bool { return p.Issuer == "" })
	return withoutIssuer, rejected("the token's issuer is none that the operator has set up; " +
		"get a token from one that is")
}

// identify makes an identity from a token's claims and those of UserInfo, which may be nil.
func (p *Provider) identify(fromToken, fromUserInfo claims) (Identity, error) {
	found := merge(fromToken, fromUserInfo)
	who := Identity{
		Provider: p.Name, Subject: found.value(p.SubjectField), Email: found.value(p.EmailField),
		claims: found, fromToken: fromToken, fromUserInfo: fromUserInfo,
	}
	stated := false
	// A statement that an address is verified counts only if it comes from the same source as that address.
	for _, origin := range []claims{fromToken, fromUserInfo} {
		field := p.verifiedField(origin)
		if origin.value(p.EmailField) == who.Email && origin.has(field) {
			who.EmailVerified = origin.isTrue(field)
			stated = true
		}
	}
	who.EmailVerified = who.EmailVerified || p.TrustEmails && !stated
	if !usable(who.Subject) {
		return Identity{}, rejected("the provider %s gives no usable %s for this token; "+
			"the operator sets which field is the subject", p.Name, p.SubjectField)
	}
	for _, group := range found.values(p.GroupsField) {
		who.Operator = who.Operator || slices.Contains(p.OperatorGroups, group)
		if p.TeamPrefix != "" && strings.HasPrefix(group, p.TeamPrefix) && usable(group) {
			who.Teams = append(who.Teams, group)
		}
	}
	slices.Sort(who.Teams)
	return who, nil
}

// verifiedField returns the field that says whether the address in EmailField is verified.
func (p *Provider) verifiedField(found claims) string {
	if p.EmailVerifiedField != "" {
		return p.EmailVerifiedField
	}
	parent := p.EmailField[:strings.LastIndexByte(p.EmailField, '.')+1]
	own := p.EmailField + "_verified"
	other := found.value(parent + "email")
	if found.has(own) || other != "" && other != found.value(p.EmailField) {
		return own // an email_verified beside it is about another address
	}
	return parent + "email_verified"
}

func (p *Provider) unavailable(cause error) error {
	return apierror.Unavailable("the identity provider "+p.Name, cause)
}
