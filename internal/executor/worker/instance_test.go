package worker

import (
	"bytes"
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/executor/idle"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/test/testenv"
)

func (w *fakeWorker) stateOf(i executor.Remote) fakeInstance {
	return read(w, func() fakeInstance { return *w.instances[i.Endpoint().ID] })
}

func expectLost(t *testing.T, i executor.Remote) {
	t.Helper()
	if !fired(i.Done()) {
		t.Fatal("the instance has not ended")
	}
	if reason := i.ExitReason(); reason == nil || reason.Reason != executor.ReasonWorkerLost || reason.Own {
		t.Errorf("its exit reason is %+v", reason)
	}
}

func TestAnInstancesLife(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		worker := w.add(10)
		i := w.start("acme")
		testenv.Equal(t, "the key for routers", i.Endpoint().Key, worker.key)
		i.SetIdlePolicy(executor.IdlePolicy{PauseAfter: time.Second})
		testenv.Must(t, i.Load(w.t.Context(), payloadOf("acme", "small")))
		i.SetIdlePolicy(executor.IdlePolicy{PauseAfter: time.Second})
		pass(time.Second)
		testenv.Equal(t, "the policy of the load", worker.stateOf(i).policy, wire.Policy{PauseAfter: time.Second})
		testenv.Equal(t, "policies sent", read(worker, func() int { return worker.asked[wire.PutPolicy] }), 0)

		i.SetIdlePolicy(executor.IdlePolicy{PauseAfter: time.Minute})
		i.SetIdlePolicy(executor.IdlePolicy{Capped: true})
		pass(time.Second)
		testenv.Equal(t, "the last policy", worker.stateOf(i).policy, wire.Policy{Capped: true})

		worker.change(func() { worker.instances[i.Endpoint().ID].Unused = time.Minute })
		if closed, unused := i.CloseIfIdle(time.Hour); closed || unused != time.Minute || fired(i.Done()) {
			t.Errorf("an instance in use: closed is %t, after %s", closed, unused)
		}
		if closed, _ := i.CloseIfIdle(time.Minute); !closed || !fired(i.Done()) || !i.Close() {
			t.Error("an idle instance is not closed")
		}
		testenv.Equal(t, "the reasons", []*lease.Error{i.ExitReason(), i.Drain(w.t.Context())}, []*lease.Error{nil, nil})
		i.SetIdlePolicy(executor.IdlePolicy{Denial: idle.Evicted})
		pass(time.Second)
		testenv.Equal(t, "the policy once closed", worker.stateOf(i).policy, wire.Policy{Denial: string(idle.Evicted)})
		i.Terminate()
		i.Stop()
		i.Stop()
		testenv.Equal(t, "stops", read(worker, func() []wire.Stop { return worker.stops }), []wire.Stop{{Graceful: true}})
		testenv.Equal(t, "instances", w.info(0).Instances, 0)
	})
}

func TestALargeArchiveIsSentOnlyWhenAskedFor(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		worker := w.add(10)
		w.serve("acme")
		large := bytes.Repeat([]byte("x"), smallArchive+1)
		w.writeCode("large", large)
		i := w.start("acme")
		testenv.Must(t, i.Load(w.t.Context(), payloadOf("acme", "large")))
		sizes := read(worker, func() []int64 { return worker.loads })
		testenv.Equal(t, "the sizes sent", sizes, []int64{16, 0, smallArchive + 1})
		testenv.Equal(t, "the archive is whole", bytes.Equal(worker.stateOf(i).archive, large), true)
	})
}

func TestAFailedLoadSaysWhoIsAtFault(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		worker := w.add(10)
		load := func(tenant string, failure *wire.Failure) error {
			worker.refuseAll(wire.LoadInstance, failure)
			i := w.start(tenant)
			defer i.Stop()
			return i.Load(w.t.Context(), payloadOf(tenant, "small"))
		}
		why := &lease.Error{Reason: "LoadFailed", Detail: "SyntaxError"}
		testenv.Equal[error](t, "the function's", load("acme", &wire.Failure{Why: why}), why)
		testenv.Equal(t, "nobody's", load("acme", &wire.Failure{Interrupted: true}), executor.ErrInterrupted)
		testenv.Equal(t, "no room", load("large", &wire.Failure{NoRoom: true}), executor.ErrInterrupted)

		// The start that is tried again must not meet the same refusal for ever.
		testenv.Equal(t, "the next start of that tenant", w.start("large"), nil)
		testenv.Must(t, load("acme", nil))
	})
}

func TestACrashIsReported(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		worker := w.add(10)
		serving, closed := w.serve("acme"), w.serve("acme")
		closed.Close()
		why := &lease.Error{Reason: "InstanceEnded", Public: "the function ran out of memory", Own: true}
		worker.change(func() {
			for id := range worker.instances {
				worker.changed = append(worker.changed, wire.Instance{ID: id, Closed: true, Gone: true, ExitReason: why})
			}
		})
		pass(time.Second)
		testenv.Equal(t, "the exit reason", serving.ExitReason(), why)
		testenv.Equal(t, "that of the closed one", closed.ExitReason(), nil)
		testenv.Equal(t, "its drain", closed.Drain(w.t.Context()), why)
		testenv.Equal(t, "what the worker still remembers", worker.count(), 0)
	})
}

func TestAKilledWorkerEndsItsInstancesAtOnce(t *testing.T) {
	for name, confirm := range map[string]func(*fakeWorker){
		"the node reports it": func(w *fakeWorker) { w.setContainer(crashed(0)) },
		"it has a new key":    func(w *fakeWorker) { w.boot(SharedSeed([]byte(installationKey))) },
		"its pod is gone":     func(w *fakeWorker) { w.world.pods.remove(w.pod.Name) },
		"it was evicted": func(w *fakeWorker) {
			w.editPod(func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed })
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 1, func(w *world) {
				worker := w.add(10)
				serving, loading := w.serve("acme"), w.start("acme")
				worker.hang(wire.LoadInstance)
				time.AfterFunc(time.Second, worker.kill)
				err := loading.Load(w.t.Context(), payloadOf("acme", "small"))
				if !errors.Is(err, executor.ErrInterrupted) {
					t.Errorf("the load ended with %v", err)
				}
				pass(100 * time.Millisecond)
				expectLost(t, serving)

				closed := inBackground(func() { testenv.Equal(t, "closed", serving.Close(), true) })
				pass(time.Second)
				testenv.Equal(t, "closed on a refused connection alone", fired(closed), false)
				confirm(worker)
				pass(time.Second)
				testenv.Equal(t, "closed in the end", fired(closed), true)
				testenv.Must(t, w.Vacate(w.t.Context(), "acme"))
			})
		})
	}
}

func TestAShortOutageEndsNoInstance(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		worker := w.add(10)
		i, ended := w.serve("acme"), w.serve("acme")
		worker.change(func() { worker.cutOff = true })
		i.SetIdlePolicy(executor.IdlePolicy{Capped: true})
		pass(reportTimeout + time.Second)
		worker.change(func() {
			worker.cutOff = false
			delete(worker.instances, ended.Endpoint().ID)
		})
		pass(time.Minute)
		testenv.Equal(t, "done", []bool{fired(i.Done()), fired(ended.Done())}, []bool{false, true})
		testenv.Equal(t, "the policy", worker.stateOf(i).policy, wire.Policy{Capped: true})
	})
}

func TestAnUnreachableWorkerIsGivenUpAndCleanedUp(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		worker := w.add(10)
		i := w.serve("acme")
		worker.change(func() { worker.cutOff = true })
		closed := inBackground(func() { i.Close() })
		pass(unreachableTimeout + time.Second)
		expectLost(t, i)
		testenv.Equal(t, "the state", w.info(0).State, Failing)
		began := time.Now()
		_ = i.Drain(w.t.Context())
		i.Stop()
		testenv.Equal(t, "the time of its drain and stop", time.Since(began), 0)

		pass(time.Minute)
		testenv.Equal(t, "closed while routers may reach it", fired(closed), false)
		worker.change(func() { worker.cutOff = false })
		pass(10 * time.Second)
		testenv.Equal(t, "closed", fired(closed), true)
		testenv.Equal(t, "instances left", worker.count(), 0)
		w.serve("acme")
	})
}

func countLeaving(instances []executor.Sandboxed) (leaving int) {
	for _, i := range instances {
		if fired(i.Leaving()) {
			leaving++
		}
	}
	return leaving
}

func TestADrainingWorkerHandsOverOnceAnotherIsReady(t *testing.T) {
	for name, drain := range map[string]func(*world, *fakeWorker){
		"scaled down": func(w *world, old *fakeWorker) { testenv.Must(w.t, w.Drain(w.t.Context(), old.pod.UID)) },
		"deleted": func(_ *world, old *fakeWorker) {
			old.editPod(func(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.Now()) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 2, func(w *world) {
				old := w.add(100)
				var instances []executor.Sandboxed
				for n := range 80 {
					instances = append(instances, w.serve(fmt.Sprint("tenant-", n)))
				}
				drain(w, old)
				next := w.addPending(100)
				pass(successorTimeout / 2)
				testenv.Equal(t, "leaving with nowhere to go", countLeaving(instances), 0)
				next.run()
				pass(time.Second)
				if leaving := countLeaving(instances); leaving == 0 || leaving == 80 {
					t.Errorf("%d of 80 are leaving after a second", leaving)
				}
				pass(2 * time.Second)
				testenv.Equal(t, "leaving in the end", countLeaving(instances), 80)
				testenv.Equal(t, "ended by the fleet", fired(instances[0].Done()), false)
				w.serve("acme")
				testenv.Equal(t, "instances in the next", next.count(), 1)
			})
		})
	}
}

func TestADrainingWorkerDoesNotWaitForEver(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		worker := w.add(10)
		i := w.serve("acme")
		worker.change(func() { worker.status.Draining = true })
		pass(successorTimeout + time.Second)
		testenv.Equal(t, "leaving", fired(i.Leaving()), true)
	})
}

// Else the scaler would add a replica for it, beside the pod that the ReplicaSet makes.
func TestAWorkerThatStopsCountsAsDeletedBeforeTheWatchSaysSo(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		worker := w.add(10)
		worker.change(func() { worker.status.Draining, worker.status.Stopping = true, true })
		pass(2 * wire.Heartbeat)
		testenv.Equal(t, "deleting", w.Snapshot()[0].Workers[0].Deleting, true)
	})
}

// A pod that is deleted by force, or loses its label, leaves the watch while it still serves.
func TestAWorkerThatVanishesIsKeptUntilItIsEmpty(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		worker := w.add(10)
		i := w.serve("acme")
		w.pods.remove(worker.pod.Name)
		pass(time.Second)
		testenv.Equal(t, "leaving and done", []bool{fired(i.Leaving()), fired(i.Done())}, []bool{true, false})
		i.Stop()
		pass(time.Second)
		testenv.Equal(t, "instances left", worker.count(), 0)
		testenv.Equal(t, "the snapshot", w.Snapshot(), nil)
	})
}

func TestAKillOvertakesAGracefulStop(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		worker := w.add(10)
		i := w.serve("acme")
		worker.hang(wire.StopInstance)
		i.Terminate()
		stopped := inBackground(i.Stop)
		pass(time.Second)
		worker.refuseAll("", nil)
		w.StopAll("acme")
		pass(time.Second)
		testenv.Equal(t, "stopped", fired(stopped), true)
		testenv.Equal(t, "stops", read(worker, func() []wire.Stop { return worker.stops }), []wire.Stop{{}})
	})
}
