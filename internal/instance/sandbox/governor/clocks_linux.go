package governor

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// maxClocks bounds the alarms of one sandbox. One with more processes always counts as active.
const maxClocks = 64

// clockOf returns the id of a process's CPU clock, as clock_getcpuclockid(3) makes it.
func clockOf(pid int) int32 { return int32(^pid<<3 | 2) }

func readClock(pid int) (time.Duration, error) {
	var now unix.Timespec
	err := unix.ClockGettime(clockOf(pid), &now)
	return time.Duration(now.Nano()), err
}

// clocks is the CPU clocks of a sandbox's processes, with an alarm on each. While they stand still nothing in the
// sandbox changes, and no process is added.
type clocks struct {
	source *alarms
	id     uint64
	pids   []int
	alarms []alarm
	// names is the processes for which pids were looked up.
	names []string
	// complete is set if each process has a clock here, and sum was read before the last listing of the processes.
	complete bool
	sum      time.Duration
}

func newClocks(source *alarms, id uint64, program int) clocks {
	c := clocks{source: source, id: id}
	c.follow([]int{program})
	return c
}

func (c *clocks) follow(pids []int) {
	if len(pids) == 1 && len(c.alarms) == 1 && slices.Equal(pids, c.pids) {
		return
	}
	c.close()
	c.pids = pids
	for _, pid := range pids {
		// The sweep stands in for an alarm that cannot be had, as when the user's pending signals are used up.
		if alarm, err := c.source.create(clockOf(pid), c.id); err == nil {
			c.alarms = append(c.alarms, alarm)
		}
	}
}

func (c *clocks) read() (sum time.Duration, ok bool) {
	for _, pid := range c.pids {
		used, err := readClock(pid)
		if err != nil {
			return 0, false
		}
		sum += used
	}
	return sum, true
}

// moved reports whether any process may have run since the last update.
func (c *clocks) moved() bool {
	if !c.complete {
		return true
	}
	sum, ok := c.read()
	return !ok || sum != c.sum
}

// update reads the clocks, and returns the names of the processes.
func (c *clocks) update(v view) ([]string, error) {
	sum, ok := c.read()
	c.sum, c.complete = sum, false
	names, err := v.list()
	if err != nil {
		return nil, err
	}
	if ok && len(names) == len(c.pids) && (len(names) == 1 || slices.Equal(names, c.names)) {
		c.complete = true
	} else if len(names) > 1 && len(names) <= maxClocks {
		c.follow(v.hostPids(maxClocks))
	} else {
		c.follow([]int{v.program})
	}
	c.names = names
	return names, nil
}

func (c *clocks) setAlarms(cpu time.Duration) {
	for _, alarm := range c.alarms {
		alarm.set(cpu)
	}
}

func (c *clocks) close() {
	for _, alarm := range c.alarms {
		alarm.close()
	}
	c.alarms = nil
}
