package governor

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"time"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/fscommon"
	"golang.org/x/sys/unix"
)

const (
	// capPeriod is the time over which a cap is enforced, and the kernel's default for that.
	capPeriod = 100 * time.Millisecond
	// minQuota is the least that the kernel takes for a period.
	minQuota = time.Millisecond
	// maxMoves ends the chase of a program that forks as fast as its processes are moved.
	maxMoves = 1024
)

// tree is the same cgroups in each hierarchy that is in use: all sandboxes, below that the tenants, and below those
// their instances. All have the default weight. Without cgroups it has no hierarchy, and its changes do nothing.
type tree struct {
	hierarchies []*hierarchy
	// Each of these is the hierarchy that does the job, or nil.
	scheduler, meter, freezer, limiter *hierarchy
}

// open adds what this machine offers, and a limiter only if that is asked for. The error says why there is no
// scheduler.
func (t *tree) open(withMemory bool) error {
	if err := unix.Statfs(cgroupMount, &unix.Statfs_t{}); err != nil {
		return fmt.Errorf("%s: %w", cgroupMount, err)
	}
	err := t.add(openV2(withMemory))
	if !cgroups.IsCgroup2UnifiedMode() {
		err = t.addV1()
		if withMemory && t.limiter == nil {
			_ = t.add(openV1("memory")) // the caller finds the limiter missing
		}
	}
	switch {
	case t.scheduler != nil:
		return nil
	case err == nil:
		return errors.New("the cpu controller is not delegated")
	}
	return err
}

// addV1 adds the v1 controllers for the jobs that are still open.
func (t *tree) addV1() error {
	var err error
	if t.scheduler == nil {
		err = t.add(openV1("cpu"))
	}
	if t.meter == nil && t.scheduler != nil && cgroups.PathExists(t.scheduler.dir("cpuacct.usage")) {
		t.meter = t.scheduler // the two are mounted together
	}
	if t.meter == nil && t.add(openV1("cpuacct")) == nil {
		t.meter = t.hierarchies[len(t.hierarchies)-1]
	}
	return err
}

func (t *tree) add(h *hierarchy, err error) error {
	if err != nil {
		return err
	}
	t.hierarchies = append(t.hierarchies, h)
	if h.schedules {
		t.scheduler = h
	}
	if h.limits {
		t.limiter = h
	}
	if h.unified {
		t.meter, t.freezer = h, h
	}
	return nil
}

func (t *tree) close() {
	for _, h := range t.hierarchies {
		h.close()
	}
}

// create makes a cgroup. An inner one will hold other cgroups.
func (t *tree) create(path string, inner bool) error {
	for _, h := range t.hierarchies {
		if err := h.create(path, inner); err != nil {
			t.remove(path)
			return fmt.Errorf("make a cgroup: %w", err)
		}
	}
	return nil
}

// remove waits a moment for processes that are ending. What it cannot remove goes when the tree is closed.
func (t *tree) remove(path string) {
	for _, h := range t.hierarchies {
		_ = cgroups.RemovePath(h.dir(path))
	}
}

func (t *tree) joinFiles(path string) []string {
	var files []string
	for _, h := range t.hierarchies {
		files = append(files, h.dir(path)+"/"+h.membersFile())
	}
	return files
}

// move moves all processes from one cgroup to another, and reports whether none is left. It takes milliseconds.
func (t *tree) move(from, to string) bool {
	for _, h := range t.hierarchies {
		for moves := 0; ; moves++ {
			threads, err := cgroups.ReadFile(h.dir(from), h.membersFile())
			if err != nil || moves == maxMoves {
				return false
			}
			first, _, found := strings.Cut(threads, "\n")
			if !found {
				break
			}
			if err := cgroups.WriteFile(h.dir(to), "cgroup.procs", first); err != nil && !errors.Is(err, unix.ESRCH) {
				return false
			}
		}
	}
	return true
}

// limit changes a cgroup's cap, where 0 is none. The cgroup may save up one period's quota, so that a short call after
// a quiet moment is not held up.
func (t *tree) limit(path string, previous, millicores int64) error {
	h := t.scheduler
	if h == nil || previous == millicores {
		return nil
	}
	quotaFile, burstFile, unlimited := "cpu.cfs_quota_us", "cpu.cfs_burst_us", "-1"
	if h.unified {
		quotaFile, burstFile, unlimited = "cpu.max", "cpu.max.burst", "max"
	}
	dir := h.dir(path)
	if millicores == 0 {
		return cgroups.WriteFile(dir, quotaFile, unlimited)
	}
	quota := strconv.FormatInt(max(share(capPeriod, millicores), minQuota).Microseconds(), 10)
	err := cgroups.WriteFile(dir, quotaFile, quota)
	if errors.Is(err, unix.EINVAL) { // an earlier burst may be above the new quota
		_ = cgroups.WriteFile(dir, burstFile, "0")
		err = cgroups.WriteFile(dir, quotaFile, quota)
	}
	if errors.Is(err, unix.EINVAL) && !h.unified { // Tenon's own cap is lower, and applies
		return cgroups.WriteFile(dir, quotaFile, unlimited)
	}
	if err != nil {
		return err
	}
	if err := cgroups.WriteFile(dir, burstFile, quota); !errors.Is(err, fs.ErrNotExist) { // it came with Linux 5.14
		return err
	}
	return nil
}

// freeze needs a freezer.
func (t *tree) freeze(path string, frozen bool) error {
	state := "0"
	if frozen {
		state = "1"
	}
	return cgroups.WriteFile(t.freezer.dir(path), "cgroup.freeze", state)
}

// usage needs a meter.
func (t *tree) usage(path string) (time.Duration, error) {
	if t.meter.unified {
		microseconds, err := fscommon.GetValueByKey(t.meter.dir(path), "cpu.stat", "usage_usec")
		return time.Duration(microseconds) * time.Microsecond, err
	}
	nanoseconds, err := fscommon.GetCgroupParamUint(t.meter.dir(path), "cpuacct.usage")
	return time.Duration(nanoseconds), err
}
