package governor

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// maxMillicores is more than any machine has, and keeps the arithmetic on caps within range.
const maxMillicores = 10_000_000

// Group is the processes of one sandbox. All its methods may be called from any goroutine.
type Group struct {
	governor    *Governor
	id          uint64
	memoryLimit int64
	memory      atomic.Int64
	// paused changes under mu.
	paused atomic.Bool
	// checkDue is set from the request for a check until it begins.
	checkDue atomic.Bool
	moving   sync.WaitGroup

	// watchMu is held while processes are measured, which can take long. It is taken before mu.
	watchMu sync.Mutex
	watch   watch

	// mu is held only briefly, so that Resume is quick.
	mu sync.Mutex
	// processes is nil before Watch and after Close. It changes under both locks.
	processes *processes
	// place is nil after Close.
	place *place
	// former is the place that an Assign has not emptied yet, or nil.
	former     *place
	millicores int64
	// throttled is set while the group waits for CPU budget.
	throttled bool
	// brakes counts the calls of Brake that still hold the group.
	brakes int
	// halted is set while the processes are kept from running, because the group is paused, throttled or braked.
	halted bool
	// halts counts how often halted was set.
	halts   int
	stopped bool
	// cpu is the last reading of the meter, and formerCPU the part of it from cgroups that are gone.
	cpu, formerCPU time.Duration
}

// JoinFiles returns the files to which a new process with one thread writes "0", to join the group. That process must
// descend from this one. There are none without cgroups.
func (g *Group) JoinFiles() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.place == nil {
		return nil
	}
	return g.governor.tree.joinFiles(g.place.path)
}

func (g *Group) placesLocked() []*place {
	switch {
	case g.place == nil:
		return nil
	case g.former == nil:
		return []*place{g.place}
	}
	return []*place{g.place, g.former}
}

// Assign puts a standby's group under a tenant. If the processes have to move, they do so in the background.
func (g *Group) Assign(tenant string) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.stopped {
		return nil
	}
	switch g.governor.adopt(g.place.tenant, tenant) {
	case tenant:
		return nil
	case "":
	default:
		return errors.New("the sandbox belongs to another tenant")
	}
	to, err := g.governor.openPlace(tenant, g.memoryLimit)
	if err != nil {
		return err
	}
	tree := &g.governor.tree
	err = tree.limit(to.path, 0, g.millicores)
	if err == nil && g.halted && tree.freezer != nil {
		err = tree.freeze(to.path, true)
	}
	if err != nil {
		g.governor.closePlace(to)
		return err
	}
	from := g.place
	g.place, g.former = to, from
	g.moving.Go(func() { g.move(from, to) })
	return nil
}

// move keeps the former place if a process stays in it, which so remains capped, metered and paused.
func (g *Group) move(from, to *place) {
	tree := &g.governor.tree
	if !tree.move(from.path, to.path) {
		return
	}
	g.mu.Lock()
	if tree.meter != nil {
		used, _ := tree.usage(from.path) // at worst, a standby's start goes unbilled
		g.formerCPU += used
	}
	g.former = nil
	g.mu.Unlock()
	g.governor.closePlace(from)
}

// LimitCPU caps the group's use of CPU, in thousandths of a core. 0 is no cap, as at the start.
func (g *Group) LimitCPU(millicores int64) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.stopped {
		return nil
	}
	if g.governor.tree.scheduler == nil {
		defer g.checkSoon()
	}
	return g.limitLocked(min(max(millicores, 0), maxMillicores))
}

func (g *Group) limitLocked(millicores int64) error {
	for _, p := range g.placesLocked() {
		if err := g.governor.tree.limit(p.path, g.millicores, millicores); err != nil {
			return fmt.Errorf("cap the CPU: %w", err)
		}
	}
	g.millicores = millicores
	return nil
}

// Pause keeps the group's processes from running until Resume, and measures their memory.
func (g *Group) Pause() error {
	changed, err := g.setPaused(true)
	if changed {
		g.check(true)
	}
	return err
}

// Resume undoes Pause.
func (g *Group) Resume() error {
	_, err := g.setPaused(false)
	return err
}

func (g *Group) setPaused(paused bool) (changed bool, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.stopped {
		return false, nil
	}
	changed = g.paused.Swap(paused) != paused
	return changed, g.applyLocked()
}

// applyLocked halts or releases the processes, as the group's state demands.
func (g *Group) applyLocked() error {
	halt := !g.stopped && (g.paused.Load() || g.throttled || g.brakes > 0)
	if halt == g.halted {
		return nil
	}
	err := g.haltLocked(halt)
	// After a failure some processes may be halted, so the next release must not be skipped.
	g.halted = halt || err != nil
	if halt {
		g.halts++
	}
	return err
}

func (g *Group) haltLocked(halt bool) error {
	switch {
	case g.governor.tree.freezer != nil:
		var err error
		for _, p := range g.placesLocked() {
			err = errors.Join(err, g.governor.tree.freeze(p.path, halt))
		}
		return err
	case g.processes == nil:
		return nil
	case halt:
		return g.processes.signalAll(unix.SIGSTOP)
	}
	return g.processes.signalAll(unix.SIGCONT)
}

// Memory returns the bytes last measured: the group's own pages, its share of those of a parent that it was forked
// from, and its files in /tmp. It is 0 for a small sandbox in its first second or so.
func (g *Group) Memory() int64 { return g.memory.Load() }

// Stop is called before the sandbox is killed. It lifts the pause and the cap for good, so that the processes can end
// at once, and reads their clocks a last time.
func (g *Group) Stop() {
	g.mu.Lock()
	if !g.stopped {
		g.stopped = true
		g.paused.Store(false)
		// The processes can be killed even if these fail.
		_ = g.applyLocked()
		_ = g.limitLocked(0)
	}
	g.mu.Unlock()
	if g.governor.tree.meter == nil {
		g.watchMu.Lock()
		defer g.watchMu.Unlock()
		g.readCPU()
	}
}

// Close is called when the processes are gone. It takes the last reading of CPU, and releases all that the group holds.
func (g *Group) Close() {
	g.mu.Lock()
	g.stopped = true
	g.mu.Unlock()
	g.moving.Wait()

	g.watchMu.Lock()
	g.readCPU()
	g.mu.Lock()
	g.unwatchLocked()
	places := g.placesLocked()
	g.place, g.former = nil, nil
	g.mu.Unlock()
	g.watchMu.Unlock()

	for _, p := range places {
		g.governor.closePlace(p)
	}
	g.governor.forget(g)
}
