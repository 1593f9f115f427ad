package governor

import (
	"bytes"
	"strconv"
	"time"
)

// CPU returns the time that all the group's processes have used. It never falls, and stays valid after Close. For a
// group whose clocks stand still it reads no file.
func (g *Group) CPU() time.Duration {
	if !g.watchMu.TryLock() { // a check can take long
		return g.readCgroups()
	}
	defer g.watchMu.Unlock()
	if g.processes != nil && g.watch.metered && !g.watch.clocks.moved() {
		return g.raiseCPU(0)
	}
	return g.readCPU()
}

// readCPU needs watchMu.
func (g *Group) readCPU() time.Duration {
	g.watch.metered = true
	if g.governor.tree.meter == nil && g.processes != nil {
		return g.raiseCPU(g.watch.meter.read(g.processes))
	}
	return g.readCgroups()
}

// readCgroups returns the last reading if the cgroups have no meter.
func (g *Group) readCgroups() time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	if tree := &g.governor.tree; tree.meter != nil {
		sum := g.formerCPU
		for _, p := range g.placesLocked() {
			used, _ := tree.usage(p.path) // a later reading makes up for one that fails
			sum += used
		}
		g.cpu = max(g.cpu, sum)
	}
	return g.cpu
}

func (g *Group) raiseCPU(to time.Duration) time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.cpu = max(g.cpu, to)
	return g.cpu
}

// statTick is the unit of times in /proc, on every machine that Linux runs on but Alpha.
const statTick = 10 * time.Millisecond

// processID tells a process from a later one with the same pid.
type processID struct {
	name    string
	started int64
}

// times is the CPU time of one process, and that of the children it has waited for.
type times struct{ own, children time.Duration }

// clockMeter adds up a sandbox's CPU time without cgroups. It misses what a process uses after the last reading, if
// nobody in the sandbox waits for that process.
type clockMeter struct {
	total time.Duration
	last  map[processID]times
	// counted is the time of ended processes that is in total, and may yet show up again as their parents' children.
	counted time.Duration
}

func (m *clockMeter) read(p *processes) time.Duration {
	v, err := p.open()
	if err != nil {
		return m.total
	}
	defer v.close()
	names, err := v.list()
	if err != nil {
		return m.total
	}
	now := make(map[processID]times, len(names))
	for _, name := range names {
		stat, err := v.read(name + "/stat")
		if err != nil && !isGone(err) {
			return m.total
		}
		started, used, ok := parseStat(stat)
		if !ok {
			continue
		}
		if name == p.programName() {
			exact, _ := readClock(p.program) // 0 if it has just ended
			used.own = max(used.own, exact)
		}
		now[processID{name, started}] = used
	}
	m.add(now)
	return m.total
}

func (m *clockMeter) add(now map[processID]times) {
	var reaped time.Duration
	for id, before := range m.last {
		if _, alive := now[id]; !alive {
			m.counted += before.own + before.children
		}
	}
	for id, used := range now {
		before := m.last[id]
		used = times{max(used.own, before.own), max(used.children, before.children)}
		now[id] = used
		m.total += used.own - before.own
		reaped += used.children - before.children
	}
	again := min(reaped, m.counted)
	m.counted -= again
	m.total += reaped - again
	m.last = now
}

// parseStat reads /proc/<pid>/stat.
func parseStat(stat []byte) (started int64, used times, ok bool) {
	// These count from the field after the program's name, which may itself hold spaces and parentheses.
	const user, system, childUser, childSystem, start = 11, 12, 13, 14, 19
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= start {
		return 0, times{}, false
	}
	number := func(field int) int64 {
		n, _ := strconv.ParseUint(string(fields[field]), 10, 38) // the sum of two still fits a Duration
		return int64(n)
	}
	used.own = time.Duration(number(user)+number(system)) * statTick
	used.children = time.Duration(number(childUser)+number(childSystem)) * statTick
	return number(start), used, true
}
