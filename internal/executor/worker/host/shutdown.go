package host

import (
	"context"
	"sync"
	"time"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/call/lease"
)

const (
	// orphanTimeout is how long a worker that has been told to stop waits for a controller. A new leader needs 15 s.
	orphanTimeout = 20 * time.Second
	// handOverPoll is how often such a worker looks whether its instances are gone.
	handOverPoll = 20 * time.Millisecond
	// recordsTimeout is how long it then waits for the controller to take the last records.
	recordsTimeout = 5 * time.Second
)

// shutDown ends every instance within Options.ShutdownGrace. They go on serving while the controller replaces them and
// stops them. The worker closes those that are left after three quarters of the time, or if no controller follows.
func (h *Host) shutDown() {
	began := time.Now()
	grace := h.opts.ShutdownGrace
	h.stopping.Store(true)
	h.instances.drain()
	h.opts.Log.Info("draining", "instances", h.instances.count())
	for h.instances.count() > 0 {
		waited := time.Since(began)
		if waited >= grace*3/4 || min(waited, h.instances.unfollowedFor()) >= h.orphanTimeout {
			h.opts.Log.Warn("closing the instances that the controller has not stopped",
				"instances", h.instances.count())
			break
		}
		time.Sleep(handOverPoll)
	}

	ctx, cancel := context.WithDeadline(context.Background(), began.Add(grace))
	defer cancel()
	var wg sync.WaitGroup
	for _, i := range h.instances.all() {
		wg.Go(func() { i.stopBy(ctx) })
	}
	wg.Wait()
	h.dismissals.Wait()
}

// stopBy lets the instance's calls and background work run until ctx ends, and returns when the instance is gone.
func (i *instance) stopBy(ctx context.Context) {
	if i.drain(ctx) == nil {
		i.stopGracefully()
	}
	if lifecycle.Await(ctx, i.gone) != nil {
		const why = "the function's worker was stopped before it had finished"
		i.kill(&lease.Error{Reason: "InstanceEnded", Public: why})
	}
	<-i.gone
}
