package executor

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/test/testenv"
)

// demand sends a router's demand for the function f.
func (w *world) demand(router string, d lease.Demand) {
	w.t.Helper()
	d.Namespace, d.Name, d.Function = "shop", "f", "f"
	equal(w, "the function is known", w.Demand(router, d), true)
	synctest.Wait()
}

// wantView checks the IDs of the instances that the routers were last sent.
func (w *world) wantView(want string) {
	w.t.Helper()
	synctest.Wait()
	w.backend.mu.Lock()
	defer w.backend.mu.Unlock()
	var ids []string
	for _, endpoint := range w.backend.view.Instances {
		ids = append(ids, endpoint.ID)
	}
	equal(w, "the routers' instances", strings.Join(ids, " "), want)
}

// warmRemote deploys f, and returns its instance once a router has had its call.
func (w *world) warmRemote() *fakeInstance {
	w.deploy("f")
	w.demand("a", lease.Demand{Waiting: 1})
	w.demand("a", lease.Demand{})
	w.wantView("1")
	return w.started()[0]
}

func (w *world) isLive(name string) bool {
	return w.Has(live.Change{Namespace: "shop", Function: live.Version{Name: name}})
}

func TestTheRoutersDemandsStartInstances(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("f", poolmgr(3, 2))
		w.demand("a", lease.Demand{Waiting: 1})
		w.demand("b", lease.Demand{Waiting: 1})
		w.wantView("1")
		w.demand("a", lease.Demand{})
		w.demand("b", lease.Demand{Calls: 2, Waiting: 1, Known: 1})
		w.wantView("1 2")
		w.demand("b", lease.Demand{Calls: 4, Waiting: 50, Known: 2})
		w.wantView("1 2 3")
		earlier := lease.Demand{Namespace: "shop", Name: "f", Function: "an earlier UID", Waiting: 1}
		equal(w, "an earlier Function of the name is known", w.Demand("a", earlier), false)
	}, withRouters)
}

func TestARemoteInstanceIsReapedOnlyIfItSaysThatItIsIdle(t *testing.T) {
	inWorld(t, func(w *world) {
		i := w.warmRemote()
		w.backend.change(func() { i.busy = true })
		w.sleep(3 * idleTimeout)
		w.wantView("1")
		w.backend.change(func() { i.busy = false })
		w.sleep(idleTimeout)
		w.wantView("")
		w.wantRunning(0)
	}, withRouters)
}

func TestARemoteInstanceIsEvictedOnlyIfItSaysThatItIsIdle(t *testing.T) {
	inWorld(t, func(w *world) {
		i := w.warmRemote()
		w.backend.change(func() { i.busy = true })
		w.deploy("other", newdeploy(1, 1))
		w.sleep(5 * busyPause)
		equal(w, "the busy instance runs", i.running(), true)
		w.backend.change(func() { i.busy = false })
		w.sleep(2 * busyPause)
		equal(w, "the idle instance runs", i.running(), false)
		w.wantRunning(1)
	}, withRouters, withPods(1))
}

func TestARouterReportsInstancesThatTakeNoCalls(t *testing.T) {
	inWorld(t, func(w *world) {
		i := w.warmRemote()
		w.demand("a", lease.Demand{Unreachable: []string{"1"}})
		equal(w, "the unreachable instance is checked", i.checked, true)
		w.wantView("1")
		w.demand("a", lease.Demand{Discard: []string{"1"}})
		w.wantView("")
		w.wantRunning(0)
	}, withRouters)
}

func TestTheRoutersLearnOfCrashesAndFailures(t *testing.T) {
	inWorld(t, func(w *world) {
		w.warmRemote().crash()
		w.wantView("")
		equal(w, "exits", fmt.Sprint(w.backend.exits), "[1: the function crashed]")
		w.onLoad(failToLoad)
		w.demand("a", lease.Demand{Waiting: 1})
		w.sleep(time.Minute)
		equal(w, "refusals", fmt.Sprint(w.backend.refusals), "[no database]")
	}, withRouters)
}

func TestACrashThatComesBeforeItsCallIsReportedRefusesNoOtherCall(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("f", newdeploy(1, 1))
		w.started()[0].crash()
		w.wantView("")
		w.demand("b", lease.Demand{Waiting: 1})
		w.wantView("2")
		equal(w, "refusals", fmt.Sprint(w.backend.refusals), "[]")
	}, withRouters)
}

func TestANewRevisionIsReportedOnlyOnceTheOldInstanceIsClosed(t *testing.T) {
	for _, closed := range []bool{true, false} {
		inWorld(t, func(w *world) {
			old := w.warmRemote()
			w.backend.change(func() { old.closed = make(chan bool) })
			_, first := w.status("f")
			w.setCode("second")
			_, revision := w.status("f")
			equal(w, "the revision while the instance is being closed", revision, first)
			equal(w, "the change is live while the instance is being closed", w.isLive("f"), false)
			old.closed <- closed
			_, revision = w.status("f")
			equal(w, "the new revision is reported", revision != first, closed)
			equal(w, "the change is live", w.isLive("f"), closed)
		}, withRouters)
	}
}

func TestAnOrphanHoldsUpOnlyTheFunctionThatItMayRun(t *testing.T) {
	inWorld(t, func(w *world) {
		w.backend.change(func() { w.backend.orphanOf = "f" })
		w.deployAll("f", "g")
		equal(w, "f and g are live", fmt.Sprint(w.isLive("f"), w.isLive("g")), "false true")
		w.wantStatus("f", "")
		w.wantStatus("g", "Deployed")
		w.backend.change(func() { w.backend.orphanOf = "" })
		equal(w, "f is live once its orphan is gone", w.isLive("f"), true)
		w.wantStatus("f", "Deployed")
	}, withRouters)
}

func TestANewLeaderAdoptsTheInstancesThatAreCurrent(t *testing.T) {
	inWorld(t, func(w *world) {
		payload := w.warmRemote().payload
		testenv.Must(w.t, w.Remove(w.t.Context(), w.shop))
		orphan := func(revision, settings string) Found {
			i := w.backend.add(false).(fakeRemote)
			return Found{Function: "f", Revision: revision, Settings: settings, Adopt: func() Remote { return i }}
		}
		found := []Found{
			orphan("outdated", payload.Settings()), orphan(payload.Revision, payload.Settings()), orphan(payload.Revision, "outdated"),
		}
		w.backend.change(func() { w.backend.found = found })
		testenv.Must(w.t, w.Add(w.t.Context(), w.shop))
		w.wantView("3")
	}, withRouters)
}
