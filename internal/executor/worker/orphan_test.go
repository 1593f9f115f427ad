package worker

import (
	"context"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestALeaderThatStopsLeavesItsInstancesRunning(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		worker := w.add(10)
		i := w.serve("acme")
		w.stop()
		testenv.Equal(t, "closed", i.Close(), false)
		testenv.Equal(t, "the drain", i.Drain(w.t.Context()), nil)
		i.Stop()
		w.StopAll("acme")
		if w.Vacate(w.t.Context(), "acme") == nil {
			t.Error("Vacate claims that the tenant has no instance")
		}
		pass(time.Minute)
		testenv.Equal(t, "closed in the worker", worker.stateOf(i).Closed, false)
	})
}

func TestANewLeaderAdoptsWhatIsWantedAndRetiresTheRest(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		worker := w.add(10)
		before := w.serve("acme")
		w.serve("outdated")
		w.start("generic")
		w.lead(1)

		again := tenantNamed("acme")
		again.UID = "made again"
		testenv.Equal(t, "found for another tenant of that name", w.Find(again), nil)
		testenv.Equal(t, "found without a function", w.Find(tenantNamed("generic")), nil)
		found := w.Find(tenantNamed("acme"))[0]
		testenv.Equal(t, "may serve before the adoption", w.OrphanMayServe(functionOf("acme")), true)
		adopted := found.Adopt().(executor.Sandboxed)
		found.Adopt = nil
		testenv.Equal(t, "what was found", found, executor.Found{
			Template: pythonTemplate().Digest(), Sandbox: pythonTemplate().Sandbox,
			Function: "hello-of-acme", Revision: "r1", Settings: payloadOf("acme", "").Settings(),
		})
		testenv.Equal(t, "the endpoint", adopted.Endpoint(), before.Endpoint())
		testenv.Equal(t, "may serve after the adoption", w.OrphanMayServe(functionOf("acme")), false)
		adopted.SetIdlePolicy(executor.IdlePolicy{Capped: true})

		worker.hang(wire.CloseInstance)
		kept, retired := w.RetireOrphans()
		testenv.Equal(t, "adopted and retired", []int{kept, retired}, []int{1, 1})
		pass(time.Second)
		testenv.Equal(t, "may serve until it is closed", w.OrphanMayServe(functionOf("outdated")), true)
		worker.refuseAll("", nil)
		w.lead(1)
		adopted = w.Find(tenantNamed("acme"))[0].Adopt().(executor.Sandboxed)
		w.RetireOrphans()
		pass(time.Second)
		testenv.Equal(t, "may serve in the end", w.OrphanMayServe(functionOf("outdated")), false)
		testenv.Equal(t, "instances left", worker.count(), 1)
		testenv.Equal(t, "the policy", worker.stateOf(adopted).policy, wire.Policy{Capped: true})
		stops := read(worker, func() []wire.Stop { return worker.stops })
		testenv.Equal(t, "stops", stops, []wire.Stop{{}, {Graceful: true}})
	})
}

func TestAWorkerCanClaimOnlyTheInstancesThatItWasGiven(t *testing.T) {
	inWorld(t, 2, func(w *world) {
		honest, lying := w.add(10), w.add(10)
		i := w.serve("acme")
		stolen := honest.stateOf(i)
		lying.change(func() {
			lying.instances[stolen.ID] = &stolen
			lying.changed = []wire.Instance{{ID: stolen.ID, Gone: true}}
		})
		honest.change(func() {
			honest.instances["copy"] = &fakeInstance{Instance: wire.Instance{ID: "copy", Record: stolen.Record}}
		})
		pass(time.Second)
		testenv.Equal(t, "ended by another worker's report", fired(i.Done()), false)

		w.lead(2)
		found := w.Find(tenantNamed("acme"))
		if len(found) != 1 {
			t.Fatalf("found %d instances", len(found))
		}
		testenv.Equal(t, "the endpoint", found[0].Adopt().Endpoint(), i.Endpoint())
		pass(time.Second)
		testenv.Equal(t, "instances left", []int{honest.count(), lying.count()}, []int{1, 0})
	})
}

func TestAWorkerThatMissesTheSurvey(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		worker := w.add(10)
		w.serve("acme")
		worker.change(func() { worker.cutOff = true })
		w.lead(1)
		w.RetireOrphans()
		recent := functionOf("recent")
		recent.CreationTimestamp = metav1.Now()
		testenv.Equal(t, "may serve any older function", w.OrphanMayServe(functionOf("other")), true)
		testenv.Equal(t, "may serve a new one", w.OrphanMayServe(recent), false)
		pass(time.Minute)
		testenv.Equal(t, "holds up every tenant for good", w.OrphanMayServe(functionOf("other")), false)

		worker.change(func() { worker.cutOff = false })
		pass(10 * time.Second)
		testenv.Equal(t, "instances left", worker.count(), 0)
	})
}

func TestVacateEndsOrphansTooAndWaitsForThem(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		worker := w.add(10)
		w.serve("acme")
		other := w.serve("other")
		w.lead(1)
		w.serve("acme")
		worker.refuseAll(wire.StopInstance, &wire.Failure{Message: "not now"})
		ctx, cancel := context.WithTimeout(w.t.Context(), time.Second)
		defer cancel()
		if w.Vacate(ctx, "acme") == nil {
			t.Error("Vacate has returned while the instances run")
		}
		testenv.Equal(t, "found after a stop", w.Find(tenantNamed("acme")), nil)
		worker.refuseAll("", nil)
		testenv.Must(t, w.Vacate(w.t.Context(), "acme"))
		testenv.Equal(t, "instances left", worker.count(), 1)
		testenv.Equal(t, "the other tenant's is closed", worker.stateOf(other).Closed, false)
	})
}
