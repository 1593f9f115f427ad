package serve

import (
	"cmp"

	"github.com/tenon-faas/tenon/internal/base/machine"
	"github.com/tenon-faas/tenon/internal/executor/capacity"
)

// blindInstances is the most instances on a machine whose memory cannot be read, unless the operator sets a number.
const blindInstances = 256

// room returns how many instances there may be, and how much memory they may hold.
func (h *host) room() (instances int, memory capacity.Memory) {
	cfg := h.cfg
	here := machine.Open()
	limits := here.Limits()
	allowed := capacity.InstancesWithin(limits)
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
