package standby

import "time"

const (
	// window is about how long a busy node takes to replace an instance. A pool must cover the requests of one window.
	window = 5 * time.Second
	// retention is how long a pool keeps the size that its busiest window called for.
	retention = 5 * time.Minute
	// perTenant is how many requests of one tenant count in a window.
	perTenant = 3
	// maxRecent bounds the requests that are remembered. It is well above the size of any pool.
	maxRecent = 4 * MaxSize
)

// MaxSize is the highest bound that a pool can have.
const MaxSize = 1000

// Bounds limit the size of each pool. A Max of 0 turns the pools off.
type Bounds struct{ Min, Max int }

// demand records the requests for a pool's instances. They give the pool's size, and each tenant's share of it.
type demand struct {
	// recent holds the requests of the last window, the oldest first.
	recent []request
	// reached[n] is when a window last had more than n requests. So the times never rise with n.
	reached []time.Time
}

type request struct {
	tenant string
	at     time.Time
}

// record counts a request, and returns how many earlier requests the tenant has made in the window. A request that
// follows perTenant others is not counted, so that no tenant can inflate a pool.
func (d *demand) record(now time.Time, tenant string) (earlier int) {
	for len(d.recent) > 0 && (now.Sub(d.recent[0].at) >= window || len(d.recent) >= maxRecent) {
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
	d.recent = append(d.recent, request{tenant, now})
	for n := range min(len(d.recent), MaxSize) {
		if n == len(d.reached) {
			d.reached = append(d.reached, now)
		}
		d.reached[n] = now
	}
	return earlier
}

// size returns the size that the pool should have, and when that will fall if no further request comes. until is zero
// if the size is the minimum.
func (d *demand) size(now time.Time, bounds Bounds) (size int, until time.Time) {
	for size = min(len(d.reached), bounds.Max); size > bounds.Min; size-- {
		until = d.reached[size-1].Add(retention)
		if until.After(now) {
			return size, until
		}
	}
	return min(bounds.Min, bounds.Max), time.Time{}
}
