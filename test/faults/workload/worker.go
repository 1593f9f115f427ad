package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/faults/history"
)

const (
	// reconcileTimeout is how long a writer waits for Tenon's controllers to act. Then it continues, as a user would
	// while no controller runs.
	reconcileTimeout = 5 * time.Second
	// maxAbandoned keeps a tenant within its quota of functions.
	maxAbandoned = 8
)

// errCutShort is a failure in the middle of a change.
var errCutShort = errors.New("the change was cut short")

// api is how a tenant makes changes: through the console, or through the Kubernetes API.
type api interface {
	via() history.Via
	namespace() string
	// signUp makes the namespace, unless it is there.
	signUp(ctx context.Context) error
	// deploy returns once the change is acknowledged. confirm then reports whether it has gone live.
	deploy(ctx context.Context, d deployment) (confirm func(context.Context) bool, err error)
	remove(ctx context.Context, function string) error
}

type deployment struct {
	history.Stamp
	// archive puts the code in storage, and not inline.
	archive bool
	// exists is set if the writer believes that the function exists.
	exists bool
	// inPlace prefers editing the function's Package to creating another.
	inPlace bool
}

// profile says how a tenant behaves.
type profile struct {
	// pause is the longest time between two changes.
	pause time.Duration
	// lifetime is about how many changes a namespace lasts, or 0 for ever.
	lifetime int
	// called is set if the tenant's functions get calls.
	called bool
	// steady is set if the tenant's functions never change.
	steady bool
	// relabels is set if the tenant label is sometimes removed and put back.
	relabels bool
}

// worker drives one namespace name: it creates the namespace, changes and calls its functions, and may delete and
// recreate it. One goroutine, the writer, makes all the changes.
type worker struct {
	profile
	w    *Workload
	name string
	api  api
	// The writer and the callers have separate random sources, so that neither's pace changes the other's choices.
	writes, calls *rand.Rand
	recreate      atomic.Bool

	// Only the writer uses these fields.
	tenantIndex  int             // the current tenant's index in History.Tenants
	incarnations int             // how often the namespace has been created
	version      int             // the last version that was deployed
	abandoned    int             // how many half-changed functions the tenant has left behind
	exists       map[string]bool // has an entry for each function that the tenant has touched
	failing      bool            // whether the last change failed

	// signedUp is write-locked while the namespace may not exist. Each call through the console holds a read lock,
	// because such a call would recreate the namespace without the writer knowing.
	signedUp sync.RWMutex

	// mu guards tenant and functions. Only the writer changes them, so it reads them without the lock. Lock order: mu,
	// then the Recorder's lock.
	mu        sync.Mutex
	tenant    history.Tenant
	functions []string
}

func newWorker(w *Workload, name string, api api, profile profile, seed uint64) *worker {
	number := uint64(len(w.workers))
	wk := &worker{
		profile: profile, w: w, name: name, api: api, functions: []string{"a", "b"},
		writes: rand.New(rand.NewPCG(seed, 2*number)), calls: rand.New(rand.NewPCG(seed, 2*number+1)),
	}
	if profile.steady {
		wk.functions = []string{warmFunction}
	}
	wk.signedUp.Lock()
	return wk
}

// deploySteady creates the namespace, and deploys functions that never change afterwards.
func (wk *worker) deploySteady(ctx context.Context, functions ...string) {
	wk.createNamespace(ctx)
	for _, name := range functions {
		retryUntilDone(ctx, func() error { return wk.deploy(ctx, name, false, false) })
	}
}

// write is the writer. It makes changes until running ends.
func (wk *worker) write(ctx, running context.Context) {
	for running.Err() == nil && wk.createNamespace(ctx) {
		last := wk.lifetime/2 + wk.writes.IntN(wk.lifetime+1)
		for n := 0; wk.lifetime == 0 || n < last && !wk.recreate.Swap(false); n++ {
			wk.makeChange(ctx)
			if !lifecycle.Sleep(running, time.Duration(wk.writes.Int64N(int64(wk.pause)))) {
				return
			}
		}
		wk.deleteNamespace(ctx)
	}
}

// makeChange makes one random change. It always draws the same amount of random numbers, so that the outcome of earlier
// changes does not alter later choices.
func (wk *worker) makeChange(ctx context.Context) {
	at := wk.writes.IntN(len(wk.functions))
	what := wk.writes.IntN(12)
	archive := wk.writes.IntN(2) == 0
	inPlace := wk.writes.IntN(2) == 0
	name := wk.functions[at]
	if wk.tenant.Active == 0 {
		_ = wk.checkPhase(ctx, tenant.Active)
	}
	if r, err := wk.read(ctx, name); err == nil {
		wk.exists[name] = r.Version != 0
	}
	var err error
	switch {
	case what == 0 && wk.relabels:
		wk.relabel(ctx)
	case what < 3 && wk.exists[name]:
		err = wk.remove(ctx, name)
	default:
		err = wk.deploy(ctx, name, archive, inPlace)
	}
	// The tenant abandons the first function that an outage leaves half changed, and goes on under another name.
	// Otherwise its next change would do the cleanup that Tenon must do.
	first := !wk.failing
	wk.failing = err != nil
	if first && errors.Is(err, errCutShort) && wk.abandoned < maxAbandoned {
		wk.mu.Lock()
		defer wk.mu.Unlock()
		wk.abandoned++
		wk.functions[at] = fmt.Sprint(name[:1], wk.abandoned)
	}
}

func (wk *worker) function(name string) history.Function {
	return history.Function{Tenant: wk.tenant.ID, Name: name}
}

func (wk *worker) deploy(ctx context.Context, name string, archive, inPlace bool) error {
	wk.version++
	c := history.Change{
		Stamp:   history.Stamp{Function: wk.function(name), Version: wk.version},
		Via:     wk.api.via(),
		Archive: archive,
	}
	began := wk.w.Now()
	confirm, err := wk.api.deploy(ctx, deployment{c.Stamp, archive, wk.exists[name], inPlace})
	c.Span = wk.w.Since(began)
	c.Acknowledged = err == nil
	if c.Acknowledged && confirm(ctx) {
		c.Live = wk.w.Now()
	}
	wk.exists[name] = wk.exists[name] || c.Acknowledged
	wk.w.Write(func(h *history.History) { h.Changes = append(h.Changes, c) })
	return err
}

// remove deletes a function. It retries until the deletion is acknowledged, and returns the errors of the failed tries.
func (wk *worker) remove(ctx context.Context, name string) (failures error) {
	began := wk.w.Now()
	done := retryUntilDone(ctx, func() error {
		err := wk.api.remove(ctx, name)
		failures = errors.Join(failures, err)
		return err
	})
	c := history.Change{
		Span:         wk.w.Since(began),
		Stamp:        history.Stamp{Function: wk.function(name)},
		Via:          wk.api.via(),
		Acknowledged: done,
	}
	wk.w.Write(func(h *history.History) { h.Changes = append(h.Changes, c) })
	wk.exists[name] = false
	return failures
}

// createNamespace creates the next incarnation of the namespace. It returns false if ctx ends first.
func (wk *worker) createNamespace(ctx context.Context) bool {
	wk.incarnations++
	t := history.Tenant{ID: fmt.Sprint(wk.name, "#", wk.incarnations), Namespace: wk.api.namespace(), Asked: wk.w.Now()}
	made := retryUntilDone(ctx, func() error {
		_ = wk.api.signUp(ctx) // only the namespace shows whether that has worked
		ns, err := wk.getNamespace(ctx)
		t.UID = string(ns.UID)
		return err
	})
	if !made {
		return false
	}
	wk.w.Write(func(h *history.History) {
		wk.tenantIndex = len(h.Tenants)
		h.Tenants = append(h.Tenants, t)
	})
	wk.updateTenant(func(own *history.Tenant) { *own = t })
	wk.exists, wk.abandoned = map[string]bool{}, 0
	wk.await(ctx, tenant.Active)
	wk.signedUp.Unlock()
	return true
}

// deleteNamespace deletes the namespace, and returns once it is gone.
func (wk *worker) deleteNamespace(ctx context.Context) {
	wk.signedUp.Lock()
	for name := range wk.exists {
		_, _ = wk.read(ctx, name)
	}
	wk.updateTenant(func(t *history.Tenant) { t.Deleted = wk.w.Now() })
	retryUntilDone(ctx, func() error {
		return wk.w.request(ctx, kubeTimeout, "delete the namespace of "+wk.tenant.ID, func(ctx context.Context) error {
			return client.IgnoreNotFound(wk.w.target.Kube.Delete(ctx, wk.namespace()))
		})
	})
	retryUntilDone(ctx, func() error {
		if _, err := wk.getNamespace(ctx); !apierrors.IsNotFound(err) {
			return errors.New("it is still there")
		}
		return nil
	})
}

// relabel takes the tenant's label off, and puts it back.
func (wk *worker) relabel(ctx context.Context) {
	retryUntilDone(ctx, func() error { return wk.label(ctx, "null") })
	wk.await(ctx, tenant.Removed)
	retryUntilDone(ctx, func() error { return wk.label(ctx, `"true"`) })
}

// label sets the tenant label to a value in JSON. null removes the label.
func (wk *worker) label(ctx context.Context, value string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:%s}}}`, tenant.Label, value)
	what := fmt.Sprintf("label %s %s", wk.tenant.ID, value)
	return wk.w.request(ctx, kubeTimeout, what, func(ctx context.Context) error {
		err := wk.w.target.Kube.Patch(ctx, wk.namespace(), client.RawPatch(types.MergePatchType, patch))
		return client.IgnoreNotFound(err)
	})
}

func (wk *worker) await(ctx context.Context, phase tenant.Phase) {
	ctx, cancel := context.WithTimeout(ctx, reconcileTimeout)
	defer cancel()
	retryUntilDone(ctx, func() error { return wk.checkPhase(ctx, phase) })
}

// checkPhase returns nil if the namespace is in the phase. It also records when the tenant is first seen active.
func (wk *worker) checkPhase(ctx context.Context, phase tenant.Phase) error {
	ns, err := wk.getNamespace(ctx)
	if err != nil || tenant.PhaseOf(ns) != phase {
		return errors.Join(err, fmt.Errorf("%s is %q, and not %s", wk.tenant.ID, tenant.PhaseOf(ns), phase))
	}
	if phase == tenant.Active && wk.tenant.Active == 0 {
		wk.updateTenant(func(t *history.Tenant) { t.Active = wk.w.Now() })
	}
	return nil
}

// updateTenant changes the current tenant, both here and in the history.
func (wk *worker) updateTenant(change func(*history.Tenant)) {
	wk.mu.Lock()
	defer wk.mu.Unlock()
	change(&wk.tenant)
	wk.w.Write(func(h *history.History) { h.Tenants[wk.tenantIndex] = wk.tenant })
}

// current returns the tenant's ID, or "" before the first, and the functions in use.
func (wk *worker) current() (id string, functions []string) {
	wk.mu.Lock()
	defer wk.mu.Unlock()
	return wk.tenant.ID, slices.Clone(wk.functions)
}

func (wk *worker) namespace() *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: wk.api.namespace()}}
}

func (wk *worker) getNamespace(ctx context.Context) (*corev1.Namespace, error) {
	ctx, cancel := context.WithTimeout(ctx, kubeTimeout)
	defer cancel()
	ns := wk.namespace()
	return ns, wk.w.target.Kube.Get(ctx, client.ObjectKeyFromObject(ns), ns)
}
