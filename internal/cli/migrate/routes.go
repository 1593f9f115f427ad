package migrate

import (
	"cmp"
	"fmt"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/call/route"
	"github.com/tenon-faas/tenon/internal/router/routing"
)

// checkRoutes finds routes that overlap or cannot be served. It builds the tables that a router would, with each
// trigger's creation time as the time of its claim.
func (m *migration) checkRoutes() {
	var claims route.Claims
	var claimed []*route.Route
	for _, inv := range m.inventories {
		var own []*route.Route
		for _, trigger := range inv.routes {
			rt := inv.routeOf(trigger)
			if rt == nil {
				continue
			}
			shared, verdict := routing.Preview(m.tenon.domain, inv.tenant, inv.plan, rt)
			if verdict.Warn {
				inv.findings.add(fails, "routes", "HTTPTrigger/"+rt.Name, verdict.Message, "")
			}
			own = append(own, rt)
			if shared && (inv.isTenant || m.fission.serves(inv.Name)) {
				claims.Add(rt)
				claimed = append(claimed, rt)
			}
		}
		table := route.NewTable(own)
		for _, rt := range table {
			if twin := table.Duplicate(rt); twin != nil {
				inv.findings.add(warning, "routes", "HTTPTrigger/"+rt.Name,
					fmt.Sprintf("The older HTTPTrigger %s has the same route, and will get its calls. "+
						"In Fission either may.", twin.Name), "Delete one of them.")
			}
		}
	}
	for _, rt := range claimed {
		if request, lost := claims.Lost(rt); lost {
			other, _ := claims.Oldest(request)
			m.reportOverlap(rt, other, request)
			m.reportOverlap(other, rt, request)
		}
	}
}

// reportOverlap records that rt overlaps another tenant's route. It names no winner, because a claim begins when Tenon
// first serves it, and at the switch both would begin together.
func (m *migration) reportOverlap(rt, other *route.Route, request route.Request) {
	m.inventoryOf(rt.Tenant).findings.add(fails, "routes", "HTTPTrigger/"+rt.Name,
		fmt.Sprintf("It overlaps the HTTPTrigger %s of the namespace %s, as in %s %s%s. Only one of the two will "+
			"get such calls.", other.Name, other.Tenant, request.Method, request.Host, request.Path),
		fmt.Sprintf("Change one, or label first the namespace that is to win. "+
			"This one is always served at the host %s.%s.", rt.Tenant, m.tenon.domain))
}

// routeOf returns a trigger's route, or nil if Tenon would not serve the trigger at all.
func (inv *inventory) routeOf(trigger *fissionv1.HTTPTrigger) *route.Route {
	object := "HTTPTrigger/" + trigger.Name
	spec := &trigger.Spec
	if !inv.validate("HTTPTrigger", trigger) || !inv.checkTargets(object, spec.FunctionReference) {
		return nil
	}
	path := cmp.Or(spec.Prefix, spec.RelativeURL)
	pattern, err := route.Parse(path, spec.Prefix != "")
	if err != nil {
		inv.markBroken("routes", object, fmt.Sprintf("The path %q cannot be used: %v", path, err), "")
		return nil
	}
	return &route.Route{
		Tenant: inv.Name, Name: trigger.Name, Host: spec.Host, Pattern: pattern, Methods: spec.AllMethods(),
		Claim: trigger.CreationTimestamp.Time,
	}
}
