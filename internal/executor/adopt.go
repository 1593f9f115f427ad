package executor

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/executor/capacity"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

// Finder is a Backend, or the Workers, whose instances outlive the executor. An orphan is an instance that an earlier
// executor left running, and that this one has not adopted.
type Finder interface {
	// Find returns a tenant's orphans. The backend must clean up those that the tenant's first sync does not adopt.
	Find(t tenant.Tenant) []Found
	// OrphanMayServe reports whether an orphan could still take a call of the function. It makes no request.
	OrphanMayServe(fn *fissionv1.Function) bool
	// StopAll kills whatever is left in a tenant, such as orphans that are finishing their calls. It does not wait.
	StopAll(namespace string)
}

// Found is an orphan that may be adopted.
type Found struct {
	// Template is the digest of the instance's template.
	Template string
	// Function, Revision and Settings are blank for a generic instance. Settings is [Payload.Settings].
	Function           types.UID
	Revision, Settings string
	// Sandbox is set for an instance in a worker.
	Sandbox Sandbox
	// Adopt takes the instance over from the earlier executor. It is called at most once.
	Adopt func() Remote
}

// findersOf returns those of the backend and the workers whose instances outlive the executor.
func findersOf(opts Options) (finders []Finder) {
	if opts.Workers != nil {
		finders = append(finders, opts.Workers)
	}
	if finder, ok := opts.Backend.(Finder); ok {
		finders = append(finders, finder)
	}
	return finders
}

// orphanMayServe reports whether a call could still reach an orphan of the function. Until that is false, the status
// names no new revision and no change counts as live, because both promise that no new call reaches old code.
func (f *function) orphanMayServe() bool {
	f.mu.Lock()
	fn := f.spec.fn
	f.mu.Unlock()
	return slices.ContainsFunc(f.tenant.finders, func(finder Finder) bool { return finder.OrphanMayServe(fn) })
}

// adoptLocked adopts the orphans that match, as far as the machine has slots, and passes each to adopted.
func (t *tenantState) adoptLocked(use quota.Use, matches func(Found) bool, adopted func(*instance, Found)) {
	var rest []Found
	for _, found := range t.found {
		var reservation *capacity.Reservation
		if matches(found) {
			reservation = t.account.Adopt(use)
		}
		if reservation != nil {
			adopted(t.track(reservation, found.Adopt()), found)
		} else {
			rest = append(rest, found)
		}
	}
	t.found = rest
}

// adoptLocked makes spares of the generic orphans that have the pool's template. That counts as a use, so a pool that
// was full stays full. The caller also holds the tenant's syncMu.
func (p *pool) adoptLocked() {
	// An orphan that read variables at its start is not adopted, because nothing says which values it read.
	if len(p.tenant.found) == 0 || p.template.VariablesAtStart {
		return
	}
	template := p.template.Digest()
	matches := func(found Found) bool {
		return found.Function == "" && found.Template == template && found.Sandbox == Sandbox{} &&
			len(p.spares) < p.size
	}
	p.tenant.adoptLocked(p.template.Use, matches, func(i *instance, _ Found) {
		s := &spare{pool: p, started: make(chan struct{}), cancel: func() {}, instance: i}
		close(s.started)
		p.spares = append(p.spares, s)
		i.reservation.SetHolder(s, nil)
		s.markReadyLocked()
		p.markUsed(time.Now())
	})
}

// adoptLocked puts the orphans of the function's revision into service at once, and then checks in the background
// whether their secrets are still current. The caller also holds the tenant's syncMu.
func (f *function) adoptLocked() {
	t, s := f.tenant, f.spec
	matches := func(found Found) bool {
		// A pod can run whatever a worker can.
		fits := found.Sandbox == Sandbox{} || found.Sandbox == s.Template.Sandbox
		return found.Function == f.uid && found.Revision == s.revision && fits
	}
	t.adoptLocked(s.Template.Use, matches, func(i *instance, found Found) {
		stale, markStale := context.WithCancel(context.Background())
		f.admitLocked(stale, f.ensureRevisionLocked(), i)
		go func() {
			// If a Secret is missing or unreadable, the instance serves on, and the watch reports the Secret's return.
			payload, err := newPayload(i.life, t, s, markStale)
			if err == nil && payload.Settings() != found.Settings {
				markStale()
			}
		}()
	})
}
