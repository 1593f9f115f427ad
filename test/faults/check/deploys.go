package check

import (
	"slices"

	"github.com/tenon-faas/tenon/test/faults/history"
)

// Durable checks that each reading finds the last acknowledged change, or a change that was tried after it.
func Durable(h *history.History) error {
	var found violations
	changes := changesOf(h)
	for _, r := range h.Readings {
		possible := []int{0}
		for _, c := range changes[r.Function] {
			switch {
			case c.Began > r.Began, c.Broken:
			case c.Acknowledged:
				possible = []int{c.Version}
			default:
				possible = append(possible, c.Version)
			}
		}
		if r.Corruption != "" {
			found.add("at %s, %s: %s", r.Began, r.Function, r.Corruption)
		} else if !slices.Contains(possible, r.Version) {
			found.add("at %s, %s was stored, and not one of the versions %v", r.Began, r.Stamp, possible)
		}
	}
	return found.asError("an acknowledged change was lost")
}

// BrokenRefused checks that no deploy of code that cannot load was acknowledged.
func BrokenRefused(h *history.History) error {
	var found violations
	for _, c := range h.Changes {
		if c.Broken && c.Acknowledged {
			found.add("at %s, %s", c.Began, c.Stamp)
		}
	}
	return found.asError("broken code was published")
}

// Converged checks that every function of the remaining tenants was read after its last change, and then called. Each
// of those calls must get the version that is stored, or 404 if none is.
func Converged(h *history.History) error {
	var found violations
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
			found.add("%s was not read and called after its last change", f)
			continue
		}
		for _, c := range after {
			if served := c.From != nil && *c.From == last.Stamp; !served && (last.Version != 0 || c.Status != 404) {
				found.add("%s is stored, and %s got %d %v %s", last.Stamp, c.ID, c.Status, c.From, c.Text)
			}
		}
	}
	return found.asError("what is served is not what is stored")
}
