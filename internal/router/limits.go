package router

import (
	"net/http"
	"sync/atomic"
	"time"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// terms are what a tenant's calls are held to.
type terms struct {
	tenant tenant.Tenant
	// plan is the name of the one in force.
	plan  string
	calls plan.Calls
	// sharedRoutes is the plan's.
	sharedRoutes bool
	// interval is the time that one call uses up, and reserve how much of that may be used ahead.
	interval, reserve time.Duration
	// paidUntil is when the calls so far would have ended, had they come at the plan's rate. A new rate starts afresh.
	paidUntil atomic.Int64
	// allPaidUntil is the same for the calls of all routers. It is used only if replica is set.
	allPaidUntil atomic.Int64
	replica      bool
	// The refusals are made once, since a flood gets many. halted is nil while the tenant is served.
	halted, tooFast, tooMany *apierror.Error
}

func termsOf(t tenant.Tenant, name string, calls plan.Calls) *terms {
	out := &terms{tenant: t, plan: name, calls: calls}
	if calls.PerSecond > 0 {
		burst := calls.Burst
		if burst == 0 {
			burst = calls.PerSecond
		}
		out.interval = time.Second / time.Duration(calls.PerSecond)
		out.reserve = out.interval * time.Duration(min(burst, 1<<31))
		out.tooFast = later("the tenant is over its plan's rate of %d calls a second; slow down, or ask for a larger plan", calls.PerSecond)
	}
	if calls.InFlight > 0 {
		out.tooMany = later("the tenant has its plan's %d calls in flight; wait for one to end, or ask for a larger plan", calls.InFlight)
	}
	if t.Suspended {
		out.halted = apierror.New(http.StatusForbidden, "the tenant is suspended; its functions are kept, and the operator can resume it")
	} else if t.Capped != "" {
		out.halted = apierror.New(http.StatusForbidden, "the tenant has reached a monthly cap of its plan; it is served again next month, or on a larger plan")
	}
	return out
}

// later asks for a second, by when a rate of at least one call a second has room again.
func later(format string, limit int64) *apierror.Error {
	e := apierror.New(http.StatusTooManyRequests, format, limit)
	e.RetryAfter = time.Second
	return e
}

// allowance is one tenant's use of this router, which outlasts a change of terms.
type allowance struct {
	inFlight atomic.Int64
	// held is the memory of its large requests and answers, in bytes.
	held  atomic.Int64
	peers peerUse
}

// enter counts a call, unless it refuses it. now is the time since any fixed moment.
func (a *allowance) enter(t *terms, now time.Duration) *apierror.Error {
	// The other routers' count is a moment old. So it never refuses this router's only call, which may
	// well be from a caller whose last one, at another router, has just ended.
	own := a.inFlight.Add(1)
	if t.tooMany != nil && own > 1 && own+a.peers.inFlight.Load() > t.calls.InFlight {
		a.leave()
		return t.tooMany
	}
	if t.interval == 0 {
		return nil
	}
	if !t.take(&t.paidUntil, now, t.reserve) {
		a.leave()
		return t.tooFast
	}
	if t.replica {
		if !t.take(&t.allPaidUntil, now, t.reserve+peerSlack) {
			t.paidUntil.Add(-int64(t.interval))
			a.leave()
			return t.tooFast
		}
		a.peers.spent.Add(int64(t.interval))
	}
	return nil
}

// take uses up one call's time of a token bucket, unless that would be more than reserve ahead.
func (t *terms) take(paidUntil *atomic.Int64, now, reserve time.Duration) bool {
	for {
		paid := paidUntil.Load()
		next := max(time.Duration(paid), now) + t.interval
		if next-now > reserve {
			return false
		}
		if paidUntil.CompareAndSwap(paid, int64(next)) {
			return true
		}
	}
}

func (a *allowance) leave() { a.inFlight.Add(-1) }
