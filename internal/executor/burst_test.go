package executor

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/executor/standby"
	"github.com/tenon-faas/tenon/test/testenv"
)

// onCluster gives the executor the limits that it has on a cluster, and the tenants standby instances.
func onCluster(w *world, opts *Options) {
	withRouters(w, opts)
	withStandby(w, opts)
	opts.MaxInstances, opts.MaxStarts, opts.MaxFunctionStarts, opts.MaxSpareStarts = 5000, 5000, 10, 10
	opts.Standby = standby.Bounds{Min: 2, Max: 20}
}

// sleepingTenants adds console tenants that have the function f, and returns their demands once they have no instance.
func (w *world) sleepingTenants(n int) (demands []lease.Demand) {
	for at := range n {
		t := w.shop
		t.Name = fmt.Sprint("tenant", at)
		t.UID, t.Console = types.UID(t.Name), true
		testenv.Must(w.t, w.Add(w.t.Context(), t))
		env := environment("env")
		env.Spec.Poolsize = 1
		for _, object := range []client.Object{env, packageNamed("f"), functionNamed("f", poolmgr(0, 8))} {
			object.SetNamespace(t.Name)
			object.SetUID(t.UID + "-" + object.GetUID())
			w.create(object)
		}
		demands = append(demands, w.demandFor(t.Name, "f"))
	}
	w.sleep(2 * poolIdle)
	equal(w, "the instances of sleeping tenants", value(w.metrics.instances), 0)
	return demands
}

// demandFor returns a demand with no call.
func (w *world) demandFor(namespace, name string) lease.Demand {
	return lease.Demand{Namespace: namespace, Name: name, Function: w.lookup(namespace, name).uid}
}

func (w *world) wake(d lease.Demand) {
	d.Waiting = 1
	w.Demand("a", d)
	synctest.Wait()
}

// countPods holds up the starts of tenants' pods, and counts the pods that are made from now on: tenants' and standby.
func (w *world) countPods() (gate, func() string) {
	starts, made := make(gate, 100), 0
	w.onStart(func(ctx context.Context, _ func(*lease.Error)) error {
		w.backend.change(func() { made++ })
		return starts.pass(ctx)
	})
	standbys := func() (n int) {
		for _, i := range read(w.backend, &w.backend.instances) {
			if i.standby {
				n++
			}
		}
		return n
	}
	before := standbys()
	return starts, func() string {
		synctest.Wait()
		return fmt.Sprint(read(w.backend, &made), " + ", standbys()-before)
	}
}

func TestABurstMakesOnePodForEachFunctionBeforeAnyOther(t *testing.T) {
	inWorld(t, func(w *world) {
		demands := w.sleepingTenants(40)
		starts, made := w.countPods()
		for _, d := range demands {
			w.wake(d)
			w.sleep(10 * time.Millisecond)
		}
		w.sleep(5 * time.Second)
		for range demands { // the node finishes two pods a second, and the router repeats its demands
			equal(w, "the pods made during the burst", made(), "40 + 0")
			starts <- struct{}{}
			for _, d := range demands {
				w.wake(d)
			}
			w.sleep(time.Second / 2)
		}
		equal(w, "cold starts", w.coldStarts(), "new=40 pool=0 standby=2")
		starts.open()
		w.sleep(time.Second)
		equal(w, "the pods made once it is over", made(), "80 + 20")
	}, onCluster)
}

func TestOneSleepingTenantIsAnsweredByAStandbyInstanceThatIsSoonReplaced(t *testing.T) {
	inWorld(t, func(w *world) {
		demands := w.sleepingTenants(1)
		_, made := w.countPods()
		w.wake(demands[0])
		equal(w, "cold starts", w.coldStarts(), "new=0 pool=0 standby=1")
		w.sleep(2 * burstGap)
		equal(w, "the pods made", made(), "1 + 1")
	}, onCluster)
}

func TestWhatDoesNotKeepTheStandbyPoolEmpty(t *testing.T) {
	for name, test := range map[string]struct {
		// start is what the start of each tenant's pod does. One tenant wakes in each period.
		start           func(ctx context.Context, delayed func(*lease.Error))
		tenants         int
		period, refills time.Duration
	}{
		"a few starts that hang": {
			func(ctx context.Context, _ func(*lease.Error)) { <-ctx.Done() }, 4, 0, usualBurstWait + 2*burstGap,
		},
		"pods that have no node": {func(ctx context.Context, delayed func(*lease.Error)) {
			delayed(&lease.Error{Reason: "Unschedulable"})
			<-ctx.Done()
		}, 10, 0, 2 * burstGap},
		"a steady stream of starts": {
			func(context.Context, func(*lease.Error)) { time.Sleep(time.Second) }, 25, 100 * time.Millisecond, 0,
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				demands := w.sleepingTenants(test.tenants)
				_, made := w.countPods()
				w.onStart(func(ctx context.Context, delayed func(*lease.Error)) error {
					test.start(ctx, delayed)
					return ctx.Err()
				})
				for _, d := range demands {
					w.wake(d)
					w.sleep(test.period)
				}
				w.sleep(test.refills)
				equal(w, "no standby pod has been made", made() == "0 + 0", false)
			}, onCluster)
		})
	}
}
