package governor

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/fscommon"
	"golang.org/x/sys/unix"
)

// In a container of its own, the governor also has the kernel limit the memory of each sandbox, and of all together.
// The kernel counts what /proc does not show, such as the buffers of pipes. If it has to kill, it does so below the
// container's cgroup, where the kubelet's memory.oom.group does not apply.

const (
	// The kernel's limit on a sandbox is above the governor's by that divided by slackShare, and minSlack. So the
	// governor is nearly always first, and what it does not count has some room.
	slackShare = 8
	minSlack   = 16 << 20
	// uncountedFloor is how far the kernel's count must be above the governor's to be looked into.
	uncountedFloor = 4 << 20
	// growthStep is the least change of the limit on all sandboxes that is written.
	growthStep = 4 << 20
)

// memoryFiles are the names that differ between v1 and v2.
type memoryFiles struct {
	limit, usage, events string
	// droppable are the fields of memory.stat for what the kernel can take back.
	droppable []string
}

func (h *hierarchy) memoryFiles() memoryFiles {
	if h.unified {
		droppable := []string{"active_file", "inactive_file", "slab_reclaimable"}
		return memoryFiles{"memory.max", "memory.current", "memory.events", droppable}
	}
	droppable := []string{"total_active_file", "total_inactive_file"}
	return memoryFiles{"memory.limit_in_bytes", "memory.usage_in_bytes", "memory.oom_control", droppable}
}

func (h *hierarchy) setMemoryLimit(path string, bytes int64) error {
	return cgroups.WriteFile(h.dir(path), h.memoryFiles().limit, strconv.FormatInt(bytes, 10))
}

// heldMemory returns the bytes that are charged to a cgroup, and that the kernel cannot take back. It saves the costly
// part, and returns 0, if they cannot be more than floor.
func (h *hierarchy) heldMemory(path string, floor int64) (int64, error) {
	files := h.memoryFiles()
	usage, err := fscommon.GetCgroupParamInt(h.dir(path), files.usage)
	if err != nil || usage <= floor {
		return 0, err
	}
	stat, err := cgroups.ReadFile(h.dir(path), "memory.stat")
	if err != nil {
		return 0, err
	}
	for _, field := range files.droppable {
		_, rest, _ := strings.Cut("\n"+stat, "\n"+field+" ")
		number, _, _ := strings.Cut(rest, "\n")
		bytes, _ := strconv.ParseInt(number, 10, 64) // an older kernel may lack the field
		usage -= bytes
	}
	return max(usage, 0), nil
}

// limitMemory sets the kernel's limit for a sandbox that may hold memory bytes.
func (t *tree) limitMemory(path string, memory int64) error {
	if t.limiter == nil || memory <= 0 {
		return nil
	}
	if err := t.limiter.setMemoryLimit(path, memory+memory/slackShare+minSlack); err != nil {
		return fmt.Errorf("limit the memory: %w", err)
	}
	return nil
}

// LimitGrowth keeps all sandboxes together from taking more than bytes beyond what they hold now. Past that the kernel
// kills the largest of their processes. It does nothing without the memory controller.
func (g *Governor) LimitGrowth(bytes int64) error {
	h := g.tree.limiter
	if h == nil {
		return nil
	}
	g.totalMu.Lock()
	defer g.totalMu.Unlock()
	held, err := h.heldMemory("", 0)
	if err != nil {
		return err
	}
	limit := held + max(bytes, growthStep)
	if max(limit-g.totalLimit, g.totalLimit-limit) < growthStep {
		return nil
	}
	err = h.setMemoryLimit("", limit)
	if errors.Is(err, unix.EBUSY) { // on v1, if they have grown past it meanwhile
		return nil
	}
	if err == nil {
		g.totalLimit = limit
	}
	return err
}

// LimitTasks bounds the processes and threads of all sandboxes together. It does nothing without v2's pids controller.
func (g *Governor) LimitTasks(tasks int64) error {
	h := g.tree.limiter
	if h == nil || !cgroups.PathExists(h.dir("pids.max")) {
		return nil
	}
	return cgroups.WriteFile(h.top, "pids.max", strconv.FormatInt(tasks, 10))
}

// withUncounted raises the governor's count of the group's memory to the kernel's, if that is clearly higher.
func (g *Group) withUncounted(size int64) int64 {
	h, path := g.limiterPlace()
	if h == nil {
		return size
	}
	held, _ := h.heldMemory(path, size+uncountedFloor) // 0 leaves the governor's count
	return max(size, held)
}

// KilledForMemory reports whether the kernel has killed one of the group's processes for want of memory, and whether
// the group has reached its own limit. If it has not, all sandboxes together held too much.
func (g *Group) KilledForMemory() (killed, atOwnLimit bool) {
	h, path := g.limiterPlace()
	if h == nil {
		return false, false
	}
	// A count that cannot be read is 0.
	dir, events := h.dir(path), h.memoryFiles().events
	kills, _ := fscommon.GetValueByKey(dir, events, "oom_kill")
	var hits uint64
	if h.unified {
		hits, _ = fscommon.GetValueByKey(dir, events, "oom")
	} else {
		hits, _ = fscommon.GetCgroupParamUint(dir, "memory.failcnt")
	}
	return kills > 0, hits > 0
}

// limiterPlace returns the group's memory cgroup. The hierarchy is nil if it has none.
func (g *Group) limiterPlace() (h *hierarchy, path string) {
	if g.governor.tree.limiter == nil {
		return nil, ""
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.place == nil {
		return nil, ""
	}
	return g.governor.tree.limiter, g.place.path
}
