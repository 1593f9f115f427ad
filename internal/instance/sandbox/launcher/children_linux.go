package launcher

import (
	"encoding/json"
	"errors"
	"sync"

	"golang.org/x/sys/unix"
)

// children reaps all of the launcher's child processes, and reports the exits of those that are programs.
type children struct {
	exits Socket
	// born wakes reap when there has been no child to wait for.
	born chan struct{}

	// mu guards the fields below.
	mu sync.Mutex
	// programs maps pids to the IDs of their Starts.
	programs map[int]uint64
	// starting has, for each Start under way, the statuses by pid of the unknown children that have ended meanwhile.
	starting map[uint64]map[int]unix.WaitStatus
}

func newChildren(exits Socket) *children {
	return &children{
		exits: exits, born: make(chan struct{}, 1),
		programs: map[int]uint64{}, starting: map[uint64]map[int]unix.WaitStatus{},
	}
}

// expect is called after a child has been made.
func (c *children) expect() {
	select {
	case c.born <- struct{}{}:
	default:
	}
}

// addProgram calls start, and has the program's exit reported under id, however soon it comes.
func (c *children) addProgram(id uint64, start func() (process, error)) (process, error) {
	c.mu.Lock()
	c.starting[id] = map[int]unix.WaitStatus{}
	c.mu.Unlock()
	program, err := start()
	c.expect()

	c.mu.Lock()
	status, ended := c.starting[id][program.pid]
	delete(c.starting, id)
	if err == nil && !ended {
		c.programs[program.pid] = id
	}
	c.mu.Unlock()
	if ended {
		c.report(id, status)
	}
	return program, err
}

// reap never returns.
func (c *children) reap() {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WALL, nil)
		if errors.Is(err, unix.ECHILD) {
			<-c.born
		}
		if err != nil {
			continue
		}
		if id, isProgram := c.record(pid, status); isProgram {
			c.report(id, status)
		}
	}
}

func (c *children) record(pid int, status unix.WaitStatus) (id uint64, isProgram bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if id, ok := c.programs[pid]; ok {
		delete(c.programs, pid)
		return id, true
	}
	for _, ended := range c.starting {
		ended[pid] = status
	}
	return 0, false
}

func (c *children) report(id uint64, status unix.WaitStatus) {
	exit, _ := json.Marshal(Exit{ID: id, Status: uint32(status)}) // plain data
	_ = c.exits.Send(exit)                                        // or the launcher is about to end
}
