package router

import (
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/call/route"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// Preview says what a router for the domain would make of a tenant's route: whether it would claim
// its host and path among all tenants, and what is amiss with it, if anything.
func Preview(domain string, t tenant.Tenant, p *plan.Plan, rt *route.Route) (shared bool, v kube.Verdict) {
	r := &Router{opts: Options{Domain: domain, Port: 80}}
	_, shared, v = r.place(rt, &space{shared: true, prefix: t.Prefix()})
	if shared && !p.SharedRoutes {
		return false, kube.Problem("OwnSpaceOnly", "The tenant's plan has no bare paths or custom hosts. This trigger is served only at "+r.ownURL(rt))
	}
	return shared, v
}
