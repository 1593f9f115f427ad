// Package auth identifies the sender of a request: the operator, a tenant, or nobody. It goes by Tenon's own tokens
// ([Tokens]), by the sender's pod ([Addresses]), by a worker's [Pass], and by the headers of trusted proxies
// ([Proxies]).
//
// A tenant's token is derived from the installation's key and the namespace's UID. So no token is stored, and a
// namespace that is made again under the same name has a new one.
package auth

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"fmt"
	"net/http"
	"strings"

	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	// Prefix starts every token, and marks it as not to be passed to a function.
	Prefix = "tenon_"
	// CookiePrefix starts the names of the web console's cookies, which no function may see either.
	CookiePrefix = Prefix
	// OperatorPrefix starts the operator's token.
	OperatorPrefix = Prefix + "operator_"
	// MetricsPrefix starts the token that can only read metrics.
	MetricsPrefix = Prefix + "metrics_"
	// KeyPrefix starts an API key.
	KeyPrefix    = Prefix + "key_"
	tenantPrefix = Prefix + "tenant_"
)

// Caller is who sent a request. The zero value is nobody.
type Caller struct {
	Operator bool
	// Tenant is the namespace that the caller acts for.
	Tenant string
	// Key is a token that looks like an API key. It is not checked yet, because that needs the tenant of the route.
	Key string
}

// Known reports whether the caller is the operator or a tenant.
func (c Caller) Known() bool { return c.Operator || c.Tenant != "" }

// Owns reports whether c may see inside a tenant.
func (c Caller) Owns(namespace string) bool {
	return c.Operator || (c.Tenant != "" && c.Tenant == namespace)
}

// Tokens holds the valid tokens. It is a [tenant.Part], so that a tenant's token is valid while the tenant is served.
type Tokens struct {
	operator string
	key      []byte
	tenants  tenant.Table[string]
}

// NewTokens returns a set that holds only the operator's token.
func NewTokens(operator, key string) *Tokens {
	return &Tokens{operator: operator, key: []byte(key)}
}

// Add makes t's token valid, in place of an earlier one.
func (ts *Tokens) Add(_ context.Context, t tenant.Tenant) error {
	mac := hmac.New(sha256.New, ts.key)
	mac.Write(fmt.Appendf(nil, "%s %s", t.UID, t.TokenGeneration))
	ts.tenants.Put(t.Name, new(tenantPrefix+t.Name+"_"+hex.EncodeToString(mac.Sum(nil)[:20])))
	return nil
}

// Remove makes t's token invalid.
func (ts *Tokens) Remove(_ context.Context, t tenant.Tenant) error {
	ts.tenants.Take(t.Name)
	return nil
}

// Token returns a tenant's token.
func (ts *Tokens) Token(namespace string) (string, bool) {
	if token := ts.tenants.Get(namespace); token != nil {
		return *token, true
	}
	return "", false
}

// Identify returns who sent the headers. It removes Tenon's tokens from them, valid or not, so that no function sees
// one. An Authorization header that is meant for the function stays.
func (ts *Tokens) Identify(header http.Header) Caller {
	var caller Caller
	for _, name := range [...]string{"Authorization", "X-Auth-Token"} {
		for _, value := range header[name] {
			token := Bearer(value)
			if !strings.HasPrefix(token, Prefix) {
				continue
			}
			delete(header, name)
			if strings.HasPrefix(token, KeyPrefix) {
				caller.Key = token
			} else if who := ts.Check(token); who.Known() {
				caller = who
			}
		}
	}
	return caller
}

// Bearer returns a header's value without the scheme Bearer.
func Bearer(value string) string {
	if scheme, token, ok := strings.Cut(value, " "); ok && strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return value
}

// Check returns whose token this is.
func (ts *Tokens) Check(token string) Caller {
	if equal(token, ts.operator) {
		return Caller{Operator: true}
	}
	namespace, _, _ := strings.Cut(strings.TrimPrefix(token, tenantPrefix), "_")
	if want, ok := ts.Token(namespace); ok && equal(token, want) {
		return Caller{Tenant: namespace}
	}
	return Caller{}
}

func equal(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }
