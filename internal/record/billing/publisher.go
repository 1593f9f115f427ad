package billing

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	recordPrefix = "tenant."
	// settleTime is the delay that batches a tenant's object changes and quota refusals into one reconciliation.
	settleTime = 250 * time.Millisecond
)

// clusterView is what the publisher needs to know of the cluster.
type clusterView interface {
	// cached returns a namespace from the cache, or nil.
	cached(name string) *corev1.Namespace
	// current asks the API server. It returns nil for a namespace that is gone.
	current(ctx context.Context, name string) (*corev1.Namespace, error)
	// objects returns the tenant's use of each quota that counts objects.
	objects(t tenant.Tenant) []quotaUse
}

// publisher creates the events about tenants' phases and quotas. It compares each namespace with a stored record of
// the events published so far, so a change of leader neither loses an event nor invents one.
type publisher struct {
	outbox   *outbox
	cluster  clusterView
	queue    *work.Queue[string]
	warnings rate.Sometimes

	// mu guards reports.
	mu sync.Mutex
	// reports wait for their namespace's next reconciliation. They are keyed by namespace, and then by quota.
	reports map[string]map[string]report
}

// report is a quota that was reached by the tenant with the given UID.
type report struct {
	uid types.UID
	quotaUse
}

func newPublisher(o *outbox, w clusterView) *publisher {
	p := &publisher{
		outbox:   o,
		cluster:  w,
		reports:  map[string]map[string]report{},
		warnings: rate.Sometimes{Interval: time.Minute},
	}
	p.queue = work.NewQueue(work.Options{Workers: 4, MaxBackoff: 5 * time.Second, Log: o.log}, p.reconcile)
	return p
}

// run first queues every stored record, because a namespace may have been deleted while there was
// no leader. Then it reconciles until ctx ends.
func (p *publisher) run(ctx context.Context) {
	add := func(message stream.Message) error {
		p.queue.Add(strings.TrimPrefix(message.Subject, recordPrefix))
		return nil
	}
	for p.outbox.state.Each(ctx, recordPrefix+"*", add) != nil {
		if !lifecycle.Sleep(ctx, pollPeriod) {
			break
		}
	}
	p.queue.Run(ctx)
}

// report notes that a tenant has reached a quota, and schedules a reconciliation.
func (p *publisher) report(t tenant.Tenant, q quotaUse) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.reports[t.Name] == nil {
		p.reports[t.Name] = map[string]report{}
		p.queue.AddAfter(t.Name, settleTime)
	}
	p.reports[t.Name][q.Quota] = report{t.UID, q}
}

func (p *publisher) reconcile(ctx context.Context, name string) error {
	p.mu.Lock()
	reports := p.reports[name]
	delete(p.reports, name)
	p.mu.Unlock()
	err := p.update(ctx, name, reports)
	if err != nil && ctx.Err() == nil {
		p.warnings.Do(func() {
			p.outbox.log.Warn("a tenant's events cannot be made; trying again", "namespace", name, "error", err)
		})
		for _, r := range reports {
			p.report(tenant.Tenant{Name: name, UID: r.uid}, r.quotaUse)
		}
	}
	return err
}

// update brings a namespace's record up to date, stores it together with any new events, and then
// moves those events to the outbox.
func (p *publisher) update(ctx context.Context, name string, reports map[string]report) error {
	rec, sequence, err := p.load(ctx, name)
	if err != nil {
		return err
	}
	ns := p.cluster.cached(name)
	now := time.Now().UTC()
	// The cache may be older than what an earlier leader has published, so a change is confirmed with
	// the API server. It is tried on a copy of the record first.
	if trial := rec; trial.syncPhase(name, ns, now) {
		if ns, err = p.cluster.current(ctx, name); err != nil {
			return err
		}
	}
	changed := rec.syncPhase(name, ns, now)
	if wait := rec.phaseWait(now); wait > 0 { // a phase event may be held back; publish the phase as it is by then
		p.queue.AddAfter(name, wait)
	}
	if rec.UID != "" && rec.Phase != tenant.Removed {
		uses := p.cluster.objects(tenant.Of(ns))
		for _, quota := range slices.Sorted(maps.Keys(reports)) {
			if reports[quota].uid == rec.UID {
				uses = append(uses, reports[quota].quotaUse)
			}
		}
		changed = rec.syncQuotas(ns, uses, now) || changed
	}
	if changed {
		if sequence, err = p.outbox.state.Swap(ctx, recordPrefix+name, sequence, stream.PackJSON(rec)); err != nil {
			return err
		}
	}
	return p.flush(ctx, name, rec, sequence)
}

func (p *publisher) load(ctx context.Context, name string) (rec record, sequence uint64, err error) {
	stored, err := p.outbox.state.Last(ctx, recordPrefix+name)
	if err != nil || stored == nil {
		return rec, 0, err
	}
	err = stream.UnpackJSON(stored.Data, &rec)
	return rec, stored.Sequence, err
}

// flush moves a stored record's events to the outbox, and deletes the record if its namespace is gone.
func (p *publisher) flush(ctx context.Context, name string, rec record, sequence uint64) error {
	err := p.outbox.add(ctx, rec.Unsent)
	switch {
	case err != nil || sequence == 0:
	case rec.UID == "":
		err = p.outbox.state.Purge(ctx, recordPrefix+name, sequence+1)
	case len(rec.Unsent) > 0:
		rec.Unsent = nil
		_, err = p.outbox.state.Swap(ctx, recordPrefix+name, sequence, stream.PackJSON(rec))
	}
	return err
}
