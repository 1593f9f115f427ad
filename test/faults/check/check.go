// Package check judges a history. Each rule is a pure function, whose error names what broke it.
package check

import (
	"errors"
	"fmt"

	"github.com/tenon-faas/tenon/test/faults/history"
)

// maxNamed is how many breaches of one rule are spelt out.
const maxNamed = 8

// All applies every rule to a run that is over.
func All(h *history.History) error {
	return errors.Join(Safe(h), Converged(h), NoOrphans(h.Settled), NoOrphans(h.Removed), Billed(h), Thorough(h), FaultsTookEffect(h))
}

// Safe applies the rules that hold at any moment, and whose breach no wait can mend.
func Safe(h *history.History) error {
	return errors.Join(Durable(h), OwnCode(h), Fresh(h), RanOnce(h), WarmCallsGoOn(h))
}

// breaches are those of one rule.
type breaches struct {
	named []error
	count int
}

func (b *breaches) add(format string, args ...any) {
	if b.count++; b.count <= maxNamed {
		b.named = append(b.named, fmt.Errorf("  "+format, args...))
	}
}

func (b *breaches) of(rule string) error {
	if b.count == 0 {
		return nil
	}
	return fmt.Errorf("%s (%d):\n%w", rule, b.count, errors.Join(b.named...))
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
