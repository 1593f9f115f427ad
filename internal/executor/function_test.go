package executor

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

func TestAnUpdateUnderLoadFailsNoCall(t *testing.T) {
	for name, strategy := range map[string]functionOption{"poolmgr": poolmgr(0, 2), "newdeploy": newdeploy(1, 2)} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.deploy("f", strategy)
				slow := w.begin("f")
				load, stop := context.WithCancel(w.t.Context())
				var callers sync.WaitGroup
				defer callers.Wait()
				defer stop()
				for range 3 {
					callers.Go(func() {
						for load.Err() == nil {
							l, err := w.Acquire(w.t.Context(), "shop", "f")
							if err != nil {
								w.t.Error(err)
								return
							}
							time.Sleep(30 * time.Millisecond)
							l.Release()
						}
					})
				}
				_, previous := w.status("f")
				for version := range 3 {
					w.setCode(fmt.Sprint(version))
					reached := w.call("f").payload.Revision
					_, revision := w.status("f")
					equal(w, "the revision is unchanged", revision == previous, false)
					equal(w, "the revision of the first call after the update", reached, revision)
					previous = revision
				}
				w.sleep(stopTime)
				equal(w, "the first instance runs during its call", slow.instance().running(), true)
				first := slow.finish()
				w.sleep(stopTime)
				equal(w, "the first instance runs after its call", first.running(), false)
			})
		})
	}
}

func TestAnUpdateCancelsTheOldRevisionsStart(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("f")
		w.onLoad(func(ctx context.Context, _ *fakeInstance) error { return gate(nil).pass(ctx) })
		c := w.begin("f")
		w.onLoad(nil)
		w.setCode("second")
		equal(w, "the call's instance", c.instance().id, 2)
		w.wantRunning(1)
		equal(w, "failures", value(w.metrics.coldStartErrors), 0)
	})
}

func TestAChangeOfScalingKeepsTheInstances(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("f", poolmgr(1, 1))
		calls := w.beginMany("f", 2)
		w.editFunction(poolmgr(1, 2))
		equal(w, "calls in each instance", finishAll(calls), "[2]")
	})
}

func TestDeletingAFunctionRefusesOnlyTheCallsThatWait(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("f", poolmgr(1, 1))
		running, waiting := w.begin("f"), w.begin("f")
		w.delete(functionNamed("f"))
		waiting.wantRefused(lease.ErrNotFound, "")
		w.sleep(stopTime)
		w.wantRunning(1)
		running.finish()
		w.sleep(stopTime)
		w.wantRunning(0)
	})
}

func TestCallsWaitBrieflyForAMissingPackage(t *testing.T) {
	inWorld(t, func(w *world) {
		w.create(functionNamed("late"), functionNamed("never"))
		late, never := w.begin("late"), w.begin("never")
		w.sleep(settleTime / 2)
		w.create(packageNamed("late"))
		late.instance()
		equal(w, "the other call waits", never.waiting(), true)
		w.sleep(settleTime / 2)
		never.wantRefused(nil, `no Package "never"`)
		w.wantStatus("never", "PackageNotFound")
	})
}

func TestReferencesStayInTheirNamespace(t *testing.T) {
	inWorld(t, func(w *world) {
		for name, change := range map[string]functionOption{
			"secret":      func(s *fissionv1.FunctionSpec) { s.Secrets = []fissionv1.Reference{{Namespace: "victim", Name: "s"}} },
			"package":     func(s *fissionv1.FunctionSpec) { s.Package.PackageRef.Namespace = "victim" },
			"environment": func(s *fissionv1.FunctionSpec) { s.Environment.Namespace = "victim" },
		} {
			w.deploy(name, change)
			w.begin(name).wantRefused(nil, "references stay in their own namespace")
		}
	})
}

func secret(password string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: objectMeta("db"), Data: map[string][]byte{"password": []byte(password)}}
}

func (w *world) setPassword(password string) {
	editObject(w, secret(""), func(s *corev1.Secret) { s.Data = secret(password).Data })
}

func TestInstancesFollowTheirSecrets(t *testing.T) {
	inWorld(t, func(w *world) {
		password := func() string { return string(w.call("f").payload.Files["/secrets/shop/db/password"]) }
		w.deploy("f", usesSecret)
		w.begin("f").wantRefused(nil, `no Secret "db"`)
		equal(w, "instances that a missing Secret used up", len(w.started()), 0)
		w.create(secret("one"))
		w.sleep(cheapBackoff)
		equal(w, "the password", password(), "one")
		w.setPassword("two")
		equal(w, "the password after a change", password(), "two")
		w.delete(secret(""))
		equal(w, "the password while the Secret is deleted", password(), "two")
		w.create(secret("three"))
		equal(w, "the password of the new Secret", password(), "three")
	})
}

func TestAPlanWithAnotherCPUCapReplacesTheInstances(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("f")
		first := w.call("f")
		w.movePlan(func(p *plan.Plan) { p.Instances.LongestIdle = time.Hour })
		equal(w, "the instance after another change of the plan", w.call("f"), first)
		w.movePlan(func(p *plan.Plan) { p.Instances.LimitCPU = 500 })
		equal(w, "the old instance takes the call", w.call("f") == first, false)
		w.sleep(stopTime)
		w.wantRunning(1)
	})
}
