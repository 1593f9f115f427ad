package executor

import (
	"context"
	"time"

	"github.com/tenon-faas/tenon/internal/tenant/quota"

	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/executor/capacity"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// Finder is a Backend whose instances outlive the executor.
type Finder interface {
	// Find returns what an earlier executor left in a tenant. Those that are not
	// kept during the tenant's first sync are the backend's to clean up.
	Find(t tenant.Tenant) []Found
	// OrphanMayServe reports whether an instance that an earlier executor left, and that
	// has not been adopted, could still take a call of the function. It makes no request.
	OrphanMayServe(fn *fissionv1.Function) bool
	// StopAll kills whatever is left in a tenant, such as orphans that are finishing their calls. It does not wait.
	StopAll(namespace string)
}

// orphanPeriod is how often that is asked while a function's status waits for it.
const orphanPeriod = 250 * time.Millisecond

// orphanMayServe holds up a new revision in the status, and every change's being live, since
// either promises that no new call reaches old code. It is called without the lock.
func (f *function) orphanMayServe() bool {
	finder, ok := f.tenant.opts.Backend.(Finder)
	if !ok {
		return false
	}
	f.mu.Lock()
	fn := f.spec.fn
	f.mu.Unlock()
	return finder.OrphanMayServe(fn)
}

// Found is an instance of an earlier executor.
type Found struct {
	// Template is the digest of its template.
	Template string
	// The next three are blank for a generic instance.
	Function           types.UID
	Revision, Settings string
	// Keep takes it over. It is called once at most.
	Keep func() Shared
}

// adopt takes over the found instances that match, as far as there is room.
func (t *tenantState) adopt(use quota.Use, matches func(Found) bool, kept func(*instance, Found)) {
	var rest []Found
	for _, found := range t.found {
		var room *capacity.Room
		if matches(found) {
			room = t.account.Adopt(use)
		}
		if room != nil {
			kept(t.track(room, found.Keep()), found)
		} else {
			rest = append(rest, found)
		}
	}
	t.found = rest
}

// adopt keeps a pool that was awake so.
func (p *pool) adopt() {
	if len(p.tenant.found) == 0 || p.template.VariablesAtStart { // nothing tells which values those have
		return
	}
	template := p.template.Digest()
	p.tenant.adopt(p.template.Use, func(found Found) bool {
		return found.Function == "" && found.Template == template && len(p.spares) < p.size
	}, func(i *instance, _ Found) {
		s := &spare{pool: p, started: make(chan struct{}), cancel: func() {}, instance: i}
		close(s.started)
		p.spares = append(p.spares, s)
		i.room.Keep(s, nil)
		p.keep(s)
		p.touch(time.Now())
	})
}

// adopt serves from an instance at once, and then looks whether its secrets are still current.
func (f *function) adopt() {
	t, s := f.tenant, f.spec
	t.adopt(s.Template.Use, func(found Found) bool {
		return found.Function == f.uid && found.Revision == s.revision
	}, func(i *instance, found Found) {
		stale, changed := context.WithCancel(context.Background())
		f.admit(stale, f.revision(), i)
		go func() {
			// With a Secret that is missing or cannot be read it goes on, and is told when that comes back.
			if payload, err := newPayload(i.life, t, s, changed); err == nil && payload.Settings() != found.Settings {
				changed()
			}
		}()
	})
}
