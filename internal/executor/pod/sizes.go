package pod

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

// These are an agent's sizes, in millicores and bytes. It needs memory for the directory of a zip, and for Secrets,
// whose files are in a tmpfs. Where a plan sets the size of instances, the agent's limits are a fraction of that.
const (
	agentRequestMemory                = 16 << 20
	leastAgentMemory, mostAgentMemory = 64 << 20, 256 << 20
	leastAgentCPU                     = 150
	// maxCPU keeps sums of what users ask for from overflowing.
	maxCPU = 1_000_000_000
)

// agentLimits are 0 where the plan sets no size.
type agentLimits struct{ CPU, Memory int64 }

func agentLimitsFor(sizes plan.Instances) (limits agentLimits) {
	if sizes.LimitCPU > 0 {
		limits.CPU = max(sizes.LimitCPU/4, leastAgentCPU)
	}
	if sizes.LimitMemory > 0 {
		limits.Memory = min(max(sizes.LimitMemory/3, leastAgentMemory), mostAgentMemory)
	}
	return limits
}

func millicores(n int64) resource.Quantity { return *resource.NewMilliQuantity(n, resource.DecimalSI) }

func bytesOf(n int64) resource.Quantity { return *resource.NewQuantity(n, resource.BinarySI) }

func (c *Config) agentResources(limits agentLimits) corev1.ResourceRequirements {
	r := corev1.ResourceRequirements{
		Requests: corev1.ResourceList{
			corev1.ResourceCPU:              c.CPU,
			corev1.ResourceMemory:           bytesOf(agentRequestMemory),
			corev1.ResourceEphemeralStorage: {},
		},
		Limits: corev1.ResourceList{
			corev1.ResourceMemory:           bytesOf(cmp.Or(limits.Memory, mostAgentMemory)),
			corev1.ResourceEphemeralStorage: resource.MustParse(codeDisk),
		},
	}
	if limits.CPU > 0 {
		r.Requests[corev1.ResourceCPU] = millicores(executor.DefaultRequestCPU)
		r.Limits[corev1.ResourceCPU] = millicores(limits.CPU)
	}
	return r
}

// size gives every container limits of memory and disk, and requests that fit under its limits.
func (c *Config) size(s *shape, r *corev1.ResourceRequirements, sizes plan.Instances) {
	if r.Limits == nil {
		r.Limits = corev1.ResourceList{}
	}
	if r.Requests == nil {
		r.Requests = corev1.ResourceList{}
	}
	requested := r.Requests.Memory().Value()
	defaultLimit := max(requested, cmp.Or(sizes.LimitMemory, c.Memory.Default))
	s.Memory = c.Memory.Limit(cmp.Or(r.Limits.Memory().Value(), defaultLimit))
	r.Limits[corev1.ResourceMemory] = bytesOf(s.Memory)
	request := cmp.Or(requested, sizes.RequestMemory, executor.DefaultRequestMemory)
	r.Requests[corev1.ResourceMemory] = bytesOf(min(request, s.Memory))
	if r.Limits.StorageEphemeral().IsZero() { // for its own file system, its log and every emptyDir
		r.Limits[corev1.ResourceEphemeralStorage] = bytesOf(max(c.Disk, r.Requests.StorageEphemeral().Value()))
	}
	if r.Requests.StorageEphemeral().IsZero() { // Kubernetes would default the request to the limit
		r.Requests[corev1.ResourceEphemeralStorage] = resource.Quantity{}
	}
	if r.Requests.Cpu().IsZero() {
		r.Requests[corev1.ResourceCPU] = c.CPU
		if sizes.RequestCPU > 0 {
			r.Requests[corev1.ResourceCPU] = millicores(sizes.RequestCPU)
		}
	}
	if sizes.LimitCPU > 0 {
		limitCPU(r, sizes.LimitCPU)
	}
	if limit := r.Limits.Cpu(); !limit.IsZero() && limit.Cmp(*r.Requests.Cpu()) < 0 {
		r.Requests[corev1.ResourceCPU] = *limit
	}
}

// limitCPU sets a CPU limit if there is none. The limit is never below the request.
func limitCPU(r *corev1.ResourceRequirements, limit int64) {
	if r.Limits.Cpu().IsZero() {
		r.Limits[corev1.ResourceCPU] = millicores(max(limit, cpuIn(r.Requests)))
	}
}

// limitEveryCPU gives each container a CPU limit. A ResourceQuota that someone else has put in the namespace may
// require one.
func limitEveryCPU(pod *corev1.Pod) {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		switch c.Name {
		case agentContainer:
			limitCPU(&c.Resources, leastAgentCPU)
		case builderContainer:
			limitCPU(&c.Resources, 1000)
		default:
			limitCPU(&c.Resources, executor.DefaultLimitCPU)
		}
	}
}

func cpuIn(list corev1.ResourceList) int64 {
	if list.Cpu().CmpInt64(maxCPU/1000) > 0 {
		return maxCPU
	}
	return max(list.Cpu().MilliValue(), 0)
}

func useOf(r corev1.ResourceRequirements) quota.Use {
	return quota.Use{
		RequestsCPU: cpuIn(r.Requests), LimitsCPU: cpuIn(r.Limits),
		RequestsMemory: max(r.Requests.Memory().Value(), 0), LimitsMemory: r.Limits.Memory().Value(),
	}
}

// use returns what a ResourceQuota counts for a pod of that shape.
func (c *Config) use(s *shape) quota.Use {
	return quota.Use{Pods: 1}.Plus(useOf(s.Spec.Containers[0].Resources)).Plus(useOf(c.agentResources(s.Agent)))
}
