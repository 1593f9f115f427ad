package host

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
)

const (
	// exitRetention is how long the reason of an instance's exit is kept for a controller that has not stopped the
	// instance, and maxExits how many are.
	exitRetention = 5 * time.Minute
	maxExits      = 4096
)

var (
	errDraining  = fmt.Errorf("%w: it is draining", errNoRoom)
	errDuplicate = errors.New("the worker has an instance with that ID already")
)

// table holds a worker's instances, and what the controller has yet to be told of them.
type table struct {
	// mu guards the fields below, and those of the follower. The locks of an instance and of its admission are taken
	// under it.
	mu   sync.Mutex
	byID map[string]*instance
	// exits are the instances that have ended by themselves, the oldest first. A report can be lost with its
	// connection, so each Hello repeats them.
	exits    []exit
	draining bool
	// follower is nil while no controller follows, which has been so since unfollowed.
	follower   *follower
	unfollowed time.Time
}

type exit struct {
	state wire.Instance
	at    time.Time
}

// follower is one request for the reports.
type follower struct {
	// wake is signalled when a report is due, and replaced is closed when another request has taken over.
	wake, replaced chan struct{}
	// changed holds the states for the next report, by ID.
	changed map[string]wire.Instance
}

func newTable() *table { return &table{byID: map[string]*instance{}, unfollowed: time.Now()} }

func (t *table) add(i *instance) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.draining:
		return errDraining
	case t.byID[i.id] != nil:
		return errDuplicate
	}
	t.byID[i.id] = i
	return nil
}

// find returns nil for an instance that is unknown or gone.
func (t *table) find(id string) *instance {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byID[id]
}

func (t *table) all() []*instance {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.byID))
}

func (t *table) count() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.byID)
}

// stateOf takes an unknown instance for one that is gone.
func (t *table) stateOf(id string) wire.Instance {
	t.mu.Lock()
	defer t.mu.Unlock()
	if i := t.byID[id]; i != nil {
		return i.state()
	}
	if at := slices.IndexFunc(t.exits, func(e exit) bool { return e.state.ID == id }); at >= 0 {
		return t.exits[at].state
	}
	return wire.Instance{ID: id, Closed: true, Gone: true}
}

// closed reports that an instance takes no more calls.
func (t *table) closed(i *instance) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byID[i.id] == i {
		t.reportLocked(i.state())
	}
}

// remove reports that an instance is gone.
func (t *table) remove(i *instance) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byID, i.id)
	state := i.state()
	state.Gone = true
	t.reportLocked(state)
	if state.ExitReason != nil {
		t.exits = append(t.exits, exit{state, time.Now()})
		t.pruneExitsLocked()
	}
}

func (t *table) pruneExitsLocked() {
	for len(t.exits) > maxExits || len(t.exits) > 0 && time.Since(t.exits[0].at) > exitRetention {
		t.exits = t.exits[1:]
	}
}

// forget drops the exit of an instance that the controller is done with.
func (t *table) forget(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.exits = slices.DeleteFunc(t.exits, func(e exit) bool { return e.state.ID == id })
}

func (t *table) reportLocked(state wire.Instance) {
	if t.follower != nil {
		t.follower.changed[state.ID] = state
		lifecycle.Notify(t.follower.wake)
	}
}

// drain refuses new instances from now on.
func (t *table) drain() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.draining = true
	if t.follower != nil {
		lifecycle.Notify(t.follower.wake)
	}
}

func (t *table) isDraining() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.draining
}

// follow replaces the follower, and returns the state of every instance. All later changes go to the new follower.
func (t *table) follow() (*follower, []wire.Instance) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.follower != nil {
		close(t.follower.replaced)
	}
	t.follower = &follower{
		wake: make(chan struct{}, 1), replaced: make(chan struct{}), changed: map[string]wire.Instance{},
	}
	t.pruneExitsLocked()
	states := make([]wire.Instance, 0, len(t.byID)+len(t.exits))
	for _, i := range t.byID {
		states = append(states, i.state())
	}
	for _, e := range t.exits {
		states = append(states, e.state)
	}
	return t.follower, states
}

// takeChanges returns what the follower has yet to report.
func (t *table) takeChanges(f *follower) []wire.Instance {
	t.mu.Lock()
	defer t.mu.Unlock()
	changed := slices.Collect(maps.Values(f.changed))
	clear(f.changed)
	return changed
}

func (t *table) unfollow(f *follower) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.follower == f {
		t.follower = nil
		t.unfollowed = time.Now()
	}
}

// unfollowedFor returns how long no controller has followed, or 0 if one does.
func (t *table) unfollowedFor() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.follower != nil {
		return 0
	}
	return time.Since(t.unfollowed)
}
