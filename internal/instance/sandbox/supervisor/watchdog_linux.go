package supervisor

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// A program cannot grow its memory without using the CPU. So the watchdog measures the memory whenever the program has
// used enough CPU time to have reached the limit, and seldom otherwise, which makes an idle sandbox almost free. The
// CPU time of child processes does not count for that, so it measures often while there are any.
const (
	// fastestGrowth is in bytes for each nanosecond of CPU.
	fastestGrowth = 8
	minSlice      = 2 * time.Millisecond
	idlePeriod    = 500 * time.Millisecond
	childPeriod   = 20 * time.Millisecond
	// perChild lengthens the period for each process, which keeps the measuring to a small share of a core.
	perChild   = 200 * time.Microsecond
	vforkDelay = 5 * time.Millisecond
)

// startWatchdog watches until the program has been reaped.
func startWatchdog(pid int, limit int64, reaped <-chan struct{}, end func(Exit)) error {
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // the alarm comes to this thread
		alarm, err := newCPUAlarm(pid)
		started <- err
		if err != nil {
			return
		}
		for used, period := int64(0), childPeriod; ; {
			alarm.wait(max(time.Duration((limit-used)/fastestGrowth), minSlice), period)
			select {
			case <-reaped:
				return
			default:
			}
			dirs, err := processes()
			used = usage(dirs, limit)
			if err != nil || used > limit {
				end(Exit{Signal: unix.SIGKILL.String(), OutOfMemory: err == nil})
			}
			period = idlePeriod
			if len(dirs) > 1 {
				period = childPeriod + time.Duration(len(dirs))*perChild
			}
		}
	}()
	if err := <-started; err != nil {
		return fmt.Errorf("start the memory watchdog: %w", err)
	}
	return nil
}

// processes returns the /proc directory of each process but the supervisor.
func processes() ([]string, error) {
	names, err := list("/proc")
	var dirs []string
	for _, name := range names {
		if name[0] <= '9' && name != "1" {
			dirs = append(dirs, "/proc/"+name)
		}
	}
	return dirs, err
}

func list(dir string) ([]string, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Readdirnames(0)
}

// usage first adds up what is resident and what /tmp holds. That is cheap, but counts some pages twice:
// those that a fork shares, and those of mapped files. Only if that is over the limit does it count exactly.
func usage(dirs []string, limit int64) int64 {
	files := scratchUsage()
	rough := files + total(dirs, resident)
	if rough <= limit || len(dirs) == 1 && files == 0 {
		return rough
	}
	if len(dirs) > 1 {
		time.Sleep(vforkDelay) // a vfork shows its parent's whole memory, until it execs
	}
	return total(dirs, proportional) + scratchUsage()
}

func total(dirs []string, measure func(dir string) (int64, bool)) int64 {
	var sum int64
	for _, dir := range dirs {
		size, ok := measure(dir)
		if !ok { // the first thread has ended, but others may hold the memory
			tasks, _ := list(dir + "/task")
			for i := 0; i < len(tasks) && !ok; i++ {
				size, ok = measure(dir + "/task/" + tasks[i])
			}
		}
		sum += size
	}
	return sum
}

func resident(dir string) (int64, bool) {
	return readSizes(dir+"/status", "RssAnon:", "RssShmem:", "VmPTE:", "VmSwap:")
}

func proportional(dir string) (int64, bool) {
	size, ok := readSizes(dir+"/smaps_rollup", "Pss_Anon:", "Pss_Shmem:", "SwapPss:")
	if !ok {
		return resident(dir)
	}
	tables, _ := readSizes(dir+"/status", "VmPTE:")
	return size + tables - mappedScratch(dir), true
}

// readSizes adds up the lines "name 123 kB" of a file, and reports whether it had any.
func readSizes(path string, names ...string) (sum int64, found bool) {
	data, _ := os.ReadFile(path) // a process may end at any moment
	for line := range bytes.Lines(data) {
		for _, name := range names {
			if rest, ok := bytes.CutPrefix(line, []byte(name)); ok {
				sum, found = sum+kilobytes(bytes.Trim(rest, " \tkB\n")), true
			}
		}
	}
	return sum, found
}
