package worker

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"

	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestABurstUsesEveryWorkerAndATrickleLeavesTheSurplusEmpty(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		workers := []*fakeWorker{w.add(500), w.add(500), w.add(500)}
		for n := range 20 {
			w.serve(fmt.Sprint("calm-", n))
		}
		testenv.Equal(t, "instances in the oldest", workers[0].count(), 20)

		testenv.Equal(t, "pods", w.burst(300)(), 0)
		for n, worker := range workers {
			if worker.count() < 90 {
				t.Errorf("worker %d has only %d instances", n, worker.count())
			}
		}
	})
}

func TestAFunctionsInstancesAreKeptApart(t *testing.T) {
	inWorld(t, 2, func(w *world) {
		w.opts.Min = 2
		w.add(100)
		w.add(100)
		first := w.serve("acme")
		w.serve("other") // which evens out the workers
		if first.Endpoint().Address == w.serve("acme").Endpoint().Address {
			t.Error("both instances are in one worker")
		}
	})
}

func TestOneTenantLeavesRoomForTheOthers(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		worker := w.add(100)
		for range 100 {
			w.start("greedy")
		}
		testenv.Equal(t, "its instances", worker.count(), 50)
		testenv.Equal(t, "pods of 50 other tenants", w.burst(50)(), 0)
	})
}

func TestATenantsShareGoesByMemoryToo(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		worker := w.add(100)
		worker.change(func() { worker.status.MaxMemory = 2000 << 20 })
		for pass(time.Second); w.start("greedy") != nil; pass(time.Second) {
			worker.change(func() { worker.status.Memory += 200 << 20 })
		}
		testenv.Equal(t, "its instances of 200 MiB", worker.count(), 5)
		w.serve("other")
	})
}

func TestAWorkerThatRefusesIsPassedOver(t *testing.T) {
	for name, failure := range map[string]*wire.Failure{"no room": {NoRoom: true}, "broken": {Message: "no launcher"}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 2, func(w *world) {
				first, second := w.add(10), w.add(10)
				first.refuseAll(wire.StartInstance, failure)
				w.serve("acme")
				testenv.Equal(t, "instances in the second", second.count(), 1)

				second.refuseAll(wire.StartInstance, failure)
				began := time.Now()
				if w.start("other") != nil || time.Since(began) > growthTimeout+time.Second {
					t.Errorf("after %s, want a pod within %s", time.Since(began), growthTimeout)
				}
				pass(time.Second)
				testenv.Equal(t, "instances that are counted", w.info(0).Instances+w.info(1).Instances, 1)
			})
		})
	}
}

func TestOneTenantsFailedStartsHoldUpNoOther(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		worker := w.add(10)
		worker.refuseAll(wire.StartInstance, &wire.Failure{Message: "the rules cannot be compiled"})
		testenv.Equal(t, "its start", w.start("odd"), nil)
		worker.refuseAll("", nil)
		began := time.Now()
		w.serve("other")
		testenv.Equal(t, "the other's wait", time.Since(began), 0)
	})
}

func TestStartsWaitForTheWorkerThatTheyCause(t *testing.T) {
	inWorld(t, 2, func(w *world) {
		w.add(10)
		wait := w.burst(30)
		pass(time.Second)
		testenv.Equal(t, "waiting", w.Snapshot()[0].Waiting, 20)
		second := w.addPending(100)
		pass(20 * time.Second)
		second.run()
		testenv.Equal(t, "pods", wait(), 0)
		testenv.Equal(t, "instances in the new worker", second.count(), 20)
	})
}

func TestABurstWaitsForAWorkerThatRestarts(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		worker := w.add(1000)
		worker.hang(wire.StartInstance)
		wait := w.burst(1000)
		pass(time.Second)
		worker.kill()
		pass(2 * time.Second)
		worker.setContainer(crashed(1))
		pass(10 * time.Second)
		worker.refuseAll("", nil)
		worker.run()
		testenv.Equal(t, "pods", wait(), 0)
		testenv.Equal(t, "instances", worker.count(), 1000)
	})
}

// crashed returns the status of a container that waits for its next restart.
func crashed(restarts int32) corev1.ContainerStatus {
	return corev1.ContainerStatus{
		RestartCount:         restarts,
		State:                corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}},
		LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "OOMKilled"}},
	}
}

func TestNoStartWaitsForAWorkerThatFails(t *testing.T) {
	for problem, spoil := range map[string]func(*fakeWorker){
		"no node": func(w *fakeWorker) {
			w.editPod(func(pod *corev1.Pod) {
				pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse}}
			})
		},
		"cannot be pulled": func(w *fakeWorker) {
			waiting := &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}
			w.setContainer(corev1.ContainerStatus{State: corev1.ContainerState{Waiting: waiting}})
		},
		"keeps crashing: OOMKilled": func(w *fakeWorker) { w.setContainer(crashed(crashLoopRestarts)) },
		"no user namespaces": func(w *fakeWorker) {
			w.change(func() { w.status.Problem = "no user namespaces" })
			w.run()
		},
		"has not started": func(*fakeWorker) { pass(startupTimeout) },
		"workers' key": func(w *fakeWorker) {
			w.run()
			w.kill()
			w.boot(SharedSeed([]byte("another installation's key")))
			pass(unreachableTimeout)
		},
	} {
		t.Run(problem, func(t *testing.T) {
			inWorld(t, 10, func(w *world) {
				spoil(w.addPending(10))
				pass(time.Second)
				if info := w.info(0); info.State != Failing || !strings.Contains(info.Problem, problem) {
					t.Errorf("the worker is %s: %s", info.State, info.Problem)
				}
				began := time.Now()
				testenv.Equal(t, "pods", w.burst(1)(), 1)
				testenv.Equal(t, "the wait", time.Since(began), 0)
			})
		})
	}
}

func TestStartsStopWaitingWhenNoWorkerAppears(t *testing.T) {
	inWorld(t, 10, func(w *world) {
		began := time.Now()
		testenv.Equal(t, "pods", w.burst(3)()+w.burst(3)(), 6)
		testenv.Equal(t, "the wait of both bursts", time.Since(began).Round(time.Second), growthTimeout)
		testenv.Equal(t, "fallbacks", w.Snapshot()[0].Fallbacks, 6)
	})
}

func TestAStartKeepsHalfOfItsTimeForAPod(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.addPending(10)
		ctx, cancel := context.WithTimeout(w.t.Context(), 20*time.Second)
		defer cancel()
		began := time.Now()
		i, err := w.Start(ctx, tenantNamed("acme"), pythonTemplate())
		if i != nil || err != nil || time.Since(began).Round(time.Second) != 10*time.Second {
			t.Errorf("got %v, %v after %s", i, err, time.Since(began))
		}
	})
}

func TestACancelledStartLeavesNothing(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		cancelled := func() {
			ctx, cancel := context.WithCancel(w.t.Context())
			time.AfterFunc(time.Second, cancel)
			_, err := w.Start(ctx, tenantNamed("acme"), pythonTemplate())
			testenv.Equal(t, "the error", err, context.Canceled)
			pass(time.Second)
			testenv.Equal(t, "waiting and placed", w.Snapshot()[0].Waiting+w.info(0).Instances, 0)
		}
		worker := w.addPending(10)
		cancelled()
		worker.hang(wire.StartInstance)
		worker.run()
		pass(time.Second)
		cancelled()
		testenv.Equal(t, "stops", read(worker, func() []wire.Stop { return worker.stops }), []wire.Stop{{}})
	})
}

func TestWhatNoWorkerMayRunGetsAPodAtOnce(t *testing.T) {
	inWorld(t, 10, func(w *world) {
		w.add(10)
		template := pythonTemplate()
		template.Sandbox.Language = runtimes.Ruby
		if i, err := w.Start(w.t.Context(), tenantNamed("acme"), template); i != nil || err != nil {
			t.Errorf("a language without workers got %v, %v", i, err)
		}
		mine, other := w.serve("acme"), w.serve("other")
		w.rules.needsPods.Store(true)
		w.Evict(tenantNamed("acme").UID)
		testenv.Equal(t, "leaving", []bool{fired(mine.Leaving()), fired(other.Leaving())}, []bool{true, false})
		testenv.Equal(t, "a start", w.start("acme"), nil)
		testenv.Equal(t, "fallbacks", w.Snapshot()[0].Fallbacks, 0)
	})
}

func TestWhatChangesDuringAStartIsNotMissed(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		worker := w.add(10)
		worker.intercept(wire.StartInstance, func(*http.Request) *wire.Failure {
			w.rules.version.Store(7)
			w.rules.needsPods.Store(true)
			return nil
		})
		i := w.start("acme")
		sent := read(worker, func() []wire.Tenant { return worker.tenants })
		testenv.Equal(t, "the rules", sent, []wire.Tenant{{Name: "acme", UID: "uid-acme", Version: 7}})
		testenv.Equal(t, "leaving", fired(i.Leaving()), true)
	})
}

func TestUseAndMetrics(t *testing.T) {
	inWorld(t, 2, func(w *world) {
		release := w.Use(runtimes.Python)
		w.Use(runtimes.Python)
		release()
		release()
		testenv.Equal(t, "the snapshot", w.Snapshot(), Snapshot{{Language: runtimes.Python, Functions: 1}})

		w.add(10)
		w.addPending(10)
		w.serve("acme")
		pass(time.Second)
		testenv.Must(t, testutil.GatherAndCompare(w.metrics, strings.NewReader(`
# HELP tenon_workers Workers that are starting, ready, draining or failing.
# TYPE tenon_workers gauge
tenon_workers{language="python",state="draining"} 0
tenon_workers{language="python",state="failing"} 0
tenon_workers{language="python",state="ready"} 1
tenon_workers{language="python",state="starting"} 1
# HELP tenon_workers_instances Instances in workers.
# TYPE tenon_workers_instances gauge
tenon_workers_instances{language="python"} 1
`), "tenon_workers", "tenon_workers_instances"))
	})
}
