package routing

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/call/route"
)

// MaxRoutes is how many HTTPTriggers of one tenant are served. Beyond it, the oldest are.
const MaxRoutes = 5000

// tenantRoutes is the controller's state for one tenant.
//
// Every change publishes the new route and its claim before it withdraws the old ones, so a route that is only edited
// is never missing.
type tenantRoutes struct {
	controller *Controller
	name       string
	published  *tenantTables

	// mu guards scope and entries, and serializes the writes to published.
	//
	// Lock order: mu, and then at most one of the locks that all tenants share, in prefixOwners, customHosts and
	// route.Claims. No request takes any of them.
	mu sync.Mutex
	// scope is nil once the tenant has been removed.
	scope *scope
	// entries holds the compiled triggers by name. It is nil until the first rebuild.
	entries map[string]*entry
}

// setScope compiles all of the tenant's triggers for a new scope. With nil it withdraws them.
func (t *tenantRoutes) setScope(next *scope) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if next == nil || t.scope == nil || next.prefix != t.scope.prefix {
		prefixes := &t.controller.tables.prefixes
		prefixes.remove(t.published, t.scope)
		prefixes.add(t.published, next)
	}
	t.scope = next
	t.rebuildLocked()
}

// rebuildLocked brings the tables up to date with all of the tenant's triggers.
func (t *tenantRoutes) rebuildLocked() {
	var triggers []*fissionv1.HTTPTrigger
	if t.scope != nil {
		triggers = t.controller.opts.Cluster.HTTPTriggers.In(t.name)
	}
	if len(triggers) > MaxRoutes {
		slices.SortFunc(triggers, kube.OlderFirst)
	}
	old := t.entries
	changed := len(triggers) != len(old)
	t.entries = make(map[string]*entry, len(triggers))
	for i, trigger := range triggers {
		e := old[trigger.Name]
		if in := t.inputsLocked(trigger, i >= MaxRoutes); e == nil || e.inputs != in {
			e = t.compile(trigger, in, e)
			t.addHostsLocked(e.hosts)
			changed = true
		}
		t.entries[trigger.Name] = e
	}
	if changed {
		t.publishAllLocked()
		for name, e := range t.entries {
			if old[name] != e {
				t.controller.addClaim(e.sharedRoute())
			}
		}
		for name, e := range old {
			if t.entries[name] != e {
				t.controller.removeClaim(e.sharedRoute())
				t.removeHostsLocked(e.hosts)
			}
		}
	}
	for _, trigger := range triggers {
		t.queueStatusLocked(trigger, old == nil, changed)
	}
}

// publishAllLocked replaces the tenant's snapshot with one that is made from all its entries.
func (t *tenantRoutes) publishAllLocked() {
	var own, shared []*route.Route
	for _, e := range t.entries {
		if e.route != nil {
			own = append(own, e.route)
		}
		if e.shared {
			shared = append(shared, e.route)
		}
	}
	next := &snapshot{own: route.NewTable(own), shared: route.NewTable(shared)}
	if t.scope != nil {
		next.prefix = t.scope.prefix
	}
	t.published.current.Store(next)
}

// sync brings the tables up to date with one trigger, which may be gone. It compiles no other.
func (t *tenantRoutes) sync(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.scope == nil {
		return
	}
	if len(t.entries) >= MaxRoutes { // at the limit, one trigger can decide whether another is served
		t.rebuildLocked()
		return
	}
	old := t.entries[name]
	trigger := t.controller.opts.Cluster.HTTPTriggers.Get(t.name, name)
	if trigger == nil {
		delete(t.entries, name)
		t.replaceLocked(old, nil)
		return
	}
	in := t.inputsLocked(trigger, false)
	changed := old == nil || old.inputs != in
	if changed {
		next := t.compile(trigger, in, old)
		t.entries[name] = next
		t.replaceLocked(old, next)
	}
	t.queueStatusLocked(trigger, false, changed)
}

// replaceLocked publishes next and withdraws old. Either may be nil.
func (t *tenantRoutes) replaceLocked(old, next *entry) {
	if old == next {
		return
	}
	if next != nil {
		t.addHostsLocked(next.hosts)
	}
	before := t.published.current.Load()
	after := &snapshot{
		own:    before.own.Replace(old.ownRoute(), next.ownRoute()),
		shared: before.shared.Replace(old.sharedRoute(), next.sharedRoute()),
		prefix: t.scope.prefix,
	}
	t.published.current.Store(after)
	t.controller.addClaim(next.sharedRoute())
	t.controller.removeClaim(old.sharedRoute())
	if old != nil {
		t.removeHostsLocked(old.hosts)
	}
	if t.controller.opts.Replica {
		return
	}
	// Another trigger with the same host and path may have become a duplicate, or have stopped being one.
	for _, rt := range []*route.Route{old.ownRoute(), next.ownRoute()} {
		for _, other := range after.own.SameHostAndPath(rt) {
			t.controller.statusQueue.Add(types.NamespacedName{Namespace: t.name, Name: other.Name})
		}
	}
}
