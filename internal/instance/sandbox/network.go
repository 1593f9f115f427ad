package sandbox

import (
	"net"
	"os"
)

// Network holds the host's ends of a sandbox's network. All are nil where there is no isolation. The caller of
// Runner.Start must close them.
type Network struct {
	// Router accepts the connections to router.fission.
	Router net.Listener
	// Tun carries every other IP packet. If it is nil, there is Proxy.
	Tun *os.File
	// Proxy accepts the connections to $HTTP_PROXY.
	Proxy net.Listener
}

// Close closes all of n.
func (n *Network) Close() {
	for _, l := range []net.Listener{n.Router, n.Proxy} {
		if l != nil {
			_ = l.Close()
		}
	}
	if n.Tun != nil {
		_ = n.Tun.Close()
	}
}
