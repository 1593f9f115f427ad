package check

import (
	"net/http"
	"slices"

	"github.com/tenon-faas/tenon/test/faults/history"
)

// account is a function in one incarnation of a namespace.
type account struct{ tenantUID, function string }

// callCounts sorts an account's calls by what their callers and the observer know of them.
type callCounts struct {
	// certain counts the calls that the function answered, and that must be billed.
	certain int64
	// unflushed counts the calls that the function answered, but whose count may have been lost with a killed router.
	unflushed int64
	// unanswered counts the calls that ran, but whose caller does not know how the router saw them end.
	unanswered int64
	billed     int64
}

// Billed checks that each function is charged for every call that it answered, and for no other. There are two margins.
// A killed router may lose the calls since it was last seen to store its counts. And a call that ran may be charged
// although its answer was lost between the router and the caller. Without either, the sum is exact.
func Billed(h *history.History) error {
	var found violations
	for a, d := range countCalls(h) {
		if least, most := d.certain, d.certain+d.unflushed+d.unanswered; d.billed < least || d.billed > most {
			found.add("%s of the tenant %s is charged for %d calls, and not for %d to %d",
				a.function, a.tenantUID, d.billed, least, most)
		}
	}
	return found.asError("the bill is wrong")
}

func countCalls(h *history.History) map[account]*callCounts {
	all := map[account]*callCounts{}
	of := func(a account) *callCounts {
		if all[a] == nil {
			all[a] = &callCounts{}
		}
		return all[a]
	}
	for _, bill := range h.Bills {
		of(account{bill.TenantUID, bill.Function}).billed += bill.Calls
	}
	tenants := tenantsOf(h)
	for c, by := range served(h) {
		d := of(account{tenants[by.Tenant].UID, by.Name})
		mayLoseCount := func(f history.Fault) bool { return f.Unflushed != nil && f.Unflushed.Overlaps(c.Span) }
		switch {
		case c.From != nil && slices.ContainsFunc(h.Faults, mayLoseCount):
			d.unflushed++
		case c.From != nil:
			d.certain++
		case c.Status == 0, c.Via == history.Console && c.Status == http.StatusBadGateway:
			d.unanswered++
		}
	}
	return all
}
