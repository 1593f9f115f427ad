package executor

import (
	"context"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/leasetest"
	"github.com/tenon-faas/tenon/test/testenv"
)

// localSubject is an executor whose starts are held up until the contract adds an instance.
type localSubject struct {
	world  *world
	starts gate
	key    string
}

func (s localSubject) Acquire(ctx context.Context) (lease.Lease, error) {
	return s.world.Acquire(ctx, "shop", s.key)
}

func (s localSubject) AddInstance() { s.starts <- struct{}{} }

func (localSubject) InstanceOf(l lease.Lease) int { return fakeOf(l).id }

func (localSubject) Function() (string, types.UID) { return "f", "f" }

func TestTheLocalLeaseKeepsTheContract(t *testing.T) {
	leasetest.Run(t, func(t *testing.T, config leasetest.Config) leasetest.Subject {
		w := newWorld(t, func(_ *world, opts *Options) { opts.QueueDepth = config.QueueDepth })
		starts := w.holdStarts()
		scaling := poolmgr(config.Instances, config.Limit)
		switch {
		case config.Spread:
			scaling = newdeploy(config.Instances, config.Instances)
		case config.OnceOnly:
			scaling = onceOnly
		}
		if !config.Version {
			w.deploy("f", scaling)
			return localSubject{w, starts, "f"}
		}
		w.deploy("f")
		w.create(w.version(1, scaling, func(s *fissionv1.FunctionSpec) { s.FunctionTimeout = leasetest.VersionTimeout }), staging("f-v1"))
		return localSubject{w, starts, "f@f-v1"}
	})
}

func TestALeaseDescribesItsInstance(t *testing.T) {
	inWorld(t, func(w *world) {
		starts := w.holdStarts()
		w.deploy("f")
		c := w.begin("f")
		w.sleep(time.Second)
		starts.open()
		c.instance()
		equal(w, "the function", c.lease.Function().Name, "f")
		equal(w, "the tenant", c.lease.Tenant(), w.shop.UID)
		equal(w, "the memory", c.lease.Memory(), 128<<20)
		equal(w, "the cold start", c.lease.ColdStart(), time.Second)
		equal(w, "the exit reason of an instance that runs", c.lease.ExitReason(), nil)
		w.begin("missing").wantRefused(lease.ErrNotFound, "")
	})
}

func TestAWarmCallAllocatesOnlyItsLease(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("f")
		w.call("f")
		ctx := w.t.Context()
		equal(w, "allocations", testing.AllocsPerRun(100, func() {
			l, err := w.Acquire(ctx, "shop", "f")
			testenv.Must(w.t, err)
			l.Answered()
			l.Release()
		}), 1)
	})
}

func TestAnInstanceEndsAfterAGracePeriod(t *testing.T) {
	const never = -1
	suspend := func(w *world) { w.changeTenant(func(t *tenant.Tenant) { t.Suspended = true }) }
	for _, tt := range []struct {
		name               string
		end                func(*world)
		terminated, killed time.Duration
	}{
		{"replaced", func(w *world) { w.setCode("second") }, link.BackgroundGrace, stopTime},
		{"reaped", func(*world) {}, idleTimeout, idleTimeout + link.StopGrace},
		{"evicted", func(w *world) {
			w.deploy("other")
			w.begin("other")
		}, 0, link.StopGrace},
		{"suspended", suspend, never, 0},
		{"suspended during the grace period", func(w *world) {
			w.setCode("second")
			time.Sleep(2 * link.BackgroundGrace)
			suspend(w)
		}, link.BackgroundGrace, 2 * link.BackgroundGrace},
	} {
		t.Run(tt.name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.deploy("f")
				i := w.call("f")
				began := time.Now()
				tt.end(w)
				<-i.done
				terminated := i.terminated.Sub(began)
				if i.terminated.IsZero() {
					terminated = never
				}
				equal(w, "the time until SIGTERM", terminated, tt.terminated)
				equal(w, "the time until the kill", i.killed.Sub(began), tt.killed)
			}, withPods(1), func(w *world, _ *Options) { w.backend.ignoresSIGTERM = true })
		})
	}
}

func TestASocketInARetiredInstanceGetsAsLongAsACall(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("f")
		socket := w.begin("f")
		i := socket.instance()
		socket.lease.Answered()
		w.sleep(time.Hour)
		w.setCode("second")
		w.sleep(socket.lease.Function().Spec.CallTimeout())
		equal(w, "the instance runs at the call's timeout", i.running(), true)
		w.sleep(stopTime)
		equal(w, "the instance runs afterwards", i.running(), false)
	})
}

func TestTheStatesOfAnInstance(t *testing.T) {
	got := ""
	for from := range stateRetired + 1 {
		for to := range stateRetired + 1 {
			if from.canBecome(to) {
				got += from.String() + ">" + to.String() + " "
			}
		}
	}
	if want := "generic>serving serving>probing serving>retired probing>serving probing>retired "; got != want {
		t.Errorf("the transitions are %s, want %s", got, want)
	}
}
