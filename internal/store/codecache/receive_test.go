package codecache_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/datadir"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/store/codecache"
	"github.com/tenon-faas/tenon/internal/store/unzip"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

// receiver is a cache that is sent archives of one file.
type receiver struct {
	*codecache.Cache
	t *testing.T
}

func newReceiver(t *testing.T, opts codecache.Options) receiver {
	opts.Dir = t.TempDir()
	cache, err := codecache.NewCache(opts)
	testenv.Must(t, err)
	return receiver{cache, t}
}

func (r receiver) receive(owner types.UID, name string, size int64, content io.Reader) (*codecache.Entry, error) {
	ref := codecache.Ref{Package: name, Layout: unzip.Layout{FileName: "f"}}
	return r.Receive(r.t.Context(), tenant.Tenant{UID: owner}, codecache.Delivery{Ref: ref, Content: content, Size: size})
}

func (r receiver) send(owner types.UID, name string, size int) (*codecache.Entry, error) {
	return r.receive(owner, name, int64(size), strings.NewReader(strings.Repeat("x", size)))
}

func TestAnArchiveThatIsCutShortIsNotKept(t *testing.T) {
	r := newReceiver(t, codecache.Options{})
	for _, size := range []int{10, 1 << 20} {
		for _, content := range []io.Reader{strings.NewReader("short"), iotest.ErrReader(io.ErrClosedPipe)} {
			if _, err := r.receive("a", "p", int64(size), content); !errors.Is(err, codecache.ErrMissing) {
				t.Errorf("a part of %d bytes gave %v", size, err)
			}
		}
		if _, err := r.send("a", "p", 0); !errors.Is(err, codecache.ErrMissing) {
			t.Errorf("after a part of %d bytes, a load without the archive gave %v", size, err)
		}
	}
	entry, err := r.send("a", "p", 1<<20)
	testenv.Must(t, err)
	files, err := filepath.Glob(filepath.Join(r.Dir(), "*"))
	testenv.Must(t, err)
	testenv.Equal(t, "the cache's files", files, []string{filepath.Join(r.Dir(), entry.Dir)})
	info, err := os.Stat(filepath.Join(files[0], "f"))
	testenv.Must(t, err)
	testenv.Equal(t, "the size", info.Size(), 1<<20)
}

func TestTheLargestUserOfABoundedCacheStopsFirstAndIdleCodeGivesWay(t *testing.T) {
	r := newReceiver(t, codecache.Options{MaxBytes: 4 << 20})
	idle, err := r.send("idler", "p", 100<<10)
	testenv.Must(t, err)
	r.Release(idle)
	var held []*codecache.Entry
	for name := "p"; ; name += "p" {
		entry, err := r.send("hog", name, 512<<10)
		if errors.Is(err, datadir.ErrDiskFull) {
			break
		}
		testenv.Must(t, err)
		held = append(held, entry)
		if len(held) > 6 {
			t.Fatal("one tenant holds more than three quarters of the cache")
		}
	}
	_, err = r.send("idler", "p", 0)
	testenv.Must(t, err) // a refusal evicts nothing
	_, err = r.send("small", "p", 256<<10)
	testenv.Must(t, err)

	for _, entry := range held {
		r.Release(entry)
	}
	_, err = r.send("next", "p", 1<<20)
	testenv.Must(t, err)
	if _, err := r.send("hog", "p", 0); !errors.Is(err, codecache.ErrMissing) {
		t.Errorf("the oldest idle code of the largest tenant gave %v", err)
	}
}

func TestOnlyUnusedCodeExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReceiver(t, codecache.Options{MaxIdle: time.Minute})
		defer lifecycle.Start(t.Context(), r.Run)()
		_, err := r.send("a", "used", 10)
		testenv.Must(t, err)
		unused, err := r.send("a", "unused", 10)
		testenv.Must(t, err)
		r.Release(unused)
		for _, left := range []int{2, 1} {
			time.Sleep(45 * time.Second) // on the test's own clock
			dirs, err := os.ReadDir(r.Dir())
			testenv.Must(t, err)
			testenv.Equal(t, "the entries", len(dirs), left)
		}
	})
}
