package router

import (
	"context"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/call/dispatch"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// replica is one router's state for the only tenant that it has.
type replica struct {
	*tenantState
	router *Tenants
}

func replicaOf(calls plan.Calls) replica {
	tenants := NewTenants(tenant.NewPlans(plan.Set{plan.Team: {Calls: calls}}), true)
	_ = tenants.Add(context.Background(), tenant.Tenant{Name: "acme", UID: "uid"})
	return replica{tenants.byName.Get("acme"), tenants}
}

func (r replica) markForReport() { r.router.markForReport(r.tenantState) }

// admittedBy offers each router calls at its rate for ten simulated seconds, and passes their reports on 5 ms late.
func admittedBy(calls plan.Calls, routers int, offered func(router int, now time.Duration) float64) (admitted int64) {
	const start, step, delay = time.Hour, 500 * time.Microsecond, 5 * time.Millisecond
	random := rand.New(rand.NewPCG(1, 2))
	var replicas []replica
	for range routers {
		replicas = append(replicas, replicaOf(calls))
	}
	reports := make([][]dispatch.Use, routers)
	for now := time.Duration(0); now < 10*time.Second; now += step {
		for i, t := range replicas {
			if random.Float64() < offered(i, now)*step.Seconds() && t.counters.admit(t.limits.Load(), start+now) == nil {
				t.markForReport()
				t.counters.release()
				admitted++
			}
			switch (now + time.Duration(i)*17*time.Millisecond) % dispatch.UsePeriod {
			case 0:
				reports[i] = t.router.TakeUse()
			case delay:
				for _, other := range replicas {
					if other != t && len(reports[i]) > 0 {
						other.counters.addPeerUse(other.limits.Load(), reports[i][0], start+now)
					}
				}
			}
		}
	}
	return admitted
}

func TestRoutersAdmitThePlansRateInAll(t *testing.T) {
	for name, spread := range map[string]func(router int, now time.Duration) float64{
		"even":        func(int, time.Duration) float64 { return 3 },
		"a flood":     func(int, time.Duration) float64 { return 50 },
		"all at one":  func(router int, _ time.Duration) float64 { return map[int]float64{0: 10}[router] },
		"most at one": func(router int, _ time.Duration) float64 { return map[int]float64{0: 10}[router] + 0.1 },
		"alternating": func(router int, now time.Duration) float64 {
			return map[int]float64{int(now/(700*time.Millisecond)) % 2: 10}[router]
		},
	} {
		for _, calls := range []plan.Calls{{PerSecond: 10}, {PerSecond: 100}, {PerSecond: 100, Burst: 5}, {PerSecond: 100, Burst: 300}} {
			for _, routers := range []int{2, 5} {
				offered := func(router int, now time.Duration) float64 { return spread(router, now) * float64(calls.PerSecond) }
				got, want := admittedBy(calls, routers, offered), 10*calls.PerSecond+calls.Burst
				if calls.Burst == 0 {
					want += calls.PerSecond
				}
				if got < want*9/10 || got > want*11/10 {
					t.Errorf("%s, %d routers, %+v: %d calls in ten seconds, want %d within 10%%", name, routers, calls, got, want)
				}
			}
		}
	}
}

func TestCallsUnderTheRatePassAtEveryRouter(t *testing.T) {
	offered := func(int, time.Duration) float64 { return 35 }
	got, all := admittedBy(plan.Calls{PerSecond: 100, Burst: 20}, 2, offered), admittedBy(plan.Calls{}, 2, offered)
	if got != all {
		t.Errorf("%d of %d calls are admitted", got, all)
	}
}

func TestCallsInFlightCountAtEveryRouter(t *testing.T) {
	a, b := replicaOf(plan.Calls{InFlight: 10}), replicaOf(plan.Calls{InFlight: 10})
	fill := func(t replica) (admitted int) {
		for t.counters.admit(t.limits.Load(), 0) == nil {
			t.markForReport()
			admitted++
		}
		return admitted
	}
	report := func() {
		for range 2 {
			for _, use := range a.router.TakeUse() {
				b.router.AddPeerUse(use)
			}
		}
	}
	fill(a)
	report()
	if got := fill(b); got != 1 {
		t.Errorf("beside a full router, another admits %d calls, want only its first", got)
	}
	for range 10 {
		a.counters.release()
	}
	report()
	if got := fill(b); got != 9 {
		t.Errorf("once those calls have ended, it admits %d more, want 9", got)
	}
	if uses := a.router.TakeUse(); len(uses) > 0 {
		t.Errorf("an idle tenant is still reported: %+v", uses)
	}
}

func TestTheCallsOfARemovedTenantAreReportedToTheirEnd(t *testing.T) {
	r := replicaOf(plan.Calls{InFlight: 10})
	r.counters.inFlight.Add(1)
	r.markForReport()
	r.router.TakeUse()
	r.router.byName.Take(r.name)
	r.router.TakeUse()
	r.counters.release()
	if uses := r.router.TakeUse(); len(uses) != 1 || uses[0].InFlight != 0 {
		t.Errorf("got %+v, want a count of 0", uses)
	}
}
