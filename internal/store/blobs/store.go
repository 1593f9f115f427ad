package blobs

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

// decisionTimeout is how long after an archive's release a reader waits for a sweep to decide on it.
const decisionTimeout = 2 * time.Second

// Names reports which archives are named by the Packages and versions of all namespaces.
type Names interface {
	// Current returns the named archives as the API server has them now.
	Current(ctx context.Context) (ids map[string]bool, err error)
	// Cached returns the named archives as the watches have seen them.
	Cached() (ids map[string]bool)
	// OnChange registers a callback for each write of an object. It gets the archives that the object names, and
	// whether the object could be decoded.
	OnChange(changed func(ids []string, readable bool))
	// OnHolding registers a callback for each write or deletion of an object. It gets what the object now holds.
	OnHolding(changed func(Holding))
}

// Store keeps each archive for as long as an object names it, and holds tenants to their quotas.
//
// A watch cannot tell whether it is up to date, so a cache never decides that an archive is erased. Only a sweep does,
// from fresh lists of the API server, which it reads once for all archives.
type Store struct {
	*Archives
	names     Names
	quotas    *quotaTracker
	retention time.Duration
	// minUnused is defaultMinUnused, except in tests.
	minUnused int64
	log       *slog.Logger
	// wake asks for an early sweep.
	wake chan struct{}

	// mu guards the fields below, and each pendingRelease. It is never held together with the quotaTracker's lock.
	mu sync.Mutex
	// synced is set once the caches are complete.
	synced bool
	// releases holds this process's releases that no sweep has decided on yet.
	releases map[string]*pendingRelease
	// known has an entry for each archive that the last sweep found. An id that a tenant makes up gets none, and so
	// takes no memory.
	known map[string]sighting
}

// pendingRelease is a request to erase an archive, which waits for a sweep.
type pendingRelease struct {
	at time.Time
	// decided is closed when a sweep has kept or erased the archive, or an import has restored it.
	decided chan struct{}
	// unmarked is set if the disk was too full to store the mark.
	unmarked bool
}

// sighting is what the watches and the last sweep have seen of an archive.
type sighting struct {
	// named is when a watch last showed an object that names the archive.
	named time.Time
	// marked is set if the last sweep found the archive unnamed.
	marked bool
}

// NewStore returns a store, and must be called before the watches run. It serves at once, and erases nothing until
// Run.
func NewStore(archives *Archives, names Names, retention time.Duration, log *slog.Logger) *Store {
	k := &Store{
		Archives: archives, names: names, quotas: newQuotaTracker(), retention: retention, log: log,
		minUnused: defaultMinUnused, wake: make(chan struct{}, 1), releases: map[string]*pendingRelease{},
	}
	names.OnChange(k.noteNamed)
	names.OnHolding(k.hold)
	return k
}

// noteNamed records that an object names some archives. It asks for a sweep if one of them has a mark to remove.
func (k *Store) noteNamed(ids []string, readable bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	urgent := !readable // only a sweep can tell what an unreadable object names
	for _, id := range ids {
		if before, ok := k.known[id]; ok {
			k.known[id] = sighting{named: time.Now()}
			urgent = urgent || before.marked
		}
	}
	if urgent {
		k.sweepSoon()
	}
}

func (k *Store) sweepSoon() { lifecycle.Notify(k.wake) }

// Release frees the archives that nothing names any more. It ignores URLs of other
// places, archives that are gone, and those that come with the wrong SHA-256.
//
// It does not wait for the sweep that erases them, but Open and List no longer find them.
func (k *Store) Release(ctx context.Context, archives []fissionv1.Blob) error {
	for _, blob := range archives {
		id, ok := ID(blob.URL)
		if !ok {
			continue
		}
		sum, err := k.sum(ctx, id)
		if errors.Is(err, ErrNotFound) || err == nil && !strings.EqualFold(sum, blob.SHA256) {
			continue
		}
		if err != nil {
			return err
		}
		k.quotas.release(id)
		if err := k.release(ctx, id); err != nil {
			return err
		}
		defer k.sweepSoon() // one sweep for them all
	}
	return nil
}

// release marks an archive, so that the next sweep erases it unless something names it. If the disk is too full for the
// mark, the release is kept only in this process's memory.
func (k *Store) release(ctx context.Context, id string) error {
	err := k.mark(ctx, id, released)
	if err != nil && !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, syscall.EDQUOT) {
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.releases[id] == nil {
		k.releases[id] = &pendingRelease{decided: make(chan struct{})}
	}
	k.releases[id].at = time.Now()
	k.releases[id].unmarked = err != nil
	return nil
}

// Delete removes an archive, whatever names it.
func (k *Store) Delete(ctx context.Context, id string) error {
	err := k.Archives.Delete(ctx, id)
	if ignoreNotFound(err) == nil {
		k.quotas.setSize(id, 0)
	}
	return err
}

// Open returns an archive's content.
func (k *Store) Open(ctx context.Context, id string) (io.ReadCloser, error) {
	if k.freed(ctx, id)[id] {
		return nil, ErrNotFound
	}
	return k.Archives.Open(ctx, id)
}

// List returns every id.
func (k *Store) List(ctx context.Context) ([]string, error) {
	k.mu.Lock()
	waiting := slices.Collect(maps.Keys(k.releases))
	k.mu.Unlock()
	freed := k.freed(ctx, waiting...)
	ids, err := k.Archives.List(ctx)
	return slices.DeleteFunc(ids, func(id string) bool { return freed[id] }), err
}

// freed returns those of the archives that are released and unnamed, but not yet erased. If no sweep comes within
// decisionTimeout it goes by the caches, which have had that time to catch up.
func (k *Store) freed(ctx context.Context, ids ...string) map[string]bool {
	freed := map[string]bool{}
	for _, id := range ids {
		if k.awaitsDecision(ctx, id) {
			freed[id] = true
		}
	}
	if len(freed) > 0 {
		named := k.names.Cached()
		maps.DeleteFunc(freed, func(id string, _ bool) bool { return named[id] })
	}
	return freed
}

// awaitsDecision waits for a sweep to decide on a released archive, and reports whether that wait has timed out.
func (k *Store) awaitsDecision(ctx context.Context, id string) bool {
	k.mu.Lock()
	waiting := k.releases[id]
	if waiting == nil || !k.synced {
		k.mu.Unlock()
		return false
	}
	deadline := waiting.at.Add(decisionTimeout)
	k.mu.Unlock()
	select {
	case <-waiting.decided:
		return false
	case <-ctx.Done():
		return false
	case <-time.After(time.Until(deadline)):
		return true
	}
}
