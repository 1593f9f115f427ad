package capacity

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

const (
	// QuotaTimeout is how long a request waits while its tenant's quotas let nothing start.
	QuotaTimeout = 10 * time.Second
	// busyTimeout is how long a request waits for an instance to go idle, before a busy one may be evicted for it.
	busyTimeout = 2 * time.Second
	// recentUse is how long after a call an idle instance is safe from a tenant that has more slots than its own.
	recentUse = time.Second
	// evictionPeriod is the longest time between two rounds. Holders do not report that they have gone idle.
	evictionPeriod = 100 * time.Millisecond
)

// evictionLoop runs rounds for as long as any account has waiters or is over a quota.
func (l *Ledger) evictionLoop() {
	for {
		select {
		case <-l.wake:
		case <-time.After(evictionPeriod):
		}
		l.mu.Lock()
		if len(l.pending) == 0 {
			l.evicting = false
			l.mu.Unlock()
			return
		}
		r := l.newRoundLocked()
		l.mu.Unlock()
		r.readStates()
		l.mu.Lock()
		r.decideLocked()
		l.mu.Unlock()
		for _, action := range r.actions {
			action()
		}
	}
}

// round is one pass of the eviction loop. Holders and requests take locks of their own, so a round asks them before
// it takes the ledger's lock to decide, and acts on its decisions after it has released that lock.
type round struct {
	ledger    *Ledger
	snapshots map[*Account][]*snapshot
	needs     map[*waiter]Need
	// machineFull is set if no slot was free. snapshots then has every account, and not only the pending ones.
	machineFull bool
	actions     []func()
}

// slotWaiter is a waiter that fits its tenant's quotas, and so lacks only a slot.
type slotWaiter struct {
	*waiter
	account *Account
	// slotsBefore is how many slots the tenant will have when this waiter is next.
	slotsBefore int
}

func (l *Ledger) newRoundLocked() *round {
	r := &round{ledger: l, snapshots: map[*Account][]*snapshot{}, needs: map[*waiter]Need{}, machineFull: l.free == 0}
	for a := range l.pending {
		r.snapshots[a] = a.snapshotsLocked()
		for _, w := range a.waiters {
			r.needs[w] = NeedNone
		}
	}
	if r.machineFull {
		for a := range l.active {
			r.snapshots[a] = a.snapshotsLocked()
		}
	}
	return r
}

func (r *round) readStates() {
	for w := range r.needs {
		r.needs[w] = w.Need()
	}
	for _, snapshots := range r.snapshots {
		for _, s := range snapshots {
			s.readState()
		}
	}
}

func (r *round) decideLocked() {
	var slotWaiters []slotWaiter
	for a, snapshots := range r.snapshots {
		// A reservation that was released while the states were read is already out of the account's sums.
		r.snapshots[a] = slices.DeleteFunc(snapshots, func(s *snapshot) bool { return s.origin.released })
		if r.ledger.pending[a] {
			r.orderWaitersLocked(a)
			slotWaiters = append(slotWaiters, r.evictForQuotasLocked(a)...)
		}
	}
	if r.machineFull {
		r.evictForSlotsLocked(slotWaiters)
	}
	r.ledger.grantLocked()
}

// orderWaitersLocked drops the waiters that need nothing any more, and puts those with NeedFirst ahead of the rest.
func (r *round) orderWaitersLocked(a *Account) {
	for _, w := range slices.Clone(a.waiters) {
		if need, asked := r.needs[w]; need != NeedNone {
			w.need = need
		} else if asked {
			a.finishLocked(w, nil, ErrNotNeeded)
		}
	}
	slices.SortStableFunc(a.waiters, func(v, w *waiter) int { return cmp.Compare(w.need, v.need) })
}

// evict has a reservation evicted at the end of the round, and counts it as Leaving until then.
func (r *round) evict(s *snapshot, urgency Urgency) {
	s.state, s.since = Leaving, time.Now()
	r.actions = append(r.actions, func() { s.holder.Evict(urgency) })
}

// forecast is an account's use to come: soon, without the reservations that go soon, and later, without all that are
// Leaving.
type forecast struct{ soon, later quota.Use }

func (f *forecast) add(use quota.Use)    { f.soon, f.later = f.soon.Plus(use), f.later.Plus(use) }
func (f *forecast) remove(use quota.Use) { f.soon, f.later = f.soon.Minus(use), f.later.Minus(use) }

// evictForQuotasLocked evicts a tenant's own reservations so that its waiters fit its quotas. It returns the waiters
// that then lack only a slot.
func (r *round) evictForQuotasLocked(a *Account) (slotWaiters []slotWaiter) {
	f := forecast{a.use, a.use}
	for _, s := range r.snapshots[a] {
		if s.goesSoon() {
			f.remove(s.use)
		} else if s.state == Leaving {
			f.later = f.later.Minus(s.use)
		}
	}
	r.evictExcessLocked(a, &f)
	idle := idleOf(r.snapshots[a])
	for _, w := range slices.Clone(a.waiters) {
		fits := r.evictIdleLocked(a, w, &f, &idle)
		w.stuck = !fits && !r.evictBusyLocked(a, w, &f)
		if !w.stuck {
			f.add(w.Use)
		}
		if fits && !w.Task {
			slotWaiters = append(slotWaiters, slotWaiter{w, a, a.slots + len(slotWaiters)})
		}
		r.reportShortageLocked(a, w, fits)
	}
	return slotWaiters
}

// evictExcessLocked brings an account under quotas that have been lowered.
func (r *round) evictExcessLocked(a *Account, f *forecast) {
	if f.later.FirstShortage(quota.Use{}, a.quotas) == nil {
		return
	}
	for _, s := range slices.Concat(idleOf(r.snapshots[a]), workingOf(r.snapshots[a])) {
		if f.later.FirstShortage(quota.Use{}, a.quotas) != nil {
			r.evict(s, WhenDone)
			f.remove(s.use)
		}
	}
}

// evictIdleLocked evicts as many from the front of idle as w needs, and reports whether w then fits. If all of them
// would not be enough, it evicts none.
func (r *round) evictIdleLocked(a *Account, w *waiter, f *forecast, idle *[]*snapshot) bool {
	remaining := f.soon
	n := 0
	for ; remaining.FirstShortage(w.Use, a.quotas) != nil; n++ {
		if n == len(*idle) {
			return false
		}
		remaining = remaining.Minus((*idle)[n].use)
	}
	for _, s := range (*idle)[:n] {
		r.evict(s, IfIdle)
		f.remove(s.use)
	}
	*idle = (*idle)[n:]
	return true
}

// evictBusyLocked evicts instances of functions that have several, for a waiter with NeedFirst, and reports whether
// the waiter then fits. So one function cannot hold all of its tenant's quota against other functions and builds.
func (r *round) evictBusyLocked(a *Account, w *waiter, f *forecast) bool {
	if w.need != NeedFirst {
		return false
	}
	candidates := workingOf(r.snapshots[a])
	perFunction := map[any]int{}
	for _, s := range candidates {
		perFunction[s.function]++
	}
	var chosen []*snapshot
	remaining := f.later
	for _, s := range candidates {
		oneOfSeveral := s.function != nil && perFunction[s.function] > 1
		if remaining.FirstShortage(w.Use, a.quotas) != nil && oneOfSeveral && w.mayEvict(s) {
			perFunction[s.function]--
			chosen = append(chosen, s)
			remaining = remaining.Minus(s.use)
		}
	}
	if remaining.FirstShortage(w.Use, a.quotas) != nil {
		return false
	}
	for _, s := range chosen {
		r.evict(s, WhenDone)
		f.remove(s.use)
	}
	return true
}

// mayEvict allows the eviction of a start at once, and of a busy instance after a wait of busyTimeout.
func (w *waiter) mayEvict(s *snapshot) bool {
	return s.state == Starting || time.Since(w.since) >= busyTimeout
}

// workingOf returns the reservations that are Starting or Busy, the cheapest to evict first: starts before busy
// instances, and the newest first among each.
func workingOf(all []*snapshot) []*snapshot {
	found := slices.DeleteFunc(slices.Clone(all), func(s *snapshot) bool {
		return s.state != Starting && s.state != Busy
	})
	slices.Reverse(found)
	slices.SortStableFunc(found, func(a, b *snapshot) int { return cmp.Compare(a.state, b.state) })
	return found
}

// reportShortageLocked tells a waiter that a quota holds it up. It fails the waiter if the tenant has been granted
// nothing for QuotaTimeout, unless a reservation is stopping.
func (r *round) reportShortageLocked(a *Account, w *waiter, fits bool) {
	shortage := a.use.FirstShortage(w.Use, a.quotas)
	if shortage == nil {
		return
	}
	overdue := min(time.Since(w.since), time.Since(a.grantedAt)) >= QuotaTimeout &&
		!slices.ContainsFunc(r.snapshots[a], func(s *snapshot) bool { return s.state == stopping })
	if !w.notified && (!fits || overdue) {
		w.notified = true
		r.actions = append(r.actions, func() { w.OnShortage(shortage) })
	}
	if overdue {
		a.finishLocked(w, nil, shortage)
	}
}

// evictForSlotsLocked frees a slot of the machine for each waiter, beginning with the tenants that have the fewest.
func (r *round) evictForSlotsLocked(waiters []slotWaiter) {
	var all []*snapshot
	freeSoon := r.ledger.free
	staying := map[*Account]int{}
	for a, snapshots := range r.snapshots {
		for _, s := range snapshots {
			switch {
			case !s.slot:
			case s.goesSoon():
				freeSoon++
			case s.state != Leaving:
				all = append(all, s)
				staying[a]++
			}
		}
	}
	slices.SortStableFunc(waiters, func(a, b slotWaiter) int {
		return cmp.Or(a.slotsBefore-b.slotsBefore, a.since.Compare(b.since))
	})
	idle := idleOf(all)
	for _, w := range waiters[min(freeSoon, len(waiters)):] {
		if len(idle) > 0 && w.mayEvictIdle(idle[0], staying) {
			r.evict(idle[0], IfIdle)
			staying[idle[0].account]--
			idle = idle[1:]
		} else if !r.evictFromLargestLocked(w, staying) {
			return
		}
	}
}

// mayEvictIdle protects an instance that has just been used from a tenant that has more slots than its own.
func (w slotWaiter) mayEvictIdle(s *snapshot, staying map[*Account]int) bool {
	return s.account == w.account || staying[s.account] >= w.slotsBefore || time.Since(s.since) >= recentUse
}

// evictFromLargestLocked evicts an instance of the tenant with the most slots, if that evens out the tenants' shares
// or the waiter's tenant has no slot at all. It reports whether it did.
func (r *round) evictFromLargestLocked(w slotWaiter, staying map[*Account]int) bool {
	if len(staying) == 0 {
		return false
	}
	largest := slices.MaxFunc(slices.Collect(maps.Keys(staying)), func(a, b *Account) int {
		return cmp.Or(staying[a]-staying[b], cmp.Compare(b.lastGrant, a.lastGrant))
	})
	evensOut := staying[largest] > w.slotsBefore+1
	for _, s := range workingOf(r.snapshots[largest]) {
		if w.mayEvict(s) && (evensOut || (w.slotsBefore == 0 && s.state == Busy)) {
			r.evict(s, Soon)
			staying[largest]--
			return true
		}
	}
	return false
}
