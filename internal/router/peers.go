package router

import (
	"sync/atomic"
	"time"

	"github.com/tenon-faas/tenon/internal/call/dispatch"
)

// Several routers hold a tenant to one rate without asking each other before a call. Each router keeps a second token
// bucket, from which it takes its own calls at once and the other routers' calls when their reports arrive. That
// bucket can go into debt, so calls that were admitted too freely in the meantime are made up for, at whichever
// router the next ones arrive.

// peerSlack is added to the size of that second bucket. The other routers report their calls in batches, and a batch
// must not be mistaken for a burst.
const peerSlack = 2 * dispatch.UsePeriod

// peerCounters is the part of a tenant's use that routers exchange.
type peerCounters struct {
	// inFlight is the number of calls in flight at all the other routers.
	inFlight atomic.Int64
	// unreportedCost is what this router's calls have taken from the bucket since its last report.
	unreportedCost atomic.Int64
	// marked is set while the tenant is in Tenants.toReport. It spares most calls a write to that shared map.
	marked atomic.Bool
	// lastInFlight is the number of this router's calls in flight at its last report. Only TakeUse touches it.
	lastInFlight int64
}

// markForReport has the tenant's use included in the next report to the other routers.
func (ts *Tenants) markForReport(state *tenantState) {
	marked := &state.counters.peers.marked
	if !marked.Load() && marked.CompareAndSwap(false, true) {
		ts.toReport.Store(state, nil)
	}
}

// TakeUse returns this router's next report: the use of each tenant that has had calls since the last one.
// It implements [dispatch.Limiter].
func (ts *Tenants) TakeUse() (uses []dispatch.Use) {
	// A tenant with calls in flight stays in the reports until its count is 0, even if it has been removed.
	var stillBusy []*tenantState
	for key := range ts.toReport.Range {
		state := key.(*tenantState)
		peers := &state.counters.peers
		// The mark is cleared before the counts are read, so that any call that they miss sets it again.
		ts.toReport.Delete(state)
		peers.marked.Store(false)
		inFlight := state.counters.inFlight.Load()
		uses = append(uses, dispatch.Use{
			Namespace: state.name,
			Tenant:    state.limits.Load().tenant.UID,
			Spent:     time.Duration(peers.unreportedCost.Swap(0)),
			// Only the lower of two samples is reported: a short call is over before the other routers learn of it.
			InFlight: min(inFlight, peers.lastInFlight),
		})
		peers.lastInFlight = inFlight
		if inFlight > 0 {
			stillBusy = append(stillBusy, state)
		}
	}
	for _, state := range stillBusy {
		ts.markForReport(state)
	}
	return uses
}

// AddPeerUse applies what the other routers have reported of one tenant. It implements [dispatch.Limiter].
func (ts *Tenants) AddPeerUse(use dispatch.Use) {
	state := ts.byName.Get(use.Namespace)
	if state == nil {
		return
	}
	if l := state.limits.Load(); l.tenant.UID == use.Tenant {
		state.counters.addPeerUse(l, use, time.Since(ts.epoch))
	}
}

func (c *counters) addPeerUse(l *limits, use dispatch.Use, now time.Duration) {
	c.peers.inFlight.Store(use.InFlight)
	if use.Spent > 0 {
		l.clusterBucket.charge(now-dispatch.UsePeriod, use.Spent)
	}
}

// ForgetPeers drops the other routers' calls in flight, for when their reports have stopped arriving.
// It implements [dispatch.Limiter].
func (ts *Tenants) ForgetPeers() {
	for state := range ts.byName.All() {
		state.counters.peers.inFlight.Store(0)
	}
}
