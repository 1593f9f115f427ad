package capacity

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

const (
	// A round that evicts for the machine also evicts one in batchShare of the paused instances. The starts that follow
	// then need no round, so the cost of rounds for each start does not grow with the number of instances.
	batchShare = 64
	// exitTime is how long an evicted instance has to exit by itself, while memory has a shortfall.
	exitTime = 500 * time.Millisecond
)

// machineWaiter is a waiter that fits its tenant's quotas, and so lacks only a slot or memory.
type machineWaiter struct {
	*waiter
	account *Account
	// before is how much of a supply the tenant will have when this waiter is next.
	before int64
}

// supply is one round's view of what the machine has for all tenants: its slots, or its memory.
type supply struct {
	*round
	// free includes what goes soon. It is negative if instances have grown past the supply.
	free int64
	// startSize is how much of the supply a start takes, and sizeOf how much a reservation has.
	startSize int64
	sizeOf    func(*snapshot) int64
	// held is each tenant's part, and staying is that without what is Leaving.
	held, staying map[*Account]int64
	// idle is in the order of eviction.
	idle []*snapshot
}

// evictForMachineLocked frees a slot and memory for each waiter, and the memory by which instances have grown too far.
func (r *round) evictForMachineLocked(waiters []machineWaiter) {
	l := r.ledger
	if len(waiters) > l.free {
		r.newSupply(int64(l.free), 1, func(*snapshot) int64 { return 1 }).evictFor(waiters)
	}
	if m := &l.memory; m.limited() {
		sizeOf := func(s *snapshot) int64 { return s.size }
		r.newSupply(m.headroomWith(m.returning), m.startSize, sizeOf).evictFor(waiters)
		r.killForShortfallLocked(m.shortfall())
	}
}

func (r *round) newSupply(free, startSize int64, sizeOf func(*snapshot) int64) *supply {
	p := &supply{
		round: r, free: free, startSize: startSize, sizeOf: sizeOf,
		held: map[*Account]int64{}, staying: map[*Account]int64{},
	}
	var all []*snapshot
	for s := range r.instances {
		p.held[s.account] += sizeOf(s)
		if s.goesSoon() {
			p.free += sizeOf(s)
		} else if s.state != Leaving {
			all = append(all, s)
			p.staying[s.account] += sizeOf(s)
		}
	}
	p.idle = idleOf(all)
	return p
}

// instances yields the snapshots that are no task's.
func (r *round) instances(yield func(*snapshot) bool) {
	for _, snapshots := range r.snapshots {
		for _, s := range snapshots {
			if s.slot && !yield(s) {
				return
			}
		}
	}
}

// evictFor evicts until the supply is not overdrawn, and has enough for the waiters.
func (p *supply) evictFor(waiters []machineWaiter) {
	if p.ledger.memory.Hard {
		p.evictLargestFirst()
	}
	idleBefore := len(p.idle)
	p.evictForGrowth()
	for _, w := range p.inTurn(waiters) {
		if !p.provide(w) {
			break
		}
	}
	if len(p.idle) < idleBefore {
		for range len(p.idle) / batchShare {
			if !p.evictIdle(func(s *snapshot) bool { return s.state == Paused }) {
				break
			}
		}
	}
}

// inTurn returns the waiters beginning with the tenants that have the least.
func (p *supply) inTurn(waiters []machineWaiter) []machineWaiter {
	waiters = slices.Clone(waiters)
	held := maps.Clone(p.held)
	for i, w := range waiters {
		waiters[i].before = held[w.account]
		held[w.account] += p.startSize
	}
	slices.SortStableFunc(waiters, func(a, b machineWaiter) int {
		return cmp.Or(cmp.Compare(a.before, b.before), a.since.Compare(b.since))
	})
	return waiters
}

// provide sets a start's size aside for a waiter, and reports whether enough could be evicted for that.
func (p *supply) provide(w machineWaiter) bool {
	// An instance that has just been used is safe from a tenant that has more than its own.
	mayEvict := func(s *snapshot) bool {
		return s.account == w.account || p.staying[s.account] >= w.before || !s.justUsed()
	}
	for p.free < p.startSize {
		if !p.evictIdle(mayEvict) && !p.evictFromLargest(w) {
			return false
		}
	}
	p.free -= p.startSize
	return true
}

// evictForGrowth evicts idle instances while the supply is overdrawn. An instance that has just been used is safe,
// unless its tenant is the largest user.
func (p *supply) evictForGrowth() {
	var largest *Account
	mayEvict := func(s *snapshot) bool {
		if s.justUsed() && largest == nil {
			largest = largestOf(p.staying)
		}
		return !s.justUsed() || s.account == largest
	}
	for p.free < 0 && p.evictIdle(mayEvict) {
		largest = nil
	}
}

// evictLargestFirst evicts idle instances while the supply is overdrawn, each from the largest user that has one. An
// instance that has just been used is left to evictForGrowth.
func (p *supply) evictLargestFirst() {
	for p.free < 0 {
		var next *snapshot
		for _, s := range p.idle {
			if !s.justUsed() && (next == nil || p.staying[s.account] > p.staying[next.account]) {
				next = s
			}
		}
		if !p.evictIdle(func(s *snapshot) bool { return s == next }) {
			return
		}
	}
}

// evictIdle evicts the first idle instance that may be evicted, and reports whether there was one.
func (p *supply) evictIdle(mayEvict func(*snapshot) bool) bool {
	at := slices.IndexFunc(p.idle, mayEvict)
	if at < 0 {
		return false
	}
	p.take(p.idle[at], IfIdle)
	p.idle = slices.Delete(p.idle, at, at+1)
	return true
}

// evictFromLargest evicts a working instance of the largest user, if that evens out the tenants' shares or the
// waiter's tenant has nothing at all. It reports whether it did.
func (p *supply) evictFromLargest(w machineWaiter) bool {
	largest := largestOf(p.staying)
	evensOut := p.staying[largest] > w.before+p.startSize
	working := workingOf(p.snapshots[largest])
	slices.SortStableFunc(working, func(a, b *snapshot) int {
		return cmp.Or(cmp.Compare(a.state, b.state), cmp.Compare(p.sizeOf(b), p.sizeOf(a)))
	})
	for _, s := range working {
		if w.mayEvict(s) && (evensOut || (w.before == 0 && s.state == Busy)) {
			p.take(s, Soon)
			return true
		}
	}
	return false
}

func (p *supply) take(s *snapshot, urgency Urgency) {
	p.evict(s, urgency)
	p.free += p.sizeOf(s)
	p.staying[s.account] -= p.sizeOf(s)
}

// largestOf returns the account with the largest part, or nil if there is none.
func largestOf(parts map[*Account]int64) *Account {
	if len(parts) == 0 {
		return nil
	}
	return slices.MaxFunc(slices.Collect(maps.Keys(parts)), func(a, b *Account) int {
		return cmp.Or(cmp.Compare(parts[a], parts[b]), cmp.Compare(b.lastGrant, a.lastGrant))
	})
}

// killForShortfallLocked kills instances until they make up for a shortfall of memory: first those that are slow to
// stop, and then the largest instance of the largest user.
func (r *round) killForShortfallLocked(shortfall int64) {
	if shortfall <= 0 {
		return
	}
	var candidates []*snapshot
	held := map[*Account]int64{}
	for s := range r.instances {
		if s.exitsAtOnce() {
			shortfall -= s.size
		} else if s.holder != nil {
			candidates = append(candidates, s)
			held[s.account] += s.size
		}
	}
	slices.SortFunc(candidates, func(a, b *snapshot) int { return cmp.Compare(b.size, a.size) })
	for shortfall > 0 && len(candidates) > 0 {
		at := slices.IndexFunc(candidates, func(s *snapshot) bool { return s.state == stopping })
		if at < 0 {
			largest := largestOf(held)
			at = slices.IndexFunc(candidates, func(s *snapshot) bool { return s.account == largest })
		}
		s := candidates[at]
		candidates = slices.Delete(candidates, at, at+1)
		s.origin.killedAt = time.Now()
		r.evict(s, Now)
		shortfall -= s.size
		held[s.account] -= s.size
		if held[s.account] == 0 {
			delete(held, s.account)
		}
	}
}
