package serve

import (
	"cmp"

	"github.com/tenon-faas/tenon/internal/base/machine"
	"github.com/tenon-faas/tenon/internal/executor/capacity"
)

const (
	// What one instance takes of the machine's limits. Node.js has the most threads.
	instanceDescriptors = 9
	instanceTasks       = 12
	instanceNamespaces  = 2
	// ownShare is the descriptors and the tasks that are left for all but instances: callers, stores and builds. It is
	// half of a limit that is too low for that.
	ownShare = 1024
	// blindInstances is the most instances on a machine whose memory cannot be read, unless the operator sets a number.
	blindInstances = 256
)

// room returns how many instances there may be, and how much memory they may hold.
func (h *host) room() (instances int, memory capacity.Memory) {
	cfg := h.cfg
	here := machine.Open()
	limits := here.Limits()
	allowed := instancesWithin(limits)
	if cfg.MaxInstances > allowed {
		cfg.Log.Warn("the limits of this machine may not allow --max-instances", "allowed", allowed,
			"descriptors", limits.Descriptors, "tasks", limits.Tasks, "namespaces", limits.Namespaces)
	}
	memory = capacity.Memory{Read: here.Memory, Budget: cfg.MemoryBudget}
	if _, err := here.Memory(); err != nil {
		cfg.Log.Warn("the number of instances cannot follow this machine's memory", "error", err)
		memory.Read = nil
		allowed = min(allowed, blindInstances)
	}
	return cmp.Or(cfg.MaxInstances, allowed), memory
}

// instancesWithin returns how many instances the limits allow, and at least one.
func instancesWithin(limits machine.Limits) int {
	forInstances := func(limit int64) int64 { return max(limit-ownShare, limit/2) }
	allowed := min(forInstances(limits.Descriptors)/instanceDescriptors, forInstances(limits.Tasks)/instanceTasks)
	if limits.Namespaces > 0 { // with none, instances are not isolated and need none
		allowed = min(allowed, limits.Namespaces/instanceNamespaces)
	}
	return int(max(allowed, 1))
}
