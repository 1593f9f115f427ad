package capacity

import "github.com/tenon-faas/tenon/internal/base/machine"

const (
	// What one instance takes of the machine's limits. Node.js has the most threads.
	instanceDescriptors = 9
	instanceTasks       = 12
	instanceNamespaces  = 2
	// ownShare is the descriptors and the tasks that are left for all but instances: callers, stores and builds. It is
	// half of a limit that is too low for that.
	ownShare = 1024
)

// InstancesWithin returns how many instances the limits allow, and at least one.
func InstancesWithin(limits machine.Limits) int {
	allowed := min(forInstances(limits.Descriptors)/instanceDescriptors, forInstances(limits.Tasks)/instanceTasks)
	if limits.Namespaces > 0 { // with none, instances are not isolated and need none
		allowed = min(allowed, limits.Namespaces/instanceNamespaces)
	}
	return int(max(allowed, 1))
}

// ProgramTasks returns how many processes and threads the programs of that many instances may have together. It leaves
// out the first process of each sandbox.
func ProgramTasks(limits machine.Limits, instances int) int64 {
	return forInstances(limits.Tasks) - int64(instances)
}

func forInstances(limit int64) int64 { return max(limit-ownShare, limit/2) }
