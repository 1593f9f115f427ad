// Package identity tells whose a token is: by an OIDC issuer, by a URL that
// validates tokens, or as a demo login.
package identity

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/tenon-faas/tenon/internal/refusal"
)

const (
	// DefaultEnv is what clients of the earlier console send when they mean no provider in particular.
	DefaultEnv = "test"

	maxToken, maxSubject, minDemo = 32 << 10, 1024, 6
	// providerTimeout bounds one request to a provider.
	providerTimeout = 5 * time.Second
	maxAnswer       = 1 << 20
)

// Identity is who a token stands for.
type Identity struct {
	Provider, Subject, Email string
	// Teams are the groups that have a tenant, sorted.
	Teams []string
	// Operator is set for a member of one of the operators' groups.
	Operator bool
	claims   claims
}

// Expiry is when the token ends. It is in the past for one that does not say.
func (who Identity) Expiry() time.Time {
	seconds, _ := strconv.ParseFloat(who.claims.value("exp"), 64)
	return time.Unix(int64(seconds), 0)
}

// Nonce ties an ID token to the sign-in that asked for it.
func (who Identity) Nonce() string { return who.claims.value("nonce") }

// source returns a token's claims. Its error is a refusal with 401, or 503.
type source interface {
	verify(ctx context.Context, token string) (claims, error)
}

// Verifier asks no provider anything until a token needs it.
type Verifier struct {
	providers []provider
	demo      bool
	client    *http.Client
}

type provider struct {
	*Provider
	source
}

// NewVerifier returns a verifier that takes demo logins if demo is set.
func NewVerifier(config *Config, demo bool) *Verifier {
	v := &Verifier{demo: demo, client: &http.Client{Timeout: providerTimeout, Transport: http.DefaultTransport.(*http.Transport).Clone()}}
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
	return refusal.New(http.StatusUnauthorized, format, args...)
}

// jwtShape also matches one that has been cut short or padded, which must not pass for a demo login.
var jwtShape = regexp.MustCompile(`^(?:[\w=-]+\.[\w=-]*\.[\w=-]*$|["']?eyJ.*\.)`)

// MayBeJWT is a quick look, for tokens that are not necessarily meant for Tenon.
func MayBeJWT(token string) bool {
	return strings.HasPrefix(token, "ey") && strings.Count(token, ".") == 2
}

// Verify returns whose token this is. env, if not blank, names the provider to ask.
func (v *Verifier) Verify(ctx context.Context, token, env string) (Identity, error) {
	switch {
	case len(token) > maxToken:
		return Identity{}, rejected("the token is over the limit of 32 KiB")
	case jwtShape.MatchString(token):
		return v.verifyJWT(ctx, token, env)
	case !v.demo:
		return Identity{}, rejected("the token is neither a JWT nor an API key, and demo logins are off; use a token from your identity provider, or have the operator set --demo-logins")
	case utf8.RuneCountInString(token) < minDemo || !usable(token):
		return Identity{}, rejected("a demo login is a text of %d to %d characters", minDemo, maxSubject)
	}
	return Identity{Provider: Demo, Subject: token}, nil
}

func usable(subject string) bool {
	return subject != "" && len(subject) <= maxSubject && utf8.ValidString(subject) && !strings.ContainsFunc(subject, unicode.IsControl)
}

// verifyJWT answers 401 only if no provider that could have known the token is down.
func (v *Verifier) verifyJWT(ctx context.Context, token, env string) (Identity, error) {
	candidates, err := v.candidates(token, env)
	for _, p := range candidates {
		found, problem := p.verify(ctx, token)
		if problem == nil {
			return p.identify(found)
		}
		if !refusal.Has(err, http.StatusServiceUnavailable) {
			err = problem
		}
	}
	return Identity{}, err
}

func (v *Verifier) candidates(token, env string) ([]provider, error) {
	only := func(keep func(provider) bool) []provider {
		return slices.DeleteFunc(slices.Clone(v.providers), func(p provider) bool { return !keep(p) })
	}
	if len(v.providers) == 0 {
		return nil, rejected("the token is a JWT, and no identity provider is set up; the operator does that with --identity-config")
	}
	if named := only(func(p provider) bool { return p.Name == env }); len(named) > 0 {
		return named, nil
	}
	if env != "" && env != DefaultEnv {
		var names []string
		for _, p := range v.providers {
			names = append(names, p.Name)
		}
		return nil, refusal.Invalid("there is no provider %.80q; leave env out, or use one of: %s", env, strings.Join(names, ", "))
	}
	iss := unverified(token).value("iss")
	if own := only(func(p provider) bool { return iss != "" && p.Issuer == iss }); len(own) > 0 {
		return own, nil
	}
	return only(func(p provider) bool { return p.Issuer == "" }), rejected("the token's issuer is none that the operator has set up; get a token from one that is")
}

func (p *Provider) identify(found claims) (Identity, error) {
	who := Identity{Provider: p.Name, Subject: found.value(p.SubjectField), Email: found.value(p.EmailField), claims: found}
	if !usable(who.Subject) {
		return Identity{}, rejected("the provider %s gives no usable %s for this token; the operator sets which field is the subject", p.Name, p.SubjectField)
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

func (p *Provider) unavailable(cause error) error {
	return refusal.Unavailable("the identity provider "+p.Name, cause)
}

// claims keep numbers as they were written, since an id can be beyond a float.
type claims map[string]any

func parseClaims(data []byte) (claims, error) {
	var c claims
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(data, []byte("\uFEFF"))))
	decoder.UseNumber()
	if err := decoder.Decode(&c); err != nil || c == nil {
		return nil, cmp.Or(err, errors.New("null is no object"))
	}
	return c, nil
}

// unverified returns what a JWT says of itself, or nil.
func unverified(token string) claims {
	_, rest, _ := strings.Cut(token, ".")
	payload, _, _ := strings.Cut(rest, ".")
	data, _ := base64.RawURLEncoding.DecodeString(strings.TrimRight(payload, "="))
	c, _ := parseClaims(data)
	return c
}

// find takes a name that has dots in it, such as a URL, as it is if there is one.
func (c claims) find(path string) any {
	if value, ok := c[path]; ok {
		return value
	}
	for at := range path {
		if inner, ok := c[path[:at]].(map[string]any); ok && path[at] == '.' {
			return claims(inner).find(path[at+1:])
		}
	}
	return nil
}

// value returns a text or a number, or "".
func (c claims) value(path string) string {
	switch value := c.find(path).(type) {
	case string, json.Number:
		return fmt.Sprint(value)
	}
	return ""
}

// values returns a list's items, or a single value.
func (c claims) values(path string) (texts []string) {
	items, ok := c.find(path).([]any)
	if !ok {
		items = []any{c.find(path)}
	}
	for _, item := range items {
		switch item.(type) {
		case string, json.Number, bool:
			texts = append(texts, fmt.Sprint(item))
		}
	}
	return texts
}
