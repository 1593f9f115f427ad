// Package check verifies the history of a run of the fault suite. Each rule is a pure function, whose error lists the
// violations.
package check

import (
	"errors"
	"fmt"

	"github.com/tenon-faas/tenon/test/faults/history"
)

// maxNamed is how many violations of one rule an error lists.
const maxNamed = 8

// All applies every rule to a run that is over.
func All(h *history.History) error {
	return errors.Join(Safe(h), Converged(h), NoOrphans(h.Settled),
		NoOrphans(h.Removed), Billed(h), EnoughCoverage(h), FaultsTookEffect(h))
}

// Safe applies the rules that must hold at any moment. Waiting cannot undo a violation of these.
func Safe(h *history.History) error {
	return errors.Join(Durable(h), BrokenRefused(h), OwnCode(h), OwnSettings(h), Fresh(h), RanOnce(h), WarmCallsGoOn(h))
}

// violations collects the violations of one rule.
type violations struct {
	named []error
	count int
}

func (v *violations) add(format string, args ...any) {
	v.count++
	if v.count <= maxNamed {
		v.named = append(v.named, fmt.Errorf("  "+format, args...))
	}
}

// asError returns the violations as one error under the heading rule, or nil if there are none.
func (v *violations) asError(rule string) error {
	if v.count == 0 {
		return nil
	}
	return fmt.Errorf("%s (%d):\n%w", rule, v.count, errors.Join(v.named...))
}

func group[K comparable, V any](values []V, key func(V) K) map[K][]V {
	groups := map[K][]V{}
	for _, v := range values {
		groups[key(v)] = append(groups[key(v)], v)
	}
	return groups
}

func changesOf(h *history.History) map[history.Function][]history.Change {
	return group(h.Changes, func(c history.Change) history.Function { return c.Function })
}

func runsOf(h *history.History) map[string][]history.Run {
	return group(h.Runs, func(r history.Run) string { return r.Call })
}

func tenantsOf(h *history.History) map[string]history.Tenant {
	tenants := map[string]history.Tenant{}
	for _, t := range h.Tenants {
		tenants[t.ID] = t
	}
	return tenants
}
