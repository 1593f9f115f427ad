package logs

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// The pause between two purges of a tenant's lines is at least a tenth of its retention, clamped to these bounds.
const minPurgePause, maxPurgePause = time.Second, time.Minute

// retention purges the lines of tenants whose plans have a shorter retention than the installation's. Such a
// tenant costs one entry in a work queue, which is due when its oldest lines expire.
type retention struct {
	store *Store
	plans *tenant.Plans
	queue *work.Queue[types.UID]
	// policies maps the UID of each such tenant to its *policy.
	policies sync.Map
}

type policy struct {
	keep time.Duration
	// removed is set for a former tenant, which is forgotten with its last line.
	removed bool
}

// Retention returns the tenant.Part that enforces each plan's log retention. It must be called once, before Run.
func (s *Store) Retention(plans *tenant.Plans) tenant.Part {
	r := &retention{store: s, plans: plans}
	r.queue = work.NewQueue(work.Options{Workers: 2, Log: s.log}, r.purge)
	s.retention = r
	return r
}

func (r *retention) Add(_ context.Context, t tenant.Tenant) error {
	keep := r.plans.Of(t).LogRetention
	if keep == 0 || keep >= r.store.settings.Retention {
		r.policies.Delete(t.UID)
	} else if old, _ := r.policies.Swap(t.UID, &policy{keep: keep}); old == nil || old.(*policy).keep != keep {
		r.queue.Add(t.UID)
	}
	return nil
}

func (r *retention) Remove(_ context.Context, t tenant.Tenant) error {
	if old := r.policyOf(t.UID); old != nil {
		r.policies.Store(t.UID, &policy{keep: old.keep, removed: true})
		r.queue.Add(t.UID)
	}
	return nil
}

// policyOf returns nil for a tenant that has the installation's retention. A nil r returns nil for every tenant.
func (r *retention) policyOf(uid types.UID) *policy {
	if r == nil {
		return nil
	}
	found, _ := r.policies.Load(uid)
	t, _ := found.(*policy)
	return t
}

// stored schedules a purge for a tenant whose new lines have just been stored.
func (r *retention) stored(uid types.UID) {
	if t := r.policyOf(uid); t != nil {
		r.queue.AddAfter(uid, t.keep)
	}
}

func (r *retention) purge(ctx context.Context, uid types.UID) error {
	t := r.policyOf(uid)
	if t == nil {
		return nil
	}
	cutoff := time.Now().Add(-t.keep)
	oldest, err := r.store.stream.PurgeUntil(ctx, tenantFilter(uid), func(m stream.Message) bool {
		return endOf(m).After(cutoff)
	})
	if oldest != nil {
		minPause := min(max(t.keep/10, minPurgePause), maxPurgePause)
		expires := endOf(*oldest).Add(t.keep)
		r.queue.AddAfter(uid, max(time.Until(expires), minPause))
	} else if err == nil && t.removed {
		r.policies.CompareAndDelete(uid, t)
	}
	return r.store.unavailable(ctx, err)
}

// endOf returns the time of a message's last line.
func endOf(m stream.Message) time.Time {
	lines := linesIn(m)
	return lines[len(lines)-1].Time
}
