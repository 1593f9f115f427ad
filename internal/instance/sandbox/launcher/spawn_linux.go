package launcher

import (
	"fmt"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// process is a child of the launcher.
type process struct{ pid, pidfd int }

func (p process) discard() {
	_ = unix.PidfdSendSignal(p.pidfd, unix.SIGKILL, nil, 0) // or it has ended
	CloseAll(p.pidfd)
}

// failedCall is filled in by a new process. errno stays 0 if no call fails.
type failedCall struct{ index, errno uintptr }

// spawn makes a process, passes it descriptors, and returns once it has made the calls, the last of which is execve.
// namespaces are the flags of those that it gets anew. It must run on a thread of its own, whose signals it leaves
// blocked, since no handler of Go's may run in the new process.
func spawn(namespaces uintptr, descriptors []int, calls []call) (process, error) {
	var all unix.Sigset_t
	all.Val[0] = ^all.Val[0]
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &all, nil); err != nil {
		return process{}, err
	}
	// The passed descriptors move above all that they are, and all that they may become.
	memory := &callMemory{firstPassed: max(slices.Max(descriptors), maxDescriptors) + 1}
	defer runtime.KeepAlive(memory)
	calls = append(keepOnly(descriptors, memory.firstPassed), calls...)

	const flags = unix.CLONE_VM | unix.CLONE_VFORK | unix.CLONE_PIDFD | uintptr(unix.SIGCHLD)
	var pidfd int32
	var failure failedCall
	pid := cloneAndCall(namespaces|flags, &pidfd, memory.layOut(calls), &failure)
	if pid < 0 {
		return process{}, fmt.Errorf("make a process: %w", unix.Errno(-pid))
	}
	if failure.errno != 0 {
		CloseAll(int(pidfd))
		return process{}, &callError{calls[failure.index], unix.Errno(failure.errno)}
	}
	return process{pid: pid, pidfd: int(pidfd)}, nil
}

// keepOnly returns the calls that move descriptors to first and above, and close all others.
func keepOnly(descriptors []int, first int) []call {
	const purpose = "pass the descriptors"
	var calls []call
	for index, fd := range descriptors {
		calls = append(calls, newCall(purpose, unix.SYS_DUP3, fd, first+index, unix.O_CLOEXEC))
	}
	return append(calls,
		newCall(purpose, unix.SYS_CLOSE_RANGE, 0, first-1, 0),
		newCall(purpose, unix.SYS_CLOSE_RANGE, first+len(descriptors), ^uint32(0), 0))
}

// callMemory holds what the arguments of calls point to.
type callMemory struct {
	firstPassed int
	kept        []unsafe.Pointer
}

// registers are the number and the arguments of a call.
type registers [7]uintptr

func (m *callMemory) layOut(calls []call) []registers {
	all := make([]registers, len(calls))
	for i, c := range calls {
		all[i][0] = c.number
		for j, arg := range c.args {
			all[i][1+j] = m.word(arg)
		}
	}
	return all
}

func (m *callMemory) word(arg any) uintptr {
	switch arg := arg.(type) {
	case int:
		return uintptr(arg)
	case uint32:
		return uintptr(arg)
	case uint64:
		return uintptr(arg)
	case passed:
		return uintptr(m.firstPassed + arg.Index)
	case string:
		return m.keep(unsafe.Pointer(unsafe.StringData(arg + "\x00")))
	case block:
		words := make([]uintptr, len(arg))
		for i, part := range arg {
			words[i] = m.word(part)
		}
		return m.keep(unsafe.Pointer(unsafe.SliceData(words)))
	}
	panic(fmt.Sprintf("a call has an argument of type %T", arg))
}

func (m *callMemory) keep(pointer unsafe.Pointer) uintptr {
	m.kept = append(m.kept, pointer)
	return uintptr(pointer)
}
