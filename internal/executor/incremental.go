package executor

import (
	"sync"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
)

// followChanges has each change of an object sync only the functions that are made of it.
func (e *Executor) followChanges() {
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
			e.syncs.Add(namespace) // the sync sees which has changed
		}
	})
}

// nameSet collects names between two syncs. Its zero value is empty.
type nameSet struct {
	mu    sync.Mutex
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

func (s *nameSet) take() map[string]struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	names := s.names
	s.names = nil
	return names
}

// syncFunction brings one function in line with the caches now, whose handlers may not have run yet.
func (t *tenantState) syncFunction(name string) {
	t.stale.add(name)
	t.syncStale()
}

// syncStale is sync for the functions that are marked as stale, so it costs the same
// however many others there are. After a change of an environment or the plan, it syncs all.
func (t *tenantState) syncStale() {
	t.syncing.Lock()
	defer t.syncing.Unlock()
	if t.closed {
		return
	}
	names := t.stale.take()
	environments, now := t.opts.Cluster.Environments.In(t.tenant.Name), t.terms.Load()
	if !t.synced || t.plan != now.plan || t.standby != now.standby || !t.poolsHave(environments) {
		t.syncAllLocked()
		return
	}
	objects := make(map[string]*fissionv1.Function, len(names))
	for name := range names {
		if old := t.functions[name]; old != nil {
			t.countUser(old.spec.fn, -1)
		}
		objects[name] = t.opts.Cluster.Functions.Get(t.tenant.Name, name)
		if objects[name] != nil {
			t.countUser(objects[name], 1)
		}
	}
	t.syncPools(environments)
	for name, fn := range objects {
		t.replaceFunction(name, fn)
	}
}

// poolsHave reports whether the pools were last given just these environments.
func (t *tenantState) poolsHave(environments []*fissionv1.Environment) bool {
	for _, env := range environments {
		if p := t.pools[env.Name]; p == nil || p.env != env {
			return false
		}
	}
	return len(environments) == len(t.pools)
}

// countUser adds to the number of functions that use fn's environment.
func (t *tenantState) countUser(fn *fissionv1.Function, delta int) {
	if t.users == nil {
		t.users = map[string]int{}
	}
	env := fn.Spec.Environment.Name
	t.users[env] += delta
	if t.users[env] == 0 {
		delete(t.users, env)
	}
}

// replaceFunction gives the function of a name its object, or closes it if that is nil.
func (t *tenantState) replaceFunction(name string, fn *fissionv1.Function) {
	old := t.functions[name]
	var f *function
	if fn != nil {
		f = t.updated(fn)
	}
	t.mu.Lock()
	if f == nil {
		delete(t.functions, name)
	} else {
		t.functions[name] = f
	}
	t.mu.Unlock()
	if f != nil {
		t.reportIfChanged(f)
	}
	if old != nil && old != f {
		old.close()
	}
}
