package tenant

import (
	"iter"
	"sync"
)

// Table holds a part's state for each tenant, by name. Reads take no lock, so
// tenants share none on the path of a call. The zero value is empty.
type Table[V any] struct{ entries sync.Map }

// Get returns a tenant's entry, or nil.
func (t *Table[V]) Get(name string) *V {
	entry, _ := t.entries.Load(name)
	v, _ := entry.(*V)
	return v
}

// Put sets a tenant's entry.
func (t *Table[V]) Put(name string, v *V) { t.entries.Store(name, v) }

// Take removes a tenant's entry and returns it, or nil.
func (t *Table[V]) Take(name string) *V {
	entry, _ := t.entries.LoadAndDelete(name)
	v, _ := entry.(*V)
	return v
}

// Clear removes every entry.
func (t *Table[V]) Clear() { t.entries.Clear() }

// All visits every entry.
func (t *Table[V]) All() iter.Seq[*V] {
	return func(yield func(*V) bool) {
		t.entries.Range(func(_, entry any) bool { return yield(entry.(*V)) })
	}
}
