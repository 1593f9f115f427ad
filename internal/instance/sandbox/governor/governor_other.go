//go:build !linux

package governor

import (
	"errors"
	"sync"
	"syscall"
	"time"
)

// Governor can only pause programs on this system.
type Governor struct{}

// New returns a Governor.
func New() *Governor { return &Governor{} }

// NewInContainer returns a Governor.
func NewInContainer() *Governor { return New() }

// LimitGrowth has no effect.
func (*Governor) LimitGrowth(int64) error { return nil }

// Brake has no effect.
func (*Governor) Brake() {}

// LimitTasks has no effect.
func (*Governor) LimitTasks(int64) error { return nil }

// Missing names each protection that this machine does not offer.
func (*Governor) Missing() []string {
	return []string{"CPU is neither capped nor metered on this system"}
}

// Close has nothing to release.
func (*Governor) Close() {}

// Open returns the group for one program.
func (*Governor) Open(string, int64) (*Group, error) { return &Group{}, nil }

// Group is one process group.
type Group struct {
	mu      sync.Mutex
	leader  int
	paused  bool
	stopped bool
}

// JoinFiles is empty, as there are no cgroups.
func (*Group) JoinFiles() []string { return nil }

// Watch names the program, which leads a process group.
func (g *Group) Watch(_, program int, _ func()) error {
	if program <= 1 {
		return errors.New("there is no program to watch")
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.leader = program
	if g.paused {
		return g.signalLocked(syscall.SIGSTOP)
	}
	return nil
}

// Assign has no effect.
func (*Group) Assign(string) error { return nil }

// LimitCPU has no effect.
func (*Group) LimitCPU(int64) error { return nil }

// Pause stops the process group.
func (g *Group) Pause() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.paused || g.stopped {
		return nil
	}
	g.paused = true
	return g.signalLocked(syscall.SIGSTOP)
}

// Resume undoes Pause.
func (g *Group) Resume() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.paused {
		return nil
	}
	g.paused = false
	return g.signalLocked(syscall.SIGCONT)
}

func (g *Group) signalLocked(signal syscall.Signal) error {
	if g.leader == 0 {
		return nil
	}
	if err := syscall.Kill(-g.leader, signal); !errors.Is(err, syscall.ESRCH) {
		return err
	}
	return nil
}

// CPU is not measured.
func (*Group) CPU() time.Duration { return 0 }

// Memory is not measured.
func (*Group) Memory() int64 { return 0 }

// KilledForMemory is never so.
func (*Group) KilledForMemory() (killed, atOwnLimit bool) { return false, false }

// Stop resumes the process group for good.
func (g *Group) Stop() {
	g.mu.Lock()
	g.stopped = true
	g.mu.Unlock()
	_ = g.Resume() // it is about to be killed
}

// Close forgets the process group.
func (g *Group) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.leader = 0
}
