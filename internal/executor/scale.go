package executor

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tenon-faas/tenon/internal/call/lease"
)

// After a failed start the next one waits, from firstBackoff doubling up to
// maxBackoff. A failure that cost no instance only ever waits cheapBackoff.
const (
	cheapBackoff = 250 * time.Millisecond
	firstBackoff = time.Second
	maxBackoff   = 30 * time.Second
	// outdatedDelay is the time for a watch to catch up.
	outdatedDelay = 50 * time.Millisecond
	// minReapDelay keeps an idle timeout of 0 from waking the reaper for every call.
	minReapDelay = 100 * time.Millisecond
)

// scale starts instances until they cover the calls in flight and waiting.
func (f *function) scale() {
	s := f.spec
	if f.closed || s.revision == "" || (f.current == nil && f.queue.Len()+len(f.demands)+f.least() == 0) || f.tenant.suspended.Load() {
		return
	}
	r := f.revision()
	// A few claims at a time: calls may finish on the instances there are, and other tenants get their turn.
	for f.lacking() > 0 && r.claiming < f.tenant.opts.MaxClaims {
		if r.failure != nil && time.Now().Before(r.retryAt) {
			f.reapBy(r.retryAt)
			return
		}
		if r.failure != nil && r.starting > 0 {
			return // one trial at a time
		}
		r.starting++
		r.claiming++
		start := &coldStart{function: f, revision: r, spec: s, pool: f.pool}
		f.tenant.busy.Go(start.run)
	}
}

// lacking returns how many more instances the current revision should start.
func (f *function) lacking() int {
	r := f.current
	want, have := f.want(), len(r.ready)+r.starting
	if b := f.bridge; b != nil {
		if b.serving() { // it is there to be replaced
			want, have = max(want, 1), have-1
		}
		want = min(want, max(f.spec.max-1, 1))
	}
	return want - have
}

// want returns how many instances the current revision should have.
func (f *function) want() int {
	s, demand := f.spec, f.queue.Len()
	for _, i := range f.current.ready {
		demand += i.calls
	}
	return min(max((demand+s.target-1)/s.target, f.wantShared(), f.least()), s.max)
}

// admit makes a loaded instance ready. stale ends when its secrets change. If they
// already have, it still serves the calls that waited, so constant change starves none.
func (f *function) admit(stale context.Context, r *revision, i *instance) {
	i.revision, i.admitted, i.lastUsed = r, time.Now(), time.Now()
	r.ready, f.changed = append(r.ready, i), true
	i.owner.Store(f)
	i.room.Keep(loaded{f, i}, f)
	i.drainTime.Store(int64(f.spec.drainTime()))
	if r != f.current {
		f.retire(i)
		return
	}
	if !i.standby {
		r.failedStarts = 0
	}
	if !i.standby && (r.failure != nil || r.delay != nil) {
		r.failure, r.retryAt, r.delay = nil, time.Time{}, nil
		f.tenant.queueReport(f.name, false)
	}
	context.AfterFunc(i.life, func() { f.ended(i) })
	context.AfterFunc(stale, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.retire(i)
		r.retryAt = time.Time{} // a start may have failed for want of that very object
		f.step()
	})
	f.reapBy(i.lastUsed.Add(f.idleTime(i)))
}

// backoff returns the wait after a failure that follows so many others.
func backoff(earlier int) time.Duration { return min(firstBackoff<<min(earlier, 10), maxBackoff) }

// startFailed holds off the next start.
func (f *function) startFailed(r *revision, err error) {
	isCheap := errors.As(err, new(cheap))
	delay := cheapBackoff
	if !isCheap {
		delay = backoff(r.failedStarts)
		r.failedStarts++
	}
	r.failure, r.retryAt = explain(err), time.Now().Add(delay)
	f.tenant.queueReport(f.name, isCheap)
}

// ended replaces an instance that has gone by itself.
func (f *function) ended(i *instance) {
	ending := i.Ending()
	if ending != nil {
		f.crashed(i, ending)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	defer f.step()
	f.retire(i)
	r := i.revision
	called := i.longestCall > 0 || !f.lastDemand.Before(i.admitted) || len(f.demands) > 0
	if called || time.Since(i.admitted) > maxBackoff {
		r.earlyExits = 0
	}
	if ending != nil && !called { // no call caused it, so a new instance would likely end too
		r.failure, r.retryAt = ending, time.Now().Add(backoff(r.earlyExits))
		r.earlyExits++
		f.tenant.queueReport(f.name, false)
	}
}

// crashed tells all who should know. It is called without the lock.
func (f *function) crashed(i *instance, ending *lease.Error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.tenant.metrics.crashes.Inc()
	f.tenant.opts.Cluster.Warn(f.spec.fn, ending.Reason, ending.Error())
	if i.shared != nil {
		f.tenant.opts.Routers.Ended(f.uid, i.shared.Endpoint().ID, ending)
	}
}

// retire takes i out of service. It is shut down when its calls are over; a socket,
// which has no timeout, gets as long as a call would.
func (f *function) retire(i *instance) {
	if i.retired {
		return
	}
	i.retired, i.retiredAt, f.changed = true, time.Now(), true
	f.tenant.named.Retired(f.tenant.series, f.name, i.lastUsed.Sub(i.admitted))
	i.revision.ready = slices.DeleteFunc(i.revision.ready, func(other *instance) bool { return other == i })
	switch {
	case i.shared != nil:
		f.fence(i)
	case i.open == 0:
		f.shutDownIdle(i)
	case !f.spec.OnceOnly && !i.unhurried:
		timer := time.AfterFunc(i.longestCall+time.Second, i.shutDown)
		context.AfterFunc(i.life, func() { timer.Stop() })
	}
}

// reapBy makes sure that reap runs no later than due.
func (f *function) reapBy(due time.Time) {
	if f.timer != nil && !due.Before(f.due) {
		return
	}
	if f.timer != nil {
		f.timer.Stop()
	}
	f.due = due
	f.timer = time.AfterFunc(max(time.Until(due), minReapDelay), func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.reap(time.Now())
	})
}

// reap retires the instances that are idle too long or over the maximum, last
// first. It leaves a timer only if there is something to come back for.
func (f *function) reap(now time.Time) {
	if f.timer != nil {
		f.timer.Stop()
		f.timer = nil
	}
	f.doze(now)
	if r := f.current; r != nil {
		// staying leaves out those that are being asked whether they are idle.
		staying, needed := 0, max(f.retained(), f.want())
		for _, i := range r.ready {
			if !i.probed {
				staying++
			}
		}
		for _, i := range slices.Backward(slices.Clone(r.ready)) {
			switch expiry := i.lastUsed.Add(f.idleTime(i)); {
			case i.probed:
				continue
			case staying > f.spec.max:
				f.retire(i)
			case i.open > 0, staying <= needed:
				continue
			case expiry.After(now):
				f.reapBy(expiry)
				continue
			case i.shared != nil:
				f.probe(i, f.idleTime(i))
			default:
				f.retire(i)
			}
			staying--
		}
	}
	f.step()
}
