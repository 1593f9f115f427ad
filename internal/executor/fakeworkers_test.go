package executor

import (
	"context"
	"slices"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// fakeWorkers starts instances that are among those of a fakeBackend, whose lock guards the fields.
type fakeWorkers struct {
	backend *fakeBackend
	// full makes Start decline. onStart, if set, can hold up or fail a start.
	full    bool
	onStart func(context.Context) error
	// starts counts the calls of Start, and uses those of Use that are not released.
	starts, uses int

	found    []Found
	orphanOf types.UID
	stopped  []string
}

// withWorkers gives the cluster workers, and the tenant's plan the setting for them.
func withWorkers(w *world, opts *Options) {
	withRouters(w, opts)
	w.workers = &fakeWorkers{backend: w.backend}
	opts.Workers = w.workers
	w.plans[plan.Team].Instances.Workers = true
}

func (f *fakeWorkers) Start(ctx context.Context, _ tenant.Tenant, _ Template) (Sandboxed, error) {
	f.backend.mu.Lock()
	f.starts++
	full, onStart := f.full, f.onStart
	f.backend.mu.Unlock()
	if onStart != nil {
		if err := onStart(ctx); err != nil {
			return nil, err
		}
	}
	if full {
		return nil, nil
	}
	return f.add(), nil
}

func (f *fakeWorkers) add() fakeSandboxed {
	i := f.backend.add(false).(fakeRemote)
	f.backend.change(func() { i.leaving = make(chan struct{}) })
	return fakeSandboxed{i}
}

func (f *fakeWorkers) Use(runtimes.Language) func() {
	f.backend.change(func() { f.uses++ })
	return func() { f.backend.change(func() { f.uses-- }) }
}

func (f *fakeWorkers) Find(tenant.Tenant) []Found {
	return read(f.backend, &f.found)
}

func (f *fakeWorkers) OrphanMayServe(fn *fissionv1.Function) bool {
	return fn.UID == read(f.backend, &f.orphanOf)
}

func (f *fakeWorkers) StopAll(namespace string) {
	f.backend.change(func() { f.stopped = append(f.stopped, namespace) })
}

// read returns a field that the backend's lock guards.
func read[T any](b *fakeBackend, field *T) T {
	b.mu.Lock()
	defer b.mu.Unlock()
	return *field
}

// fakeSandboxed is a fakeInstance in a worker.
type fakeSandboxed struct{ fakeRemote }

func (i fakeSandboxed) SetIdlePolicy(policy IdlePolicy) {
	i.backend.change(func() { i.policies = append(i.policies, policy) })
}

// CloseIfIdle ends the instance before it answers, as a worker's report can.
func (i fakeSandboxed) CloseIfIdle(idle time.Duration) (closed bool, unused time.Duration) {
	closed, unused = i.fakeRemote.CloseIfIdle(idle)
	if closed {
		i.Stop()
		time.Sleep(time.Millisecond)
	}
	return closed, unused
}

func (i fakeSandboxed) Leaving() <-chan struct{} { return i.leaving }

// drainWorker has every running instance in a worker leave.
func (w *world) drainWorker() {
	for _, i := range slices.DeleteFunc(w.started(), func(i *fakeInstance) bool { return !i.running() }) {
		if i.leaving != nil {
			close(i.leaving)
		}
	}
	synctest.Wait()
}

func (w *world) onWorkerStart(hook func(context.Context) error) {
	w.backend.change(func() { w.workers.onStart = hook })
}

func (w *world) holdWorkerStarts() gate {
	g := make(gate, 100)
	w.onWorkerStart(g.pass)
	return g
}

func (w *world) setWorkersFull(full bool) { w.backend.change(func() { w.workers.full = full }) }
