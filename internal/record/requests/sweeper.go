package requests

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// sweepPeriod is the time between two sweeps.
const sweepPeriod = 5 * time.Minute

// SweeperOptions configure a Sweeper.
type SweeperOptions struct {
	Store *Store
	// Functions lists the functions of every namespace. It must have synced before Run is called.
	Functions interface{ All() []*fissionv1.Function }
	Plans     *tenant.Plans
	// Retention is the installation's for logs, which a plan can shorten.
	Retention time.Duration
	Log       *slog.Logger
}

// Sweeper deletes the entries that are past their retention, all records of functions that are gone, and the largest
// tenants' oldest records when a stream fills. Only the leader runs it. It implements [tenant.Part].
type Sweeper struct {
	opts     SweeperOptions
	warnings rate.Sometimes
	// retentions holds, by UID, the retention of each tenant whose plan shortens it.
	retentions tenant.Table[time.Duration]
}

// NewSweeper returns a sweeper that does nothing until Run is called.
func NewSweeper(opts SweeperOptions) *Sweeper {
	return &Sweeper{opts: opts, warnings: rate.Sometimes{Interval: time.Minute}}
}

// Add notes the retention of a tenant's plan.
func (s *Sweeper) Add(ctx context.Context, t tenant.Tenant) error {
	keep := plan.Cap(s.opts.Retention, s.opts.Plans.Of(t).LogRetention)
	if keep == s.opts.Retention {
		return s.Remove(ctx, t)
	}
	s.retentions.Put(string(t.UID), &keep)
	return nil
}

// Remove gives a former tenant the installation's retention. Its records go when its functions do.
func (s *Sweeper) Remove(_ context.Context, t tenant.Tenant) error {
	s.retentions.Take(string(t.UID))
	return nil
}

// Run works until ctx ends.
func (s *Sweeper) Run(ctx context.Context) {
	failed := func(err error) {
		if err != nil && ctx.Err() == nil {
			s.warnings.Do(func() { s.opts.Log.Warn("the storage of requests is away", "error", err) })
		}
	}
	shareOf := func(subject string) string { return tenantFilter(keyOf(subject).Tenant) }
	store := s.opts.Store
	defer lifecycle.Start(ctx,
		func(ctx context.Context) { store.log.Trim(ctx, shareOf, failed) },
		func(ctx context.Context) { store.metrics.Trim(ctx, shareOf, failed) },
	)()
	// Each sweep works from the list of the one before. So a function that a router has seen is in the cache by then.
	var listed []Key
	for lifecycle.Sleep(ctx, sweepPeriod) {
		failed(s.sweep(ctx, listed))
		var err error
		listed, err = store.keys(ctx)
		failed(err)
	}
}

// sweep deletes the records of those functions that are gone, and the expired entries of the others' tenants.
func (s *Sweeper) sweep(ctx context.Context, keys []Key) error {
	exists := map[types.UID]bool{}
	for _, fn := range s.opts.Functions.All() {
		exists[fn.UID] = true
	}
	swept := map[types.UID]bool{}
	for _, key := range keys {
		var err error
		if !exists[key.Function] {
			err = s.opts.Store.Forget(ctx, key.Tenant, key.Function)
		} else if !swept[key.Tenant] {
			swept[key.Tenant] = true
			err = s.purgeExpired(ctx, key.Tenant)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Sweeper) purgeExpired(ctx context.Context, uid types.UID) error {
	keep := s.opts.Retention
	if own := s.retentions.Get(string(uid)); own != nil {
		keep = *own
	}
	cutoff := time.Now().Add(-keep).UnixNano()
	_, err := s.opts.Store.log.PurgeUntil(ctx, tenantFilter(uid), func(m stream.Message) bool {
		head, _ := parseBatch(m)
		return head.Stored > cutoff
	})
	return err
}

// keys returns the functions that have a record in either stream.
func (s *Store) keys(ctx context.Context) (keys []Key, err error) {
	seen := map[Key]bool{}
	for _, in := range []*stream.Stream{s.log, s.metrics} {
		index, err := in.Index(ctx, ">")
		if err != nil {
			return nil, err
		}
		for _, subject := range index.Subjects {
			if key := keyOf(subject); !seen[key] {
				seen[key] = true
				keys = append(keys, key)
			}
		}
	}
	return keys, nil
}

// keyOf returns the function that a subject of either stream belongs to.
func keyOf(subject string) Key {
	owner, rest, _ := strings.Cut(subject, ".")
	function, _, _ := strings.Cut(rest, ".")
	return Key{types.UID(owner), types.UID(function)}
}
