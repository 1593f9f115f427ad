package governor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"
)

const (
	cgroupMount = "/sys/fs/cgroup"
	// topPrefix starts the name of the cgroup that holds all sandboxes of one Governor.
	topPrefix = "tenon-sandboxes-"
	// leafName is the cgroup that Tenon moves to on v2.
	leafName = "tenon-server"
	// claimTries allows for another Tenon that takes a new cgroup for a leftover, in the moment before it is locked.
	claimTries = 5
)

// hierarchy is a Governor's part of one cgroup file system.
//
// On v2 all its cgroups are threaded, below the one that holds Tenon. A new process can then join by cgroup.threads,
// which takes no machine-wide lock. By cgroup.procs it would wait for an RCU grace period. But the memory controller
// takes no threaded cgroups, so with that they are domains, beside the one that holds Tenon.
type hierarchy struct {
	// top is the cgroup of all sandboxes.
	top string
	// lock is held on top, and tells other Tenons that it is no leftover.
	lock *os.File
	// unified is set for v2, which always has a freezer and a meter.
	unified bool
	// schedules is set if it has the cpu controller, and limits if it has the memory controller.
	schedules, limits bool
}

// openV1 opens the hierarchy of one v1 controller.
func openV1(controller string) (*hierarchy, error) {
	own, err := cgroups.GetOwnCgroupPath(controller)
	if err != nil {
		return nil, err
	}
	h := &hierarchy{schedules: controller == "cpu", limits: controller == "memory"}
	return h, h.claim(own)
}

// openV2 opens the unified hierarchy, with the cpu controller if Tenon may use that, and likewise with the memory
// controller if that is asked for.
func openV2(withMemory bool) (*hierarchy, error) {
	own, err := ownV2()
	if err != nil {
		return nil, err
	}
	if err := unix.Access(own+"/cgroup.procs", unix.W_OK); err != nil {
		return nil, fmt.Errorf("%s is not delegated to this user", own)
	}
	// A threaded child would change the type of a plain domain. The root has no type.
	if kind, _ := cgroups.ReadFile(own, "cgroup.type"); kind == "domain\n" {
		if own, err = moveToLeaf(own); err != nil {
			return nil, err
		}
	}
	h := &hierarchy{unified: true}
	if filepath.Base(own) == leafName {
		upper := filepath.Dir(own)
		enable(upper, "cpu")
		h.limits = withMemory && enable(upper, "memory")
		if h.limits {
			own = upper
			enable(own, "pids")
		} else {
			enable(own, "cpu")
		}
	}
	h.schedules = hasController(own, "cgroup.subtree_control", "cpu")
	return h, h.claim(own)
}

// moveToLeaf moves this process from its cgroup to one below. The upper cgroup so stays a plain domain, in which
// systemd can still run a unit's other commands. A container's runtime runs them in the cgroup of its first process.
func moveToLeaf(own string) (leaf string, err error) {
	if filepath.Base(own) == leafName {
		return own, nil
	}
	pids, err := cgroups.GetPids(own)
	if err != nil {
		return "", err
	}
	// A container's own process, whose parent is outside, takes the others along, such as a probe that happens to run.
	if os.Getppid() != 0 && !slices.Equal(slices.Compact(pids), []int{os.Getpid()}) {
		return "", fmt.Errorf("other processes share %s", own)
	}
	leaf = filepath.Join(own, leafName)
	if err := os.MkdirAll(leaf, 0o755); err != nil {
		return "", err
	}
	for _, pid := range pids {
		if err := cgroups.WriteCgroupProc(leaf, pid); err != nil && !errors.Is(err, unix.ESRCH) {
			return "", err
		}
	}
	return leaf, nil
}

// enable passes a controller down from a cgroup, and reports whether it could. The freezer and the meter need none.
func enable(dir, controller string) bool {
	return hasController(dir, "cgroup.controllers", controller) &&
		cgroups.WriteFile(dir, "cgroup.subtree_control", "+"+controller) == nil
}

// ownV2 returns the directory of Tenon's own cgroup in the unified hierarchy.
func ownV2() (string, error) {
	mount := cgroupMount
	if cgroups.IsCgroup2HybridMode() {
		mount += "/unified"
	} else if !cgroups.IsCgroup2UnifiedMode() {
		return "", errors.New("cgroups v2 is not mounted")
	}
	paths, err := cgroups.ParseCgroupFile("/proc/self/cgroup")
	if err != nil {
		return "", err
	}
	path, ok := paths[""]
	if !ok || strings.HasPrefix(path, "/..") {
		return "", errors.New("this process's cgroup is not below " + mount)
	}
	return filepath.Join(mount, path), nil
}

// hasController reports whether a list of controllers has one.
func hasController(dir, file, controller string) bool {
	controllers, _ := cgroups.ReadFile(dir, file)
	return slices.Contains(strings.Fields(controllers), controller)
}

// claim makes and locks the top cgroup below own, and removes those of Tenons that were killed.
func (h *hierarchy) claim(own string) error {
	removeLeftovers(own)
	var err error
	for range claimTries {
		if h.top, err = os.MkdirTemp(own, topPrefix+strconv.Itoa(os.Getpid())+"-"); err != nil {
			return err
		}
		if h.lock, err = lockDir(h.top); err == nil {
			break
		}
		_ = unix.Rmdir(h.top)
	}
	if err != nil {
		return err
	}
	// Monitoring tools read cgroups as other users.
	if err := errors.Join(os.Chmod(h.top, 0o755), h.prepare(h.top, true)); err != nil {
		return errors.Join(err, unix.Rmdir(h.top), h.lock.Close())
	}
	return nil
}

// lockDir fails if the directory is locked already, or is gone once the lock is held.
func lockDir(dir string) (*os.File, error) {
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err = unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil {
		_, err = os.Stat(dir)
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

func removeLeftovers(own string) {
	entries, _ := os.ReadDir(own) // what cannot be listed cannot be removed
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), topPrefix) {
			continue
		}
		if lock, err := lockDir(filepath.Join(own, entry.Name())); err == nil {
			removeEmpty(lock.Name())
			_ = lock.Close()
		}
	}
}

// removeEmpty removes each cgroup of a tree that has no process, and waits for none.
func removeEmpty(dir string) {
	if !errors.Is(unix.Rmdir(dir), unix.EBUSY) {
		return
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			removeEmpty(filepath.Join(dir, entry.Name()))
		}
	}
	_ = unix.Rmdir(dir)
}

// prepare readies a new cgroup. An inner one will hold other cgroups.
func (h *hierarchy) prepare(dir string, inner bool) error {
	if !h.unified {
		return nil
	}
	if h.threaded() {
		if err := cgroups.WriteFile(dir, "cgroup.type", "threaded"); err != nil {
			return err
		}
	}
	var controllers []string
	if h.schedules {
		controllers = append(controllers, "+cpu")
	}
	if h.limits {
		controllers = append(controllers, "+memory")
	}
	if !inner || controllers == nil {
		return nil
	}
	return cgroups.WriteFile(dir, "cgroup.subtree_control", strings.Join(controllers, " "))
}

func (h *hierarchy) threaded() bool { return h.unified && !h.limits }

func (h *hierarchy) dir(path string) string { return h.top + "/" + path }

// membersFile lists a cgroup's threads or processes, and takes new ones.
func (h *hierarchy) membersFile() string {
	switch {
	case h.threaded():
		return "cgroup.threads"
	case h.unified:
		return "cgroup.procs"
	}
	return "tasks"
}

func (h *hierarchy) create(path string, inner bool) error {
	if err := os.Mkdir(h.dir(path), 0o755); err != nil {
		return err
	}
	return h.prepare(h.dir(path), inner)
}

// close leaves what still has processes to the next Tenon.
func (h *hierarchy) close() {
	removeEmpty(h.top)
	_ = h.lock.Close()
}
