package async

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

const (
	// A tenant that has records is tidied firstTidy after the first is seen, and then at least every tidyPeriod.
	firstTidy, tidyPeriod = time.Minute, time.Hour
	// It is also tidied when a part of its limit for results has been added, or has had the time to expire.
	tidySteps = 10
	// abandonedAfter is well past any upload's end, and any lag of the cache of namespaces.
	abandonedAfter = 4 * maxUploadTime
)

// sweep finds the tenants that have parts, of which some may have no record.
func (c *Courier) sweep(ctx context.Context) {
	for pause := firstTidy; ; pause = tidyPeriod {
		if !lifecycle.Sleep(ctx, pause) {
			return
		}
		index, _ := c.Store.index(ctx, "*", firstPartsOf("*")) // or the next time
		for _, subject := range index.Subjects {
			if set, ok := parsePartSet(subject); ok && time.Since(set.begun()) > abandonedAfter {
				c.tidies.AddAfter(set.tenant, firstTidy)
			}
		}
	}
}

func (c *Courier) tidy(ctx context.Context, uid types.UID) error {
	next, err := c.tidyAt(ctx, uid, time.Now())
	if err != nil {
		return err
	}
	if !next.IsZero() {
		c.tidies.AddAfter(uid, time.Until(next))
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if b := c.backlogs[uid]; b != nil && len(b.jobs) == 0 {
		delete(c.backlogs, uid)
	}
	return nil
}

// tidyAt deletes what a tenant should no longer have, and returns when to come again: never, if nothing is left.
func (c *Courier) tidyAt(ctx context.Context, uid types.UID, now time.Time) (next time.Time, err error) {
	s := c.Store
	index, err := s.index(ctx, uid, callsOf(uid))
	if err != nil {
		return next, err
	}
	entries, stale := sortOut(index.Subjects)
	t, served := c.tenantOf(uid)
	if !served && len(entries) > 0 && now.Sub(entries[0].time()) > abandonedAfter && !c.exists(uid) {
		return next, c.abandon(ctx, uid)
	}
	for _, e := range stale { // first, or one would count again once its successor had gone
		if err := s.purge(ctx, uid, e.subject(), 0); err != nil {
			return next, err
		}
	}
	if err := s.dropOrphans(ctx, uid, entries, now); err != nil {
		return next, err
	}

	limits := s.Limits(t)
	if !served { // its plan is not known
		limits = withCeilings(plan.Async{})
	}
	due := func(e entry, keep time.Duration) bool {
		at := e.time().Add(keep)
		if at.After(now) {
			next = earlier(next, at.Add(min(keep/tidySteps, firstTidy)))
		}
		return !at.After(now)
	}
	var gone []entry
	results := resultCount{most: load{limits.Results, min(limits.Size, freeIn(index)/resultShare)}, seen: loads{}}
	for _, e := range entries {
		switch {
		case !e.state.held():
			if !results.fit(e) || due(e, limits.Retention) {
				gone = append(gone, e)
			}
		case e.state != Dead, !served:
		case t.Suspended: // it cannot replay them, so it is left at least half the time when it resumes
			if due(e, limits.DeadRetention/2) {
				err = s.rewrite(ctx, e, (*Call).renew)
			}
		case due(e, limits.DeadRetention):
			err = s.rewrite(ctx, e, func(c *Call) { c.end(Expired) })
		}
		if err != nil {
			return next, err
		}
	}
	if len(gone) < len(entries) {
		next = earlier(next, now.Add(tidyPeriod))
	}
	return next, s.dropEnded(ctx, uid, gone)
}

// resultCount decides which of a tenant's ended calls there is room for. It is given the newest first.
type resultCount struct {
	most load
	// seen has all so far, and kept those that were within their source's share.
	seen loads
	kept load
}

// fit counts e, and reports whether it stays. The newest always does, however large it is.
func (r *resultCount) fit(e entry) bool {
	one := load{1, e.size}
	r.seen.add(e.source, one)
	same := r.seen[e.source]
	if e.source != fromTenant && same.calls > 1 && !same.within(e.source.share(r.most)) {
		return false
	}
	r.kept = r.kept.plus(one)
	return r.kept.calls == 1 || r.kept.within(r.most)
}

func (c *Courier) exists(uid types.UID) bool {
	return slices.ContainsFunc(c.Namespaces.All(), func(ns *corev1.Namespace) bool { return ns.UID == uid })
}

// abandon deletes all that a namespace had which is gone.
func (c *Courier) abandon(ctx context.Context, uid types.UID) error {
	if err := c.Store.purge(ctx, uid, string(uid)+".>", 0); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if b := c.backlogs[uid]; b != nil && b.running == 0 {
		c.waiting.Sub(float64(len(b.jobs)))
		delete(c.backlogs, uid)
	}
	return nil
}

// rewrite changes a dead letter by a swap, since it may be being replayed.
func (s *Store) rewrite(ctx context.Context, e entry, edit func(*Call)) error {
	call, err := s.load(ctx, e.tenant, e.id)
	if call == nil || call.stored != e {
		return err
	}
	edit(call)
	if err := s.save(ctx, call); !errors.Is(err, errChanged) {
		return err
	}
	return nil
}

// dropEnded deletes a tenant's oldest calls that have ended. gone has the newest of them first.
func (s *Store) dropEnded(ctx context.Context, uid types.UID, gone []entry) error {
	purged := map[string]bool{}
	for _, e := range gone {
		if purged[e.kind()] {
			continue
		}
		newest, err := s.latest(ctx, uid, e.subject())
		if newest == nil {
			return err
		}
		if err := s.purge(ctx, uid, endedOf(uid, e.kind()), newest.Sequence+1); err != nil {
			return err
		}
		purged[e.kind()] = true
	}
	for _, e := range gone {
		if err := s.dropParts(ctx, partSet{uid, e.id, e.parts}); err != nil {
			return err
		}
	}
	return nil
}

// dropOrphans deletes the parts that a writer left behind when it died.
func (s *Store) dropOrphans(ctx context.Context, uid types.UID, entries []entry, now time.Time) error {
	index, err := s.index(ctx, uid, firstPartsOf(uid))
	if err != nil {
		return err
	}
	used := map[string]bool{}
	for _, e := range entries {
		used[e.parts] = true
	}
	for _, subject := range index.Subjects {
		set, ok := parsePartSet(subject)
		if !ok || used[set.key] || now.Sub(set.begun()) < abandonedAfter {
			continue
		}
		// A long index comes in pages, between which an entry can be missed.
		call, err := s.load(ctx, uid, set.id)
		if err == nil && (call == nil || call.stored.parts != set.key) {
			err = s.dropParts(ctx, set)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
