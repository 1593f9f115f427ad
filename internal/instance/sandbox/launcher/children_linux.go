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

	// mu guards programs, which maps pids to the IDs of their Starts.
	mu       sync.Mutex
	programs map[int]uint64
}

func newChildren(exits Socket) *children {
	return &children{exits: exits, born: make(chan struct{}, 1), programs: map[int]uint64{}}
}

// add calls create, which makes a child. If id is not 0, the child's exit is reported under it, however soon it comes.
func (c *children) add(id uint64, create func() (process, error)) (process, error) {
	if id != 0 {
		c.mu.Lock()
		defer c.mu.Unlock()
	}
	child, err := create()
	if err != nil {
		return process{}, err
	}
	if id != 0 {
		c.programs[child.pid] = id
	}
	select {
	case c.born <- struct{}{}:
	default:
	}
	return child, nil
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
		if id := c.take(pid); id != 0 {
			exit, _ := json.Marshal(Exit{ID: id, Status: uint32(status)}) // plain data
			_ = c.exits.Send(exit)                                        // or the launcher is about to end
		}
	}
}

// take returns the ID of a program that has ended, or 0.
func (c *children) take(pid int) uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	id := c.programs[pid]
	delete(c.programs, pid)
	return id
}
