package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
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

// split returns a trigger at /<name> that gives newer that weight, and "old" the rest of 100.
func (sp *space) split(name, newer string, weight int64) *fissionv1.HTTPTrigger {
	weights := fissionv1.FunctionReference{Type: fissionv1.ReferenceByWeights, FunctionWeights: map[string]int64{"old": 100 - weight, newer: weight}}
	return sp.trigger(name, "", fissionv1.HTTPTriggerSpec{Host: sp.host(), RelativeURL: "/" + name, FunctionReference: weights})
}

// canary returns one for the trigger of its name, with no status.
func (sp *space) canary(name, newer string, increment int) *fissionv1.CanaryConfig {
	return &fissionv1.CanaryConfig{ObjectMeta: sp.meta(name), Spec: fissionv1.CanaryConfigSpec{
		Trigger: name, OldFunction: "old", NewFunction: newer, WeightIncrement: increment, Duration: "1s", FailureThreshold: 10, FailureType: "status-code",
	}}
}

func (sp *space) canaryIs(name, status, reason string) error {
	c := &fissionv1.CanaryConfig{ObjectMeta: sp.meta(name)}
	return cmp.Or(sp.read(c), same("the canary "+name, c.Status.Status+" "+readyReason(c.Status.Conditions, 0), status+" "+reason))
}

func (sp *space) awaitCanary(name, status, reason string) {
	sp.t.Helper()
	testenv.Eventually(sp.t, func() error { return sp.canaryIs(name, status, reason) })
}

func (sp *space) weights(name string) string {
	sp.t.Helper()
	trigger := &fissionv1.HTTPTrigger{ObjectMeta: sp.meta(name)}
	testenv.Must(sp.t, sp.read(trigger))
	return fmt.Sprint(trigger.Spec.FunctionReference.FunctionWeights)
}

// picky blames the caller for any query.
const picky = `module.exports = async ({ request }) => ({ status: request.url.includes("?") ? 404 : 200, body: "" });`

func TestCanaries(t *testing.T) {
	t.Parallel()
	sp := shared(t).tenant(t)
	for name, code := range map[string]string{
		"old": says("old"), "good": picky, "unloadable": "syntax error(", "refusing": `module.exports = async () => ({ status: 500, body: "" });`,
	} {
		sp.create(sp.objects(function{name: name, code: code})[:3]...)
	}
	sp.create(sp.split("up", "good", 0), sp.canary("up", "good", 40))
	for _, name := range []string{"unloadable", "refusing"} {
		sp.create(sp.split(name, name, 50), sp.canary(name, name, 20))
	}

	sp.awaitCanary("up", "pending", "WaitingForCalls")
	equal(t, "the weights after the one step that needs no calls", sp.weights("up"), "map[good:40 old:60]")
	testenv.Eventually(t, func() error {
		sp.get("/up")
		sp.get("/up?mistake")
		sp.get("/refusing")
		sp.get("/unloadable")
		return cmp.Or(sp.canaryIs("up", "succeeded", "Succeeded"), sp.canaryIs("refusing", "failed", "RolledBack"), sp.canaryIs("unloadable", "failed", "RolledBack"))
	})
	equal(t, "the weights", sp.weights("up"), "map[good:100 old:0]")
	equal(t, "the weights", sp.weights("refusing"), "map[old:100 refusing:0]")
	equal(t, "the weights", sp.weights("unloadable"), "map[old:100 unloadable:0]")
	sp.awaitEvent("Stepped", `"good" has a weight of 80, and "old" of 20`)
	sp.awaitEvent("RolledBack", `calls to "refusing" failed at a weight of 50`, "the threshold is 10%")
}

func TestCanaryIgnoresTheTenantsRateLimit(t *testing.T) {
	t.Parallel()
	sp := shared(t).tenantOn(t, object{"calls": object{"perSecond": 5, "burst": 5}})
	for _, name := range []string{"old", "good"} {
		sp.create(sp.objects(function{name: name, code: says(name), spec: func(s *fissionv1.FunctionSpec) { s.RequestsPerPod = 20 }})[:3]...)
	}
	sp.create(sp.split("up", "good", 90))
	sp.awaitTrigger("up", "Routed")
	c, refused := sp.canary("up", "good", 10), 0
	c.Spec.FailureThreshold = 0
	sp.create(c)
	testenv.Eventually(t, func() error {
		for _, a := range atOnce(20, func() answer { return sp.get("/up") }) {
			if a.status == 429 {
				refused++
			}
		}
		return cmp.Or(sp.canaryIs("up", "succeeded", "Succeeded"), same("calls were refused", refused > 0, true))
	})
}

func TestCanariesThatCannotRunSayWhy(t *testing.T) {
	t.Parallel()
	sp := shared(t).tenant(t)
	for _, name := range []string{"old", "new"} {
		sp.create(sp.objects(function{name: name, code: says(name)})[:3]...)
	}
	first, second, still := sp.canary("a", "new", 20), sp.canary("b", "new", 20), sp.canary("still", "new", 0)
	first.Spec.Duration, second.Spec.Duration, second.Spec.Trigger = "1h", "1h", "a"
	sp.create(first, second, still, sp.canary("lost", "new", 20), sp.canary("plain", "new", 20), sp.canary("missing", "gone", 20))
	sp.create(sp.split("a", "new", 0), sp.split("missing", "gone", 0), sp.trigger("plain", "old", fissionv1.HTTPTriggerSpec{Host: sp.host(), RelativeURL: "/plain"}))
	for name, reason := range map[string]string{
		"a": "Progressing", "b": "Duplicate", "still": "Invalid", "lost": "TriggerNotFound", "plain": "TriggerNotWeighted", "missing": "FunctionNotFound",
	} {
		sp.awaitCanary(name, "pending", reason)
	}
	sp.awaitEvent("Invalid", "weightincrement is 0")
	sp.delete(first)
	sp.awaitCanary("b", "pending", "Progressing")
	sp.label(tenant.SuspendedLabel, "true")
	sp.awaitCanary("b", "pending", "Suspended")
	equal(t, "the weights", sp.weights("missing"), "map[gone:0 old:100]")
}

// scriptedRouters have one more call at each reading, which fails for the function "bad".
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

// interrupted leaves each write to the test.
type interrupted struct {
	client.WithWatch
	around func(obj client.Object, write func() error) error
}

func (c interrupted) Patch(ctx context.Context, obj client.Object, patch client.Patch, options ...client.PatchOption) error {
	return c.around(obj, func() error { return c.WithWatch.Patch(ctx, obj, patch, options...) })
}

func unhindered(_ client.Object, write func() error) error { return write() }

func (sp *space) leadCanaries(routers canary.Routers, around func(client.Object, func() error) error) (stop func()) {
	cluster := sp.ownCaches()
	cluster.Client = interrupted{cluster.Client, around}
	controller := canary.New(canary.Options{Cluster: cluster, Routers: routers, Log: slog.New(slog.DiscardHandler)})
	return sp.lead(cluster, controller, controller.Run)
}

func (s *server) canaryBench(t *testing.T) *space {
	t.Helper()
	t.Parallel()
	sp := s.namespace(t, unique("bench"))
	for _, name := range []string{"old", "good", "bad"} {
		sp.create(sp.objects(function{name: name})[2])
	}
	return sp
}

func TestCanaryTakesNoStepOfAFormerLeader(t *testing.T) {
	sp := shared(t).canaryBench(t)
	sp.create(sp.split("up", "good", 0), sp.canary("up", "good", 50))
	stalled, resumed, wrote := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	var first sync.Once
	sp.leadCanaries(&scriptedRouters{}, func(obj client.Object, write func() error) error {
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
	sp.leadCanaries(&scriptedRouters{}, unhindered)
	sp.awaitCanary("up", "succeeded", "Succeeded")
	close(resumed)
	equal(t, "its late write is a conflict", apierrors.IsConflict(<-wrote), true)
	equal(t, "the weights", sp.weights("up"), "map[good:100 old:0]")
}

func TestCanaryYieldsToAnEditOfItsTrigger(t *testing.T) {
	sp := shared(t).canaryBench(t)
	trigger := sp.split("up", "good", 0)
	sp.create(trigger, sp.canary("up", "good", 50))
	edit := sync.OnceValue(func() error {
		trigger.Spec.FunctionReference.FunctionWeights = map[string]int64{"old": 90, "good": 5, "bad": 5}
		return sp.srv.kube.Update(t.Context(), trigger)
	})
	sp.leadCanaries(&canary.Counter{}, func(obj client.Object, write func() error) error {
		if _, ok := obj.(*fissionv1.HTTPTrigger); ok {
			return cmp.Or(edit(), write())
		}
		return write()
	})
	sp.awaitCanary("up", "pending", "WaitingForCalls")
	equal(t, "the weights", sp.weights("up"), "map[bad:5 good:5 old:90]")
}

func TestCanaryRollbackOutlivesItsLeader(t *testing.T) {
	sp := shared(t).canaryBench(t)
	sp.create(sp.split("early", "bad", 30), sp.canary("early", "bad", 20), sp.split("late", "bad", 30), sp.canary("late", "bad", 20))
	var lateIsBack atomic.Bool
	stop := sp.leadCanaries(&scriptedRouters{}, func(obj client.Object, write func() error) error {
		_, isTrigger := obj.(*fissionv1.HTTPTrigger)
		switch late := obj.GetName() == "late"; {
		case isTrigger && late:
			lateIsBack.Store(true)
		case isTrigger, late && lateIsBack.Load():
			return errors.New("the leader has died")
		}
		return write()
	})
	sp.awaitCanary("early", "pending", "RollingBack")
	testenv.Eventually(t, func() error { return same("the weights", sp.weights("late"), "map[bad:0 old:100]") })
	stop()

	sp.leadCanaries(&canary.Counter{}, unhindered)
	for _, name := range []string{"early", "late"} {
		sp.awaitCanary(name, "failed", "RolledBack")
		equal(t, "the weights of "+name, sp.weights(name), "map[bad:0 old:100]")
	}
}

func TestCanaryWaitsForASilentRouter(t *testing.T) {
	sp := shared(t).canaryBench(t)
	sp.create(sp.split("silent", "good", 60), sp.canary("silent", "good", 40))
	routers := &scriptedRouters{}
	routers.silent.Store(true)
	sp.leadCanaries(routers, unhindered)
	sp.awaitCanary("silent", "pending", "RoutersSilent")
	equal(t, "the weights", sp.weights("silent"), "map[good:60 old:40]")
	routers.silent.Store(false)
	sp.awaitCanary("silent", "succeeded", "Succeeded")
}
