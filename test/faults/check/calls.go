package check

import (
	"iter"
	"slices"

	"github.com/tenon-faas/tenon/test/faults/history"
)

// served yields each call with the code that answered it, and again with any other code that ran it.
func served(h *history.History) iter.Seq2[history.Call, history.Stamp] {
	return func(yield func(history.Call, history.Stamp) bool) {
		runs := runsOf(h)
		for _, c := range h.Calls {
			if c.From != nil && !yield(c, *c.From) {
				return
			}
			for _, r := range runs[c.ID] {
				if (c.From == nil || r.Stamp != *c.From) && !yield(c, r.Stamp) {
					return
				}
			}
		}
	}
}

// OwnCode checks that each call is served by the function and namespace that it names. If the namespace was recreated,
// an earlier incarnation must not serve a call that began after the next one was active.
func OwnCode(h *history.History) error {
	var found violations
	tenants := tenantsOf(h)
	incarnations := group(h.Tenants, func(t history.Tenant) string { return t.Namespace })
	for c, by := range served(h) {
		owner, known := tenants[by.Tenant]
		supersedes := func(t history.Tenant) bool {
			return t.Asked > owner.Asked && t.Active != 0 && t.Active < c.Began
		}
		addressed := known && owner.Namespace == tenants[c.To.Tenant].Namespace && by.Name == c.To.Name
		if !addressed || slices.ContainsFunc(incarnations[owner.Namespace], supersedes) {
			found.add("at %s, %s to %s was served by %s", c.Began, c.ID, c.To, by)
		}
	}
	return found.asError("another's code served a call")
}

// OwnSettings checks that code from the console always ran with the variable that was deployed with it.
func OwnSettings(h *history.History) error {
	var found violations
	fromConsole := map[history.Function]bool{}
	for _, c := range h.Changes {
		fromConsole[c.Function] = c.Via == history.Console
	}
	for _, r := range h.Runs {
		if fromConsole[r.Function] && r.Setting != r.Version {
			found.add("at %s, %s ran %s with the settings of v%d", r.At, r.Call, r.Stamp, r.Setting)
		}
	}
	return found.asError("a version ran with another's settings")
}

// Fresh checks that no call is served by code that a deploy or a rollback had replaced before the call began.
func Fresh(h *history.History) error {
	var found violations
	changes := changesOf(h)
	for c, by := range served(h) {
		// The search goes back from the last change, and ends at one that asked for this version.
		for _, d := range slices.Backward(changes[by.Function]) {
			if d.Version == by.Version && (!d.Rollback || d.Began <= c.Ended || c.From == nil) {
				break
			}
			if d.Live != 0 && d.Live < c.Began {
				found.add("at %s, %s was served by %s, though v%d was live at %s, by the %s API",
					c.Began, c.ID, by, d.Version, d.Live, d.Via)
				break
			}
		}
	}
	return found.asError("old code served a call")
}

// RanOnce checks that no call ran twice. It also checks that the observer saw each answered call, because an observer
// that misses runs could miss a second run too.
func RanOnce(h *history.History) error {
	var found violations
	runs := runsOf(h)
	for _, c := range h.Calls {
		if n := len(runs[c.ID]); n > 1 || n == 0 && c.From != nil {
			found.add("at %s, %s %s to %s, by the %s, ran %d times: %v",
				c.Began, c.Method, c.ID, c.To, c.Via, n, runs[c.ID])
		}
	}
	return found.asError("a call did not run once")
}

// WarmCallsGoOn checks that, during a fault that spares warm calls, some calls to a steady function were made and all
// were answered.
func WarmCallsGoOn(h *history.History) error {
	var found violations
	for _, f := range h.Faults {
		if !f.SparesWarmCalls {
			continue
		}
		made := false
		for _, c := range h.Calls {
			if c.Steady && c.Began >= f.Began && c.Ended <= f.Ended {
				made = true
				if c.From == nil {
					found.add("at %s, during %q, %s got %d %s", c.Began, f.Name, c.ID, c.Status, c.Text)
				}
			}
		}
		if !made {
			found.add("none was made during %q", f.Name)
		}
	}
	return found.asError("a warm call failed")
}
