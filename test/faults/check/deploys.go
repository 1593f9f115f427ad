package check

import (
	"slices"

	"github.com/tenon-faas/tenon/test/faults/history"
)

// Durable wants each reading to find the last acknowledged change, or one that was tried after it.
func Durable(h *history.History) error {
	var b breaches
	changes := changesOf(h)
	for _, r := range h.Readings {
		possible := []int{0}
		for _, c := range changes[r.Function] {
			switch {
			case c.Began > r.Began:
			case c.Acknowledged:
				possible = []int{c.Version}
			default:
				possible = append(possible, c.Version)
			}
		}
		if r.Damage != "" {
			b.add("at %s, %s: %s", r.Began, r.Function, r.Damage)
		} else if !slices.Contains(possible, r.Version) {
			b.add("at %s, %s was stored, and not one of the versions %v", r.Began, r.Stamp, possible)
		}
	}
	return b.of("an acknowledged change was lost")
}

// Converged wants every function of the remaining tenants read after its last change, and then called.
// Each of those calls must get the version that is stored, or 404 if none is.
func Converged(h *history.History) error {
	var b breaches
	tenants := tenantsOf(h)
	readings := group(h.Readings, func(r history.Reading) history.Function { return r.Function })
	calls := group(h.Calls, func(c history.Call) history.Function { return c.To })
	for f, changes := range changesOf(h) {
		if tenants[f.Tenant].Deleted != 0 {
			continue
		}
		var last history.Reading
		if all := readings[f]; len(all) > 0 {
			last = all[len(all)-1]
		}
		after := slices.DeleteFunc(calls[f], func(c history.Call) bool { return c.Began < last.Ended })
		if last.Began < changes[len(changes)-1].Ended || len(after) == 0 {
			b.add("%s was not read and called after its last change", f)
			continue
		}
		for _, c := range after {
			if served := c.From != nil && *c.From == last.Stamp; !served && (last.Version != 0 || c.Status != 404) {
				b.add("%s is stored, and %s got %d %v %s", last.Stamp, c.ID, c.Status, c.From, c.Text)
			}
		}
	}
	return b.of("what is served is not what is stored")
}
