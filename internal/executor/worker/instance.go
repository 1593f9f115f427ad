package worker

import (
	"context"
	"time"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
)

// stopTimeout is how long Stop waits for the sandbox to be gone, beyond the time for its background work.
const stopTimeout = 20 * time.Second

// instance implements [executor.Sandboxed]. It has a goroutine only while a request about it is under way.
type instance struct {
	worker   *worker
	endpoint link.Endpoint
	// life ends when the instance is of no more use. exitReason is set before that.
	life       context.Context
	end        context.CancelFunc
	exitReason *lease.Error
	// exists ends when the sandbox is known to be gone, or the fleet stops.
	exists  context.Context
	setGone context.CancelFunc
	leaving chan struct{}
	// startedOn is the connection of the start, until the load is over.
	startedOn *client

	// Fleet.mu guards the rest.
	record record
	// starting is set while the instance counts in worker.starting.
	starting, loaded bool
	// orphan is set for an instance of an earlier leader, until it is adopted. retiring is set once it cannot be.
	orphan, retiring bool
	// closed is set once the instance is known to take no more calls.
	closed bool
	// crash is why it ended by itself, which may be after it was closed.
	crash *lease.Error
	// toldToLeave is set once leaving is closed.
	toldToLeave bool
	// terminated is set by Terminate. stopping and killing are set once a graceful stop or a kill is under way.
	terminated, stopping, killing bool
	// policy is the executor's, and sentPolicy the last that the worker has confirmed, or nil.
	policy        wire.Policy
	sentPolicy    *wire.Policy
	sendingPolicy bool
}

var _ executor.Sandboxed = (*instance)(nil)

// addLocked adds an instance to the worker, and to the counts of its tenant.
func (w *worker) addLocked(id string, r record) *instance {
	i := &instance{
		worker: w, endpoint: link.Endpoint{ID: id, Address: w.address, Key: w.key}, leaving: make(chan struct{}),
		record: r,
	}
	i.life, i.end = context.WithCancel(context.Background())
	i.exists, i.setGone = context.WithCancel(w.life)
	w.instances[id] = i
	w.held[r.TenantUID]++
	w.group.held[r.TenantUID]++
	byTenant := w.fleet.byTenant
	if byTenant[r.Tenant] == nil {
		byTenant[r.Tenant] = map[*instance]bool{}
	}
	byTenant[r.Tenant][i] = true
	return i
}

// forgetLocked removes an instance whose sandbox is gone or was never made, and wakes all that wait for it.
func (i *instance) forgetLocked() {
	w, r := i.worker, i.record
	if w.instances[i.endpoint.ID] != i {
		return
	}
	delete(w.instances, i.endpoint.ID)
	decrement(w.held, r.TenantUID)
	decrement(w.group.held, r.TenantUID)
	byTenant := w.fleet.byTenant
	delete(byTenant[r.Tenant], i)
	if len(byTenant[r.Tenant]) == 0 {
		delete(byTenant, r.Tenant)
	}
	i.closed = true
	i.finishLocked()
	i.setGone()
}

func decrement[K comparable](counts map[K]int, key K) {
	counts[key]--
	if counts[key] == 0 {
		delete(counts, key)
	}
}

func (i *instance) setStartingLocked(starting bool) {
	if i.starting {
		i.worker.starting--
	}
	i.starting = starting
	if starting {
		i.worker.starting++
	}
}

// finishLocked ends the instance's life, with the crash as the reason if there has been one.
func (i *instance) finishLocked() {
	i.setStartingLocked(false)
	if i.life.Err() == nil {
		i.exitReason = i.crash
		i.end()
	}
}

// failLocked ends the instance's life for a reason. Only the first reason counts.
func (i *instance) failLocked(reason *lease.Error) {
	if i.crash == nil {
		i.crash = reason
	}
	i.finishLocked()
}

// applyLocked takes what the worker has said of the instance.
func (i *instance) applyLocked(state wire.Instance) {
	if state.ExitReason != nil {
		i.failLocked(checkedReason(state.ExitReason))
	}
	if state.Closed {
		i.closed = true
		i.finishLocked()
	}
	if state.Gone && i.exists.Err() == nil {
		if state.ExitReason != nil && !i.stopping { // the worker keeps that reason until the instance is stopped
			go i.worker.release(i.endpoint.ID)
		}
		i.forgetLocked()
	}
}

// release lets the worker forget an instance that is gone. If this fails, the worker does so after a while.
func (w *worker) release(id string) { _ = w.ask(w.life, wire.StopInstance, id, wire.Stop{}, nil) }

func (i *instance) apply(state wire.Instance) {
	i.worker.fleet.mu.Lock()
	defer i.worker.fleet.mu.Unlock()
	i.applyLocked(state)
}

// askUntilAnswered repeats a request, also across connections, and reports whether it has succeeded. It gives up when
// the instance is gone, ctx ends or the fleet stops.
func (i *instance) askUntilAnswered(ctx context.Context, pattern string, in, out any) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(i.exists, cancel)()
	for pause := minPause; i.exists.Err() == nil; pause = min(2*pause, askTimeout) {
		c := i.worker.awaitClient(ctx)
		if c == nil {
			break
		}
		err := c.ask(ctx, pattern, i.endpoint.ID, in, out)
		if err == nil {
			return true
		}
		if !lifecycle.Sleep(ctx, pause) {
			break
		}
	}
	return false
}

func (i *instance) Endpoint() link.Endpoint { return i.endpoint }

func (i *instance) Specializes() bool { return false }

func (i *instance) Done() <-chan struct{} { return i.life.Done() }

func (i *instance) ExitReason() *lease.Error { return i.exitReason }

func (i *instance) Leaving() <-chan struct{} { return i.leaving }

func (i *instance) leaveLocked() {
	if !i.toldToLeave {
		i.toldToLeave = true
		close(i.leaving)
	}
}

// Check has nothing to do, since a worker that does not report is given up with all its instances.
func (i *instance) Check() {}

// Close goes on asking a worker that has been given up, until it answers or its container has ended, since a router
// may still reach it.
func (i *instance) Close() bool {
	f := i.worker.fleet
	for pause := time.Duration(0); !i.isClosed(); pause = maxPause {
		if !lifecycle.Sleep(f.life, pause) {
			return false
		}
		var state wire.Instance
		if i.askUntilAnswered(f.life, wire.CloseInstance, wire.Close{}, &state) {
			i.apply(state)
		}
	}
	return true
}

func (i *instance) isClosed() bool {
	i.worker.fleet.mu.Lock()
	defer i.worker.fleet.mu.Unlock()
	return i.closed
}

func (i *instance) CloseIfIdle(idle time.Duration) (closed bool, unused time.Duration) {
	var state wire.Instance
	if err := i.worker.ask(i.exists, wire.CloseInstance, i.endpoint.ID, wire.Close{Idle: idle}, &state); err == nil {
		i.apply(state)
	}
	return i.isClosed(), min(max(state.Unused, 0), idle)
}

func (i *instance) Drain(ctx context.Context) *lease.Error {
	ctx, release := i.worker.whileReachable(ctx)
	defer release()
	var state wire.Instance
	if i.askUntilAnswered(ctx, wire.DrainInstance, nil, &state) {
		i.apply(state)
	}
	i.worker.fleet.mu.Lock()
	defer i.worker.fleet.mu.Unlock()
	return i.crash
}

func (i *instance) Terminate() {
	i.worker.fleet.mu.Lock()
	defer i.worker.fleet.mu.Unlock()
	i.terminated = true
}

// Stop does not wait for a worker that has been given up. That worker gets the request if it answers again.
func (i *instance) Stop() {
	w := i.worker
	w.fleet.mu.Lock()
	i.stopLocked(i.terminated)
	timeout := stopTimeout + i.policy.CallTimeout
	w.fleet.mu.Unlock()
	ctx, release := w.whileReachable(i.exists)
	defer release()
	lifecycle.Sleep(ctx, timeout)
}

// stopLocked has the sandbox ended in the background. A kill overtakes a graceful stop.
func (i *instance) stopLocked(graceful bool) {
	i.finishLocked()
	if i.killing || (graceful && i.stopping) || i.exists.Err() != nil {
		return
	}
	i.stopping = true
	i.killing = !graceful
	go func() {
		if i.askUntilAnswered(context.Background(), wire.StopInstance, wire.Stop{Graceful: graceful}, nil) {
			i.apply(wire.Instance{Gone: true})
		}
	}()
}

func (i *instance) SetIdlePolicy(policy executor.IdlePolicy) {
	i.worker.fleet.mu.Lock()
	defer i.worker.fleet.mu.Unlock()
	i.policy = wire.Policy{
		PauseAfter: policy.PauseAfter, CallTimeout: policy.CallTimeout,
		Capped: policy.Capped, Denial: string(policy.Denial),
	}
	i.syncPolicyLocked()
}

// syncPolicyLocked sends the policy in the background if the worker has another. One is sent at a time, so that the
// last one holds.
func (i *instance) syncPolicyLocked() {
	if !i.loaded || i.sendingPolicy || (i.sentPolicy != nil && *i.sentPolicy == i.policy) {
		return
	}
	i.sendingPolicy = true
	policy := i.policy
	go func() {
		if !i.askUntilAnswered(context.Background(), wire.PutPolicy, policy, nil) {
			return
		}
		i.worker.fleet.mu.Lock()
		defer i.worker.fleet.mu.Unlock()
		i.sendingPolicy = false
		i.sentPolicy = &policy
		i.syncPolicyLocked()
	}()
}
