package build

import (
	"context"
	"time"

	"github.com/tenon-faas/tenon/internal/base/fair"
)

const (
	// minPreemptAfter is the longest that a step waits before it may preempt an express slot, if its
	// tenant has had no long step lately.
	minPreemptAfter = 5 * time.Second
	// longStepMemory is how long the length of a tenant's last step counts against its next step.
	longStepMemory = 10 * time.Second
)

// stepQueue runs one tenant's steps of one kind in the shared slots, one at a time.
type stepQueue struct {
	// lock is held by the step that has a slot or waits for one, and guards the fields below. It is a
	// channel so that a wait for it can be cancelled.
	lock chan struct{}
	// lastLength is how long the last step ran, and lastEnded is when it stopped.
	lastLength time.Duration
	lastEnded  time.Time
}

func newStepQueue() *stepQueue { return &stepQueue{lock: make(chan struct{}, 1)} }

// run is [fair.Preemptive.Run], after the tenant's earlier steps. A step may preempt another
// tenant's only after waiting as long as its own tenant's last step ran. Otherwise a tenant that
// sends one long step after another would keep preempting the others.
func (q *stepQueue) run(
	ctx context.Context, slots *fair.Preemptive, waiting func(), try func(context.Context) error,
) error {
	if len(q.lock) > 0 {
		waiting()
	}
	select {
	case q.lock <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-q.lock }()
	preemptAfter := minPreemptAfter
	if time.Since(q.lastEnded) < longStepMemory {
		preemptAfter = max(preemptAfter, q.lastLength)
	}
	return slots.Run(ctx, preemptAfter, waiting, func(ctx context.Context) error {
		began := time.Now()
		err := try(ctx)
		q.lastLength = time.Since(began)
		q.lastEnded = time.Now()
		return err
	})
}
