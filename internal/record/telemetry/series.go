// Package telemetry keeps the metrics that name functions, under Fission's names,
// and makes the spans of a call.
package telemetry

import (
	"iter"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// MaxPerTenant is how many sets of labels one tenant can have in one table.
	MaxPerTenant = 1000
	// keepUnused is long, since a counter that starts anew hides its first call from rate().
	keepUnused = 24 * time.Hour
	// other stands for the functions that are past a limit.
	other = "(other)"
)

// table is one tenant's series. The zero value is empty, and takes no memory.
type table[K comparable, V any] struct {
	mu   sync.Mutex
	rows map[K]*row[V]
}

type row[V any] struct {
	value V
	used  time.Time
}

// budget bounds the series of all tenants. Each scrape counts them afresh, so a tenant that leaves need not say so.
type budget struct {
	most  int64
	taken atomic.Int64
}

// at returns the value under key, or that under spill if there is no room for it. The lock must be held.
func (t *table[K, V]) at(key, spill K, b *budget, now time.Time) *V {
	r := t.rows[key]
	if r == nil && (len(t.rows) >= MaxPerTenant || b.taken.Load() >= b.most) {
		key = spill
		r = t.rows[key]
	}
	if r == nil {
		if r = new(row[V]); t.rows == nil {
			t.rows = map[K]*row[V]{}
		}
		t.rows[key] = r
		b.taken.Add(1)
	}
	r.used = now
	return &r.value
}

// scrape drops the rows that are out of use, and shows read the others. read holds up the tenant's calls, so it must only copy.
func scrape[K comparable, V any](tenants iter.Seq2[string, *table[K, V]], b *budget, now time.Time, read func(namespace string, key K, value *V)) {
	var total int64
	for namespace, t := range tenants {
		t.mu.Lock()
		for key, r := range t.rows {
			if now.Sub(r.used) > keepUnused {
				delete(t.rows, key)
			} else {
				read(namespace, key, &r.value)
			}
		}
		if total += int64(len(t.rows)); len(t.rows) == 0 {
			t.rows = nil
		}
		t.mu.Unlock()
	}
	b.taken.Store(total)
}
