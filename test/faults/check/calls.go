package check

import (
	"iter"
	"slices"

	"github.com/tenon-faas/tenon/test/faults/history"
)

// served yields each call with the code that answered it, and with all that ran it.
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

// OwnCode wants each call served by the function that it names, in the namespace that it names. Where that
// has had several lives, one that is over must not serve a call which began after the next was active.
func OwnCode(h *history.History) error {
	var b breaches
	tenants := tenantsOf(h)
	lives := group(h.Tenants, func(t history.Tenant) string { return t.Namespace })
	for c, by := range served(h) {
		owner, known := tenants[by.Tenant]
		succeeded := func(t history.Tenant) bool { return t.Asked > owner.Asked && t.Active != 0 && t.Active < c.Began }
		if !known || owner.Namespace != tenants[c.To.Tenant].Namespace || by.Name != c.To.Name || slices.ContainsFunc(lives[owner.Namespace], succeeded) {
			b.add("at %s, %s to %s was served by %s", c.Began, c.ID, c.To, by)
		}
	}
	return b.of("another's code served a call")
}

// Fresh wants no call served by code older than a deploy that was live before it began.
func Fresh(h *history.History) error {
	var b breaches
	changes := changesOf(h)
	for c, by := range served(h) {
		newer := func(d history.Change) bool { return d.Version > by.Version && d.Live != 0 && d.Live < c.Began }
		if at := slices.IndexFunc(changes[by.Function], newer); at >= 0 {
			d := changes[by.Function][at]
			b.add("at %s, %s was served by %s, though v%d was live at %s, by the %s API", c.Began, c.ID, by, d.Version, d.Live, d.Way)
		}
	}
	return b.of("old code served a call")
}

// RanOnce wants no call run twice. One that was answered must have been witnessed, or a second run might not be either.
func RanOnce(h *history.History) error {
	var b breaches
	runs := runsOf(h)
	for _, c := range h.Calls {
		if n := len(runs[c.ID]); n > 1 || n == 0 && c.From != nil {
			b.add("at %s, %s %s to %s, by the %s, ran %d times: %v", c.Began, c.Method, c.ID, c.To, c.Way, n, runs[c.ID])
		}
	}
	return b.of("a call did not run once")
}

// WarmCallsGoOn wants every call to a steady function answered during a fault that spares those, and wants some made.
func WarmCallsGoOn(h *history.History) error {
	var b breaches
	for _, f := range h.Faults {
		if !f.SparesWarmCalls {
			continue
		}
		made := false
		for _, c := range h.Calls {
			if c.Steady && c.Began >= f.Began && c.Ended <= f.Ended {
				if made = true; c.From == nil {
					b.add("at %s, during %q, %s got %d %s", c.Began, f.Name, c.ID, c.Status, c.Text)
				}
			}
		}
		if !made {
			b.add("none was made during %q", f.Name)
		}
	}
	return b.of("a warm call failed")
}
