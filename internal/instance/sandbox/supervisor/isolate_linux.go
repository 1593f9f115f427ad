package supervisor

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	maxOpenFiles = 4096
	// niceness lets Tenon and the watchdog run ahead of a busy function.
	niceness = 10
)

// isolate builds the sandbox. It runs in fresh namespaces, with capabilities over those alone. It first opens all that
// needs the parent's identity, and then gives that identity up.
func isolate(setup Setup) (network, error) {
	if os.Getpid() != 1 {
		return network{}, errors.New("the supervisor is not in a namespace of its own")
	}
	syscall.Umask(0o022)
	// Should the machine run out of memory after all, functions go first.
	if err := os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0); err != nil {
		return network{}, err
	}
	var net network
	var err error
	if setup.Network {
		if net, err = openNetwork(); err != nil {
			return network{}, fmt.Errorf("set up the network: %w", err)
		}
	}
	view, err := openView(setup)
	if err != nil {
		return network{}, err
	}
	if setup.DropRoot {
		err := errors.Join(
			syscall.Setgroups(nil),
			syscall.Setresgid(UserID, UserID, UserID),
			syscall.Setresuid(UserID, UserID, UserID),
		)
		if err != nil {
			return network{}, fmt.Errorf("give up root: %w", err)
		}
	}
	// The program shares the supervisor's user, and must not reach into it through /proc.
	err = errors.Join(unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0), unix.Sethostname([]byte(hostname)))
	if err != nil {
		return network{}, err
	}
	return net, view.enter(setup)
}

// spawnConfined calls spawn on a thread that has dropped its capabilities and installed the seccomp filter, both of
// which the child inherits. Then it sets the child's limits and starts the watchdog.
func spawnConfined(setup Setup, spawn func() (int, error), reaped <-chan struct{}, end func(Exit)) (int, error) {
	var pid int
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked: the thread ends with this goroutine
		err := confineThread(setup.Seccomp, niceness+setup.Nice)
		if err == nil {
			pid, err = spawn()
		}
		done <- err
	}()
	if err := <-done; err != nil {
		return 0, err
	}
	for resource, limit := range map[int]int64{
		unix.RLIMIT_NPROC:    setup.Limits.Processes,
		unix.RLIMIT_NOFILE:   maxOpenFiles,
		unix.RLIMIT_CORE:     0,
		unix.RLIMIT_MEMLOCK:  0,
		unix.RLIMIT_NICE:     0,
		unix.RLIMIT_RTPRIO:   0,
		unix.RLIMIT_MSGQUEUE: 0,
		// Only a backstop to the watchdog: this counts stacks and heaps that are never touched.
		unix.RLIMIT_DATA: 2*setup.Limits.Memory + 1<<30,
	} {
		if err := lowerLimit(pid, resource, uint64(limit)); err != nil {
			return 0, fmt.Errorf("set limit %d: %w", resource, err)
		}
	}
	return pid, startWatchdog(pid, setup.Limits.Memory, reaped, end)
}

func lowerLimit(pid, resource int, limit uint64) error {
	var current unix.Rlimit
	if err := unix.Prlimit(pid, resource, nil, &current); err != nil {
		return err
	}
	limit = min(limit, current.Max)
	return unix.Prlimit(pid, resource, &unix.Rlimit{Cur: limit, Max: limit}, nil)
}

func confineThread(filter []byte, nice int) error {
	for capability := uintptr(0); ; capability++ {
		err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0)
		if errors.Is(err, unix.EINVAL) { // past the last one
			break
		}
		if err != nil {
			return fmt.Errorf("drop capabilities: %w", err)
		}
	}
	var none [2]unix.CapUserData
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	// EACCES means that the priority is lower already.
	if err := unix.Setpriority(unix.PRIO_PROCESS, 0, nice); err != nil && !errors.Is(err, unix.EACCES) {
		return err
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	program := unix.SockFprog{
		Len: uint16(len(filter) / unix.SizeofSockFilter), Filter: (*unix.SockFilter)(unsafe.Pointer(&filter[0])),
	}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return fmt.Errorf("install the seccomp filter: %w", errno)
	}
	return nil
}
