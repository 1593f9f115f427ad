package routing

import (
	"sync"

	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/call/route"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// pointers remembers which versions a tenant's calls have been led to. An entry is made from the caches by the first
// call that needs it, and dropped when its objects change, so a function that nobody calls has none.
type pointers struct {
	functions tenant.Table[functionPointers]
	// previews holds the routes on the hosts of stages and versions, by the host's first label.
	previews tenant.Table[route.Table]
	// mu is held from reading the caches until storing the entry, and to drop entries. So an entry that a change has
	// outdated is never stored after that change has dropped it.
	mu sync.Mutex
}

// functionPointers are those of one function.
type functionPointers struct {
	objects    versions.Objects
	production *versions.Split
	// aliases and versions are filled as calls ask for them.
	aliases, versions tenant.Table[versions.Split]
}

// forget drops what depends on a function's objects.
func (p *pointers) forget(function string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.functions.Take(function)
	p.previews.Clear()
}

// forgetPreviews drops what depends on the routes.
func (p *pointers) forgetPreviews() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.previews.Clear()
}

// Resolve returns where the calls of ref go. Its error is [lease.ErrNotFound] for a function that does not exist, or a
// [versions.NotFoundError].
func (t *Tables) Resolve(namespace string, ref versions.Ref) (*versions.Split, error) {
	f := t.pointersOf(namespace, ref.Function)
	if f == nil {
		return nil, lease.ErrNotFound
	}
	known, name := &f.aliases, ref.Alias
	if ref.Version != "" {
		known, name = &f.versions, ref.Version
	}
	if name == "" {
		return f.production, nil
	}
	if split := known.Get(name); split != nil {
		return split, nil
	}
	split, err := f.objects.Resolve(ref)
	if err == nil {
		known.Put(name, split)
	}
	return split, err
}

// RefOf returns what a caller means by <function>:<qualifier>.
func (t *Tables) RefOf(namespace, function, qualifier string) versions.Ref {
	f := t.pointersOf(namespace, function)
	if f == nil {
		return versions.Ref{Function: function}
	}
	return f.objects.RefOf(qualifier)
}

// pointersOf returns nil if there is no such function.
func (t *Tables) pointersOf(namespace, function string) *functionPointers {
	tables := t.tenants.Get(namespace)
	if tables == nil {
		return nil
	}
	p := &tables.pointers
	if f := p.functions.Get(function); f != nil {
		return f
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	objects := t.objects.Get(namespace, function)
	if objects.Function == nil {
		return nil
	}
	f := &functionPointers{objects: objects, production: objects.Production()}
	p.functions.Put(objects.Function.Name, f)
	return f
}
