package executor

import (
	"context"
	"errors"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/executor/capacity"
	"github.com/tenon-faas/tenon/internal/tenant"
)

func neverIdle(s *fissionv1.FunctionSpec) { s.IdleTimeout = new(0) }

func syntaxError(context.Context, *fakeInstance) error {
	return &lease.Error{Reason: "LoadFailed", Detail: "syntax error", File: "app.py", Line: 3}
}

func TestTheInstanceOfALoadServesTheFirstCall(t *testing.T) {
	for name, scaling := range map[string]functionOption{"poolmgr": poolmgr(1, 1), "newdeploy": newdeploy(0, 3), "onceOnly": onceOnly} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.deployVersions(scaling, neverIdle)
				starts := w.holdStarts()
				loads := []*call{w.beginLoad("f@f-v2"), w.beginLoad("f@f-v2")}
				equal(w, "the load waits", loads[0].waiting(), true)
				starts.open()
				loads[0].wantLoaded()
				loads[1].wantLoaded()
				w.sleep(holdTime / 2)
				w.beginLoad("f@f-v2").wantLoaded()
				w.publish("f-v2")
				w.sleep(time.Second)
				first := w.begin("f@f-v2")
				w.wantRuns(first.finish(), "code 2", "2")
				equal(w, "the first call is cold", first.lease.Cold(), false)
				equal(w, "starts", len(w.started()), 1)
				w.sleep(settleTime + stopTime)
				w.wantRunning(0)
			}, withStandby)
		})
	}
}

func TestTheInstanceOfALoadThatIsNeverPublishedGoes(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deployVersions(neverIdle)
		w.beginLoad("f@f-v2").wantLoaded()
		w.sleep(holdTime + stopTime)
		w.wantRunning(0)
		w.wantKeys("f@f-v1")
	})
}

func TestALoadKeepsTheInstanceOfAVersionThatHasJustBeenLeft(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deployVersions()
		old := w.call("f@f-v1")
		w.publish("f-v2")
		w.beginLoad("f@f-v1").wantLoaded()
		w.sleep(10 * time.Second)
		w.publish("f-v1")
		equal(w, "the instance after the rollback", w.call("f@f-v1"), old)
	})
}

func TestAFailedLoadLeavesProductionAloneAndIsTriedAfresh(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deployVersions()
		serving := w.call("f@f-v1")
		w.onLoad(syntaxError)
		for range 2 {
			load := w.beginLoad("f@f-v2")
			load.wantBlamed(true, "syntax error")
			why, _ := errors.AsType[*lease.Error](load.err)
			equal(w, "the file", why.File, "app.py")
			equal(w, "the line", why.Line, 3)
		}
		equal(w, "starts", len(w.started()), 3)
		reason, revision := w.status("f")
		equal(w, "the status", reason+" "+revision, "Deployed "+serving.payload.Revision)
		w.onLoad(nil)
		w.beginLoad("f@f-v2").wantLoaded()
	})
}

func TestALoadBlamesTheFunctionOnlyForItsOwnFaults(t *testing.T) {
	failStarts := func(err error) func(*world) {
		return func(w *world) { w.onStart(func(context.Context, func(*lease.Error)) error { return err }) }
	}
	for _, tt := range []struct {
		text    string
		blamed  bool
		prepare func(*world)
	}{
		{`no Secret "db"`, true, func(w *world) { w.delete(secret("")) }},
		{"no such archive", true, func(w *world) { w.storage.contents.Clear() }},
		{"still loading", true, func(w *world) {
			w.onLoad(func(ctx context.Context, _ *fakeInstance) error { return gate(nil).pass(ctx) })
		}},
		{"storage is down", false, func(w *world) { w.storage.down.Store(true) }},
		{"no more sandboxes", false, failStarts(errors.New("no more sandboxes"))},
		{"no pod", false, failStarts(&lease.Error{Reason: ReasonNotStarted, Public: "no pod"})},
		{"no node has room", false, func(w *world) {
			w.onStart(func(ctx context.Context, delayed func(*lease.Error)) error {
				delayed(&lease.Error{Reason: "Unschedulable", Public: "no node has room"})
				return gate(nil).pass(ctx)
			})
		}},
		{"suspended", false, func(w *world) { w.changeTenant(func(t *tenant.Tenant) { t.Suspended = true }) }},
		{"monthly cap", false, func(w *world) { w.changeTenant(func(t *tenant.Tenant) { t.Capped = "calls" }) }},
	} {
		t.Run(tt.text, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.create(secret("one"))
				w.deployVersions(usesSecret)
				tt.prepare(w)
				load := w.beginLoad("f@f-v2")
				<-load.done
				load.wantBlamed(tt.blamed, tt.text)
			})
		})
	}
}

func TestALoadEvictsIdleInstancesButNoBusyOne(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deployVersions()
		busy := w.begin("f@f-v1")
		load := w.beginLoad("f@f-v2")
		w.sleep(capacity.QuotaTimeout + time.Second)
		load.wantRefused(lease.ErrQuota, "")
		busy.finish()
		load = w.beginLoad("f@f-v2")
		w.sleep(time.Second)
		load.wantLoaded()
		w.wantRunning(1)
	}, withPods(1))
}

// aheadOfTheWatch is an API server that has a version which the watch has yet to deliver.
type aheadOfTheWatch struct {
	client.Reader
	version *fissionv1.FunctionVersion
}

func (a aheadOfTheWatch) Get(_ context.Context, _ client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	a.version.DeepCopyInto(into.(*fissionv1.FunctionVersion))
	return nil
}

func TestALoadTellsAVersionFromAnEarlierOneOfItsName(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deployVersions()
		w.beginLoad("f@f-v2").wantLoaded()
		again := w.version(3)
		again.Name, again.UID = "f-v2", "again"
		w.opts.Reader = aheadOfTheWatch{version: again}
		load := w.beginLoad("f@f-v2")
		equal(w, "the load waits for the watch", load.waiting(), true)
		w.delete(w.version(2))
		w.create(again.DeepCopy())
		w.sleep(time.Second)
		load.wantLoaded()
		w.wantRuns(w.call("f@f-v2"), "code 3", "3")
	})
}

func TestALoadOfAStageNeedsItsVariablesButNoAlias(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deployVersions()
		w.beginLoad("f@f-v3").wantRefused(lease.ErrNotFound, "")
		load := w.beginLoad("f@f-v1@f-staging")
		w.sleep(catchUpTime)
		load.wantRefused(lease.ErrNotFound, "")
		w.create(stagingSettings("trial"))
		w.beginLoad("f@f-v1@f-staging").wantLoaded()
		w.wantRuns(w.started()[0], "code 1", "trial")
		w.delete(stagingSettings(""))
		w.sleep(settleTime + stopTime)
		w.wantRunning(0)
		w.wantKeys("f@f-v1")
	})
}

func TestALoadThatIsGivenUpLeavesNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deployVersions()
		w.holdStarts()
		ctx, cancel := context.WithTimeout(w.t.Context(), time.Second)
		defer cancel()
		equal(w, "the error", w.Load(ctx, "shop", versions.ParseKey("f@f-v2")), context.DeadlineExceeded)
		w.sleep(waitTimeout + 2*maxBackoff)
		w.wantRunning(0)
		w.wantKeys("f@f-v1")
	})
}

func TestOnAClusterAStandbyInstanceProvesALoad(t *testing.T) {
	inWorld(t, func(w *world) {
		starts := w.holdStarts()
		w.deployVersions()
		w.beginLoad("f@f-v2").wantLoaded()
		standby := w.started()[0]
		equal(w, "the instance is a standby one", standby.standby, true)
		w.wantRuns(standby, "code 2", "2")
		equal(w, "the routers' instances", len(read(w.backend, &w.backend.view).Instances), 1)
		starts.open()
		w.sleep(time.Minute)
		equal(w, "the standby instance runs", standby.running(), false)
		w.wantRunning(1)
	}, withRouters, withStandby)
}

func TestALoadStartsItsInstanceInAWorker(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deployVersions()
		w.beginLoad("f@f-v2").wantLoaded()
		equal(w, "cold starts", w.coldStarts(), "new=0 pool=0 standby=0 worker=1")
		w.wantView("1")
	}, withWorkers)
}
