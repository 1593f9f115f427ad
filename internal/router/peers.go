package router

import (
	"sync/atomic"
	"time"

	"github.com/tenon-faas/tenon/internal/call/dispatch"
)

// Several routers hold a tenant to one rate without asking each other before a call. Each keeps a second token
// bucket, from which it takes its own calls at once and the others' when it hears of them. That bucket can go into
// debt, so what was admitted too freely in the meantime is made up for, wherever the calls arrive.

// peerSlack is added to that bucket's size. The others' calls are reported in batches, which must not pass for a burst.
const peerSlack = 2 * dispatch.UsePeriod

// peerUse is the part of an allowance that routers tell each other.
type peerUse struct {
	// inFlight is what the other routers have.
	inFlight atomic.Int64
	// spent is the time that this router's calls have used up of the rate since the last report.
	spent atomic.Int64
	// listed is set while the tenant is in Router.busy.
	listed atomic.Bool
	// sampled is this router's calls in flight at the last report. Only TakeUse touches it.
	sampled int64
}

// markBusy has the tenant's use reported to the other routers.
func (t *tenantRoutes) markBusy() {
	if !t.used.peers.listed.Load() && t.used.peers.listed.CompareAndSwap(false, true) {
		t.router.busy.Store(t, nil)
	}
}

// TakeUse implements [dispatch.Limiter].
func (r *Router) TakeUse() (uses []dispatch.Use) {
	var stillBusy []*tenantRoutes // which may have been removed, and must yet be reported down to 0
	for key := range r.busy.Range {
		t := key.(*tenantRoutes)
		peers, current := &t.used.peers, t.terms.Load()
		// It is unlisted before the counts are read, so that a call that comes after that lists it again.
		r.busy.Delete(t)
		peers.listed.Store(false)
		inFlight := t.used.inFlight.Load()
		uses = append(uses, dispatch.Use{
			Namespace: t.name, Tenant: current.tenant.UID, Spent: time.Duration(peers.spent.Swap(0)),
			InFlight: min(inFlight, peers.sampled), // a short call would be over before the others heard of it
		})
		peers.sampled = inFlight
		if inFlight > 0 {
			stillBusy = append(stillBusy, t)
		}
	}
	for _, t := range stillBusy {
		t.markBusy()
	}
	return uses
}

// AddPeerUse implements [dispatch.Limiter].
func (r *Router) AddPeerUse(use dispatch.Use) {
	t := r.tenants.Get(use.Namespace)
	if t == nil {
		return
	}
	if current := t.terms.Load(); current.tenant.UID == use.Tenant {
		t.used.addPeerUse(current, use, time.Since(r.started))
	}
}

func (a *allowance) addPeerUse(t *terms, use dispatch.Use, now time.Duration) {
	a.peers.inFlight.Store(use.InFlight)
	for use.Spent > 0 {
		paid := t.allPaidUntil.Load()
		next := max(time.Duration(paid), now-dispatch.UsePeriod) + use.Spent
		if t.allPaidUntil.CompareAndSwap(paid, int64(next)) {
			return
		}
	}
}

// ForgetPeers implements [dispatch.Limiter].
func (r *Router) ForgetPeers() {
	for t := range r.tenants.All() {
		t.used.peers.inFlight.Store(0)
	}
}
