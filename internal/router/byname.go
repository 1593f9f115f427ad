package router

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenon-faas/tenon/internal/call/route"
)

// serveInternal serves /fission-function/<namespace>/<name>, and for the
// namespace default also /fission-function/<name>. The first form wins where its
// namespace is a tenant, unless the caller speaks only for default.
func (r *Router) serveInternal(c *call) {
	segments := strings.SplitN(strings.TrimPrefix(c.path[len(InternalPath):], "/"), "/", 3)
	c.namespace, c.function = corev1.NamespaceDefault, segments[0]
	covered := len(InternalPath) + 1 + len(segments[0])
	switch {
	case len(segments) > 1 && segments[1] != "" && c.mayName(segments[0]):
		c.namespace, c.function = segments[0], segments[1]
		c.enterOrigin(c.originByName())
		c.run(covered + 1 + len(segments[1]))
	case c.function != "" && c.mayName(c.namespace):
		c.enterOrigin(c.originByName())
		c.run(covered)
	case c.caller.Known() || c.loggedIn():
		r.serveRoute(c, nil, nil)
	default:
		c.turnAway(unauthorized("send the tenant's token or API key, or the operator's token, as Authorization: Bearer"))
	}
}

// originByName returns the origin of a call by name, which any host takes.
func (c *call) originByName() origin {
	owner, kind := c.router.ownerOfHost(hostOf(c.in))
	t := c.router.tenants.Get(c.namespace)
	switch {
	case c.fromInstance:
		return noOrigin
	case kind != noOrigin && owner == c.namespace:
		return tenantOrigin
	case kind == noOrigin && t != nil && t.terms.Load().sharedRoutes:
		return fissionOrigin
	}
	return sharedOrigin
}

// mayName reports whether the caller may have any function of a tenant. Fission's
// login is the operator's own, and opens no tenant that signed up at a console.
func (c *call) mayName(namespace string) bool {
	t := c.router.tenants.Get(namespace)
	return t != nil && (c.loggedIn() && !t.terms.Load().tenant.Console || c.prove(namespace, route.APIKey) == nil)
}
