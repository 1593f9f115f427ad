package router

import (
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/call/route"
)

// ClaimedSince returns the time of a trigger's claim in the space that tenants share, if it has one.
func (r *Router) ClaimedSince(trigger *fissionv1.HTTPTrigger) (time.Time, bool) {
	t := r.tenants.Get(trigger.Namespace)
	if t == nil {
		return time.Time{}, false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.entries[trigger.Name]; e != nil && (e.uid != trigger.UID || e.generation != trigger.Generation) {
		t.rebuild() // or an edit would have its new host with its old time
	}
	if e := t.entries[trigger.Name]; e != nil && e.uid == trigger.UID && e.generation == trigger.Generation && e.shared {
		return e.claim.Time.Time, true
	}
	return time.Time{}, false
}

// Lost returns a request that rt would match, and that another tenant has an older claim on.
func (r *Router) Lost(rt *route.Route) (route.Request, bool) { return r.claims.Lost(rt) }
