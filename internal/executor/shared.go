package executor

import (
	"context"
	"math"
	"time"

	"github.com/tenon-faas/tenon/internal/call/lease"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/instance/agent/link"
)

const (
	// minSharedIdle gives the routers time to use an instance that they asked for.
	minSharedIdle = time.Second
	// onceOnlyDrain bounds the one call of an instance, which may be a socket.
	onceOnlyDrain = 24 * time.Hour
)

// Shared is an instance that routers in other processes send calls to. It counts
// them itself, so only it knows whether it is idle.
type Shared interface {
	Instance
	Endpoint() link.Endpoint
	// Specializes reports whether its runtime takes code over HTTP.
	Specializes() bool
	// Close returns when it is known to take no more calls, however long that takes. Done follows. It reports false
	// if the backend has let go of it first, for the next leader to find.
	Close() bool
	// CloseIfIdle closes it if it has been unused that long, and says how long it has been.
	CloseIfIdle(idle time.Duration) (closed bool, unused time.Duration)
	// Check ends it, in a while, if it does not answer.
	Check()
	// Drain returns when its calls are over, with the reason if it crashed meanwhile.
	Drain(ctx context.Context) *lease.Error
}

// Routers are those processes. The methods must not block.
type Routers interface {
	Show(lease.View)
	// Ended tells why an instance broke off its calls.
	Ended(function types.UID, instance string, why *lease.Error)
	// Refuse has a router give up the calls that waited when it stated a demand.
	Refuse(router string, demand lease.Demand, why error)
}

// Demand takes a router's word, and reports whether the function is known here.
func (e *Executor) Demand(router string, d lease.Demand) bool {
	f := e.function(d.Namespace, d.Name)
	if f == nil || f.uid != d.Function {
		return false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if delete(f.demands, router); d.Calls+d.Waiting > 0 {
		if f.demands == nil {
			f.demands = map[string]lease.Demand{}
		}
		f.demands[router] = d
	}
	if f.lastDemand = time.Now(); f.pool != nil {
		f.pool.touch(f.lastDemand)
	}
	f.wake(f.lastDemand)
	for _, id := range d.Discard {
		if i := f.find(id); i != nil {
			f.retire(i)
		}
	}
	for _, id := range d.Doubt {
		if i := f.find(id); i != nil {
			i.shared.Check() // the fault may be the router's
		}
	}
	f.reap(f.lastDemand)
	return true
}

func (f *function) find(id string) *instance {
	if f.current != nil {
		for _, i := range f.current.ready {
			if i.shared.Endpoint().ID == id {
				return i
			}
		}
	}
	return nil
}

// wantShared returns how many instances the routers' calls need.
//
// Their counts of running calls are up to a second old, which is good enough only
// for spreading load. A call that waits is exact: it needs room beyond the
// instances that its router has tried.
func (f *function) wantShared() int {
	s, calls, waiting, known := f.spec, 0, 0, math.MaxInt
	for _, d := range f.demands {
		if calls += d.Calls; d.Waiting > 0 {
			waiting += d.Waiting
			known = min(known, d.Known, len(f.current.ready))
		}
	}
	want := 0
	if waiting > 0 {
		want = known + (waiting+s.limit-1)/s.limit
	}
	if s.target < s.limit {
		want = max(want, (calls+waiting+s.target-1)/s.target)
	}
	return want
}

func (f *function) showRouters() {
	if routers := f.tenant.opts.Routers; routers != nil && f.changed {
		f.changed = false
		routers.Show(f.view())
	}
}

func (f *function) view() lease.View {
	v := lease.View{Function: f.uid, Tenant: f.tenant.tenant.UID, Limit: f.spec.limit, Target: f.spec.target, OnceOnly: f.spec.OnceOnly, Memory: f.spec.Template.Memory}
	if f.current != nil {
		for _, i := range f.current.ready {
			v.Instances, v.Specializes = append(v.Instances, i.shared.Endpoint()), i.shared.Specializes()
			v.StartedIn = append(v.StartedIn, i.startedIn)
		}
		if f.current.quota != nil {
			v.Quota = f.current.quota.Error()
		}
	}
	return v
}

// fence closes a retired instance. The status waits for that, since it promises
// that no new call reaches an earlier revision, however far a router lags.
func (f *function) fence(i *instance) {
	f.fencing++
	go func() {
		if !i.shared.Close() {
			return // and so the status is the next leader's to write
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.fencing--; f.fencing == 0 {
			f.tenant.queueReport(f.name, false)
		}
	}()
}

// probe retires an instance that seems idle, if it really is.
func (f *function) probe(i *instance, idle time.Duration) {
	i.probed = true
	go func() {
		closed, unused := i.shared.CloseIfIdle(idle)
		f.mu.Lock()
		defer f.mu.Unlock()
		if i.probed, i.lastUsed = false, time.Now().Add(-unused); closed {
			f.retire(i)
		} else if unused == 0 {
			i.foundBusy = time.Now()
		}
		f.reap(time.Now())
	}()
}

func (f *function) idleTime(i *instance) time.Duration {
	if i.shared != nil {
		return max(f.spec.idle, minSharedIdle)
	}
	return f.spec.idle
}

// drainTime is how long the calls of a closed instance may go on.
func (s *spec) drainTime() time.Duration {
	if s.OnceOnly {
		return onceOnlyDrain
	}
	return s.callTimeout + time.Second
}
