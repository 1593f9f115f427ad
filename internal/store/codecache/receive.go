package codecache

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/store/unzip"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// smallArchive is the size up to which Receive holds an archive in memory.
const smallArchive = 64 << 10

// ErrMissing means that the cache lacks an archive, and was not sent the whole of it.
var ErrMissing = errors.New("the archive is not in the cache")

// Delivery is an archive that another process has fetched and checked.
type Delivery struct {
	Ref    Ref
	Limits plan.Archives
	// Content has Size bytes. If Size is 0, the cache is expected to have the archive already.
	Content io.Reader
	Size    int64
}

// Receive is Acquire for a cache that fetches nothing itself. It never keeps the sender waiting: Content is read at
// once, or is dropped if the cache has the archive or is being sent it by another.
//
// If ctx ends first, Content may still be read after the return, and the caller must make those reads fail.
func (c *Cache) Receive(ctx context.Context, t tenant.Tenant, d Delivery) (*Entry, error) {
	key := cacheKey{t.UID, d.Ref, d.Limits}
	if d.Size <= 0 {
		if e, _ := c.hold(ctx, t, key, nil); e != nil {
			return c.await(ctx, e)
		}
		return nil, ErrMissing
	}
	if largest := unzip.LimitsOf(d.Limits).Largest(); d.Size > largest {
		return nil, fmt.Errorf("the archive is over %w of %d bytes", unzip.ErrLimit, largest)
	}
	e, isNew := c.hold(ctx, t, key, func(ctx context.Context, e *Entry) error { return c.receive(ctx, e, d) })
	if !isNew {
		_, _ = io.CopyN(io.Discard, d.Content, d.Size)
	}
	return c.await(ctx, e)
}

// receive fills an entry from a delivery. A large archive takes space on the disk until it is unpacked.
func (c *Cache) receive(ctx context.Context, e *Entry, d Delivery) error {
	e.Limits = d.Limits
	if d.Size <= smallArchive {
		content := make([]byte, d.Size)
		if _, err := io.ReadFull(d.Content, content); err != nil {
			return fmt.Errorf("%w: %w", ErrMissing, err)
		}
		return c.checkAndUnpack(e, io.NewSectionReader(bytes.NewReader(content), 0, d.Size))
	}
	written, err := c.reserve(e, d.Size)
	if err != nil {
		return err
	}
	defer c.refund(e, d.Size)
	file, err := blobs.Spool(c.dir, io.LimitReader(d.Content, d.Size))
	written()
	if err != nil {
		return fmt.Errorf("%w: %w", ErrMissing, err)
	}
	defer file.Close()
	if file.Size() < d.Size {
		return fmt.Errorf("%w: %w", ErrMissing, io.ErrUnexpectedEOF)
	}
	release, err := c.unpackers.Take(ctx, string(e.key.tenant))
	if err != nil {
		return err
	}
	defer release()
	return c.checkAndUnpack(e, file.SectionReader)
}

func (c *Cache) checkAndUnpack(e *Entry, content *io.SectionReader) error {
	if err := checkLimits(content, e.Limits); err != nil {
		return err
	}
	return c.unpack(e, content)
}
