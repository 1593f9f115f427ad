package usage

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

const (
	// OtherFunctions stands for the names that a tenant used beyond its share. No function can have it.
	OtherFunctions = "(other)"
	// namesPerFunction is how many names a day a tenant may use for each function of its plan's quota.
	namesPerFunction = 10
)

// dailyNames bounds the names of functions that each tenant puts into the books, which all tenants share. A tenant
// that kept making functions under new names would otherwise push the others' usage out.
type dailyNames struct {
	// byTenant has a nameSet for the UID of each tenant that has been called today.
	byTenant sync.Map
	// day is the start of today. Only the meter's own goroutine uses it.
	day int64
}

// nameSet is guarded by the lock of its tenant's account.
type nameSet map[string]struct{}

// bookedAs returns the name under which a function's usage is kept. The caller holds the lock of the tenant's account.
func (d *dailyNames) bookedAs(tenant types.UID, function string, p *plan.Plan) string {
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
