package routing

import (
	"fmt"
	"strings"
	"time"

	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/call/route"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// scope holds the facts about a tenant that decide where its routes are served, and how old its claims can be.
type scope struct {
	// since is when the namespace last became a tenant.
	since time.Time
	// shared is set if the tenant's plan allows bare paths and custom hosts.
	shared bool
	// prefix is the first path segment that a console tenant owns, or "".
	prefix string
	// imported holds the times that claims had before an import.
	imported tenant.ImportedClaims
}

// placement says where a route is served.
type placement uint8

const (
	nowhere placement = iota
	// ownOnly is the tenant's own host, prefix and function hosts.
	ownOnly
	// ownAndShared adds a claim on the bare path or custom host.
	ownAndShared
)

// address is where callers reach the router.
type address struct {
	domain Domain
	port   int
}

// ownURL returns the URL at which a route is served whatever other tenants claim.
func (a address) ownURL(rt *route.Route) string {
	host := rt.Tenant + "." + string(a.domain)
	if _, kind := a.domain.Owner(host); kind != TenantHost {
		// There is no domain, or the namespace is named like a function's host.
		return "http://router.fission" + rt.Pattern.String()
	}
	if a.port != 80 {
		host = fmt.Sprintf("%s:%d", host, a.port)
	}
	return "http://" + host + rt.Pattern.String()
}

// place decides where a route is served. problem is zero unless the trigger asks for more than it gets.
func (a address) place(rt *route.Route, s *scope) (_ placement, problem kube.Verdict) {
	literal := rt.Pattern.Literal()
	hasVariable := literal != rt.Pattern.String()
	if hasVariable { // which may continue the literal's last segment
		literal = literal[:strings.LastIndexByte(literal, '/')+1]
	}
	exact := !hasVariable && !rt.IsPrefix()
	owner, kind := a.domain.Owner(rt.Host)
	underDomain := kind != OtherHost
	prefix := TenantPrefix(literal)
	switch {
	case IsInternalPath(literal), exact && (literal == HealthPath || literal == VersionPath):
		return nowhere, reserved("The path %s is Tenon's own; choose another.", literal)
	case kind == FunctionHost:
		return nowhere, reserved("The host %s has the form of a console function's; choose another, or none.", rt.Host)
	case underDomain && owner != rt.Tenant:
		const message = "Under %s, this tenant has only the host %s.%[1]s; use that, or none."
		return nowhere, reserved(message, a.domain, rt.Tenant)
	case !underDomain && rt.Host != "" && s.shared: // on a custom host, even a path that looks like a prefix is free
		return ownAndShared, kube.Verdict{}
	case underDomain, prefix != "" && prefix == s.prefix:
		return ownOnly, kube.Verdict{}
	case prefix != "":
		return ownOnly, a.servedOnlyAtOwnURL(rt, "Reserved",
			"A first segment of 12 hex digits belongs to a console tenant.")
	case !s.shared && rt.Host != "":
		return ownOnly, a.servedOnlyAtOwnURL(rt, "OwnSpaceOnly", "The tenant's plan has no custom hosts.")
	case !s.shared:
		return ownOnly, kube.Verdict{}
	}
	return ownAndShared, kube.Verdict{}
}

func reserved(format string, args ...any) kube.Verdict {
	return kube.Problem("Reserved", fmt.Sprintf(format, args...))
}

func (a address) servedOnlyAtOwnURL(rt *route.Route, reason, why string) kube.Verdict {
	return kube.Problem(reason, why+" This trigger is served only at "+a.ownURL(rt))
}

// Preview says what a controller for the domain would do with a tenant's route, for a migration that has not happened
// yet. shared reports whether the route would claim its host and path among all tenants. problem is zero unless the
// route would be served in fewer places than Fission serves it.
func Preview(domain string, t tenant.Tenant, p *plan.Plan, rt *route.Route) (shared bool, problem kube.Verdict) {
	a := address{domain: Domain(domain), port: 80}
	where, problem := a.place(rt, &scope{shared: true, prefix: t.Prefix()})
	if where == ownAndShared && !p.SharedRoutes {
		return false, a.servedOnlyAtOwnURL(rt, "OwnSpaceOnly", "The tenant's plan has no bare paths or custom hosts.")
	}
	return where == ownAndShared, problem
}
