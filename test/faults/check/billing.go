package check

import (
	"net/http"
	"slices"

	"github.com/tenon-faas/tenon/test/faults/history"
)

// account is a function in one life of a namespace.
type account struct{ tenantUID, function string }

// dues sorts an account's calls by what the caller and the witness know of them.
type dues struct {
	// certain calls were answered by the function. So were the unflushed ones, whose count may have died with a router.
	certain, unflushed int64
	// unheard calls ran, and their caller does not know how the router saw them end.
	unheard int64
	billed  int64
}

// Billed wants each function charged for every call that it answered, and for no other. There are two margins.
// A killed router may lose the calls since it was last seen to store its counts. And a call that ran may be
// charged although its answer was lost between the router and the caller. With neither, the sum is exact.
func Billed(h *history.History) error {
	var b breaches
	for a, d := range duesOf(h) {
		if least, most := d.certain, d.certain+d.unflushed+d.unheard; d.billed < least || d.billed > most {
			b.add("%s of the tenant %s is charged for %d calls, and not for %d to %d", a.function, a.tenantUID, d.billed, least, most)
		}
	}
	return b.of("the bill is wrong")
}

func duesOf(h *history.History) map[account]*dues {
	all := map[account]*dues{}
	of := func(a account) *dues {
		if all[a] == nil {
			all[a] = &dues{}
		}
		return all[a]
	}
	for _, bill := range h.Bills {
		of(account{bill.TenantUID, bill.Function}).billed += bill.Calls
	}
	tenants := tenantsOf(h)
	for c, by := range served(h) {
		d := of(account{tenants[by.Tenant].UID, by.Name})
		switch {
		case c.From != nil && slices.ContainsFunc(h.Faults, func(f history.Fault) bool { return f.Unflushed != nil && f.Unflushed.Overlaps(c.Span) }):
			d.unflushed++
		case c.From != nil:
			d.certain++
		case c.Status == 0, c.Way == history.Console && c.Status == http.StatusBadGateway:
			d.unheard++
		}
	}
	return all
}
