package executor

import (
	"context"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/call/lease"
)

// minRemoteIdleTimeout gives the routers time to use an instance that they have asked for.
const minRemoteIdleTimeout = time.Second

// Routers are the processes that send calls to remote instances. The methods must not block.
type Routers interface {
	// Publish sends every router a function's instances.
	Publish(lease.View)
	// PublishExit tells every router why an instance broke off its calls.
	PublishExit(function types.UID, instance string, why *lease.Error)
	// Refuse has one router fail the calls that were waiting when it sent the demand.
	Refuse(router string, demand lease.Demand, why error)
}

// remoteDriver is the driver of an instance that routers in other processes send calls to.
type remoteDriver struct {
	instance *instance
	remote   Remote
}

// closeLocked closes the instance in the background. The Function's status waits for that, because the status promises
// that no new call reaches an earlier revision, however far a router lags.
func (d *remoteDriver) closeLocked(f *function) {
	f.closing++
	go func() {
		if !d.remote.Close() {
			return // the next leader adopts the instance, and writes the status
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		f.closing--
		if f.closing == 0 {
			f.tenant.queueReport(f.key.Function)
			f.scheduleFreeLocked()
		}
	}()
}

// retireIfIdleLocked probes the instance in the background.
func (d *remoteDriver) retireIfIdleLocked(f *function, idle time.Duration, cause retireCause) {
	i := d.instance
	i.setStateLocked(stateProbing)
	i.cause = cause
	go func() {
		closed, unused := d.remote.CloseIfIdle(idle)
		f.mu.Lock()
		defer f.mu.Unlock()
		now := time.Now()
		i.lastUsed = now.Add(-unused)
		if closed {
			f.retireLocked(i, cause)
		} else if i.state == stateProbing { // and not retired meanwhile, for another cause
			i.setStateLocked(stateServing)
			i.cause = causeUnneeded
			if unused == 0 {
				i.foundBusyAt = now
			}
		}
		f.reapLocked(now)
	}()
}

// reconcilePauseLocked has nothing to do, because a pod is never paused.
func (*remoteDriver) reconcilePauseLocked(*function) {}

func (d *remoteDriver) reportExit(f *function, reason *lease.Error) {
	f.tenant.opts.Routers.PublishExit(f.key.ID(f.uid), d.remote.Endpoint().ID, reason)
}

// drain also records a crash that comes after the instance was closed in good order.
func (d *remoteDriver) drain(ctx context.Context) {
	i := d.instance
	ctx, cancel := context.WithTimeout(ctx, time.Duration(i.drainTimeout.Load()))
	defer cancel()
	reason := d.remote.Drain(ctx)
	if f := i.owner.Load(); f != nil && reason != nil && i.ExitReason() == nil {
		f.recordCrash(i, reason)
	}
}

// terminate does not wait, because the instance's node allows the grace period after Stop.
func (d *remoteDriver) terminate() { d.remote.Terminate() }

func (*remoteDriver) minIdleTimeout() time.Duration { return minRemoteIdleTimeout }

func (*remoteDriver) copiesCode() bool { return true }

// remote may be called only in an executor that has Routers, whose instances are all remote.
func (i *instance) remote() Remote { return i.Instance.(Remote) }

// Demand records a router's demand for a function, and reports whether the executor knows that function.
func (e *Executor) Demand(router string, d lease.Demand) bool {
	f := lockFunction(e.lookup(d.Namespace, d.Name))
	if f == nil {
		return false
	}
	defer f.mu.Unlock()
	if f.key.ID(f.uid) != d.Function {
		return false
	}
	if d.Calls+d.Waiting > 0 {
		if f.demands == nil {
			f.demands = map[string]lease.Demand{}
		}
		f.demands[router] = d
	} else {
		delete(f.demands, router)
	}
	now := time.Now()
	f.lastDemand = now
	f.markUsedLocked(now)
	f.forgetEarlyExitsLocked()
	if f.pool != nil {
		f.pool.markUsed(now)
	}
	for _, id := range d.Discard {
		if i := f.findRemoteLocked(id); i != nil {
			f.retireLocked(i, causeUnneeded)
		}
	}
	for _, id := range d.Unreachable {
		if i := f.findRemoteLocked(id); i != nil {
			i.remote().Check() // not retired at once, because the fault may be the router's
		}
	}
	f.reapLocked(now)
	return true
}

// findRemoteLocked returns the ready instance with an ID, or nil.
func (f *function) findRemoteLocked(id string) *instance {
	if f.current != nil {
		for _, i := range f.current.ready {
			if i.remote().Endpoint().ID == id {
				return i
			}
		}
	}
	return nil
}

// wantedByRoutersLocked returns how many instances the routers' calls need.
//
// A router's count of running calls is up to a second old, which is good enough only for spreading load. Its count of
// waiting calls is exact: those need slots beyond the instances that the router has found full.
func (f *function) wantedByRoutersLocked() int {
	s := f.spec
	var calls, waiting int
	full := math.MaxInt
	for _, d := range f.demands {
		calls += d.Calls
		if d.Waiting > 0 {
			waiting += d.Waiting
			full = min(full, d.Known, len(f.current.ready))
		}
	}
	wanted := 0
	if waiting > 0 {
		wanted = full + instancesFor(waiting, s.limit)
	}
	if s.target < s.limit {
		wanted = max(wanted, instancesFor(calls+waiting, s.target))
	}
	return wanted
}

// remoteCallsLocked returns how many calls the routers last reported as running.
func (f *function) remoteCallsLocked() (calls int) {
	for _, d := range f.demands {
		calls += d.Calls
	}
	return calls
}

// routersWaitLocked reports whether any router has calls that wait for the function.
func (f *function) routersWaitLocked() bool {
	for _, d := range f.demands {
		if d.Waiting > 0 {
			return true
		}
	}
	return false
}

// publishViewLocked sends the routers the function's view, if there are routers and the view has changed.
func (f *function) publishViewLocked() {
	routers := f.tenant.opts.Routers
	if routers == nil || !f.viewChanged || f.withdrawn {
		return
	}
	f.viewChanged = false
	v := lease.View{
		Function: f.key.ID(f.uid), Tenant: f.tenant.uid,
		Limit: f.spec.limit, Target: f.spec.target, OnceOnly: f.spec.OnceOnly, Memory: f.spec.Template.Memory,
	}
	if r := f.current; r != nil {
		for _, i := range r.ready {
			v.Instances = append(v.Instances, i.remote().Endpoint())
			v.StartedIn = append(v.StartedIn, i.startedIn)
			v.Specializes = i.remote().Specializes()
		}
		if r.quotaErr != nil {
			v.Quota = r.quotaErr.Error()
		}
	}
	routers.Publish(v)
}
