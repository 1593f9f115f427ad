package build

import (
	"context"
	"time"

	"github.com/tenon-faas/tenon/internal/base/fair"
)

const (
	// leastPatience is how long a step waits at most for an express slot, if its tenant has had no long step lately.
	leastPatience = 5 * time.Second
	// longStepMemory is for how long a tenant's last step counts against its next.
	longStepMemory = 10 * time.Second
)

// lane takes one tenant's steps of one kind through the shared slots, one at a time.
type lane struct {
	// turn is held by the step that waits for a slot, or has one. It guards the fields below.
	turn chan struct{}
	// lastLength is how long the last step ran, and lastEnded is when it stopped.
	lastLength time.Duration
	lastEnded  time.Time
}

func newLane() *lane { return &lane{turn: make(chan struct{}, 1)} }

// run is [fair.Preemptive.Run]. A tenant that sends one long step after another is
// not taken for a newcomer each time, or it would keep preempting the others.
func (l *lane) run(ctx context.Context, slots *fair.Preemptive, waiting func(), try func(context.Context) error) error {
	if len(l.turn) > 0 {
		waiting()
	}
	select {
	case l.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-l.turn }()
	patience := leastPatience
	if time.Since(l.lastEnded) < longStepMemory {
		patience = max(patience, l.lastLength)
	}
	return slots.Run(ctx, patience, waiting, func(ctx context.Context) error {
		began := time.Now()
		err := try(ctx)
		l.lastLength, l.lastEnded = time.Since(began), time.Now()
		return err
	})
}
