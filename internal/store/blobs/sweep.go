package blobs

import (
	"context"
	"slices"
	"time"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

const (
	// With no request for one, there are sweepsPerRetention sweeps in each retention, and at least one in maxPeriod.
	sweepsPerRetention = 8
	maxPeriod          = time.Hour
	// After a sweep comes a pause of restFactor times what its lists took, within these bounds. That limits the load on
	// the API server, however many archives are released.
	restFactor       = 30
	minRest, maxRest = 500 * time.Millisecond, 10 * time.Minute
	// retryPeriod is the pause after a sweep that failed.
	retryPeriod = 10 * time.Second
	// maxViewAge is how long a sweep may act on its lists. A slow bucket can draw a sweep out for longer.
	maxViewAge = time.Minute
	// shutdownTimeout bounds the time for writes at shutdown.
	shutdownTimeout = 3 * time.Second
)

// Run erases the archives that have been released, or unnamed for the whole retention, until ctx ends.
// It must be called only once the caches have synced.
func (k *Store) Run(ctx context.Context) {
	k.mu.Lock()
	k.synced = true
	k.mu.Unlock()
	defer k.saveSightings(ctx)
	for {
		period := min(k.retention/sweepsPerRetention, maxPeriod)
		view, err := k.readView(ctx)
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

// view is the state that one sweep decides by. named is read last, so it is newer than every mark.
type view struct {
	begun, ended time.Time
	marks        map[string][]mark
	ids          []string
	named        map[string]bool
	// lowDisk is set if the disk is low on space. Archives that the console has abandoned are then erased at once.
	lowDisk bool
}

func (k *Store) readView(ctx context.Context) (v view, err error) {
	v.begun = time.Now()
	v.marks, err = k.marks(ctx)
	if err != nil {
		return v, err
	}
	v.ids, err = k.Archives.List(ctx)
	if err != nil {
		return v, err
	}
	k.quotas.listed(v.begun, k.sizeIndex.size)
	v.lowDisk = k.diskIsLow()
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

// sweep decides on every archive. A failure for one does not hold up the others.
func (k *Store) sweep(ctx context.Context, v view) (failure error) {
	postponed := map[string]bool{}
	for _, id := range v.ids {
		decided, err := k.decide(ctx, v, id)
		if err != nil {
			failure = err
		}
		if !decided || err != nil {
			postponed[id] = true
		}
		delete(v.marks, id)
	}
	k.mu.Lock()
	for id, waiting := range k.releases {
		if waiting.at.Before(v.begun) && !postponed[id] {
			close(waiting.decided)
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

// decide keeps, marks or erases one archive. It reports false if it leaves the decision to the next sweep.
func (k *Store) decide(ctx context.Context, v view, id string) (decided bool, err error) {
	marks := v.marks[id]
	k.mu.Lock()
	seen := k.known[id].named
	k.known[id] = sighting{named: seen, marked: !v.named[id]}
	waiting := k.releases[id]
	releasedHere := waiting != nil && waiting.unmarked && waiting.at.Before(v.begun)
	k.mu.Unlock()
	// If a watch has shown the archive as named since the sweep began, either that object is newer than the lists, or
	// the watch lags. Only another sweep can tell.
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
	case slices.ContainsFunc(marks, func(m mark) bool { return m.kind == released }): // erase it
	case releasedHere, v.lowDisk && k.quotas.abandoned(id): // erase it
	case !since.After(seen): // it has no mark, or was named after the last: the retention starts now
		if err := k.mark(ctx, id, unnamed); err != nil {
			return true, err
		}
		return true, k.unmark(ctx, marks)
	case v.begun.Sub(since) < k.retention:
		return true, nil
	}
	if err := ignoreNotFound(k.Delete(ctx, id)); err != nil {
		return true, err
	}
	k.log.Debug("deleted an archive that nothing names", "since", since)
	return true, k.unmark(ctx, marks)
}

// saveSightings runs at shutdown. It removes each "unnamed" mark of an archive that a watch has shown as named since.
// The next process would not know that, and would count the retention from the old mark.
func (k *Store) saveSightings(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	all, err := k.marks(ctx)
	var outdated []mark
	k.mu.Lock()
	for id, marks := range all {
		for _, m := range marks {
			if m.kind == unnamed && !m.at.After(k.known[id].named) {
				outdated = append(outdated, m)
			}
		}
	}
	k.mu.Unlock()
	if err == nil {
		err = k.unmark(ctx, outdated)
	}
	if err != nil {
		k.log.Warn("cannot note which archives were named of late", "error", err)
	}
}
