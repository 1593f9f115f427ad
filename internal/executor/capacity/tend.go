package capacity

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

const (
	// Patience is how long a claim waits while its tenant's quotas let nothing start.
	Patience = 10 * time.Second
	// busyPatience is how long it waits for something to go idle, before a busy instance has to make way.
	busyPatience = 2 * time.Second
	// inUse is how long after a call an instance is safe from a tenant that has more of the machine than its own.
	inUse = time.Second
	// tendPeriod is the time between two looks for what has gone idle.
	tendPeriod = 100 * time.Millisecond
)

// tend makes room, for as long as any is wanted.
func (l *Ledger) tend() {
	for {
		select {
		case <-l.bell:
		case <-time.After(tendPeriod):
		}
		l.mu.Lock()
		if l.tending = len(l.pending) > 0; !l.tending {
			l.mu.Unlock()
			return
		}
		r := l.newRound()
		l.mu.Unlock()
		r.ask()
		l.mu.Lock()
		r.decide()
		l.mu.Unlock()
		for _, act := range r.acts {
			act()
		}
	}
}

// round is one look at who waits and what could go. Keepers have locks of their
// own, so it asks them before it decides, and tells them afterwards.
type round struct {
	ledger *Ledger
	seen   map[*Account][]*sighting
	needs  map[*waiter]Need
	// whole is set if seen has every account, and not only the pending ones.
	whole bool
	acts  []func()
}

// turn is a waiter that its quotas have room for. level is how many slots its tenant will have before it.
type turn struct {
	*waiter
	account *Account
	level   int
}

func (l *Ledger) newRound() *round {
	r := &round{ledger: l, seen: map[*Account][]*sighting{}, needs: map[*waiter]Need{}}
	for a := range l.pending {
		r.seen[a] = a.sight()
		for _, w := range a.waiters {
			r.needs[w] = None
		}
	}
	if r.whole = l.free == 0; r.whole {
		for a := range l.active {
			r.seen[a] = a.sight()
		}
	}
	return r
}

func (r *round) ask() {
	for w := range r.needs {
		r.needs[w] = w.Need()
	}
	for _, seen := range r.seen {
		for _, s := range seen {
			s.ask()
		}
	}
}

func (r *round) decide() {
	var turns []turn
	for a, seen := range r.seen {
		// Those that have gone meanwhile have made their room.
		r.seen[a] = slices.DeleteFunc(seen, func(s *sighting) bool { return s.origin.released })
		if r.ledger.pending[a] {
			r.sort(a)
			turns = append(turns, r.withinQuotas(a)...)
		}
	}
	if r.whole {
		r.withinMachine(turns)
	}
	r.ledger.grant()
}

// sort drops the waiters that need nothing, and puts first those that have nothing.
func (r *round) sort(a *Account) {
	for _, w := range slices.Clone(a.waiters) {
		if need, asked := r.needs[w]; need != None {
			w.need = need
		} else if asked {
			a.answer(w, nil, ErrNotNeeded)
		}
	}
	slices.SortStableFunc(a.waiters, func(v, w *waiter) int { return cmp.Compare(w.need, v.need) })
}

func (r *round) giveUp(s *sighting, urgency Urgency) {
	s.state, s.since = Leaving, time.Now()
	r.acts = append(r.acts, func() { s.keeper.GiveUp(urgency) })
}

// forecast is an account's use once those that go soon have gone, and once all that are leaving have.
type forecast struct{ soon, later quota.Use }

func (f *forecast) add(use quota.Use)    { f.soon, f.later = f.soon.Plus(use), f.later.Plus(use) }
func (f *forecast) remove(use quota.Use) { f.soon, f.later = f.soon.Minus(use), f.later.Minus(use) }

// withinQuotas has a tenant make room for itself, and returns its waiters that then lack only a slot.
func (r *round) withinQuotas(a *Account) (turns []turn) {
	seen, f, level := r.seen[a], forecast{a.use, a.use}, a.slots
	for _, s := range seen {
		if s.goesSoon() {
			f.remove(s.use)
		} else if s.state == Leaving {
			f.later = f.later.Minus(s.use)
		}
	}
	r.shed(a, &f)
	idle := idleOf(seen)
	for _, w := range slices.Clone(a.waiters) {
		fits := r.displaceIdle(a, w, &f, &idle)
		if w.stuck = !fits && !r.displaceBusy(a, w, &f); !w.stuck {
			f.add(w.Use)
		}
		if fits && !w.Task {
			turns = append(turns, turn{w, a, level})
			level++
		}
		r.judge(a, w, fits)
	}
	return turns
}

// shed brings an account under quotas that have been lowered.
func (r *round) shed(a *Account, f *forecast) {
	if f.later.Lacks(quota.Use{}, a.quotas) == nil {
		return
	}
	for _, s := range slices.Concat(idleOf(r.seen[a]), cheapestOf(r.seen[a])) {
		if f.later.Lacks(quota.Use{}, a.quotas) != nil {
			r.giveUp(s, WhenDone)
			f.remove(s.use)
		}
	}
}

// displaceIdle gives up as many of idle as w needs, or none if all would not do.
func (r *round) displaceIdle(a *Account, w *waiter, f *forecast, idle *[]*sighting) bool {
	left, n := f.soon, 0
	for ; left.Lacks(w.Use, a.quotas) != nil; n++ {
		if n == len(*idle) {
			return false
		}
		left = left.Minus((*idle)[n].use)
	}
	for _, s := range (*idle)[:n] {
		r.giveUp(s, IfIdle)
		f.remove(s.use)
	}
	*idle = (*idle)[n:]
	return true
}

// displaceBusy keeps one function from holding all of its tenant's quota against the others, and against builds.
func (r *round) displaceBusy(a *Account, w *waiter, f *forecast) bool {
	if w.need != First {
		return false
	}
	candidates, count := cheapestOf(r.seen[a]), map[any]int{}
	for _, s := range candidates {
		count[s.function]++
	}
	var chosen []*sighting
	left := f.later
	for _, s := range candidates {
		if left.Lacks(w.Use, a.quotas) != nil && s.function != nil && count[s.function] > 1 && w.mayDisplace(s) {
			count[s.function]--
			chosen, left = append(chosen, s), left.Minus(s.use)
		}
	}
	if left.Lacks(w.Use, a.quotas) != nil {
		return false
	}
	for _, s := range chosen {
		r.giveUp(s, WhenDone)
		f.remove(s.use)
	}
	return true
}

func (w *waiter) mayDisplace(s *sighting) bool {
	return s.state == Starting || time.Since(w.since) >= busyPatience
}

// cheapestOf returns those that are starting and then those that are busy, each the newest first.
func cheapestOf(seen []*sighting) []*sighting {
	found := slices.DeleteFunc(slices.Clone(seen), func(s *sighting) bool { return s.state != Starting && s.state != Busy })
	slices.Reverse(found)
	slices.SortStableFunc(found, func(a, b *sighting) int { return cmp.Compare(a.state, b.state) })
	return found
}

// judge tells a waiter that a quota holds it up, and ends its wait if nothing has moved for too long.
func (r *round) judge(a *Account, w *waiter, fits bool) {
	shortage := a.use.Lacks(w.Use, a.quotas)
	if shortage == nil {
		return
	}
	overdue := min(time.Since(w.since), time.Since(a.grantedAt)) >= Patience &&
		!slices.ContainsFunc(r.seen[a], func(s *sighting) bool { return s.state == stopping })
	if !w.told && (!fits || overdue) {
		w.told = true
		r.acts = append(r.acts, func() { w.HeldUp(shortage) })
	}
	if overdue {
		a.answer(w, nil, shortage)
	}
}

// withinMachine frees a slot for each turn, those of the tenants that have the least first.
func (r *round) withinMachine(turns []turn) {
	var all []*sighting
	coming, staying := r.ledger.free, map[*Account]int{}
	for a, seen := range r.seen {
		for _, s := range seen {
			switch {
			case !s.slot:
			case s.goesSoon():
				coming++
			case s.state != Leaving:
				all = append(all, s)
				staying[a]++
			}
		}
	}
	slices.SortStableFunc(turns, func(a, b turn) int { return cmp.Or(a.level-b.level, a.since.Compare(b.since)) })
	idle := idleOf(all)
	for _, t := range turns[min(coming, len(turns)):] {
		if len(idle) > 0 && (idle[0].account == t.account || staying[idle[0].account] >= t.level || time.Since(idle[0].since) >= inUse) {
			r.giveUp(idle[0], IfIdle)
			staying[idle[0].account]--
			idle = idle[1:]
		} else if !r.takeFromRichest(t, staying) {
			return
		}
	}
}

// takeFromRichest has the tenant with the most slots give one up, if that evens things out or t's has none.
func (r *round) takeFromRichest(t turn, staying map[*Account]int) bool {
	if len(staying) == 0 {
		return false
	}
	richest := slices.MaxFunc(slices.Collect(maps.Keys(staying)), func(a, b *Account) int {
		return cmp.Or(staying[a]-staying[b], cmp.Compare(b.turn, a.turn))
	})
	for _, s := range cheapestOf(r.seen[richest]) {
		if t.mayDisplace(s) && (staying[richest] > t.level+1 || (t.level == 0 && s.state == Busy)) {
			r.giveUp(s, Soon)
			staying[richest]--
			return true
		}
	}
	return false
}
