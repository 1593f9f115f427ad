package tenant_test

import (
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

	"github.com/tenon-faas/tenon/internal/tenant"
)

// remote is another process, with a follower. Its cache is updated only when the test delivers a namespace.
type remote struct {
	*tenant.Follower
	cache, world *world
	part         *part
}

func follow(t *testing.T, w *world) *remote {
	synctest.Wait()
	r := &remote{world: w, cache: &world{stored: w.stored, cached: maps.Clone(w.stored)}}
	r.part = &part{name: "remote", world: r.cache, held: map[string]tenant.Tenant{}}
	r.Follower = tenant.NewFollower(w.policy, r.cache, slog.New(slog.DiscardHandler), r.part)
	var wg sync.WaitGroup
	wg.Go(func() { r.Run(t.Context()) })
	t.Cleanup(wg.Wait)
	<-r.Synced()
	return r
}

// agrees delivers a namespace, and checks that the follower then has the tenant as the leader does.
func (r *remote) agrees(t *testing.T, name string, phase tenant.Phase, served bool) tenant.Status {
	t.Helper()
	elapse(time.Millisecond)
	r.cache.deliver(name)
	synctest.Wait()
	got, _ := r.Get(name)
	held, ok := r.part.held[name]
	want := r.world.parts[2].held[name]
	want.Guards = nil
	if got.Phase != phase || ok != served || (served && held != want) {
		t.Fatalf("the follower has %q and %+v, want %q and %+v", got.Phase, held, phase, want)
	}
	if r.cache.log.Len() > 0 {
		t.Fatal(r.cache.log.String())
	}
	return got
}

func TestAFollowerHasWhatTheLeaderPublishes(t *testing.T) {
	for strategy, keeps := range map[string]bool{tenant.DispatchRemove: false, tenant.TrackOnly: true} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(strategy)
			defer func() { w.stop() }()
			w.create("a", true)
			w.create("plain", false)
			r := follow(t, w)
			if _, ok := r.part.held["a"]; !ok || len(r.List()) != 1 {
				t.Fatalf("once synced it serves %v, and lists %v", r.part.held, r.List())
			}
			w.label("a", tenant.PlanLabel, "other")
			r.agrees(t, "a", tenant.Active, true)

			w.create("a", true) // made again, with no deletion seen
			r.agrees(t, "a", tenant.Active, true)
			w.label("a", tenant.Label, "false")
			synctest.Wait()
			w.label("a", tenant.Label, "true")
			r.agrees(t, "a", tenant.Active, true)
			if got, want := len(r.cache.events), map[bool]int{false: 2, true: 1}[keeps]; got != want {
				t.Errorf("its part has let go of the tenant %d times, want %d", got, want)
			}

			w.label("a", tenant.Label, "false")
			r.agrees(t, "a", tenant.Removed, keeps)
			w.write("a", func() { delete(w.stored, "a") })
			r.agrees(t, "a", "", false)

			w.stop()
			w.label("plain", tenant.Label, "true") // with no leader, a label is nothing
			r.agrees(t, "plain", "", false)
		})
	}
}

func TestAFollowerReadsBackWhichPartsFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(tenant.DispatchRemove)
		defer w.stop()
		w.parts[0].set(func(context.Context, tenant.Tenant, bool) error { return errors.New("forbidden: no rights; ask. Now") })
		w.parts[1].set(broken)
		w.create("a", true)
		want := []tenant.PartStatus{
			{Name: "access", State: tenant.PartFailed, Error: "forbidden: no rights; ask. Now"},
			{Name: "isolation", State: tenant.PartReady},
			{Name: "executor", State: tenant.PartFailed, Error: "broken"},
			{Name: "buildermgr", State: tenant.PartReady},
			{Name: "router", State: tenant.PartReady},
		}
		if got := follow(t, w).agrees(t, "a", tenant.Failed, true).Parts; !slices.Equal(got, want) {
			t.Errorf("the parts are %+v", got)
		}
	})
}

func TestARepairShowsAsAFailureAndStopsNoInstance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(tenant.DispatchRemove)
		defer w.stop()
		w.create("a", true)
		synctest.Wait()
		access, guards := w.parts[0], w.parts[1].held["a"].Guards
		access.set(func(context.Context, tenant.Tenant, bool) error {
			access.set(nil)
			return fmt.Errorf("the account %w", tenant.ErrRepaired)
		})
		w.registry.Recheck("stranger")
		w.registry.Recheck("a")
		elapse(time.Second)
		if got, want := fmt.Sprint(w.phase("a"), w.events, len(w.registry.List())), "active[Registered Failed Recovered] 1"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}

		for _, tt := range []struct {
			err   error
			stops bool
		}{{fmt.Errorf("the account %w", tenant.ErrRepaired), false}, {errors.New("forbidden"), true}} {
			access.set(func(context.Context, tenant.Tenant, bool) error { return tt.err })
			w.registry.Recheck("a")
			if w.phase("a") != tenant.Failed || !strings.Contains(w.stored["a"].Status.Conditions[0].Message, tt.err.Error()) {
				t.Errorf("after %q the condition is %+v", tt.err, w.stored["a"].Status.Conditions)
			}
			if err := guards.Wait(t.Context()); (err != nil) != tt.stops {
				t.Errorf("after %q the guards say %v", tt.err, err)
			}
		}
	})
}
