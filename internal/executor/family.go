package executor

import (
	"slices"

	"github.com/tenon-faas/tenon/internal/call/versions"
)

// family holds the functions of one Function: one for each key that production or an alias points at, and one for each
// other key that is in use. Production's is the first. A family never changes: a sync replaces it.
type family []*function

func (all family) production() *function { return all[0] }

// pointers says what points at a key.
type pointers struct {
	// count counts production and the aliases.
	count int
	// production is set for the key that the Function's status describes.
	production bool
}

// pointedKeys returns the keys that production and the aliases point at, production's first.
func pointedKeys(o versions.Objects) (keys []versions.Key, to map[versions.Key]pointers) {
	refs := []versions.Ref{{}}
	for _, alias := range o.Aliases {
		refs = append(refs, versions.Ref{Alias: alias.Name})
	}
	to = map[versions.Key]pointers{}
	for _, ref := range refs {
		split, err := o.Resolve(ref)
		if err != nil {
			continue // the alias's status says why
		}
		for _, target := range []*versions.Target{split.Primary, split.Secondary} {
			if target == nil {
				continue
			}
			p := to[target.Key]
			if p.count == 0 {
				p.production = len(keys) == 0
				keys = append(keys, target.Key)
			}
			p.count++
			to[target.Key] = p
		}
	}
	return keys, to
}

// syncFamilyLocked makes the family of a name match its objects. Their Function is nil if there is none.
func (t *tenantState) syncFamilyLocked(name string, o versions.Objects) {
	var kept family
	for _, f := range t.families[name] {
		if f.isMadeOf(o) {
			kept = append(kept, f)
		} else {
			f.close()
		}
	}
	if o.Function == nil {
		t.setFamilyLocked(name, nil)
		return
	}
	var next family
	keys, to := pointedKeys(o)
	for _, key := range keys {
		next = append(next, t.updateFunctionLocked(o, key, to[key]))
	}
	for _, f := range kept {
		if to[f.key].count > 0 {
			continue
		}
		t.updateFunctionLocked(o, f.key, pointers{})
		if !f.freeIfUnused() {
			next = append(next, f)
		}
	}
	t.setFamilyLocked(name, t.withOrphansLocked(o, next))
	t.reportIfChangedLocked(next.production())
}

// withOrphansLocked adds functions for the keys that nothing points at, for as long as the Function has orphans that
// one of them may adopt. Those that adopt none are soon freed.
func (t *tenantState) withOrphansLocked(o versions.Objects, all family) family {
	hasOrphans := func() bool {
		return slices.ContainsFunc(t.found, func(found Found) bool { return found.Function == o.Function.UID })
	}
	if !hasOrphans() {
		return all
	}
	keys := []versions.Key{{Function: o.Function.Name}}
	for _, v := range o.Versions {
		keys = append(keys, versions.Key{Function: o.Function.Name, Version: v.Name})
	}
	for _, key := range keys {
		known := slices.ContainsFunc(all, func(f *function) bool { return f.key == key })
		if !known && o.Has(key) && hasOrphans() {
			all = append(all, t.updateFunctionLocked(o, key, pointers{}))
		}
	}
	return all
}

// setFamilyLocked replaces the family of a name, or with nil removes it.
func (t *tenantState) setFamilyLocked(name string, next family) {
	t.functionsMu.Lock()
	defer t.functionsMu.Unlock()
	for _, f := range t.families[name] {
		delete(t.functions, f.key.String())
	}
	if len(next) == 0 {
		delete(t.families, name)
		return
	}
	if t.families == nil {
		t.families = map[string]family{}
		t.functions = map[string]*function{}
	}
	t.families[name] = next
	for _, f := range next {
		t.functions[f.key.String()] = f
	}
}

// ensureFunction syncs a key's Function, and returns the key's function, which it makes if nothing points at the key.
// It returns nil if the Function or the version does not exist.
func (t *tenantState) ensureFunction(key versions.Key) *function {
	t.syncMu.Lock()
	defer t.syncMu.Unlock()
	t.stale.add(key.Function)
	t.syncStaleLocked()
	if f := t.functions[key.String()]; f != nil {
		return f
	}
	all := t.families[key.Function]
	o := t.objects.Get(t.name, key.Function)
	if all == nil || !o.Has(key) || o.Function.UID != all.production().uid {
		return nil
	}
	f := t.updateFunctionLocked(o, key, pointers{})
	t.setFamilyLocked(key.Function, append(slices.Clone(all), f))
	return f
}

// updateFunctionLocked returns the function of a key, updated from the caches. A Function or a version with a new UID
// gets a new function.
func (t *tenantState) updateFunctionLocked(o versions.Objects, key versions.Key, to pointers) *function {
	f := t.functions[key.String()]
	if f == nil || !f.isMadeOf(o) {
		f = &function{tenant: t, key: key, uid: o.Function.UID}
	}
	in, p := t.inputsLocked(o, key)
	in.pointers = to
	f.update(in, p)
	return f
}

// isMadeOf reports whether the objects still have the function's Function and version, and not later ones of the same
// names. The caller holds the tenant's syncMu.
func (f *function) isMadeOf(o versions.Objects) bool {
	if !o.Has(f.key) || o.Function.UID != f.uid {
		return false
	}
	return f.key.Version == "" || o.Version(f.key.Version).UID == f.spec.version.UID
}
