package auth

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// maxHops bounds how much of X-Forwarded-For is read.
const maxHops = 16

// Proxies are the addresses whose word about a caller counts.
type Proxies []netip.Prefix

// Has reports whether addr is one of them.
func (p Proxies) Has(addr netip.Addr) bool {
	return slices.ContainsFunc(p, func(prefix netip.Prefix) bool { return prefix.Contains(addr) })
}

// Chain returns the caller's address, and then those of the proxies that r came
// through. What stands before the caller in X-Forwarded-For is its own claim, and is left out.
func (p Proxies) Chain(r *http.Request) []netip.Addr {
	peer := ParseAddress(r.RemoteAddr)
	if !peer.IsValid() {
		return nil
	}
	chain := []netip.Addr{peer}
	if p.Has(peer) {
		for _, hop := range slices.Backward(strings.Split(strings.Join(r.Header["X-Forwarded-For"], ","), ",")) {
			addr := ParseAddress(strings.TrimSpace(hop))
			if !addr.IsValid() {
				break
			}
			if chain = append(chain, addr); !p.Has(addr) || len(chain) == maxHops {
				break
			}
		}
		slices.Reverse(chain)
	}
	return chain
}

// Client returns the caller's address, which is not valid for a call that Tenon makes itself.
func (p Proxies) Client(r *http.Request) netip.Addr {
	if chain := p.Chain(r); chain != nil {
		return chain[0]
	}
	return netip.Addr{}
}

// ParseAddress reads one with or without a port.
func ParseAddress(text string) netip.Addr {
	withPort, err := netip.ParseAddrPort(text)
	addr := withPort.Addr()
	if err != nil {
		addr, _ = netip.ParseAddr(text)
	}
	return addr.Unmap().WithZone("")
}
