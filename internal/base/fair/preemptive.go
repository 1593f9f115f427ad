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

// Preemptive runs jobs of unknown length that can start again, so that short ones wait little and long ones finish.
//
// The oldest jobs have the protected slots, and keep them to their end. The express slots are for the rest. A waiting
// job takes one from a job that has run for longer than the waiter's own patience, and being preempted at least
// doubles a job's patience. So jobs that prove long give way, and disturb the others less and less.
type Preemptive struct {
	protected, express int

	mu sync.Mutex
	// jobs are those that wait or run, the oldest first.
	jobs []*job
	// timer is set only while a job waits.
	timer *time.Timer
}

type job struct {
	patience time.Duration
	granted  chan struct{}
	// preempt is set while the job has a slot, which it got at started.
	preempt   context.CancelCauseFunc
	ctx       context.Context // that of its current try
	started   time.Time
	preempted bool
	parent    context.Context // that of Run
}

// NewPreemptive returns that many slots of each kind.
func NewPreemptive(protected, express int) *Preemptive {
	return &Preemptive{protected: protected, express: express}
}

// Run calls try with a slot, and again each time that it fails after its context has ended with ErrPreempted.
// It calls waiting before each wait.
func (p *Preemptive) Run(ctx context.Context, patience time.Duration, waiting func(), try func(context.Context) error) error {
	j := &job{patience: patience, granted: make(chan struct{}, 1), parent: ctx}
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
			j.patience = 2 * max(j.patience, time.Since(j.started))
			p.releaseLocked(j)
		})
	}
}

// change applies a change under the lock, and then hands out the slots anew.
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
	j.preempt, j.preempted = nil, false
}

func (p *Preemptive) scheduleLocked() {
	if p.timer != nil {
		p.timer.Stop()
		p.timer = nil
	}
	// A preempted job keeps its slot until it has stopped, so no more run than there are slots.
	free, stopping := p.protected+p.express, 0
	var waiters, victims []*job
	for age, j := range p.jobs {
		switch {
		case j.preempt == nil:
			waiters = append(waiters, j)
			continue
		case j.preempted:
			stopping++
		case age >= p.protected:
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
		case time.Since(victims[0].started) >= j.patience:
			victims[0].preempted = true
			victims[0].preempt(ErrPreempted)
			victims = victims[1:]
		default:
			p.timer = time.AfterFunc(j.patience-time.Since(victims[0].started), func() { p.change(func() {}) })
			return
		}
	}
}

// orderLocked puts first those that are due a protected slot, and then the least patient. Between equals the
// newest goes first, so that it does not wait behind a flood; the oldest is next for a protected slot.
func (p *Preemptive) orderLocked(waiters []*job) {
	oldest := p.jobs[:min(p.protected, len(p.jobs))]
	rank := func(j *job) time.Duration {
		if slices.Contains(oldest, j) {
			return 0
		}
		return j.patience
	}
	slices.Reverse(waiters)
	slices.SortStableFunc(waiters, func(a, b *job) int { return cmp.Compare(rank(a), rank(b)) })
}
