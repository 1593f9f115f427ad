package governor

import (
	"maps"
	"slices"
	"sync"
)

// tenant exists while it has a sandbox. Each standby sandbox has a nameless one to itself.
type tenant struct {
	// path is its cgroup. That is a number, so that a standby's can become a tenant's without a move.
	path   string
	create func() error
	// share is used only where the kernel does not schedule by tenant.
	share fairShare

	// The Governor's mu guards these.
	name   string
	places int
}

// place is the cgroup of one sandbox, below its tenant's.
type place struct {
	tenant *tenant
	path   string
}

func (g *Governor) openPlace(name string, memory int64) (*place, error) {
	t := g.acquireTenant(name)
	p := &place{tenant: t, path: t.path + "/" + g.newName()}
	err := t.create()
	if err == nil {
		err = g.tree.create(p.path, false)
	}
	if err != nil {
		g.releaseTenant(t)
		return nil, err
	}
	if err := g.tree.limitMemory(p.path, memory); err != nil {
		g.closePlace(p)
		return nil, err
	}
	return p, nil
}

func (g *Governor) closePlace(p *place) {
	g.tree.remove(p.path)
	g.releaseTenant(p.tenant)
}

func (g *Governor) acquireTenant(name string) *tenant {
	g.mu.Lock()
	defer g.mu.Unlock()
	t := g.tenants[name]
	if t == nil {
		path := g.newName()
		t = &tenant{name: name, path: path, create: sync.OnceValue(func() error { return g.tree.create(path, true) })}
		if name != "" {
			g.tenants[name] = t
		}
	}
	t.places++
	return t
}

func (g *Governor) releaseTenant(t *tenant) {
	g.mu.Lock()
	t.places--
	last := t.places == 0
	if last {
		delete(g.tenants, t.name)
	}
	g.mu.Unlock()
	if last {
		g.tree.remove(t.path)
	}
}

// adopt gives a standby's nameless tenant a name, unless another has it. It returns the name that t has afterwards.
func (g *Governor) adopt(t *tenant, name string) string {
	g.mu.Lock()
	defer g.mu.Unlock()
	if t.name == "" && name != "" && g.tenants[name] == nil {
		t.name = name
		g.tenants[name] = t
	}
	return t.name
}

func (g *Governor) allTenants() []*tenant {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Collect(maps.Values(g.tenants))
}
