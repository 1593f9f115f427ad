package governor

import (
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The kernel's constants for timers and signals.
const (
	kernelSigsetSize = 8
	sigevThreadID    = 4
	siTimer          = -2
)

// alarms is one thread that takes the signals of timers on the CPU clocks of other processes.
type alarms struct {
	thread   int
	stopping atomic.Bool
	done     chan struct{}
}

// startAlarms calls ring with the id of each alarm that goes off.
func startAlarms(ring func(id uint64)) *alarms {
	a := &alarms{done: make(chan struct{})}
	started := make(chan struct{})
	go func() {
		defer close(a.done)
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		var signals, before unix.Sigset_t
		signals.Val[0] = 1 << (unix.SIGALRM - 1)
		_ = unix.PthreadSigmask(unix.SIG_BLOCK, &signals, &before) // only bad arguments fail
		defer func() { _ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil) }()
		a.thread = unix.Gettid()
		close(started)
		for !a.stopping.Load() {
			if id, ok := awaitAlarm(&signals); ok {
				ring(id)
			}
		}
	}()
	<-started
	return a
}

func awaitAlarm(signals *unix.Sigset_t) (id uint64, ok bool) {
	var info struct { // the kernel's siginfo for a timer, on 64-bit machines
		_, _, code, _ int32
		_, _          int32
		value         uint64
		_             [96]byte
	}
	_, _, errno := unix.Syscall6(unix.SYS_RT_SIGTIMEDWAIT,
		uintptr(unsafe.Pointer(signals)), uintptr(unsafe.Pointer(&info)), 0, kernelSigsetSize, 0, 0)
	return info.value, errno == 0 && info.code == siTimer
}

func (a *alarms) stop() {
	a.stopping.Store(true)
	_ = unix.Tgkill(unix.Getpid(), a.thread, unix.SIGALRM)
	<-a.done
}

// alarm is a timer on a CPU clock.
type alarm int32

func (a *alarms) create(clock int32, id uint64) (alarm, error) {
	event := struct { // the kernel's sigevent, on 64-bit machines
		value                  uint64
		signal, notify, thread int32
		_                      [11]int32
	}{value: id, signal: int32(unix.SIGALRM), notify: sigevThreadID, thread: int32(a.thread)}
	var timer alarm
	_, _, errno := unix.Syscall(unix.SYS_TIMER_CREATE,
		uintptr(clock), uintptr(unsafe.Pointer(&event)), uintptr(unsafe.Pointer(&timer)))
	if errno != 0 {
		return 0, errno
	}
	return timer, nil
}

// set makes the alarm go off once, at the kernel's first tick after the process has used cpu more.
func (a alarm) set(cpu time.Duration) {
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(cpu.Nanoseconds())}
	// It fails only if the process has ended.
	_, _, _ = unix.Syscall6(unix.SYS_TIMER_SETTIME, uintptr(a), 0, uintptr(unsafe.Pointer(&spec)), 0, 0, 0)
}

func (a alarm) close() { _, _, _ = unix.Syscall(unix.SYS_TIMER_DELETE, uintptr(a), 0, 0) }
