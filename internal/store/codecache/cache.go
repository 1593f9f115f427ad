package codecache

import (
	"container/list"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/datadir"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/store/unzip"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// PackedName is the file in an entry of a packed cache.
const PackedName = "archive"

// ErrOutdated means that the Package is no longer the one that was asked for.
// The watch is about to say so.
var ErrOutdated = errors.New("the package has changed")

// Ref names one version of a Package's deployment archive.
type Ref struct {
	Package string
	UID     types.UID
	Digest  string
	// Nonce tells apart the fetches of a URL that has no checksum.
	Nonce  string
	Layout unzip.Layout
}

// Cache keeps unpacked deployments, apart for each tenant.
//
// A miss always reads the Package from the API server. So a namespace made again
// cannot run its forerunner's code, however far the watches lag.
type Cache struct {
	packed  bool
	dir     string
	reader  client.Reader
	fetcher *Fetcher

	mu      sync.Mutex
	entries map[cacheKey]*Entry
	shares  map[types.UID]*share
	made    int
	// These are sums over the entries that nothing uses, and over those that are being unpacked.
	idleEntries, idleBytes, unwritten int64
}

type cacheKey struct {
	tenant types.UID
	ref    Ref
	// limits are those that the code was admitted under.
	limits plan.Archives
}

// Entry is one unpacked archive.
type Entry struct {
	// Dir is its name in the cache's directory.
	Dir string
	unzip.Contents

	key    cacheKey
	filled chan struct{}
	cancel context.CancelFunc
	err    error
	users  int
	share  *share
	// footprint is what it takes of the disk.
	footprint int64
	// idle is its place in its share's list, while nothing uses it.
	idle *list.Element
}

// Options configure a [Cache].
type Options struct {
	// Dir is the directory for the entries.
	Dir string
	// Reader reads Packages from the API server, and not from a cache.
	Reader  client.Reader
	Fetcher *Fetcher
	// Packed keeps each archive as it is, in the file PackedName, for instances that unpack it themselves.
	Packed bool
}

// NewCache returns an empty cache, and makes its directory.
func NewCache(opts Options) (*Cache, error) {
	c := &Cache{
		dir: opts.Dir, reader: opts.Reader, fetcher: opts.Fetcher, packed: opts.Packed,
		entries: map[cacheKey]*Entry{}, shares: map[types.UID]*share{},
	}
	return c, datadir.MkdirPublic(opts.Dir)
}

// Dir returns the directory that holds the entries.
func (c *Cache) Dir() string { return c.dir }

// Acquire returns the code, which stays on disk until Release.
func (c *Cache) Acquire(ctx context.Context, t tenant.Tenant, ref Ref) (*Entry, error) {
	c.mu.Lock()
	key := cacheKey{t.UID, ref, c.fetcher.limits(t)}
	e := c.entries[key]
	if e == nil {
		c.made++
		// Not the caller's context: others may come to wait for the same entry.
		filling, cancel := context.WithCancel(context.WithoutCancel(ctx))
		e = &Entry{Dir: strconv.Itoa(c.made), key: key, filled: make(chan struct{}), cancel: cancel}
		if c.shares[t.UID] == nil {
			c.shares[t.UID] = &share{}
		}
		c.entries[key], e.share = e, c.shares[t.UID]
		e.share.entries++
		go func() {
			defer close(e.filled)
			e.err = c.fill(filling, t, e)
		}()
	}
	e.users++
	c.setIdleLocked(e, false)
	c.mu.Unlock()

	var err error
	select {
	case <-e.filled:
		err = e.err
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		c.Release(e)
		return nil, err
	}
	return e, nil
}

func (c *Cache) fill(ctx context.Context, t tenant.Tenant, e *Entry) error {
	ref := e.key.ref
	var pkg fissionv1.Package
	err := c.reader.Get(ctx, client.ObjectKey{Namespace: t.Name, Name: ref.Package}, &pkg)
	if apierrors.IsNotFound(err) || (err == nil && (pkg.UID != ref.UID || pkg.Spec.Deployment.Digest() != ref.Digest)) {
		return ErrOutdated
	}
	if err != nil {
		return err
	}
	dir := filepath.Join(c.dir, e.Dir)
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	limits := e.key.limits
	if _, stored := blobs.ID(pkg.Spec.Deployment.URL); stored && pkg.BuiltFrom() != "" {
		limits = plan.Archives{} // they are for what a tenant sends, and a build adds its dependencies
	}
	return c.fetcher.readWithin(ctx, t, &pkg.Spec.Deployment, limits, func(content *io.SectionReader) error {
		if c.packed {
			ref.Layout = unzip.Layout{FileName: PackedName, KeepZip: true}
		}
		written, err := c.reserve(t, e, unzip.Footprint(content, ref.Layout))
		if err != nil {
			return err
		}
		defer written()
		if e.Contents, err = unzip.Unpack(content, dir, ref.Layout); err != nil {
			return err
		}
		return datadir.MakeReadable(dir)
	})
}

func (e *Entry) usable() bool {
	select {
	case <-e.filled:
		return e.err == nil
	default:
		return false
	}
}

// Release ends one use of an entry.
func (c *Cache) Release(e *Entry) {
	var gone []*Entry
	c.mu.Lock()
	e.users--
	switch {
	case e.users > 0:
	case e.usable():
		c.setIdleLocked(e, true)
	default:
		gone = append(gone, c.removeLocked(e))
	}
	c.mu.Unlock()
	c.erase(gone)
	c.trim(0)
}

// Forget removes all of a tenant's code that is not in use.
func (c *Cache) Forget(t tenant.Tenant) {
	var gone []*Entry
	c.mu.Lock()
	for s := c.shares[t.UID]; s != nil && s.idle.Len() > 0; {
		gone = append(gone, c.removeLocked(s.idle.Front().Value.(*Entry)))
	}
	c.mu.Unlock()
	c.erase(gone)
}
