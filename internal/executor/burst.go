package executor

import (
	"container/list"
	"context"
	"sync"
	"time"
)

// An instance that is started ahead of need delays those that calls wait for. So pools and standby pools are not
// refilled during a burst. On one machine, a burst is while every start slot is taken. A cluster's nodes start all the
// pods that they are given side by side, so there a refill waits for the starts that calls are waiting for.

const (
	// burstGap is how long after its last start a burst is over, and how often a refill asks.
	burstGap = 100 * time.Millisecond
	// burstWindow is how long after a refill is due a start may begin and still go ahead of it. So a steady stream of
	// starts does not put a refill off for good.
	burstWindow = time.Second
	// A refill is put off for at most burstWaitPerTenant for each tenant that waits, within these bounds. So a few
	// tenants whose starts are slow cannot keep others' pools empty.
	burstWaitPerTenant               = time.Second
	usualBurstWait, longestBurstWait = 5 * time.Second, 2 * time.Minute
)

// awaitedStarts holds the cold starts that calls wait for, and that have no generic instance yet. Its zero value is
// empty.
type awaitedStarts struct {
	mu sync.Mutex // guards the fields below
	// begins holds the time.Time at which each start began, the earliest first.
	begins list.List
	// perTenant counts the starts by their tenant's name.
	perTenant map[string]int
	// endedAt is when a start last ended, and endedBegin is when that start had begun.
	endedAt, endedBegin time.Time
}

// add holds a start until remove is called, which may be called many times.
func (a *awaitedStarts) add(tenant string) (remove func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.perTenant == nil {
		a.perTenant = map[string]int{}
	}
	a.perTenant[tenant]++
	began := time.Now()
	entry := a.begins.PushBack(began)
	return sync.OnceFunc(func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.begins.Remove(entry)
		a.endedAt, a.endedBegin = time.Now(), began
		a.perTenant[tenant]--
		if a.perTenant[tenant] == 0 {
			delete(a.perTenant, tenant)
		}
	})
}

// ahead reports whether a start that began before a time is going on, or has only just got its instance and is
// probably loading. It also returns how many tenants wait.
func (a *awaitedStarts) ahead(before time.Time) (ahead bool, tenants int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	first := a.begins.Front()
	starting := first != nil && first.Value.(time.Time).Before(before)
	loading := time.Since(a.endedAt) < burstGap && a.endedBegin.Before(before)
	return starting || loading, len(a.perTenant)
}

// joinBurstLocked has refills wait for the start, if it may need a pod and calls wait for it.
func (c *coldStart) joinBurstLocked() {
	if f := c.function; c.leaveBurst == nil && (f.routersWaitLocked() || f.load != nil) {
		c.leaveBurst = f.tenant.awaited.add(f.tenant.name)
	}
}

// leaveBurstLocked is called once holding refills back would not help the start's calls.
func (c *coldStart) leaveBurstLocked() {
	if c.leaveBurst != nil {
		c.leaveBurst()
	}
}

// noteBurst is called by each start before it gives its slot back.
func (e *Executor) noteBurst() {
	if e.startSlots.Full() {
		e.burstAt.Store(time.Now().UnixNano())
	}
}

// refill is the wait of one start that is ahead of need. Its zero value has not begun.
type refill struct {
	due time.Time
	// tenants is the most tenants that have been seen waiting since then.
	tenants int
}

// yieldsToBurst reports whether the refill must still wait. If not, r is reset.
func (e *Executor) yieldsToBurst(r *refill) bool {
	if r.due.IsZero() {
		r.due = time.Now()
	}
	awaited, tenants := e.awaited.ahead(r.due.Add(burstWindow))
	r.tenants = max(r.tenants, tenants)
	slotsFull := e.startSlots.Full() || time.Since(time.Unix(0, e.burstAt.Load())) < burstGap
	limit := min(max(time.Duration(r.tenants)*burstWaitPerTenant, usualBurstWait), longestBurstWait)
	if (awaited || slotsFull) && time.Since(r.due) < limit {
		return true
	}
	*r = refill{}
	return false
}

// awaitEndOfBurst returns when a refill may begin, or ctx has ended.
func (e *Executor) awaitEndOfBurst(ctx context.Context) error {
	for r := new(refill); e.yieldsToBurst(r); {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(burstGap):
		}
	}
	return nil
}
