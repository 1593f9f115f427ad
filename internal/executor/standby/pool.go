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
	// After maxFailures in a row it waits for a claim, so that an idle installation asks for nothing.
	firstBackoff, maxBackoff = time.Second, 30 * time.Second
	maxFailures              = 8
	// startTimeout ends a start that hangs for no known reason.
	startTimeout = 10 * time.Minute
)

var errEnded = errors.New("it ended soon after its start")

// pool keeps the instances of one kind. Its methods are called with the lock.
type pool struct {
	*Pools
	kind   Kind
	series *series
	// awake is set once a function could use the pool, and until it is no longer on offer.
	awake  bool
	demand demand
	// size is what the pool should have, as its metric last showed.
	size int
	// ready and starting are in the order of their start.
	ready, starting []*member
	// proven is set while the last start has succeeded. Until then they go one at a time.
	proven bool
	// failures counts those in a row. No start begins before startAt.
	failures int
	startAt  time.Time
	timer    *time.Timer
}

// member is an instance, from its start until it leaves the pool.
type member struct {
	// leave ends the start, or has the instance stopped unless it is taken.
	leave    context.CancelFunc
	instance Instance
	taken    bool
}

// step moves the pool towards the size that it should have now, and leaves a timer only if there is something to come back for.
func (p *pool) step() {
	now := time.Now()
	size, next := p.demand.size(now, p.opts.Bounds)
	if !p.awake {
		size, next = 0, time.Time{}
	}
	p.series.target.Add(float64(size - p.size))
	for p.size = size; len(p.ready)+len(p.starting) > size; {
		if len(p.starting) > 0 {
			p.remove(p.starting[len(p.starting)-1])
		} else {
			p.remove(p.ready[0])
		}
	}
	for len(p.ready)+len(p.starting) < size && p.failures < maxFailures && (len(p.starting) == 0 || p.proven && len(p.starting) < p.opts.Parallel) {
		if now.Before(p.startAt) {
			next = p.startAt
			break
		}
		p.add()
	}
	if p.timer != nil {
		p.timer.Stop()
	}
	if !next.IsZero() {
		p.timer = time.AfterFunc(next.Sub(now), func() { p.locked(p.step) })
	}
}

func (p *pool) locked(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

// refill puts no start off a second time, or claims that follow each other closely would stop all.
func (p *pool) refill() {
	if now := time.Now(); now.Sub(p.startAt) >= refillDelay {
		p.startAt = now.Add(refillDelay)
	}
	p.step()
}

func (p *pool) close() {
	p.awake = false
	p.step()
}

// take returns the oldest.
func (p *pool) take() Instance {
	m := p.ready[0]
	m.taken, p.failures = true, 0
	p.remove(m)
	return m.instance
}

// remove reports whether m was still in the pool.
func (p *pool) remove(m *member) bool {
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

func (p *pool) add() {
	ctx, leave := context.WithCancel(context.Background())
	m := &member{leave: leave}
	p.starting = append(p.starting, m)
	p.busy.Go(func() { p.keep(ctx, m) })
}

// keep starts an instance, and follows it until it leaves the pool. It is called without the lock.
func (p *pool) keep(ctx context.Context, m *member) {
	instance, err := p.start(ctx)
	if err != nil {
		p.locked(func() { p.lose(m, err) })
		return
	}
	p.locked(func() { p.admit(m, instance) })
	readyAt := time.Now()
	select {
	case <-ctx.Done():
	case <-instance.Done():
	}
	if time.Since(readyAt) < maxBackoff {
		err = errEnded
	}
	p.locked(func() { p.lose(m, err) })
	if !m.taken { // which cannot change once it has left
		instance.Stop()
	}
}

// start keeps an instance whose image cannot be pulled, or that no node has room for, for
// as long as that takes. A new one would fare no better. It is called without the lock.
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

func (p *pool) admit(m *member, instance Instance) {
	if at := slices.Index(p.starting, m); at >= 0 {
		m.instance, p.proven = instance, true
		p.starting, p.ready = slices.Delete(p.starting, at, at+1), append(p.ready, m)
		p.series.ready.Inc()
		p.step()
	}
}

// lose replaces a member that has not been taken or trimmed. err is nil for one that had been well for a while.
func (p *pool) lose(m *member, err error) {
	if !p.remove(m) {
		return
	}
	if err == nil {
		p.failures = 0
	} else {
		p.series.failures.Inc()
		p.opts.Log.Warn("a standby instance failed", "runtime", p.kind.Runtime, "error", err)
		if now := time.Now(); now.Add(refillDelay).After(p.startAt) { // those that fail together count once
			p.proven, p.startAt = false, now.Add(min(firstBackoff<<p.failures, maxBackoff))
			p.failures = min(p.failures+1, maxFailures)
		}
	}
	p.step()
}
