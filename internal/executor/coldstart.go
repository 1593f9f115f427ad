package executor

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/executor/capacity"
	"github.com/tenon-faas/tenon/internal/store/codecache"
)

// outdatedDelay gives a watch time to catch up, before a start that met a changed object is tried again.
const outdatedDelay = 50 * time.Millisecond

// coldStart makes one instance of a function: it takes a generic instance from a source, and loads the function.
type coldStart struct {
	function *function
	revision *revision
	spec     *spec
	// sources are tried in order.
	sources []source
	// replaces is the instance that serves until this start has succeeded, or nil.
	replaces *instance
	// interruptions is the revision's count of that name when this start began.
	interruptions int

	// settingsSize is the bytes of the function's variables and files, which are read before any source is asked.
	settingsSize int
	// instance is the generic instance, and source is where it came from.
	instance *instance
	source   source
	// cancel cuts the start short. evictedAt is set if the ledger did that, or the start has failed.
	cancel    context.CancelFunc
	evictedAt atomic.Pointer[time.Time]

	// The function's lock guards these. Each is set while the start counts in the revision's field of the same name.
	acquiring, reserved bool
	// leaveBurst is set once refills have been made to wait for the start. The function's lock guards it too.
	leaveBurst func()
}

// beginColdStartLocked starts one more of the function's own instances, in the background. c has its revision and
// its sources.
func (f *function) beginColdStartLocked(c *coldStart) {
	c.function, c.spec = f, f.spec
	c.interruptions = c.revision.interruptions
	c.acquiring = true
	c.revision.starting++
	c.revision.acquiring++
	if !c.spec.Template.inWorkers() {
		c.joinBurstLocked()
	}
	f.tenant.busy.Go(c.run)
}

// run makes the instance, and then admits it or records the failure.
func (c *coldStart) run() {
	f, r := c.function, c.revision
	began := time.Now()
	stale, err := c.prepare(r.ctx)
	outdated := errors.Is(err, codecache.ErrOutdated) || (isCheap(err) && stale.Err() != nil)
	interrupted := errors.Is(err, ErrInterrupted)
	switch {
	case outdated:
		time.Sleep(outdatedDelay)
	case interrupted: // the function's own load may be what brings its worker down
		lifecycle.Sleep(r.ctx, backoff(interruptedBackoff, c.interruptions))
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	r.starting--
	if c.acquiring {
		r.acquiring--
	}
	if err != nil && r.starting == 0 {
		r.delay = nil
	}
	// Starts that were cut short side by side count as one, and one that another start has overtaken as none.
	if interrupted && r.interruptions == c.interruptions {
		r.interruptions++
	}
	c.setReservedLocked(false)
	c.leaveBurstLocked()
	f.handOverLocked(r, err)
	switch {
	case err == nil:
		c.admitLocked(stale, began)
	case c.replaces != nil:
	case errors.Is(err, lease.ErrQuota):
		f.recordQuotaErrLocked(r, err)
	case r.ctx.Err() == nil && !outdated && !interrupted && !errors.Is(err, errAbandoned):
		f.recordFailedStartLocked(r, err)
	}
	if c.replaces != nil {
		f.endReplacementLocked(c.replaces, err)
	}
	f.reconcileLocked()
	if r.starting == 0 {
		f.clearQuotaErrLocked(r)
	}
}

// prepare leaves a loaded instance in c.instance, or fails and leaves no instance running. stale ends when a Secret
// or ConfigMap that the function uses has changed.
func (c *coldStart) prepare(ctx context.Context) (stale context.Context, err error) {
	watch, stopWatch := context.WithCancel(context.Background())
	stale, markStale := context.WithCancel(context.Background())
	err = c.load(ctx, watch, stopWatch, markStale)
	if err != nil {
		// From here on the ledger sees the start as Leaving, whether or not it was evicted.
		wasEvicted := c.evictedAt.Swap(new(time.Now())) != nil
		if wasEvicted {
			err = errAbandoned
		}
		stopWatch()
		if c.instance != nil {
			c.instance.Stop()
		}
	}
	for _, s := range c.sources {
		s.afterLoad()
	}
	return stale, err
}

// load reads the secrets and the code before it takes an instance, so that a missing Secret or a bad archive uses up
// no instance. The secrets are watched until watch ends, which load arranges for the end of the instance's life.
func (c *coldStart) load(ctx, watch context.Context, stopWatch, markStale func()) error {
	t := c.function.tenant
	timeout := c.spec.fn.Spec.WaitTimeout()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	c.cancel = cancel
	defer cancel()
	// The end of ctx must interrupt a read of the secrets, but not the watch of an instance that has loaded.
	detachWatch := context.AfterFunc(ctx, stopWatch)
	defer detachWatch()
	if err := t.awaitGuards(ctx); err != nil {
		return cheapError{err}
	}

	payload, err := newPayload(watch, t, c.spec, markStale)
	if err != nil {
		return cheapError{err}
	}
	c.settingsSize = payload.settingsSize()
	releaseCode := func() {}
	if c.spec.hasCode() {
		payload.Code, err = c.acquireCode(ctx)
		if err != nil {
			return fmt.Errorf("%s cannot be used: %w", c.spec.Code.Describe(), err)
		}
		releaseCode = sync.OnceFunc(func() { t.opts.Code.Release(payload.Code) })
	}
	if err := c.takeInstance(ctx); err != nil {
		releaseCode()
		return platformError{err}
	}
	if c.instance.driver.copiesCode() {
		defer releaseCode()
	}
	t.busy.Add(1)
	context.AfterFunc(c.instance.life, func() {
		defer t.busy.Done()
		stopWatch()
		releaseCode()
	})

	err = c.instance.Load(ctx, payload)
	detachWatch()
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("the function was still loading after its SpecializationTimeout of %s", timeout)
	}
	err = errors.Join(err, ctx.Err())
	if err != nil {
		return platformError{err}
	}
	return nil
}

func (c *coldStart) acquireCode(ctx context.Context) (*codecache.Entry, error) {
	t, s := c.function.tenant, c.spec
	if s.pkg == nil {
		return t.opts.Code.AcquireVersion(ctx, t.policy.Load().tenant, s.Code, s.version)
	}
	return t.opts.Code.Acquire(ctx, t.policy.Load().tenant, s.Code)
}

// takeInstance takes a generic instance from the first source that has one.
func (c *coldStart) takeInstance(ctx context.Context) error {
	for _, s := range c.sources {
		i, err := s.take(ctx, c)
		if err != nil {
			return err
		}
		if i != nil {
			c.setInstance(i, s)
			return nil
		}
	}
	return errAbandoned
}

func (c *coldStart) setInstance(i *instance, from source) {
	f := c.function
	f.mu.Lock()
	defer f.mu.Unlock()
	i.reservation.SetHolder(c, f)
	c.instance, c.source = i, from
	c.leaveBurstLocked()
	if c.acquiring { // the function may now begin another start
		c.acquiring = false
		c.revision.acquiring--
		f.clearQuotaErrLocked(c.revision)
		f.scaleUpLocked()
	}
}

// admitLocked records the cold start in the metrics, and puts its instance into service.
func (c *coldStart) admitLocked(stale context.Context, began time.Time) {
	f := c.function
	t := f.tenant
	c.instance.startedIn = time.Since(began)
	t.metrics.coldStarts.WithLabelValues(c.source.name()).Observe(c.instance.startedIn.Seconds())
	t.functionMetrics.Started(t.series, f.key.Function)
	c.instance.reservation.MarkLoaded()
	f.admitLocked(stale, c.revision, c.instance)
}

// delayed records what holds up the start. The start goes on, but calls are refused while no instance is ready.
func (c *coldStart) delayed(why *lease.Error) {
	f := c.function
	f.mu.Lock()
	defer f.mu.Unlock()
	c.revision.delay = why
	c.leaveBurstLocked()
	f.tenant.queueReport(f.key.Function)
	f.reconcileLocked()
}

// wanted is false once the revision is replaced, or the calls that this start was for have found other slots.
func (c *coldStart) wanted() bool {
	f := c.function
	f.mu.Lock()
	defer f.mu.Unlock()
	return c.revision == f.current && (c.replaces != nil || f.missingLocked() >= 0)
}

// need tells the ledger what it may evict for this start. Only one start of a revision has NeedFirst at a time.
func (c *coldStart) need() capacity.Need {
	if !c.wanted() {
		return capacity.NeedNone
	}
	r := c.revision
	c.function.mu.Lock()
	defer c.function.mu.Unlock()
	if !c.reserved && len(r.ready)+r.reserved == 0 && (r.first == nil || r.first == c) {
		r.first = c
		return capacity.NeedFirst
	}
	return capacity.NeedMore
}

// setReserved records whether the start has a reservation, or is about to get a spare's.
func (c *coldStart) setReserved(reserved bool) {
	c.function.mu.Lock()
	defer c.function.mu.Unlock()
	c.setReservedLocked(reserved)
}

func (c *coldStart) setReservedLocked(reserved bool) {
	r := c.revision
	if c.reserved {
		r.reserved--
	}
	c.reserved = reserved
	if reserved {
		r.reserved++
	}
	if r.first == c {
		r.first = nil
	}
}
