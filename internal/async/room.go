package async

import (
	"context"
	"maps"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/plan"
	"github.com/tenon-faas/tenon/internal/refusal"
	"github.com/tenon-faas/tenon/internal/turns"
)

const (
	// A count holds for countLife, or until this process has filled a part of the room that it found. Other
	// routers do the same meanwhile, so up to so many of them cannot together go far past a limit.
	countLife, countShare = time.Second, 4
	// A large backlog is work to count. So a count holds for so many times as long as it took, within a bound, even if it found no room.
	countRest, longestCountRest = 20, 5 * time.Second
	// forgetAfter is how long the count of a tenant that has gone quiet stays in memory, at the least.
	forgetAfter = time.Minute
)

// rooms holds tenants to their limits, without a count on the server for each call.
type rooms struct {
	// turns guards each room.
	turns turns.Table

	mu    sync.Mutex
	rooms map[types.UID]*room
	swept time.Time
}

type load struct{ calls, bytes int64 }

func (l load) plus(other load) load { return load{l.calls + other.calls, l.bytes + other.bytes} }

func (l load) within(most load) bool { return l.calls <= most.calls && l.bytes <= most.bytes }

type room struct {
	// users and used are guarded by rooms.mu.
	users int
	used  time.Time

	// counted is what the server had, but for the places. added has been stored by this process since.
	counted, added load
	dead, free     int64
	countedAt      time.Time
	rest           time.Duration
	// places are the calls that this process is storing.
	places map[*place]struct{}
}

// place is the room that one call has been promised.
type place struct {
	store  *Store
	room   *room
	tenant types.UID
	id     string
	limits plan.Async
	size   int64
}

// enter returns a place of no size. The caller then calls leave.
func (s *Store) enter(uid types.UID, id string, limits plan.Async) *place {
	all, now := &s.rooms, time.Now()
	all.mu.Lock()
	defer all.mu.Unlock()
	if now.Sub(all.swept) > forgetAfter {
		all.swept = now
		maps.DeleteFunc(all.rooms, func(_ types.UID, r *room) bool { return r.users == 0 && now.Sub(r.used) > forgetAfter })
	}
	if all.rooms == nil {
		all.rooms = map[types.UID]*room{}
	}
	if all.rooms[uid] == nil {
		all.rooms[uid] = &room{places: map[*place]struct{}{}}
	}
	r := all.rooms[uid]
	r.users, r.used = r.users+1, now
	return &place{store: s, room: r, tenant: uid, id: id, limits: limits}
}

// leave gives the place up. stored is the call's size, or 0 if it was not stored.
func (p *place) leave(stored int64) {
	all := &p.store.rooms
	if p.size > 0 {
		release, _ := all.turns.Take(context.Background(), string(p.tenant)) // which cannot fail
		if delete(p.room.places, p); stored > 0 {
			p.room.added = p.room.added.plus(load{1, stored})
		}
		release()
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	p.room.users--
}

// grow makes the place as large as size, or refuses.
func (p *place) grow(ctx context.Context, size int64) error {
	if size <= p.size {
		return nil
	}
	if size > p.limits.Size {
		return refusal.New(http.StatusRequestEntityTooLarge, "the request is larger than the %d bytes that the tenant's plan has for all its stored calls; send less, or call without Prefer: %s", p.limits.Size, Preference)
	}
	patience, cancel := context.WithTimeout(ctx, turnPatience)
	defer cancel()
	release, err := p.store.rooms.turns.Take(patience, string(p.tenant))
	if err != nil {
		return refusal.Unavailable("the storage of calls", err)
	}
	defer release()

	r, promised := p.room, load{1, size}
	for other := range r.places {
		if other != p {
			promised = promised.plus(load{1, other.size})
		}
	}
	age, most := time.Since(r.countedAt), r.most(p.limits)
	share := load{(most.calls - r.counted.calls) / countShare, (most.bytes - r.counted.bytes) / countShare}
	full := r.refuse(promised, p.limits) != nil
	if age > r.rest && (full || age > countLife) || !full && !r.added.plus(load{1, size - p.size}).within(share) {
		if err := p.recount(patience); err != nil {
			return err
		}
	}
	if err := r.refuse(promised, p.limits); err != nil {
		return err
	}
	p.size, r.places[p] = size, struct{}{}
	return nil
}

func (r *room) most(limits plan.Async) load {
	return load{limits.Calls, min(limits.Size, r.free/heldShare)}
}

func (r *room) refuse(promised load, limits plan.Async) error {
	const advice = "; %d are dead letters. Wait for the others to run, replay or discard those, or ask for a larger plan"
	switch all := r.counted.plus(r.added).plus(promised); {
	case all.calls > limits.Calls:
		return refusal.Later(time.Second, "the tenant has its plan's %d stored calls"+advice, limits.Calls, r.dead)
	case all.bytes > limits.Size:
		return refusal.Later(time.Second, "the tenant's stored calls would take more than its plan's %d bytes"+advice, limits.Size, r.dead)
	case !all.within(r.most(limits)):
		return errFull
	}
	return nil
}

func (p *place) recount(ctx context.Context) error {
	r, began := p.room, time.Now()
	index, err := p.store.index(ctx, p.tenant, heldOf(p.tenant))
	if err != nil {
		return err
	}
	seen := make(map[string]bool, len(index.Subjects))
	for other := range r.places {
		seen[other.id] = true
	}
	r.counted, r.added, r.dead, r.free = load{}, load{}, 0, freeIn(index)
	for _, subject := range index.Subjects {
		if e, ok := parseEntry(subject); ok && !seen[e.id] {
			if seen[e.id], r.counted = true, r.counted.plus(load{1, e.size}); e.state == Dead {
				r.dead++
			}
		}
	}
	r.countedAt, r.rest = time.Now(), min(countRest*time.Since(began), longestCountRest)
	return nil
}
