package tenant_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	goleak.VerifyTestMain(m)
}

// world is an API server and a watch cache that lags for as long as the test likes.
type world struct {
	mu             sync.Mutex
	stored, cached map[string]*corev1.Namespace
	// lagging keeps writes from the cache until deliver.
	lagging bool
	notify  func(namespace, name string)
	made    int
	events  []string
	log     strings.Builder

	policy   tenant.Policy
	parts    []*part
	registry *tenant.Registry
	stop     func()
}

// part is a tenant.Part that remembers its tenants. Each Add and Remove first runs the hook that the test has set.
type part struct {
	name   string
	world  *world
	held   map[string]tenant.Tenant
	before func(ctx context.Context, t tenant.Tenant, adding bool) error
}

func newWorld(strategy string) *world {
	w := &world{stored: map[string]*corev1.Namespace{}, policy: tenant.Policy{RemovalStrategy: strategy, Listed: []string{"listed"}}}
	for _, name := range []string{"access", "executor", "router"} {
		w.parts = append(w.parts, &part{name: name, world: w})
	}
	w.start()
	return w
}

// start is a new process: it has the stored namespaces, and nothing else.
func (w *world) start() {
	w.cached = maps.Clone(w.stored)
	opts := tenant.Options{
		Policy: w.policy, Namespaces: w, Publisher: w, Metrics: prometheus.NewRegistry(), Log: slog.New(slog.NewTextHandler(w, nil)),
	}
	for i, p := range w.parts {
		p.held = map[string]tenant.Tenant{}
		opts.Parts = append(opts.Parts, tenant.Subscription{Name: p.name, Part: p, Guard: i == 0})
	}
	w.registry = tenant.NewRegistry(opts)
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() { w.registry.Run(ctx) })
	w.stop = func() { cancel(); wg.Wait() }
	synctest.Wait()
}

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func (w *world) Write(p []byte) (n int, err error) {
	w.locked(func() { n, err = w.log.Write(p) })
	return n, err
}

func (w *world) Get(_, name string) (ns *corev1.Namespace) {
	w.locked(func() { ns = w.cached[name] })
	return ns
}

func (w *world) In(string) (all []*corev1.Namespace) {
	w.locked(func() { all = slices.Collect(maps.Values(w.cached)) })
	return all
}

func (w *world) OnChange(notify func(namespace, name string)) { w.notify = notify }

func (w *world) Note(_ runtime.Object, reason, _ string) {
	w.locked(func() { w.events = append(w.events, reason) })
}

func (w *world) Warn(obj runtime.Object, reason, message string) { w.Note(obj, reason, message) }

func (w *world) SetNamespaceCondition(_ context.Context, ns *corev1.Namespace, c corev1.NamespaceCondition) error {
	w.edit(ns.Name, func(stored *corev1.Namespace) {
		if stored.UID == ns.UID {
			stored.Status.Conditions = []corev1.NamespaceCondition{c}
		}
	})
	return nil
}

func (w *world) write(name string, change func()) {
	lagging := false
	w.locked(func() { change(); lagging = w.lagging })
	if !lagging {
		w.deliver(name)
	}
}

func (w *world) edit(name string, change func(*corev1.Namespace)) {
	w.write(name, func() {
		if w.stored[name] != nil {
			w.stored[name] = w.stored[name].DeepCopy()
			change(w.stored[name])
		}
	})
}

// create replaces any namespace of that name.
func (w *world) create(name string, labelled bool) {
	w.write(name, func() {
		w.made++
		w.stored[name] = &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
			Name: name, UID: types.UID(fmt.Sprint(w.made)), Labels: map[string]string{tenant.Label: fmt.Sprint(labelled)},
		}}
	})
}

func (w *world) label(name, key, value string) {
	w.edit(name, func(ns *corev1.Namespace) { ns.Labels[key] = value })
}

// deliver updates the cache with a namespace as it is now, skipping the versions in between.
func (w *world) deliver(name string) {
	w.locked(func() {
		w.cached[name] = w.stored[name]
		if w.stored[name] == nil {
			delete(w.cached, name)
		}
	})
	w.notify("", name)
}

func (w *world) phase(name string) (published tenant.Phase) {
	synctest.Wait()
	w.locked(func() { published = tenant.PhaseOf(w.stored[name]) })
	return published
}

func (p *part) do(ctx context.Context, t tenant.Tenant, adding bool) (err error) {
	var before func(context.Context, tenant.Tenant, bool) error
	p.world.locked(func() { before = p.before })
	if before != nil {
		if err := before(ctx, t, adding); err != nil {
			return err
		}
	}
	p.world.locked(func() {
		if old, ok := p.held[t.Name]; ok && old.UID != t.UID {
			fmt.Fprintf(&p.world.log, "level=ERROR %s still holds an earlier %s\n", p.name, t.Name)
		}
		p.held[t.Name] = t
		if !adding {
			delete(p.held, t.Name)
			p.world.events = append(p.world.events, "-"+p.name)
		}
	})
	return nil
}

func (p *part) Add(ctx context.Context, t tenant.Tenant) error    { return p.do(ctx, t, true) }
func (p *part) Remove(ctx context.Context, t tenant.Tenant) error { return p.do(ctx, t, false) }

func (p *part) set(before func(context.Context, tenant.Tenant, bool) error) {
	p.world.locked(func() { p.before = before })
}

func broken(context.Context, tenant.Tenant, bool) error { return errors.New("broken") }

// elapse moves the test's own clock, which takes no time.
func elapse(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestAnyOrderOfEventsEndsAsTheObjectsImply(t *testing.T) {
	names := []string{"a", "b", "listed", "kube-x"}
	rapid.Check(t, func(rt *rapid.T) {
		rapid.SyncTest(rt, func(rt *rapid.T) {
			w := newWorld(rapid.SampledFrom([]string{tenant.DispatchRemove, tenant.TrackOnly}).Draw(rt, "strategy"))
			defer func() { w.stop() }()
			w.locked(func() { w.lagging = true })
			name := func(rt *rapid.T) string { return rapid.SampledFrom(names).Draw(rt, "name") }
			somePart := func(rt *rapid.T) *part { return w.parts[rapid.IntRange(0, len(w.parts)-1).Draw(rt, "part")] }
			rt.Repeat(map[string]func(*rapid.T){
				"create": func(rt *rapid.T) { w.create(name(rt), rapid.Bool().Draw(rt, "labelled")) },
				"label":  func(rt *rapid.T) { w.label(name(rt), tenant.Label, fmt.Sprint(rapid.Bool().Draw(rt, "on"))) },
				"plan": func(rt *rapid.T) {
					w.label(name(rt), tenant.PlanLabel, rapid.SampledFrom([]string{"x", "y"}).Draw(rt, "plan"))
				},
				"terminate": func(rt *rapid.T) {
					w.edit(name(rt), func(ns *corev1.Namespace) { ns.DeletionTimestamp = new(metav1.Now()) })
				},
				"delete":  func(rt *rapid.T) { n := name(rt); w.write(n, func() { delete(w.stored, n) }) },
				"deliver": func(rt *rapid.T) { w.deliver(name(rt)) },
				"catch up": func(*rapid.T) {
					for _, n := range names {
						w.deliver(n)
					}
				},
				"duplicate": func(rt *rapid.T) { w.notify("", name(rt)) },
				"break":     func(rt *rapid.T) { somePart(rt).set(broken) },
				"slow":      func(rt *rapid.T) { somePart(rt).set(slow) },
				"fix":       func(rt *rapid.T) { somePart(rt).set(nil) },
				"wait":      func(*rapid.T) { elapse(time.Second) },
				"restart":   func(*rapid.T) { w.stop(); w.start() },
				"":          func(*rapid.T) { synctest.Wait() },
			})

			w.locked(func() { w.lagging = false })
			for _, p := range w.parts {
				p.set(nil)
			}
			for _, n := range names {
				w.deliver(n)
			}
			elapse(time.Minute)
			for _, n := range names {
				if err := w.check(n); err != nil {
					rt.Fatalf("%s: %v\n%s", n, err, &w.log)
				}
			}
			if strings.Contains(w.log.String(), "level=ERROR") {
				rt.Fatal(w.log.String())
			}
		})
	})
}

func slow(ctx context.Context, _ tenant.Tenant, _ bool) error {
	select {
	case <-time.After(1500 * time.Millisecond):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// check compares all that is known of a name with what its namespace implies.
func (w *world) check(name string) error {
	ns := w.stored[name]
	alive := ns != nil && ns.DeletionTimestamp == nil
	wanted := alive && name != "kube-x" && (name == "listed" || ns.Labels[tenant.Label] == "true")
	status, known := w.registry.Get(name)
	switch {
	case ns == nil && known:
		return fmt.Errorf("it is gone, and still %s", status.Phase)
	case wanted && status.Phase != tenant.Active, !wanted && known && status.Phase != tenant.Removed:
		return fmt.Errorf("wanted is %v, and the phase %q", wanted, status.Phase)
	case ns != nil && tenant.PhaseOf(ns) != status.Phase:
		return fmt.Errorf("the phase is %q, and published as %q", status.Phase, tenant.PhaseOf(ns))
	}
	kept := alive && known && strings.Contains(ns.Status.Conditions[0].Message, "Still serving")
	if kept && w.policy.RemovalStrategy != tenant.TrackOnly {
		return errors.New("it is kept serving under dispatch-remove")
	}
	for _, p := range w.parts {
		held, ok := p.held[name]
		if ok != (wanted || kept) {
			return fmt.Errorf("wanted is %v and kept %v, but %s holds it: %v", wanted, kept, p.name, ok)
		}
		if ok && (held.UID != ns.UID || held.Plan != cmp.Or(ns.Labels[tenant.PlanLabel], plan.Team)) {
			return fmt.Errorf("%s holds %+v, which is out of date", p.name, held)
		}
	}
	return nil
}

func TestAFailedTenantIsRetriedWithCappedBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(tenant.DispatchRemove)
		defer w.stop()
		tries := 0
		w.parts[0].set(func(context.Context, tenant.Tenant, bool) error {
			w.locked(func() { tries++ })
			return errors.New("forbidden")
		})
		w.create("a", true)
		elapse(10 * time.Minute)
		if tries < 20 || tries > 40 {
			t.Errorf("%d tries in ten minutes, want one each 30 s after the first few", tries)
		}
		if got := w.stored["a"].Status.Conditions[0]; got.Reason != "Failed" || !strings.Contains(got.Message, "access: forbidden") {
			t.Errorf("the condition is %+v", got)
		}
		guards := w.parts[1].held["a"].Guards
		if err := guards.Wait(t.Context()); err == nil {
			t.Error("instances may start though access has failed")
		}

		w.parts[0].set(nil)
		elapse(30 * time.Second)
		if got, want := fmt.Sprint(w.phase("a"), w.events, guards.Wait(t.Context())), "active[Failed Recovered] <nil>"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if !strings.Contains(w.log.String(), `msg="resync succeeded" namespace=a`) {
			t.Errorf("the log is:\n%s", &w.log)
		}
	})
}

func TestASlowTenantDelaysNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(tenant.DispatchRemove)
		defer w.stop()
		stuckCrowd(w, 30)
		w.create("quick", true)
		if got := w.phase("quick"); got != tenant.Active {
			t.Errorf("with no time passed, the quick tenant is %q", got)
		}
		elapse(time.Second)
		status, _ := w.registry.Get("stuck0")
		const want = "registering[{access ready } {executor pending } {router ready }]"
		if got := fmt.Sprint(w.phase("stuck0"), status.Parts); got != want {
			t.Errorf("a stuck tenant is %s, want %s", got, want)
		}
	})
}

func TestRemovalGoesFromRoutesToAccessAndStopsAtAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(tenant.DispatchRemove)
		defer w.stop()
		w.create("a", true)
		synctest.Wait()
		w.parts[1].set(broken)
		w.label("a", tenant.Label, "false")
		synctest.Wait()
		if _, held := w.parts[0].held["a"]; w.phase("a") != tenant.Failed || !held {
			t.Errorf("the phase is %q, and access is held: %v", w.phase("a"), held)
		}
		w.parts[1].set(nil)
		w.locked(func() { w.events = nil })
		elapse(time.Second)
		if got, want := fmt.Sprint(w.phase("a"), w.events), "removed[-router -executor -access Deregistered]"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}

func TestSinceSurvivesARestartAndNotARemoval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(tenant.DispatchRemove)
		defer func() { w.stop() }()
		since := func() time.Time {
			elapse(time.Millisecond)
			return w.parts[2].held["a"].Since
		}
		w.create("a", true)
		first := since()
		w.stop()
		w.start()
		if got := since(); !got.Equal(first) {
			t.Errorf("after a restart Since is %v, want %v", got, first)
		}
		w.label("a", tenant.Label, "false")
		synctest.Wait()
		w.label("a", tenant.Label, "true")
		if got := since(); !got.After(first) {
			t.Errorf("after a removal Since is still %v", got)
		}
	})
}
