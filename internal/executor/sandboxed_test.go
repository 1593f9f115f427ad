package executor

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/executor/idle"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

// callRemote is a router's call of the function f, which finds no instance.
func (w *world) callRemote() {
	w.t.Helper()
	w.demand("a", lease.Demand{Waiting: 1})
	w.demand("a", lease.Demand{})
}

func (w *world) wantNoFailure() {
	w.t.Helper()
	w.wantStatus("f", "Deployed")
	equal(w, "refusals", fmt.Sprint(read(w.backend, &w.backend.refusals)), "[]")
	equal(w, "failed starts and crashes", value(w.metrics.coldStartErrors)+value(w.metrics.crashes), 0)
	w.api.mu.Lock()
	defer w.api.mu.Unlock()
	equal(w, "Events", fmt.Sprint(w.api.events), "[]")
}

func TestAFunctionInWorkersHasNoPoolAndNoStandbyInstances(t *testing.T) {
	inWorld(t, func(w *world) {
		w.setPoolSize(3)
		w.warmRemote()
		w.sleep(time.Minute)
		equal(w, "cold starts", w.coldStarts(), "new=0 pool=0 standby=0 worker=1")
		equal(w, "instances, with those on standby", w.backend.count(), 1)
		w.wantRunning(1)
	}, withWorkers, withStandby)
}

func TestThePlansSettingHasNoEffectWithoutWorkers(t *testing.T) {
	inWorld(t, func(w *world) {
		w.setPoolSize(1)
		w.deploy("f")
		w.call("f")
		equal(w, "cold starts", w.coldStarts(), "new=0 pool=1 standby=0")
	}, withPlan(func(p *plan.Plan) { p.Instances.Workers = true }))
}

func TestInstancesInWorkersCountInTheQuotas(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("f")
		w.demand("a", lease.Demand{Waiting: 5})
		w.sleep(time.Minute)
		w.wantRunning(2)
		w.wantEvent("QuotaReached", "pods")
	}, withWorkers, withPods(2))
}

func TestAFunctionThatNoWorkerTakesGetsAPod(t *testing.T) {
	for name, prepare := range map[string]func(*world){
		"the workers are full": func(w *world) { w.setWorkersFull(true) },
		"the worker fails":     func(w *world) { w.onWorkerStart(func(context.Context) error { return errors.New("no pids") }) },
		"its Secrets are too large": func(w *world) {
			w.create(secret(strings.Repeat("x", wire.MaxSettings)))
			w.editFunction(usesSecret)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.deploy("f")
				prepare(w)
				w.callRemote()
				equal(w, "cold starts", w.coldStarts(), "new=1 pool=0 standby=0 worker=0")
				w.wantRunning(1)
				w.wantNoFailure()
			}, withWorkers, withPods(1))
		})
	}
}

func TestAStandbyInstanceBridgesThePodOfAFunctionThatNoWorkerTakes(t *testing.T) {
	inWorld(t, func(w *world) {
		w.setWorkersFull(true)
		w.warmRemote() // which finds the standby pool empty, and has it filled
		w.sleep(2 * idleTimeout)
		w.holdStarts()
		w.callRemote()
		equal(w, "cold starts", w.coldStarts(), "new=1 pool=0 standby=1 worker=0")
	}, withWorkers, withStandby)
}

func TestAFunctionCountsAsAUseOfWorkersWhileItCouldRunInOne(t *testing.T) {
	inWorld(t, func(w *world) {
		want := func(when string, uses int) {
			t.Helper()
			equal(w, "uses "+when, read(w.backend, &w.workers.uses), uses)
		}
		building := packageNamed("f")
		building.Spec.Source.Literal, building.Spec.Deployment.Literal = []byte("source"), nil
		w.create(building, functionNamed("f"))
		w.wantStatus("f", reasonBuilding)
		want("during the build", 1)
		w.deploy("g")
		w.editFunction(poolmgr(2, 2))
		want("with two functions", 2)
		w.changeTenant(func(t *tenant.Tenant) { t.Suspended = true })
		want("while the tenant is suspended", 0)
		equal(w, "the tenants stopped in workers", fmt.Sprint(read(w.backend, &w.workers.stopped)), "[shop]")
		w.changeTenant(func(t *tenant.Tenant) { t.Suspended = false })
		want("once it is resumed", 2)
		w.delete(functionNamed("g"))
		want("after a delete", 1)
		w.movePlan(func(p *plan.Plan) { p.Instances.Workers = false })
		want("on a plan without workers", 0)
		w.movePlan(func(p *plan.Plan) { p.Instances.Workers = true })
		want("back on a plan with workers", 1)
		testenv.Must(t, w.Remove(t.Context(), w.shop))
		want("once the tenant is removed", 0)
	}, withWorkers)
}

func TestAnInstanceInAWorkerIsToldItsIdlePolicy(t *testing.T) {
	inWorld(t, func(w *world) {
		var atLoad []IdlePolicy
		w.onLoad(func(_ context.Context, i *fakeInstance) error {
			atLoad = read(w.backend, &i.policies)
			return nil
		})
		i := w.warmRemote()
		equal(w, "the policies before the load", fmt.Sprint(atLoad), "[{5s 1m0s false }]")
		w.backend.change(func() { i.busy = true })
		w.movePlan(func(p *plan.Plan) { p.Instances.PauseAfter = 0 })
		w.editFunction(func(s *fissionv1.FunctionSpec) { s.FunctionTimeout = 7 })
		w.editFunction(poolmgr(9, 1))
		w.changeTenant(func(t *tenant.Tenant) { t.Capped = "calls" })
		equal(w, "the policies", fmt.Sprint(read(w.backend, &i.policies)),
			"[{5s 1m0s false } {0s 1m0s false } {0s 7s false } {0s 7s true "+string(idle.Capped)+"}]")
	}, withWorkers, withPlan(func(p *plan.Plan) { p.Instances.PauseAfter = 5 * time.Second }))
}

func TestAWorkerIsToldWhyAnInstanceGetsNoTimeForItsWork(t *testing.T) {
	for want, end := range map[idle.Denial]func(*world){
		"":           func(w *world) { w.setCode("second") },
		idle.Deleted: func(w *world) { w.delete(functionNamed("f")) },
		idle.Evicted: func(w *world) { w.deploy("other", newdeploy(1, 1)) },
	} {
		inWorld(t, func(w *world) {
			i := w.warmRemote()
			end(w)
			w.sleep(time.Second)
			equal(w, "the instance runs", i.running(), false)
			policies := read(w.backend, &i.policies)
			equal(w, "the last denial", policies[len(policies)-1].Denial, want)
		}, withWorkers, withPods(1))
	}
}

func TestAChangeOfSandboxReplacesInstancesAndKeepsTheRevision(t *testing.T) {
	inWorld(t, func(w *world) {
		w.warmRemote()
		_, first := w.status("f")
		for at, change := range []func(*plan.Plan){
			func(p *plan.Plan) { p.Instances.FreshInterpreters = true },
			func(p *plan.Plan) { p.Instances.Workers = false },
			func(p *plan.Plan) { p.Instances.Workers = true },
		} {
			w.movePlan(change)
			w.wantRunning(0)
			w.callRemote()
			w.wantView(fmt.Sprint(at + 2))
		}
		equal(w, "cold starts", w.coldStarts(), "new=1 pool=0 standby=0 worker=3")
		_, revision := w.status("f")
		equal(w, "the revision", revision, first)
		w.wantNoFailure()
	}, withWorkers)
}

func TestANewLeaderAdoptsPodsAndTheSandboxesThatMatch(t *testing.T) {
	inWorld(t, func(w *world) {
		payload := w.warmRemote().payload
		current := w.lookup("shop", "f").spec.Template.Sandbox
		outdated := current
		outdated.Fresh = true
		testenv.Must(t, w.Remove(t.Context(), w.shop))
		orphan := func(sandbox Sandbox, i Remote) Found {
			return Found{
				Function: "f", Revision: payload.Revision, Settings: payload.Settings(), Sandbox: sandbox,
				Adopt: func() Remote { return i },
			}
		}
		matching := w.workers.add()
		inWorkers := []Found{orphan(current, matching), orphan(outdated, w.workers.add())}
		pods := []Found{orphan(Sandbox{}, w.backend.add(false).(fakeRemote))}
		w.backend.change(func() { w.workers.found, w.backend.found, w.workers.orphanOf = inWorkers, pods, "f" })
		testenv.Must(t, w.Add(t.Context(), w.shop))
		w.wantView("2 4")
		equal(w, "the policies of the adopted sandbox", len(read(w.backend, &matching.policies)), 1)
		equal(w, "f is live beside an orphan in a worker", w.isLive("f"), false)
		w.backend.change(func() { w.workers.orphanOf = "" })
		equal(w, "f is live once the orphan is gone", w.isLive("f"), true)

		w.plans[plan.Team].Instances.Workers = false
		testenv.Must(t, w.Remove(t.Context(), w.shop))
		pods = []Found{orphan(Sandbox{}, w.backend.add(false).(fakeRemote))}
		w.backend.change(func() { w.backend.found = pods })
		testenv.Must(t, w.Add(t.Context(), w.shop))
		w.wantView("5")
	}, withWorkers)
}

func TestTheLossOfAWorkerIsNoFailureOfItsFunctions(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("f", newdeploy(1, 1))
		for range 3 {
			all := w.started()
			all[len(all)-1].exit(&lease.Error{Reason: ReasonWorkerLost, Public: "the worker is lost"})
			w.wantView(fmt.Sprint(len(all) + 1))
		}
		equal(w, "the exits that the routers know", len(read(w.backend, &w.backend.exits)), 3)

		w.onLoad(func(context.Context, *fakeInstance) error { return ErrInterrupted })
		w.started()[3].Stop()
		w.demand("a", lease.Demand{Waiting: 1})
		w.onLoad(nil)
		w.sleep(interruptedBackoff)
		w.wantView("6")
		w.wantNoFailure()
	}, withWorkers)
}

func TestAnInstanceInAWorkerCostsNoRequestAndOneGoroutine(t *testing.T) {
	inWorld(t, func(w *world) {
		const functions = 50
		wake := func() {
			for n := range functions {
				d := w.demandFor("shop", fmt.Sprint("f", n))
				d.Waiting = 1
				w.Demand("a", d)
				synctest.Wait()
				d.Waiting = 0
				w.Demand("a", d)
			}
			w.wantRunning(functions)
		}
		for n := range functions {
			w.deploy(fmt.Sprint("f", n))
		}
		wake() // which reads the code
		w.sleep(2 * idleTimeout)
		w.wantRunning(0)

		requests, goroutines := w.api.requests.Load(), runtime.NumGoroutine()
		wake()
		if more := runtime.NumGoroutine() - goroutines; more > functions+functions/5 {
			t.Errorf("%d instances take %d goroutines", functions, more)
		}
		w.sleep(2 * idleTimeout)
		w.wantRunning(0)
		equal(w, "requests to the API", w.api.requests.Load()-requests, 0)
		equal(w, "the requests before are counted", requests > 0, true)
	}, withWorkers)
}
