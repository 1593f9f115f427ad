package worker

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
)

const (
	// growthTimeout is how long starts wait for room while no worker is on its way: for a new worker's pod to appear,
	// or for other starts to end.
	growthTimeout = 10 * time.Second
	// startMemory is the bytes that an instance is taken to need until its worker has reported it.
	startMemory = 8 << 20
	// burstStep is how many more starts a worker may have under way than another, before that one is preferred.
	burstStep = 8
	// targetLoad is how full the older workers may be, on average, before a younger one is no longer surplus.
	targetLoad = 0.6
)

// group is the workers of one language, and the starts that wait for them. Fleet.mu guards it.
type group struct {
	fleet    *Fleet
	language runtimes.Language
	// workers has the oldest first.
	workers []*worker
	// held counts the instances in those workers by their tenant's UID.
	held map[types.UID]int
	// functions is the count of Fleet.Use, and fallbacks that of the starts that got no worker.
	functions int
	fallbacks int64
	// queue holds the starts that wait for room, oldest first.
	queue []*waiter
	// stalledAt is when a start first found no room with no worker on its way. A start or load that succeeds
	// clears it. Once it is growthTimeout ago, no start waits.
	stalledAt time.Time
}

// waiter is a start that needs a worker.
type waiter struct {
	record record
	// since is when it began to wait, and deadline when it must end.
	since, deadline time.Time
	// placed gets the instance, or nil if no worker will take it.
	placed chan *instance
}

func (g *group) addLocked(w *worker) {
	g.workers = append(g.workers, w)
	slices.SortFunc(g.workers, func(a, b *worker) int {
		return cmp.Or(a.pod.CreationTimestamp.Compare(b.pod.CreationTimestamp.Time), cmp.Compare(a.name, b.name))
	})
}

func (g *group) removeLocked(w *worker) {
	g.workers = slices.DeleteFunc(g.workers, func(other *worker) bool { return other == w })
}

func (g *group) hasLocked(state State, now time.Time) bool {
	return slices.ContainsFunc(g.workers, func(w *worker) bool { return w.isLocked(state, now) })
}

// place returns a new instance in a worker that seems to have room. The worker does not know of it yet. place returns
// nil if there is no such worker, and none to wait for until the deadline, or if ctx or the fleet has ended.
func (g *group) place(ctx context.Context, r record, deadline time.Time) *instance {
	f := g.fleet
	next := &waiter{record: r, since: time.Now(), deadline: deadline, placed: make(chan *instance, 1)}
	f.mu.Lock()
	g.queue = append(g.queue, next)
	g.grantLocked(time.Now())
	if len(g.queue) > 0 {
		lifecycle.Notify(f.changed)
	}
	f.mu.Unlock()
	select {
	case i := <-next.placed:
		return i
	case <-ctx.Done():
	case <-f.life.Done():
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	g.queue = slices.DeleteFunc(g.queue, func(other *waiter) bool { return other == next })
	select {
	case i := <-next.placed:
		if i != nil {
			i.forgetLocked()
		}
	default:
	}
	return nil
}

// grantLocked places the waiting starts for which there is room, and sends away those that have nothing to wait for.
func (g *group) grantLocked(now time.Time) {
	if len(g.queue) == 0 {
		return
	}
	ready := slices.DeleteFunc(slices.Clone(g.workers), func(w *worker) bool { return !w.isLocked(Ready, now) })
	g.queue = slices.DeleteFunc(g.queue, func(next *waiter) bool {
		w := g.chooseLocked(ready, next.record, now)
		if w != nil {
			next.placed <- w.placeLocked(next.record)
		}
		return w != nil
	})
	if len(g.queue) == 0 {
		return
	}
	mayWait := g.patienceLocked(ready, now)
	g.queue = slices.DeleteFunc(g.queue, func(next *waiter) bool {
		if now.Before(next.deadline) && mayWait(next) {
			return false
		}
		next.placed <- nil
		return true
	})
}

// patienceLocked returns the rule for whether a start that has found no room should wait.
func (g *group) patienceLocked(ready []*worker, now time.Time) (mayWait func(*waiter) bool) {
	if g.hasLocked(Starting, now) {
		g.stalledAt = time.Time{}
		return func(*waiter) bool { return true }
	}
	mayGrow := len(ready) < g.fleet.opts.Max && !g.hasLocked(Failing, now)
	// A start that is under way may need less than was set aside for it, and a refusal may not last.
	mayClear := slices.ContainsFunc(ready, func(w *worker) bool { return w.starting > 0 || now.Before(w.avoidedUntil) })
	if slices.ContainsFunc(ready, func(w *worker) bool { return w.acceptsLocked(now) }) {
		// Only these tenants lack room, so the starts of others say nothing of how long that lasts.
		return func(next *waiter) bool { return (mayGrow || mayClear) && now.Sub(next.since) < growthTimeout }
	}
	if g.stalledAt.IsZero() {
		g.stalledAt = now
	}
	expected := (mayGrow || mayClear) && now.Sub(g.stalledAt) < growthTimeout
	return func(*waiter) bool { return expected }
}

// chooseLocked returns the best of the ready workers for an instance, or nil if none has room for it.
//
// A tenant gets no instance once it has as many as there is room left for. So one tenant takes at most half of the
// room, and however many grow together, some room stays free for a tenant that has none.
func (g *group) chooseLocked(ready []*worker, r record, now time.Time) *worker {
	var room int
	var load float64
	for _, w := range ready {
		room += w.roomLocked()
		load += w.loadLocked()
	}
	if g.held[r.TenantUID] >= room {
		return nil
	}
	needed := max(g.fleet.opts.Min, int(math.Ceil(load/targetLoad)), 1)
	siblings := g.siblingsLocked(r, len(ready))
	var best *worker
	var bestRank []int
	for age, w := range ready {
		if !w.acceptsLocked(now) || now.Before(w.barredUntil[r.TenantUID]) {
			continue
		}
		// A burst uses every worker. Otherwise the surplus ones run empty, and a function's instances are kept apart.
		surplus := max(age+1-needed, 0)
		rank := []int{w.starting / burstStep, surplus, siblings[w], len(w.instances)}
		if best == nil || slices.Compare(rank, bestRank) < 0 {
			best, bestRank = w, rank
		}
	}
	return best
}

// siblingsLocked counts, for each worker, the tenant's instances that have the template of r. It skips that work if
// there is no choice of worker.
func (g *group) siblingsLocked(r record, choices int) map[*worker]int {
	if choices < 2 {
		return nil
	}
	siblings := map[*worker]int{}
	for i := range g.fleet.byTenant[r.Tenant] {
		if i.record.Template == r.Template && i.life.Err() == nil {
			siblings[i.worker]++
		}
	}
	return siblings
}

func (w *worker) acceptsLocked(now time.Time) bool {
	return w.roomLocked() > 0 && !now.Before(w.avoidedUntil)
}

// roomLocked estimates how many more instances the worker can take, if they are as large as those that it has.
func (w *worker) roomLocked() int {
	s := w.status
	size := max(s.Memory/int64(max(s.Instances, 1)), startMemory)
	unreported := max(len(w.instances)-s.Instances, 0)
	free := s.MaxMemory - s.Memory - int64(unreported)*startMemory
	byMemory := (free + size - startMemory) / size // at least 1 while one more start fits
	return max(min(s.MaxInstances-len(w.instances), int(byMemory)), 0)
}

// loadLocked returns how full the worker is, from 0 to 1.
func (w *worker) loadLocked() float64 {
	byCount := float64(len(w.instances)) / float64(max(w.status.MaxInstances, 1))
	byMemory := float64(w.status.Memory) / float64(max(w.status.MaxMemory, 1))
	return min(max(byCount, byMemory), 1)
}
