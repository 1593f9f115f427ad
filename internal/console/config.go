package console

import (
	"log/slog"
	"net"
	"strings"

	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/auth/identity"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// Config is the operator's.
type Config struct {
	Identity *identity.Config
	// DemoLogins is nil unless the operator has said.
	DemoLogins *bool
	// Example is set for a server that is being tried out.
	Example bool
	// DemoHosts are the names, beside localhost, by which a console on loopback is reached.
	DemoHosts []string
	// RouterURL is where the public reaches the router. {namespace} stands for the tenant's.
	RouterURL string
}

// Demo reports whether a console at an address takes demo logins. Listening on loopback is not enough
// for that, since a proxy in front of the console cannot be detected.
func (c *Config) Demo(address net.Addr) bool {
	if c.DemoLogins != nil {
		return *c.DemoLogins
	}
	return c.Example && isLoopback(address) && len(c.Identity.Providers) == 0
}

func isLoopback(address net.Addr) bool { return address.(*net.TCPAddr).IP.IsLoopback() }

// Options returns those that follow from c, for a console at an address. routerURL counts if c names none.
func (c *Config) Options(address net.Addr, routerURL string, cluster *kube.Cluster, log *slog.Logger) Options {
	if c.RouterURL != "" {
		routerURL = strings.TrimSuffix(c.RouterURL, "/")
	}
	opts := Options{Log: log, RouterURL: func(t tenant.Tenant) string { return strings.ReplaceAll(routerURL, "{namespace}", t.Name) }}
	opts.Accounts = account.New(account.Options{
		Client: cluster.Client, Namespaces: cluster.Namespaces, Config: c.Identity, Verifier: identity.NewVerifier(c.Identity, c.Demo(address)), Log: log,
	})
	if isLoopback(address) {
		opts.DemoHosts = append([]string{}, c.DemoHosts...)
	} else if c.Demo(address) {
		log.Warn("demo logins are on: whoever reaches the console can run code, and whoever guesses a login has its tenant")
	}
	return opts
}
