package executor

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// settleTime is how far the watch of one kind may be behind the watch of another.
const settleTime = 2 * time.Second

// function is one Function's instances and waiting calls.
//
// Every change to it ends in reconcileLocked, which acts on the state alone. So a call waits only while no instance
// has a free slot.
type function struct {
	tenant *tenantState
	name   string
	uid    types.UID
	// settleUntil is when calls stop waiting for a missing object. The tenant's syncMu guards it.
	settleUntil time.Time

	// mu guards the fields below, and the function's revisions, cold starts and loaded instances.
	mu sync.Mutex
	// spec is written only by the tenant's sync, which may therefore read it without mu.
	spec *spec
	// pool is nil for a container function, and while the environment is missing.
	pool *pool
	// current is nil until an instance of the spec's revision is first needed.
	current *revision
	// queue holds the calls that wait in this process.
	queue lease.Queue[*localLease]
	// reapTimer runs reapLocked at reapAt. It is nil while there is nothing to come back for.
	reapTimer *time.Timer
	reapAt    time.Time
	// closed is set once the Function is deleted, or its tenant is closed.
	closed bool
	// bridge is set from when a standby instance is taken until that instance is gone.
	bridge *bridge
	// lastUsed is the time of the last call or change. asleep is set once that is longer ago than the plan allows.
	lastUsed time.Time
	asleep   bool
	// reportedCaps is the spec.caps that an Event has last told the function's owner.
	reportedCaps string

	// The rest is for remote instances.

	// demands holds the demand of each router that has calls, and lastDemand is when any router last sent one.
	demands    map[string]lease.Demand
	lastDemand time.Time
	// viewChanged is set while the routers' view is out of date.
	viewChanged bool
	// closing counts the retired instances that may still take calls from a router that lags.
	closing int
	// workerUse is set while the function could run in a worker.
	workerUse workerUse
}

// revision holds the instances of one spec.revision, and the state of their starts. The function's lock guards it.
type revision struct {
	// ctx ends when the revision is replaced, which cancels its starts.
	ctx    context.Context
	cancel context.CancelFunc
	// ready holds the instances that are serving or probing, the oldest first.
	ready []*instance

	// starting counts the cold starts of the function's own instances. Of those, acquiring have no generic instance
	// yet, and reserved have a reservation.
	starting, acquiring, reserved int
	// first is the one start that may ask for [capacity.NeedFirst], while the revision has no reservation at all.
	first *coldStart

	// failure is why the last start failed. No start begins before retryAt.
	failure error
	retryAt time.Time
	// failedStarts counts the costly failures since the last start that succeeded.
	failedStarts int
	// interruptions counts the starts in a row that ended with ErrInterrupted.
	interruptions int
	// earlyExits counts the instances in a row that exited by themselves, soon after their start and with no call.
	earlyExits int
	// delay is what holds up a start that is still going on.
	delay *lease.Error
	// quotaErr is the quota that refused the last start. It is cleared when a start gets an instance, or none is left.
	quotaErr error
	// refused is set from a start that a quota or the cluster has refused, until a start succeeds.
	refused bool
}

// stayingLocked counts the ready instances that are not being probed.
func (r *revision) stayingLocked() int {
	staying := 0
	for _, i := range r.ready {
		if i.state == stateServing {
			staying++
		}
	}
	return staying
}

// update applies changed inputs. If they make a new revision, calls from now on reach only that. The caller holds the
// tenant's syncMu.
func (f *function) update(in inputs, p *pool) {
	if f.spec != nil && f.spec.inputs == in && !f.spec.settling {
		return
	}
	next := f.tenant.resolve(in)
	f.settle(next)
	f.expectStandby(next)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.bridge != nil && (!next.standby || plan.Narrows(f.spec.plan, next.plan)) {
		f.dismissBridgeLocked(removalGrace)
	}
	if f.spec != nil && (f.spec.revision != next.revision || !f.spec.Template.startsLike(next.Template)) {
		f.dropRevisionLocked()
	}
	if f.spec == nil || f.spec.revision != next.revision || f.spec.scaling != next.scaling {
		f.lastUsed = time.Now()
		f.asleep = false
	}
	f.spec = next
	f.pool = p
	f.expectWorkerLocked()
	if f.current != nil {
		f.viewChanged = true
		for _, i := range slices.Clone(f.current.ready) { // functionTimeout and the plan can change within a revision
			i.drainTimeout.Store(max(i.drainTimeout.Load(), int64(next.drainTimeout())))
			i.driver.reconcilePauseLocked(f)
		}
	}
	f.adoptLocked()
	f.reapLocked(time.Now())
}

// settle has calls wait up to settleTime for an object that next finds missing. Each kind has its own watch, so a
// Function can be seen before the Package that was written first. The tenant's first sync does not wait, because the
// caches are complete by then.
func (f *function) settle(next *spec) {
	if next.blocked == nil || !strings.HasSuffix(next.blocked.Reason, "NotFound") {
		f.settleUntil = time.Time{}
		return
	}
	if f.settleUntil.IsZero() {
		f.settleUntil = time.Now()
		if f.tenant.synced {
			f.settleUntil = f.settleUntil.Add(settleTime)
		}
	}
	if left := time.Until(f.settleUntil); left > 0 {
		next.blocked = nil
		next.settling = true
		f.tenant.stale.add(f.name)
		f.tenant.syncs.AddAfter(f.tenant.name, left)
	}
}

// close retires the function's instances, and refuses the calls that wait.
func (f *function) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	f.expectWorkerLocked()
	f.dropRevisionLocked()
	f.reapLocked(time.Now())
}

func (f *function) ensureRevisionLocked() *revision {
	if f.current == nil {
		f.current = &revision{}
		f.current.ctx, f.current.cancel = context.WithCancel(f.tenant.life)
	}
	return f.current
}

// dropRevisionLocked cancels the current revision's starts, and retires its instances.
func (f *function) dropRevisionLocked() {
	if r := f.current; r != nil {
		r.cancel()
		for len(r.ready) > 0 {
			f.retireLocked(r.ready[0], causeUnneeded)
		}
	}
	f.current = nil
}

// reconcileLocked gives the free slots to waiting calls, refuses the calls for which waiting would not help, and
// starts the instances that are missing or must be replaced.
func (f *function) reconcileLocked() {
	f.beginReplacementsLocked()
	f.queue.Grant(f.takeSlotLocked)
	f.publishViewLocked()
	if err := f.refusalLocked(); err != nil {
		f.refuseWaitingLocked(err)
	}
	f.scaleUpLocked()
}

// refusalLocked returns why waiting would not help a call, or nil if it might.
func (f *function) refusalLocked() error {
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

// refuseWaitingLocked fails the calls that wait, in this process and in the routers.
func (f *function) refuseWaitingLocked(why error) {
	f.queue.Refuse(f.queue.Last(), why)
	for router, d := range f.demands {
		if d.Waiting > 0 {
			f.tenant.opts.Routers.Refuse(router, d, why)
			delete(f.demands, router)
		}
	}
}
