package executor

import (
	"sync"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
)

// A sync makes a tenant's pools and functions match the cached objects. It makes no request, and waits for no start.

// watchObjects queues a sync for each change of an object, of only the functions that use that object.
func (e *Executor) watchObjects() {
	cluster := e.opts.Cluster
	byPackage := kube.FunctionsByPackage(cluster)
	changed := func(namespace, function string) {
		if t := e.tenants.Get(namespace); t != nil {
			t.stale.add(function)
			e.syncs.Add(namespace)
		}
	}
	cluster.Functions.OnChange(changed)
	cluster.Settings.OnChange(changed)
	cluster.Packages.OnChange(func(namespace, name string) {
		for _, fn := range byPackage.Get(namespace, name) {
			changed(namespace, fn.Name)
		}
	})
	cluster.Environments.OnChange(func(namespace, _ string) {
		if e.tenants.Get(namespace) != nil {
			e.syncs.Add(namespace) // syncStale finds out which environment has changed
		}
	})
}

// nameSet collects names between two syncs. Its zero value is empty.
type nameSet struct {
	mu    sync.Mutex // guards names
	names map[string]struct{}
}

func (s *nameSet) add(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.names == nil {
		s.names = map[string]struct{}{}
	}
	s.names[name] = struct{}{}
}

// take returns the names, and empties the set.
func (s *nameSet) take() map[string]struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	names := s.names
	s.names = nil
	return names
}

// syncAll syncs every pool and function of the tenant.
func (t *tenantState) syncAll() {
	t.syncMu.Lock()
	defer t.syncMu.Unlock()
	if !t.closed {
		t.syncAllLocked()
	}
}

func (t *tenantState) syncAllLocked() {
	functions := t.opts.Cluster.Functions.In(t.name)
	p := t.policy.Load()
	t.plan, t.standby = p.plan, p.standby
	t.functionsPerEnv = nil
	for _, fn := range functions {
		t.countFunctionLocked(fn, 1)
	}
	t.syncPoolsLocked(t.opts.Cluster.Environments.In(t.name))
	t.syncFunctionsLocked(functions)
	t.synced = true
	t.found = nil
}

// syncFunction syncs one function now, without waiting for the caches' handlers, which may not have run yet.
func (t *tenantState) syncFunction(name string) {
	t.stale.add(name)
	t.syncStale()
}

// syncStale syncs only the functions that are marked as stale, so its cost does not depend on how many others the
// tenant has. After a change of an environment or of the plan, it syncs everything.
func (t *tenantState) syncStale() {
	t.syncMu.Lock()
	defer t.syncMu.Unlock()
	if t.closed {
		return
	}
	names := t.stale.take()
	environments := t.opts.Cluster.Environments.In(t.name)
	p := t.policy.Load()
	if !t.synced || t.plan != p.plan || t.standby != p.standby || !t.poolsMatchLocked(environments) {
		t.syncAllLocked()
		return
	}
	objects := make(map[string]*fissionv1.Function, len(names))
	for name := range names {
		if old := t.functions[name]; old != nil {
			t.countFunctionLocked(old.spec.fn, -1)
		}
		objects[name] = t.opts.Cluster.Functions.Get(t.name, name)
		if objects[name] != nil {
			t.countFunctionLocked(objects[name], 1)
		}
	}
	t.syncPoolsLocked(environments)
	for name, fn := range objects {
		t.syncFunctionLocked(name, fn)
	}
}

// poolsMatchLocked reports whether the pools were last synced with exactly these environments.
func (t *tenantState) poolsMatchLocked(environments []*fissionv1.Environment) bool {
	for _, env := range environments {
		if p := t.pools[env.Name]; p == nil || p.env != env {
			return false
		}
	}
	return len(environments) == len(t.pools)
}

// countFunctionLocked adds delta to the number of functions that use fn's environment.
func (t *tenantState) countFunctionLocked(fn *fissionv1.Function, delta int) {
	if t.functionsPerEnv == nil {
		t.functionsPerEnv = map[string]int{}
	}
	env := fn.Spec.Environment.Name
	t.functionsPerEnv[env] += delta
	if t.functionsPerEnv[env] == 0 {
		delete(t.functionsPerEnv, env)
	}
}

// syncPoolsLocked gives each of the environments a pool, and closes all other pools.
func (t *tenantState) syncPoolsLocked(environments []*fissionv1.Environment) {
	pools := make(map[string]*pool, len(environments))
	for _, env := range environments {
		p := t.pools[env.Name]
		if p == nil {
			p = &pool{tenant: t}
		}
		pools[env.Name] = p
		// A console tenant cannot delete an environment, so one that it has stopped using must cost nothing.
		abandoned := t.console && t.functionsPerEnv[env.Name] == 0
		p.update(env, t.plan, t.suspended.Load() || abandoned)
	}
	for name, p := range t.pools {
		if pools[name] == nil {
			p.close()
		}
	}
	t.pools = pools
}

// syncFunctionsLocked gives each of the objects a function, and closes all other functions.
func (t *tenantState) syncFunctionsLocked(objects []*fissionv1.Function) {
	functions := make(map[string]*function, len(objects))
	for _, fn := range objects {
		functions[fn.Name] = t.updateFunctionLocked(fn)
	}
	t.functionsMu.Lock()
	old := t.functions
	t.functions = functions
	t.functionsMu.Unlock()
	for _, f := range functions {
		t.reportIfChangedLocked(f)
	}
	for name, f := range old {
		if functions[name] != f {
			f.close()
		}
	}
}

// syncFunctionLocked updates the function of a name from its object, or closes the function if fn is nil.
func (t *tenantState) syncFunctionLocked(name string, fn *fissionv1.Function) {
	old := t.functions[name]
	var f *function
	if fn != nil {
		f = t.updateFunctionLocked(fn)
	}
	t.functionsMu.Lock()
	if f == nil {
		delete(t.functions, name)
	} else {
		t.functions[name] = f
	}
	t.functionsMu.Unlock()
	if f != nil {
		t.reportIfChangedLocked(f)
	}
	if old != nil && old != f {
		old.close()
	}
}

// updateFunctionLocked returns the function of an object, updated from the caches. An object with a new UID gets a new
// function.
func (t *tenantState) updateFunctionLocked(fn *fissionv1.Function) *function {
	cluster := t.opts.Cluster
	in := inputs{fn: fn, settings: cluster.Settings.Get(t.name, fn.Name), plan: t.plan, standby: t.standby}
	in.capped = t.policy.Load().tenant.Capped != ""
	var p *pool
	if fn.Spec.Executor() != fissionv1.ExecutorContainer {
		p = t.pools[fn.Spec.Environment.Name]
		in.pkg = cluster.Packages.Get(t.name, fn.Spec.Package.PackageRef.Name)
	}
	if p != nil {
		in.env = p.env // not the cache's, which may be newer, so that the function and its pool agree
	}
	if in.pkg != nil {
		in.buildEnv = cluster.Environments.Get(t.name, in.pkg.Spec.Environment.Name)
	}
	f := t.functions[fn.Name]
	if f == nil || f.uid != fn.UID {
		f = &function{tenant: t, name: fn.Name, uid: fn.UID}
	}
	f.update(in, p)
	return f
}
