package routing

import (
	"slices"
	"sync"
	"time"

	"github.com/tenon-faas/tenon/internal/tenant"
)

// prefixOwners finds a console tenant by its path prefix. A prefix is only a part of the namespace's name, so two
// tenants can have the same one. The older tenant then owns it.
type prefixOwners struct {
	// byPrefix holds the tenants that have each prefix, oldest first. A slice is replaced, and never changed.
	byPrefix tenant.Table[[]prefixOwner]
	// mu serializes the writes to byPrefix.
	mu sync.Mutex
}

type prefixOwner struct {
	tables *tenantTables
	since  time.Time
}

// owner returns the tables of the tenant that owns a prefix, or nil.
func (p *prefixOwners) owner(prefix string) *tenantTables {
	if owners := p.byPrefix.Get(prefix); owners != nil {
		return (*owners)[0].tables
	}
	return nil
}

// add registers a tenant under the prefix of its scope. It does nothing if s is nil or has no prefix.
func (p *prefixOwners) add(tables *tenantTables, s *scope) {
	p.update(s, func(owners []prefixOwner) []prefixOwner {
		owners = append(owners, prefixOwner{tables, s.since})
		slices.SortFunc(owners, func(a, b prefixOwner) int { return a.since.Compare(b.since) })
		return owners
	})
}

// remove undoes add.
func (p *prefixOwners) remove(tables *tenantTables, s *scope) {
	p.update(s, func(owners []prefixOwner) []prefixOwner {
		return slices.DeleteFunc(owners, func(o prefixOwner) bool { return o.tables == tables })
	})
}

// update replaces the owners of the scope's prefix with what edit makes of a copy of them.
func (p *prefixOwners) update(s *scope, edit func([]prefixOwner) []prefixOwner) {
	if s == nil || s.prefix == "" {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	var owners []prefixOwner
	if old := p.byPrefix.Get(s.prefix); old != nil {
		owners = slices.Clone(*old)
	}
	owners = edit(owners)
	if len(owners) == 0 {
		p.byPrefix.Take(s.prefix)
	} else {
		p.byPrefix.Put(s.prefix, &owners)
	}
}
