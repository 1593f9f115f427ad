package executor

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// settleTime is how far the watch of one kind may be behind the watch of another.
const settleTime = 2 * time.Second

// function is the instances and waiting calls of one key: a Function as it is written, or one of its versions.
//
// Every change to it ends in reconcileLocked, which acts on the state alone. So a call waits only while no instance
// has a free slot.
type function struct {
	tenant *tenantState
	key    versions.Key
	// uid is the Function's.
	uid types.UID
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
	// closed is set once the Function or the version is deleted, or its tenant is closed. freed is set once the
	// function has been dropped as unused, so that a call must ask for a new one.
	closed, freed bool
	// instances counts those that have been admitted and are not gone.
	instances int
	// retireAt is set from when the key's last pointer leaves until its instances are retired for that.
	retireAt time.Time
	// load is set while a Load waits. After one has succeeded, an instance is kept until heldUntil.
	load      *pendingLoad
	heldUntil time.Time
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
	// withdrawn is set once the routers have the function's last view. A later function may have the same ID.
	withdrawn bool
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
	if in.lacksStage(f.key) && f.wasJustPointedAt() {
		in.settings = f.spec.settings // the calls that were routed before the change still get the stage's variables
	}
	if f.spec != nil && f.spec.inputs == in && !f.spec.settling {
		return
	}
	next := f.tenant.resolve(f.key, in)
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
	var before pointers
	if f.spec != nil {
		before = f.spec.pointers
	}
	f.spec = next
	f.pool = p
	f.followPointersLocked(before, time.Now())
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
		f.tenant.stale.add(f.key.Function)
		f.tenant.syncs.AddAfter(f.tenant.name, left)
	}
}

// close retires the function's instances, and refuses the calls that wait.
func (f *function) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	f.shutDownLocked()
}

// shutDownLocked ends all that a function holds, once it is closed or freed.
func (f *function) shutDownLocked() {
	f.retireAt = time.Time{}
	f.expectWorkerLocked()
	f.dropRevisionLocked()
	f.reapLocked(time.Now())
	f.withdrawn = true
}

// lockFunction locks and returns f, or the function that takes its place if f has been freed. It returns nil if f is
// nil, or its key no longer exists.
func lockFunction(f *function) *function {
	for f != nil {
		f.mu.Lock()
		if !f.freed {
			return f
		}
		f.mu.Unlock()
		f = f.tenant.ensureFunction(f.key)
	}
	return nil
}

// lags reports whether a new call could still miss the last change of the function's objects. A version that nothing
// points at gets no call that a change was meant for.
func (f *function) lags() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	called := f.spec.pointers.count > 0 || f.key.Version == ""
	return called && (f.spec.settling || f.closing > 0)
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
	f.publishViewLocked() // before a Load succeeds, so that the routers have its instance before its first call
	f.grantLoadLocked()
	f.queue.Grant(f.takeSlotLocked)
	if err := f.refusalLocked(); err != nil {
		f.refuseWaitingLocked(err)
	}
	f.scaleUpLocked()
	f.scheduleFreeLocked()
}

// endWaitLocked returns the error for a call or a Load whose wait has ended with err.
func (f *function) endWaitLocked(err error) error {
	f.scheduleFreeLocked()
	if errors.Is(err, lease.ErrTimeout) && f.current != nil && f.current.quotaErr != nil {
		return f.current.quotaErr
	}
	return err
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

// refuseWaitingLocked fails the Loads and the calls that wait, in this process and in the routers.
func (f *function) refuseWaitingLocked(why error) {
	if r := f.current; r != nil && r.delay != nil && errors.Is(why, r.delay) {
		f.endLoadLocked(blameless(why)) // the instance has none of the function's code yet
	}
	f.endLoadLocked(why)
	f.queue.Refuse(f.queue.Last(), why)
	for router, d := range f.demands {
		if d.Waiting > 0 {
			f.tenant.opts.Routers.Refuse(router, d, why)
			delete(f.demands, router)
		}
	}
}
