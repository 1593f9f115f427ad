package worker

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// An orphan's calls get the function's timeout to finish, within these bounds.
const (
	minOrphanDrain = fissionv1.UsualGracePeriod * time.Second
	maxOrphanDrain = time.Hour
)

// Survey returns when each worker that was running has listed its instances, or has had askTimeout to do so. Run must
// have been started.
func (f *Fleet) Survey(ctx context.Context) {
	if lifecycle.Await(ctx, f.listed) != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	_ = lifecycle.Until(ctx, func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		return !f.unsurveyedLocked()
	})
}

func (f *Fleet) unsurveyedLocked() bool {
	for _, w := range f.workers {
		if w.unsurveyed {
			return true
		}
	}
	return false
}

// addOrphanLocked adds an instance that this leader does not know. One without a valid record of a load has never been
// published to the routers, and is killed.
func (w *worker) addOrphanLocked(state wire.Instance) {
	i := w.addLocked(state.ID, w.verify(state.ID, state.Record))
	i.orphan = true
	i.loaded = i.record.Function != ""
	i.applyLocked(state)
	switch {
	case !i.loaded:
		i.retiring = true
		i.stopLocked(false)
	case w.fleet.tookOver:
		i.retireLocked()
	}
}

// Find implements [executor.Finder].
func (f *Fleet) Find(t tenant.Tenant) []executor.Found {
	evicted := f.opts.Tenants.NeedsPods(t)
	f.mu.Lock()
	defer f.mu.Unlock()
	var found []executor.Found
	for i := range f.byTenant[t.Name] {
		r := i.record
		if i.orphan && !i.retiring && i.life.Err() == nil && r.TenantUID == t.UID {
			if evicted {
				i.leaveLocked()
			}
			found = append(found, executor.Found{
				Template: r.Template, Function: r.Function, Revision: r.Revision, Settings: r.Settings,
				Sandbox: r.Sandbox, Adopt: i.adopt,
			})
		}
	}
	return found
}

func (i *instance) adopt() executor.Remote {
	f := i.worker.fleet
	f.mu.Lock()
	defer f.mu.Unlock()
	i.orphan = false
	f.adopted++
	return i
}

// OrphanMayServe implements [executor.Finder]. A worker that has not answered may run any function, but counts only for
// a while, so that a lost node does not hold up every tenant for good.
func (f *Fleet) OrphanMayServe(fn *fissionv1.Function) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	isNew := fn.CreationTimestamp.After(f.listedAt) // no earlier leader has known it
	if !isNew && time.Since(f.listedAt) < askTimeout+unreachableTimeout && f.unsurveyedLocked() {
		return true
	}
	for i := range f.byTenant[fn.Namespace] {
		if i.orphan && !i.closed && i.record.Function == fn.UID {
			return true
		}
	}
	return false
}

// RetireOrphans retires the instances that nobody has adopted, and returns how many were adopted and how many were not.
// Call it once every tenant has been reconciled.
func (f *Fleet) RetireOrphans() (adopted, orphans int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.tookOver = true
	for _, w := range f.workers {
		for _, i := range w.instances {
			if i.orphan && !i.retiring {
				i.retireLocked()
				orphans++
			}
		}
	}
	return f.adopted, orphans
}

// retireLocked closes an orphan in the background, and stops it when its calls are over.
func (i *instance) retireLocked() {
	i.retiring = true
	limit := min(max(i.record.CallTimeout, minOrphanDrain), maxOrphanDrain)
	go func() {
		if !i.Close() {
			return
		}
		ctx, cancel := context.WithTimeout(context.Background(), limit)
		defer cancel()
		_ = i.Drain(ctx)
		i.Terminate()
		i.Stop()
	}()
}

// StopAll implements [executor.Finder].
func (f *Fleet) StopAll(namespace string) { f.stopAll(namespace) }

func (f *Fleet) stopAll(namespace string) []*instance {
	f.mu.Lock()
	defer f.mu.Unlock()
	instances := slices.Collect(maps.Keys(f.byTenant[namespace]))
	for _, i := range instances {
		i.stopLocked(false)
	}
	return instances
}

// Vacate kills all of a tenant's instances, and returns when they are gone.
func (f *Fleet) Vacate(ctx context.Context, namespace string) error {
	for _, i := range f.stopAll(namespace) {
		if lifecycle.Await(ctx, i.exists.Done()) != nil || f.life.Err() != nil {
			return fmt.Errorf("the worker %s still has an instance; if its node is lost, delete it with --force",
				i.worker.name)
		}
	}
	return nil
}
