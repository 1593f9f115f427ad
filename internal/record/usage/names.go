package usage

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

const (
	// OtherFunctions replaces the function names that a tenant used beyond its share. It is not a valid function name.
	OtherFunctions = "(other)"
	// namesPerFunction is how many names a day a tenant may use for each function of its plan's quota.
	namesPerFunction = 10
)

// dailyNames bounds how many function names each tenant adds to stored usage in a day. All tenants share that storage,
// so a tenant that kept creating functions under new names could otherwise push out the others' usage.
type dailyNames struct {
	// byTenant has a nameSet for the UID of each tenant that has been called today.
	byTenant sync.Map
	// day is the start of today. Only the meter's own goroutine uses it.
	day int64
}

// nameSet is guarded by its tenant's tenantCounters.mu.
type nameSet map[string]struct{}

// storedNameLocked returns the name under which a function's usage is stored. The caller holds the
// tenant's tenantCounters.mu.
func (d *dailyNames) storedNameLocked(tenant types.UID, function string, p *plan.Plan) string {
	if p == nil || p.Quotas.Functions == 0 {
		return function
	}
	found, ok := d.byTenant.Load(tenant)
	if !ok {
		found, _ = d.byTenant.LoadOrStore(tenant, nameSet{})
	}
	names := found.(nameSet)
	if _, used := names[function]; !used && int64(len(names)) >= namesPerFunction*p.Quotas.Functions {
		return OtherFunctions
	}
	names[function] = struct{}{}
	return function
}

// advance forgets all names when a new day has begun.
func (d *dailyNames) advance(now int64) {
	if today := Day.start(now); today != d.day {
		d.day = today
		d.byTenant.Clear()
	}
}
