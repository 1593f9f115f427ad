package check

import (
	"fmt"
	"slices"

	"github.com/tenon-faas/tenon/test/faults/history"
)

// A run proves something only with this many live deploys of each kind, and this many answers from the router.
const (
	leastDeploys = 3
	leastAnswers = 50
)

// Recovered checks that a deploy through each API, begun after since, has gone live and answered, and that a steady
// function has answered too.
func Recovered(h *history.History, since history.Time) error {
	var found violations
	answered := map[history.Stamp]bool{}
	steady := false
	for _, c := range h.Calls {
		if c.Began > since && c.From != nil {
			answered[*c.From] = true
			steady = steady || c.Steady
		}
	}
	if !steady {
		found.add("no steady function has answered")
	}
	for _, via := range []history.Via{history.Console, history.Kubernetes} {
		if !slices.ContainsFunc(h.Changes, func(c history.Change) bool {
			return c.Via == via && c.Began > since && c.Live != 0 && answered[c.Stamp]
		}) {
			found.add("no deploy by the %s API has gone live and answered", via)
		}
	}
	return found.asError(fmt.Sprint("too little has worked since ", since))
}

// EnoughCoverage checks that enough operations of each kind succeeded for the other rules to have something to check.
func EnoughCoverage(h *history.History) error {
	var found violations
	counts := map[string]int{}
	for _, c := range h.Changes {
		switch {
		case c.Version == 0 && c.Acknowledged:
			counts[fmt.Sprint(c.Via, " deletes")]++
		case c.Live != 0 && c.Rollback:
			counts["rollbacks"]++
		case c.Live != 0 && c.Archive:
			counts[fmt.Sprint(c.Via, " deploys of archives")]++
		case c.Live != 0:
			counts[fmt.Sprint(c.Via, " deploys of inline code")]++
		}
	}
	tenants := tenantsOf(h)
	incarnations := group(h.Tenants, func(t history.Tenant) string { return t.Namespace })
	const remade = "answers from a namespace that was made again"
	for _, c := range h.Calls {
		if c.From != nil {
			counts[fmt.Sprint(c.Via, " answers")]++
			if all := incarnations[tenants[c.From.Tenant].Namespace]; len(all) > 1 && all[0].ID != c.From.Tenant {
				counts[remade]++
			}
		}
	}
	for what, least := range map[string]int{
		"console deploys of archives":       leastDeploys,
		"console deploys of inline code":    leastDeploys,
		"rollbacks":                         1,
		"console deletes":                   1,
		"kubernetes deploys of archives":    leastDeploys,
		"kubernetes deploys of inline code": leastDeploys,
		"kubernetes deletes":                1,
		"router answers":                    leastAnswers,
		"console answers":                   leastAnswers / 5,
		remade:                              1,
	} {
		if counts[what] < least {
			found.add("%s: %d, and not %d", what, counts[what], least)
		}
	}
	return found.asError("too little was acknowledged")
}

// FaultsTookEffect checks that there were faults, that each has evidence, and that each overlapped changes and calls.
func FaultsTookEffect(h *history.History) error {
	var found violations
	if len(h.Faults) == 0 {
		found.add("there was none")
	}
	for _, f := range h.Faults {
		switch {
		case f.Evidence == "":
			found.add("nothing shows that %q did", f.Name)
		case !slices.ContainsFunc(h.Changes, func(c history.Change) bool { return c.Overlaps(f.Span) }):
			found.add("no change met %q", f.Name)
		case !slices.ContainsFunc(h.Calls, func(c history.Call) bool { return c.Overlaps(f.Span) }):
			found.add("no call met %q", f.Name)
		}
	}
	return found.asError("a fault did not take effect")
}
