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

// Claims are those that the router goes by.
type Claims interface {
	// ClaimedSince reports false for a trigger that is not served in the space that tenants share.
	ClaimedSince(*fissionv1.HTTPTrigger) (time.Time, bool)
	// Lost returns a request that the route would match, and that another tenant has an older claim on.
	Lost(*route.Route) (route.Request, bool)
}

// request is a trigger that asks for an Ingress.
type request struct {
	trigger *fissionv1.HTTPTrigger
	// tenancy is since when its namespace has been a tenant.
	tenancy time.Time
	// draft is nil if the operator's terms refuse it.
	draft *draft
	// since is when it first asked for what its draft holds, so editing an old trigger steals nothing.
	since   time.Time
	refusal error
}

func (r *request) key() types.NamespacedName {
	return types.NamespacedName{Namespace: r.trigger.Namespace, Name: r.trigger.Name}
}

// subject is what since is about. With another, that starts again.
func (r *request) subject() string {
	return fmt.Sprintf("%s %s %d", r.draft.holding(), r.trigger.UID, r.tenancy.UnixMicro())
}

// stake is a tenant's claim on a host, or on one of its paths.
type stake struct {
	since   time.Time
	trigger *fissionv1.HTTPTrigger
}

func (a stake) compare(b stake) int {
	return cmp.Or(a.since.Compare(b.since), a.trigger.CreationTimestamp.Compare(b.trigger.CreationTimestamp.Time),
		cmp.Compare(a.trigger.Namespace, b.trigger.Namespace), cmp.Compare(a.trigger.Name, b.trigger.Name))
}

// contest refuses the requests for what is another tenant's. An Ingress sets the certificate and more
// for all of its host, so a host has one holder, unless the operator has it shared path by path.
// triggers are all that there are, since a route with a host claims that too.
func contest(requests []*request, triggers []*fissionv1.HTTPTrigger, claims Claims) {
	requests = slices.DeleteFunc(slices.Clone(requests), func(r *request) bool { return r.refusal != nil })
	slices.SortFunc(requests, func(a, b *request) int { return stake{a.since, a.trigger}.compare(stake{b.since, b.trigger}) })
	holders, counts := map[string]stake{}, map[string]int{}
	enter := func(holding string, s stake) {
		if holder, held := holders[holding]; !held || s.compare(holder) < 0 {
			holders[holding] = s
		}
	}
	for _, r := range requests {
		if counts[r.trigger.Namespace]++; counts[r.trigger.Namespace] > MaxIngresses {
			r.refusal = fmt.Errorf("a tenant can have %d; let one with a shorter path serve several triggers", MaxIngresses)
		} else if r.refusal = r.lostPath(claims); r.refusal == nil {
			enter(r.draft.holding(), stake{r.since, r.trigger})
		}
	}
	for _, trigger := range triggers {
		if _, wanted := holders[trigger.Spec.Host]; wanted {
			if since, ok := claims.ClaimedSince(trigger); ok {
				enter(trigger.Spec.Host, stake{since, trigger})
			}
		}
	}
	for _, r := range requests {
		switch d := r.draft; {
		case r.refusal != nil, d.own:
		case holders[d.holding()].trigger.Namespace == r.trigger.Namespace:
			r.since = holders[d.holding()].since // so that the tenant can replace its first trigger, and keep the host
		case d.shared:
			r.refusal = fmt.Errorf("another tenant has an older Ingress for %s; choose another path", d.holding())
		default:
			r.refusal = fmt.Errorf("another tenant has an older claim on the host %s; tenants share a host only if their plans name it in ingress.hosts", d.host)
		}
	}
}

// lostPath refuses a path of a shared host through which requests for another tenant's older route would pass.
func (r *request) lostPath(claims Claims) error {
	d := r.draft
	if !d.shared {
		return nil
	}
	pattern, err := route.Parse(d.literal, !d.exact)
	if err != nil {
		return fmt.Errorf("the path %.80q cannot be used: %w", d.path, err)
	}
	probe := &route.Route{Tenant: r.trigger.Namespace, Name: r.trigger.Name, Host: d.host, Pattern: pattern, Claim: r.since, Methods: []string{
		http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodHead, http.MethodOptions, http.MethodConnect, http.MethodTrace,
	}}
	if host := r.trigger.Spec.Host; d.ownPath && (host == "" || host == d.host) {
		if since, ok := claims.ClaimedSince(r.trigger); ok && since.Before(probe.Claim) {
			probe.Claim = since
		}
	}
	if lost, ok := claims.Lost(probe); ok {
		return fmt.Errorf("another tenant has an older claim on %s%s, which it would cover; choose another path", lost.Host, lost.Path)
	}
	return nil
}
