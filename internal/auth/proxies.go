package auth

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// maxHops bounds how much of X-Forwarded-For is read.
const maxHops = 16

// Proxies are the address ranges of the proxies whose X-Forwarded-For header is trusted.
type Proxies []netip.Prefix

// Has reports whether addr is that of a trusted proxy.
func (p Proxies) Has(addr netip.Addr) bool {
	return slices.ContainsFunc(p, func(prefix netip.Prefix) bool { return prefix.Contains(addr) })
}

// Chain returns the caller's address, followed by those of the trusted proxies that r came through. Entries of
// X-Forwarded-For before the caller's are left out, since the caller could have made them up.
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
			chain = append(chain, addr)
			if !p.Has(addr) || len(chain) == maxHops {
				break
			}
		}
		slices.Reverse(chain)
	}
	return chain
}

// Client returns the caller's address. For a call that Tenon makes itself, it returns the zero address.
func (p Proxies) Client(r *http.Request) netip.Addr {
	if chain := p.Chain(r); chain != nil {
		return chain[0]
	}
	return netip.Addr{}
}

// ParseAddress parses an IP address with or without a port. It returns the zero address for any other text.
func ParseAddress(text string) netip.Addr {
	withPort, err := netip.ParseAddrPort(text)
	addr := withPort.Addr()
	if err != nil {
		addr, _ = netip.ParseAddr(text)
	}
	return addr.Unmap().WithZone("")
}
