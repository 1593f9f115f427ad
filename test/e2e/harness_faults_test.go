package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/faults/check"
	"github.com/tenon-faas/tenon/test/faults/history"
	"github.com/tenon-faas/tenon/test/faults/workload"
	"github.com/tenon-faas/tenon/test/testenv"
)

// faultPatience is long, since Kubernetes' own programs can take two minutes to get over an API server's restart.
const faultPatience = 3 * time.Minute

// fault is one kind of harm.
type fault struct {
	name            string
	sparesWarmCalls bool
	// inflict returns once its cause is gone, with what showed that it took effect.
	inflict func(*testing.T, *trial) (evidence string)
}

// stage is what differs between the backends.
type stage interface {
	routerURLs(t *testing.T) []string
	// instanceCount is that of the pods or sandboxes that are really there, standby ones among them.
	instanceCount(t *testing.T) int
}

// trial is one run of the fault suite.
type trial struct {
	*workload.Workload
	srv   *server
	stage stage
	hooks *receiver
	// duration is 0 for the short form.
	duration time.Duration
	random   *rand.Rand
	// unflushed is set by a fault that kills a router.
	unflushed *history.Span
}

func newTrial(t *testing.T, s *server, stage stage, hooks *receiver, witness string) *trial {
	t.Helper()
	seed, seedErr := strconv.ParseUint(cmp.Or(os.Getenv("TENON_TEST_SEED"), "1"), 10, 64)
	duration, err := time.ParseDuration(cmp.Or(os.Getenv("TENON_TEST_DURATION"), "0s"))
	if err = errors.Join(seedErr, err); err != nil {
		t.Fatalf("set TENON_TEST_SEED to a whole number, and TENON_TEST_DURATION to a time such as 20m: %v", err)
	}
	replay := fmt.Sprintf("make %s SEED=%d DURATION=%s", map[bool]string{false: "faults", true: "faults-cluster"}[onCluster], seed, duration)
	target := workload.Target{Kube: s.kube, Console: s.env["TENON_CONSOLE_URL"], Router: s.router, Storage: s.storageURL(), Witness: witness, Provisions: onCluster}
	tr := &trial{Workload: workload.New(target, history.NewRecorder(seed, replay), seed), srv: s, stage: stage, hooks: hooks, duration: duration, random: rand.New(rand.NewPCG(0, seed))}
	t.Cleanup(func() {
		tr.Stop()
		for _, name := range tr.Namespaces() {
			_ = s.kube.Delete(context.Background(), (&space{name: name}).object())
		}
		if t.Failed() {
			path, err := tr.Save()
			t.Logf("the history is in %s (%v). For the same choices again: %s", path, err, replay)
		}
	})
	return tr
}

// run has each fault once, in the order given. The long form shuffles them, round after round, until its time is up.
func (tr *trial) run(t *testing.T, faults []fault) {
	tr.srv.setPlan(t, plan.Standard, object{}) // as it is built in, with standby instances
	defer func() { tr.srv.setPlan(t, plan.Standard, suitePlans()[plan.Standard].(object)) }()
	tr.Start(t.Context())
	tr.awaitRecovery(t)
	tr.await(t, func() error {
		return same("standby instances are in use", tr.srv.series(t)[`tenon_cold_start_seconds_count{instance_from="standby"}`] > 0, true)
	})
	for round := 0; round == 0 || tr.Now() < tr.duration; round++ {
		if tr.duration > 0 {
			tr.random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		}
		for _, f := range faults {
			if (round == 0 || tr.Now() < tr.duration) && !t.Run(f.name, func(t *testing.T) { tr.suffer(t, f) }) {
				t.FailNow()
			}
		}
	}
	tr.awaitRule(t, check.Thorough)
	tr.Stop()
	tr.settle(t)
	testenv.Must(t, tr.Check(func(h *history.History) error {
		t.Logf("%d faults, %d tenants, %d changes, %d calls, of which %d ran", len(h.Faults), len(h.Tenants), len(h.Changes), len(h.Calls), len(h.Runs))
		return check.All(h)
	}))
}

func (tr *trial) suffer(t *testing.T, f fault) {
	record, began := history.Fault{Name: f.name, SparesWarmCalls: f.sparesWarmCalls}, tr.Now()
	func() {
		defer func() { // one that fails belongs in the history too
			if record.Span, record.Unflushed, tr.unflushed = tr.Since(began), tr.unflushed, nil; !t.Skipped() {
				tr.Write(func(h *history.History) { h.Faults = append(h.Faults, record) })
			}
		}()
		record.Evidence = f.inflict(t, tr)
		t.Logf("from %s to %s: %s", began.Round(time.Millisecond), tr.Now().Round(time.Millisecond), record.Evidence)
		tr.awaitRecovery(t)
	}()
	testenv.Must(t, tr.Check(check.Safe))
}

// settle waits until all has converged, and then until all is cleared away.
func (tr *trial) settle(t *testing.T) {
	survey := func() (objects []history.Object) {
		tr.await(t, func() (err error) {
			objects, err = tr.Survey(t.Context())
			objects = append(objects, tr.unowned(t, objects)...)
			return cmp.Or(err, check.NoOrphans(objects))
		})
		return objects
	}
	settled := survey()
	tr.await(t, func() error {
		return cmp.Or(tr.Revisit(t.Context(), tr.stage.routerURLs(t)), tr.Check(check.Converged))
	})
	for _, router := range tr.stage.routerURLs(t) {
		tr.flush(t, router)
	}
	testenv.Must(t, tr.Unlabel(t.Context()))
	for _, namespace := range tr.Namespaces() {
		tr.await(t, func() error {
			report, err := tr.Usage(t.Context(), tr.books(t), namespace)
			got, want := tr.hooks.total(namespace), report.Total
			return cmp.Or(err, same("what the hook was told", got, billed{got.Tenant, want.Calls, want.GBMicroseconds, want.BytesOut, 0}))
		})
	}
	removed := survey()
	tr.Write(func(h *history.History) { h.Settled, h.Removed = settled, removed })
	tr.await(t, func() error { return tr.ReadBills(t.Context(), tr.books(t)) })
}

// unowned returns the instances that are neither among the tenants' pods nor waiting in the standby pool.
// A standby instance has no label that says whose it is, so they are found by counting.
func (tr *trial) unowned(t *testing.T, objects []history.Object) (unowned []history.Object) {
	series, pods, waiting := tr.srv.series(t), 0, 0
	for _, o := range objects {
		if o.Kind == history.KindPod {
			pods++
		}
	}
	for name, value := range series {
		if strings.HasPrefix(name, "tenon_standby_instances{") {
			waiting += int(value)
		}
	}
	if exist, counted := tr.stage.instanceCount(t), int(series["tenon_instances"]); exist != pods+waiting || counted != pods {
		name := fmt.Sprintf("(%d exist, tenants have %d pods, the executor counts %d and %d on standby)", exist, pods, counted, waiting)
		unowned = append(unowned, history.Object{Kind: history.KindUnowned, Name: name})
	}
	return unowned
}

func (tr *trial) books(t *testing.T) workload.Books {
	return workload.Books{URL: usageAdmins(t, tr.srv)[0], Token: tr.srv.admin.Token}
}

func (tr *trial) flush(t *testing.T, router string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), faultPatience)
	defer cancel()
	testenv.Must(t, tr.Flush(ctx, tr.books(t), router))
}

// killRouter notes which calls' counts may be lost. kill must return only once the router is dead.
func (tr *trial) killRouter(t *testing.T, router string, kill func()) {
	t.Helper()
	flushed := tr.Now()
	tr.flush(t, router)
	kill()
	tr.unflushed = new(tr.Since(flushed))
}

// inAChange returns as one begins at the console.
func (tr *trial) inAChange(t *testing.T) {
	t.Helper()
	select {
	case <-tr.Writing():
	case <-time.After(faultPatience):
		t.Fatal("no tenant writes through the console")
	}
}

func (tr *trial) await(t *testing.T, holds func() error) {
	t.Helper()
	deadline := time.Now().Add(faultPatience)
	for err := holds(); err != nil; err = holds() {
		if time.Now().After(deadline) {
			t.Fatalf("after %s: %v", faultPatience, err)
		}
		time.Sleep(200 * time.Millisecond)
	}
}

func (tr *trial) awaitRule(t *testing.T, rule func(*history.History) error) {
	t.Helper()
	tr.await(t, func() error { return tr.Check(rule) })
}

func (tr *trial) awaitRecovery(t *testing.T) {
	t.Helper()
	since := tr.Now()
	tr.awaitRule(t, func(h *history.History) error { return check.Recovered(h, since) })
}

// awaitRefusal returns once a tenant's write, begun from now on, has failed. It goes by requests and not by changes,
// since all tenants may be repeating a deletion, which is recorded only when it has worked.
func (tr *trial) awaitRefusal(t *testing.T, also func()) {
	t.Helper()
	since := tr.Now()
	tr.await(t, func() error {
		also()
		return tr.Check(func(h *history.History) error {
			return same("a write has failed", slices.ContainsFunc(h.Requests, func(r history.Request) bool {
				return r.Began > since && r.What != history.Upload && r.Answer != history.Done
			}), true)
		})
	})
}

// awaitNoStorage waits until archives and usage are both refused. keepUp is called all the while.
func (tr *trial) awaitNoStorage(t *testing.T, keepUp func()) (evidence string) {
	t.Helper()
	var refusal error
	tr.await(t, func() error {
		keepUp()
		refusal = tr.TryStorage(t.Context())
		return cmp.Or(same("an upload is refused", refusal != nil, true), same("usage waits", tr.srv.series(t)["tenon_usage_waiting"] > 0, true))
	})
	tr.awaitRefusal(t, keepUp)
	return fmt.Sprintf("usage waited, a change failed, and an upload got %.150q", refusal)
}

// awaitStorage waits until both are taken again.
func (tr *trial) awaitStorage(t *testing.T) {
	t.Helper()
	tr.await(t, func() error {
		return cmp.Or(tr.TryStorage(t.Context()), same("routers whose usage waits", tr.srv.series(t)["tenon_usage_waiting"], 0))
	})
}
