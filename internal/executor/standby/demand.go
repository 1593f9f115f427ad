package standby

import "time"

const (
	// span is about how long a busy node takes to replace an instance. A pool must cover the claims of one span.
	span = 5 * time.Second
	// memory is how long a pool keeps the size that its busiest span called for.
	memory = 5 * time.Minute
	// perTenant is how many claims of one tenant count in a span.
	perTenant = 3
	// maxRecent bounds the claims that are remembered. No pool is as large.
	maxRecent = 4 * MaxSize
)

// MaxSize is the highest bound that a pool can have.
const MaxSize = 1000

// Bounds are those of each pool's size. A Max of 0 is no pool.
type Bounds struct{ Min, Max int }

// demand is what a pool's claims say about its size, and about who has had a share of it.
type demand struct {
	// recent holds the claims of the last span, the oldest first.
	recent []claim
	// reached[n] is when a span last had more than n claims, so the times never rise.
	reached []time.Time
}

type claim struct {
	tenant string
	at     time.Time
}

// note counts a claim, and returns how many of the tenant's came before it in
// the span. From perTenant on it does not count, so no tenant can inflate a pool.
func (d *demand) note(now time.Time, tenant string) (earlier int) {
	for len(d.recent) > 0 && (now.Sub(d.recent[0].at) >= span || len(d.recent) >= maxRecent) {
		d.recent = d.recent[1:]
	}
	for _, c := range d.recent {
		if c.tenant == tenant {
			earlier++
		}
	}
	if earlier >= perTenant {
		return earlier
	}
	d.recent = append(d.recent, claim{tenant, now})
	for n := range min(len(d.recent), MaxSize) {
		if n == len(d.reached) {
			d.reached = append(d.reached, now)
		}
		d.reached[n] = now
	}
	return earlier
}

// size returns that of the pool, and when that will fall if there is no further claim. At its least it has no such time.
func (d *demand) size(now time.Time, bounds Bounds) (size int, until time.Time) {
	for size = min(len(d.reached), bounds.Max); size > bounds.Min; size-- {
		if until = d.reached[size-1].Add(memory); until.After(now) {
			return size, until
		}
	}
	return min(bounds.Min, bounds.Max), time.Time{}
}
