package build

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/store/codecache"
)

const (
	// storeTimeout is how long a finished build waits for storage before it gives up its slot and starts again.
	storeTimeout  = 10 * time.Minute
	maxStorePause = 5 * time.Second
	// quotaTimeout is how long a result may be over the quota. It gives the update that started the
	// build time to delete old revisions, which frees space for the result.
	quotaTimeout = 2 * time.Second
)

// store stores a build's result. It retries while storage is down, so that a finished build is not lost.
func (b *Builder) store(ctx context.Context, j *job, result *io.SectionReader) (fissionv1.Archive, error) {
	began := time.Now()
	for wait := time.Duration(0); ; wait = min(2*wait+100*time.Millisecond, maxStorePause) {
		lifecycle.Sleep(ctx, wait)
		id, sum, err := b.Store.PutWithin(ctx, b.Fetcher.Quota(j.tenant), result)
		_, overQuota := errors.AsType[*blobs.QuotaError](err)
		switch {
		case err == nil:
			checksum := fissionv1.Checksum{Type: "sha256", Sum: sum}
			return fissionv1.Archive{Type: "url", URL: j.pkg.BuiltURL(blobs.URL(id)), Checksum: checksum}, nil
		case ctx.Err() != nil, errors.Is(err, blobs.ErrTooLarge):
			return fissionv1.Archive{}, err
		case overQuota && time.Since(began) > quotaTimeout:
			return fissionv1.Archive{}, fmt.Errorf("the result cannot be stored, since %w. "+
				"Deploying the function again drops its earlier revisions to make room", err)
		case time.Since(began) > storeTimeout:
			return fissionv1.Archive{}, blobs.ErrUnavailable
		case wait == 0:
			_, _ = fmt.Fprintln(j.log, "Waiting for storage to take the result.")
		}
	}
}

// readSource fetches the source archive and passes it to use. A download from storage that breaks
// off counts as storage being down, and not as a fault of the source.
func (b *Builder) readSource(ctx context.Context, j *job, use func(*io.SectionReader) error) error {
	fetcher := *b.Fetcher
	fetcher.Store = downloads{fetcher.Store}
	return fetcher.Read(ctx, j.tenant, &j.pkg.Spec.Source, use)
}

// downloads wraps a store so that a failed read returns blobs.ErrUnavailable.
type downloads struct{ codecache.Store }

func (d downloads) Open(ctx context.Context, id string) (io.ReadCloser, error) {
	content, err := d.Store.Open(ctx, id)
	return download{content, ctx}, err
}

type download struct {
	io.ReadCloser
	ctx context.Context
}

func (d download) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) && d.ctx.Err() == nil {
		err = fmt.Errorf("%w: %w", blobs.ErrUnavailable, err)
	}
	return n, err
}
