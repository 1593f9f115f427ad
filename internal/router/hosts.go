package router

import (
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/call/route"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// labelOf returns what precedes the domain in a host under it.
func (r *Router) labelOf(host string) (string, bool) {
	rest, ok := strings.CutSuffix(host, r.opts.Domain)
	if !ok || r.opts.Domain == "" {
		return "", false
	}
	return strings.CutSuffix(rest, ".")
}

// inDomain reports whether host is the domain, or under it.
func (r *Router) inDomain(host string) bool {
	_, under := r.labelOf(host)
	return under || host == r.opts.Domain
}

// ownerOfHost returns the namespace whose host, or whose function's host, this is. It is noOrigin outside the domain.
func (r *Router) ownerOfHost(host string) (namespace string, o origin) {
	label, ok := r.labelOf(host)
	if !ok {
		return "", noOrigin
	}
	if namespace, ok := route.NamespaceOfLabel(label); ok {
		return namespace, functionOrigin
	}
	return label, tenantOrigin
}

// publicAddress returns the scheme and host of Settings.PublicURL.
func publicAddress(text string) (scheme, host string) {
	u, err := url.Parse(strings.ReplaceAll(text, "{namespace}", "tenant"))
	if err != nil || u.Host == "" {
		return "http", ""
	}
	return u.Scheme, strings.ToLower(u.Hostname())
}

// isClaimed reports whether host is a tenant's custom host, on which no prefix route is served. The router's own
// addresses are nobody's, or one trigger that names them would take every console tenant's URLs away.
func (r *Router) isClaimed(host string) bool {
	if r.customHosts.counts.Get(host) == nil || host == r.publicHost || host == "localhost" {
		return false
	}
	_, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return err != nil
}

// customHosts counts the triggers that claim each host.
type customHosts struct {
	counts tenant.Table[int]
	// mu serializes the writes.
	mu sync.Mutex
}

func (h *customHosts) add(host string, delta int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if count := h.counts.Get(host); count != nil {
		delta += *count
	}
	if delta == 0 {
		h.counts.Take(host)
	} else {
		h.counts.Put(host, &delta)
	}
}

// hosting is what one trigger adds to the tables that are looked up by host.
type hosting struct {
	// customHost is the one that it claims, or "".
	customHost string
	// functionRoute is its route on the host of a console function, whose first label is functionLabel. It may be nil.
	functionRoute *route.Route
	functionLabel string
}

// hostingOf takes a route that is served. shared is set if that is among all tenants.
func hostingOf(rt *route.Route, spec *fissionv1.HTTPTriggerSpec, prefix string, shared bool) (h hosting) {
	if shared {
		h.customHost = rt.Host
		if config := spec.IngressConfig; rt.Host == "" && spec.CreateIngress && config.Path != "" {
			h.customHost = strings.ToLower(config.Host)
		}
	}
	function := functionOf(rt)
	if prefix == "" || function == "" {
		return h
	}
	path, whole := route.OnFunctionHost(prefix, function, rt.Pattern.String())
	if whole && rt.IsPrefix() { // /<function>/* is not the default route
		path += function
	}
	pattern, err := route.Parse(path, whole || rt.IsPrefix())
	if err != nil {
		return h
	}
	own := *rt
	own.Host, own.Pattern = "", pattern
	h.functionRoute, h.functionLabel = &own, route.FunctionLabel(rt.Tenant, function)
	return h
}

// functionOf returns the function on whose host a route is served, or "". The console's own trigger
// stays on its function's host while a canary gives it weights.
func functionOf(rt *route.Route) string {
	for _, target := range rt.Targets {
		if len(rt.Targets) == 1 || rt.Name == target.Function+"-route" {
			return target.Function
		}
	}
	return ""
}

// addHostingLocked enters a trigger. t.mu must be held.
func (t *tenantRoutes) addHostingLocked(h hosting) {
	if h.customHost != "" {
		t.router.customHosts.add(h.customHost, 1)
	}
	if h.functionRoute != nil {
		t.setFunctionRoutes(h.functionLabel, append(slices.Clone(t.functionRoutes(h.functionLabel)), h.functionRoute))
	}
}

// removeHostingLocked undoes addHostingLocked.
func (t *tenantRoutes) removeHostingLocked(h hosting) {
	if h.customHost != "" {
		t.router.customHosts.add(h.customHost, -1)
	}
	if h.functionRoute != nil {
		rest := slices.Clone(t.functionRoutes(h.functionLabel))
		t.setFunctionRoutes(h.functionLabel, slices.DeleteFunc(rest, func(rt *route.Route) bool { return rt == h.functionRoute }))
	}
}

func (t *tenantRoutes) functionRoutes(label string) route.Table {
	if table := t.functionHosts.Get(label); table != nil {
		return *table
	}
	return nil
}

func (t *tenantRoutes) setFunctionRoutes(label string, routes []*route.Route) {
	if len(routes) == 0 {
		t.functionHosts.Take(label)
	} else {
		t.functionHosts.Put(label, new(route.NewTable(routes)))
	}
}
