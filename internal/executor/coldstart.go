package executor

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenon-faas/tenon/internal/call/lease"

	"github.com/tenon-faas/tenon/internal/store/codecache"
)

// coldStart makes one instance of a function.
type coldStart struct {
	function *function
	revision *revision
	spec     *spec
	// pool is nil for a container function.
	pool *pool

	// instance is set once one has been claimed or started.
	instance *instance
	from     string
	// placed is set while it has room, under the function's lock.
	placed bool
	// cancel ends it, and displacedAt is set if that was to make room.
	cancel      context.CancelFunc
	displacedAt atomic.Pointer[time.Time]
}

func (c *coldStart) run() {
	f, r, began := c.function, c.revision, time.Now()
	stale, err := c.prepare(r.ctx)
	if c.pool != nil {
		c.pool.refill()
	}
	outdated := errors.Is(err, codecache.ErrOutdated) || errors.Is(err, ErrInterrupted) || (errors.As(err, new(cheap)) && stale.Err() != nil)
	if outdated {
		time.Sleep(outdatedDelay)
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	if r.starting--; c.instance == nil {
		r.claiming--
	}
	if err != nil && r.starting == 0 {
		r.delay = nil
	}
	c.place(false)
	f.handOver(r, err)
	switch {
	case errors.Is(err, lease.ErrQuota):
		f.heldUp(r, err)
	case err == nil:
		c.admit(stale, began)
	case r.ctx.Err() == nil && !outdated && !errors.Is(err, lease.ErrNoRoom): // waiting calls have their own timeout
		f.tenant.metrics.coldStartErrors.Inc()
		f.tenant.named.Failed(f.tenant.series, f.name)
		f.startFailed(r, err)
	}
	if f.step(); r.starting == 0 {
		f.clearQuota(r)
	}
}

// prepare loads an instance, or leaves none. stale ends when the instance's secrets change.
func (c *coldStart) prepare(ctx context.Context) (stale context.Context, err error) {
	// held keeps the secrets watched for as long as the instance lives.
	held, release := context.WithCancel(context.Background())
	stale, changed := context.WithCancel(context.Background())
	if err = c.load(ctx, held, release, changed); err != nil {
		if c.displacedAt.Swap(new(time.Now())) != nil { // either way it is leaving
			err = lease.ErrNoRoom
		}
		release()
		if c.instance != nil {
			c.instance.Stop()
		}
	}
	return stale, err
}

// admit is called with the lock.
func (c *coldStart) admit(stale context.Context, began time.Time) {
	f, t := c.function, c.function.tenant
	c.instance.startedIn = time.Since(began)
	t.metrics.coldStarts.WithLabelValues(c.from).Observe(c.instance.startedIn.Seconds())
	t.named.Started(t.series, f.name)
	f.admit(stale, c.revision, c.instance)
}

// cheap marks a failure that trying again costs almost nothing.
type cheap struct{ error }

func (c cheap) Unwrap() error { return c.error }

// load reads what it can before it takes an instance, so that a missing Secret
// or a bad archive uses none up.
func (c *coldStart) load(ctx, held context.Context, release, changed func()) error {
	t, timeout := c.function.tenant, c.spec.fn.Spec.WaitTimeout()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	c.cancel = cancel
	defer cancel()
	keepHeld := context.AfterFunc(ctx, release)
	defer keepHeld()
	if err := t.awaitGuards(ctx); err != nil {
		return cheap{err}
	}

	payload, err := newPayload(held, t, c.spec, changed)
	if err != nil {
		return cheap{err}
	}
	releaseCode := func() {}
	if c.spec.pkg != nil {
		if payload.Code, err = t.opts.Code.Acquire(ctx, t.terms.Load().tenant, c.spec.Code); err != nil {
			return fmt.Errorf("the Package %q cannot be used: %w", c.spec.Code.Package, err)
		}
		releaseCode = sync.OnceFunc(func() { t.opts.Code.Release(payload.Code) })
	}
	if err := c.claim(ctx); err != nil {
		releaseCode()
		return err
	}
	if c.instance.shared != nil {
		defer releaseCode() // it has a copy of its own
	}
	t.busy.Add(1)
	context.AfterFunc(c.instance.life, func() {
		defer t.busy.Done()
		release()
		releaseCode()
	})

	err = c.instance.Load(ctx, payload)
	if keepHeld(); errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("the function was still loading after its SpecializationTimeout of %s", timeout)
	}
	return errors.Join(err, ctx.Err())
}

func (c *coldStart) claim(ctx context.Context) error {
	f := c.function
	if c.from == fromStandby {
		c.instance.room.Keep(c, f)
		return nil
	}
	var i *instance
	if c.pool != nil {
		c.locked(func() { c.place(true) })
		i = c.pool.claim(ctx, c.spec.Template, func() { c.bridge() }, c.delayed)
	}
	if c.from = fromPool; i == nil {
		var err error
		c.from = fromNew
		if i, err = c.start(ctx); err != nil {
			return err
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	i.room.Keep(c, f)
	c.instance = i
	c.revision.claiming--
	f.clearQuota(c.revision)
	f.scale()
	return nil
}

// delayed turns calls away while there is no other instance, and lets the start go on.
func (c *coldStart) delayed(why *lease.Error) {
	f := c.function
	f.mu.Lock()
	defer f.mu.Unlock()
	c.revision.delay = why
	f.tenant.queueReport(f.name, false)
	f.step()
}

// wanted is false once the calls that this start was for have found other room.
func (c *coldStart) wanted() bool {
	f, r := c.function, c.revision
	f.mu.Lock()
	defer f.mu.Unlock()
	return r == f.current && f.lacking() >= 0
}

// explain returns the error that waiting calls get.
func explain(err error) error {
	if known, ok := errors.AsType[*lease.Error](err); ok {
		return known
	}
	if errors.Is(err, lease.ErrTenant) {
		return err
	}
	return &lease.Error{Reason: "LoadFailed", Detail: err.Error()}
}
