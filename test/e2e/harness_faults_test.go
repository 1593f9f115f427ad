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

// faultTimeout is long, because Kubernetes' own components can take two minutes to recover from a restart of the API
// server.
const faultTimeout = 3 * time.Minute

// fault is one kind of failure that the suite injects.
type fault struct {
	name            string
	sparesWarmCalls bool
	// inject causes the fault, and returns once the cause is removed. Its result says what showed that the fault took
	// effect.
	inject func(*testing.T, *faultRun) (evidence string)
}

// faultBackend is what the fault suite needs to know that differs between `tenon serve` and a cluster.
type faultBackend interface {
	routerURLs(t *testing.T) []string
	// instanceCount returns how many pods or sandboxes really exist, standby instances included.
	instanceCount(t *testing.T) int
	// sandboxes returns how many of them are in workers.
	sandboxes(t *testing.T) int
}

// faultRun is one run of the fault suite.
type faultRun struct {
	*workload.Workload
	srv     *server
	backend faultBackend
	hooks   *receiver
	// duration is 0 for the short form.
	duration time.Duration
	random   *rand.Rand
	// unflushed is set by a fault that kills a router. The counts of calls in that span may be lost.
	unflushed *history.Span
}

// newFaultRun prepares a run. Functions report each call to observerURL, where the caller must serve the faultRun.
func newFaultRun(t *testing.T, s *server, backend faultBackend, hooks *receiver, observerURL string) *faultRun {
	t.Helper()
	seed, seedErr := strconv.ParseUint(cmp.Or(os.Getenv("TENON_TEST_SEED"), "1"), 10, 64)
	duration, err := time.ParseDuration(cmp.Or(os.Getenv("TENON_TEST_DURATION"), "0s"))
	if err = errors.Join(seedErr, err); err != nil {
		t.Fatalf("set TENON_TEST_SEED to a whole number, and TENON_TEST_DURATION to a time such as 20m: %v", err)
	}
	makeTarget := "faults"
	if onCluster {
		makeTarget = "faults-cluster"
	}
	replay := fmt.Sprintf("make %s SEED=%d DURATION=%s", makeTarget, seed, duration)
	target := workload.Target{
		Kube:       s.kube,
		Console:    s.env["TENON_CONSOLE_URL"],
		Router:     s.router,
		Storage:    s.storageURL(),
		Observer:   observerURL,
		Provisions: onCluster,
	}
	fr := &faultRun{
		Workload: workload.New(target, history.NewRecorder(seed, replay), seed),
		srv:      s,
		backend:  backend,
		hooks:    hooks,
		duration: duration,
		random:   rand.New(rand.NewPCG(0, seed)),
	}
	t.Cleanup(func() {
		fr.Stop()
		for _, name := range fr.Namespaces() {
			_ = s.kube.Delete(context.Background(), (&testNamespace{name: name}).object())
		}
		if t.Failed() {
			path, err := fr.Save()
			t.Logf("the history is in %s (%v). For the same choices again: %s", path, err, replay)
		}
	})
	return fr
}

// run injects each fault once, in the order given, and then checks the history. The long form shuffles the faults,
// round after round, until its time is up.
func (fr *faultRun) run(t *testing.T, faults []fault) {
	fr.srv.setPlan(t, plan.Standard, object{}) // the built-in plan, which has standby instances
	defer func() { fr.srv.setPlan(t, plan.Standard, suitePlans()[plan.Standard].(object)) }()
	fr.srv.setPlan(t, workload.PlanWithoutWorkers, object{"instances": object{"workers": false}})
	fr.Start(t.Context())
	fr.awaitRecovery(t)
	fr.await(t, func() error {
		return same("standby instances are in use", fr.srv.series(t)[`tenon_cold_start_seconds_count{instance_from="standby"}`] > 0, true)
	})
	for round := 0; round == 0 || fr.Now() < fr.duration; round++ {
		if fr.duration > 0 {
			fr.random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		}
		for _, f := range faults {
			if (round == 0 || fr.Now() < fr.duration) && !t.Run(f.name, func(t *testing.T) { fr.injectAndCheck(t, f) }) {
				t.FailNow()
			}
		}
	}
	fr.awaitRule(t, check.EnoughCoverage)
	fr.Stop()
	fr.awaitConvergence(t)
	testenv.Must(t, fr.Check(func(h *history.History) error {
		t.Logf("%d faults, %d tenants, %d changes, %d calls, of which %d ran",
			len(h.Faults), len(h.Tenants), len(h.Changes), len(h.Calls), len(h.Runs))
		return check.All(h)
	}))
}

// injectAndCheck injects one fault, waits for recovery, and checks the rules that must hold at any moment.
func (fr *faultRun) injectAndCheck(t *testing.T, f fault) {
	record := history.Fault{Name: f.name, SparesWarmCalls: f.sparesWarmCalls}
	began := fr.Now()
	func() {
		defer func() { // a fault that fails the test belongs in the history too
			record.Span = fr.Since(began)
			record.Unflushed = fr.unflushed
			fr.unflushed = nil
			if !t.Skipped() {
				fr.Write(func(h *history.History) { h.Faults = append(h.Faults, record) })
			}
		}()
		record.Evidence = f.inject(t, fr)
		t.Logf("from %s to %s: %s", began.Round(time.Millisecond), fr.Now().Round(time.Millisecond), record.Evidence)
		fr.awaitRecovery(t)
	}()
	testenv.Must(t, fr.Check(check.Safe))
}

// awaitConvergence waits until the installation has converged. It then removes every tenant, waits for the cleanup, and reads the
// bills.
func (fr *faultRun) awaitConvergence(t *testing.T) {
	survey := func() (objects []history.Object) {
		fr.await(t, func() (err error) {
			objects, err = fr.ListObjects(t.Context())
			objects = append(objects, fr.unowned(t, objects)...)
			return cmp.Or(err, check.NoOrphans(objects))
		})
		return objects
	}
	settled := survey()
	fr.await(t, func() error {
		return cmp.Or(fr.ReadAndCallAll(t.Context(), fr.backend.routerURLs(t)), fr.Check(check.Converged))
	})
	for _, router := range fr.backend.routerURLs(t) {
		fr.flush(t, router)
	}
	testenv.Must(t, fr.Unlabel(t.Context()))
	for _, namespace := range fr.Namespaces() {
		fr.await(t, func() error {
			report, err := fr.Usage(t.Context(), fr.usageAPI(t), namespace)
			got := fr.hooks.total(namespace)
			total := report.Total
			want := billed{got.Tenant, total.Calls, total.GBMicroseconds, total.BytesOut, total.CPUMicroseconds, 0}
			return cmp.Or(err, same("what the hook was told", got, want))
		})
	}
	removed := survey()
	fr.await(t, func() error { return same("instances in workers", fr.backend.sandboxes(t), 0) })
	fr.Write(func(h *history.History) { h.Settled, h.Removed = settled, removed })
	fr.await(t, func() error { return fr.ReadBills(t.Context(), fr.usageAPI(t)) })
}

// unowned returns the instances that the executor counts neither for a tenant nor in the standby pool. A standby
// instance and one in a worker have no label that names a tenant, so such instances are found by counting.
func (fr *faultRun) unowned(t *testing.T, objects []history.Object) (unowned []history.Object) {
	series := fr.srv.series(t)
	pods := 0
	waiting := 0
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
	sandboxes := fr.backend.sandboxes(t)
	exist, counted := fr.backend.instanceCount(t), int(series["tenon_instances"])
	if exist != counted+waiting || counted != pods+sandboxes {
		name := fmt.Sprintf("(%d exist, tenants have %d pods, workers have %d, the executor counts %d and %d on standby)",
			exist, pods, sandboxes, counted, waiting)
		unowned = append(unowned, history.Object{Kind: history.KindUnowned, Name: name})
	}
	return unowned
}

func (fr *faultRun) usageAPI(t *testing.T) workload.UsageAPI {
	return workload.UsageAPI{URL: usageAdmins(t, fr.srv)[0], Token: fr.srv.admin.Token}
}

// flush waits until a router has stored the counts of all calls so far.
func (fr *faultRun) flush(t *testing.T, router string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), faultTimeout)
	defer cancel()
	testenv.Must(t, fr.Flush(ctx, fr.usageAPI(t), router))
}

// killRouter runs kill, and records the span of the calls whose counts may be lost. kill must return only once the
// router is dead.
func (fr *faultRun) killRouter(t *testing.T, router string, kill func()) {
	t.Helper()
	flushed := fr.Now()
	fr.flush(t, router)
	kill()
	fr.unflushed = new(fr.Since(flushed))
}

// awaitConsoleChange returns just as a tenant begins a change through the console, so that a fault can interrupt the change.
func (fr *faultRun) awaitConsoleChange(t *testing.T) {
	t.Helper()
	select {
	case <-fr.ConsoleChanges():
	case <-time.After(faultTimeout):
		t.Fatal("no tenant writes through the console")
	}
}

// await is testenv.Eventually with the longer faultTimeout.
func (fr *faultRun) await(t *testing.T, holds func() error) {
	t.Helper()
	deadline := time.Now().Add(faultTimeout)
	for err := holds(); err != nil; err = holds() {
		if time.Now().After(deadline) {
			t.Fatalf("after %s: %v", faultTimeout, err)
		}
		time.Sleep(200 * time.Millisecond)
	}
}

func (fr *faultRun) awaitRule(t *testing.T, rule func(*history.History) error) {
	t.Helper()
	fr.await(t, func() error { return fr.Check(rule) })
}

func (fr *faultRun) awaitRecovery(t *testing.T) {
	t.Helper()
	since := fr.Now()
	fr.awaitRule(t, func(h *history.History) error { return check.Recovered(h, since) })
}

// awaitRefusal returns once a tenant's write, begun from now on, has failed. It looks at requests and not at changes,
// because all tenants may be retrying a deletion, which is recorded only when it succeeds. keepUp is called before each
// look.
func (fr *faultRun) awaitRefusal(t *testing.T, keepUp func()) {
	t.Helper()
	since := fr.Now()
	fr.await(t, func() error {
		keepUp()
		return fr.Check(func(h *history.History) error {
			return same("a write has failed", slices.ContainsFunc(h.Requests, func(r history.Request) bool {
				return r.Began > since && r.What != history.Upload && r.Answer != history.Done
			}), true)
		})
	})
}

// awaitNoStorage waits until storage refuses both archives and usage. keepUp is called repeatedly, to keep the fault in
// place.
func (fr *faultRun) awaitNoStorage(t *testing.T, keepUp func()) (evidence string) {
	t.Helper()
	var refusal error
	fr.await(t, func() error {
		keepUp()
		refusal = fr.TryStorage(t.Context())
		return cmp.Or(same("an upload is refused", refusal != nil, true),
			same("usage waits", fr.srv.series(t)["tenon_usage_waiting"] > 0, true))
	})
	fr.awaitRefusal(t, keepUp)
	return fmt.Sprintf("usage waited, a change failed, and an upload got %.150q", refusal)
}

// awaitStorage waits until storage accepts archives and usage again.
func (fr *faultRun) awaitStorage(t *testing.T) {
	t.Helper()
	fr.await(t, func() error {
		return cmp.Or(fr.TryStorage(t.Context()), same("routers whose usage waits", fr.srv.series(t)["tenon_usage_waiting"], 0))
	})
}
