package executor

import (
	"sync"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/call/versions"
)

// A sync makes a tenant's pools and functions match the cached objects. It makes no request, and waits for no start.

// watchObjects queues a sync for each change of an object, of only the functions that use that object.
func (e *Executor) watchObjects() {
	cluster := e.opts.Cluster
	byPackage := kube.FunctionsByPackage(cluster)
	versionsByPackage := kube.NewIndex(cluster.Versions, "package to run", packageToRun)
	changed := func(namespace, function string) {
		if t := e.tenants.Get(namespace); t != nil {
			t.queueSync(function)
		}
	}
	e.objects.OnChange(changed)
	cluster.Packages.OnChange(func(namespace, name string) {
		for _, fn := range byPackage.Get(namespace, name) {
			changed(namespace, fn.Name)
		}
		for _, v := range versionsByPackage.Get(namespace, name) {
			changed(namespace, v.Spec.FunctionName)
		}
	})
	cluster.Environments.OnChange(func(namespace, _ string) {
		if e.tenants.Get(namespace) != nil {
			e.syncs.Add(namespace) // syncStale finds out which environment has changed
		}
	})
}

// packageToRun returns the name of the Package that a version runs, unless the version holds its code.
func packageToRun(v *fissionv1.FunctionVersion) []string {
	if v.Spec.Code != nil {
		return nil
	}
	return []string{v.Spec.Snapshot.Package.PackageRef.Name}
}

// queueSync has a Function synced in the background.
func (t *tenantState) queueSync(function string) {
	t.stale.add(function)
	t.syncs.Add(t.name)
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
	objects := map[string]versions.Objects{}
	p := t.policy.Load()
	t.plan, t.standby = p.plan, p.standby
	t.functionsPerEnv = nil
	for _, fn := range t.opts.Cluster.Functions.In(t.name) {
		objects[fn.Name] = t.countedObjectsLocked(fn.Name)
	}
	t.syncPoolsLocked(t.opts.Cluster.Environments.In(t.name))
	t.syncFamiliesLocked(objects)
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
	t.syncStaleLocked()
}

func (t *tenantState) syncStaleLocked() {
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
	objects := make(map[string]versions.Objects, len(names))
	for name := range names {
		if old := t.families[name]; old != nil {
			t.countFunctionLocked(old.production().spec.written, -1)
		}
		objects[name] = t.countedObjectsLocked(name)
	}
	t.syncPoolsLocked(environments)
	for name, o := range objects {
		t.syncFamilyLocked(name, o)
	}
}

// countedObjectsLocked returns the objects of a Function, and counts that among the users of its environment.
func (t *tenantState) countedObjectsLocked(name string) versions.Objects {
	o := t.objects.Get(t.name, name)
	if o.Function != nil {
		t.countFunctionLocked(o.Function, 1)
	}
	return o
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

// syncFamiliesLocked gives each Function in objects a family, and closes the functions of all others.
func (t *tenantState) syncFamiliesLocked(objects map[string]versions.Objects) {
	for name := range t.families {
		if _, exists := objects[name]; !exists {
			t.syncFamilyLocked(name, versions.Objects{})
		}
	}
	for name, o := range objects {
		t.syncFamilyLocked(name, o)
	}
}
