package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/router/canary"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

// split returns a trigger at /<name> that gives the function newer the weight, and the function "old" the rest of 100.
func (ns *testNamespace) split(name, newer string, weight int64) *fissionv1.HTTPTrigger {
	weights := fissionv1.FunctionReference{
		Type: fissionv1.ReferenceByWeights, FunctionWeights: map[string]int64{"old": 100 - weight, newer: weight},
	}
	return ns.trigger(name, "", fissionv1.HTTPTriggerSpec{Host: ns.host(), RelativeURL: "/" + name, FunctionReference: weights})
}

// canary returns a CanaryConfig, with no status, for the trigger of the same name.
func (ns *testNamespace) canary(name, newer string, increment int) *fissionv1.CanaryConfig {
	return &fissionv1.CanaryConfig{ObjectMeta: ns.meta(name), Spec: fissionv1.CanaryConfigSpec{
		Trigger: name, OldFunction: "old", NewFunction: newer,
		WeightIncrement: increment, Duration: "1s", FailureThreshold: 10, FailureType: "status-code",
	}}
}

func (ns *testNamespace) canaryIs(name, status, reason string) error {
	c := &fissionv1.CanaryConfig{ObjectMeta: ns.meta(name)}
	return cmp.Or(ns.read(c), same("the canary "+name, c.Status.Status+" "+readyReason(c.Status.Conditions, 0), status+" "+reason))
}

func (ns *testNamespace) awaitCanary(name, status, reason string) {
	ns.t.Helper()
	testenv.Eventually(ns.t, func() error { return ns.canaryIs(name, status, reason) })
}

func (ns *testNamespace) weights(name string) string {
	ns.t.Helper()
	trigger := &fissionv1.HTTPTrigger{ObjectMeta: ns.meta(name)}
	testenv.Must(ns.t, ns.read(trigger))
	return fmt.Sprint(trigger.Spec.FunctionReference.FunctionWeights)
}

// notFoundOnQueryJS answers 404, which is the caller's fault and not the function's, to any request that has a query.
const notFoundOnQueryJS = `module.exports = async ({ request }) => ({ status: request.url.includes("?") ? 404 : 200, body: "" });`

func TestCanaries(t *testing.T) {
	t.Parallel()
	ns := shared(t).tenant(t)
	for name, code := range map[string]string{
		"old": says("old"), "good": notFoundOnQueryJS, "unloadable": "syntax error(",
		"refusing": `module.exports = async () => ({ status: 500, body: "" });`,
	} {
		ns.create(ns.objects(function{name: name, code: code})[:3]...)
	}
	ns.create(ns.split("up", "good", 0), ns.canary("up", "good", 40))
	for _, name := range []string{"unloadable", "refusing"} {
		ns.create(ns.split(name, name, 50), ns.canary(name, name, 20))
	}

	ns.awaitCanary("up", "pending", "WaitingForCalls")
	equal(t, "the weights after the one step that needs no calls", ns.weights("up"), "map[good:40 old:60]")
	testenv.Eventually(t, func() error {
		ns.get("/up")
		ns.get("/up?mistake")
		ns.get("/refusing")
		ns.get("/unloadable")
		return cmp.Or(ns.canaryIs("up", "succeeded", "Succeeded"),
			ns.canaryIs("refusing", "failed", "RolledBack"), ns.canaryIs("unloadable", "failed", "RolledBack"))
	})
	equal(t, "the weights", ns.weights("up"), "map[good:100 old:0]")
	equal(t, "the weights", ns.weights("refusing"), "map[old:100 refusing:0]")
	equal(t, "the weights", ns.weights("unloadable"), "map[old:100 unloadable:0]")
	ns.awaitEvent("Stepped", `"good" has a weight of 80, and "old" of 20`)
	ns.awaitEvent("RolledBack", `calls to "refusing" failed at a weight of 50`, "the threshold is 10%")
}

func TestCanaryIgnoresTheTenantsRateLimit(t *testing.T) {
	t.Parallel()
	ns := shared(t).tenantOnPlan(t, object{"calls": object{"perSecond": 5, "burst": 5}})
	for _, name := range []string{"old", "good"} {
		ns.create(ns.objects(function{
			name: name, code: says(name), spec: func(s *fissionv1.FunctionSpec) { s.RequestsPerPod = 20 },
		})[:3]...)
	}
	ns.create(ns.split("up", "good", 90))
	ns.awaitTrigger("up", "Routed")
	c := ns.canary("up", "good", 10)
	refused := 0
	c.Spec.FailureThreshold = 0
	ns.create(c)
	testenv.Eventually(t, func() error {
		for _, a := range concurrently(20, func() answer { return ns.get("/up") }) {
			if a.status == 429 {
				refused++
			}
		}
		return cmp.Or(ns.canaryIs("up", "succeeded", "Succeeded"), same("calls were refused", refused > 0, true))
	})
}

func TestCanariesThatCannotRunSayWhy(t *testing.T) {
	t.Parallel()
	ns := sharedPlain(t).tenant(t)
	for _, name := range []string{"old", "new"} {
		ns.create(ns.objects(function{name: name, code: says(name)})[:3]...)
	}
	first, second, still := ns.canary("a", "new", 20), ns.canary("b", "new", 20), ns.canary("still", "new", 0)
	first.Spec.Duration, second.Spec.Duration, second.Spec.Trigger = "1h", "1h", "a"
	ns.create(first, second, still, ns.canary("lost", "new", 20), ns.canary("plain", "new", 20), ns.canary("missing", "gone", 20))
	ns.create(ns.split("a", "new", 0), ns.split("missing", "gone", 0),
		ns.trigger("plain", "old", fissionv1.HTTPTriggerSpec{Host: ns.host(), RelativeURL: "/plain"}))
	for name, reason := range map[string]string{
		"a": "Progressing", "b": "Duplicate", "still": "Invalid",
		"lost": "TriggerNotFound", "plain": "TriggerNotWeighted", "missing": "FunctionNotFound",
	} {
		ns.awaitCanary(name, "pending", reason)
	}
	ns.awaitEvent("Invalid", "weightincrement is 0")
	ns.delete(first)
	ns.awaitCanary("b", "pending", "Progressing")
	ns.label(tenant.SuspendedLabel, "true")
	ns.awaitCanary("b", "pending", "Suspended")
	equal(t, "the weights", ns.weights("missing"), "map[gone:0 old:100]")
}

// scriptedRouters is a fake that reports one more call at each reading. The calls fail for the function "bad".
type scriptedRouters struct {
	calls  atomic.Int64
	silent atomic.Bool
}

func (r *scriptedRouters) Read(_ context.Context, s canary.Subject) (_ []canary.Reading, err error) {
	counts := canary.Counts{Succeeded: r.calls.Add(1)}
	if s.Function == "bad" {
		counts = canary.Counts{Failed: counts.Succeeded}
	}
	if s.Trigger == "silent" && r.silent.Load() {
		err = errors.New("the other router does not answer")
	}
	return []canary.Reading{{Series: "one", Counts: counts}}, err
}

// interceptingClient is a client that passes each Patch to around, which can delay or fail it.
type interceptingClient struct {
	client.WithWatch
	around func(obj client.Object, write func() error) error
}

func (c interceptingClient) Patch(ctx context.Context, obj client.Object, patch client.Patch, options ...client.PatchOption) error {
	return c.around(obj, func() error { return c.WithWatch.Patch(ctx, obj, patch, options...) })
}

func passThrough(_ client.Object, write func() error) error { return write() }

// runCanaryController runs a canary controller in the test's process.
func (ns *testNamespace) runCanaryController(routers canary.Routers, around func(client.Object, func() error) error) (stop func()) {
	cluster := ns.ownCaches()
	cluster.Client = interceptingClient{cluster.Client, around}
	controller := canary.New(canary.Options{Cluster: cluster, Routers: routers, Log: slog.New(slog.DiscardHandler)})
	return ns.runController(cluster, controller, controller.Run)
}

// canaryNamespace makes the test parallel, and returns a namespace that is no tenant, with the functions old, good and bad.
func (s *server) canaryNamespace(t *testing.T) *testNamespace {
	t.Helper()
	t.Parallel()
	ns := s.namespace(t, unique("bench"))
	for _, name := range []string{"old", "good", "bad"} {
		ns.create(ns.objects(function{name: name})[2])
	}
	return ns
}

func TestCanaryTakesNoStepOfAFormerLeader(t *testing.T) {
	ns := shared(t).canaryNamespace(t)
	ns.create(ns.split("up", "good", 0), ns.canary("up", "good", 50))
	stalled, resumed, wrote := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	var first sync.Once
	ns.runCanaryController(&scriptedRouters{}, func(obj client.Object, write func() error) error {
		if _, ok := obj.(*fissionv1.HTTPTrigger); ok {
			first.Do(func() {
				close(stalled)
				_ = lifecycle.Await(t.Context(), resumed)
				wrote <- write()
			})
			return errors.New("it no longer leads")
		}
		return write()
	})
	<-stalled
	ns.runCanaryController(&scriptedRouters{}, passThrough)
	ns.awaitCanary("up", "succeeded", "Succeeded")
	close(resumed)
	equal(t, "its late write is a conflict", apierrors.IsConflict(<-wrote), true)
	equal(t, "the weights", ns.weights("up"), "map[good:100 old:0]")
}

func TestCanaryYieldsToAnEditOfItsTrigger(t *testing.T) {
	ns := shared(t).canaryNamespace(t)
	trigger := ns.split("up", "good", 0)
	ns.create(trigger, ns.canary("up", "good", 50))
	edit := sync.OnceValue(func() error {
		trigger.Spec.FunctionReference.FunctionWeights = map[string]int64{"old": 90, "good": 5, "bad": 5}
		return ns.srv.kube.Update(t.Context(), trigger)
	})
	ns.runCanaryController(&canary.Counter{}, func(obj client.Object, write func() error) error {
		if _, ok := obj.(*fissionv1.HTTPTrigger); ok {
			return cmp.Or(edit(), write())
		}
		return write()
	})
	ns.awaitCanary("up", "pending", "WaitingForCalls")
	equal(t, "the weights", ns.weights("up"), "map[bad:5 good:5 old:90]")
}

func TestCanaryRollbackOutlivesItsLeader(t *testing.T) {
	ns := shared(t).canaryNamespace(t)
	ns.create(ns.split("early", "bad", 30), ns.canary("early", "bad", 20), ns.split("late", "bad", 30), ns.canary("late", "bad", 20))
	var lateIsBack atomic.Bool
	stop := ns.runCanaryController(&scriptedRouters{}, func(obj client.Object, write func() error) error {
		_, isTrigger := obj.(*fissionv1.HTTPTrigger)
		switch late := obj.GetName() == "late"; {
		case isTrigger && late:
			lateIsBack.Store(true)
		case isTrigger, late && lateIsBack.Load():
			return errors.New("the leader has died")
		}
		return write()
	})
	ns.awaitCanary("early", "pending", "RollingBack")
	testenv.Eventually(t, func() error { return same("the weights", ns.weights("late"), "map[bad:0 old:100]") })
	stop()

	ns.runCanaryController(&canary.Counter{}, passThrough)
	for _, name := range []string{"early", "late"} {
		ns.awaitCanary(name, "failed", "RolledBack")
		equal(t, "the weights of "+name, ns.weights(name), "map[bad:0 old:100]")
	}
}

func TestCanaryWaitsForASilentRouter(t *testing.T) {
	ns := shared(t).canaryNamespace(t)
	ns.create(ns.split("silent", "good", 60), ns.canary("silent", "good", 40))
	routers := &scriptedRouters{}
	routers.silent.Store(true)
	ns.runCanaryController(routers, passThrough)
	ns.awaitCanary("silent", "pending", "RoutersSilent")
	equal(t, "the weights", ns.weights("silent"), "map[good:60 old:40]")
	routers.silent.Store(false)
	ns.awaitCanary("silent", "succeeded", "Succeeded")
}

func TestACanaryMovesAnAlias(t *testing.T) {
	t.Parallel()
	u := sharedPlain(t).user(t)
	u.addFunction("shop", "python", pythonSays("old"), object{"public": true})
	u.api("PUT", "/functions/shop/code", object{"code": pythonSays("new"), "preview": true}).want(t, 200)
	for name, spec := range map[string]fissionv1.FunctionAliasSpec{
		"live":   {FunctionName: "shop", Version: "shop-v1"},
		"pinned": {FunctionName: "shop", PackageDigest: "sha256:" + strings.Repeat("0", 64)},
	} {
		alias := &fissionv1.FunctionAlias{ObjectMeta: u.meta(name), Spec: spec}
		ref := fissionv1.FunctionReference{Type: fissionv1.ReferenceByName, Name: "shop", Alias: name}
		c := u.canary(name, "shop-v2", 100)
		c.Spec.OldFunction = "shop-v1"
		u.create(alias, u.trigger(name, "", fissionv1.HTTPTriggerSpec{RelativeURL: "/" + name, FunctionReference: ref}), c)
	}
	u.awaitCanary("pinned", "failed", "AliasPinned")
	u.awaitCanary("live", "pending", "WaitingForCalls")
	stored := func() string {
		alias := &fissionv1.FunctionAlias{ObjectMeta: u.meta("live")}
		testenv.Must(t, u.read(alias))
		return string(asJSON(alias.Spec))
	}
	equal(t, "the alias before any call", stored(), `{"functionName":"shop","version":"shop-v1","weight":0,"secondaryVersion":"shop-v2"}`)
	testenv.Eventually(t, func() error {
		return cmp.Or(u.fn("/live").is(200, "new"), u.canaryIs("live", "succeeded", "Succeeded"))
	})
	equal(t, "the alias", stored(), `{"functionName":"shop","version":"shop-v2"}`)
}
