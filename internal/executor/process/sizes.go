package process

import (
	"cmp"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

// maxNice leaves a sandbox a tenth of the usual share of a busy CPU.
const maxNice = 10

// useOf returns how much of the quotas a sandbox with that memory limit uses. It counts as a pod of the plan's sizes.
func useOf(sizes plan.Instances, memory int64) quota.Use {
	return quota.Use{
		Pods: 1, RequestsCPU: cmp.Or(sizes.RequestCPU, executor.DefaultRequestCPU), LimitsCPU: sizes.LimitCPU,
		RequestsMemory: min(cmp.Or(sizes.RequestMemory, executor.DefaultRequestMemory), memory), LimitsMemory: memory,
	}
}

// priorities gives each further instance of a tenant a lower CPU priority, so that
// a tenant with many leaves time for the router, and for tenants with few.
type priorities struct {
	// mu guards taken.
	mu sync.Mutex
	// taken counts each tenant's instances by their nice value.
	taken map[types.UID][maxNice + 1]int
}

// acquire returns the lowest nice value at which the tenant has no instance, or maxNice if there is none.
func (p *priorities) acquire(tenant types.UID) (nice int, release func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for nice < maxNice && p.taken[tenant][nice] > 0 {
		nice++
	}
	p.countLocked(tenant, nice, 1)
	return nice, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.countLocked(tenant, nice, -1)
	}
}

func (p *priorities) countLocked(tenant types.UID, nice, change int) {
	if p.taken == nil {
		p.taken = map[types.UID][maxNice + 1]int{}
	}
	counts := p.taken[tenant]
	counts[nice] += change
	p.taken[tenant] = counts
	if counts == [maxNice + 1]int{} {
		delete(p.taken, tenant)
	}
}
