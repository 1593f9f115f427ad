package supervisor

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Memory cannot grow without using the CPU. So the watchdog looks each time the
// program has used a slice of it, and seldom otherwise: an idle sandbox is free.
// The slice does not count child processes, so it looks often while there are any.
const (
	cpuSlice    = 5 * time.Millisecond
	idlePeriod  = 500 * time.Millisecond
	childPeriod = 20 * time.Millisecond
)

func startWatchdog(pid int, limit int64, end func(Exit)) error {
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // the alarms come to this thread
		var alarms unix.Sigset_t
		alarms.Val[0] = 1 << (unix.SIGALRM - 1)
		err := errors.Join(unix.PthreadSigmask(unix.SIG_BLOCK, &alarms, nil), alarmOnCPU(pid))
		started <- err
		for period := childPeriod; err == nil; {
			timeout := unix.NsecToTimespec(period.Nanoseconds())
			_, _, _ = unix.Syscall6(unix.SYS_RT_SIGTIMEDWAIT, uintptr(unsafe.Pointer(&alarms)), 0, uintptr(unsafe.Pointer(&timeout)), kernelSigsetSize, 0, 0)
			dirs, err := processes()
			if err != nil || exceeds(dirs, limit) {
				end(Exit{Signal: unix.SIGKILL.String(), OutOfMemory: err == nil})
			}
			if period = idlePeriod; len(dirs) > 1 {
				period = childPeriod
			}
		}
	}()
	if err := <-started; err != nil {
		return fmt.Errorf("start the memory watchdog: %w", err)
	}
	return nil
}

const (
	kernelSigsetSize = 8
	sigevThreadID    = 4
)

// alarmOnCPU has SIGALRM sent to this thread for each cpuSlice that a process uses.
func alarmOnCPU(pid int) error {
	clock := ^pid<<3 | 2 // as clock_getcpuclockid(3) makes it
	event := struct {    // the kernel's sigevent
		_                      uintptr
		signal, notify, thread int32
		_                      [12]int32
	}{signal: int32(unix.SIGALRM), notify: sigevThreadID, thread: int32(unix.Gettid())}
	var timer int32
	if _, _, errno := unix.Syscall(unix.SYS_TIMER_CREATE, uintptr(clock), uintptr(unsafe.Pointer(&event)), uintptr(unsafe.Pointer(&timer))); errno != 0 {
		return errno
	}
	slice := unix.NsecToTimespec(cpuSlice.Nanoseconds())
	spec := unix.ItimerSpec{Interval: slice, Value: slice}
	if _, _, errno := unix.Syscall6(unix.SYS_TIMER_SETTIME, uintptr(timer), 0, uintptr(unsafe.Pointer(&spec)), 0, 0, 0); errno != 0 {
		return errno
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

// exceeds first adds up what is resident, which is cheap but counts the pages
// that a fork shares twice. Only if that is too much does it count exactly.
func exceeds(dirs []string, limit int64) bool {
	if total(dirs, resident) <= limit {
		return false
	}
	if len(dirs) == 1 {
		return true
	}
	time.Sleep(cpuSlice) // a vfork shows its parent's whole memory, until it execs
	return total(dirs, proportional) > limit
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
	return size + tables, true
}

// readSizes adds up the lines "name 123 kB" of a file, and reports whether it had any.
func readSizes(path string, names ...string) (sum int64, found bool) {
	data, _ := os.ReadFile(path) // a process may end at any moment
	for line := range bytes.Lines(data) {
		for _, name := range names {
			if rest, ok := bytes.CutPrefix(line, []byte(name)); ok {
				kB, _ := strconv.ParseInt(string(bytes.Trim(rest, " \tkB\n")), 10, 64)
				sum, found = sum+kB<<10, true
			}
		}
	}
	return sum, found
}
