package supervisor

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	kernelSigsetSize = 8
	sigevThreadID    = 4
)

// cpuAlarm is a timer on another process's CPU clock. It signals the thread that
// made it, so all its calls must be on that thread.
type cpuAlarm struct {
	timer   int32
	signals unix.Sigset_t
}

func newCPUAlarm(pid int) (*cpuAlarm, error) {
	a := &cpuAlarm{}
	a.signals.Val[0] = 1 << (unix.SIGALRM - 1)
	if err := unix.PthreadSigmask(unix.SIG_BLOCK, &a.signals, nil); err != nil {
		return nil, err
	}
	clock := ^pid<<3 | 2 // as clock_getcpuclockid(3) makes it
	event := struct {    // the kernel's sigevent
		_                      uintptr
		signal, notify, thread int32
		_                      [12]int32
	}{signal: int32(unix.SIGALRM), notify: sigevThreadID, thread: int32(unix.Gettid())}
	_, _, errno := unix.Syscall(unix.SYS_TIMER_CREATE,
		uintptr(clock), uintptr(unsafe.Pointer(&event)), uintptr(unsafe.Pointer(&a.timer)))
	if errno != 0 {
		return nil, errno
	}
	return a, nil
}

// wait returns once the process has used cpu, or wall has passed, or sooner.
func (a *cpuAlarm) wait(cpu, wall time.Duration) {
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(cpu.Nanoseconds())}
	timeout := unix.NsecToTimespec(wall.Nanoseconds())
	_, _, _ = unix.Syscall6(unix.SYS_TIMER_SETTIME, uintptr(a.timer), 0, uintptr(unsafe.Pointer(&spec)), 0, 0, 0)
	_, _, _ = unix.Syscall6(unix.SYS_RT_SIGTIMEDWAIT, uintptr(unsafe.Pointer(&a.signals)), 0,
		uintptr(unsafe.Pointer(&timeout)), kernelSigsetSize, 0, 0)
}
