package executor

import (
	"context"
	"errors"
	"time"

	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/tenant/quota"

	"github.com/tenon-faas/tenon/internal/executor/capacity"
)

// A start that a quota of the cluster refuses is tried again every refusedPeriod. The
// cluster's count lags, so an instance goes to make room only every makeRoomPeriod.
const refusedPeriod, makeRoomPeriod = 250 * time.Millisecond, 1500 * time.Millisecond

// start returns an instance that is not from the pool.
func (c *coldStart) start(ctx context.Context) (*instance, error) {
	// moved is when it was first refused, or last had room made.
	var moved time.Time
	for {
		i, err := c.try(ctx)
		if _, own := errors.AsType[*quota.Shortage](err); own || !errors.Is(err, lease.ErrQuota) {
			return i, err
		}
		switch waited := time.Since(moved); {
		case moved.IsZero(), waited >= makeRoomPeriod && c.function.tenant.account.MakeRoom():
			moved = time.Now()
		case waited >= capacity.Patience:
			return nil, err
		}
		c.locked(func() { c.place(false) })
		select {
		case <-ctx.Done():
			return nil, lease.ErrNoRoom
		case <-time.After(refusedPeriod):
		}
	}
}

func (c *coldStart) try(ctx context.Context) (*instance, error) {
	t := c.function.tenant
	if c.locked(func() { c.place(false) }); ctx.Err() != nil || !c.wanted() {
		return nil, lease.ErrNoRoom
	}
	room, err := t.reserve(ctx, capacity.Claim{Use: c.spec.Template.Use, Need: c.need})
	if err != nil {
		return nil, err
	}
	room.Keep(c, c.function)
	c.locked(func() { c.place(true) })
	if b := c.bridge(); b != nil {
		b.giveHeadStart(ctx)
	}
	return t.launch(ctx, room, c.spec.Template, c.wanted, c.delayed)
}

func (c *coldStart) locked(change func()) {
	c.function.mu.Lock()
	defer c.function.mu.Unlock()
	change()
}

// place records whether the start has room. It is called with the lock.
func (c *coldStart) place(placed bool) {
	r := c.revision
	if c.placed {
		r.placed--
	}
	if c.placed = placed; placed {
		r.placed++
	}
	if r.first == c {
		r.first = nil
	}
}

func (c *coldStart) need() capacity.Need {
	if !c.wanted() {
		return capacity.None
	}
	need, r := capacity.More, c.revision
	c.locked(func() {
		if !c.placed && len(r.ready)+r.placed == 0 && (r.first == nil || r.first == c) {
			need, r.first = capacity.First, c
		}
	})
	return need
}

// heldUp takes an ErrQuota. Calls go on waiting only if there is an instance to wait for.
func (f *function) heldUp(r *revision, err error) {
	if r != f.current {
		return
	}
	if r.quota == nil {
		f.tenant.opts.Cluster.Warn(f.spec.fn, "QuotaReached", "No further instance can start, since "+err.Error())
	}
	if r.quota, f.changed = err, true; len(r.ready)+r.placed == 0 {
		f.refuse(err)
	}
}

func (f *function) clearQuota(r *revision) {
	if r.quota != nil {
		r.quota, f.changed = nil, true
		f.showRouters()
	}
}
