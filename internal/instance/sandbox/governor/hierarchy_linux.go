package governor

import (
	"errors"
	"fmt"
	"io/fs"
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
	// claimTries allows for another Tenon that takes a new cgroup for a leftover, in the moment before it is locked.
	claimTries = 5
)

// hierarchy is a Governor's part of one cgroup file system.
//
// On v2 all its cgroups are threaded. Tenon can then stay in the cgroup that it was started in, and a new process can
// join by cgroup.threads, which takes no machine-wide lock. By cgroup.procs it would wait for an RCU grace period.
type hierarchy struct {
	// top is the cgroup of all sandboxes.
	top string
	// lock is held on top, and tells other Tenons that it is no leftover.
	lock *os.File
	// unified is set for v2, which always has a freezer and a meter.
	unified bool
	// schedules is set if it has the cpu controller.
	schedules bool
	// enabledCPU is set if this Governor turned the cpu controller on in Tenon's own cgroup.
	enabledCPU bool
}

// openV1 opens the hierarchy of one v1 controller.
func openV1(controller string) (*hierarchy, error) {
	own, err := cgroups.GetOwnCgroupPath(controller)
	if err != nil {
		return nil, err
	}
	h := &hierarchy{schedules: controller == "cpu"}
	return h, h.claim(own)
}

// openV2 opens the unified hierarchy, with the cpu controller if Tenon may use that.
func openV2() (*hierarchy, error) {
	own, err := ownV2()
	if err != nil {
		return nil, err
	}
	if err := unix.Access(own+"/cgroup.procs", unix.W_OK); err != nil {
		return nil, fmt.Errorf("%s is not delegated to this user", own)
	}
	alone := isAloneIn(own)
	// A threaded child changes the type of a plain domain. The root has no type.
	if !alone && hasWord(own, "cgroup.type", "domain") && !hasWord(own, "cgroup.type", "threaded") {
		return nil, fmt.Errorf("other processes share %s", own)
	}
	h := &hierarchy{unified: true, schedules: hasWord(own, "cgroup.subtree_control", "cpu")}
	if !h.schedules && alone && hasWord(own, "cgroup.controllers", "cpu") {
		h.enabledCPU = cgroups.WriteFile(own, "cgroup.subtree_control", "+cpu") == nil
		h.schedules = h.enabledCPU
	}
	if err := h.claim(own); err != nil {
		h.restore(own)
		return nil, err
	}
	return h, nil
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

func isAloneIn(dir string) bool {
	pids, err := cgroups.GetPids(dir)
	return err == nil && slices.Equal(slices.Compact(pids), []int{os.Getpid()})
}

func hasWord(dir, file, word string) bool {
	content, _ := cgroups.ReadFile(dir, file) // a missing file has no words
	return slices.Contains(strings.Fields(content), word)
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

func topsIn(own string) []string {
	entries, _ := os.ReadDir(own) // what cannot be listed cannot be removed
	var tops []string
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), topPrefix) {
			tops = append(tops, filepath.Join(own, entry.Name()))
		}
	}
	return tops
}

func removeLeftovers(own string) {
	for _, top := range topsIn(own) {
		if lock, err := lockDir(top); err == nil {
			removeEmpty(top)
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
	if err := cgroups.WriteFile(dir, "cgroup.type", "threaded"); err != nil {
		return err
	}
	if inner && h.schedules {
		return cgroups.WriteFile(dir, "cgroup.subtree_control", "+cpu")
	}
	return nil
}

func (h *hierarchy) dir(path string) string { return h.top + "/" + path }

// threadsFile lists a cgroup's threads, and takes new ones.
func (h *hierarchy) threadsFile() string {
	if h.unified {
		return "cgroup.threads"
	}
	return "tasks"
}

func (h *hierarchy) create(path string, inner bool) error {
	if err := os.Mkdir(h.dir(path), 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return h.prepare(h.dir(path), inner)
}

// close leaves what still has processes to the next Tenon.
func (h *hierarchy) close() {
	removeEmpty(h.top)
	_ = h.lock.Close()
	h.restore(filepath.Dir(h.top))
}

// restore turns the cpu controller off again in Tenon's own cgroup, unless another Governor uses it.
func (h *hierarchy) restore(own string) {
	if h.enabledCPU && len(topsIn(own)) == 0 {
		_ = cgroups.WriteFile(own, "cgroup.subtree_control", "-cpu")
	}
}
