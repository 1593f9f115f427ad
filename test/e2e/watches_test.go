package e2e

import (
	"cmp"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/trigger/watch"
	"github.com/tenon-faas/tenon/test/testenv"
)

// listenerJS remembers the events that it is sent, and tells them to a GET. With ?bodies it tells the objects.
const listenerJS = `const lines = [], bodies = [];
module.exports = async ({ request: r }) => {
	if (r.method === "GET") return { status: 200, body: ("bodies" in r.query ? bodies : lines).join("\n") };
	const h = r.headers, m = r.body.metadata;
	lines.push([h["x-fission-watch-name"], h["x-kubernetes-event-type"], h["x-kubernetes-object-type"], m.namespace, m.labels?.functionName ?? m.name].join(" ") + ";");
	bodies.push(JSON.stringify(r.body));
	return { status: 202, body: "" };
};`

// listener deploys that with one instance, which stays.
func (sp *space) listener() {
	sp.t.Helper()
	sp.deploy(function{name: "listener", code: listenerJS, spec: func(s *fissionv1.FunctionSpec) { s.Concurrency, s.RequestsPerPod, s.RetainPods = 1, 10, 1 }})
}

func (sp *space) watchTrigger(name, kind string, selector map[string]string) *fissionv1.KubernetesWatchTrigger {
	return &fissionv1.KubernetesWatchTrigger{ObjectMeta: sp.meta(name), Spec: fissionv1.KubernetesWatchTriggerSpec{
		Namespace: sp.name, Type: kind, LabelSelector: selector, FunctionReference: fissionv1.FunctionReference{Type: fissionv1.ReferenceByName, Name: "listener"},
	}}
}

func (sp *space) awaitWatch(name, reason string) {
	sp.t.Helper()
	testenv.Eventually(sp.t, func() error {
		trigger := &fissionv1.KubernetesWatchTrigger{ObjectMeta: sp.meta(name)}
		return cmp.Or(sp.read(trigger), same("the watch "+name, readyReason(trigger.Status.Conditions, trigger.Generation), reason))
	})
}

// heard waits for an event, and returns all that the listener has had.
func (sp *space) heard(trigger, event, kind, name string) (all string) {
	sp.t.Helper()
	testenv.Eventually(sp.t, func() error {
		all = sp.get("/listener").body
		return lacks(all, fmt.Sprintf("%s %s %s %s %s;", trigger, event, kind, sp.name, name))
	})
	return all
}

func TestWatchOfPods(t *testing.T) {
	t.Parallel()
	sp, other := shared(t).tenant(t), shared(t).tenant(t)
	sp.listener()
	other.create(append(other.objects(function{name: "listener", code: "module.exports = () => new Promise(() => {});", spec: func(s *fissionv1.FunctionSpec) {
		s.FunctionTimeout = 3600
	}}), other.watchTrigger("stuck", "pod", nil))...)
	sp.create(sp.watchTrigger("all", "POD", nil), sp.watchTrigger("some", "pod", map[string]string{"functionName": "absent"}))
	sp.awaitWatch("all", "Watching")
	sp.awaitWatch("some", "Watching")
	for _, in := range []*space{other, sp} {
		in.deploy(function{name: "worker", code: says("done")})
		in.await("/worker", 200)
	}
	omits(t, sp.heard("all", "ADDED", "Pod", "worker"), "some ")

	sp.patch(sp.watchTrigger("some", "", nil), `{"spec":{"labelselector":{"functionName":"worker"}}}`)
	sp.heard("some", "ADDED", "Pod", "worker")
	sp.delete(&fissionv1.Function{ObjectMeta: sp.meta("worker")})
	sp.heard("some", "DELETED", "Pod", "worker")
	for line := range strings.Lines(sp.heard("all", "DELETED", "Pod", "worker")) {
		contains(t, line, sp.name+" worker;") // and neither its own pods, nor a pool's, nor the other tenant's
	}
	omits(t, sp.get("/listener?bodies").want(t, 200, `"kind":"Pod"`).body, "Seed", `"tenon.dev/seal"`, "/drain/")
	testenv.Eventually(t, func() error {
		trigger := sp.watchTrigger("all", "", nil)
		return cmp.Or(sp.read(trigger), same("the last result", trigger.Status.LastResult, "202"))
	})
}

func TestWatchesThatCannotRunSayWhy(t *testing.T) {
	t.Parallel()
	sp := shared(t).tenant(t)
	nosy := sp.watchTrigger("nosy", "service", nil)
	nosy.Spec.Namespace = "kube-system"
	sp.create(nosy, sp.watchTrigger("garbled", "service", map[string]string{"a": "b,c!=d"}), sp.watchTrigger("services", "service", nil), sp.watchTrigger("jobs", "job", nil))
	sp.awaitEvent("Invalid", "only its own namespace")
	sp.awaitEvent("Invalid", "spec.labelselector")
	sp.awaitWatch("services", "FunctionNotFound")
	sp.create(sp.objects(function{name: "listener", code: listenerJS})...)
	sp.awaitWatch("services", "Watching")
	sp.awaitEvent("TypeNotServed", "no Jobs")
	sp.awaitWatch("nosy", "Invalid")
	sp.label(tenant.SuspendedLabel, "true")
	sp.awaitWatch("services", "Suspended")
}

func TestAWatchExistsOnlyWhileItIsNeeded(t *testing.T) {
	t.Parallel()
	sp, metrics := shared(t).namespace(t, unique("bench")), prometheus.NewRegistry()
	cluster := sp.ownCaches()
	// There is no pod to call for.
	controller := watch.New(watch.Options{Cluster: cluster, Streams: ownStreams(t), Metrics: metrics, Log: slog.New(slog.DiscardHandler)})
	sp.lead(cluster, controller, controller.Run)
	running := func(want float64) {
		t.Helper()
		testenv.Eventually(t, func() error {
			families, err := metrics.Gather()
			return cmp.Or(err, same("watches", families[0].GetMetric()[0].GetGauge().GetValue(), want))
		})
	}
	sp.create(sp.objects(function{name: "listener"})[2])
	for i := range watch.MaxTriggers + 1 {
		sp.create(sp.watchTrigger(fmt.Sprintf("w%03d", i), "pod", nil))
	}
	last := fmt.Sprintf("w%03d", watch.MaxTriggers)
	sp.awaitWatch(last, "TooManyWatches")
	running(watch.MaxTriggers)
	sp.delete(sp.watchTrigger("w000", "", nil))
	sp.delete(sp.watchTrigger("w001", "", nil))
	sp.awaitWatch(last, "Watching")
	running(watch.MaxTriggers - 1)
	testenv.Must(t, controller.Remove(t.Context(), tenant.Tenant{Name: sp.name}))
	running(0)
}
