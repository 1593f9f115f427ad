package executor

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/executor/capacity"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

func withPods(n int64) option { return withPlan(func(p *plan.Plan) { p.Quotas.Pods = n }) }

func (w *world) deployAll(names ...string) {
	for _, name := range names {
		w.deploy(name)
	}
}

func TestAQuotaRefusesACallWhenNothingIsIdle(t *testing.T) {
	var notices atomic.Int32
	countNotices := func(_ *world, opts *Options) {
		opts.QuotaReached = func(tenant.Tenant, string, int64, int64) { notices.Add(1) }
	}
	inWorld(t, func(w *world) {
		w.deployAll("a", "b", "c")
		busy := []*call{w.begin("a"), w.begin("b")}
		refused := w.begin("c")
		w.sleep(capacity.QuotaTimeout)
		refused.wantRefused(lease.ErrQuota, "pods has the limit 2, with 2 in use")
		w.wantEvent("QuotaReached", "pods has the limit 2")
		equal(w, "notices", notices.Load(), 1)

		w.movePlan(func(p *plan.Plan) { p.Quotas.Pods = 1 })
		w.sleep(time.Hour)
		w.wantRunning(2) // a lower quota cuts no call short
		finishAll(busy)
		w.sleep(stopTime)
		w.wantRunning(1)
	}, withPods(2), countNotices)
}

func TestAnInstanceThatCanNeverFitIsRefusedAtOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		w.editEnvironment(withMemory("2Gi"))
		w.deploy("f")
		w.begin("f").wantRefused(nil, "too large for the tenant's plan")
		w.wantEvent("OverQuota", "limitsMemory, whose limit is 1Gi")
	}, withPlan(func(p *plan.Plan) { p.Quotas.LimitsMemory = 1 << 30 }))
}

func TestSparesAreEvictedFirstAndThenTheLeastRecentlyUsed(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deployAll("a", "b", "c", "d")
		a := w.call("a")
		pooled := environment("pooled")
		pooled.Spec.Poolsize = 5
		w.create(pooled)
		w.wantSpares(2)
		b := w.call("b")
		w.sleep(time.Second)
		c := w.call("c")
		w.wantSpares(0)
		equal(w, "the instance of a", w.call("a"), a)

		w.call("d")
		w.sleep(time.Minute)
		equal(w, "a, b and c run", fmt.Sprint(a.running(), b.running(), c.running()), "true false true")
	}, withPods(3))
}

func TestAFullMachineEvictsAnInstanceOnceItIsIdle(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deployAll("a", "b", "c")
		a, b, c := w.begin("a"), w.begin("b"), w.begin("c")
		w.sleep(time.Second)
		equal(w, "the third call waits", c.waiting(), true)
		evicted := a.finish()
		w.sleep(stopTime)
		c.instance()
		equal(w, "a and b run", fmt.Sprint(evicted.running(), b.instance().running()), "false true")
	}, withMaxInstances(2))
}

func TestAQuotaOfTheClusterEvictsIdleInstancesAndThenRefuses(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deployAll("idle", "f")
		idle := w.call("idle")
		w.onStart(func(context.Context, func(*lease.Error)) error {
			return fmt.Errorf("%w: the ResourceQuota", lease.ErrQuota)
		})
		c := w.begin("f")
		w.sleep(capacity.QuotaTimeout)
		equal(w, "the idle instance runs", idle.running(), false)
		equal(w, "the call waits", c.waiting(), true)
		w.sleep(capacity.QuotaTimeout)
		c.wantRefused(lease.ErrQuota, "the ResourceQuota")
		w.wantRunning(0)
	})
}

func TestASuspendedTenantRunsNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		w.setPoolSize(1)
		w.deploy("scaled", newdeploy(1, 1))
		w.deploy("f", poolmgr(1, 1))
		running, waiting := w.begin("f"), w.begin("f")
		w.sleep(time.Second)
		w.wantRunning(3)

		began := time.Now()
		w.changeTenant(func(t *tenant.Tenant) { t.Suspended = true })
		waiting.wantRefused(lease.ErrTenant, "it is suspended")
		equal(w, "the time that a running call got", running.instance().killed.Sub(began), removalGrace)
		w.begin("f").wantRefused(lease.ErrTenant, "it is suspended")
		w.sleep(time.Minute)
		w.wantRunning(0)

		w.changeTenant(func(t *tenant.Tenant) { t.Suspended = false })
		w.sleep(time.Second)
		w.wantRunning(2)
		w.call("f")
	})
}

func TestNoInstanceStartsWithoutTheTenantsGuards(t *testing.T) {
	inWorld(t, func(w *world) {
		w.shop.Guards.Set(errors.New("no NetworkPolicy"))
		w.setPoolSize(1)
		w.deploy("f")
		w.begin("f").wantRefused(lease.ErrTenant, "no NetworkPolicy")
		equal(w, "starts", len(w.started()), 0)
		w.shop.Guards.Set(nil)
		w.sleep(cheapBackoff)
		w.call("f")
	})
}

func TestAStartThatHangsIsEvictedForAnotherFunctionsFirstInstance(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deployAll("greedy", "other")
		starts := w.holdStarts()
		greedy := w.beginMany("greedy", 2)
		other := w.begin("other")
		w.sleep(time.Second)
		starts.open()
		other.instance()
		w.wantRunning(2)
		equal(w, "the instance of the call whose start was evicted", greedy[0].finish(), greedy[1].instance())
		equal(w, "failures", value(w.metrics.coldStartErrors), 0)
	}, withPods(2))
}
