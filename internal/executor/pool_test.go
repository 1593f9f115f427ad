package executor

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/tenant"
)

func (w *world) wantSpares(want int) {
	w.t.Helper()
	equal(w, "spares", value(w.metrics.pooled), want)
}

func withMemory(limit string) func(*fissionv1.EnvironmentSpec) {
	return func(s *fissionv1.EnvironmentSpec) {
		s.Resources = &runtime.RawExtension{Raw: []byte(`{"limits":{"memory":"` + limit + `"}}`)}
	}
}

func TestAPoolServesColdStartsAndRefills(t *testing.T) {
	inWorld(t, func(w *world) {
		w.setPoolSize(2)
		w.deploy("f")
		w.deploy("g")
		w.wantSpares(2)
		w.begin("f")
		w.wantSpares(1)
		w.begin("g")
		w.begin("g")
		equal(w, "cold starts", w.coldStarts(), "new=1 pool=2 standby=0")
		w.sleep(refillDelay)
		w.wantSpares(2)
		w.wantRunning(5)
	})
}

func TestAPoolFollowsItsEnvironment(t *testing.T) {
	inWorld(t, func(w *world) {
		w.setPoolSize(2)
		w.deploy("f")
		w.editEnvironment(func(s *fissionv1.EnvironmentSpec) { s.Version = 2 })
		w.wantSpares(3)

		old := w.started()[0]
		w.editEnvironment(withMemory("300Mi"))
		equal(w, "a spare of the old template runs", old.running(), false)
		w.wantRunning(3)

		w.delete(environment("env"))
		w.wantRunning(0)
		w.sleep(settleTime)
		w.begin("f").wantRefused(nil, `no Environment "env"`)
	})
}

func TestAPoolSleepsAndWakes(t *testing.T) {
	inWorld(t, func(w *world) {
		w.setPoolSize(1)
		w.deploy("f")
		for range 2 {
			w.sleep(poolIdle - time.Minute)
			w.wantSpares(1)
			w.sleep(2 * time.Minute)
			w.wantRunning(0)
			w.call("f")
		}
	})
}

func TestAConsoleTenantsUnusedEnvironmentHasNoPool(t *testing.T) {
	inWorld(t, func(w *world) {
		equal(w, "the error of Remove", w.Remove(w.t.Context(), w.shop), nil)
		w.changeTenant(func(t *tenant.Tenant) { t.Console = true })
		w.setPoolSize(2)
		w.wantRunning(0)
		w.deploy("f")
		w.wantSpares(2)
		w.delete(functionNamed("f"))
		w.wantRunning(0)
	})
}

func TestACallTakesASpareThatIsStillStarting(t *testing.T) {
	inWorld(t, func(w *world) {
		starts := w.holdStarts()
		w.setPoolSize(3)
		w.deploy("f")
		c := w.begin("f")
		starts <- struct{}{}
		c.instance()
		equal(w, "cold starts", w.coldStarts(), "new=0 pool=1 standby=0")
	})
}

func TestASpareThatExitsIsReplacedAfterAPause(t *testing.T) {
	inWorld(t, func(w *world) {
		w.setPoolSize(1)
		w.started()[0].crash()
		w.wantSpares(0)
		w.sleep(firstPoolBackoff)
		w.wantSpares(1)
	})
}

func TestAPoolBacksOffWhileItsStartsFail(t *testing.T) {
	inWorld(t, func(w *world) {
		var tries atomic.Int32
		w.onStart(func(context.Context, func(*lease.Error)) error {
			tries.Add(1)
			return &lease.Error{Reason: "NotStarted", Detail: "no such image"}
		})
		w.setPoolSize(3)
		w.sleep(time.Minute)
		equal(w, "tries, at 0, 4, 12, 28 and 58 s", tries.Load(), 5)
		w.wantEvent("NotStarted", "no such image")
		w.onStart(nil)
		w.sleep(maxBackoff)
		w.wantSpares(3)
	})
}
