package console

import (
	"log/slog"
	"net"

	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/auth/identity"
	"github.com/tenon-faas/tenon/internal/base/kube"
)

// Options returns those that follow from c. Its callers are moving to a literal.
func (c *Config) Options(address net.Addr, routerURL string, cluster *kube.Cluster, log *slog.Logger) Options {
	return Options{
		Config: *c, Address: address, DefaultRouterURL: routerURL, Log: log, Resources: QuotaMeter{cluster.Client},
		Accounts: account.New(account.Options{
			Client: cluster.Client, Namespaces: cluster.Namespaces, Config: c.Identity,
			Verifier: identity.NewVerifier(c.Identity, c.Demo(address)), Log: log,
		}),
	}
}
