package executor

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/executor/capacity"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

const (
	// refillDelay keeps the start of a new spare from competing with the call that took the last spare.
	refillDelay = 25 * time.Millisecond
	// firstPoolBackoff is the wait after a spare has failed to start, has exited or was evicted. It doubles while
	// starts fail.
	firstPoolBackoff  = 2 * time.Second
	spareStartTimeout = 2 * time.Minute
)

// pool keeps the spares of one environment: generic instances that were started ahead of need. It stays full until
// the environment has been unused for the plan's PoolIdle. The environment's creation counts as a use.
type pool struct {
	tenant *tenantState
	// env, plan and disabled are the arguments of the last update. The tenant's syncMu guards them.
	env      *fissionv1.Environment
	plan     *plan.Plan
	disabled bool
	// lastUsed is the time of the last call, in Unix nanoseconds. It is atomic, so that a warm call need not take mu.
	lastUsed atomic.Int64

	// mu guards the fields below, and the spares.
	mu       sync.Mutex
	template Template
	size     int
	// spares are in the order of their start.
	spares []*spare
	timer  *time.Timer
	// refill is set while a burst puts off the start of a spare.
	refill refill
	// failures counts the starts that have failed in a row.
	failures int
	// proven is set while the last start has succeeded. Until then, spares start one at a time.
	proven bool
	// spareEnv is a copy of env that can be read under mu.
	spareEnv *fissionv1.Environment
}

// spare is one instance of a pool. A cold start can take it while it still starts, so that a first call never waits
// behind the pool.
type spare struct {
	pool *pool
	// started is closed when the start is over, and cancel cuts the start short.
	started chan struct{}
	cancel  context.CancelFunc
	// instance is nil until the start is over, and stays nil if the start has failed.
	instance *instance
	// delay is what holds up the start.
	delay *lease.Error
	// removedAt is when the spare left the pool, and takenBy is the cold start that took it, if one did.
	removedAt time.Time
	takenBy   *coldStart
	// stale is set once a Secret or ConfigMap that the spare read at its start has changed.
	stale atomic.Bool
}

// update applies a changed environment or plan. A pool stays empty if it is disabled, or if its instances are forked or
// run in workers. The caller holds the tenant's syncMu.
func (p *pool) update(env *fissionv1.Environment, tenantPlan *plan.Plan, disabled bool) {
	if env == p.env && tenantPlan == p.plan && disabled == p.disabled {
		return
	}
	p.env, p.plan, p.disabled = env, tenantPlan, disabled
	var template Template
	size := 0 // for an environment that cannot run; the status of its functions says why
	if env.Validate() == nil {
		var problem *lease.Error
		template, problem = p.tenant.template(env, nil, tenantPlan)
		if problem == nil && !disabled && !template.Forked && !template.inWorkers() {
			size = env.Spec.PoolSize()
		}
	}
	created := env.CreationTimestamp.Add(time.Second) // the timestamp is rounded down to a second
	if created.UnixNano() > p.lastUsed.Load() {
		p.markUsed(created)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if template != p.template {
		p.trimLocked(0)
		p.proven = false
	}
	p.template = template
	p.size = size
	p.spareEnv = env
	p.adoptLocked()
	p.reconcileLocked()
}

// close empties the pool for good.
func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.size = 0
	p.reconcileLocked()
}

func (p *pool) markUsed(now time.Time) { p.lastUsed.Store(now.UnixNano()) }

// reconcileLocked moves the pool towards the size that it should have now.
func (p *pool) reconcileLocked() {
	poolIdle := p.tenant.policy.Load().plan.Instances.PoolIdle
	untilIdle := time.Until(time.Unix(0, p.lastUsed.Load()).Add(poolIdle))
	if untilIdle <= 0 || p.size == 0 {
		p.trimLocked(0)
		p.refill = refill{}
		if p.timer != nil {
			p.timer.Stop()
		}
		return
	}
	p.trimLocked(p.size)
	mayStart := 1
	if p.proven {
		mayStart = p.tenant.opts.MaxSpareStarts
	}
	for _, s := range p.spares {
		if s.instance == nil {
			mayStart--
		}
	}
	starts := min(mayStart, p.size-len(p.spares))
	if starts > 0 && p.tenant.yieldsToBurst(&p.refill) {
		p.reconcileAfterLocked(burstGap)
		return
	}
	for range starts {
		p.startSpareLocked()
	}
	p.reconcileAfterLocked(untilIdle)
}

// reconcileAfterLocked replaces any reconcile that was scheduled before.
func (p *pool) reconcileAfterLocked(delay time.Duration) {
	if p.size == 0 {
		return
	}
	if p.timer != nil {
		p.timer.Reset(delay)
		return
	}
	p.timer = time.AfterFunc(delay, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.reconcileLocked()
	})
}

// trimLocked discards the newest spares until size are left.
func (p *pool) trimLocked(size int) {
	for len(p.spares) > size {
		p.removeLocked(len(p.spares) - 1).discard()
	}
}

func (p *pool) removeLocked(at int) *spare {
	s := p.spares[at]
	s.removedAt = time.Now()
	p.spares = slices.Delete(p.spares, at, at+1)
	if s.instance != nil {
		p.tenant.metrics.pooled.Dec()
	}
	return s
}

// replaceLocked discards a spare, and starts the next only after a pause, so that a fault does not spin.
func (p *pool) replaceLocked(at int) {
	p.removeLocked(at).discard()
	p.reconcileAfterLocked(backoff(firstPoolBackoff, p.failures))
}

// discard stops a spare that has left the pool, in the background.
func (s *spare) discard() {
	s.cancel()
	go func() {
		<-s.started
		if s.instance != nil {
			s.instance.Stop()
		}
	}()
}

func (p *pool) startSpareLocked() {
	t := p.tenant
	template, env := p.template, p.spareEnv
	ctx, cancel := context.WithTimeout(t.life, spareStartTimeout)
	s := &spare{pool: p, started: make(chan struct{}), cancel: cancel}
	p.spares = append(p.spares, s)
	t.busy.Go(func() {
		defer cancel()
		i, err := s.start(ctx, template, env)
		p.mu.Lock()
		defer p.mu.Unlock()
		s.instance = i
		close(s.started)
		p.proven = err == nil && template == p.template
		if err == nil {
			p.failures = 0
		}
		switch at := slices.Index(p.spares, s); {
		case at < 0: // the spare was taken or discarded while it started
		case err != nil:
			if known, ok := errors.AsType[*lease.Error](err); ok {
				t.opts.Cluster.Warn(p.spareEnv, known.Reason, known.Error())
				p.failures++
			} else if errors.Is(err, lease.ErrQuota) {
				p.failures++
			}
			p.replaceLocked(at)
		default:
			s.markReadyLocked()
			p.reconcileLocked()
		}
	})
}

// start starts the spare's instance, but only with capacity that nobody else wants.
func (s *spare) start(ctx context.Context, template Template, env *fissionv1.Environment) (*instance, error) {
	t := s.pool.tenant
	if err := t.awaitGuards(ctx); err != nil {
		return nil, err
	}
	reservation := t.account.TryReserveSpare(template.Use)
	if reservation == nil {
		return nil, errAbandoned
	}
	reservation.SetHolder(s, nil)
	// watch ends with ctx if the start fails, and otherwise with the instance's life.
	watch, stopWatch := context.WithCancel(context.Background())
	detachWatch := context.AfterFunc(ctx, stopWatch)
	if template.VariablesAtStart {
		s.watchVariables(watch, env)
	}
	wanted := func() bool { return ctx.Err() == nil }
	i, err := t.startInstance(ctx, reservation, template, wanted, s.delayed)
	if err == nil {
		detachWatch()
		context.AfterFunc(i.life, stopWatch)
	}
	return i, err
}

// watchVariables has the spare replaced when a Secret or ConfigMap that it reads changes, until watch ends.
func (s *spare) watchVariables(watch context.Context, env *fissionv1.Environment) {
	container, _ := env.Container() // an invalid environment has no spares
	// An object that is missing is watched too, and the backend reports it.
	_, _ = newPayload(watch, s.pool.tenant, &spec{contents: contents{Container: container}}, func() {
		s.stale.Store(true)
		go s.Evict(capacity.IfIdle)
	})
}

// markReadyLocked counts a spare that has started, and has it replaced if it exits while it is in the pool.
func (s *spare) markReadyLocked() {
	s.pool.tenant.metrics.pooled.Inc()
	s.instance.reservation.MarkLoaded()
	context.AfterFunc(s.instance.life, func() { s.Evict(capacity.IfIdle) })
}

// delayed passes what holds up the start to the cold start that waits for the spare, or else leaves an Event.
func (s *spare) delayed(why *lease.Error) {
	p := s.pool
	p.mu.Lock()
	s.delay = why
	takenBy := s.takenBy
	env := p.spareEnv
	p.mu.Unlock()
	if takenBy != nil {
		takenBy.delayed(why)
	} else {
		p.tenant.opts.Cluster.Warn(env, why.Reason, why.Error())
	}
}

func (*pool) name() string { return "pool" }

// take implements source. It takes the oldest spare, if the pool's template is the function's. If that spare is still
// starting, take waits for it, and a standby instance may bridge the wait.
func (p *pool) take(ctx context.Context, c *coldStart) (*instance, error) {
	c.setReserved(true)
	p.markUsed(time.Now())
	p.mu.Lock()
	if len(p.spares) == 0 || c.spec.Template != p.template {
		p.mu.Unlock()
		return nil, nil
	}
	s := p.removeLocked(0)
	s.takenBy = c
	delay := s.delay
	starting := s.instance == nil
	p.mu.Unlock()
	if starting {
		c.startBridge()
		if delay != nil {
			c.delayed(delay)
		}
	}
	return s.await(ctx), nil
}

// await returns the instance of a spare that has been taken, or nil if that turns out to be unusable.
func (s *spare) await(ctx context.Context) *instance {
	select {
	case <-s.started:
	case <-ctx.Done():
		s.discard()
		return nil
	}
	if s.instance == nil || s.instance.life.Err() != nil {
		return nil
	}
	if s.stale.Load() {
		s.discard()
		return nil
	}
	return s.instance
}

// afterLoad refills the pool.
func (p *pool) afterLoad() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reconcileAfterLocked(refillDelay)
}
