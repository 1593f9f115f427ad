package router

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenon-faas/tenon/internal/record/telemetry"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// Tenants holds each tenant's limits on calls, and its use of them at this router. It implements [tenant.Part], and
// for a cluster dispatch.Limiter. The counts live in memory, and start from zero after a restart.
type Tenants struct {
	plans   *tenant.Plans
	replica bool
	// epoch is the moment from which the token buckets measure time.
	epoch  time.Time
	byName tenant.Table[tenantState]
	// toReport holds, as its keys, each *tenantState whose use must be in the next report to the other routers.
	toReport sync.Map
}

// tenantState is what a router keeps for one tenant. It outlasts a change of plan.
type tenantState struct {
	name string
	// limits is never nil, and is replaced when the tenant or its plan changes.
	limits   atomic.Pointer[limits]
	counters counters
	series   telemetry.TenantCalls
}

// NewTenants returns a set with no tenant in it. replica is set for one of several routers, which together must keep
// each tenant to one rate and one number of calls in flight.
func NewTenants(plans *tenant.Plans, replica bool) *Tenants {
	return &Tenants{plans: plans, replica: replica, epoch: time.Now()}
}

// Add starts admitting the calls of t, or applies a change of its plan or state.
func (ts *Tenants) Add(_ context.Context, t tenant.Tenant) error {
	state := ts.byName.Get(t.Name)
	if state == nil {
		state = &tenantState{name: t.Name}
	}
	plan := ts.plans.Of(t)
	next := newLimits(t, ts.plans.NameOf(t), plan.Calls)
	next.replica = ts.replica
	next.sharedRoutes = plan.SharedRoutes
	if old := state.limits.Load(); old != nil && old.calls == next.calls { // only new limits refill the buckets
		next.ownBucket.fullAt.Store(old.ownBucket.fullAt.Load())
		next.clusterBucket.fullAt.Store(old.clusterBucket.fullAt.Load())
	}
	state.limits.Store(next)
	ts.byName.Put(t.Name, state)
	return nil
}

// Remove stops admitting the calls of t. Those in flight go on.
func (ts *Tenants) Remove(_ context.Context, t tenant.Tenant) error {
	ts.byName.Take(t.Name)
	return nil
}

// limitsOf returns the limits of the tenant in a namespace, or nil if there is none.
func (ts *Tenants) limitsOf(namespace string) *limits {
	if state := ts.byName.Get(namespace); state != nil {
		return state.limits.Load()
	}
	return nil
}

// series yields each tenant's series of the metrics that name functions.
func (ts *Tenants) series(yield func(string, *telemetry.TenantCalls) bool) {
	for state := range ts.byName.All() {
		if !yield(state.name, &state.series) {
			return
		}
	}
}
