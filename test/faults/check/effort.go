package check

import (
	"fmt"
	"slices"

	"github.com/tenon-faas/tenon/test/faults/history"
)

// A run proves something only with this many live deploys of each sort, and answers by each way.
const (
	leastDeploys = 3
	leastAnswers = 50
)

// Recovered wants a deploy by each API, begun after since, to have gone live and answered. So must a steady function.
func Recovered(h *history.History, since history.Time) error {
	var b breaches
	answered, steady := map[history.Stamp]bool{}, false
	for _, c := range h.Calls {
		if c.Began > since && c.From != nil {
			answered[*c.From], steady = true, steady || c.Steady
		}
	}
	if !steady {
		b.add("no steady function has answered")
	}
	for _, way := range []history.Way{history.Console, history.Kubernetes} {
		if !slices.ContainsFunc(h.Changes, func(c history.Change) bool {
			return c.Way == way && c.Began > since && c.Live != 0 && answered[c.Stamp]
		}) {
			b.add("no deploy by the %s API has gone live and answered", way)
		}
	}
	return b.of(fmt.Sprint("too little has worked since ", since))
}

// Thorough wants enough of everything acknowledged, that the other rules had something to judge.
func Thorough(h *history.History) error {
	var b breaches
	counts := map[string]int{}
	for _, c := range h.Changes {
		switch {
		case c.Version == 0 && c.Acknowledged:
			counts[fmt.Sprint(c.Way, " deletes")]++
		case c.Live != 0 && c.Archive:
			counts[fmt.Sprint(c.Way, " deploys of archives")]++
		case c.Live != 0:
			counts[fmt.Sprint(c.Way, " deploys of inline code")]++
		}
	}
	tenants := tenantsOf(h)
	lives := group(h.Tenants, func(t history.Tenant) string { return t.Namespace })
	const remade = "answers from a namespace that was made again"
	for _, c := range h.Calls {
		if c.From != nil {
			counts[fmt.Sprint(c.Way, " answers")]++
			if all := lives[tenants[c.From.Tenant].Namespace]; len(all) > 1 && all[0].ID != c.From.Tenant {
				counts[remade]++
			}
		}
	}
	for what, least := range map[string]int{
		"console deploys of archives": leastDeploys, "console deploys of inline code": leastDeploys, "console deletes": 1,
		"kubernetes deploys of archives": leastDeploys, "kubernetes deploys of inline code": leastDeploys, "kubernetes deletes": 1,
		"router answers": leastAnswers, "console answers": leastAnswers / 5, remade: 1,
	} {
		if counts[what] < least {
			b.add("%s: %d, and not %d", what, counts[what], least)
		}
	}
	return b.of("too little was acknowledged")
}

// FaultsTookEffect wants some faults, each with its evidence, and each met by changes and calls.
func FaultsTookEffect(h *history.History) error {
	var b breaches
	if len(h.Faults) == 0 {
		b.add("there was none")
	}
	for _, f := range h.Faults {
		switch {
		case f.Evidence == "":
			b.add("nothing shows that %q did", f.Name)
		case !slices.ContainsFunc(h.Changes, func(c history.Change) bool { return c.Overlaps(f.Span) }):
			b.add("no change met %q", f.Name)
		case !slices.ContainsFunc(h.Calls, func(c history.Call) bool { return c.Overlaps(f.Span) }):
			b.add("no call met %q", f.Name)
		}
	}
	return b.of("a fault did not take effect")
}
