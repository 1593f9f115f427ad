package executor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/executor/capacity"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

const (
	// refusedPeriod is the time between two tries of a start that a quota of the cluster refuses.
	refusedPeriod = 250 * time.Millisecond
	// refusedEvictionPeriod is the time between two evictions for such a start. It is longer, because the cluster's
	// count of what is in use lags.
	refusedEvictionPeriod = 1500 * time.Millisecond
)

// source is where a cold start can get a generic instance: a workerSource, a *pool, a standbySource or a
// freshSource.
type source interface {
	// name is the value of the label instance_from in the metric of cold starts.
	name() string
	// take returns an instance that has a reservation and is tracked. It returns neither an instance nor an error if
	// the source has nothing for c, which then tries its next source. The caller holds no lock.
	take(ctx context.Context, c *coldStart) (*instance, error)
	// afterLoad is called on each of a cold start's sources when its load is over, whether or not that succeeded.
	afterLoad()
}

// sourcesLocked returns the sources of the function's own instances, the fastest first. The last never declines.
func (f *function) sourcesLocked() []source {
	switch {
	case f.spec.Template.inWorkers(): // and so has no pool
		return []source{workerSource{}, freshSource{}}
	case f.pool == nil:
		return []source{freshSource{}}
	}
	return []source{f.pool, freshSource{}}
}

// freshSource has the backend start a new instance.
type freshSource struct{}

func (freshSource) name() string { return "new" }

func (freshSource) afterLoad() {}

// take keeps trying while a quota of the cluster refuses the instance, and meanwhile evicts the tenant's idle
// instances. It gives up when nothing has been left to evict for [capacity.QuotaTimeout].
func (s freshSource) take(ctx context.Context, c *coldStart) (*instance, error) {
	// lastProgress is the time of the first refusal, or of the last eviction.
	var lastProgress time.Time
	for {
		i, err := s.try(ctx, c)
		_, ofPlan := errors.AsType[*quota.Shortage](err)
		if ofPlan || !errors.Is(err, lease.ErrQuota) {
			return i, err
		}
		waited := time.Since(lastProgress)
		if lastProgress.IsZero() || (waited >= refusedEvictionPeriod && c.function.tenant.account.EvictIdle()) {
			lastProgress = time.Now()
		} else if waited >= capacity.QuotaTimeout {
			return nil, err
		}
		c.setReserved(false)
		select {
		case <-ctx.Done():
			return nil, errAbandoned
		case <-time.After(refusedPeriod):
		}
	}
}

func (freshSource) try(ctx context.Context, c *coldStart) (*instance, error) {
	f := c.function
	reservation, err := c.reserve(ctx)
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	c.joinBurstLocked()
	f.mu.Unlock()
	if b := c.startBridge(); b != nil {
		b.awaitHeadStart(ctx)
	}
	return f.tenant.startInstance(ctx, reservation, c.spec.Template, c.wanted, c.delayed)
}

// reserve returns a reservation for a new instance, which the start then holds. A replacement takes only capacity that
// is free.
func (c *coldStart) reserve(ctx context.Context) (reservation *capacity.Reservation, err error) {
	t := c.function.tenant
	c.setReserved(false)
	if ctx.Err() != nil || !c.wanted() {
		return nil, errAbandoned
	}
	if c.replaces == nil {
		reservation, err = t.reserve(ctx, capacity.Request{Use: c.spec.Template.Use, Need: c.need})
	} else {
		reservation, err = t.account.TryReserve(c.spec.Template.Use), errNoRoom
	}
	if reservation == nil {
		return nil, err
	}
	reservation.SetHolder(c, c.function)
	c.setReserved(true)
	return reservation, nil
}

// reserve waits for a reservation in the ledger, and turns the ledger's errors into those of a start.
func (t *tenantState) reserve(ctx context.Context, request capacity.Request) (*capacity.Reservation, error) {
	onShortage := request.OnShortage
	request.OnShortage = func(s *quota.Shortage) {
		if t.opts.QuotaReached != nil {
			t.opts.QuotaReached(t.policy.Load().tenant, s.Quota, s.Limit, s.Used)
		}
		if onShortage != nil {
			onShortage(s)
		}
	}
	reservation, err := t.account.Reserve(ctx, request)
	shortage, _ := errors.AsType[*quota.Shortage](err)
	switch {
	case err == nil:
		return reservation, nil
	case shortage == nil:
		return nil, errAbandoned
	case shortage.Permanent():
		return nil, overQuota(shortage)
	}
	return nil, fmt.Errorf("%w: %w", lease.ErrQuota, err)
}

// startInstance waits for one of the MaxStarts slots and has the backend start a generic instance, unless wanted is
// false by then. If no instance starts, it releases the reservation.
func (t *tenantState) startInstance(
	ctx context.Context, reservation *capacity.Reservation, template Template,
	wanted func() bool, delayed func(*lease.Error),
) (*instance, error) {
	releaseSlot, err := t.startSlots.Take(ctx, t.name)
	if err != nil {
		reservation.Release()
		return nil, errAbandoned
	}
	defer releaseSlot()
	defer t.noteBurst()
	if !wanted() {
		reservation.Release()
		return nil, errAbandoned
	}
	started, err := t.opts.Backend.Start(ctx, t.policy.Load().tenant, template, delayed)
	if err != nil {
		reservation.Release()
		return nil, err
	}
	return t.track(reservation, started), nil
}
