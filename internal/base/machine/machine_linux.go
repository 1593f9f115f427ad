package machine

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Machine reads the kernel's counts.
type Machine struct {
	root fs.FS
	// memoryGroups and pidGroups are the directories of this process's cgroup and of those above it.
	memoryGroups, pidGroups []string
}

// Open returns the machine that this process runs on, within the cgroups that the process is in now.
func Open() *Machine { return open(os.DirFS("/")) }

func open(root fs.FS) *Machine {
	m := &Machine{root: root}
	membership, mounts := m.read("proc/self/cgroup"), m.read("proc/self/mountinfo")
	m.memoryGroups = cgroupDirs(membership, mounts, "memory")
	m.pidGroups = cgroupDirs(membership, mounts, "pids")
	return m
}

// Memory returns the least that the machine and any of the cgroups allow.
func (m *Machine) Memory() (Memory, error) {
	info := m.read("proc/meminfo")
	memory := Memory{Total: field(info, "MemTotal:") << 10, Available: field(info, "MemAvailable:") << 10}
	if memory.Total == 0 || !strings.Contains(info, "MemAvailable:") {
		return Memory{}, errors.New("/proc/meminfo does not say how much memory is available")
	}
	installed := memory.Total
	for _, dir := range m.memoryGroups {
		limit := m.lowest(dir, "memory.max", "memory.high", "memory.limit_in_bytes")
		used := int64(Unlimited)
		if limit < installed {
			used = m.lowest(dir, "memory.current", "memory.usage_in_bytes")
		}
		if used != Unlimited {
			memory.Total = min(memory.Total, limit)
			memory.Available = min(memory.Available, max(limit-used+m.cached(dir), 0))
		}
	}
	return memory, nil
}

// cached returns the bytes that a cgroup has in caches, which the kernel can drop. In cgroup v1 only the
// fields with the prefix "total_" include the cgroups below.
func (m *Machine) cached(dir string) int64 {
	stat := m.read(path.Join(dir, "memory.stat"))
	return max(
		field(stat, "active_file")+field(stat, "inactive_file")+field(stat, "slab_reclaimable"),
		field(stat, "total_active_file")+field(stat, "total_inactive_file"))
}

// Limits returns the limits as they are now.
func (m *Machine) Limits() Limits {
	limits := Limits{
		Descriptors: softLimit(unix.RLIMIT_NOFILE),
		Tasks:       min(softLimit(unix.RLIMIT_NPROC), m.lowest("proc/sys/kernel", "pid_max", "threads-max")),
		Namespaces: m.lowest("proc/sys/user",
			"max_user_namespaces", "max_mnt_namespaces", "max_pid_namespaces", "max_net_namespaces"),
	}
	for _, dir := range m.pidGroups {
		limits.Tasks = min(limits.Tasks, m.lowest(dir, "pids.max"))
	}
	return limits
}

// read returns a file's text, which is blank if the file cannot be read.
func (m *Machine) read(name string) string {
	text, _ := fs.ReadFile(m.root, name)
	return string(text)
}

// lowest returns the lowest number in some files of a directory. A file that is missing, or says "max", is Unlimited.
func (m *Machine) lowest(dir string, names ...string) int64 {
	lowest := int64(Unlimited)
	for _, name := range names {
		if n, err := strconv.ParseInt(strings.TrimSpace(m.read(path.Join(dir, name))), 10, 64); err == nil {
			lowest = min(lowest, n)
		}
	}
	return lowest
}

// field returns the number that follows name at the start of a line, or 0.
func field(text, name string) int64 {
	for line := range strings.Lines(text) {
		if rest, found := strings.CutPrefix(line, name); found && strings.HasPrefix(rest, " ") {
			number, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
			n, _ := strconv.ParseInt(number, 10, 64)
			return n
		}
	}
	return 0
}
