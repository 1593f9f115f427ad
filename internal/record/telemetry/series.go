// Package telemetry keeps the Prometheus metrics that are labelled by function, under Fission's
// names, and creates the spans of a call.
//
// The number of series is bounded for each tenant and overall. Calls past a bound are counted under "(other)".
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
	// keepUnused is how long an unused series is kept. It is long, because rate() misses the first
	// call of a counter that starts anew.
	keepUnused = 24 * time.Hour
	// other is the label value for everything past a limit.
	other = "(other)"
)

// table is one tenant's series. The zero value is empty, and takes no memory.
type table[K comparable, V any] struct {
	mu   sync.Mutex // guards rows and their values
	rows map[K]*row[V]
}

type row[V any] struct {
	value V
	used  time.Time
}

// budget bounds the series of all tenants together. Each scrape counts the series afresh, so a
// tenant that is removed need not release its own.
type budget struct {
	maxSeries int64
	taken     atomic.Int64
}

// valueLocked returns the value under key. If key is new and a limit is reached, it returns the value under spill.
func (t *table[K, V]) valueLocked(key, spill K, b *budget, now time.Time) *V {
	r := t.rows[key]
	if r == nil && (len(t.rows) >= MaxPerTenant || b.taken.Load() >= b.maxSeries) {
		key = spill
		r = t.rows[key]
	}
	if r == nil {
		r = new(row[V])
		if t.rows == nil {
			t.rows = map[K]*row[V]{}
		}
		t.rows[key] = r
		b.taken.Add(1)
	}
	r.used = now
	return &r.value
}

// scrape drops the rows that have not been used for keepUnused, and calls read for each of the others. read
// runs with the tenant's lock held, which blocks the tenant's calls, so it must only copy.
func scrape[K comparable, V any](
	tenants iter.Seq2[string, *table[K, V]], b *budget, now time.Time, read func(namespace string, key K, value *V),
) {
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
		total += int64(len(t.rows))
		if len(t.rows) == 0 {
			t.rows = nil
		}
		t.mu.Unlock()
	}
	b.taken.Store(total)
}
