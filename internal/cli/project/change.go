package project

import (
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/tenon-faas/tenon/internal/base/apierror"
)

// parallelChanges is how many functions are changed at once. Each waits for its answer, so together they stay near
// the console's rate, and the client waits out what is over it.
const parallelChanges = 4

// The values of [Change.Action].
const (
	Create = "create"
	Update = "update"
	Delete = "delete"
)

// The values of [Change.Kind].
const (
	KindFunction = "function"
	// KindRoutes moves the routes of functions that take them from each other.
	KindRoutes   = "routes"
	KindStage    = "stage"
	KindSchedule = "schedule"
)

// The values of [Change.Outcome].
const (
	Planned = "planned"
	Done    = "done"
	Failed  = "failed"
	// Skipped is for a change that was not tried, since one that it depends on has failed, or the run was interrupted.
	Skipped = "skipped"
)

// Plan is what differs between a project and a tenant, and after Run what has become of that.
type Plan struct {
	// Changes are in the order in which they start.
	Changes []*Change `json:"changes"`
	// Unchanged are the functions of the file that need no change, nor do their stages and schedules.
	Unchanged []string `json:"unchanged"`
	// Notes say what differs and is left as it is, and why.
	Notes []string `json:"notes"`
}

// Change is one step of a plan.
type Change struct {
	Action string `json:"action"`
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	// Function is blank only for routes.
	Function string `json:"function"`
	// Line is where the project file asks for the change. It is 0 for a deletion.
	Line        int          `json:"line,omitempty"`
	Differences []Difference `json:"differences,omitempty"`

	Outcome  string `json:"outcome"`
	Revision int    `json:"revision,omitempty"`
	URL      string `json:"url,omitempty"`
	Warning  string `json:"warning,omitempty"`
	// Failure is Err as the console has sent it.
	Failure *apierror.Error `json:"failure,omitempty"`
	Err     error           `json:"-"`

	// needs are the changes that must be done first. A nil among them stands for one that was not needed.
	needs []*Change
	do    func(ctx context.Context, console Console) error
}

// Difference is one field of a change, for a person. A blank value is none, or the default.
type Difference struct {
	Field string `json:"field"`
	From  string `json:"from"`
	To    string `json:"to"`
}

func appendIfChanged(all []Difference, field, from, to string) []Difference {
	if from == to {
		return all
	}
	return append(all, Difference{field, from, to})
}

// Subject names what a change is about, as in "stage staging of api".
func (c *Change) Subject() string {
	switch c.Kind {
	case KindRoutes:
		return "routes of " + c.Name
	case KindFunction:
		return "function " + c.Name
	}
	return c.Kind + " " + c.Name + " of " + c.Function
}

// phase orders the changes: what is called comes before what calls it, and deletions come last, in the reverse order.
func (c *Change) phase() int {
	kinds := []string{KindFunction, KindRoutes, KindStage, KindSchedule}
	if c.Action == Delete {
		return 2*len(kinds) - slices.Index(kinds, c.Kind)
	}
	return slices.Index(kinds, c.Kind)
}

// Count returns how many changes match.
func (p *Plan) Count(matches func(*Change) bool) (count int) {
	for _, c := range p.Changes {
		if matches(c) {
			count++
		}
	}
	return count
}

// Run makes the changes, and sets the outcome of each. After a failure it goes on with all that does not depend on
// that, and deletes nothing. It calls report for each change that has ended, one at a time.
func (p *Plan) Run(ctx context.Context, console Console, report func(*Change)) {
	var mu sync.Mutex // serializes report
	for rest := p.Changes; len(rest) > 0; {
		byFunction := map[string][]*Change{}
		for phase := rest[0].phase(); len(rest) > 0 && rest[0].phase() == phase; rest = rest[1:] {
			byFunction[rest[0].Function] = append(byFunction[rest[0].Function], rest[0])
		}
		anyFailed := p.Count(func(c *Change) bool { return c.Outcome == Failed }) > 0
		var running errgroup.Group
		running.SetLimit(parallelChanges)
		for _, function := range sortedKeys(byFunction) {
			running.Go(func() error {
				for _, c := range byFunction[function] {
					c.run(ctx, console, anyFailed)
					mu.Lock()
					report(c)
					mu.Unlock()
				}
				return nil
			})
		}
		_ = running.Wait() // each change keeps its own error
	}
}

func (c *Change) run(ctx context.Context, console Console, anyFailed bool) {
	lacking := slices.ContainsFunc(c.needs, func(need *Change) bool { return need != nil && need.Outcome != Done })
	if lacking || ctx.Err() != nil || c.Action == Delete && anyFailed {
		c.Outcome = Skipped
		return
	}
	c.Outcome = Done
	c.Err = c.do(ctx, console)
	if c.Err == nil {
		return
	}
	if ctx.Err() != nil {
		c.Err = errors.New("it was interrupted, and may have taken effect; tenon apply --dry-run shows what is left")
	}
	c.Outcome = Failed
	if !errors.As(c.Err, &c.Failure) {
		c.Failure = &apierror.Error{Message: c.Err.Error()}
	}
}
