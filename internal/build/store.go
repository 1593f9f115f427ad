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
	// storePatience is how long a finished build waits for storage, before it gives up its turn and starts again.
	storePatience = 10 * time.Minute
	maxStorePause = 5 * time.Second
	// quotaPatience lets the update that started a build drop the revisions that make room for its result.
	quotaPatience = 2 * time.Second
)

// store outwaits a storage that is away, so that a finished build is not lost.
func (b *Builder) store(ctx context.Context, j *job, result *io.SectionReader) (fissionv1.Archive, error) {
	began := time.Now()
	for wait := time.Duration(0); ; wait = min(2*wait+100*time.Millisecond, maxStorePause) {
		lifecycle.Sleep(ctx, wait)
		id, sum, err := b.Store.PutWithin(ctx, b.Fetcher.Quota(j.tenant), result)
		_, overQuota := errors.AsType[*blobs.QuotaError](err)
		switch {
		case err == nil:
			return fissionv1.Archive{Type: "url", URL: j.pkg.BuiltURL(blobs.URL(id)), Checksum: fissionv1.Checksum{Type: "sha256", Sum: sum}}, nil
		case ctx.Err() != nil, errors.Is(err, blobs.ErrTooLarge):
			return fissionv1.Archive{}, err
		case overQuota && time.Since(began) > quotaPatience:
			return fissionv1.Archive{}, fmt.Errorf("the result cannot be stored, since %w. "+
				"Deploying the function again drops its earlier revisions to make room", err)
		case time.Since(began) > storePatience:
			return fissionv1.Archive{}, blobs.ErrUnavailable
		case wait == 0:
			_, _ = fmt.Fprintln(j.log, "Waiting for storage to take the result.")
		}
	}
}

// readSource takes a download from storage that breaks off for storage being away, and no fault of the source.
func (b *Builder) readSource(ctx context.Context, j *job, use func(*io.SectionReader) error) error {
	fetcher := *b.Fetcher
	fetcher.Store = downloads{fetcher.Store}
	return fetcher.Read(ctx, j.tenant, &j.pkg.Spec.Source, use)
}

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
