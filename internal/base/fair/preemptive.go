package fair

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// ErrPreempted is the cause with which a job's context ends when its slot goes to another job.
var ErrPreempted = errors.New("its slot was needed for another tenant")

// Preemptive runs jobs of unknown length that can be stopped and started again, so that short jobs wait little and long
// jobs still finish.
//
// The oldest jobs have the protected slots, and keep them until they end. The express slots are for the other jobs.
// Each job has a grace period: while it waits, it preempts a job that has had an express slot for longer than that.
// Being preempted at least doubles a job's own grace period, so jobs that prove long disturb the others less and less.
type Preemptive struct {
	protected, express int

	// mu guards the fields below, and every job.
	mu sync.Mutex
	// jobs are all that wait or run, the oldest first.
	jobs []*job
	// timer schedules the next preemption. It is set only while a job waits.
	timer *time.Timer
}

type job struct {
	grace time.Duration
	// parent is the context of Run.
	parent context.Context
	// granted gets a value each time that the job is given a slot.
	granted chan struct{}

	// These are about the present try. preempt cancels ctx, and is nil while the job has no slot.
	ctx       context.Context
	preempt   context.CancelCauseFunc
	started   time.Time
	preempted bool
}

// NewPreemptive returns that many slots of each kind.
func NewPreemptive(protected, express int) *Preemptive {
	return &Preemptive{protected: protected, express: express}
}

// Run calls try with a slot, and calls it again each time that it fails after its context has ended with ErrPreempted.
// grace is the job's first grace period. Run calls waiting before each wait for a slot.
func (p *Preemptive) Run(
	ctx context.Context, grace time.Duration, waiting func(), try func(context.Context) error,
) error {
	j := &job{grace: grace, granted: make(chan struct{}, 1), parent: ctx}
	p.change(func() { p.jobs = append(p.jobs, j) })
	defer p.change(func() {
		p.releaseLocked(j)
		p.jobs = slices.DeleteFunc(p.jobs, func(other *job) bool { return other == j })
	})
	for {
		if len(j.granted) == 0 {
			waiting()
		}
		select {
		case <-j.granted:
		case <-ctx.Done():
			return ctx.Err()
		}
		err := try(j.ctx)
		if err == nil || ctx.Err() != nil || !errors.Is(context.Cause(j.ctx), ErrPreempted) {
			return err
		}
		p.change(func() {
			j.grace = 2 * max(j.grace, time.Since(j.started))
			p.releaseLocked(j)
		})
	}
}

// change runs apply with the lock held, and then schedules the jobs again.
func (p *Preemptive) change(apply func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	apply()
	p.scheduleLocked()
}

func (*Preemptive) releaseLocked(j *job) {
	if j.preempt != nil {
		j.preempt(nil)
	}
	j.preempt = nil
	j.preempted = false
}

// scheduleLocked gives the free slots to waiters, and preempts jobs for the waiters that are left.
func (p *Preemptive) scheduleLocked() {
	if p.timer != nil {
		p.timer.Stop()
		p.timer = nil
	}
	// A preempted job keeps its slot until it has stopped, so no more run than there are slots.
	free := p.protected + p.express
	stopping := 0
	var waiters, victims []*job
	for position, j := range p.jobs {
		switch {
		case j.preempt == nil:
			waiters = append(waiters, j)
			continue
		case j.preempted:
			stopping++
		case position >= p.protected:
			victims = append(victims, j)
		}
		free--
	}
	p.orderLocked(waiters)
	slices.SortStableFunc(victims, func(a, b *job) int { return a.started.Compare(b.started) })

	for _, j := range waiters {
		switch {
		case free > 0:
			free--
			j.ctx, j.preempt = context.WithCancelCause(j.parent)
			j.started = time.Now()
			j.granted <- struct{}{}
			if slices.Index(p.jobs, j) >= p.protected {
				victims = append(victims, j)
			}
		case stopping > 0:
			stopping--
		case len(victims) == 0:
			return
		case time.Since(victims[0].started) >= j.grace:
			victims[0].preempted = true
			victims[0].preempt(ErrPreempted)
			victims = victims[1:]
		default:
			wait := j.grace - time.Since(victims[0].started)
			p.timer = time.AfterFunc(wait, func() { p.change(func() {}) })
			return
		}
	}
}

// orderLocked sorts the waiters: first those that are old enough for a protected slot, and then by their grace periods.
// Between equals the newest goes first, so that it does not wait behind a flood. The oldest does not starve, since it
// is next for a protected slot.
func (p *Preemptive) orderLocked(waiters []*job) {
	oldest := p.jobs[:min(p.protected, len(p.jobs))]
	rank := func(j *job) time.Duration {
		if slices.Contains(oldest, j) {
			return 0
		}
		return j.grace
	}
	slices.Reverse(waiters)
	slices.SortStableFunc(waiters, func(a, b *job) int { return cmp.Compare(rank(a), rank(b)) })
}
