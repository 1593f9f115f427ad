package routing

import (
	"slices"
	"strings"
	"sync"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/call/route"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// customHosts counts the triggers that claim each host.
type customHosts struct {
	// counts has no entry for a host that no trigger claims.
	counts tenant.Table[int]
	// mu serializes the writes to counts.
	mu sync.Mutex
}

func (h *customHosts) add(host string, delta int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	count := delta
	if old := h.counts.Get(host); old != nil {
		count += *old
	}
	if count == 0 {
		h.counts.Take(host)
	} else {
		h.counts.Put(host, &count)
	}
}

// triggerHosts is what one trigger adds to the tables that are looked up by host.
type triggerHosts struct {
	// customHost is the host that the trigger claims, in its spec or for its Ingress, or "".
	customHost string
	// functionRoute is the trigger's route on a console function's host, or nil. That host's first label is
	// functionLabel.
	functionRoute *route.Route
	functionLabel string
}

// hostsOf returns the hosts of a route that is served. prefix is its tenant's, and shared is set if the route has a
// claim among all tenants.
func hostsOf(rt *route.Route, spec *fissionv1.HTTPTriggerSpec, prefix string, shared bool) triggerHosts {
	var hosts triggerHosts
	if shared {
		hosts.customHost = rt.Host
		if rt.Host == "" && spec.CreateIngress && spec.IngressConfig.Path != "" {
			hosts.customHost = strings.ToLower(spec.IngressConfig.Host)
		}
	}
	function := hostingFunction(rt)
	if prefix == "" || function == "" {
		return hosts
	}
	path, wholeHost := route.OnFunctionHost(prefix, function, rt.Pattern.String())
	if wholeHost && rt.IsPrefix() { // /<function>/* is not the default route
		path += function
	}
	pattern, err := route.Parse(path, wholeHost || rt.IsPrefix())
	if err != nil {
		return hosts
	}
	onFunctionHost := *rt
	onFunctionHost.Host = ""
	onFunctionHost.Pattern = pattern
	hosts.functionRoute = &onFunctionHost
	hosts.functionLabel = route.FunctionLabel(rt.Tenant, function)
	return hosts
}

// hostingFunction returns the function on whose host a route is served, or "". A route with several targets has
// none, except that the trigger which the console made for a function stays on that function's host while a canary
// gives it weights.
func hostingFunction(rt *route.Route) string {
	for _, target := range rt.Targets {
		if len(rt.Targets) == 1 || rt.Name == target.Function+"-route" {
			return target.Function
		}
	}
	return ""
}

// addHostsLocked publishes a trigger's hosts.
func (t *tenantRoutes) addHostsLocked(hosts triggerHosts) {
	if hosts.customHost != "" {
		t.controller.tables.customHosts.add(hosts.customHost, 1)
	}
	if hosts.functionRoute != nil {
		routes := slices.Clone(t.published.functionRoutes(hosts.functionLabel))
		t.setFunctionRoutesLocked(hosts.functionLabel, append(routes, hosts.functionRoute))
	}
}

// removeHostsLocked undoes addHostsLocked.
func (t *tenantRoutes) removeHostsLocked(hosts triggerHosts) {
	if hosts.customHost != "" {
		t.controller.tables.customHosts.add(hosts.customHost, -1)
	}
	if hosts.functionRoute != nil {
		routes := slices.Clone(t.published.functionRoutes(hosts.functionLabel))
		routes = slices.DeleteFunc(routes, func(rt *route.Route) bool { return rt == hosts.functionRoute })
		t.setFunctionRoutesLocked(hosts.functionLabel, routes)
	}
}

func (t *tenantRoutes) setFunctionRoutesLocked(label string, routes []*route.Route) {
	if len(routes) == 0 {
		t.published.functionHosts.Take(label)
	} else {
		t.published.functionHosts.Put(label, new(route.NewTable(routes)))
	}
	t.published.pointers.forgetPreviews()
}

func (t *tenantTables) functionRoutes(label string) route.Table {
	if table := t.functionHosts.Get(label); table != nil {
		return *table
	}
	return nil
}
