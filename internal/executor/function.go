package executor

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// settleTime is how far one watch may be behind another.
const settleTime = 2 * time.Second

// function is one Function's instances and waiting calls.
//
// Everything that changes it ends in step, which works from the state alone.
// So a call waits only while no instance has room for it.
type function struct {
	tenant *tenantState
	name   string
	uid    types.UID
	// settledAt belongs to the tenant's sync.
	settledAt time.Time

	mu   sync.Mutex
	spec *spec
	pool *pool
	// current is nil until the spec's revision is first needed.
	current *revision
	queue   lease.Line[struct{}, *localLease]
	timer   *time.Timer
	due     time.Time
	closed  bool
	// bridge is set from the claim of a standby instance until that is gone.
	bridge *bridge
	// lastUsed is the time of the last call or change, and asleep is set once that is too long ago for the plan.
	lastUsed time.Time
	asleep   bool
	toldCaps string

	// The rest is for Shared instances. demands holds each router's; changed is
	// set when the routers' view is out of date; fencing counts the retired
	// instances that may still take calls.
	demands    map[string]lease.Demand
	lastDemand time.Time
	changed    bool
	fencing    int
}

// revision is the instances of one spec.revision, and how starting them goes.
type revision struct {
	// ctx ends the starts when the revision is replaced.
	ctx    context.Context
	cancel context.CancelFunc
	ready  []*instance
	// starting counts the instances on their way; claiming, those of them that have no process yet.
	starting, claiming int
	// placed counts those that have room. While there is none at all, first is the one that may insist on some.
	placed int
	first  *coldStart
	// failure is the last start's, and holds off the next one until retryAt.
	failure error
	retryAt time.Time
	// failedStarts counts the starts that used up an instance since the last one that loaded.
	// earlyExits counts the instances in a row that ended by themselves, soon and with no call.
	failedStarts, earlyExits int
	// delay is what holds up a start that goes on.
	delay *lease.Error
	// quota is what has kept the last start from getting room, until one gets some or none is needed.
	quota error
	// refused is set from a start that a quota or the cluster has refused, until one succeeds.
	refused bool
}

// update applies changed inputs. Calls from now on reach only the new revision.
func (f *function) update(in inputs, p *pool) {
	// Only the tenant's sync writes spec, so it may read it unlocked.
	if f.spec != nil && f.spec.inputs == in && !f.spec.settling {
		return
	}
	next := f.tenant.resolve(in)
	f.settle(next)
	f.expectStandby(next)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.bridge != nil && (!next.standby || plan.Narrows(f.spec.plan, next.plan)) {
		f.dismissStandby(removalGrace)
	}
	if f.spec != nil && f.spec.revision != next.revision {
		f.dropRevision()
	}
	if f.spec == nil || f.spec.revision != next.revision || f.spec.scaling != next.scaling {
		f.lastUsed, f.asleep = time.Now(), false
	}
	f.spec, f.pool, f.changed = next, p, f.current != nil || f.changed
	if f.current != nil {
		for _, i := range f.current.ready { // functionTimeout can change within a revision
			i.drainTime.Store(max(i.drainTime.Load(), int64(next.drainTime())))
		}
	}
	f.adopt()
	f.reap(time.Now())
}

// settle has calls wait a little for an object that is missing. Each kind has its
// own watch, so a Function can be seen before the Package that was written first.
func (f *function) settle(next *spec) {
	if next.blocked == nil || !strings.HasSuffix(next.blocked.Reason, "NotFound") {
		f.settledAt = time.Time{}
		return
	}
	if f.settledAt.IsZero() {
		if f.settledAt = time.Now(); f.tenant.synced {
			f.settledAt = f.settledAt.Add(settleTime)
		}
	}
	if left := time.Until(f.settledAt); left > 0 {
		next.blocked, next.settling = nil, true
		f.tenant.stale.add(f.name)
		f.tenant.syncs.AddAfter(f.tenant.tenant.Name, left)
	}
}

func (f *function) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	f.dropRevision()
	f.reap(time.Now())
}

// revision returns the current one, and begins it if need be.
func (f *function) revision() *revision {
	if f.current == nil {
		f.current = &revision{}
		f.current.ctx, f.current.cancel = context.WithCancel(f.tenant.life)
	}
	return f.current
}

func (f *function) dropRevision() {
	if r := f.current; r != nil {
		r.cancel()
		for len(r.ready) > 0 {
			f.retire(r.ready[0])
		}
	}
	f.current = nil
}

func (f *function) acquire(ctx context.Context) (*localLease, error) {
	f.mu.Lock()
	if f.queue.Len() == 0 {
		if l := f.lease(); l != nil {
			if f.spec.target < f.spec.limit {
				f.scale()
			}
			f.mu.Unlock()
			return l, nil
		}
	}
	if f.queue.Len() >= f.tenant.opts.QueueDepth {
		f.mu.Unlock()
		return nil, lease.ErrQueueFull
	}
	place, timeout := f.queue.Join(struct{}{}, false), f.spec.fn.Spec.WaitTimeout()
	f.wake(time.Now())
	f.step()
	f.mu.Unlock()
	l, err := place.Wait(ctx, &f.mu, timeout, f.tenant.metrics.queue)
	if errors.Is(err, lease.ErrNoRoom) {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.current != nil && f.current.quota != nil {
			err = f.current.quota
		}
	}
	return l, err
}

// step gives waiting calls what room there is, and starts what is missing.
func (f *function) step() {
	for f.queue.Len() > 0 {
		l := f.lease()
		if l == nil {
			break
		}
		f.queue.Grant(l)
	}
	f.showRouters()
	if err := f.hopeless(); err != nil {
		f.refuse(err)
	}
	f.scale()
}

// refuse turns away the calls that wait, here and in the routers.
func (f *function) refuse(why error) {
	f.queue.Refuse(func(struct{}) bool { return true }, why)
	for router, d := range f.demands {
		if d.Waiting > 0 {
			f.tenant.opts.Routers.Refuse(router, d, why)
			delete(f.demands, router)
		}
	}
}

// hopeless returns why waiting would not help, or nil.
func (f *function) hopeless() error {
	r := f.current
	switch {
	case f.tenant.suspended.Load():
		return errSuspended
	case f.closed:
		return lease.ErrNotFound
	case f.spec.blocked != nil:
		return f.spec.blocked
	case f.bridge != nil && f.bridge.loading():
		return nil
	case r != nil && len(r.ready)+r.starting == 0 && time.Now().Before(r.retryAt):
		return r.failure
	case r != nil && len(r.ready) == 0 && r.delay != nil:
		return r.delay
	}
	return nil
}

// lease takes room in a ready instance, or returns nil. Under poolmgr it fills
// instances in order, so that the last ones go idle; otherwise it spreads the calls.
func (f *function) lease() *localLease {
	if f.current == nil {
		return nil
	}
	var best *instance
	for _, i := range f.current.ready {
		if i.calls < f.spec.limit && (best == nil || i.calls < best.calls) {
			if best = i; i.calls == 0 || f.spec.target == f.spec.limit {
				break
			}
		}
	}
	if best == nil {
		return nil
	}
	cold := best.longestCall == 0 && f.queue.Len() > 0
	best.calls++
	best.open++
	best.longestCall = max(best.longestCall, f.spec.callTimeout)
	if f.spec.OnceOnly {
		f.retire(best)
	}
	return &localLease{fn: f.spec.fn, function: f, instance: best, memory: f.spec.Template.Memory, cold: cold}
}
