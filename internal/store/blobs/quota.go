package blobs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/tenon-faas/tenon/internal/base/datadir"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

const (
	// defaultMinUnused is how many bytes of unused archives a tenant may have, if its quota is smaller than that.
	defaultMinUnused = 256 << 20
	// eraseTimeout is how long an upload waits for the tenant's unused archives to be erased.
	eraseTimeout = 10 * time.Second
	quotaPoll    = 10 * time.Millisecond
)

// QuotaMessage is how a [QuotaError] begins, also in a build's log.
const QuotaMessage = "the quota of storage is used up"

// ErrErasing refuses an upload of a tenant that deletes archives faster than they are erased.
var ErrErasing = errors.New("the tenant's deleted code is still being erased; try again in a moment")

// Quota names the tenant that an upload is charged to. It carries the limit, because storage does not know the plans.
type Quota struct {
	Namespace string
	// Limit is in bytes, or 0 for none.
	Limit int64
}

// Check returns a [QuotaError] if size more bytes do not fit beside those in use.
func (q Quota) Check(used, size int64) error {
	if q.Limit > 0 && used+size > q.Limit {
		return &QuotaError{Used: used, Limit: q.Limit, Size: size}
	}
	return nil
}

// QuotaError refuses Size more bytes.
type QuotaError struct{ Used, Limit, Size int64 }

func (e *QuotaError) Error() string {
	return fmt.Sprintf("%s: %s of %s, and this needs %s more; delete some functions, or ask the operator for more",
		QuotaMessage, inUnits(e.Used), inUnits(e.Limit), inUnits(e.Size))
}

func inUnits(size int64) string {
	switch {
	case size >= 1<<20:
		return fmt.Sprintf("%.1f MiB", float64(size)/(1<<20))
	case size >= 1<<10:
		return fmt.Sprintf("%.1f KiB", float64(size)/(1<<10))
	}
	return fmt.Sprintf("%d bytes", size)
}

// UsageQuery asks what a namespace has stored.
type UsageQuery struct {
	Namespace string
	// Enough is a usage that is low enough for the caller. If the usage is higher, and an archive has just been
	// released, the answer waits for the watches to show that.
	Enough int64
	// IDs are archives whose sizes are wanted.
	IDs []string
}

// Usage is the answer to a [UsageQuery].
type Usage struct {
	// Used counts once each archive that the namespace's Packages and versions name, their inline code, and
	// uploads that nothing names yet.
	Used int64
	// Sizes leaves out the archives that the namespace does not hold.
	Sizes map[string]int64
}

// Usage answers from memory, unless the namespace names an archive that this process has not measured yet.
func (k *Store) Usage(ctx context.Context, query UsageQuery) (Usage, error) {
	b, err := k.balance(ctx, query.Namespace, query.Enough)
	return Usage{Used: b.used, Sizes: k.quotas.sizes(query.Namespace, query.IDs)}, err
}

// balance returns a namespace's balance, after reading any sizes that are unknown. While more than enough is used, it
// waits up to watchLag for releases to show.
func (k *Store) balance(ctx context.Context, namespace string, enough int64) (balance, error) {
	for _, id := range k.quotas.balance(namespace).unsized {
		size, err := k.backend.size(ctx, archivePrefix+id)
		if ignoreNotFound(err) != nil {
			return balance{}, err
		}
		k.quotas.setSize(id, size)
	}
	for deadline := time.Now().Add(watchLag); ; {
		b := k.quotas.balance(namespace)
		if b.used <= enough || !b.lagging || time.Now().After(deadline) {
			return b, nil
		}
		if !lifecycle.Sleep(ctx, quotaPoll) {
			return b, ctx.Err()
		}
	}
}

// PutWithin stores an archive for a tenant, and returns its id and SHA-256. Over the quota it returns a [QuotaError].
func (k *Store) PutWithin(ctx context.Context, q Quota, content *io.SectionReader) (id, sum string, err error) {
	return k.putWithin(ctx, q, content.Size(), io.NewSectionReader(content, 0, content.Size()))
}

func (k *Store) putWithin(ctx context.Context, q Quota, size int64, content io.Reader) (id, sum string, err error) {
	b := k.quotas.balance(q.Namespace)
	if q.Limit > 0 {
		b, err = k.balance(ctx, q.Namespace, q.Limit-size)
		if err != nil {
			return "", "", err
		}
	}
	done, err := k.quotas.reserve(q, size)
	if err != nil {
		return "", "", err
	}
	defer func() { done(id) }()
	if allowed := max(q.Limit, k.minUnused); q.Limit > 0 && b.unused > allowed {
		if err := k.eraseUnused(ctx, q.Namespace, allowed); err != nil {
			return "", "", err
		}
	}
	if k.backend.dir != "" {
		err = datadir.CheckShare(k.backend.dir, size, b.used+b.unused)
	}
	if err == nil {
		id, sum, err = k.Put(ctx, io.LimitReader(content, size))
	}
	if errors.Is(err, datadir.ErrDiskFull) {
		k.sweepSoon()
	}
	return id, sum, err
}

// eraseUnused releases a tenant's oldest unused archives, and waits until it has at most allowed bytes of them. That
// keeps a tenant from filling the store with archives that no longer count towards its quota.
func (k *Store) eraseUnused(ctx context.Context, namespace string, allowed int64) error {
	for _, id := range k.quotas.oldestUnused(namespace, allowed) {
		if err := k.release(ctx, id); err != nil {
			return err
		}
	}
	k.sweepSoon()
	for deadline := time.Now().Add(eraseTimeout); k.quotas.balance(namespace).unused > allowed; {
		if time.Now().After(deadline) || !lifecycle.Sleep(ctx, quotaPoll) {
			return ErrErasing
		}
	}
	return nil
}

// diskIsLow reports whether the disk is low on space. It is never true of a bucket.
func (k *Store) diskIsLow() bool { return k.backend.dir != "" && datadir.Shortfall(k.backend.dir) > 0 }

func (k *Store) hold(h Holding) {
	abandoned := k.quotas.hold(h)
	if abandoned && k.diskIsLow() {
		k.sweepSoon()
	}
}
