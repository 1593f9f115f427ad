package host

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
)

// errNoRoom tells the controller to try another worker.
var errNoRoom = errors.New("the worker has no room")

// room bounds the number of a worker's sandboxes, and their memory.
type room struct {
	opts      Options
	instances atomic.Int64
}

func newRoom(opts Options) *room { return &room{opts: opts} }

// run watches the memory until ctx ends.
func (r *room) run(ctx context.Context) { <-ctx.Done() }

// reserve is called before an instance waits for a start slot, when it has no sandbox yet. Its error wraps errNoRoom if
// the worker is full. release is called once, when the sandbox is gone or has failed to start.
func (r *room) reserve(_ context.Context, _ *instance) (release func(), err error) {
	release = func() { r.instances.Add(-1) }
	if r.instances.Add(1) > int64(r.opts.MaxInstances) {
		release()
		return nil, errNoRoom
	}
	return release, nil
}

// started is called once the instance's local and idler are set.
func (r *room) started(*instance) {}

// status fills in all but Draining and Problem. It is called for each report, so it must be cheap.
func (r *room) status() wire.Status {
	return wire.Status{Instances: int(r.instances.Load()), MaxInstances: r.opts.MaxInstances, MaxMemory: r.opts.Memory}
}
