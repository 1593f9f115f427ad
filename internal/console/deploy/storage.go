package deploy

import (
	"context"
	"errors"
	"net/http"
	"slices"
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

// StorageUsed returns what counts towards the tenant's quotas.storage, or nil while storage does not answer.
func (w *Writer) StorageUsed(ctx context.Context, t tenant.Tenant) *int64 {
	ctx, cancel := context.WithTimeout(ctx, usageTimeout)
	defer cancel()
	usage, err := w.Archives.Usage(ctx, blobs.UsageQuery{Namespace: t.Name})
	if err != nil {
		return nil
	}
	return &usage.Used
}

// putCode puts a function's next code into storage, within the tenant's quota. evicts are the versions that must go for
// that. replaces is set if the code is to take the place of production's.
func (w *Writer) putCode(
	ctx context.Context, t tenant.Tenant, f *Function, c *newCode, replaces bool,
) (_ *fissionv1.VersionCode, evicts []*fissionv1.FunctionVersion, err error) {
	content := c.content()
	q, evicts, err := w.fitInQuota(ctx, t, f, upload{size: content.Size(), build: c.build, replaces: replaces})
	if err != nil {
		return nil, nil, err
	}
	id, sum, err := w.Archives.PutWithin(ctx, q, content)
	if err != nil {
		return nil, nil, StorageRefusal("storage", err)
	}
	blob := &fissionv1.Blob{URL: blobs.URL(id), SHA256: sum}
	if c.build {
		return c.with(blob, nil), evicts, nil
	}
	return c.with(nil, blob), evicts, nil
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

// upload describes code that is about to be stored.
type upload struct {
	size            int64
	build, replaces bool
}

// fitInQuota returns the quota under which to store an upload, and the versions that must be evicted for that.
//
// A tenant at its limit can always update a function, at the price of that function's oldest versions that nothing
// uses. A tenant that is over its limit, because its plan has changed, can make any update that does not add to its
// use.
func (w *Writer) fitInQuota(
	ctx context.Context, t tenant.Tenant, f *Function, u upload,
) (blobs.Quota, []*fissionv1.FunctionVersion, error) {
	q := blobs.Quota{Namespace: t.Name, Limit: w.Plans.Of(t).Quotas.Storage}
	if q.Limit == 0 {
		return q, nil, nil
	}
	usageCtx, cancel := context.WithTimeout(ctx, usageTimeout)
	defer cancel()
	query := blobs.UsageQuery{Namespace: t.Name, Enough: q.Limit - u.size, IDs: idsOf(f.Versions...)}
	usage, err := w.Archives.Usage(usageCtx, query)
	if err != nil {
		return q, nil, nil // storage checks an upload itself
	}
	var result int64
	if ids := idsOf(f.Published()); u.build && len(ids) > 0 {
		result = usage.Sizes[ids[len(ids)-1]] // the next result of a build will be much like the last
	}
	available := max(q.Limit-usage.Used, 0)
	if available >= u.size+result {
		return q, nil, nil
	}

	evictable, err := w.evictable(ctx, f, u)
	if err != nil {
		return q, nil, err
	}
	var held [][]string
	for _, v := range evictable {
		held = append(held, idsOf(v))
	}
	staying := slices.DeleteFunc(slices.Clone(f.Versions), func(v *fissionv1.FunctionVersion) bool {
		return slices.Contains(evictable, v)
	})
	freed := freedBy(append(held, idsOf(staying...)), usage.Sizes)[:len(evictable)+1]
	// firstToFit returns how many of the oldest versions must go for size bytes to fit, or -1 if all are too few.
	firstToFit := func(size int64) int {
		return slices.IndexFunc(freed, func(bytes int64) bool { return available+bytes >= size })
	}
	count := firstToFit(u.size)
	if count < 0 {
		return q, nil, StorageRefusal("storage", q.Check(usage.Used, u.size))
	}
	count = max(count, firstToFit(u.size+result))
	if count > 0 {
		q.Limit = max(q.Limit, usage.Used) + freed[count]
	}
	return q, evictable[:count], nil
}

// evictable returns the versions that may go for an upload, in that order. Production's is the last, if the upload
// replaces it, and it need not go on serving during a build.
func (o *Objects) evictable(ctx context.Context, f *Function, u upload) ([]*fissionv1.FunctionVersion, error) {
	published := f.Published()
	if published == nil || !u.replaces || u.build {
		return o.unusedVersions(ctx, f)
	}
	replaced := *f
	replaced.Function = f.DeepCopy()
	delete(replaced.Annotations, tenonv1.VersionAnnotation)
	unused, err := o.unusedVersions(ctx, &replaced)
	if at := slices.Index(unused, published); at >= 0 {
		unused = append(slices.Delete(unused, at, at+1), published)
	}
	return unused, err
}

// unusedVersions returns the versions that no stage and no trigger uses, the oldest first.
func (o *Objects) unusedVersions(ctx context.Context, f *Function) ([]*fissionv1.FunctionVersion, error) {
	if len(f.Versions) == 0 {
		return nil, nil
	}
	used, err := o.store().InUse(ctx, f.Objects())
	if err != nil {
		return nil, err
	}
	stays := func(v *fissionv1.FunctionVersion) bool { return used[v.Name] || v.Spec.Code == nil }
	return slices.DeleteFunc(slices.Clone(f.Versions), stays), nil
}

// idsOf returns the ids of the archives that versions keep. A version may be nil.
func idsOf(versions ...*fissionv1.FunctionVersion) (ids []string) {
	for _, v := range versions {
		if v == nil {
			continue
		}
		for _, blob := range v.Spec.Code.Blobs() {
			if id, ok := blobs.IDIn(v.Namespace, blob.URL); ok {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

// freedBy returns, at index n, the bytes that the oldest n versions keep and no later one does.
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

// evict deletes versions of f, except any that has come to be used since it was picked.
func (o *Objects) evict(ctx context.Context, t tenant.Tenant, f *Function, picked []*fissionv1.FunctionVersion) {
	if len(picked) == 0 {
		return
	}
	o.bestEffort(ctx, t, "evict versions", func(ctx context.Context) error {
		now, err := o.findVersioned(ctx, t, f.Name)
		if now == nil {
			return err
		}
		unused, err := o.unusedVersions(ctx, now)
		if err != nil {
			return err
		}
		return o.store().Delete(ctx, slices.DeleteFunc(unused, func(v *fissionv1.FunctionVersion) bool {
			return !slices.ContainsFunc(picked, func(p *fissionv1.FunctionVersion) bool { return p.UID == v.UID })
		})...)
	})
}
