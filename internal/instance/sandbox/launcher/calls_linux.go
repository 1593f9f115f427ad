package launcher

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// call is one system call of a new process. The way into a sandbox is a list of them, which is made here once, and
// carried out alike by a copy of the launcher and by a fork of a parent.
//
// An argument is an integer, a string, a passed descriptor, or a block.
type call struct {
	// purpose completes "cannot".
	purpose string
	number  uintptr
	args    []any
}

// block stands for a pointer to 64-bit words, one for each of its arguments. The machine is little-endian.
type block []any

// passed stands for one of the descriptors that the new process was given, by its index.
type passed struct {
	Index int `json:"passed"`
}

func newCall(purpose string, number uintptr, args ...any) call { return call{purpose, number, args} }

// MarshalJSON gives the form that parents read: the number, and then the arguments.
func (c call) MarshalJSON() ([]byte, error) { return json.Marshal(append([]any{c.number}, c.args...)) }

// callError is a call that has failed.
type callError struct {
	call
	errno unix.Errno
}

func (e *callError) Error() string { return fmt.Sprintf("cannot %s: %v", e.purpose, e.errno) }

// process is a child of the launcher.
type process struct{ pid, pidfd int }

// spawn describes a copy of the launcher that makes a list of calls, the last of which is execve.
type spawn struct {
	// id, if not 0, is the ID under which its exit is reported.
	id uint64
	// namespaces are the flags of those that it gets anew.
	namespaces  uintptr
	descriptors []int
	calls       []call
	// before, if set, runs in the launcher while the new process waits to make its calls.
	before func(process) error
}

// spawn returns once the new process has made its last call. It must run on a thread of its own.
func (l *launcher) spawn(s spawn) (process, error) {
	ours, theirs, err := SocketPair(unix.SOCK_STREAM)
	if err != nil {
		return process{}, err
	}
	defer ours.Close()
	descriptors := append(slices.Clip(s.descriptors), theirs)
	link := passed{len(s.descriptors)}
	// The passed descriptors move above all that they are, and all that they may become.
	memory := callMemory{firstPassed: max(slices.Max(descriptors), len(descriptors)) + 1}
	calls := keepOnly(descriptors, memory.firstPassed)
	if s.before != nil {
		calls = append(calls, newCall("wait for the launcher", unix.SYS_READ, link, block{0}, 1))
	}
	calls = append(calls, s.calls...)

	registers := memory.layOut(calls)
	child, err := l.children.add(s.id, func() (process, error) {
		return clone(s.namespaces, registers, memory.word(link))
	})
	runtime.KeepAlive(&memory)
	CloseAll(theirs)
	if err != nil {
		return process{}, fmt.Errorf("make a process: %w", err)
	}
	if s.before != nil {
		if err = s.before(child); err == nil {
			err = ours.Send([]byte{0})
		}
	}
	if err == nil {
		err = readFailure(ours, calls)
	}
	if err != nil {
		child.discard()
		return process{}, err
	}
	return child, nil
}

func (p process) discard() {
	_ = unix.PidfdSendSignal(p.pidfd, unix.SIGKILL, nil, 0) // or it has ended
	CloseAll(p.pidfd)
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

// readFailure returns nil if link is closed with nothing written, as by execve.
func readFailure(link io.Reader, calls []call) error {
	var failure [2]uint64
	err := binary.Read(link, binary.NativeEndian, &failure)
	switch {
	case errors.Is(err, io.EOF):
		return nil
	case err != nil:
		return err
	}
	return &callError{calls[failure[0]], unix.Errno(failure[1])}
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

// clone blocks every signal on the calling thread, since no handler of Go's may run in the copy.
func clone(namespaces uintptr, calls []registers, link uintptr) (process, error) {
	var all, usual unix.Sigset_t
	all.Val[0] = ^all.Val[0]
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &all, &usual); err != nil {
		return process{}, err
	}
	defer func() { _ = unix.PthreadSigmask(unix.SIG_SETMASK, &usual, nil) }()
	var pidfd int32
	pid, errno := cloneAndCall(namespaces|unix.CLONE_PIDFD|uintptr(unix.SIGCHLD), &pidfd, calls, link)
	if errno != 0 {
		return process{}, errno
	}
	return process{pid: int(pid), pidfd: int(pidfd)}, nil
}

// cloneAndCall returns only in the launcher. The copy has one thread and so no working Go runtime: it may not allocate,
// grow its stack or take a lock. If a call fails, the copy writes the call's index and error to link, and exits.
//
//go:nosplit
//go:norace
//go:noinline
func cloneAndCall(flags uintptr, pidfd *int32, calls []registers, link uintptr) (uintptr, unix.Errno) {
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, flags, 0, uintptr(unsafe.Pointer(pidfd)), 0, 0, 0)
	if errno != 0 || pid != 0 {
		return pid, errno
	}
	var failure [2]uint64
	for i := range calls {
		c := &calls[i]
		if _, _, errno = syscall.RawSyscall6(c[0], c[1], c[2], c[3], c[4], c[5], c[6]); errno != 0 {
			failure = [2]uint64{uint64(i), uint64(errno)}
			break
		}
	}
	_, _, _ = syscall.RawSyscall6(unix.SYS_WRITE, link, uintptr(unsafe.Pointer(&failure)), 16, 0, 0, 0)
	for {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 127, 0, 0, 0, 0, 0)
	}
}
