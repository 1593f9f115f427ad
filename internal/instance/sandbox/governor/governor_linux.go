package governor

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// sweepPeriod is how often the clocks of running sandboxes are read. That finds what no alarm does: a first child
	// process, and work in bursts too short for the kernel's tick to see.
	sweepPeriod = 500 * time.Millisecond
	// pausedSweeps is the count of sweeps for each one that also reads the clocks of paused sandboxes.
	pausedSweeps = 8
)

// Governor governs all sandboxes of a process.
type Governor struct {
	tree    tree
	missing []string
	alarms  *alarms
	lastID  atomic.Uint64
	closing chan struct{}
	// estimates is set if a sandbox's memory includes an estimate of the kernel's.
	estimates bool

	sweeping  sync.WaitGroup
	closeOnce sync.Once

	// totalMu guards totalLimit, which is the kernel's limit on the memory of all sandboxes, or 0.
	totalMu    sync.Mutex
	totalLimit int64

	mu      sync.Mutex
	groups  map[uint64]*Group
	tenants map[string]*tenant
}

// New finds out what works on this machine, by trying it. Call it before starting other processes: on cgroups v2 it
// changes nothing in a cgroup that this process shares.
func New() *Governor { return open(false) }

// NewInContainer is New for the first process of a container, whose memory limit the sandboxes must never reach. It
// also uses the memory controller.
func NewInContainer() *Governor {
	g := open(true)
	if g.tree.limiter == nil {
		g.estimates = true
		g.missing = append(g.missing, "no cgroups for memory: what the kernel holds for a sandbox is only "+
			"estimated, and only measuring keeps sandboxes from filling the container. See docs/operator/sandbox.md")
	}
	return g
}

func open(withMemory bool) *Governor {
	var cgroups tree
	err := cgroups.open(withMemory)
	g := newGovernor(cgroups)
	if err != nil {
		const note = "no cgroups for CPU (%v): caps and fairness work by pausing, which is coarser. " +
			"See docs/operator/cpu.md"
		g.missing = []string{fmt.Sprintf(note, err)}
	}
	return g
}

func newGovernor(tree tree) *Governor {
	g := &Governor{
		tree:    tree,
		closing: make(chan struct{}),
		groups:  map[uint64]*Group{},
		tenants: map[string]*tenant{},
	}
	g.alarms = startAlarms(g.ring)
	g.sweeping.Go(g.sweep)
	return g
}

// Missing names what this machine does not offer. On Linux that is at most a note, as the fallback takes over.
func (g *Governor) Missing() []string { return g.missing }

// Close closes the groups that are left, and removes all cgroups.
func (g *Governor) Close() {
	g.closeOnce.Do(func() {
		close(g.closing)
		for _, group := range g.allGroups() {
			group.Close()
		}
		g.sweeping.Wait()
		g.alarms.stop()
		g.tree.close()
	})
}

// Open returns the group for a new sandbox, which may hold memory bytes. The tenant is "" for a standby sandbox.
func (g *Governor) Open(tenant string, memory int64) (*Group, error) {
	select {
	case <-g.closing:
		return nil, errors.New("the governor is closed")
	default:
	}
	place, err := g.openPlace(tenant, memory)
	if err != nil {
		return nil, err
	}
	group := &Group{governor: g, id: g.lastID.Add(1), memoryLimit: memory, place: place}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.groups[group.id] = group
	return group, nil
}

func (g *Governor) newName() string {
	// A kubelet's cAdvisor ignores a cgroup with this suffix. It would otherwise poll each, and export its metrics.
	const unmonitored = ".mount"
	return strconv.FormatUint(g.lastID.Add(1), 10) + unmonitored
}

func (g *Governor) forget(group *Group) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.groups, group.id)
}

func (g *Governor) allGroups() []*Group {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.AppendSeq(make([]*Group, 0, len(g.groups)), maps.Values(g.groups))
}

// ring is called when a process of a group has used the CPU time that its alarm was set to.
func (g *Governor) ring(id uint64) {
	g.mu.Lock()
	group := g.groups[id]
	g.mu.Unlock()
	if group != nil {
		group.checkSoon()
	}
}

func (g *Governor) sweep() {
	ticker := time.NewTicker(sweepPeriod)
	defer ticker.Stop()
	balancer := newBalancer()
	for round := 0; ; round++ {
		select {
		case <-g.closing:
			return
		case <-ticker.C:
		}
		withPaused := round%pausedSweeps == 0
		for _, group := range g.allGroups() {
			if withPaused || !group.paused.Load() {
				group.checkIfActive()
			}
		}
		if g.tree.scheduler == nil {
			balancer.balance(g.allTenants())
		}
	}
}
