package router

import (
	"net/url"
	"strings"

	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/auth/gate"
	"github.com/tenon-faas/tenon/internal/base/httpserve"
)

// Settings are the options of a router that the operator sets with flags.
type Settings struct {
	// PublicURL is where the public reaches the router, or "". In it, {namespace} stands for a tenant's namespace.
	PublicURL string
	// MaxBody is the most bytes that a request's body may have. A plan can lower it.
	MaxBody int64
	// FunctionSeries bounds the number of series in the metrics that name functions.
	FunctionSeries int
	Clients        httpserve.Clients
	// Proxies are the addresses whose forwarding headers are believed.
	Proxies auth.Proxies
	Login   gate.LoginSettings
}

// publicAddress returns the scheme and the host of PublicURL. Without that URL they are "http" and "".
func (s *Settings) publicAddress() (scheme, host string) {
	u, err := url.Parse(strings.ReplaceAll(s.PublicURL, "{namespace}", "tenant"))
	if err != nil || u.Host == "" {
		return "http", ""
	}
	return u.Scheme, strings.ToLower(u.Hostname())
}
