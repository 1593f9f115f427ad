package deploy

import (
	"cmp"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// The checks in this file need no tenant, so the CLI can refuse a project file by the console's own rules before it
// changes anything. What a plan limits is checked only when a change arrives.

// maxAnyMemory stands in for a plan's limit of memory. It is above what any machine has.
const maxAnyMemory = 1 << 40

// CheckFunctionName refuses a name that no function can be given.
func CheckFunctionName(name string) error { return checkName(name, maxName) }

// CheckScheduleName refuses a name that no schedule can be given.
func CheckScheduleName(name string) error { return checkName(name, maxObjectName) }

// CheckStageName refuses a name that no stage of a function can be given.
func CheckStageName(function, stage string) error {
	f := &Function{Function: &fissionv1.Function{}}
	f.Name = function
	return checkStage(f, stage)
}

// Check refuses settings that no tenant can have.
func (c Changes) Check() error {
	anyTenant := tenant.Tenant{Name: "fission-0000000000000000", Console: true}
	_, err := c.applyToDefinition(Definition{}, "", functionLimits{timeout: maxTimeout, memory: maxAnyMemory})
	_, badTTL := ExpiryAfter(*cmp.Or(c.TTL, new("")))
	return cmp.Or(err, badTTL, c.applyToTrigger(anyTenant, &fissionv1.HTTPTriggerSpec{}))
}

// Check refuses a cron, a method or a path that no schedule can have.
func (c ScheduleChanges) Check() error { return c.applyToTimer(&fissionv1.TimeTrigger{}, 0) }

// SameRoute reports whether two functions cannot have these routes for the same method.
func SameRoute(a, b string) bool { return withoutNames(a) == withoutNames(b) }
