package deploy

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/datadir"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// usageTimeout bounds a question to storage, so that an outage does not hold up a request that can do without the
// answer.
const usageTimeout = 3 * time.Second

// eviction names the old revisions that an update drops so that its code fits into the storage quota. The zero value
// drops none.
type eviction struct {
	// through is the number of the newest revision that goes.
	through int
	// current is the revision for which the eviction was worked out. It keeps two updates from counting on the same
	// bytes.
	current int
}

// StorageUsed returns what counts towards the tenant's quotas.storage, or nil while storage does not answer.
func (w *Writer) StorageUsed(ctx context.Context, t tenant.Tenant) *int64 {
	ctx, cancel := context.WithTimeout(ctx, usageTimeout)
	defer cancel()
	usage, err := w.archives.Usage(ctx, blobs.UsageQuery{Namespace: t.Name})
	if err != nil {
		return nil
	}
	return &usage.Used
}

// putCode puts a function's next code into storage, within the tenant's quota.
func (w *Writer) putCode(
	ctx context.Context, t tenant.Tenant, f *Function, c *storedCode, code *io.SectionReader,
) error {
	q, err := w.fitInQuota(ctx, t, f, c, code.Size())
	if err == nil {
		c.archive, err = w.put(ctx, q, code)
	}
	return err
}

// inlineCode is putCode for code that fits into a Package.
func (w *Writer) inlineCode(ctx context.Context, t tenant.Tenant, f *Function, c *storedCode, code string) error {
	_, err := w.fitInQuota(ctx, t, f, c, int64(len(code)))
	c.archive = fissionv1.Archive{Type: "literal", Literal: []byte(code)}
	return err
}

// putText stores code that was inline in a Package. No quota applies, since the code already counted while it was
// there.
func (w *Writer) putText(ctx context.Context, namespace, text string) (fissionv1.Archive, error) {
	return w.put(ctx, blobs.Quota{Namespace: namespace}, textReader(text))
}

func textReader(text string) *io.SectionReader {
	return io.NewSectionReader(strings.NewReader(text), 0, int64(len(text)))
}

func (w *Writer) put(ctx context.Context, q blobs.Quota, content *io.SectionReader) (fissionv1.Archive, error) {
	id, sum, err := w.archives.PutWithin(ctx, q, content)
	if err != nil {
		return fissionv1.Archive{}, StorageRefusal("storage", err)
	}
	return archiveAt(fissionv1.Blob{URL: blobs.URL(id), SHA256: sum}), nil
}

// StorageRefusal returns the refusal for code that could not be written. place is what the refusal calls the disk or
// service that failed.
func StorageRefusal(place string, err error) error {
	exceeded, overQuota := errors.AsType[*blobs.QuotaError](err)
	switch {
	case overQuota:
		return apierror.Forbidden("%v", exceeded)
	case errors.Is(err, blobs.ErrErasing):
		return apierror.TooManyRequests(time.Second, "%v", err)
	case errors.Is(err, datadir.ErrDiskFull):
		return &apierror.Error{
			Status: http.StatusServiceUnavailable, Cause: err, RetryAfter: time.Minute,
			Message: "the code cannot be stored, since the disk is full; " +
				"delete some functions, or have the operator make room",
		}
	}
	return apierror.Unavailable(place, err)
}

// fitInQuota returns the quota under which to store size bytes, and sets in c which revisions the update must evict for
// that.
//
// A tenant at its limit can always update a function, at the price of that function's oldest revisions. A tenant that
// is over its limit, because its plan has changed, can make any update that does not add to its use.
func (w *Writer) fitInQuota(
	ctx context.Context, t tenant.Tenant, f *Function, c *storedCode, size int64,
) (blobs.Quota, error) {
	q := blobs.Quota{Namespace: t.Name, Limit: w.Plans.Of(t).Quotas.Storage}
	if q.Limit == 0 {
		return q, nil
	}
	history := f.History()
	held := archivesByRevision(f, history)
	usageCtx, cancel := context.WithTimeout(ctx, usageTimeout)
	defer cancel()
	query := blobs.UsageQuery{Namespace: t.Name, Enough: q.Limit - size, IDs: slices.Concat(held...)}
	usage, err := w.archives.Usage(usageCtx, query)
	if err != nil {
		return q, nil // storage checks an upload itself, and the quota of Packages bounds inline code
	}

	freed := freedBy(held, usage.Sizes)
	if f.Package != nil {
		freed[len(held)] += int64(f.Package.Spec.Source.LiteralSize() + f.Package.Spec.Deployment.LiteralSize())
	}
	if c.build {
		freed = freed[:len(held)] // the current revision serves until the build has succeeded
	}
	available := max(q.Limit-usage.Used, 0)
	// firstToFit returns how many of the oldest revisions must go for size bytes to fit, or -1 if all are too few.
	firstToFit := func(size int64) int {
		return slices.IndexFunc(freed, func(bytes int64) bool { return available+bytes >= size })
	}
	count := firstToFit(size)
	if count < 0 {
		return q, StorageRefusal("storage", q.Check(usage.Used, size))
	}
	if c.build && f.Package != nil {
		id, _ := blobs.IDIn(f.Namespace, f.Package.Spec.Deployment.URL)
		count = max(count, firstToFit(size+usage.Sizes[id])) // the next result will be much like the last
		if strings.Contains(f.Package.Status.BuildLog, blobs.QuotaMessage) {
			count = len(freed) - 1 // the last result did not fit, and its size is not known
		}
	}
	if count > 0 {
		c.evicts = eviction{through: history[count-1].Number, current: history[len(history)-1].Number}
		q.Limit = max(q.Limit, usage.Used) + freed[count]
	}
	return q, nil
}

// archivesByRevision returns the ids of the archives that each revision keeps. Those of the current revision are in the
// Package.
func archivesByRevision(f *Function, history []tenonv1.Revision) [][]string {
	held := make([][]string, len(history))
	for i, r := range history {
		archives := r.Blobs()
		if i == len(history)-1 && f.Package != nil {
			archives = blobsOf(f.Package.Spec.Source, f.Package.Spec.Deployment)
		}
		for _, blob := range archives {
			if id, ok := blobs.IDIn(f.Namespace, blob.URL); ok {
				held[i] = append(held[i], id)
			}
		}
	}
	return held
}

// freedBy returns, at index n, the bytes that the oldest n revisions keep and no later one does.
func freedBy(held [][]string, sizes map[string]int64) []int64 {
	newest := map[string]int{}
	for i, ids := range held {
		for _, id := range ids {
			newest[id] = i
		}
	}
	freed := make([]int64, len(held)+1)
	for id, i := range newest {
		for n := i + 1; n < len(freed); n++ {
			freed[n] += sizes[id]
		}
	}
	return freed
}

// evict removes the evicted revisions from an update's history.
func (w *Writer) evict(
	ctx context.Context, t tenant.Tenant, before *Function, history []tenonv1.Revision, e eviction,
) ([]tenonv1.Revision, error) {
	if e.through == 0 {
		return history, nil
	}
	if before.CurrentRevision().Number != e.current {
		return nil, apierror.Conflict(
			"another update has taken the room in the storage quota that this one needed; send it again")
	}
	wasInline := before.Package != nil && len(sourceOf(before.Package).Literal) > 0
	return slices.DeleteFunc(history, func(r tenonv1.Revision) bool {
		if r.Number == e.current && e.through == e.current && wasInline {
			w.releaseArchives(ctx, t, r.Blobs()) // the copy of its inline code, which nothing will name
		}
		return r.Number <= e.through
	}), nil
}
