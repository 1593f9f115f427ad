package governor

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// scratchPath leads from a sandbox's /proc to its /tmp.
	scratchPath = "1/root/tmp"
	// inodeSize is about what the kernel spends on each file of a tmpfs.
	inodeSize  = 1024
	vforkDelay = 5 * time.Millisecond
	// exactPeriod is how often an active sandbox that is well within its limit is counted exactly.
	exactPeriod = 5 * time.Second
	// A new sandbox is first counted when it has youngAge or youngSize, which keeps that cost out of a burst of starts.
	youngAge  = time.Second
	youngSize = 32 << 20
)

// memoryGauge measures a sandbox's memory. It first adds up what is resident and what /tmp holds. That is cheap, but
// counts in full the pages that a fork shares, and counts those of mapped files twice. An exact count walks the page
// tables, so it is made seldom, unless the rough one is over the limit.
type memoryGauge struct {
	started time.Time
	// excess is by how much the rough count was above the last exact one.
	excess  int64
	exactAt time.Time
}

// overdue reports whether the first count is still to be made, and may be now.
func (m *memoryGauge) overdue() bool { return m.exactAt.IsZero() && time.Since(m.started) >= youngAge }

// read returns the best estimate of the size, which is 0 before the first count, and a bound that the size is surely
// within. A limit of 0 is none.
func (m *memoryGauge) read(v view, names []string, limit int64, exact bool) (size, bound int64) {
	rough := v.scratchUsage() + v.total(names, v.resident)
	over := limit > 0 && rough > limit
	if !exact && !over && m.exactAt.IsZero() && rough < youngSize && !m.overdue() {
		return 0, rough
	}
	if !exact && !over && time.Since(m.exactAt) < exactPeriod {
		return max(rough-m.excess, 0), rough
	}
	size = v.total(names, v.proportional) + v.scratchUsage()
	if over && size > limit && len(names) > 1 {
		time.Sleep(vforkDelay) // a vfork shows its parent's whole memory, until it execs
		size = v.total(names, v.proportional) + v.scratchUsage()
	}
	m.excess, m.exactAt = max(rough-size, 0), time.Now()
	if !over {
		return size, min(size, rough)
	}
	return size, size
}

func (v view) total(names []string, measure func(dir string) (int64, bool)) int64 {
	var sum int64
	for _, name := range names {
		size, ok := measure(name)
		if !ok { // the first thread has ended, but others may hold the memory
			tasks, _ := listNumbers(v.proc, name+"/task")
			for i := 0; i < len(tasks) && !ok; i++ {
				size, ok = measure(name + "/task/" + tasks[i])
			}
		}
		sum += size
	}
	return sum
}

func (v view) resident(dir string) (int64, bool) {
	status, _ := v.read(dir + "/status") // a process may end at any moment
	return sumSizes(status, "RssAnon:", "RssShmem:", "VmPTE:", "VmSwap:")
}

func (v view) proportional(dir string) (int64, bool) {
	rollup, _ := v.read(dir + "/smaps_rollup")
	size, ok := sumSizes(rollup, "Pss_Anon:", "SwapPss:")
	if !ok {
		return v.resident(dir)
	}
	if shared, _ := sumSizes(rollup, "Pss_Shmem:"); shared > 0 {
		size += max(shared-v.mappedScratch(dir), 0)
	}
	status, _ := v.read(dir + "/status")
	tables, _ := sumSizes(status, "VmPTE:")
	return size + tables, true
}

// sumSizes adds up the lines "name 123 kB", and reports whether there were any.
func sumSizes(content []byte, names ...string) (sum int64, found bool) {
	for line := range bytes.Lines(content) {
		for _, name := range names {
			if rest, ok := bytes.CutPrefix(line, []byte(name)); ok {
				sum += kilobytes(bytes.Trim(rest, " \tkB\n"))
				found = true
			}
		}
	}
	return sum, found
}

func kilobytes(number []byte) int64 {
	kB, _ := strconv.ParseInt(string(number), 10, 64)
	return kB << 10
}

// scratchUsage returns the memory that the files in /tmp hold, also those that are deleted but still open.
func (v view) scratchUsage() int64 {
	if !v.isolated() {
		return 0
	}
	scratch, err := unix.Openat(v.proc, scratchPath, unix.O_PATH|unix.O_CLOEXEC, 0) // whatever its mode is
	if err != nil {
		return 0
	}
	defer unix.Close(scratch)
	var fs unix.Statfs_t
	if unix.Fstatfs(scratch, &fs) != nil {
		return 0
	}
	files := max(int64(fs.Files-fs.Ffree)-1, 0) // less the directory itself
	return int64(fs.Blocks-fs.Bfree)*fs.Bsize + files*inodeSize
}

// mappedScratch returns a process's share of the pages that it has mapped from /tmp, which scratchUsage counts too.
func (v view) mappedScratch(dir string) int64 {
	var info unix.Stat_t
	if !v.isolated() || unix.Fstatat(v.proc, scratchPath, &info, 0) != nil {
		return 0
	}
	smaps, err := openFile(v.proc, dir+"/smaps")
	if err != nil {
		return 0
	}
	defer smaps.Close()
	return mappedFrom(smaps, fmt.Sprintf("%02x:%02x", unix.Major(info.Dev), unix.Minor(info.Dev)))
}

// mappedFrom reads smaps, where each mapping has a line "range modes offset device inode path", and then lines
// "Name: size kB".
func mappedFrom(smaps io.Reader, device string) int64 {
	var sum, share int64
	var onDevice bool
	for lines := bufio.NewScanner(smaps); lines.Scan(); {
		fields := bytes.Fields(lines.Bytes())
		switch {
		case len(fields) >= 5 && !bytes.HasSuffix(fields[0], []byte(":")):
			onDevice = string(fields[3]) == device
		case !onDevice || len(fields) != 3:
		case string(fields[0]) == "Pss:":
			share = kilobytes(fields[1])
		case string(fields[0]) == "Anonymous:": // private copies of the file's pages
			sum += max(share-kilobytes(fields[1]), 0)
		}
	}
	return sum
}
