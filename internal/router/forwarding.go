package router

import (
	"net"
	"strconv"
	"strings"

	"github.com/tenon-faas/tenon/internal/auth"
)

// hasPrefix takes _ for -, as WSGI and PHP do. name is canonical, and prefix in lower case.
func hasPrefix(name, prefix string) bool {
	if len(name) < len(prefix) {
		return false
	}
	for i := range len(prefix) {
		if c, want := name[i], prefix[i]; c|0x20 != want && (want != '-' || c != '_' && c != '.') {
			return false
		}
	}
	return true
}

// forged reports whether a request's header is one that this caller has no say in.
func forged(name string, proxied bool) bool {
	if name[0] != 'X' {
		return false
	}
	forwarding := hasPrefix(name, "x-forwarded-") || hasPrefix(name, "x-real-ip")
	return hasPrefix(name, "x-fission-") || forwarding && (!proxied || strings.ContainsAny(name, "_."))
}

// proxied reports whether the request comes from a proxy of the operator's. An instance is none, whatever its address.
func (c *call) proxied() bool {
	proxies := c.router.opts.Proxies
	return len(proxies) > 0 && !c.fromInstance && proxies.Has(auth.ParseAddress(c.in.RemoteAddr))
}

// addForwarding tells the function who called. It keeps what a trusted proxy in front has said.
func (c *call) addForwarding(proxied bool) {
	in := c.in
	client, _, _ := net.SplitHostPort(in.RemoteAddr)
	if proxied {
		for _, name := range [...]string{"Forwarded", "X-Forwarded-Host", "X-Forwarded-Proto"} {
			for _, value := range in.Header[name] {
				c.addHeader(name, value)
			}
		}
		var hops []string
		for _, hop := range c.router.opts.Proxies.Chain(in) {
			hops = append(hops, hop.String())
		}
		client = strings.Join(hops, ", ")
	}
	if !proxied || in.Header["Forwarded"] == nil && in.Header["X-Forwarded-Host"] == nil {
		host := in.Host
		if strings.ContainsAny(host, ";,=") { // which would add parameters
			host = strconv.Quote(host)
		}
		c.addHeader("Forwarded", "host="+host+";")
		c.addHeader("X-Forwarded-Host", in.Host)
	}
	if client != "" {
		c.addHeader("X-Forwarded-For", client)
	}
}
