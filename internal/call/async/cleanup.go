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
	// A tenant's first cleanup comes firstCleanup after its first record is seen, and the next at least every
	// cleanupPeriod.
	firstCleanup, cleanupPeriod = time.Minute, time.Hour
	// A cleanup also runs each time that a tenth of the tenant's limit on results has been added. Expiries are batched
	// by a tenth of the retention, or by firstCleanup if that is shorter.
	cleanupSteps = 10
	// abandonedAfter is the age at which parts without a record, or records without a namespace, are deleted. It is
	// well beyond the longest upload, and any lag of the cache of namespaces.
	abandonedAfter = 4 * maxUploadTime
)

// sweep periodically queues a cleanup for each tenant that has old parts. A tenant whose only data is parts without a
// record would otherwise never get one.
func (c *Deliverer) sweep(ctx context.Context) {
	for pause := firstCleanup; ; pause = cleanupPeriod {
		if !lifecycle.Sleep(ctx, pause) {
			return
		}
		index, _ := c.opts.Store.index(ctx, "*", firstPartsOf("*")) // after a failure, the next sweep finds them
		for _, subject := range index.Subjects {
			if set, ok := parsePartSet(subject); ok && time.Since(set.begun()) > abandonedAfter {
				c.cleanups.AddAfter(set.tenant, firstCleanup)
			}
		}
	}
}

func (c *Deliverer) cleanUp(ctx context.Context, uid types.UID) error {
	next, err := c.cleanUpAt(ctx, uid, time.Now())
	if err != nil {
		return err
	}
	if !next.IsZero() {
		c.cleanups.AddAfter(uid, time.Until(next))
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if b := c.backlogs[uid]; b != nil && len(b.jobs) == 0 {
		delete(c.backlogs, uid)
	}
	return nil
}

// cleanUpAt deletes what a tenant should no longer have at the time now. It returns the time for the next cleanup,
// which is zero if nothing is left.
func (c *Deliverer) cleanUpAt(ctx context.Context, uid types.UID, now time.Time) (next time.Time, err error) {
	s := c.opts.Store
	index, err := s.index(ctx, uid, callsOf(uid))
	if err != nil {
		return next, err
	}
	entries, stale := currentEntries(index.Subjects)
	t, served := c.tenantOf(uid)
	if !served && len(entries) > 0 && now.Sub(entries[0].time()) > abandonedAfter && !c.exists(uid) {
		return next, c.deleteNamespace(ctx, uid)
	}
	// Stale versions go first. Otherwise one would become current again once its successor had been deleted.
	for _, e := range stale {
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
			next = earlier(next, at.Add(min(keep/cleanupSteps, firstCleanup)))
		}
		return !at.After(now)
	}
	var gone []entry
	maxResultBytes := min(limits.Size, freeSpace(index)/resultShare)
	results := resultCount{most: load{limits.Results, maxResultBytes}, seen: loads{}}
	for _, e := range entries {
		switch {
		case !e.state.held():
			if !results.fit(e) || due(e, limits.Retention) {
				gone = append(gone, e)
			}
		case e.state != Dead, !served:
		case t.Suspended: // the tenant cannot replay now, so it is left at least half the retention when it resumes
			if due(e, limits.DeadRetention/2) {
				err = s.editDeadLetter(ctx, e, (*Call).restartRetention)
			}
		case due(e, limits.DeadRetention):
			err = s.editDeadLetter(ctx, e, func(c *Call) { c.end(Expired) })
		}
		if err != nil {
			return next, err
		}
	}
	if len(gone) < len(entries) {
		next = earlier(next, now.Add(cleanupPeriod))
	}
	return next, s.dropEnded(ctx, uid, gone)
}

// resultCount decides which of a tenant's ended calls fit its limits. It must be given the newest first.
type resultCount struct {
	most load
	// seen sums all calls so far, and kept those that were within their source's share.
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

func (c *Deliverer) exists(uid types.UID) bool {
	return slices.ContainsFunc(c.opts.Namespaces.All(), func(ns *corev1.Namespace) bool { return ns.UID == uid })
}

// deleteNamespace deletes all the records and parts of a namespace that no longer exists.
func (c *Deliverer) deleteNamespace(ctx context.Context, uid types.UID) error {
	if err := c.opts.Store.purge(ctx, uid, string(uid)+".>", 0); err != nil {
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

// editDeadLetter changes a dead letter unless it has changed since e was read, for example by a replay.
func (s *Store) editDeadLetter(ctx context.Context, e entry, edit func(*Call)) error {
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

// dropEnded deletes a tenant's oldest ended calls, with one purge for each kind. gone must have the newest first.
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
		// A long index is read in pages, and an entry can be missed between two. So the record is looked up itself.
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
