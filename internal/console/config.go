package console

import (
	"net"

	"github.com/tenon-faas/tenon/internal/auth/identity"
)

// Config holds the console's settings that the operator gives as flags.
type Config struct {
	Identity *identity.Config
	// DemoLogins turns demo logins on or off. It is nil if the operator has done neither.
	DemoLogins *bool
	// Example is set for a server that is being tried out.
	Example bool
	// DemoHosts are the names, beside localhost, by which a console on loopback is reached.
	DemoHosts []string
	// RouterURL is where the public reaches the router. {namespace} stands for a tenant's namespace.
	RouterURL string
}

// Demo reports whether a console at an address takes demo logins. Listening on loopback is not enough to turn them on,
// since a proxy in front of the console cannot be detected.
func (c *Config) Demo(address net.Addr) bool {
	if c.DemoLogins != nil {
		return *c.DemoLogins
	}
	return c.Example && isLoopback(address) && len(c.Identity.Providers) == 0
}

func isLoopback(address net.Addr) bool { return address.(*net.TCPAddr).IP.IsLoopback() }
