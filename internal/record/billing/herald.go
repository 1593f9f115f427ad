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
	// settleTime gathers a tenant's changes of objects, and its refusals, into one look.
	settleTime = 250 * time.Millisecond
)

// world is what a herald knows of the cluster.
type world interface {
	cached(name string) *corev1.Namespace
	// current asks the API server. It returns nil for a namespace that is gone.
	current(ctx context.Context, name string) (*corev1.Namespace, error)
	objects(t tenant.Tenant) []reading
}

// herald makes the events of tenants, by comparing each namespace with the stored record of what has been told.
type herald struct {
	outbox   *outbox
	world    world
	queue    *work.Queue[string]
	warnings rate.Sometimes

	mu sync.Mutex
	// reports wait for the next look at their namespace, by its name and the quota's.
	reports map[string]map[string]report
}

type report struct {
	uid types.UID
	reading
}

func newHerald(o *outbox, w world) *herald {
	h := &herald{outbox: o, world: w, reports: map[string]map[string]report{}, warnings: rate.Sometimes{Interval: time.Minute}}
	h.queue = work.NewQueue(work.Options{Workers: 4, MaxBackoff: 5 * time.Second, Log: o.log}, h.reconcile)
	return h
}

// run looks at every record once, since a namespace may have gone while nobody watched.
func (h *herald) run(ctx context.Context) {
	add := func(message stream.Message) error {
		h.queue.Add(strings.TrimPrefix(message.Subject, recordPrefix))
		return nil
	}
	for h.outbox.state.Each(ctx, recordPrefix+"*", add) != nil {
		if !lifecycle.Sleep(ctx, pollPeriod) {
			break
		}
	}
	h.queue.Run(ctx)
}

func (h *herald) report(t tenant.Tenant, q reading) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.reports[t.Name] == nil {
		h.reports[t.Name] = map[string]report{}
		h.queue.AddAfter(t.Name, settleTime)
	}
	h.reports[t.Name][q.Quota] = report{t.UID, q}
}

func (h *herald) reconcile(ctx context.Context, name string) error {
	h.mu.Lock()
	reports := h.reports[name]
	delete(h.reports, name)
	h.mu.Unlock()
	err := h.update(ctx, name, reports)
	if err != nil && ctx.Err() == nil {
		h.warnings.Do(func() {
			h.outbox.log.Warn("a tenant's events cannot be made; trying again", "namespace", name, "error", err)
		})
		for _, r := range reports {
			h.report(tenant.Tenant{Name: name, UID: r.uid}, r.reading)
		}
	}
	return err
}

func (h *herald) update(ctx context.Context, name string, reports map[string]report) error {
	rec, sequence, err := h.load(ctx, name)
	if err != nil {
		return err
	}
	ns, now := h.world.cached(name), time.Now().UTC()
	if trial := rec; trial.follow(name, ns, now) { // a cache can be behind what an earlier leader has told
		if ns, err = h.world.current(ctx, name); err != nil {
			return err
		}
	}
	changed := rec.follow(name, ns, now)
	if wait := rec.phaseWait(now); wait > 0 { // to tell of the phase that the tenant has by then
		h.queue.AddAfter(name, wait)
	}
	if rec.UID != "" && rec.Phase != tenant.Removed {
		readings := h.world.objects(tenant.Of(ns))
		for _, quota := range slices.Sorted(maps.Keys(reports)) {
			if reports[quota].uid == rec.UID {
				readings = append(readings, reports[quota].reading)
			}
		}
		changed = rec.weigh(ns, readings, now) || changed
	}
	if changed {
		if sequence, err = h.outbox.state.Swap(ctx, recordPrefix+name, sequence, stream.PackJSON(rec)); err != nil {
			return err
		}
	}
	return h.release(ctx, name, rec, sequence)
}

func (h *herald) load(ctx context.Context, name string) (rec record, sequence uint64, err error) {
	stored, err := h.outbox.state.Last(ctx, recordPrefix+name)
	if err != nil || stored == nil {
		return rec, 0, err
	}
	err = stream.UnpackJSON(stored.Data, &rec)
	return rec, stored.Sequence, err
}

// release moves a stored record's events to the outbox, and deletes the record of a namespace that is gone.
func (h *herald) release(ctx context.Context, name string, rec record, sequence uint64) error {
	err := h.outbox.add(ctx, rec.Unsent)
	switch {
	case err != nil || sequence == 0:
	case rec.UID == "":
		err = h.outbox.state.Purge(ctx, recordPrefix+name, sequence+1)
	case len(rec.Unsent) > 0:
		rec.Unsent = nil
		_, err = h.outbox.state.Swap(ctx, recordPrefix+name, sequence, stream.PackJSON(rec))
	}
	return err
}
