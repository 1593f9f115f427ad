package standby

import (
	"context"
	"errors"
	"slices"
	"time"
)

const (
	// refillDelay keeps a new instance from competing with the call that took the last one.
	refillDelay = 100 * time.Millisecond
	// After a failure the next start waits, from firstBackoff doubling up to maxBackoff.
	// After maxFailures in a row it waits for a Take, so that an idle installation stops asking for pods.
	firstBackoff, maxBackoff = time.Second, 30 * time.Second
	maxFailures              = 8
	// startTimeout ends a start that hangs for no known reason.
	startTimeout = 10 * time.Minute
)

var errEnded = errors.New("it ended soon after its start")

// pool keeps the instances of one kind. The lock of Pools guards it.
type pool struct {
	*Pools
	kind   Kind
	series *series
	// awake is set once a function could use the pool, and until its kind is no longer on offer.
	awake  bool
	demand demand
	// size is what the pool should have, as its metric last showed.
	size int
	// ready and starting are in the order of their start.
	ready, starting []*member
	// proven is set while the last start has succeeded. Until then, instances start one at a time.
	proven bool
	// failures counts the failures in a row. No start begins before startAt.
	failures int
	startAt  time.Time
	timer    *time.Timer
}

// member is an instance, from its start until it leaves the pool.
type member struct {
	// leave cancels the start or, after the start, has the instance stopped unless it is taken.
	leave    context.CancelFunc
	instance Instance
	taken    bool
}

// reconcileLocked moves the pool towards the size that it should have now. It leaves a timer only if there is
// something to come back for.
func (p *pool) reconcileLocked() {
	now := time.Now()
	size, next := p.demand.size(now, p.opts.Bounds)
	if !p.awake {
		size, next = 0, time.Time{}
	}
	p.series.target.Add(float64(size - p.size))
	p.size = size
	for len(p.ready)+len(p.starting) > size {
		if len(p.starting) > 0 {
			p.removeLocked(p.starting[len(p.starting)-1])
		} else {
			p.removeLocked(p.ready[0])
		}
	}
	for len(p.ready)+len(p.starting) < size && p.mayStartLocked() {
		if now.Before(p.startAt) {
			next = p.startAt
			break
		}
		p.addLocked()
	}
	if p.timer != nil {
		p.timer.Stop()
	}
	if !next.IsZero() {
		p.timer = time.AfterFunc(next.Sub(now), func() { p.withLock(p.reconcileLocked) })
	}
}

func (p *pool) mayStartLocked() bool {
	return p.failures < maxFailures && (len(p.starting) == 0 || (p.proven && len(p.starting) < p.opts.Parallel))
}

func (p *pool) withLock(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

// refillLocked puts off the next start by refillDelay. It does not put off a start a second time, because a steady
// stream of requests would then prevent every start.
func (p *pool) refillLocked() {
	if now := time.Now(); now.Sub(p.startAt) >= refillDelay {
		p.startAt = now.Add(refillDelay)
	}
	p.reconcileLocked()
}

func (p *pool) closeLocked() {
	p.awake = false
	p.reconcileLocked()
}

// takeLocked hands out the oldest ready instance.
func (p *pool) takeLocked() Instance {
	m := p.ready[0]
	m.taken = true
	p.failures = 0
	p.removeLocked(m)
	return m.instance
}

// removeLocked takes m out of the pool, and reports whether it was still there.
func (p *pool) removeLocked(m *member) bool {
	m.leave()
	if at := slices.Index(p.ready, m); at >= 0 {
		p.ready = slices.Delete(p.ready, at, at+1)
		p.series.ready.Dec()
		return true
	}
	at := slices.Index(p.starting, m)
	if at >= 0 {
		p.starting = slices.Delete(p.starting, at, at+1)
	}
	return at >= 0
}

func (p *pool) addLocked() {
	ctx, leave := context.WithCancel(context.Background())
	m := &member{leave: leave}
	p.starting = append(p.starting, m)
	p.busy.Go(func() { p.runMember(ctx, m) })
}

// runMember starts an instance, and watches it until it leaves the pool.
func (p *pool) runMember(ctx context.Context, m *member) {
	instance, err := p.start(ctx)
	if err != nil {
		p.withLock(func() { p.replaceLocked(m, err) })
		return
	}
	p.withLock(func() { p.admitLocked(m, instance) })
	readyAt := time.Now()
	select {
	case <-ctx.Done():
	case <-instance.Done():
	}
	if time.Since(readyAt) < maxBackoff {
		err = errEnded
	}
	p.withLock(func() { p.replaceLocked(m, err) })
	if !m.taken { // taken cannot change once m has left the pool
		instance.Stop()
	}
}

// start has no timeout once the start is known to be delayed, as when the image cannot be pulled or no node has
// capacity. A new start would fare no better.
func (p *pool) start(ctx context.Context) (Instance, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	limit := time.AfterFunc(startTimeout, cancel)
	defer limit.Stop()
	return p.kind.Start(ctx, func(why error) {
		limit.Stop()
		p.opts.Log.Warn("a standby instance is held up", "runtime", p.kind.Runtime, "cause", why)
	})
}

func (p *pool) admitLocked(m *member, instance Instance) {
	if at := slices.Index(p.starting, m); at >= 0 {
		m.instance = instance
		p.proven = true
		p.starting = slices.Delete(p.starting, at, at+1)
		p.ready = append(p.ready, m)
		p.series.ready.Inc()
		p.reconcileLocked()
	}
}

// replaceLocked replaces a member that has failed or exited, unless it has left the pool already. err is nil for an
// instance that had run for a while.
func (p *pool) replaceLocked(m *member, err error) {
	if !p.removeLocked(m) {
		return
	}
	if err == nil {
		p.failures = 0
	} else {
		p.series.failures.Inc()
		p.opts.Log.Warn("a standby instance failed", "runtime", p.kind.Runtime, "error", err)
		if now := time.Now(); now.Add(refillDelay).After(p.startAt) { // starts that fail together count once
			p.proven = false
			p.startAt = now.Add(min(firstBackoff<<p.failures, maxBackoff))
			p.failures = min(p.failures+1, maxFailures)
		}
	}
	p.reconcileLocked()
}
