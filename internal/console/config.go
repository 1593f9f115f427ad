package console

import (
	"net"

	"github.com/tenon-faas/tenon/internal/auth/identity"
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
