package executor

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenon-faas/tenon/internal/call/lease"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/executor/capacity"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

const (
	// refillDelay keeps a new spare from competing with the call that took the last one.
	refillDelay = 25 * time.Millisecond
	// poolRetry is the wait after a spare has failed to start, or has died. It
	// doubles while starts fail, up to maxBackoff.
	poolRetry    = 2 * time.Second
	startTimeout = 2 * time.Minute
)

// pool keeps the generic instances of one environment. It is awake, and fills,
// until the environment has been unused for the plan's
// idle time. Its creation counts as a use.
type pool struct {
	tenant *tenantState
	// env, plan and unused belong to the tenant's sync.
	env    *fissionv1.Environment
	plan   *plan.Plan
	unused bool
	// used is the time of the last call, in Unix nanoseconds.
	used atomic.Int64

	mu       sync.Mutex
	template Template
	size     int
	// spares are in the order of their start.
	spares []*spare
	timer  *time.Timer
	// failures counts the starts that have failed in a row.
	failures int
	// proven is set while the last start has succeeded. Until then spares start one at a time.
	proven bool
	// subject is env, for Events.
	subject *fissionv1.Environment
}

// spare can be claimed while it starts, so a first call never waits behind the pool.
type spare struct {
	pool    *pool
	started chan struct{}
	cancel  context.CancelFunc
	// instance is nil if the start failed.
	instance *instance
	// delay is what holds up the start, and claimant hears of it.
	delay    *lease.Error
	claimant func(*lease.Error)
	// takenAt is when it left the pool, for a claimant or for good.
	takenAt time.Time
	// stale is set once a value that it has read at its start has changed.
	stale atomic.Bool
}

func (p *pool) update(env *fissionv1.Environment, terms *plan.Plan, unused bool) {
	if env == p.env && terms == p.plan && unused == p.unused {
		return
	}
	p.env, p.plan, p.unused = env, terms, unused
	var template Template
	size := 0 // for an environment that cannot run; its functions say why
	if env.Validate() == nil {
		var problem *lease.Error
		if template, problem = p.tenant.template(env, nil, terms); problem == nil && !unused {
			size = env.Spec.PoolSize()
		}
	}
	if created := env.CreationTimestamp.Add(time.Second).UnixNano(); created > p.used.Load() { // the stamp is rounded down
		p.used.Store(created)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if template != p.template {
		p.trim(0)
		p.proven = false
	}
	p.template, p.size, p.subject = template, size, env
	p.adopt()
	p.step()
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.size = 0
	p.step()
}

func (p *pool) touch(now time.Time) { p.used.Store(now.UnixNano()) }

// step moves the pool towards the size that it should have now.
func (p *pool) step() {
	awake := time.Until(time.Unix(0, p.used.Load()).Add(p.tenant.terms.Load().plan.Instances.PoolIdle))
	if awake <= 0 || p.size == 0 {
		p.trim(0)
		if p.timer != nil {
			p.timer.Stop()
		}
		return
	}
	p.trim(p.size)
	room := 1
	if p.proven {
		room = p.tenant.opts.MaxSpareStarts
	}
	for _, s := range p.spares {
		if s.instance == nil {
			room--
		}
	}
	for ; room > 0 && len(p.spares) < p.size; room-- {
		p.add()
	}
	p.stepAfter(awake)
}

func (p *pool) stepAfter(delay time.Duration) {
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
		p.step()
	})
}

func (p *pool) trim(size int) {
	for len(p.spares) > size {
		p.take(len(p.spares) - 1).discard()
	}
}

func (p *pool) take(at int) *spare {
	s := p.spares[at]
	s.takenAt = time.Now()
	p.spares = slices.Delete(p.spares, at, at+1)
	if s.instance != nil {
		p.tenant.metrics.pooled.Dec()
	}
	return s
}

func (s *spare) discard() {
	s.cancel()
	go func() {
		if <-s.started; s.instance != nil {
			s.instance.Stop()
		}
	}()
}

func (p *pool) add() {
	t, template, env := p.tenant, p.template, p.subject
	ctx, cancel := context.WithTimeout(t.life, startTimeout)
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
		case at < 0: // claimed or discarded
		case err != nil:
			if known, ok := errors.AsType[*lease.Error](err); ok {
				t.opts.Cluster.Warn(p.subject, known.Reason, known.Error())
				p.failures++
			} else if errors.Is(err, lease.ErrQuota) {
				p.failures++
			}
			p.lose(at)
		default:
			p.keep(s)
			p.step()
		}
	})
}

// start takes only room that nobody else wants.
func (s *spare) start(ctx context.Context, template Template, env *fissionv1.Environment) (*instance, error) {
	t := s.pool.tenant
	if err := t.awaitGuards(ctx); err != nil {
		return nil, err
	}
	room := t.account.Spare(template.Use)
	if room == nil {
		return nil, lease.ErrNoRoom
	}
	room.Keep(s, nil)
	held, release := context.WithCancel(context.Background())
	keepHeld := context.AfterFunc(ctx, release)
	if template.VariablesAtStart {
		s.watchVariables(held, env)
	}
	i, err := t.launch(ctx, room, template, func() bool { return ctx.Err() == nil }, func(why *lease.Error) { s.pool.delayed(s, why) })
	if err == nil {
		keepHeld()
		context.AfterFunc(i.life, release)
	}
	return i, err
}

// watchVariables has the spare replaced when a Secret or ConfigMap that it reads changes, until held ends.
func (s *spare) watchVariables(held context.Context, env *fissionv1.Environment) {
	container, _ := env.Container() // the pool of an invalid one is empty
	// What is missing is watched too, and is the backend's to report.
	_, _ = newPayload(held, s.pool.tenant, &spec{contents: contents{Container: container}}, func() {
		s.stale.Store(true)
		go s.GiveUp(capacity.IfIdle)
	})
}

func (p *pool) keep(s *spare) {
	p.tenant.metrics.pooled.Inc()
	context.AfterFunc(s.instance.life, func() { s.GiveUp(capacity.IfIdle) })
}

func (p *pool) delayed(s *spare, why *lease.Error) {
	p.mu.Lock()
	s.delay = why
	claimant, env := s.claimant, p.subject
	p.mu.Unlock()
	if claimant != nil {
		claimant(why)
	} else {
		p.tenant.opts.Cluster.Warn(env, why.Reason, why.Error())
	}
}

// lose drops a spare, and replaces it after a pause, so that a fault does not spin.
func (p *pool) lose(at int) {
	p.take(at).discard()
	p.stepAfter(min(poolRetry<<min(p.failures, 10), maxBackoff))
}

// claim returns a spare that fits the template, or nil. It calls waiting if the
// spare is still starting. The caller then calls refill.
func (p *pool) claim(ctx context.Context, template Template, waiting func(), delayed func(*lease.Error)) *instance {
	p.touch(time.Now())
	p.mu.Lock()
	if len(p.spares) == 0 || template != p.template {
		p.mu.Unlock()
		return nil
	}
	s := p.take(0)
	s.claimant = delayed
	delay, starting := s.delay, s.instance == nil
	p.mu.Unlock()
	if starting {
		waiting()
	}
	if starting && delay != nil {
		delayed(delay)
	}

	select {
	case <-s.started:
		if s.instance == nil || s.instance.life.Err() != nil {
			return nil
		}
		if s.stale.Load() {
			s.discard()
			return nil
		}
		return s.instance
	case <-ctx.Done():
		s.discard()
		return nil
	}
}

func (p *pool) refill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stepAfter(refillDelay)
}
