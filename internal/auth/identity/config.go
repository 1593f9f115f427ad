package identity

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// Demo is the provider of demo logins.
const Demo = "demo"

// These are the default and the limit of Provider.Cache.
const defaultCache, maxCache = 30 * time.Second, 10 * time.Minute

// Config is the operator's identity file. docs/operator/identity.md describes each field.
type Config struct {
	Providers []Provider
	// SharedSubjects lists sets of providers among which one subject is one person.
	SharedSubjects [][]string
	// Adopt names the providers whose users take over a namespace that has no owner.
	Adopt   []string
	SignUps SignUps
}

// Provider configures one identity provider. Tokens are verified by ValidationURL if that is set, and otherwise as JWTs
// of the OIDC Issuer.
type Provider struct {
	Name      string
	Issuer    string
	Audiences []string

	ValidationURL string
	Method        string
	Header        string
	Scheme        *string
	Cache         time.Duration

	// These name claims, or fields of the validation URL's response. A dot goes one level down.
	SubjectField string
	EmailField   string
	GroupsField  string
	// EmailVerifiedField is blank for the email_verified beside EmailField.
	EmailVerifiedField string
	// TrustEmails counts an address as verified if the provider says nothing about that.
	TrustEmails bool
	// TeamPrefix starts the names of the groups whose members share a tenant.
	TeamPrefix string
	// OperatorGroups are those whose members get the operator's pages.
	OperatorGroups []string
	// ClientID lets browsers sign in at the issuer, asking for Scopes.
	ClientID string
	Scopes   []string
	// Prompt is sent as the parameter prompt of that sign-in.
	Prompt string
	// AllowHTTP accepts a URL with no TLS that is not on loopback.
	AllowHTTP bool
}

// SignUps says who may become a new tenant.
type SignUps struct {
	PerMinute  int
	MaxTenants int
	// EmailDomains and Claims, where set, must all be met. A claim must hold one of its values.
	EmailDomains []string
	Claims       map[string][]string
}

func defaultConfig() *Config { return &Config{SignUps: SignUps{PerMinute: 600, MaxTenants: 10_000}} }

var providerName = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,62}$`)

// complete fills in a provider's defaults, and checks its settings. taken holds the names that are in use.
func (p *Provider) complete(taken []string) error {
	p.SubjectField = cmp.Or(p.SubjectField, "sub")
	p.EmailField = cmp.Or(p.EmailField, "email")
	p.GroupsField = cmp.Or(p.GroupsField, "groups")
	p.Method = strings.ToUpper(cmp.Or(p.Method, http.MethodGet))
	p.Header = http.CanonicalHeaderKey(cmp.Or(p.Header, "Authorization"))
	if p.Header == "Authorization" {
		p.Scheme = cmp.Or(p.Scheme, new("Bearer"))
	}
	p.Scheme = cmp.Or(p.Scheme, new(""))
	if p.ClientID != "" && !slices.Contains(p.Audiences, p.ClientID) {
		p.Audiences = append(p.Audiences, p.ClientID)
	}
	if len(p.Scopes) == 0 {
		p.Scopes = []string{"openid", "email"}
	}
	address, err := url.Parse(cmp.Or(p.ValidationURL, p.Issuer))
	switch {
	case !providerName.MatchString(p.Name) || slices.Contains(taken, p.Name):
		return fmt.Errorf("the name %q will not do; use lower-case letters, digits and hyphens, "+
			"and neither %s nor another provider's", p.Name, Demo)
	case err != nil || address.Host == "" || address.Scheme != "https" && address.Scheme != "http":
		return errors.New("set issuer or validationURL to an https URL")
	case address.Scheme == "http" && !p.AllowHTTP && !IsLoopback(address.Hostname()):
		return errors.New("its URL has no TLS; use https, or set allowHTTP for a network that you trust")
	case p.ValidationURL == "" && len(p.Audiences) == 0:
		return errors.New("set audiences to the client ids whose tokens count, or any application's token would")
	case p.ClientID != "" && (p.ValidationURL != "" || !slices.Contains(p.Scopes, "openid")):
		return errors.New("clientID is for an issuer with no validationURL, and needs openid among the scopes")
	case p.Method != http.MethodGet && p.Method != http.MethodPost || !httpguts.ValidHeaderFieldName(p.Header):
		return errors.New("method must be GET or POST, and header the name of one")
	}
	return nil
}

// IsLoopback reports whether a host name or address can only mean this machine.
func IsLoopback(host string) bool {
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	address, _ := netip.ParseAddr(host)
	return address.IsLoopback() || host == "localhost" || strings.HasSuffix(host, ".localhost")
}

// ShareSubjects reports whether one subject is one person at both providers.
func (c *Config) ShareSubjects(a, b string) bool {
	hasBoth := func(set []string) bool { return slices.Contains(set, a) && slices.Contains(set, b) }
	return a == b || slices.ContainsFunc(c.SharedSubjects, hasBoth)
}

// Admit returns why who may not sign up, or nil.
func (s *SignUps) Admit(who Identity) error {
	domain := who.Email[strings.LastIndexByte(who.Email, '@')+1:]
	matches := func(allowed string) bool { return strings.EqualFold(strings.TrimPrefix(allowed, "@"), domain) }
	if len(s.EmailDomains) > 0 {
		if domain == who.Email || !slices.ContainsFunc(s.EmailDomains, matches) {
			return errors.New("only an e-mail address in one of the operator's domains can sign up")
		}
		if !who.EmailVerified {
			return fmt.Errorf("the provider %s does not say that the e-mail address is verified; "+
				"verify it there, or have the operator set emailVerifiedField or trustEmails", who.Provider)
		}
	}
	for name, allowed := range s.Claims {
		isAllowed := func(value string) bool { return slices.Contains(allowed, value) }
		if !slices.ContainsFunc(who.claims.values(name), isAllowed) {
			return fmt.Errorf("the token's claim %s has no value that the operator lets sign up", name)
		}
	}
	return nil
}
