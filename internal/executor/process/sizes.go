package process

import (
	"cmp"

	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

// useOf returns how much of the quotas a sandbox with that memory limit uses. It counts as a pod of the plan's sizes.
func useOf(sizes plan.Instances, memory int64) quota.Use {
	return quota.Use{
		Pods: 1, RequestsCPU: cmp.Or(sizes.RequestCPU, executor.DefaultRequestCPU), LimitsCPU: sizes.LimitCPU,
		RequestsMemory: min(cmp.Or(sizes.RequestMemory, executor.DefaultRequestMemory), memory), LimitsMemory: memory,
	}
}
