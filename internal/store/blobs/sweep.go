package blobs

import (
	"context"
	"slices"
	"time"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

const (
	// Unasked, a sweep comes this often in one retention, and at least once in maxPeriod.
	sweepsPerRetention = 8
	maxPeriod          = time.Hour
	// After a sweep comes a rest of restFactor times what its lists took, within
	// bounds. So however many archives are released, the API server is left in peace.
	restFactor       = 30
	minRest, maxRest = 500 * time.Millisecond, 10 * time.Minute
	// retryPeriod follows a sweep that failed.
	retryPeriod = 10 * time.Second
	// maxViewAge ends a sweep that a slow bucket has drawn out.
	maxViewAge = time.Minute
	// lastWrites bounds the work at shutdown.
	lastWrites = 3 * time.Second
)

// Run deletes what has been released, or unnamed for the retention, until ctx ends.
// It must be called only once the caches have synced.
func (k *Keeper) Run(ctx context.Context) {
	k.mu.Lock()
	k.synced = true
	k.mu.Unlock()
	defer k.saveSightings(ctx)
	for {
		period := min(k.retention/sweepsPerRetention, maxPeriod)
		view, err := k.look(ctx)
		rest := min(restFactor*view.ended.Sub(view.begun), maxRest)
		if err == nil {
			k.log.Debug("sweeping the archives", "archives", len(view.ids), "lists", view.ended.Sub(view.begun))
			err = k.sweep(ctx, view)
		}
		if err != nil && ctx.Err() == nil {
			k.log.Warn("cannot prune archives; will try again", "error", err)
			period = min(period, retryPeriod)
			rest = period
		}
		if !lifecycle.Sleep(ctx, max(rest, minRest)) {
			return
		}
		select {
		case <-time.After(period - rest):
		case <-k.wake:
		case <-ctx.Done():
			return
		}
	}
}

// view is what one sweep goes by. named is read last, so it is newer than every mark.
type view struct {
	begun, ended time.Time
	marks        map[string][]mark
	ids          []string
	named        map[string]bool
	// short is set if the disk cannot afford to keep, for the retention, what the console has abandoned.
	short bool
}

func (k *Keeper) look(ctx context.Context) (v view, err error) {
	v.begun = time.Now()
	if v.marks, err = k.marks(ctx); err != nil {
		return v, err
	}
	if v.ids, err = k.Archives.List(ctx); err != nil {
		return v, err
	}
	k.ledger.listed(v.begun, k.tally.size)
	v.short = k.diskIsShort()
	known := make(map[string]sighting, len(v.ids))
	k.mu.Lock()
	for _, id := range v.ids {
		known[id] = k.known[id]
	}
	k.known = known
	k.mu.Unlock()
	if len(v.ids) > 0 {
		v.named, err = k.names.Current(ctx)
	}
	v.ended = time.Now()
	return v, err
}

// sweep judges every archive. One that fails does not hold up the others.
func (k *Keeper) sweep(ctx context.Context, v view) (failure error) {
	postponed := map[string]bool{}
	for _, id := range v.ids {
		judged, err := k.judge(ctx, v, id)
		if err != nil {
			failure = err
		}
		if !judged || err != nil {
			postponed[id] = true
		}
		delete(v.marks, id)
	}
	k.mu.Lock()
	for id, waiting := range k.releases {
		if waiting.at.Before(v.begun) && !postponed[id] {
			close(waiting.judged)
			delete(k.releases, id)
		}
	}
	k.mu.Unlock()
	for _, orphans := range v.marks {
		if err := k.unmark(ctx, orphans); err != nil {
			return err
		}
	}
	return failure
}

// judge keeps, marks or deletes one archive, or leaves it to the next sweep.
func (k *Keeper) judge(ctx context.Context, v view, id string) (judged bool, err error) {
	marks := v.marks[id]
	k.mu.Lock()
	seen := k.known[id].named
	k.known[id] = sighting{named: seen, marked: !v.named[id]}
	waiting := k.releases[id]
	releasedHere := waiting != nil && waiting.unmarked && waiting.at.Before(v.begun)
	k.mu.Unlock()
	// A sighting may be of an object that is newer than the lists, or come from a watch that lags.
	if time.Since(v.ended) > maxViewAge || !v.named[id] && seen.After(v.begun) {
		k.sweepSoon()
		return false, nil
	}
	if v.named[id] {
		return true, k.unmark(ctx, marks)
	}
	var since time.Time
	for _, m := range marks {
		if m.at.After(since) {
			since = m.at
		}
	}
	switch {
	case slices.ContainsFunc(marks, func(m mark) bool { return m.kind == released }):
	case releasedHere, v.short && k.ledger.abandoned(id):
	case !since.After(seen):
		if err := k.mark(ctx, id, unnamed); err != nil {
			return true, err
		}
		return true, k.unmark(ctx, marks)
	case v.begun.Sub(since) < k.retention:
		return true, nil
	}
	if err := unlessGone(k.Delete(ctx, id)); err != nil {
		return true, err
	}
	k.log.Debug("deleted an archive that nothing names", "since", since)
	return true, k.unmark(ctx, marks)
}

// saveSightings removes the marks of archives that have been named since, which the next process could not know.
func (k *Keeper) saveSightings(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWrites)
	defer cancel()
	all, err := k.marks(ctx)
	var outdated []mark
	k.mu.Lock()
	for id, marks := range all {
		outdated = append(outdated, slices.DeleteFunc(marks, func(m mark) bool { return m.kind != unnamed || m.at.After(k.known[id].named) })...)
	}
	k.mu.Unlock()
	if err == nil {
		err = k.unmark(ctx, outdated)
	}
	if err != nil {
		k.log.Warn("cannot note which archives were named of late", "error", err)
	}
}
