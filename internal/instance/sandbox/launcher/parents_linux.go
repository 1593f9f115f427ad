package launcher

import (
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	// The forks of one parent share its address layout and hash seed. So a parent is replaced after this many forks,
	// or at the first fork after this time.
	maxForks     = 1000
	maxParentAge = 10 * time.Minute
	// retryPeriod is how long the failure of a parent's start is remembered.
	retryPeriod = time.Minute
)

// parents holds a lineage for each program that has been asked to fork.
type parents struct {
	// mu guards byProgram.
	mu        sync.Mutex
	byProgram map[string]*lineage
}

func (p *parents) of(program Program, start func(Program) (*parent, error)) *lineage {
	key := fmt.Sprintf("%q %q", program.Argv, program.Env)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byProgram == nil {
		p.byProgram = map[string]*lineage{}
	}
	if p.byProgram[key] == nil {
		p.byProgram[key] = &lineage{start: func() (*parent, error) { return start(program) }}
	}
	return p.byProgram[key]
}

// lineage is the parents of one program, which follow each other.
type lineage struct {
	start func() (*parent, error)

	// mu guards the fields below. It is held while a parent starts that all must wait for.
	mu      sync.Mutex
	current *parent
	// uses counts the forks of current since the last try to replace it, which was at renewed.
	uses     int
	renewed  time.Time
	failure  error
	failedAt time.Time
}

// use returns the current parent, and starts one if there is none. A parent that is due to be replaced goes on until
// its successor is ready.
func (l *lineage) use() (*parent, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current == nil {
		if l.failure != nil && time.Since(l.failedAt) < retryPeriod {
			return nil, l.failure
		}
		l.current, l.failure = l.start()
		if l.failure != nil {
			l.failedAt = time.Now()
			return nil, l.failure
		}
		l.uses, l.renewed = 0, time.Now()
	}
	l.uses++
	if l.uses >= maxForks || time.Since(l.renewed) >= maxParentAge {
		l.uses, l.renewed = 0, time.Now()
		go l.renew()
	}
	return l.current, nil
}

// renew leaves no parent if the successor does not start, so that the next fork meets the error.
func (l *lineage) renew() {
	next, _ := l.start()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.replaceLocked(next)
}

// drop ends a parent that has failed, unless it has been replaced already.
func (l *lineage) drop(failed *parent) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current == failed {
		l.replaceLocked(nil)
	}
}

// replaceLocked lets the old parent serve the requests that it has been sent, and then exit.
func (l *lineage) replaceLocked(next *parent) {
	if l.current != nil {
		_ = l.current.requests.Close()
	}
	l.current = next
}

// prepare starts the parent of a program, unless there is one.
func (l *launcher) prepare(program Program) error {
	_, err := l.parents.of(program, l.startParent).use()
	return err
}

// fork asks a second parent if the first has ended.
func (l *launcher) fork(program Program, descriptors []int, calls []call) (fork process, err error) {
	lineage := l.parents.of(program, l.startParent)
	for range 2 {
		var p *parent
		if p, err = lineage.use(); err != nil {
			break
		}
		fork, err = p.fork(descriptors, calls)
		if _, ofSandbox := errors.AsType[*callError](err); err != nil && !ofSandbox {
			lineage.drop(p)
		}
		if !errors.Is(err, errParentGone) {
			break
		}
	}
	return fork, err
}
