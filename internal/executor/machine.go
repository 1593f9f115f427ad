package executor

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/tenant/quota"

	"github.com/tenon-faas/tenon/internal/base/upstream"
	"github.com/tenon-faas/tenon/internal/executor/capacity"
)

// instance is an Instance, and what the executor knows of it.
type instance struct {
	Instance
	room *capacity.Room
	// One of these is set: conns for a Local instance, shared for a Shared one.
	conns  *upstream.Pool
	shared Shared
	// life ends when the instance takes no more calls.
	life context.Context
	// grace is its tenant's.
	grace context.Context
	// gone is closed once it has stopped, and given its room back.
	gone chan struct{}
	// standby is set if it is from the pools that tenants share.
	standby bool
	// drainTime is how long a Shared instance's calls may go on after that, for its owner.
	owner     atomic.Pointer[function]
	drainTime atomic.Int64

	// The rest belongs to the function that the instance is loaded with, under its lock.
	revision *revision
	// calls counts those that have no answer yet; open counts their bodies too.
	calls, open                   int
	admitted, lastUsed, retiredAt time.Time
	// startedIn is how long its cold start took, and is set before it is admitted.
	startedIn time.Duration
	// longestCall is the longest timeout that a call was given, or 0 before the first.
	longestCall time.Duration
	retired     bool
	// evicted is set if it is retired to make room for another.
	evicted bool
	// unhurried lets its sockets go on once it is retired.
	unhurried bool
	// probed is set while a Shared instance is asked whether it is idle. foundBusy is when it last was not.
	probed    bool
	foundBusy time.Time
}

// launch starts a generic instance in a room, which it releases if that fails. It
// gives up with ErrNoRoom if wanted is false once the tenant's turn has come.
func (t *tenantState) launch(ctx context.Context, room *capacity.Room, template Template, wanted func() bool, delayed func(*lease.Error)) (*instance, error) {
	release, err := t.starts.Take(ctx, t.tenant.Name)
	if err != nil {
		room.Release()
		return nil, lease.ErrNoRoom
	}
	defer release()
	var started Instance
	if err = lease.ErrNoRoom; wanted() {
		started, err = t.opts.Backend.Start(ctx, t.terms.Load().tenant, template, delayed)
	}
	if err != nil {
		room.Release()
		return nil, err
	}
	return t.track(room, started), nil
}

func (t *tenantState) awaitGuards(ctx context.Context) error {
	if err := t.tenant.Guards.Wait(ctx); err != nil {
		return fmt.Errorf("%w: %w", lease.ErrTenant, err)
	}
	return nil
}

// reserve waits for room, and makes it if it can.
func (t *tenantState) reserve(ctx context.Context, claim capacity.Claim) (*capacity.Room, error) {
	also := claim.HeldUp
	claim.HeldUp = func(s *quota.Shortage) {
		if t.opts.QuotaReached != nil {
			t.opts.QuotaReached(t.terms.Load().tenant, s.Quota, s.Limit, s.Used)
		}
		if also != nil {
			also(s)
		}
	}
	room, err := t.account.Take(ctx, claim)
	switch shortage, _ := errors.AsType[*quota.Shortage](err); {
	case err == nil:
		return room, nil
	case shortage == nil:
		return nil, lease.ErrNoRoom
	case shortage.Lasting():
		return nil, overQuota(shortage)
	}
	return nil, fmt.Errorf("%w: %w", lease.ErrQuota, err)
}

func overQuota(s *quota.Shortage) *lease.Error {
	return &lease.Error{
		Reason: "OverQuota", Public: "the pod is too large for the tenant's plan: " + s.Error(),
		Detail: "Ask for less memory or CPU, or move to a larger plan.",
	}
}

// track follows an instance until it is gone, and then releases its room.
func (t *tenantState) track(room *capacity.Room, started Instance) *instance {
	life, end := context.WithCancel(context.Background())
	i := &instance{Instance: started, room: room, life: life, grace: t.grace, gone: make(chan struct{})}
	if i.shared, _ = started.(Shared); i.shared == nil {
		i.conns = upstream.NewPool(started.(Local).Dial)
	}
	t.metrics.instances.Inc()
	t.busy.Go(func() {
		select {
		case <-i.Done():
			end()
			i.drain(t.life)
		case <-t.life.Done():
		}
		room.Stopping()
		if i.owner.Load() != nil && t.life.Err() == nil {
			i.shutDown()
		} else {
			i.Stop()
		}
		if i.conns != nil {
			i.conns.Close()
		}
		end()
		room.Release()
		t.metrics.instances.Dec()
		close(i.gone)
	})
	return i
}

func (i *instance) drain(ctx context.Context) {
	if i.shared != nil {
		ctx, cancel := context.WithTimeout(ctx, time.Duration(i.drainTime.Load()))
		defer cancel()
		if ending := i.shared.Drain(ctx); ending != nil && i.Ending() == nil {
			if f := i.owner.Load(); f != nil {
				f.crashed(i, ending)
			}
		}
	}
}
