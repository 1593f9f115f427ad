package router

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/call/route"
)

// followChanges has each change of an object sync only the triggers that depend on it.
func (r *Router) followChanges() {
	changed := func(namespace, trigger string) {
		if r.tenants.Get(namespace) != nil {
			r.syncs.Add(types.NamespacedName{Namespace: namespace, Name: trigger})
		}
	}
	functionChanged := func(namespace, function string) {
		for _, trigger := range r.triggersOf.Get(namespace, function) {
			changed(namespace, trigger.Name)
		}
	}
	r.opts.Cluster.HTTPTriggers.OnChange(changed)
	r.opts.Cluster.Functions.OnChange(functionChanged)
	r.opts.Cluster.Settings.OnChange(functionChanged)
}

// sync is rebuild for one trigger, which leaves the others as they are.
func (t *tenantRoutes) sync(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.space == nil {
		return
	}
	if len(t.entries) >= MaxRoutes { // one trigger can then decide whether another is served
		t.rebuild()
		return
	}
	trigger, old := t.router.opts.Cluster.HTTPTriggers.Get(t.name, name), t.entries[name]
	if trigger == nil {
		delete(t.entries, name)
		t.replaceLocked(old, nil)
		return
	}
	e := old
	if from := t.sourceOf(trigger, false); e == nil || e.source != from {
		e = t.compile(trigger, from, old)
		t.entries[name] = e
		t.replaceLocked(old, e)
	}
	t.queueReport(trigger, false, e != old)
}

// replaceLocked puts next in the place of old. Either may be nil. The new claim
// goes in before the old one goes out, so a route that is only edited is never missing.
func (t *tenantRoutes) replaceLocked(old, next *entry) {
	if old == next {
		return
	}
	if next != nil {
		t.addHostingLocked(next.hosting)
	}
	oldOwn, oldShared := old.routes()
	nextOwn, nextShared := next.routes()
	before := t.tables.Load()
	after := &tables{
		own: before.own.Replace(oldOwn, nextOwn), shared: before.shared.Replace(oldShared, nextShared), prefix: t.space.prefix,
	}
	t.tables.Store(after)
	t.changeClaim(nextShared, t.router.claims.Add)
	t.changeClaim(oldShared, t.router.claims.Remove)
	if old != nil {
		t.removeHostingLocked(old.hosting)
	}
	if t.router.opts.Replica {
		return
	}
	for _, rt := range []*route.Route{oldOwn, nextOwn} {
		for _, other := range after.own.Alike(rt) { // it may have become a duplicate, or stopped being one
			t.router.reports.Add(types.NamespacedName{Namespace: t.name, Name: other.Name})
		}
	}
}

// routes returns what an entry, which may be nil, has in each of the tenant's tables.
func (e *entry) routes() (own, shared *route.Route) {
	switch {
	case e == nil:
		return nil, nil
	case e.shared:
		return e.route, e.route
	}
	return e.route, nil
}
