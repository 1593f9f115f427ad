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
	// minUnused is how much a tenant may always have of archives that wait to be erased.
	minUnused = 256 << 20
	// eraseTimeout is how long an upload waits for those to go.
	eraseTimeout = 10 * time.Second
	ledgerPoll   = 10 * time.Millisecond
)

// QuotaMessage is how a [QuotaError] begins, also in a build's log.
const QuotaMessage = "the quota of storage is used up"

// ErrErasing refuses an upload of a tenant that deletes archives faster than they are erased.
var ErrErasing = errors.New("the tenant's deleted code is still being erased; try again in a moment")

// Quota names whom an upload is charged to. The caller knows the plans, and storage does not.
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
	// Enough is a use that is low enough for the caller. Above it, the answer waits for deletions to show.
	Enough int64
	// IDs are archives whose sizes are wanted.
	IDs []string
}

// Usage is the answer to a [UsageQuery].
type Usage struct {
	// Used counts once each archive that the namespace's Packages and revisions name, their inline code, and
	// uploads that nothing names yet.
	Used int64
	// Sizes leaves out the archives that the namespace does not hold.
	Sizes map[string]int64
}

// Usage answers from memory, unless the namespace names an archive that this process has not measured yet.
func (k *Keeper) Usage(ctx context.Context, query UsageQuery) (Usage, error) {
	b, err := k.balance(ctx, query.Namespace, query.Enough)
	return Usage{Used: b.used, Sizes: k.ledger.sizes(query.Namespace, query.IDs)}, err
}

func (k *Keeper) balance(ctx context.Context, namespace string, enough int64) (balance, error) {
	for _, id := range k.ledger.balance(namespace).unsized {
		size, err := k.blobs.size(ctx, archivePrefix+id)
		if unlessGone(err) != nil {
			return balance{}, err
		}
		k.ledger.setSize(id, size)
	}
	for deadline := time.Now().Add(watchLag); ; {
		b := k.ledger.balance(namespace)
		if b.used <= enough || !b.lagging || time.Now().After(deadline) {
			return b, nil
		}
		if !lifecycle.Sleep(ctx, ledgerPoll) {
			return b, ctx.Err()
		}
	}
}

// PutWithin stores an archive for a tenant, or returns a [QuotaError]. It returns the id and the SHA-256.
func (k *Keeper) PutWithin(ctx context.Context, q Quota, content *io.SectionReader) (id, sum string, err error) {
	return k.putWithin(ctx, q, content.Size(), io.NewSectionReader(content, 0, content.Size()))
}

func (k *Keeper) putWithin(ctx context.Context, q Quota, size int64, content io.Reader) (id, sum string, err error) {
	b := k.ledger.balance(q.Namespace)
	if q.Limit > 0 {
		if b, err = k.balance(ctx, q.Namespace, q.Limit-size); err != nil {
			return "", "", err
		}
	}
	done, err := k.ledger.reserve(q, size)
	if err != nil {
		return "", "", err
	}
	defer func() { done(id) }()
	if allowed := max(q.Limit, minUnused); q.Limit > 0 && b.unused > allowed {
		if err := k.eraseUnused(ctx, q.Namespace, allowed); err != nil {
			return "", "", err
		}
	}
	if k.blobs.dir != "" {
		err = datadir.CheckShare(k.blobs.dir, size, b.used+b.unused)
	}
	if err == nil {
		id, sum, err = k.Put(ctx, io.LimitReader(content, size))
	}
	if errors.Is(err, datadir.ErrNoRoom) {
		k.sweepSoon()
	}
	return id, sum, err
}

// eraseUnused keeps a tenant from filling the store with archives that it has stopped naming.
func (k *Keeper) eraseUnused(ctx context.Context, namespace string, allowed int64) error {
	for _, id := range k.ledger.oldestUnused(namespace, allowed) {
		if err := k.release(ctx, id); err != nil {
			return err
		}
	}
	k.sweepSoon()
	for deadline := time.Now().Add(eraseTimeout); k.ledger.balance(namespace).unused > allowed; {
		if time.Now().After(deadline) || !lifecycle.Sleep(ctx, ledgerPoll) {
			return ErrErasing
		}
	}
	return nil
}

// diskIsShort is never true of a bucket.
func (k *Keeper) diskIsShort() bool { return k.blobs.dir != "" && datadir.Shortfall(k.blobs.dir) > 0 }

func (k *Keeper) hold(h Holding) {
	abandoned := k.ledger.hold(h)
	if abandoned && k.diskIsShort() {
		k.sweepSoon()
	}
}
