package console

import (
	"net"
	"net/netip"
	"net/url"
	"strings"

	"github.com/tenon-faas/tenon/internal/call/route"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// routerURL returns the URL at which the public reaches a tenant's routes.
func (s *Server) routerURL(t tenant.Tenant) string {
	pattern := s.DefaultRouterURL
	if s.Config.RouterURL != "" {
		pattern = strings.TrimSuffix(s.Config.RouterURL, "/")
	}
	return strings.ReplaceAll(pattern, "{namespace}", t.Name)
}

// appURL returns a function's own origin, or nil if it has none.
func (s *Server) appURL(t tenant.Tenant, function string) *string {
	return s.originOf(t, route.FunctionLabel(t.Name, function))
}

// originOf returns the origin of a label under the domain, or nil if the tenant has no such hosts. The scheme and port
// are those of the router's URL.
func (s *Server) originOf(t tenant.Tenant, label string) *string {
	public, err := url.Parse(s.routerURL(t))
	if err != nil || s.Domain == "" || t.Prefix() == "" {
		return nil
	}
	if s.Domain == "localhost" && !isLocalHost(public.Hostname()) {
		return nil // the default domain leads nowhere from another machine
	}
	host := label + "." + s.Domain
	if port := public.Port(); port != "" {
		host = net.JoinHostPort(host, port)
	}
	return new(public.Scheme + "://" + host)
}

func isLocalHost(host string) bool {
	address, _ := netip.ParseAddr(host)
	return address.IsLoopback() || host == "localhost" || strings.HasSuffix(host, ".localhost")
}
