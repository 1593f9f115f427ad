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

// A tenant's lines are purged every tenth of their retention at most, within these bounds.
const minPurgePause, maxPurgePause = time.Second, time.Minute

// retention purges the lines of tenants whose plans keep them for less than the installation does.
// A tenant that has such lines is an entry in one queue, due when its oldest are.
type retention struct {
	store *Store
	plans *tenant.Plans
	queue *work.Queue[types.UID]
	// terms holds a *term for each such tenant.
	terms sync.Map
}

type term struct {
	keep time.Duration
	// removed is set for a former tenant, which is forgotten with its last line.
	removed bool
}

// Retention returns the part that holds each tenant to its plan's. It is called once, before Run.
func (s *Store) Retention(plans *tenant.Plans) tenant.Part {
	r := &retention{store: s, plans: plans}
	r.queue = work.NewQueue(work.Options{Workers: 2, Log: s.log}, r.purge)
	s.retention = r
	return r
}

func (r *retention) Add(_ context.Context, t tenant.Tenant) error {
	keep := r.plans.Of(t).LogRetention
	if keep == 0 || keep >= r.store.settings.Retention {
		r.terms.Delete(t.UID)
	} else if old, _ := r.terms.Swap(t.UID, &term{keep: keep}); old == nil || old.(*term).keep != keep {
		r.queue.Add(t.UID)
	}
	return nil
}

func (r *retention) Remove(_ context.Context, t tenant.Tenant) error {
	if old := r.termOf(t.UID); old != nil {
		r.terms.Store(t.UID, &term{keep: old.keep, removed: true})
		r.queue.Add(t.UID)
	}
	return nil
}

// termOf returns nil for a tenant that has the installation's retention, as all do where r is nil.
func (r *retention) termOf(uid types.UID) *term {
	if r == nil {
		return nil
	}
	found, _ := r.terms.Load(uid)
	t, _ := found.(*term)
	return t
}

// stored is told of each tenant that has new lines.
func (r *retention) stored(uid types.UID) {
	if t := r.termOf(uid); t != nil {
		r.queue.AddAfter(uid, t.keep)
	}
}

func (r *retention) purge(ctx context.Context, uid types.UID) error {
	t := r.termOf(uid)
	if t == nil {
		return nil
	}
	oldest, err := r.store.purgeBefore(ctx, uid, time.Now().Add(-t.keep))
	if oldest != nil {
		r.queue.AddAfter(uid, max(time.Until(endOf(*oldest).Add(t.keep)), min(max(t.keep/10, minPurgePause), maxPurgePause)))
	} else if err == nil && t.removed {
		r.terms.CompareAndDelete(uid, t)
	}
	return r.store.unavailable(ctx, err)
}

// purgeBefore returns the oldest message that it leaves the tenant, or nil.
func (s *Store) purgeBefore(ctx context.Context, uid types.UID, cutoff time.Time) (*stream.Message, error) {
	filter := tenantFilter(uid)
	last, err := s.stream.Last(ctx, filter)
	if last == nil {
		return nil, err
	}
	kept, err := s.stream.Search(ctx, filter, last.Sequence, func(m stream.Message) bool { return endOf(m).After(cutoff) })
	if err == nil && kept > 1 {
		err = s.stream.Purge(ctx, filter, kept)
	}
	if err != nil {
		return nil, err
	}
	return s.stream.Next(ctx, filter, kept)
}

// endOf returns the time of a message's last line.
func endOf(m stream.Message) time.Time {
	lines := linesIn(m)
	return lines[len(lines)-1].Time
}
