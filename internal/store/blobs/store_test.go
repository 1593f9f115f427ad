package blobs_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/test/testenv"
)

const day, week = 24 * time.Hour, 7 * 24 * time.Hour

// minUnused is 1,024 times smaller than the real bound, and so are the archives that test it.
const minUnused = 256 << 10

// objects is an API server and its watches, which a test can hold back.
type objects struct {
	mu            sync.Mutex
	live, cached  map[string]bool
	watchers      []func([]string, bool)
	holders       []func(blobs.Holding)
	lagging, away bool
	lists         int
	// listing runs after a list is made, and before it arrives.
	listing func()
}

func newObjects() *objects {
	return &objects{live: map[string]bool{}, cached: map[string]bool{}, listing: func() {}}
}

func (o *objects) change(change func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	change()
}

func (o *objects) Current(context.Context) (map[string]bool, error) {
	o.mu.Lock()
	o.lists++
	ids, away, listing := maps.Clone(o.live), o.away, o.listing
	o.mu.Unlock()
	if away {
		return nil, errors.New("connection refused")
	}
	listing()
	return ids, nil
}

func (o *objects) Cached() (ids map[string]bool) {
	o.change(func() { ids = maps.Clone(o.cached) })
	return ids
}

func (o *objects) OnChange(changed func([]string, bool)) {
	o.change(func() { o.watchers = append(o.watchers, changed) })
}

func (o *objects) OnHolding(changed func(blobs.Holding)) {
	o.change(func() { o.holders = append(o.holders, changed) })
}

func (o *objects) name(blob fissionv1.Blob, named bool) {
	o.change(func() {
		o.live[idOf(blob)] = named
		if o.lagging {
			return
		}
		o.cached[idOf(blob)] = named
		if named {
			for _, changed := range o.watchers {
				changed([]string{idOf(blob)}, true)
			}
		}
	})
}

func idOf(blob fissionv1.Blob) string {
	id, _ := blobs.ID(blob.URL)
	return id
}

func newStore(archives *blobs.Archives, names blobs.Names, retention time.Duration) *blobs.Store {
	return blobs.NewStore(archives, names, retention, slog.New(slog.DiscardHandler))
}

func put(t *testing.T, archives *blobs.Archives, content string) fissionv1.Blob {
	t.Helper()
	id, sum, err := archives.Put(t.Context(), strings.NewReader(content))
	testenv.Must(t, err)
	return fissionv1.Blob{URL: blobs.URL(id), SHA256: sum}
}

type lister interface {
	List(context.Context) ([]string, error)
}

func holds(ctx context.Context, store lister, blobs ...fissionv1.Blob) error {
	var want []string
	for _, blob := range blobs {
		want = append(want, idOf(blob))
	}
	slices.Sort(want)
	if got, err := store.List(ctx); err != nil || !slices.Equal(got, want) {
		return fmt.Errorf("storage has %v (%w), want %v", got, err, want)
	}
	return nil
}

// world is a Store with the real retention, in a bubble where time is virtual.
type world struct {
	*objects
	archives *blobs.Archives
	store    *blobs.Store
	stop     func()
}

func (w *world) start(t *testing.T) {
	w.store = newStore(w.archives, w.objects, week)
	w.store.SetMinUnused(minUnused)
	w.stop = lifecycle.Start(t.Context(), w.store.Run)
	t.Cleanup(w.stop)
	synctest.Wait()
}

// after lets time pass, and then expects just these archives on the disk.
func (w *world) after(t *testing.T, d time.Duration, blobs ...fissionv1.Blob) {
	t.Helper()
	time.Sleep(d)
	synctest.Wait()
	testenv.Must(t, holds(t.Context(), w.archives, blobs...))
}

func inWorld(t *testing.T, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) { test(t, &world{objects: newObjects(), archives: openArchives(t)}) })
}

func TestRetentionCountsFromWhenAnArchiveWasLastNamed(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		never, always, once, briefly := put(t, w.archives, "a"), put(t, w.archives, "b"), put(t, w.archives, "c"), put(t, w.archives, "d")
		w.name(always, true)
		w.name(once, true)
		w.start(t)
		w.after(t, 3*day+time.Minute, never, always, once, briefly)
		w.name(once, false)
		w.stop()
		w.start(t)
		w.after(t, 2*day, never, always, once, briefly)
		w.change(func() { w.away = true }) // so that only the shutdown can save what the watch saw
		w.name(briefly, true)
		w.name(briefly, false)
		w.stop()
		w.change(func() { w.away = false })
		w.start(t)
		w.start(t) // a second replica
		w.after(t, 2*day-time.Hour, never, always, once, briefly)
		w.after(t, 3*time.Hour, always, once, briefly)
		w.after(t, 3*day-3*time.Hour, always, once, briefly)
		w.after(t, 3*time.Hour, always, briefly)
		w.after(t, 2*day-3*time.Hour, always, briefly)
		w.after(t, 3*time.Hour, always)
	})
}

func TestAMomentOfBeingNamedBetweenSweepsCounts(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		blob := put(t, w.archives, "a")
		w.start(t)
		w.after(t, 6*day+time.Minute, blob)
		w.name(blob, true)
		w.name(blob, false)
		w.after(t, week-time.Minute, blob)
		w.after(t, 2*time.Hour)
	})
}

func TestNothingGoesBeforeTheCachesSyncOrWhileTheAPIIsAway(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		old, freed, adopted := put(t, w.archives, "a"), put(t, w.archives, "b"), put(t, w.archives, "c")
		w.start(t)
		w.stop()
		starting := newStore(w.archives, w.objects, week)
		testenv.Must(t, starting.Release(t.Context(), []fissionv1.Blob{freed}))
		w.after(t, 2*week, old, freed, adopted)
		testenv.Must(t, holds(t.Context(), starting, old, freed, adopted))

		w.change(func() { w.away, w.lagging = true, true })
		w.start(t)
		w.name(adopted, true)
		w.after(t, time.Hour, old, freed, adopted)
		w.change(func() { w.away = false })
		w.after(t, time.Minute, adopted)
	})
}

func TestReleaseGoesByTheAPIAndNotByAWatchThatLags(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		deleted, adopted, shared := put(t, w.archives, "a"), put(t, w.archives, "b"), put(t, w.archives, "c")
		w.name(deleted, true)
		w.name(shared, true)
		w.start(t)
		w.change(func() { w.lagging = true })
		w.name(deleted, false)
		w.name(adopted, true)
		began := time.Now()
		testenv.Must(t, w.store.Release(t.Context(), []fissionv1.Blob{deleted, adopted, shared}))
		if took := time.Since(began); took > 0 {
			t.Errorf("Release waited for %s", took)
		}
		if _, err := w.store.Open(t.Context(), idOf(deleted)); !errors.Is(err, blobs.ErrNotFound) {
			t.Errorf("opening the released archive gave %v", err)
		}
		w.after(t, 0, adopted, shared)
		w.name(shared, false) // by kubectl, which releases nothing
		w.after(t, day, adopted, shared)
	})
}

func TestAPackageThatIsNewerThanTheListsKeepsItsArchive(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		blob := put(t, w.archives, "a")
		w.listing = func() {
			time.Sleep(time.Millisecond)
			w.name(blob, true)
		}
		testenv.Must(t, newStore(w.archives, w.objects, week).Release(t.Context(), []fissionv1.Blob{blob}))
		w.start(t)
		w.after(t, time.Hour, blob)
	})
}

func TestReleaseIgnoresWhatIsNotTheCallersToFree(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		theirs, own := put(t, w.archives, "a"), put(t, w.archives, "b")
		w.start(t)
		testenv.Must(t, w.store.Release(t.Context(), []fissionv1.Blob{
			{}, {URL: theirs.URL}, {URL: theirs.URL, SHA256: own.SHA256}, {URL: "https://example.com/code.zip", SHA256: theirs.SHA256},
			{URL: blobs.URL(strings.Repeat("a", 26)), SHA256: theirs.SHA256},
			{URL: own.URL + "#source=1", SHA256: strings.ToUpper(own.SHA256)},
		}))
		testenv.Must(t, holds(t.Context(), w.store, theirs))
		testenv.Must(t, w.store.Release(t.Context(), []fissionv1.Blob{own}))
		w.after(t, day, theirs)
	})
}

func TestWhereListsAreSlowReleasesShareThemAndStillShowAtOnce(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		shared := put(t, w.archives, "shared")
		w.name(shared, true)
		w.listing = func() { time.Sleep(5 * time.Second) }
		w.start(t)
		for range 30 {
			testenv.Must(t, w.store.Release(t.Context(), []fissionv1.Blob{put(t, w.archives, "a"), shared}))
			testenv.Must(t, holds(t.Context(), w.store, shared))
		}
		w.after(t, 5*time.Minute, shared)
		w.change(func() {
			if w.lists > 2 {
				t.Errorf("30 releases took %d lists", w.lists)
			}
		})
	})
}
