package capacity

import (
	"cmp"
	"slices"
	"time"

	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

const (
	// QuotaTimeout is how long a request waits while its tenant's quotas let nothing start.
	QuotaTimeout = 10 * time.Second
	// busyTimeout is how long a request waits for an instance to go idle, before a busy one may be evicted for it.
	busyTimeout = 2 * time.Second
	// recentUse is how long after a call an idle instance is safe from a tenant that has more than its own.
	recentUse = time.Second
	// evictionPeriod is the longest time between two rounds. Holders do not report that they have gone idle.
	evictionPeriod = 100 * time.Millisecond
	// After a round that has looked at all instances, the loop rests a millisecond for each instancesPerRest of them.
	// That bounds its share of a core, however often it is woken.
	instancesPerRest = 100
)

// evictionLoop runs rounds until the ledger is at rest.
func (l *Ledger) evictionLoop() {
	timer := time.NewTimer(evictionPeriod)
	defer timer.Stop()
	for {
		select {
		case <-l.wake:
		case <-timer.C:
		}
		if l.measurementDue() {
			l.measure()
		}
		l.mu.Lock()
		if l.atRestLocked() {
			l.evicting = false
			l.mu.Unlock()
			return
		}
		r := l.newRoundLocked()
		l.mu.Unlock()
		r.readStates()
		l.mu.Lock()
		r.decideLocked()
		timer.Reset(l.periodLocked())
		instances := l.size - l.free
		l.mu.Unlock()
		for _, action := range r.actions {
			action()
		}
		if r.machineFull {
			time.Sleep(time.Duration(instances/instancesPerRest) * time.Millisecond)
		}
	}
}

// atRestLocked reports whether no account has waiters or is over a quota, and no instance's memory must be watched.
func (l *Ledger) atRestLocked() bool {
	return len(l.pending) == 0 && (!l.memory.limited() || l.free == l.size)
}

// measurementDue is always true while the machine is full, so that no eviction rests on an old measurement.
func (l *Ledger) measurementDue() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	m := &l.memory
	return m.limited() && (l.machineFullLocked() || time.Since(m.measuredAt) >= m.shortestPeriod())
}

// machineFullLocked reports whether a request may be waiting for the machine, or instances hold too much memory.
func (l *Ledger) machineFullLocked() bool {
	return l.memory.headroom() < 0 || (len(l.pending) > 0 && !l.hasRoomLocked())
}

// periodLocked returns the longest time until the next round.
func (l *Ledger) periodLocked() time.Duration {
	if len(l.pending) > 0 || l.machineFullLocked() {
		return l.memory.shortestPeriod()
	}
	return l.memory.period()
}

// round is one pass of the eviction loop. Holders and requests take locks of their own, so a round asks them before
// it takes the ledger's lock to decide, and acts on its decisions after it has released that lock.
type round struct {
	ledger    *Ledger
	snapshots map[*Account][]*snapshot
	needs     map[*waiter]Need
	// machineFull is set if the machine was full. snapshots then has every account, and not only the pending ones.
	machineFull bool
	actions     []func()
}

func (l *Ledger) newRoundLocked() *round {
	r := &round{
		ledger: l, snapshots: map[*Account][]*snapshot{}, needs: map[*waiter]Need{}, machineFull: l.machineFullLocked(),
	}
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
	var machineWaiters []machineWaiter
	for a, snapshots := range r.snapshots {
		// A reservation that was released while the states were read is already out of the account's sums.
		r.snapshots[a] = slices.DeleteFunc(snapshots, func(s *snapshot) bool { return s.origin.released })
		if r.ledger.pending[a] {
			r.orderWaitersLocked(a)
			machineWaiters = append(machineWaiters, r.evictForQuotasLocked(a)...)
		}
	}
	if r.machineFull {
		r.evictForMachineLocked(machineWaiters)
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
// that then lack only room on the machine.
func (r *round) evictForQuotasLocked(a *Account) (machineWaiters []machineWaiter) {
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
			machineWaiters = append(machineWaiters, machineWaiter{waiter: w, account: a})
		}
		r.reportShortageLocked(a, w, fits)
	}
	return machineWaiters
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
