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
	// patience is how long a writer waits for what Tenon does by itself. Then it goes on, as it would with no controller.
	patience = 5 * time.Second
	// maxAbandoned keeps a tenant within its quota of functions.
	maxAbandoned = 8
)

// errCutShort is a failure in the middle of a change.
var errCutShort = errors.New("the change was cut short")

// api is one of the ways to change a tenant.
type api interface {
	way() history.Way
	namespace() string
	// signUp makes the namespace, unless it is there.
	signUp(ctx context.Context) error
	// deploy returns once the change is acknowledged. confirm then reports whether it has gone live.
	deploy(ctx context.Context, d deployment) (confirm func(context.Context) bool, err error)
	remove(ctx context.Context, function string) error
}

type deployment struct {
	history.Stamp
	// exists is what the writer believes. inPlace prefers changing the Package to making another.
	archive, exists, inPlace bool
}

// habits are how a tenant behaves.
type habits struct {
	// pause is the longest time between two changes.
	pause time.Duration
	// lifetime is about how many changes a namespace lasts, or 0 for ever.
	lifetime         int
	called, relabels bool
}

// seat is the name of a namespace, and the tenants that have it in turn.
type seat struct {
	habits
	w    *Workload
	name string
	api  api
	// The writer and the callers draw apart, so that neither's pace changes the other's choices.
	writes, calls *rand.Rand
	remake        atomic.Bool

	// These are the writer's. life is the tenant's place in the history, and exists has each function that it has touched.
	life, lives, version, abandoned int
	exists                          map[string]bool
	failing                         bool

	// signedUp is held by each call through the console, which would make the namespace again behind the writer's back.
	signedUp sync.RWMutex

	// The writer changes these under the lock.
	mu        sync.Mutex
	tenant    history.Tenant
	functions []string
}

func newSeat(w *Workload, name string, api api, habits habits, seed uint64) *seat {
	number := uint64(len(w.seats))
	s := &seat{
		habits: habits, w: w, name: name, api: api, functions: []string{"a", "b"},
		writes: rand.New(rand.NewPCG(seed, 2*number)), calls: rand.New(rand.NewPCG(seed, 2*number+1)),
	}
	s.signedUp.Lock()
	return s
}

// establish deploys functions for good.
func (s *seat) establish(ctx context.Context, functions ...string) {
	s.arrive(ctx)
	for _, name := range functions {
		insist(ctx, func() error { return s.deploy(ctx, name, false, false) })
	}
}

// write makes changes until going ends.
func (s *seat) write(ctx, going context.Context) {
	for going.Err() == nil && s.arrive(ctx) {
		last := s.lifetime/2 + s.writes.IntN(s.lifetime+1)
		for n := 0; s.lifetime == 0 || n < last && !s.remake.Swap(false); n++ {
			if s.step(ctx); !lifecycle.Sleep(going, time.Duration(s.writes.Int64N(int64(s.pause)))) {
				return
			}
		}
		s.leave(ctx)
	}
}

// step draws the same numbers whatever has become of earlier steps.
func (s *seat) step(ctx context.Context) {
	at, what, archive, inPlace := s.writes.IntN(len(s.functions)), s.writes.IntN(12), s.writes.IntN(2) == 0, s.writes.IntN(2) == 0
	name := s.functions[at]
	if s.tenant.Active == 0 {
		_ = s.look(ctx, tenant.Active)
	}
	if r, err := s.read(ctx, name); err == nil {
		s.exists[name] = r.Version != 0
	}
	var err error
	switch {
	case what == 0 && s.relabels:
		s.relabel(ctx)
	case what < 3 && s.exists[name]:
		err = s.remove(ctx, name)
	default:
		err = s.deploy(ctx, name, archive, inPlace)
	}
	// The tenant walks away from the first wreck of an outage, so that no later change clears it up for Tenon.
	first := !s.failing
	if s.failing = err != nil; first && errors.Is(err, errCutShort) && s.abandoned < maxAbandoned {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.abandoned++
		s.functions[at] = fmt.Sprint(name[:1], s.abandoned)
	}
}

func (s *seat) function(name string) history.Function {
	return history.Function{Tenant: s.tenant.ID, Name: name}
}

func (s *seat) deploy(ctx context.Context, name string, archive, inPlace bool) error {
	s.version++
	c := history.Change{Stamp: history.Stamp{Function: s.function(name), Version: s.version}, Way: s.api.way(), Archive: archive}
	began := s.w.Now()
	confirm, err := s.api.deploy(ctx, deployment{c.Stamp, archive, s.exists[name], inPlace})
	if c.Span, c.Acknowledged = s.w.Since(began), err == nil; c.Acknowledged && confirm(ctx) {
		c.Live = s.w.Now()
	}
	s.exists[name] = s.exists[name] || c.Acknowledged
	s.w.Write(func(h *history.History) { h.Changes = append(h.Changes, c) })
	return err
}

// remove tries until it is acknowledged, and returns the failures on the way.
func (s *seat) remove(ctx context.Context, name string) (failures error) {
	began := s.w.Now()
	done := insist(ctx, func() error {
		err := s.api.remove(ctx, name)
		failures = errors.Join(failures, err)
		return err
	})
	c := history.Change{Span: s.w.Since(began), Stamp: history.Stamp{Function: s.function(name)}, Way: s.api.way(), Acknowledged: done}
	s.w.Write(func(h *history.History) { h.Changes = append(h.Changes, c) })
	s.exists[name] = false
	return failures
}

// arrive begins the next life of the namespace.
func (s *seat) arrive(ctx context.Context) bool {
	s.lives++
	t := history.Tenant{ID: fmt.Sprint(s.name, "#", s.lives), Namespace: s.api.namespace(), Asked: s.w.Now()}
	made := insist(ctx, func() error {
		_ = s.api.signUp(ctx) // only the namespace shows whether that has worked
		ns, err := s.getNamespace(ctx)
		t.UID = string(ns.UID)
		return err
	})
	if !made {
		return false
	}
	s.w.Write(func(h *history.History) { s.life, h.Tenants = len(h.Tenants), append(h.Tenants, t) })
	s.note(func(own *history.Tenant) { *own = t })
	s.exists, s.abandoned = map[string]bool{}, 0
	s.await(ctx, tenant.Active)
	s.signedUp.Unlock()
	return true
}

// leave returns once the namespace is gone.
func (s *seat) leave(ctx context.Context) {
	s.signedUp.Lock()
	for name := range s.exists {
		_, _ = s.read(ctx, name)
	}
	s.note(func(t *history.Tenant) { t.Deleted = s.w.Now() })
	insist(ctx, func() error {
		return s.w.request(ctx, kubeTimeout, "delete the namespace of "+s.tenant.ID, func(ctx context.Context) error {
			return client.IgnoreNotFound(s.w.target.Kube.Delete(ctx, s.namespace()))
		})
	})
	insist(ctx, func() error {
		if _, err := s.getNamespace(ctx); !apierrors.IsNotFound(err) {
			return errors.New("it is still there")
		}
		return nil
	})
}

// relabel takes the tenant's label off, and puts it back.
func (s *seat) relabel(ctx context.Context) {
	insist(ctx, func() error { return s.label(ctx, "null") })
	s.await(ctx, tenant.Removed)
	insist(ctx, func() error { return s.label(ctx, `"true"`) })
}

// label takes a value in JSON.
func (s *seat) label(ctx context.Context, value string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:%s}}}`, tenant.Label, value)
	return s.w.request(ctx, kubeTimeout, fmt.Sprintf("label %s %s", s.tenant.ID, value), func(ctx context.Context) error {
		return client.IgnoreNotFound(s.w.target.Kube.Patch(ctx, s.namespace(), client.RawPatch(types.MergePatchType, patch)))
	})
}

func (s *seat) await(ctx context.Context, phase tenant.Phase) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	insist(ctx, func() error { return s.look(ctx, phase) })
}

// look also notes when the tenant is first seen active.
func (s *seat) look(ctx context.Context, phase tenant.Phase) error {
	ns, err := s.getNamespace(ctx)
	if err != nil || tenant.PhaseOf(ns) != phase {
		return errors.Join(err, fmt.Errorf("%s is %q, and not %s", s.tenant.ID, tenant.PhaseOf(ns), phase))
	}
	if phase == tenant.Active && s.tenant.Active == 0 {
		s.note(func(t *history.Tenant) { t.Active = s.w.Now() })
	}
	return nil
}

func (s *seat) note(change func(*history.Tenant)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.tenant)
	s.w.Write(func(h *history.History) { h.Tenants[s.life] = s.tenant })
}

// current returns the tenant's ID, or "" before the first, and the functions in use.
func (s *seat) current() (id string, functions []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tenant.ID, slices.Clone(s.functions)
}

func (s *seat) namespace() *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.api.namespace()}}
}

func (s *seat) getNamespace(ctx context.Context) (*corev1.Namespace, error) {
	ctx, cancel := context.WithTimeout(ctx, kubeTimeout)
	defer cancel()
	ns := s.namespace()
	return ns, s.w.target.Kube.Get(ctx, client.ObjectKeyFromObject(ns), ns)
}
