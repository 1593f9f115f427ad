package async

import (
	"context"
	"maps"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/fair"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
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
	turns fair.KeyedLock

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
	counted, added loads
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
	source source
	limits plan.Async
	size   int64
}

// enter returns a place of no size. The caller then calls leave.
func (s *Store) enter(call *Call, limits plan.Async) *place {
	all, now, uid := &s.rooms, time.Now(), call.Tenant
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
		all.rooms[uid] = &room{counted: loads{}, added: loads{}, places: map[*place]struct{}{}}
	}
	r := all.rooms[uid]
	r.users, r.used = r.users+1, now
	return &place{store: s, room: r, tenant: uid, id: call.ID, source: call.Source, limits: limits}
}

// leave gives the place up. stored is the call's size, or 0 if it was not stored.
func (p *place) leave(stored int64) {
	all := &p.store.rooms
	if p.size > 0 {
		release, _ := all.turns.Take(context.Background(), string(p.tenant)) // which cannot fail
		if delete(p.room.places, p); stored > 0 {
			p.room.added.add(p.source, load{1, stored})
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
	if err := p.checkSize(size); err != nil {
		return err
	}
	patience, cancel := context.WithTimeout(ctx, turnPatience)
	defer cancel()
	release, err := p.store.rooms.turns.Take(patience, string(p.tenant))
	if err != nil {
		return apierror.Unavailable("the storage of calls", err)
	}
	defer release()

	r, promised := p.room, loads{p.source: load{1, size}}
	for other := range r.places {
		if other != p {
			promised.add(other.source, load{1, other.size})
		}
	}
	age, full := time.Since(r.countedAt), p.refuse(promised) != nil
	if age > r.rest && (full || age > countLife) || !full && p.outrunsCount(load{1, size - p.size}) {
		if err := p.recount(patience); err != nil {
			return err
		}
	}
	if err := p.refuse(promised); err != nil {
		return err
	}
	p.size, r.places[p] = size, struct{}{}
	return nil
}

// checkSize refuses a call that would not fit even if nothing else were stored.
func (p *place) checkSize(size int64) error {
	limit := p.source.share(load{p.limits.Calls, p.limits.Size}).bytes
	if size <= limit {
		return nil
	}
	whose, advice := "all its stored calls", "send less, or call without Prefer: "+Preference
	switch p.source {
	case fromPublic:
		whose = "the stored calls of callers with no credential"
	case fromTrigger:
		whose, advice = "the dead letters of its triggers", "ask for a plan with a larger async.size"
	}
	return apierror.New(http.StatusRequestEntityTooLarge,
		"the request is larger than the %d bytes that the tenant's plan has for %s; %s", limit, whose, advice)
}

// most returns what the tenant may hold, by its plan and by the room that the stream has left.
func (p *place) most() load {
	return load{p.limits.Calls, min(p.limits.Size, p.room.free/heldShare)}
}

// outrunsCount reports whether this process, with more, has filled its part of the room that it last found.
func (p *place) outrunsCount(more load) bool {
	past := func(counted, added, most load) bool {
		part := load{(most.calls - counted.calls) / countShare, (most.bytes - counted.bytes) / countShare}
		return !added.plus(more).within(part)
	}
	r := p.room
	return past(r.counted.total(), r.added.total(), p.most()) ||
		past(r.counted[p.source], r.added[p.source], p.source.share(p.most()))
}

// refuse returns why there is no room for the place. promised has the place itself.
func (p *place) refuse(promised loads) error {
	const advice = "; %d are dead letters. Wait for the others to run, replay or discard those, or ask for a larger plan"
	r, limit := p.room, load{p.limits.Calls, p.limits.Size}
	all := r.counted.total().plus(r.added.total()).plus(promised.total())
	same := r.counted[p.source].plus(r.added[p.source]).plus(promised[p.source])
	share := p.source.share(limit)
	switch {
	case p.source == fromPublic && (!same.within(share) || !all.within(limit)): // a stranger is told no counts
		return apierror.Later(time.Second, "there is no room for more stored calls from callers with no credential; "+
			"try again later, or call without Prefer: %s", Preference)
	case p.source == fromTrigger && !same.within(share):
		return apierror.Later(time.Second, "the tenant's triggers have their plan's %d dead letters, or %d bytes of them; "+
			"replay or discard some with tenon calls", share.calls, share.bytes)
	case all.calls > limit.calls:
		return apierror.Later(time.Second, "the tenant has its plan's %d stored calls"+advice, limit.calls, r.dead)
	case all.bytes > limit.bytes:
		return apierror.Later(time.Second, "the tenant's stored calls would take more than its plan's %d bytes"+advice,
			limit.bytes, r.dead)
	case !all.within(p.most()), !same.within(p.source.share(p.most())):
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
	r.counted, r.added, r.dead, r.free = loads{}, loads{}, 0, freeIn(index)
	for _, subject := range index.Subjects {
		if e, ok := parseEntry(subject); ok && !seen[e.id] {
			seen[e.id] = true
			r.counted.add(e.source, load{1, e.size})
			if e.state == Dead {
				r.dead++
			}
		}
	}
	r.countedAt, r.rest = time.Now(), min(countRest*time.Since(began), longestCountRest)
	return nil
}
