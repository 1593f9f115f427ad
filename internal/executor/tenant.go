package executor

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/executor/capacity"
	"github.com/tenon-faas/tenon/internal/record/telemetry"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// tenantState is one tenant's functions and pools.
type tenantState struct {
	*Executor
	// tenant is as it was at first, and terms has it as it is.
	tenant  tenant.Tenant
	terms   atomic.Pointer[terms]
	account *capacity.Account
	series  *telemetry.TenantStarts
	// suspended is never cleared: a tenant that is resumed gets a new state.
	suspended atomic.Bool
	// life ends when the tenant's instances must stop, busy or not.
	life context.Context
	kill context.CancelFunc
	// grace ends when those that have no call get no more time for background work.
	grace    context.Context
	endGrace context.CancelFunc
	// busy counts the instances, and the goroutines that start them.
	busy sync.WaitGroup

	// stale has the functions whose objects have changed since they were synced.
	stale nameSet

	// syncing guards the fields below it, and lets one sync run at a time.
	syncing sync.Mutex
	pools   map[string]*pool
	closed  bool
	// users counts the functions of each environment.
	users map[string]int
	// plan is the one that the pools and functions were last given.
	plan *plan.Plan
	// standby is whether that plan has standby instances.
	standby bool
	// synced is false during the first sync.
	synced bool
	// found is what the first sync can adopt.
	found []Found

	// mu guards functions, which only a sync writes.
	mu        sync.RWMutex
	functions map[string]*function
}

// newTenantState takes over the account and series of the state before, which may be nil.
func newTenantState(e *Executor, now *terms, before *tenantState) *tenantState {
	t := now.tenant
	state := &tenantState{Executor: e, tenant: t, account: e.ledger.Open(), series: &telemetry.TenantStarts{}}
	if before != nil {
		state.account, state.series = before.account, before.series
	}
	state.terms.Store(now)
	state.suspended.Store(t.Suspended)
	state.account.SetQuotas(now.plan.Quotas)
	state.life, state.kill = context.WithCancel(context.Background())
	state.grace, state.endGrace = context.WithCancel(state.life)
	if finder, ok := e.opts.Backend.(Finder); ok && !t.Suspended {
		state.found = finder.Find(t)
	}
	return state
}

func (t *tenantState) function(name string) *function {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.functions[name]
}

// sync brings the pools and functions in line with the caches. It calls nobody.
func (t *tenantState) sync() {
	t.syncing.Lock()
	defer t.syncing.Unlock()
	if !t.closed {
		t.syncAllLocked()
	}
}

func (t *tenantState) syncAllLocked() {
	functions := t.opts.Cluster.Functions.In(t.tenant.Name)
	now := t.terms.Load()
	t.plan, t.standby, t.users = now.plan, now.standby, nil
	for _, fn := range functions {
		t.countUser(fn, 1)
	}
	t.syncPools(t.opts.Cluster.Environments.In(t.tenant.Name))
	t.syncFunctions(functions)
	t.synced, t.found = true, nil
}

func (t *tenantState) syncPools(environments []*fissionv1.Environment) {
	pools := make(map[string]*pool, len(environments))
	for _, env := range environments {
		p := t.pools[env.Name]
		if p == nil {
			p = &pool{tenant: t}
		}
		pools[env.Name] = p
		// A console tenant cannot delete an environment, so one that it has stopped using must cost nothing.
		p.update(env, t.plan, t.suspended.Load() || (t.tenant.Console && t.users[env.Name] == 0))
	}
	for name, p := range t.pools {
		if pools[name] == nil {
			p.close()
		}
	}
	t.pools = pools
}

// updated returns the function of an object, in line with the caches. It is a new one if the object is.
func (t *tenantState) updated(fn *fissionv1.Function) *function {
	cluster, namespace := t.opts.Cluster, t.tenant.Name
	in := inputs{fn: fn, pkg: cluster.Packages.Get(namespace, fn.Spec.Package.PackageRef.Name)}
	// The environment as the pool has seen it, so that the two agree.
	p := t.pools[fn.Spec.Environment.Name]
	if p != nil {
		in.env = p.env
	}
	if fn.Spec.Executor() == fissionv1.ExecutorContainer {
		in, p = inputs{fn: fn}, nil
	}
	in.plan, in.standby = t.plan, t.standby
	if in.settings = cluster.Settings.Get(namespace, fn.Name); in.pkg != nil {
		in.buildEnv = cluster.Environments.Get(namespace, in.pkg.Spec.Environment.Name)
	}
	f := t.functions[fn.Name]
	if f == nil || f.uid != fn.UID {
		f = &function{tenant: t, name: fn.Name, uid: fn.UID}
	}
	f.update(in, p)
	return f
}

func (t *tenantState) reportIfChanged(f *function) {
	if a := f.assess(); a.news || a.caps != "" {
		t.queueReport(f.name, !a.verdict.Ready || !t.synced)
	}
}

func (t *tenantState) syncFunctions(objects []*fissionv1.Function) {
	functions := make(map[string]*function, len(objects))
	for _, fn := range objects {
		functions[fn.Name] = t.updated(fn)
	}
	t.mu.Lock()
	old := t.functions
	t.functions = functions
	t.mu.Unlock()
	for _, f := range functions {
		t.reportIfChanged(f)
	}
	for name, f := range old {
		if functions[name] != f {
			f.close()
		}
	}
}

// evict is close for a tenant that may run nothing any more. Only its running calls get time to finish.
func (t *tenantState) evict() {
	t.endGrace()
	t.close(removalGrace)
}

// close lets running calls finish within grace, and returns when no instance is left.
func (t *tenantState) close(grace time.Duration) {
	t.syncing.Lock()
	t.closed = true
	t.syncFunctions(nil)
	t.syncPools(nil)
	t.syncing.Unlock()
	defer t.kill()
	defer time.AfterFunc(grace, t.kill).Stop()
	t.busy.Wait()
}
