package check

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/test/faults/history"
)

type (
	span   = history.Span
	record = history.History
)

// The tenant "shop" uses the console. "team" uses the Kubernetes API, and has the name that "old" had.
var (
	shop = history.Function{Tenant: "shop", Name: "f"}
	team = history.Function{Tenant: "team", Name: "f"}
	old  = history.Function{Tenant: "old", Name: "f"}
)

func during(began, ended history.Time) span { return span{Began: began, Ended: ended} }

func stamp(f history.Function, version int) history.Stamp {
	return history.Stamp{Function: f, Version: version}
}

// answer adds a call that ran once, was answered and is charged.
func answer(h *record, at history.Time, via history.Via, by history.Stamp) *history.Call {
	id := fmt.Sprint("call-", len(h.Calls))
	h.Calls = append(h.Calls, history.Call{Span: during(at, at+1), ID: id, To: by.Function, Via: via, Status: 200, From: &by})
	h.Runs = append(h.Runs, history.Run{At: at, Call: id, Stamp: by, Setting: by.Version})
	charge(h, by.Function, 1)
	return &h.Calls[len(h.Calls)-1]
}

// fail adds a call that ran once, and whose caller got something else than its answer.
func fail(h *record, at history.Time, by history.Stamp, status int) *history.Call {
	c := answer(h, at, history.Router, by)
	c.Status, c.From = status, nil
	charge(h, by.Function, -1)
	return c
}

func charge(h *record, f history.Function, calls int64) {
	h.Bills = append(h.Bills, history.Bill{TenantUID: f.Tenant + "-uid", Function: f.Name, Calls: calls})
}

// validHistory returns a history that passes. Version n is deployed from the time 100n, is live at 100n+20, and is called from 100n+30.
// Both functions are deleted at 50 and end at version 6. The fault is from 300 to 400. shop is rolled back
// to version 6, which it has, at 615.
func validHistory() *record {
	h := &record{
		Tenants: []history.Tenant{
			{ID: "old", Namespace: "a", UID: "old-uid", Asked: 1, Active: 2, Deleted: 10},
			{ID: "shop", Namespace: "b", UID: "shop-uid", Asked: 1, Active: 2},
			{ID: "team", Namespace: "a", UID: "team-uid", Asked: 20, Active: 30},
		},
		Faults: []history.Fault{{Span: during(300, 400), Name: "a fault", Evidence: "it was seen", SparesWarmCalls: true}},
		Settled: []history.Object{
			{Kind: history.KindTenant, Namespace: "b", Name: "b"},
			{Kind: history.KindFunction, Namespace: "b", Name: "f", For: "f", Runs: "uid 6", Package: "f-6"},
			{Kind: history.KindPackage, Namespace: "b", Name: "f-6", For: "f"},
			{Kind: history.KindPackage, Namespace: "b", Name: "the user's own"},
			{Kind: history.KindSettings, Namespace: "b", Name: "f", For: "f"},
			{Kind: history.KindPod, Namespace: "b", Name: "loaded", For: "f", Runs: "uid 6"},
			{Kind: history.KindPod, Namespace: "b", Name: "pooled"},
			{Kind: "RoleBinding", Namespace: "b", Name: "tenon:controller"},
		},
	}
	h.Removed = slices.Clone(h.Settled[1:5])
	for f, via := range map[history.Function]history.Via{shop: history.Console, team: history.Kubernetes} {
		h.Changes = append(h.Changes, history.Change{Span: during(50, 60), Stamp: stamp(f, 0), Via: via, Acknowledged: true})
		for v := 1; v <= 6; v++ {
			at := history.Time(100 * v)
			h.Changes = append(h.Changes, history.Change{
				Span: during(at, at+10), Stamp: stamp(f, v), Via: via, Archive: v%2 == 0, Acknowledged: true, Live: at + 20,
			})
			h.Readings = append(h.Readings, history.Reading{Span: during(at+25, at+26), Stamp: stamp(f, v)})
			for range 5 {
				answer(h, at+30, history.Router, stamp(f, v)).Steady = true
				answer(h, at+30, history.Console, stamp(f, v))
			}
		}
	}
	h.Changes = append(h.Changes, history.Change{
		Span: during(615, 616), Stamp: stamp(shop, 6), Via: history.Console, Rollback: true, Acknowledged: true, Live: 617,
	})
	return h
}

func change(h *record, s history.Stamp) *history.Change {
	return &h.Changes[slices.IndexFunc(h.Changes, func(c history.Change) bool { return c.Stamp == s })]
}

func reading(h *record, s history.Stamp) *history.Reading {
	return &h.Readings[slices.IndexFunc(h.Readings, func(r history.Reading) bool { return r.Stamp == s })]
}

func leave(kind, namespace string, shape func(*history.Object)) func(*record) {
	return func(h *record) {
		h.Settled = append(h.Settled, history.Object{Kind: kind, Namespace: namespace, Name: "left"})
		shape(&h.Settled[len(h.Settled)-1])
	}
}

func TestEachRule(t *testing.T) {
	const (
		lost, foreign, stale   = "an acknowledged change was lost", "another's code", "old code"
		twice, cold            = "did not run once", "a warm call failed"
		diverged, bill, orphan = "what is served is not", "the bill is wrong", "orphans are left"
		little, harmless       = "too little was acknowledged", "did not take effect"
	)
	killRouter := func(h *record) { h.Faults[0].Unflushed = new(during(320, 340)) }
	// rollBack takes shop from version 2 back to version 1, from the time 250.
	rollBack := func(h *record) {
		at := slices.IndexFunc(h.Changes, func(c history.Change) bool { return c.Stamp == stamp(shop, 3) })
		h.Changes = slices.Insert(h.Changes, at, history.Change{
			Span: during(250, 255), Stamp: stamp(shop, 1), Via: history.Console, Rollback: true, Acknowledged: true, Live: 260,
		})
	}
	plain := func(*history.Object) {}
	for _, tt := range []struct {
		name string
		// want is part of the error of the rule that must fail. It is blank if all rules must pass.
		want   string
		change func(*record)
	}{
		{"nothing is wrong", "", func(*record) {}},

		{"a deploy is undone", lost, func(h *record) { reading(h, stamp(shop, 3)).Version = 2 }},
		{"a function vanishes", lost, func(h *record) { reading(h, stamp(shop, 3)).Version = 0 }},
		{"an archive vanishes", lost, func(h *record) { reading(h, stamp(shop, 3)).Corruption = "its archive is gone" }},
		{"a deleted function is back", lost, func(h *record) { change(h, stamp(shop, 3)).Version = 0 }},
		{"a version is stored before it is sent", lost, func(h *record) { reading(h, stamp(shop, 3)).Version = 4 }},
		{"a failed deploy was made", "", func(h *record) { change(h, stamp(shop, 3)).Acknowledged = false }},
		{"a failed deploy was not made", "", func(h *record) {
			change(h, stamp(shop, 3)).Acknowledged = false
			reading(h, stamp(shop, 3)).Version = 2
		}},
		{"a failed deploy overtakes a later one", lost, func(h *record) {
			change(h, stamp(shop, 3)).Acknowledged = false
			reading(h, stamp(shop, 4)).Version = 3
		}},

		{"a neighbour answers", foreign, func(h *record) { answer(h, 150, history.Router, stamp(shop, 1)).To = team }},
		{"a neighbour only runs it", foreign, func(h *record) { fail(h, 150, stamp(shop, 1), 500).To = team }},
		{"another function answers", foreign, func(h *record) { answer(h, 150, history.Router, stamp(shop, 1)).To.Name = "g" }},
		{"the name's last holder answers", foreign, func(h *record) { answer(h, 31, history.Router, stamp(old, 1)).To = team }},
		{"it answers before the next is active", "", func(h *record) { answer(h, 25, history.Router, stamp(old, 1)).To = team }},

		{"old code answers", stale, func(h *record) { answer(h, 221, history.Router, stamp(team, 1)) }},
		{"old code only runs it", stale, func(h *record) { fail(h, 221, stamp(team, 1), 0) }},
		{"old code answers before the update is live", "", func(h *record) { answer(h, 219, history.Router, stamp(team, 1)) }},

		{"old code answers after a rollback to it", "", func(h *record) {
			rollBack(h)
			answer(h, 270, history.Router, stamp(shop, 1))
		}},
		{"it answers before that rollback", stale, func(h *record) {
			rollBack(h)
			answer(h, 240, history.Router, stamp(shop, 1))
		}},
		{"the code that was rolled back answers", stale, func(h *record) {
			rollBack(h)
			answer(h, 270, history.Router, stamp(shop, 2))
		}},

		{"new code runs with the old variable", "another's settings", func(h *record) {
			answer(h, 250, history.Router, stamp(shop, 2))
			h.Runs[len(h.Runs)-1].Setting = 1
		}},
		{"broken code is acknowledged", "broken code was published", func(h *record) { change(h, stamp(shop, 3)).Broken = true }},

		{"a call runs twice", twice, func(h *record) { h.Runs = append(h.Runs, h.Runs[0]) }},
		{"a failed call runs twice", twice, func(h *record) {
			fail(h, 150, stamp(shop, 1), 500)
			h.Runs = append(h.Runs, h.Runs[len(h.Runs)-1])
		}},
		{"the observer misses a run", twice, func(h *record) { h.Runs = h.Runs[1:] }},

		{"a warm call fails", cold, func(h *record) { fail(h, 350, stamp(shop, 3), 500).Steady = true }},
		{"it fails in a fault that spares none", "", func(h *record) {
			fail(h, 350, stamp(shop, 3), 500).Steady, h.Faults[0].SparesWarmCalls = true, false
		}},
		{"no warm call is tried", cold, func(h *record) { h.Faults[0].Span = during(305, 330) }},

		{"a function fails in the end", diverged, func(h *record) { fail(h, 700, stamp(shop, 6), 503) }},
		{"a function is missing in the end", diverged, func(h *record) { fail(h, 700, stamp(shop, 6), 404) }},
		{"the last change is not looked at", diverged, func(h *record) {
			h.Changes = append(h.Changes, history.Change{Span: during(800, 810), Stamp: stamp(shop, 7)})
		}},
		{"a deleted function goes on serving", diverged, func(h *record) {
			h.Changes = append(h.Changes, history.Change{Span: during(800, 810), Stamp: stamp(shop, 0), Acknowledged: true})
			h.Readings = append(h.Readings, history.Reading{Span: during(820, 821), Stamp: stamp(shop, 0)})
			answer(h, 830, history.Router, stamp(shop, 6))
		}},

		{"a call too many is charged", bill, func(h *record) { charge(h, shop, 1) }},
		{"a call too few is charged", bill, func(h *record) { charge(h, shop, -1) }},
		{"the name's last holder is charged", bill, func(h *record) { charge(h, team, -1); charge(h, old, 1) }},
		{"a stranger is charged", bill, func(h *record) { charge(h, history.Function{Tenant: "x", Name: "f"}, 1) }},
		{"Tenon's own failure is charged", bill, func(h *record) { fail(h, 150, stamp(shop, 1), 500); charge(h, shop, 1) }},
		{"a call whose answer was lost is charged", "", func(h *record) { fail(h, 150, stamp(shop, 1), 0); charge(h, shop, 1) }},
		{"one that never ran is charged", bill, func(h *record) {
			fail(h, 150, stamp(shop, 1), 0)
			h.Runs = h.Runs[:len(h.Runs)-1]
			charge(h, shop, 1)
		}},
		{"a killed router loses what it had not stored", "", func(h *record) { killRouter(h); charge(h, shop, -10) }},
		{"it loses more", bill, func(h *record) { killRouter(h); charge(h, shop, -11) }},
		{"it counts twice", bill, func(h *record) { killRouter(h); charge(h, shop, 1) }},

		{"a pod of a deleted function", orphan, leave(history.KindPod, "b", func(o *history.Object) { o.For = "g" })},
		{"a pod of an earlier revision", orphan, leave(history.KindPod, "b", func(o *history.Object) { o.For, o.Runs = "f", "uid 5" })},
		{"a pod of another version", "", func(h *record) {
			leave(history.KindVersion, "b", func(o *history.Object) { o.For = "f" })(h)
			leave(history.KindPod, "b", func(o *history.Object) { o.For, o.Runs = "f", "uid 5" })(h)
		}},
		{"a version of a deleted function", orphan, leave(history.KindVersion, "b", func(o *history.Object) { o.For = "g" })},
		{"a pod of another tenant's function", orphan, leave(history.KindPod, "c", func(o *history.Object) {
			o.For, o.Runs = "f", "uid 6"
		})},
		{"a standby pod or a process", orphan, leave(history.KindUnowned, "b", plain)},
		{"a replaced package", orphan, leave(history.KindPackage, "b", func(o *history.Object) { o.For = "f" })},
		{"settings with no function", orphan, leave(history.KindSettings, "b", func(o *history.Object) { o.For = "g" })},
		{"a create that never ended", orphan, leave(history.KindSettings, "b", func(o *history.Object) {
			o.For, o.Unfinished = "f", true
		})},
		{"a policy after the removal", orphan, func(h *record) {
			h.Removed = append(h.Removed, history.Object{Kind: "NetworkPolicy", Namespace: "b"})
		}},

		{"too few deploys go live", little, func(h *record) { change(h, stamp(team, 2)).Live = 0 }},
		{"no delete is acknowledged", little, func(h *record) { change(h, stamp(shop, 0)).Acknowledged = false }},
		{"no namespace is made again", little, func(h *record) { h.Tenants = h.Tenants[1:] }},
		{"no fault", harmless, func(h *record) { h.Faults = nil }},
		{"a fault with no evidence", harmless, func(h *record) { h.Faults[0].Evidence = "" }},
		{"a fault that no change met", harmless, func(h *record) { h.Faults[0].Span = during(320, 390) }},
		{"a fault that no call met", harmless, func(h *record) {
			h.Faults[0] = history.Fault{Span: during(300, 320), Evidence: "it was seen"}
		}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			h := validHistory()
			tt.change(h)
			if err := All(h); tt.want == "" && err != nil || tt.want != "" && (err == nil || !strings.Contains(err.Error(), tt.want)) {
				t.Errorf("got %v, want %q", err, tt.want)
			}
		})
	}
}

func TestAnEmptyHistoryFails(t *testing.T) {
	if All(&record{}) == nil {
		t.Error("it passes")
	}
}

func TestRecoveryCountsOnlyWhatBeganAfterwards(t *testing.T) {
	h := validHistory()
	if err := Recovered(h, 599); err != nil {
		t.Error(err)
	}
	if Recovered(h, 601) == nil {
		t.Error("a deploy that began before counts")
	}
	change(h, stamp(team, 6)).Live = 0
	if Recovered(h, 599) == nil {
		t.Error("a deploy that is not live counts")
	}
}
