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
	// These are only for the console. rollback goes back to a version that was acknowledged, broken sends code with a
	// syntax error, and unchecked publishes the code without loading it.
	rollback, broken, unchecked bool
}

// profile says how a tenant behaves.
type profile struct {
	// pause is the longest time between two changes.
	pause time.Duration
	// lifetime is about how many changes a namespace lasts, or 0 for ever.
	lifetime int
	// called is set if the tenant's functions get calls.
	called bool
	// checks is set if the console loads the tenant's code before it publishes that. Such a deploy waits out a fault.
	checks bool
	// steady is set if the tenant's functions never change.
	steady bool
	// relabels is set if the tenant label is sometimes removed and put back.
	relabels bool
}

// driver runs one namespace name: it creates the namespace, changes and calls its functions, and may delete and
// recreate it. One goroutine, the writer, makes all the changes.
type driver struct {
	profile
	w    *Workload
	name string
	api  api
	// The writer and the callers have separate random sources, so that neither's pace changes the other's choices.
	writes, calls *rand.Rand
	recreate      atomic.Bool

	// Only the writer uses these fields.
	tenantIndex  int              // the current tenant's index in History.Tenants
	incarnations int              // how often the namespace has been created
	version      int              // the last version that was deployed
	abandoned    int              // how many half-changed functions the tenant has left behind
	exists       map[string]bool  // has an entry for each function that the tenant has touched
	acknowledged map[string][]int // each function's acknowledged versions since it was last deleted
	failing      bool             // whether the last change failed

	// signedUp is write-locked while the namespace may not exist. Each call through the console holds a read lock,
	// because such a call would recreate the namespace without the writer knowing.
	signedUp sync.RWMutex

	// mu guards tenant and functions. Only the writer changes them, so it reads them without the lock. Lock order: mu,
	// then the Recorder's lock.
	mu        sync.Mutex
	tenant    history.Tenant
	functions []string
}

func newDriver(w *Workload, name string, api api, profile profile, seed uint64) *driver {
	number := uint64(len(w.drivers))
	dr := &driver{
		profile: profile, w: w, name: name, api: api, functions: []string{"a", "b"},
		writes: rand.New(rand.NewPCG(seed, 2*number)), calls: rand.New(rand.NewPCG(seed, 2*number+1)),
	}
	if profile.steady {
		dr.functions = []string{warmFunction}
	}
	dr.signedUp.Lock()
	return dr
}

// deploySteady creates the namespace, and deploys functions that never change afterwards.
func (dr *driver) deploySteady(ctx context.Context, functions ...string) {
	dr.createNamespace(ctx)
	for _, name := range functions {
		retryUntilDone(ctx, func() error { return dr.deploy(ctx, dr.next(name)) })
	}
}

// write is the writer. It makes changes until running ends.
func (dr *driver) write(ctx, running context.Context) {
	for running.Err() == nil && dr.createNamespace(ctx) {
		last := dr.lifetime/2 + dr.writes.IntN(dr.lifetime+1)
		for n := 0; dr.lifetime == 0 || n < last && !dr.recreate.Swap(false); n++ {
			dr.makeChange(ctx)
			if !lifecycle.Sleep(running, time.Duration(dr.writes.Int64N(int64(dr.pause)))) {
				return
			}
		}
		dr.deleteNamespace(ctx)
	}
}

// makeChange makes one random change. It always draws the same amount of random numbers, so that the outcome of earlier
// changes does not alter later choices.
func (dr *driver) makeChange(ctx context.Context) {
	at := dr.writes.IntN(len(dr.functions))
	what := dr.writes.IntN(12)
	archive := dr.writes.IntN(2) == 0
	inPlace := dr.writes.IntN(2) == 0
	name := dr.functions[at]
	if dr.tenant.Active == 0 {
		_ = dr.checkPhase(ctx, tenant.Active)
	}
	if r, err := dr.read(ctx, name); err == nil {
		dr.exists[name] = r.Version != 0
	}
	var err error
	earlier := dr.acknowledged[name]
	hasVersions := dr.api.via() == history.Console && dr.exists[name] && len(earlier) > 0
	d := dr.next(name)
	switch {
	case what == 0 && dr.relabels:
		dr.relabel(ctx)
	case what < 3 && dr.exists[name]:
		err = dr.remove(ctx, name)
	case what < 5 && hasVersions && len(earlier) > 1:
		d.Version, d.rollback = earlier[len(earlier)-2], true
		err = dr.deploy(ctx, d)
	default:
		d.archive, d.inPlace = archive, inPlace
		d.broken = what == 5 && hasVersions && !d.unchecked
		err = dr.deploy(ctx, d)
	}
	// The tenant abandons the first function that an outage leaves half changed, and goes on under another name.
	// Otherwise its next change would do the cleanup that Tenon must do.
	first := !dr.failing
	dr.failing = err != nil && !d.broken
	if first && errors.Is(err, errCutShort) && dr.abandoned < maxAbandoned {
		dr.mu.Lock()
		defer dr.mu.Unlock()
		dr.abandoned++
		dr.functions[at] = fmt.Sprint(name[:1], dr.abandoned)
	}
}

func (dr *driver) function(name string) history.Function {
	return history.Function{Tenant: dr.tenant.ID, Name: name}
}

// next returns the deployment of a new version of a function.
func (dr *driver) next(name string) deployment {
	dr.version++
	stamp := history.Stamp{Function: dr.function(name), Version: dr.version}
	return deployment{Stamp: stamp, exists: dr.exists[name], unchecked: !dr.checks}
}

func (dr *driver) deploy(ctx context.Context, d deployment) error {
	c := history.Change{Stamp: d.Stamp, Via: dr.api.via(), Archive: d.archive, Rollback: d.rollback, Broken: d.broken}
	// The change is recorded as it begins, since its code can answer calls before the deploy returns.
	c.Began = dr.w.Now()
	var at int
	dr.w.Write(func(h *history.History) {
		at = len(h.Changes)
		h.Changes = append(h.Changes, c)
	})
	confirm, err := dr.api.deploy(ctx, d)
	c.Ended = dr.w.Now()
	c.Acknowledged = err == nil
	if c.Acknowledged && confirm(ctx) {
		c.Live = dr.w.Now()
	}
	dr.exists[d.Name] = dr.exists[d.Name] || c.Acknowledged // an entry for a failed deploy too, so that it is read back
	if c.Acknowledged {
		dr.acknowledged[d.Name] = append(dr.acknowledged[d.Name], d.Version)
	}
	dr.w.Write(func(h *history.History) { h.Changes[at] = c })
	return err
}

// remove deletes a function. It retries until the deletion is acknowledged, and returns the errors of the failed tries.
func (dr *driver) remove(ctx context.Context, name string) (failures error) {
	began := dr.w.Now()
	done := retryUntilDone(ctx, func() error {
		err := dr.api.remove(ctx, name)
		failures = errors.Join(failures, err)
		return err
	})
	c := history.Change{
		Span:         dr.w.Since(began),
		Stamp:        history.Stamp{Function: dr.function(name)},
		Via:          dr.api.via(),
		Acknowledged: done,
	}
	dr.w.Write(func(h *history.History) { h.Changes = append(h.Changes, c) })
	dr.exists[name] = false
	delete(dr.acknowledged, name)
	return failures
}

// createNamespace creates the next incarnation of the namespace. It returns false if ctx ends first.
func (dr *driver) createNamespace(ctx context.Context) bool {
	dr.incarnations++
	t := history.Tenant{ID: fmt.Sprint(dr.name, "#", dr.incarnations), Namespace: dr.api.namespace(), Asked: dr.w.Now()}
	made := retryUntilDone(ctx, func() error {
		_ = dr.api.signUp(ctx) // only the namespace shows whether that has worked
		ns, err := dr.getNamespace(ctx)
		t.UID = string(ns.UID)
		return err
	})
	if !made {
		return false
	}
	dr.w.Write(func(h *history.History) {
		dr.tenantIndex = len(h.Tenants)
		h.Tenants = append(h.Tenants, t)
	})
	dr.updateTenant(func(own *history.Tenant) { *own = t })
	dr.exists, dr.abandoned = map[string]bool{}, 0
	dr.acknowledged = map[string][]int{}
	dr.await(ctx, tenant.Active)
	dr.signedUp.Unlock()
	return true
}

// deleteNamespace deletes the namespace, and returns once it is gone.
func (dr *driver) deleteNamespace(ctx context.Context) {
	dr.signedUp.Lock()
	for name := range dr.exists {
		_, _ = dr.read(ctx, name)
	}
	dr.updateTenant(func(t *history.Tenant) { t.Deleted = dr.w.Now() })
	retryUntilDone(ctx, func() error {
		return dr.w.request(ctx, kubeTimeout, "delete the namespace of "+dr.tenant.ID, func(ctx context.Context) error {
			return client.IgnoreNotFound(dr.w.target.Kube.Delete(ctx, dr.namespace()))
		})
	})
	retryUntilDone(ctx, func() error {
		if _, err := dr.getNamespace(ctx); !apierrors.IsNotFound(err) {
			return errors.New("it is still there")
		}
		return nil
	})
}

// relabel takes the tenant's label off, and puts it back.
func (dr *driver) relabel(ctx context.Context) {
	retryUntilDone(ctx, func() error { return dr.label(ctx, "null") })
	dr.await(ctx, tenant.Removed)
	retryUntilDone(ctx, func() error { return dr.label(ctx, `"true"`) })
}

// label sets the tenant label to a value in JSON. null removes the label.
func (dr *driver) label(ctx context.Context, value string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:%s}}}`, tenant.Label, value)
	what := fmt.Sprintf("label %s %s", dr.tenant.ID, value)
	return dr.w.request(ctx, kubeTimeout, what, func(ctx context.Context) error {
		err := dr.w.target.Kube.Patch(ctx, dr.namespace(), client.RawPatch(types.MergePatchType, patch))
		return client.IgnoreNotFound(err)
	})
}

func (dr *driver) await(ctx context.Context, phase tenant.Phase) {
	ctx, cancel := context.WithTimeout(ctx, reconcileTimeout)
	defer cancel()
	retryUntilDone(ctx, func() error { return dr.checkPhase(ctx, phase) })
}

// checkPhase returns nil if the namespace is in the phase. It also records when the tenant is first seen active.
func (dr *driver) checkPhase(ctx context.Context, phase tenant.Phase) error {
	ns, err := dr.getNamespace(ctx)
	if err != nil || tenant.PhaseOf(ns) != phase {
		return errors.Join(err, fmt.Errorf("%s is %q, and not %s", dr.tenant.ID, tenant.PhaseOf(ns), phase))
	}
	if phase == tenant.Active && dr.tenant.Active == 0 {
		dr.updateTenant(func(t *history.Tenant) { t.Active = dr.w.Now() })
	}
	return nil
}

// updateTenant changes the current tenant, both here and in the history.
func (dr *driver) updateTenant(change func(*history.Tenant)) {
	dr.mu.Lock()
	defer dr.mu.Unlock()
	change(&dr.tenant)
	dr.w.Write(func(h *history.History) { h.Tenants[dr.tenantIndex] = dr.tenant })
}

// current returns the tenant's ID, or "" before the first, and the functions in use.
func (dr *driver) current() (id string, functions []string) {
	dr.mu.Lock()
	defer dr.mu.Unlock()
	return dr.tenant.ID, slices.Clone(dr.functions)
}

func (dr *driver) namespace() *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: dr.api.namespace()}}
}

func (dr *driver) getNamespace(ctx context.Context) (*corev1.Namespace, error) {
	ctx, cancel := context.WithTimeout(ctx, kubeTimeout)
	defer cancel()
	ns := dr.namespace()
	return ns, dr.w.target.Kube.Get(ctx, client.ObjectKeyFromObject(ns), ns)
}
