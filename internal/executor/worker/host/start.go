package host

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
)

// loadTimeout is how long a generic instance waits for its load. The leader that started it may have died.
const loadTimeout = time.Minute

// start returns when a generic instance is up. If it fails, or ctx ends first, nothing is left of the instance.
func (h *Host) start(ctx context.Context, id string, request wire.Start) error {
	switch {
	case h.problem != nil:
		return fmt.Errorf("%w: %w", errNoRoom, h.problem)
	case request.Tenant.UID == "" || request.Name == "" || request.Memory <= 0:
		return badRequest{errors.New("a start needs a tenant, a name and a limit on memory")}
	}
	i := newInstance(id, request, h.opts.Log, h.instances.closed)
	if err := h.instances.add(i); err != nil {
		return err
	}
	wanted, cancel := i.whileWanted(ctx)
	defer cancel()
	if err := h.startSandbox(wanted, i, request); err != nil {
		err = i.explain(wanted, err)
		h.end(i)
		return err
	}
	if err := wanted.Err(); err != nil {
		i.kill(nil)
		return i.explain(wanted, err)
	}
	return nil
}

// startSandbox either fails, or arranges for end to be called when the sandbox is gone.
func (h *Host) startSandbox(ctx context.Context, i *instance, request wire.Start) error {
	releaseRoom, err := h.room.reserve(ctx, i)
	if err != nil {
		return err
	}
	i.hold(releaseRoom)
	releaseNetwork, err := h.network.hold(request.Tenant)
	if err != nil {
		return err
	}
	i.hold(releaseNetwork)
	i.hold(h.records.hold(request.Tenant))

	releaseSlot, err := h.startSlots.Take(ctx, string(i.tenant.UID))
	if err != nil {
		return err
	}
	local, err := h.backend.StartSandbox(ctx, i.tenant, executor.Sandbox{
		Language: h.opts.Language, Image: request.Image, Name: request.Name,
		Memory: request.Memory, CPU: request.CPU, Fresh: request.Fresh,
	})
	releaseSlot()
	if err != nil {
		return err
	}
	i.local = local
	i.idler = newIdler(i)
	i.hold(i.idler.ended)
	h.room.started(i, h.network.buffersOf(i.tenant))
	i.becomeGeneric(request.Record, h.loadTimeout)
	context.AfterFunc(i.wanted, local.Stop)
	local.AfterExit(func() { h.end(i) })
	return nil
}

// end cleans up after an instance that has no sandbox any more, or never got one.
func (h *Host) end(i *instance) {
	i.release()
	if i.currentPhase() == loaded { // a router knows of no other instance
		h.dismissals.Go(i.dismissRouters)
	}
	h.instances.remove(i)
	close(i.gone)
}

// becomeGeneric makes the instance wait for its load, for timeout at most.
func (i *instance) becomeGeneric(record string, timeout time.Duration) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.phase = generic
	i.record = record
	i.loadTimer = time.AfterFunc(timeout, func() {
		if i.currentPhase() == generic {
			i.kill(nil)
		}
	})
}

func (i *instance) stopLoadTimerLocked() {
	if i.loadTimer != nil {
		i.loadTimer.Stop()
		i.loadTimer = nil
	}
}

// explain returns the error for the controller of a start or load that has failed with err. ctx is that of the attempt.
func (i *instance) explain(ctx context.Context, err error) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	switch {
	case i.killReason != nil:
		return i.killReason
	case ctx.Err() != nil && !isFunctionsFault(err):
		return fmt.Errorf("%w: %w", executor.ErrInterrupted, err)
	}
	return err
}
