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

	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
)

// verdictWait is how long after its release a reader of an archive waits for the sweep.
const verdictWait = 2 * time.Second

// Names tells which archives the Packages and revisions of every namespace name.
type Names interface {
	// Current asks the API server.
	Current(ctx context.Context) (ids map[string]bool, err error)
	// Cached is what the watches have seen.
	Cached() (ids map[string]bool)
	// OnChange has changed called with what an object names, when it is written,
	// and whether it could be read.
	OnChange(changed func(ids []string, readable bool))
	// OnHolding has changed called with what an object keeps, when it is written or deleted.
	OnHolding(changed func(Holding))
}

// Keeper is archives that last for as long as something names them.
//
// No watch can tell that it is up to date, so a cache never decides that bytes are
// erased. A sweep does, from lists that it reads for all waiting archives together.
type Keeper struct {
	*Archives
	names     Names
	ledger    *ledger
	retention time.Duration
	log       *slog.Logger
	wake      chan struct{}

	mu sync.Mutex
	// synced is set once the caches are complete.
	synced bool
	// releases are this process's that no sweep has judged yet.
	releases map[string]*release
	// known has the archives that the last sweep found, so that made-up ids take no room.
	known map[string]sighting
}

type release struct {
	at     time.Time
	judged chan struct{}
	// unmarked is set if the disk had no room for the mark.
	unmarked bool
}

type sighting struct {
	// named is when a watch last showed an object that names the archive.
	named  time.Time
	marked bool
}

// NewKeeper must be called before the watches run. It serves at once, and deletes nothing until Run.
func NewKeeper(archives *Archives, names Names, retention time.Duration, log *slog.Logger) *Keeper {
	k := &Keeper{
		Archives: archives, names: names, ledger: newLedger(), retention: retention, log: log,
		wake: make(chan struct{}, 1), releases: map[string]*release{},
	}
	names.OnChange(k.saw)
	names.OnHolding(k.hold)
	return k
}

func (k *Keeper) saw(ids []string, readable bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	urgent := !readable // only a sweep learns what that names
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

func (k *Keeper) sweepSoon() {
	select {
	case k.wake <- struct{}{}:
	default:
	}
}

// Release frees the archives that nothing names any more. It ignores URLs of other
// places, archives that are gone, and those that come with the wrong SHA-256.
//
// It does not wait for the sweep that erases them, but Open and List no longer find them.
func (k *Keeper) Release(ctx context.Context, archives []tenonv1.Blob) error {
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
		k.ledger.release(id)
		if err := k.release(ctx, id); err != nil {
			return err
		}
		defer k.sweepSoon() // one sweep for them all
	}
	return nil
}

// release has the next sweep erase an archive, unless something names it.
// On a disk that is too full for the mark, only this process knows of it.
func (k *Keeper) release(ctx context.Context, id string) error {
	err := k.mark(ctx, id, released)
	if err != nil && !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, syscall.EDQUOT) {
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.releases[id] == nil {
		k.releases[id] = &release{judged: make(chan struct{})}
	}
	k.releases[id].at, k.releases[id].unmarked = time.Now(), err != nil
	return nil
}

// Delete removes an archive, whatever names it.
func (k *Keeper) Delete(ctx context.Context, id string) error {
	err := k.Archives.Delete(ctx, id)
	if unlessGone(err) == nil {
		k.ledger.setSize(id, 0)
	}
	return err
}

// Open returns an archive's content.
func (k *Keeper) Open(ctx context.Context, id string) (io.ReadCloser, error) {
	if k.freed(ctx, id)[id] {
		return nil, ErrNotFound
	}
	return k.Archives.Open(ctx, id)
}

// List returns every id.
func (k *Keeper) List(ctx context.Context) ([]string, error) {
	k.mu.Lock()
	waiting := slices.Collect(maps.Keys(k.releases))
	k.mu.Unlock()
	freed := k.freed(ctx, waiting...)
	ids, err := k.Archives.List(ctx)
	return slices.DeleteFunc(ids, func(id string) bool { return freed[id] }), err
}

// freed returns those of the archives that are released and unnamed, but not yet erased.
// Where a sweep is slow in coming the caches answer, having had time to catch up.
func (k *Keeper) freed(ctx context.Context, ids ...string) map[string]bool {
	freed := map[string]bool{}
	for _, id := range ids {
		if k.unjudged(ctx, id) {
			freed[id] = true
		}
	}
	if len(freed) > 0 {
		named := k.names.Cached()
		maps.DeleteFunc(freed, func(id string, _ bool) bool { return named[id] })
	}
	return freed
}

// unjudged reports whether an archive was released, and the wait for a sweep was in vain.
func (k *Keeper) unjudged(ctx context.Context, id string) bool {
	k.mu.Lock()
	waiting := k.releases[id]
	if waiting == nil || !k.synced {
		k.mu.Unlock()
		return false
	}
	deadline := waiting.at.Add(verdictWait)
	k.mu.Unlock()
	select {
	case <-waiting.judged:
		return false
	case <-ctx.Done():
		return false
	case <-time.After(time.Until(deadline)):
		return true
	}
}
