package tenant_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenon-faas/tenon/internal/tenant"
)

// busyServer takes one request at a time, and notes how many it has had at once.
type busyServer struct {
	world     *world
	lock      chan struct{}
	now, most int
}

func busy(w *world) *busyServer {
	s := &busyServer{world: w, lock: make(chan struct{}, 1)}
	w.parts[0].set(s.serve)
	return s
}

func (s *busyServer) serve(context.Context, tenant.Tenant, bool) error {
	s.world.locked(func() { s.now++; s.most = max(s.most, s.now) })
	s.lock <- struct{}{}
	time.Sleep(100 * time.Millisecond)
	<-s.lock
	s.world.locked(func() { s.now-- })
	return nil
}

func crowd(w *world, prefix string, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint(prefix, i))
		w.create(names[i], true)
	}
	synctest.Wait()
	return names
}

// stuckCrowd adds tenants whose second part never returns.
func stuckCrowd(w *world, n int) {
	w.parts[1].set(func(ctx context.Context, t tenant.Tenant, _ bool) error {
		if strings.HasPrefix(t.Name, "stuck") {
			<-ctx.Done()
		}
		return ctx.Err()
	})
	crowd(w, "stuck", n)
}

func TestManyTenantsAtOnceComeAFewAtATimeAndNoneFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(tenant.DispatchRemove)
		defer w.stop()
		server := busy(w)
		names := crowd(w, "new", 500) // which takes longer than a part may
		for range 40 {
			elapse(time.Second)
			for _, name := range names {
				if phase := w.phase(name); phase != "" && phase != tenant.Active {
					t.Fatalf("while others wait, a write was spent on the phase %s", phase)
				}
			}
		}
		elapse(11 * time.Second)
		for _, name := range names {
			if phase := w.phase(name); phase != tenant.Active {
				t.Fatalf("%s is %q", name, phase)
			}
		}
		if server.most != 32 || strings.Contains(w.log.String(), "tenant failed") {
			t.Errorf("%d were added at once; the log is:\n%s", server.most, &w.log)
		}
	})
}

func TestABurstOfNewTenantsHoldsUpNoSuspensionOrRemoval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(tenant.DispatchRemove)
		defer w.stop()
		old := crowd(w, "old", 2)
		server := busy(w)
		w.parts[0].set(func(ctx context.Context, t tenant.Tenant, adding bool) error {
			if strings.HasPrefix(t.Name, "old") {
				return nil
			}
			return server.serve(ctx, t, adding)
		})
		crowd(w, "new", 100)
		w.label(old[0], tenant.SuspendedLabel, "true")
		w.label(old[1], tenant.Label, "false")
		if got := fmt.Sprint(w.phase(old[0]), " ", w.phase(old[1])); got != "suspended removed" {
			t.Errorf("with no time passed they are %s", got)
		}
	})
}

func TestANamespaceThatLosesItsLabelWhileItWaitsGetsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(tenant.DispatchRemove)
		defer w.stop()
		busy(w)
		crowd(w, "new", 40)
		last := crowd(w, "last", 1)[0]
		w.label(last, tenant.Label, "false")
		elapse(time.Minute)
		if phase := w.phase(last); phase != "" {
			t.Errorf("it is %q", phase)
		}
	})
}

func TestStuckTenantsGiveUpTheirSlots(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(tenant.DispatchRemove)
		defer w.stop()
		stuckCrowd(w, 40)
		w.create("quick", true)
		elapse(3 * time.Second)
		if got := w.phase("quick"); got != tenant.Active {
			t.Errorf("the quick tenant is %q", got)
		}
	})
}
