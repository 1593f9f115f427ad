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

// listenerJS records the events that it is sent, and returns them to a GET. With ?bodies it returns the objects.
const listenerJS = `const lines = [], bodies = [];
module.exports = async ({ request: r }) => {
	if (r.method === "GET") return { status: 200, body: ("bodies" in r.query ? bodies : lines).join("\n") };
	const h = r.headers, m = r.body.metadata;
	lines.push([h["x-fission-watch-name"], h["x-kubernetes-event-type"], h["x-kubernetes-object-type"],
		m.namespace, m.labels?.functionName ?? m.name].join(" ") + ";");
	bodies.push(JSON.stringify(r.body));
	return { status: 202, body: "" };
};`

// deployListener deploys listenerJS with exactly one instance, which is never stopped as idle.
func (ns *testNamespace) deployListener() {
	ns.t.Helper()
	ns.deploy(function{name: "listener", code: listenerJS, spec: func(s *fissionv1.FunctionSpec) {
		s.Concurrency, s.RequestsPerPod, s.RetainPods = 1, 10, 1
	}})
}

func (ns *testNamespace) watchTrigger(name, kind string, selector map[string]string) *fissionv1.KubernetesWatchTrigger {
	return &fissionv1.KubernetesWatchTrigger{ObjectMeta: ns.meta(name), Spec: fissionv1.KubernetesWatchTriggerSpec{
		Namespace: ns.name, Type: kind, LabelSelector: selector,
		FunctionReference: fissionv1.FunctionReference{Type: fissionv1.ReferenceByName, Name: "listener"},
	}}
}

func (ns *testNamespace) awaitWatch(name, reason string) {
	ns.t.Helper()
	testenv.Eventually(ns.t, func() error {
		trigger := &fissionv1.KubernetesWatchTrigger{ObjectMeta: ns.meta(name)}
		return cmp.Or(ns.read(trigger), same("the watch "+name, readyReason(trigger.Status.Conditions, trigger.Generation), reason))
	})
}

// awaitWatchEvent waits until the listener has received an event, and returns all the events that it has received.
func (ns *testNamespace) awaitWatchEvent(trigger, event, kind, name string) (all string) {
	ns.t.Helper()
	testenv.Eventually(ns.t, func() error {
		all = ns.get("/listener").body
		return lacks(all, fmt.Sprintf("%s %s %s %s %s;", trigger, event, kind, ns.name, name))
	})
	return all
}

func TestWatchOfPods(t *testing.T) {
	t.Parallel()
	ns, other := shared(t).tenant(t), shared(t).tenant(t)
	ns.deployListener()
	neverAnswers := function{name: "listener", code: "module.exports = () => new Promise(() => {});", spec: func(s *functionSpec) {
		s.FunctionTimeout = 3600
	}}
	other.create(append(other.objects(neverAnswers), other.watchTrigger("stuck", "pod", nil))...)
	ns.create(ns.watchTrigger("all", "POD", nil), ns.watchTrigger("some", "pod", map[string]string{"functionName": "absent"}))
	ns.awaitWatch("all", "Watching")
	ns.awaitWatch("some", "Watching")
	for _, in := range []*testNamespace{other, ns} {
		in.deploy(function{name: "worker", code: says("done")})
		in.await("/worker", 200)
	}
	omits(t, ns.awaitWatchEvent("all", "ADDED", "Pod", "worker"), "some ")

	ns.patch(ns.watchTrigger("some", "", nil), `{"spec":{"labelselector":{"functionName":"worker"}}}`)
	ns.awaitWatchEvent("some", "ADDED", "Pod", "worker")
	ns.delete(&fissionv1.Function{ObjectMeta: ns.meta("worker")})
	ns.awaitWatchEvent("some", "DELETED", "Pod", "worker")
	for line := range strings.Lines(ns.awaitWatchEvent("all", "DELETED", "Pod", "worker")) {
		contains(t, line, ns.name+" worker;") // and neither its own pods, nor a pool's, nor the other tenant's
	}
	omits(t, ns.get("/listener?bodies").want(t, 200, `"kind":"Pod"`).body, "Seed", `"tenon.dev/seal"`, "/drain/")
	testenv.Eventually(t, func() error {
		trigger := ns.watchTrigger("all", "", nil)
		return cmp.Or(ns.read(trigger), same("the last result", trigger.Status.LastResult, "202"))
	})
}

func TestWatchesThatCannotRunSayWhy(t *testing.T) {
	t.Parallel()
	ns := shared(t).tenant(t)
	nosy := ns.watchTrigger("nosy", "service", nil)
	nosy.Spec.Namespace = "kube-system"
	ns.create(nosy, ns.watchTrigger("garbled", "service", map[string]string{"a": "b,c!=d"}),
		ns.watchTrigger("services", "service", nil), ns.watchTrigger("jobs", "job", nil))
	ns.awaitEvent("Invalid", "only its own namespace")
	ns.awaitEvent("Invalid", "spec.labelselector")
	ns.awaitWatch("services", "FunctionNotFound")
	ns.create(ns.objects(function{name: "listener", code: listenerJS})...)
	ns.awaitWatch("services", "Watching")
	ns.awaitEvent("TypeNotServed", "no Jobs")
	ns.awaitWatch("nosy", "Invalid")
	ns.label(tenant.SuspendedLabel, "true")
	ns.awaitWatch("services", "Suspended")
}

func TestAWatchExistsOnlyWhileItIsNeeded(t *testing.T) {
	t.Parallel()
	ns := shared(t).namespace(t, unique("bench"))
	metrics := prometheus.NewRegistry()
	cluster := ns.ownCaches()
	// There is no pod to call for.
	controller := watch.New(watch.Options{Cluster: cluster, Streams: ownStreams(t), Metrics: metrics, Log: slog.New(slog.DiscardHandler)})
	ns.runController(cluster, controller, controller.Run)
	running := func(want float64) {
		t.Helper()
		testenv.Eventually(t, func() error {
			families, err := metrics.Gather()
			return cmp.Or(err, same("watches", families[0].GetMetric()[0].GetGauge().GetValue(), want))
		})
	}
	ns.create(ns.objects(function{name: "listener"})[2])
	for i := range watch.MaxTriggers + 1 {
		ns.create(ns.watchTrigger(fmt.Sprintf("w%03d", i), "pod", nil))
	}
	last := fmt.Sprintf("w%03d", watch.MaxTriggers)
	ns.awaitWatch(last, "TooManyWatches")
	running(watch.MaxTriggers)
	ns.delete(ns.watchTrigger("w000", "", nil))
	ns.delete(ns.watchTrigger("w001", "", nil))
	ns.awaitWatch(last, "Watching")
	running(watch.MaxTriggers - 1)
	testenv.Must(t, controller.Remove(t.Context(), tenant.Tenant{Name: ns.name}))
	running(0)
}
