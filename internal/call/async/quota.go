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
	// A count from the server is used for countLifetime, or until this process has filled 1/countShare of the capacity
	// that the count left free. Other routers do the same meanwhile, so up to countShare of them cannot together go far
	// past a limit.
	countLifetime, countShare = time.Second, 4
	// Counting a large backlog is costly. So even a count that found the tenant full is used for recountFactor times as
	// long as it took, up to maxRecountInterval.
	recountFactor, maxRecountInterval = 20, 5 * time.Second
	// forgetAfter is the least time for which the count of a tenant that has stopped storing calls stays in memory.
	forgetAfter = time.Minute
)

// quotas holds tenants to their limits on stored calls, without a count on the server for each call.
//
// Lock order: a tenant's lock in locks is taken before a slot of Store.requests. mu is never held with either.
type quotas struct {
	// locks has a lock for each tenant, which guards that tenant's tenantQuota.
	locks fair.KeyedLock

	// mu guards byTenant and swept.
	mu       sync.Mutex
	byTenant map[types.UID]*tenantQuota
	swept    time.Time
}

// load is a number of calls and their size.
type load struct{ calls, bytes int64 }

func (l load) plus(other load) load { return load{l.calls + other.calls, l.bytes + other.bytes} }

func (l load) within(most load) bool { return l.calls <= most.calls && l.bytes <= most.bytes }

// tenantQuota is what this process knows of one tenant's held calls.
type tenantQuota struct {
	// users counts the reservations that point here, and used is when the last was made. quotas.mu guards both.
	users int
	used  time.Time

	// counted is what the server had at the last count, without the calls that were reserved then. added is what this
	// process has stored since.
	counted, added loads
	// dead is the number of dead letters at that count, and free the stream's free space.
	dead, free int64
	countedAt  time.Time
	// minAge is how long the count is used even if the tenant seems full.
	minAge time.Duration
	// reservations are those of the calls that this process is storing.
	reservations map[*reservation]struct{}
}

// reservation is the space that is set aside for one call while it is being stored.
type reservation struct {
	store  *Store
	quota  *tenantQuota
	tenant types.UID
	id     string
	source source
	limits plan.Async
	size   int64
}

// reserve returns a reservation of size 0. The caller must release it.
func (s *Store) reserve(call *Call, limits plan.Async) *reservation {
	all := &s.quotas
	now := time.Now()
	uid := call.Tenant
	all.mu.Lock()
	defer all.mu.Unlock()
	if now.Sub(all.swept) > forgetAfter {
		all.swept = now
		maps.DeleteFunc(all.byTenant, func(_ types.UID, q *tenantQuota) bool {
			return q.users == 0 && now.Sub(q.used) > forgetAfter
		})
	}
	if all.byTenant == nil {
		all.byTenant = map[types.UID]*tenantQuota{}
	}
	if all.byTenant[uid] == nil {
		all.byTenant[uid] = &tenantQuota{counted: loads{}, added: loads{}, reservations: map[*reservation]struct{}{}}
	}
	q := all.byTenant[uid]
	q.users++
	q.used = now
	return &reservation{store: s, quota: q, tenant: uid, id: call.ID, source: call.Source, limits: limits}
}

// release ends the reservation. stored is the size of the call, or 0 if it was not stored.
func (r *reservation) release(stored int64) {
	all := &r.store.quotas
	if r.size > 0 {
		unlock, _ := all.locks.Take(context.Background(), string(r.tenant)) // only the end of a context makes it fail
		delete(r.quota.reservations, r)
		if stored > 0 {
			r.quota.added.add(r.source, load{1, stored})
		}
		unlock()
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	r.quota.users--
}

// grow raises the reservation to size, or returns a refusal.
func (r *reservation) grow(ctx context.Context, size int64) error {
	if size <= r.size {
		return nil
	}
	if err := r.checkSize(size); err != nil {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, queueTimeout)
	defer cancel()
	release, err := r.store.quotas.locks.Take(waiting, string(r.tenant))
	if err != nil {
		return apierror.Unavailable("the storage of calls", err)
	}
	defer release()

	q := r.quota
	promised := loads{r.source: load{1, size}}
	for other := range q.reservations {
		if other != r {
			promised.add(other.source, load{1, other.size})
		}
	}
	age := time.Since(q.countedAt)
	full := r.checkFitsLocked(promised) != nil
	outdated := age > q.minAge && (full || age > countLifetime)
	if outdated || !full && r.outrunsCountLocked(load{1, size - r.size}) {
		if err := r.recountLocked(waiting); err != nil {
			return err
		}
	}
	if err := r.checkFitsLocked(promised); err != nil {
		return err
	}
	r.size = size
	q.reservations[r] = struct{}{}
	return nil
}

// checkSize refuses a call that would not fit even if nothing else were stored.
func (r *reservation) checkSize(size int64) error {
	limit := r.source.share(load{r.limits.Calls, r.limits.Size}).bytes
	if size <= limit {
		return nil
	}
	whose := "all its stored calls"
	advice := "send less, or call without Prefer: " + Preference
	switch r.source {
	case fromPublic:
		whose = "the stored calls of callers with no credential"
	case fromTrigger:
		whose = "the dead letters of its triggers"
		advice = "ask for a plan with a larger async.size"
	}
	return apierror.New(http.StatusRequestEntityTooLarge,
		"the request is larger than the %d bytes that the tenant's plan has for %s; %s", limit, whose, advice)
}

// limitLocked returns how much the tenant may hold, by its plan and by the stream's free space.
func (r *reservation) limitLocked() load {
	return load{r.limits.Calls, min(r.limits.Size, r.quota.free/heldShare)}
}

// outrunsCountLocked reports whether, with more, this process would have filled its share of the capacity that the last
// count left free.
func (r *reservation) outrunsCountLocked(more load) bool {
	past := func(counted, added, most load) bool {
		part := load{(most.calls - counted.calls) / countShare, (most.bytes - counted.bytes) / countShare}
		return !added.plus(more).within(part)
	}
	q := r.quota
	return past(q.counted.total(), q.added.total(), r.limitLocked()) ||
		past(q.counted[r.source], q.added[r.source], r.source.share(r.limitLocked()))
}

// checkFitsLocked returns the refusal if the tenant has no capacity for the reservation. promised sums all of this
// process's reservations for the tenant, including this one.
func (r *reservation) checkFitsLocked(promised loads) error {
	const advice = "; %d are dead letters. " +
		"Wait for the others to run, replay or discard those, or ask for a larger plan"
	q := r.quota
	limit := load{r.limits.Calls, r.limits.Size}
	all := q.counted.total().plus(q.added.total()).plus(promised.total())
	same := q.counted[r.source].plus(q.added[r.source]).plus(promised[r.source])
	share := r.source.share(limit)
	switch {
	case r.source == fromPublic && (!same.within(share) || !all.within(limit)): // an anonymous caller learns no counts
		return apierror.TooManyRequests(time.Second,
			"there is no room for more stored calls from callers with no credential; "+
				"try again later, or call without Prefer: %s", Preference)
	case r.source == fromTrigger && !same.within(share):
		return apierror.TooManyRequests(time.Second,
			"the tenant's triggers have their plan's %d dead letters, or %d bytes of them; "+
				"replay or discard some with tenon calls", share.calls, share.bytes)
	case all.calls > limit.calls:
		return apierror.TooManyRequests(time.Second,
			"the tenant has its plan's %d stored calls"+advice, limit.calls, q.dead)
	case all.bytes > limit.bytes:
		return apierror.TooManyRequests(time.Second,
			"the tenant's stored calls would take more than its plan's %d bytes"+advice,
			limit.bytes, q.dead)
	case !all.within(r.limitLocked()), !same.within(r.source.share(r.limitLocked())):
		return errFull
	}
	return nil
}

// recountLocked counts the tenant's held calls on the server.
func (r *reservation) recountLocked(ctx context.Context) error {
	q := r.quota
	began := time.Now()
	index, err := r.store.index(ctx, r.tenant, heldOf(r.tenant))
	if err != nil {
		return err
	}
	seen := make(map[string]bool, len(index.Subjects))
	for other := range q.reservations {
		seen[other.id] = true
	}
	q.counted = loads{}
	q.added = loads{}
	q.dead = 0
	q.free = freeSpace(index)
	for _, subject := range index.Subjects {
		if e, ok := parseEntry(subject); ok && !seen[e.id] {
			seen[e.id] = true
			q.counted.add(e.source, load{1, e.size})
			if e.state == Dead {
				q.dead++
			}
		}
	}
	q.countedAt = time.Now()
	q.minAge = min(recountFactor*time.Since(began), maxRecountInterval)
	return nil
}
