package ingress

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/call/route"
)

// MaxIngresses is how many one tenant may have.
const MaxIngresses = 1000

// Claims gives the routing controller's view of the tenants' claims on bare paths and custom hosts.
type Claims interface {
	// ClaimedSince returns the time of a trigger's claim, and false for a trigger that has none.
	ClaimedSince(*fissionv1.HTTPTrigger) (time.Time, bool)
	// Lost returns a request that the route would match, and that another tenant has an older claim on.
	Lost(*route.Route) (route.Request, bool)
}

// request is a trigger that asks for an Ingress.
type request struct {
	trigger *fissionv1.HTTPTrigger
	// tenantSince is when the trigger's namespace became a tenant.
	tenantSince time.Time
	// draft is nil if the operator's policy refuses the Ingress.
	draft *draft
	// since is when the trigger first asked for the host or path that its draft holds. It is not the trigger's age, so
	// that editing an old trigger takes nothing from another tenant.
	since   time.Time
	refusal error
}

func (r *request) key() types.NamespacedName {
	return types.NamespacedName{Namespace: r.trigger.Namespace, Name: r.trigger.Name}
}

// claimKey identifies the claim that r.since is the time of. When it changes, the time starts again.
func (r *request) claimKey() string {
	return fmt.Sprintf("%s %s %d", r.draft.holding(), r.trigger.UID, r.tenantSince.UnixMicro())
}

// claim is a tenant's claim on a host, or on one of its paths.
type claim struct {
	since   time.Time
	trigger *fissionv1.HTTPTrigger
}

func (r *request) claim() claim { return claim{r.since, r.trigger} }

// compare puts the older claim first.
func (a claim) compare(b claim) int {
	return cmp.Or(a.since.Compare(b.since), a.trigger.CreationTimestamp.Compare(b.trigger.CreationTimestamp.Time),
		cmp.Compare(a.trigger.Namespace, b.trigger.Namespace), cmp.Compare(a.trigger.Name, b.trigger.Name))
}

// resolveConflicts refuses the requests for a host or path that another tenant holds.
//
// An Ingress sets the certificate and other options for its whole host, so a host has one holder, unless the operator
// lets tenants share it path by path. triggers must be all that exist, since a route with a host claims that host even
// without an Ingress.
func resolveConflicts(requests []*request, triggers []*fissionv1.HTTPTrigger, claims Claims) {
	requests = slices.DeleteFunc(slices.Clone(requests), func(r *request) bool { return r.refusal != nil })
	slices.SortFunc(requests, func(a, b *request) int { return a.claim().compare(b.claim()) })
	holders := map[string]claim{}
	counts := map[string]int{}
	offer := func(holding string, s claim) {
		if holder, held := holders[holding]; !held || s.compare(holder) < 0 {
			holders[holding] = s
		}
	}
	for _, r := range requests {
		counts[r.trigger.Namespace]++
		if counts[r.trigger.Namespace] > MaxIngresses {
			const message = "a tenant can have %d; let one with a shorter path serve several triggers"
			r.refusal = fmt.Errorf(message, MaxIngresses)
			continue
		}
		r.refusal = r.checkSharedPath(claims)
		if r.refusal == nil {
			offer(r.draft.holding(), r.claim())
		}
	}
	for _, trigger := range triggers {
		if _, wanted := holders[trigger.Spec.Host]; wanted {
			if since, ok := claims.ClaimedSince(trigger); ok {
				offer(trigger.Spec.Host, claim{since, trigger})
			}
		}
	}
	for _, r := range requests {
		switch d := r.draft; {
		case r.refusal != nil, d.own:
		case holders[d.holding()].trigger.Namespace == r.trigger.Namespace:
			// The tenant's oldest time passes to each of its triggers, so it can replace the first and keep the host.
			r.since = holders[d.holding()].since
		case d.shared:
			r.refusal = fmt.Errorf("another tenant has an older Ingress for %s; choose another path", d.holding())
		default:
			r.refusal = fmt.Errorf("another tenant has an older claim on the host %s; "+
				"tenants share a host only if their plans name it in ingress.hosts", d.host)
		}
	}
}

// checkSharedPath refuses a path on a shared host if requests for another tenant's older route would pass through it.
func (r *request) checkSharedPath(claims Claims) error {
	d := r.draft
	if !d.shared {
		return nil
	}
	pattern, err := route.Parse(d.literal, !d.exact)
	if err != nil {
		return fmt.Errorf("the path %.80q cannot be used: %w", d.path, err)
	}
	probe := &route.Route{
		Tenant: r.trigger.Namespace, Name: r.trigger.Name, Host: d.host, Pattern: pattern, Claim: r.since,
		Methods: []string{
			http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete,
			http.MethodHead, http.MethodOptions, http.MethodConnect, http.MethodTrace,
		},
	}
	if host := r.trigger.Spec.Host; d.ownPath && (host == "" || host == d.host) {
		if since, ok := claims.ClaimedSince(r.trigger); ok && since.Before(probe.Claim) {
			probe.Claim = since
		}
	}
	if lost, ok := claims.Lost(probe); ok {
		const message = "another tenant has an older claim on %s%s, which it would cover; choose another path"
		return fmt.Errorf(message, lost.Host, lost.Path)
	}
	return nil
}
