package governor

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// A program cannot grow its memory without using the CPU. So a group is checked whenever one of its processes has used
// enough CPU time to have reached the limit, and never while its clocks stand still. A new child process has no alarm
// yet, so a group with children is also checked by the wall clock while it is active.
const (
	// fastestGrowth is in bytes for each nanosecond of CPU.
	fastestGrowth = 8
	minSlice      = 2 * time.Millisecond
	// maxSlice bounds what a process can use unseen, where its own clock is the meter or pausing is the cap.
	maxSlice    = 50 * time.Millisecond
	childPeriod = 20 * time.Millisecond
	// perChild lengthens the period for each process, which keeps the measuring to a small share of a core.
	perChild = 200 * time.Microsecond
	// maxHaltedCPU is what a group may use in one halt before it is ended. Only signals can be defied, by a timer that
	// sends SIGCONT. It leaves room for a long system call to finish.
	maxHaltedCPU = 250 * time.Millisecond
)

// watch is what one check of a group leaves for the next. The group's watchMu guards it.
type watch struct {
	outOfMemory func()
	clocks      clocks
	meter       clockMeter
	gauge       memoryGauge
	// metered is set if the CPU time was read after the last update of clocks.
	metered bool
	// again starts the next check by the wall clock.
	again *time.Timer

	// cpu is the group's use at the last check.
	cpu    time.Duration
	budget budget
	// throttledUntil is zero while the group is not throttled.
	throttledUntil time.Time
	// haltedCPU is what the group has used during the halt with the number halt.
	haltedCPU time.Duration
	halt      int
}

// Watch starts to watch a sandbox whose mounts are in place, given the host's ids of its process 1 and its program. It
// is called again if the program is replaced. outOfMemory is called at most once, and should end the sandbox.
//
// If init is 0 there is no sandbox: the program leads a process group, and has no limit on memory.
func (g *Group) Watch(init, program int, outOfMemory func()) error {
	processes, err := findProcesses(init, program)
	if err != nil {
		return fmt.Errorf("watch the sandbox: %w", err)
	}
	g.watchMu.Lock()
	defer g.watchMu.Unlock()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.place == nil {
		return errors.New("watch the sandbox: its group is closed")
	}
	g.unwatchLocked()
	g.processes = processes
	g.watch.outOfMemory = outOfMemory
	g.watch.gauge = memoryGauge{started: time.Now()}
	g.watch.clocks = newClocks(g.governor.alarms, g.id, program)
	g.watch.clocks.setAlarms(g.slice(0))
	if g.halted {
		return g.haltLocked(true)
	}
	return nil
}

// unwatchLocked needs both locks.
func (g *Group) unwatchLocked() {
	if g.processes == nil {
		return
	}
	g.processes = nil
	g.watch.clocks.close()
	if g.watch.again != nil {
		g.watch.again.Stop()
	}
}

// checkSoon checks on a goroutine of its own, so that a sandbox that is slow to measure holds up no other.
func (g *Group) checkSoon() {
	if g.checkDue.CompareAndSwap(false, true) {
		go g.check(false)
	}
}

// checkIfActive costs an idle group one system call for each process, and never waits.
func (g *Group) checkIfActive() {
	if !g.watchMu.TryLock() {
		return
	}
	defer g.watchMu.Unlock()
	if g.needsCheck() {
		g.checkSoon()
	}
}

// needsCheck needs watchMu.
func (g *Group) needsCheck() bool {
	w := &g.watch
	return g.processes != nil && (!w.throttledUntil.IsZero() || w.gauge.overdue() || w.clocks.moved())
}

func (g *Group) checkAgainIn(wait time.Duration) {
	if g.watch.again != nil {
		g.watch.again.Reset(wait)
		return
	}
	g.watch.again = time.AfterFunc(wait, func() {
		g.watchMu.Lock()
		defer g.watchMu.Unlock()
		if g.needsCheck() {
			g.checkSoon()
		}
	})
}

// check measures the group, and enforces its limits.
func (g *Group) check(exact bool) {
	g.watchMu.Lock()
	if !exact {
		g.checkDue.Store(false)
	}
	var outOfMemory func()
	if g.processes != nil && g.measure(exact) {
		outOfMemory, g.watch.outOfMemory = g.watch.outOfMemory, nil
	}
	g.watchMu.Unlock()
	if outOfMemory != nil {
		outOfMemory()
	}
}

// measure sets up the next check, and reports whether the group is over its memory limit. It needs watchMu.
func (g *Group) measure(exact bool) (over bool) {
	w := &g.watch
	v, err := g.processes.open()
	if err != nil {
		return false // the next sweep tries again
	}
	defer v.close()
	w.metered = false
	names, err := w.clocks.update(v)
	if err != nil {
		return false
	}
	left, signalled := g.governCPU()

	limit := g.memoryLimit
	if !g.processes.isolated() {
		limit = 0
	}
	size, bound := w.gauge.read(v, names, limit, exact)
	if g.governor.estimates && limit > 0 {
		kernel := v.estimateKernel(names)
		size, bound = size+kernel, bound+kernel
	}
	g.memory.Store(g.withUncounted(size))

	if signalled {
		w.clocks.setAlarms(time.Nanosecond)
	} else {
		w.clocks.setAlarms(max(min(g.slice(bound), left), minSlice))
	}
	if !w.throttledUntil.IsZero() {
		g.checkAgainIn(time.Until(w.throttledUntil))
	} else if len(names) > 1 && !g.paused.Load() {
		g.checkAgainIn(childPeriod + time.Duration(len(names))*perChild)
	}
	return limit > 0 && bound > limit
}

// slice returns the CPU time that a process may use before the next check, given the memory in use.
func (g *Group) slice(memory int64) time.Duration {
	slice := maxSlice
	if g.memoryLimit > 0 && g.processes.isolated() {
		slice = max(time.Duration((g.memoryLimit-memory)/fastestGrowth), minSlice)
	}
	if tree := &g.governor.tree; tree.scheduler == nil || tree.meter == nil {
		return min(slice, maxSlice)
	}
	return slice
}

// governCPU does what the cgroups in use do not. It returns the CPU time that the group may use before it is
// throttled, and whether it is now halted by signals. It needs watchMu.
func (g *Group) governCPU() (left time.Duration, signalled bool) {
	tree, w := &g.governor.tree, &g.watch
	if tree.scheduler != nil && tree.freezer != nil {
		return unlimited, false
	}
	total := g.readCPU()
	used := total - w.cpu
	w.cpu = total

	g.mu.Lock()
	defer g.mu.Unlock()
	if g.stopped {
		w.throttledUntil = time.Time{}
		return unlimited, false
	}
	if g.halted && tree.freezer == nil {
		g.keepHaltedLocked(used)
	}
	left = unlimited
	if tree.scheduler == nil && g.processes.isolated() {
		left = g.throttleLocked(used)
	}
	return left, g.halted && tree.freezer == nil
}

// keepHaltedLocked stops processes that have woken themselves, and ends those that keep doing so.
func (g *Group) keepHaltedLocked(used time.Duration) {
	w := &g.watch
	if w.halt != g.halts { // what was used came before this halt
		w.halt, w.haltedCPU = g.halts, 0
	} else {
		w.haltedCPU += used
	}
	signal := unix.SIGSTOP
	if w.haltedCPU > maxHaltedCPU {
		signal = unix.SIGKILL
	}
	_ = g.processes.signalAll(signal) // whatever still runs causes another check
}

// throttleLocked charges the group's cap and its tenant's share, and halts the group while either is overdrawn.
func (g *Group) throttleLocked(used time.Duration) (left time.Duration) {
	w, now := &g.watch, time.Now()
	ownLeft, ownWait := w.budget.spend(used, g.millicores, now)
	sharedLeft, sharedWait := g.place.tenant.share.spend(used, now)
	if wait := max(ownWait, sharedWait); wait > 0 {
		w.throttledUntil = now.Add(wait)
	} else if !now.Before(w.throttledUntil) {
		w.throttledUntil = time.Time{}
	}
	g.throttled = !w.throttledUntil.IsZero()
	if g.applyLocked() != nil {
		w.throttledUntil = now.Add(capPeriod) // to try again
	}
	return min(ownLeft, sharedLeft)
}
