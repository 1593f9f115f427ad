package executor

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

// demandKey sends a router's demand for a key of f.
func (w *world) demandKey(key string, d lease.Demand) (known bool) {
	d.Namespace, d.Name, d.Function = "shop", key, versions.ParseKey(key).ID("f")
	defer synctest.Wait()
	return w.Demand("a", d)
}

// warmKey returns the instance that a router's call of a key has started.
func (w *world) warmKey(key string) *fakeInstance {
	w.demandKey(key, lease.Demand{Waiting: 1})
	w.demandKey(key, lease.Demand{})
	all := w.started()
	return all[len(all)-1]
}

func TestEachKeyRunsItsOwnCodeWithItsOwnSettings(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deployVersions()
		w.create(stagingSettings("staging"), staging("f-v1"))
		w.sleep(settleTime)
		w.wantKeys("f@f-v1 f@f-v1@f-staging")
		production, stage := w.call("f@f-v1"), w.call("f@f-v1@f-staging")
		w.wantRuns(production, "code 1", "1")
		w.wantRuns(stage, "code 1", "staging")
		w.wantRuns(w.call("f@f-v2"), "code 2", "2")
		equal(w, "the unpacked code of one version's keys", stage.payload.Code, production.payload.Code)
		equal(w, "the function that logs and usage name", fmt.Sprint(stage.payload.Function.Name, stage.payload.Function.UID), "ff")
		w.begin("f@f-v3").wantRefused(lease.ErrNotFound, "")
		_, revision := w.status("f")
		equal(w, "the revision in the status", revision, production.payload.Revision)
	})
}

func TestTheBareNameOfAPublishedFunctionRunsItsVersion(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deployVersions(newdeploy(1, 1))
		w.create(packageNamed("f"))
		w.sleep(time.Minute)
		w.wantKeys("f@f-v1")
		w.wantRunning(1)
		w.wantRuns(w.call("f"), "code 1", "1")
		w.publish("f-v2")
		w.wantRuns(w.call("f"), "code 2", "2")
	})
}

func TestAnEditedFunctionRunsAsWrittenWithItsVersionsSettings(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deployVersions()
		w.create(packageNamed("f"))
		w.editFunction(poolmgr(7, 1))
		w.wantRuns(w.call("f"), "first", "1")

		w.publish("f-v3")
		c := w.begin("f")
		equal(w, "the change is live before its version is seen", w.isLive("f"), false)
		w.create(w.version(3))
		w.wantRuns(c.finish(), "first", "3")

		w.delete(w.version(3))
		c = w.begin("f")
		w.sleep(settleTime)
		c.wantRefused(nil, `the version "f-v3", which holds its variables, is missing`)
		w.wantStatus("f", "VersionNotFound")
	})
}

func TestAStageNeverRunsWithProductionsVariables(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deployVersions()
		const key = "f@f-v1@f-staging"
		c := w.begin(key)
		w.sleep(settleTime)
		c.wantRefused(nil, `no variables for the stage "f-staging"`)
		w.sleep(time.Minute)
		c = w.begin(key)
		w.wantRunning(0)
		w.create(stagingSettings("one"), staging("f-v1"))
		w.wantRuns(c.finish(), "code 1", "one")

		editObject(w, stagingSettings(""), func(s *tenonv1.FunctionSettings) { s.Spec = stagingSettings("two").Spec })
		second := w.call(key)
		w.wantRuns(second, "code 1", "two")
		editObject(w, stagingSettings(""), func(s *tenonv1.FunctionSettings) { s.Spec.Stages = nil })
		equal(w, "the instance of a call that was routed just before", w.call(key), second)
		w.sleep(leaveTime + settleTime + stopTime)
		w.wantRunning(0)
		w.wantKeys("f@f-v1")
	})
}

func TestEveryKeyWaitsForTheSettingsThatWereMadeForItsFunction(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deployVersions()
		editObject(w, functionNamed("f"), func(fn *fissionv1.Function) { fn.Annotations[tenonv1.PairAnnotation] = "pair" })
		c := w.begin("f@f-v2")
		w.sleep(settleTime)
		c.wantRefused(nil, "FunctionSettings that were made for it are missing")
	})
}

func TestOnlyAKeyWithAPointerKeepsInstances(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deployVersions(newdeploy(2, 2))
		w.wantRunning(2)
		preview := w.call("f@f-v2")
		w.sleep(idleTimeout - time.Second)
		w.wantRunning(3)
		w.sleep(time.Second + stopTime)
		equal(w, "the preview's instance runs", preview.running(), false)
		w.wantKeys("f@f-v1")

		w.create(staging("f-v2"))
		w.wantRunning(4)
		w.delete(staging(""))
		w.sleep(leaveTime + settleTime + stopTime)
		w.wantRunning(2)
		w.wantKeys("f@f-v1")
	})
}

func TestAKeyThatItsPointerHasLeftServesItsCallsAndGoes(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deployVersions(poolmgr(1, 1))
		calls := w.beginMany("f@f-v1", 2)
		w.publish("f-v2")
		equal(w, "the change is live", w.isLive("f"), true)
		w.sleep(10 * time.Second)
		old := calls[0].finish()
		w.sleep(10 * time.Second)
		equal(w, "the instance of the call that waited", calls[1].finish(), old)
		w.sleep(stopTime)
		w.wantRunning(0)

		starts := w.holdStarts()
		w.publish("f-v1")
		racing := w.begin("f@f-v2")
		w.sleep(10 * time.Second)
		starts.open()
		w.wantRuns(racing.finish(), "code 2", "2")
		w.sleep(leaveTime + settleTime + stopTime)
		w.wantRunning(0)
		w.wantKeys("f@f-v1")
	})
}

func TestAPromotedVersionKeepsItsInstance(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deployVersions()
		w.create(staging("f-v2"))
		tested := w.call("f@f-v2")
		w.publish("f-v2")
		w.delete(staging(""))
		w.sleep(time.Minute)
		equal(w, "production's instance", w.call("f@f-v2"), tested)
	})
}

func TestEveryKeyEndsWithItsVersionFunctionOrTenant(t *testing.T) {
	for name, tt := range map[string]struct {
		end  func(*world)
		left int
	}{
		"version":  {func(w *world) { w.delete(w.version(2)) }, 1},
		"function": {func(w *world) { w.delete(functionNamed("f")) }, 0},
		"tenant":   {func(w *world) { w.changeTenant(func(t *tenant.Tenant) { t.Suspended = true }) }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.deployVersions()
				w.call("f@f-v1")
				w.call("f@f-v2")
				tt.end(w)
				w.sleep(stopTime)
				w.wantRunning(tt.left)
				w.begin("f@f-v2").wantRefused(nil, "")
			})
		})
	}
}

func TestAChangedSecretOrEnvironmentRestartsEveryKey(t *testing.T) {
	inWorld(t, func(w *world) {
		w.create(secret("one"))
		w.deployVersions(usesSecret)
		for _, change := range []func(){func() { w.setPassword("two") }, func() { w.editEnvironment(withMemory("64Mi")) }} {
			production, preview := w.call("f@f-v1"), w.call("f@f-v2")
			change()
			equal(w, "production's instance is the same", w.call("f@f-v1") == production, false)
			equal(w, "the preview's instance is the same", w.call("f@f-v2") == preview, false)
		}
	})
}

func TestAllKeysShareTheTenantsQuota(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deployVersions()
		busy, waiting := w.begin("f@f-v1"), w.begin("f@f-v2")
		w.sleep(5 * time.Second)
		w.wantRunning(1)
		busy.finish()
		w.sleep(time.Second)
		w.wantRuns(waiting.finish(), "code 2", "2")
		w.wantRunning(1)
	}, withPods(1))
}

func TestAPreviewThatFailsKeepsItsBackoffAndIsThenForgotten(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deployVersions()
		w.onLoad(failToLoad)
		for range 20 {
			w.begin("f@f-v2").wantRefused(nil, "no database")
			w.sleep(3 * time.Second)
		}
		equal(w, "starts within a minute", len(w.started()), 6)
		w.wantStatus("f", "Deployed")
		w.sleep(2 * maxBackoff)
		w.wantKeys("f@f-v1")
	})
}

func TestAVersionWithoutCodeRunsItsPackageWhileThatMatches(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deployVersions()
		v := w.version(3, func(s *fissionv1.FunctionSpec) { s.Package.PackageRef.Name = "copy" })
		v.Spec.Code, v.Spec.Settings, v.Spec.PackageDigest = nil, nil, "sha256:"+sumOf("first")
		w.create(v)
		c := w.begin("f@f-v3")
		w.create(packageNamed("copy"))
		w.wantRuns(c.finish(), "first", "1")
		editObject(w, packageNamed("copy"), func(pkg *fissionv1.Package) { pkg.Spec.Deployment.Literal = []byte("edited") })
		w.begin("f@f-v3").wantRefused(nil, `the Package "copy" no longer has the code of the version "f-v3"`)
	})
}

func TestAVersionThatDidNotBuildSaysWhy(t *testing.T) {
	inWorld(t, func(w *world) {
		v := w.version(1)
		v.Spec.Code.Deployment = nil
		v.Annotations = map[string]string{tenonv1.FailureAnnotation: "syntax error"}
		w.create(v, functionNamed("f"))
		w.publish("f-v1")
		w.begin("f@f-v1").wantRefused(nil, "did not build:\nsyntax error")
		w.wantStatus("f", "BuildFailed")
	})
}

func TestAChangeOfOnlyAnAnnotationOrAnAliasIsAwaited(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deployVersions()
		written := live.Written(w.opts.Cluster.Functions.Get("shop", "f"))
		change := live.Change{Namespace: "shop", Function: written}
		equal(w, "the last write is live", w.Has(change), true)
		change.Function.ResourceVersion += "0"
		equal(w, "a later write of the same generation is live", w.Has(change), false)

		change.Function = written
		change.Aliases = []live.Version{live.Written(staging("f-v3"))}
		change.Versions = []live.Version{live.Written(w.version(3))}
		w.create(staging("f-v3"))
		equal(w, "the alias is live without its version", w.Has(change), false)
		w.create(w.version(3))
		equal(w, "the alias is live", w.Has(change), true)
	})
}

func TestTheRoutersKnowAVersionsInstancesByAnIDOfTheirOwn(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deployVersions()
		equal(w, "a version that is missing is known", w.demandKey("f@f-v3", lease.Demand{Waiting: 1}), false)
		old := w.warmKey("f@f-v1")
		w.wantView("1")
		equal(w, "the ID of the view", read(w.backend, &w.backend.view).Function, "f@f-v1")

		w.backend.change(func() { old.closed = make(chan bool) })
		w.publish("f-v2")
		w.sleep(leaveTime)
		w.wantView("")
		equal(w, "the change is live while the old version's instance is being closed", w.isLive("f"), true)
		old.closed <- true
		w.sleep(settleTime)
		w.wantKeys("f@f-v2")
	}, withRouters)
}

func TestANewLeaderAdoptsTheInstancesOfEveryKey(t *testing.T) {
	for name, backend := range map[string]option{"pods": withRouters, "workers": withWorkers} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.deployVersions()
				w.create(w.version(3), stagingSettings("staging"), staging("f-v1"))
				var found []Found
				for _, key := range []string{"f@f-v1", "f@f-v1@f-staging", "f@f-v2"} {
					payload := w.warmKey(key).payload
					orphan := Found{Function: "f", Revision: payload.Revision, Settings: payload.Settings()}
					orphan.Sandbox = w.lookup("shop", key).spec.Template.Sandbox
					orphan.Adopt = func() Remote { return w.backend.add(false).(fakeRemote) }
					found = append(found, orphan)
				}
				testenv.Must(w.t, w.Remove(w.t.Context(), w.shop))
				w.backend.change(func() { w.backend.found = found })
				testenv.Must(w.t, w.Add(w.t.Context(), w.shop))
				w.sleep(time.Minute)
				w.wantRunning(3)
				w.wantKeys("f@f-v1 f@f-v1@f-staging f@f-v2")
				w.sleep(idleTimeout)
				w.wantKeys("f@f-v1 f@f-v1@f-staging")
			}, backend)
		})
	}
}
