package router

import (
	"net/http"
	"sync/atomic"
	"time"

	"github.com/tenon-faas/tenon/internal/plan"
	"github.com/tenon-faas/tenon/internal/refusal"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// terms are what a tenant's calls are held to.
type terms struct {
	tenant tenant.Tenant
	// plan is the name of the one in force.
	plan  string
	calls plan.Calls
	// interval is the time that one call uses up, and reserve how much of that may be used ahead.
	interval, reserve time.Duration
	// paidUntil is when the calls so far would have ended, had they come at the plan's rate. A new rate starts afresh.
	paidUntil atomic.Int64
	// The refusals are made once, since a flood gets many. halted is nil while the tenant is served.
	halted, tooFast, tooMany *refusal.Error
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
		out.halted = refusal.New(http.StatusForbidden, "the tenant is suspended; its functions are kept, and the operator can resume it")
	} else if t.Capped != "" {
		out.halted = refusal.New(http.StatusForbidden, "the tenant has reached a monthly cap of its plan; it is served again next month, or on a larger plan")
	}
	return out
}

// later asks for a second, by when a rate of at least one call a second has room again.
func later(format string, limit int64) *refusal.Error {
	e := refusal.New(http.StatusTooManyRequests, format, limit)
	e.RetryAfter = time.Second
	return e
}

// allowance is one tenant's use of this router, which outlasts a change of terms.
type allowance struct {
	inFlight atomic.Int64
}

// enter counts a call, unless it refuses it. now is the time since any fixed moment.
func (a *allowance) enter(t *terms, now time.Duration) *refusal.Error {
	if a.inFlight.Add(1) > t.calls.InFlight && t.tooMany != nil {
		a.leave()
		return t.tooMany
	}
	for t.interval > 0 {
		paid := t.paidUntil.Load()
		next := max(time.Duration(paid), now) + t.interval
		if next-now > t.reserve {
			a.leave()
			return t.tooFast
		}
		if t.paidUntil.CompareAndSwap(paid, int64(next)) {
			break
		}
	}
	return nil
}

func (a *allowance) leave() { a.inFlight.Add(-1) }
