package identity

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// Demo is the provider of demo logins.
const Demo = "demo"

const maxConfig = 1 << 20

// Config is the operator's file. docs/identity.md describes each field.
type Config struct {
	Providers []Provider `json:"providers"`
	// SharedSubjects lists sets of providers among which one subject is one person.
	SharedSubjects [][]string `json:"sharedSubjects"`
	// Adopt names the providers whose users take over a namespace that has no owner.
	Adopt   []string `json:"adopt"`
	SignUps SignUps  `json:"signUps"`
}

// Provider verifies JWTs: by ValidationURL if that is set, and else as the OIDC Issuer.
type Provider struct {
	Name      string   `json:"name"`
	Issuer    string   `json:"issuer"`
	Audiences []string `json:"audiences"`

	ValidationURL string           `json:"validationURL"`
	Method        string           `json:"method"`
	Header        string           `json:"header"`
	Scheme        *string          `json:"scheme"`
	Cache         *metav1.Duration `json:"cache"`

	// The fields are claims, or those of the URL's answer. A dot goes one level down.
	SubjectField string `json:"subjectField"`
	EmailField   string `json:"emailField"`
	GroupsField  string `json:"groupsField"`
	// TeamPrefix starts the names of the groups whose members share a tenant.
	TeamPrefix string `json:"teamPrefix"`
	// OperatorGroups are those whose members get the operator's pages.
	OperatorGroups []string `json:"operatorGroups"`
	// ClientID lets browsers sign in at the issuer, asking for Scopes.
	ClientID string   `json:"clientID"`
	Scopes   []string `json:"scopes"`
	// AllowHTTP accepts a URL with no TLS that is not on loopback.
	AllowHTTP bool `json:"allowHTTP"`
}

// SignUps says who may become a new tenant.
type SignUps struct {
	PerMinute  int  `json:"perMinute"`
	MaxTenants *int `json:"maxTenants"`
	// EmailDomains and Claims, where set, must all be met. A claim must hold one of its values.
	EmailDomains []string            `json:"emailDomains"`
	Claims       map[string][]string `json:"claims"`
}

// ReadConfig returns the defaults for a blank path.
func ReadConfig(path string) (*Config, error) {
	if path == "" {
		return ParseConfig(bytes.NewReader(nil))
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	c, err := ParseConfig(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// ParseConfig reads YAML or JSON, and fills in the defaults.
func ParseConfig(r io.Reader) (*Config, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxConfig+1))
	if len(data) > maxConfig {
		return nil, errors.New("the file is over the limit of 1 MiB")
	}
	c := &Config{}
	if err = cmp.Or(err, yaml.UnmarshalStrict(data, c)); err != nil {
		return nil, err
	}
	var errs []error
	names := []string{Demo}
	for i := range c.Providers {
		p := &c.Providers[i]
		if err := p.complete(names); err != nil {
			errs = append(errs, fmt.Errorf("providers[%d]: %w", i, err))
		}
		names = append(names, p.Name)
	}
	for _, name := range slices.Concat(c.Adopt, slices.Concat(c.SharedSubjects...)) {
		if !slices.Contains(names, name) {
			errs = append(errs, fmt.Errorf("adopt or sharedSubjects names %q; the providers are: %s", name, strings.Join(names, ", ")))
		}
	}
	s := &c.SignUps
	if s.PerMinute, s.MaxTenants = cmp.Or(s.PerMinute, 600), cmp.Or(s.MaxTenants, new(10_000)); s.PerMinute < 0 || *s.MaxTenants < 0 {
		errs = append(errs, errors.New("signUps.perMinute and maxTenants cannot be below 0; to close sign-ups, set maxTenants to 0"))
	}
	return c, errors.Join(errs...)
}

var providerName = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,62}$`)

func (p *Provider) complete(taken []string) error {
	p.SubjectField, p.EmailField, p.GroupsField = cmp.Or(p.SubjectField, "sub"), cmp.Or(p.EmailField, "email"), cmp.Or(p.GroupsField, "groups")
	p.Method, p.Header = strings.ToUpper(cmp.Or(p.Method, http.MethodGet)), http.CanonicalHeaderKey(cmp.Or(p.Header, "Authorization"))
	if p.Header == "Authorization" {
		p.Scheme = cmp.Or(p.Scheme, new("Bearer"))
	}
	p.Scheme, p.Cache = cmp.Or(p.Scheme, new("")), cmp.Or(p.Cache, &metav1.Duration{Duration: 30 * time.Second})
	if p.ClientID != "" && !slices.Contains(p.Audiences, p.ClientID) {
		p.Audiences = append(p.Audiences, p.ClientID)
	}
	if len(p.Scopes) == 0 {
		p.Scopes = []string{"openid", "email"}
	}
	address, err := url.Parse(cmp.Or(p.ValidationURL, p.Issuer))
	switch {
	case !providerName.MatchString(p.Name) || slices.Contains(taken, p.Name):
		return fmt.Errorf("the name %q will not do; use lower-case letters, digits and hyphens, and neither %s nor another provider's", p.Name, Demo)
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
	case p.Cache.Duration < 0 || p.Cache.Duration > 10*time.Minute:
		return errors.New("cache must be between 0s and 10m")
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
	return a == b || slices.ContainsFunc(c.SharedSubjects, func(set []string) bool { return slices.Contains(set, a) && slices.Contains(set, b) })
}

// Admit returns why who may not sign up, or nil.
func (s *SignUps) Admit(who Identity) error {
	domain := who.Email[strings.LastIndexByte(who.Email, '@')+1:]
	matches := func(allowed string) bool { return strings.EqualFold(strings.TrimPrefix(allowed, "@"), domain) }
	unverified := slices.Contains(who.claims.values("email_verified"), "false")
	if len(s.EmailDomains) > 0 && (unverified || domain == who.Email || !slices.ContainsFunc(s.EmailDomains, matches)) {
		return errors.New("only a verified e-mail address in one of the operator's domains can sign up")
	}
	for name, allowed := range s.Claims {
		if !slices.ContainsFunc(who.claims.values(name), func(value string) bool { return slices.Contains(allowed, value) }) {
			return fmt.Errorf("the token's claim %s has no value that the operator lets sign up", name)
		}
	}
	return nil
}
