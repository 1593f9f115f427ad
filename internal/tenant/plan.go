package tenant

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// The plans that a namespace gets when its label names none.
const (
	PlanStandard = "standard"
	PlanTeam     = "team"
)

// Plan is a named set of rules for tenants.
type Plan struct {
	// PrivateEgress lets functions reach private addresses.
	PrivateEgress bool
	// SharedRoutes lets triggers claim bare paths and custom hosts.
	SharedRoutes bool
	// PoolIdle is how long an unused environment keeps its pool.
	PoolIdle time.Duration
	Quotas   Quotas
}

// Plans holds the plans by name.
type Plans map[string]Plan

// BuiltinPlans returns standard, for strangers, and team, which breaks nothing
// that already runs in a namespace.
func BuiltinPlans(poolIdle time.Duration) Plans {
	return Plans{
		PlanStandard: {PoolIdle: poolIdle, Quotas: standardQuotas()},
		PlanTeam:     {PrivateEgress: true, SharedRoutes: true, PoolIdle: poolIdle},
	}
}

// Check reports an error if t's plan does not exist.
func (p Plans) Check(t Tenant) error {
	if _, ok := p[t.Plan]; !ok {
		return fmt.Errorf("there is no plan %q; set the label %s to one of: %s",
			t.Plan, PlanLabel, strings.Join(slices.Sorted(maps.Keys(p)), ", "))
	}
	return nil
}

// Of returns t's plan, or the default one if that does not exist.
func (p Plans) Of(t Tenant) Plan {
	if plan, ok := p[t.Plan]; ok {
		return plan
	}
	return p[defaultPlan(t.Console)]
}

func defaultPlan(console bool) string {
	if console {
		return PlanStandard
	}
	return PlanTeam
}
