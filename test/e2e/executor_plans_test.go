package e2e

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

// serverForCounting returns a server on which awaitRunning can count one tenant's instances.
func serverForCounting(t *testing.T) *server {
	t.Helper()
	if onCluster {
		return shared(t)
	}
	return startPlain(t)
}

// awaitRunning waits until the tenant has want instances. On a cluster builds count too, and for 0 they do everywhere.
func (ns *testNamespace) awaitRunning(want int) {
	ns.t.Helper()
	if placementOf(ns.t) == inWorkers {
		ns.awaitCounted(want)
		return
	}
	testenv.Eventually(ns.t, func() error {
		if onCluster {
			var pods corev1.PodList
			err := ns.srv.kube.List(ns.t.Context(), &pods, client.InNamespace(ns.name), client.HasLabels{kube.InstanceLabel})
			return cmp.Or(err, same("pods", len(pods.Items), want))
		}
		if want == 0 {
			return same("processes", ns.srv.running(ns.t), 0)
		}
		return same("instances", ns.srv.metric(ns.t, "tenon_instances"), float64(want))
	})
}

// awaitCounted waits until the operator's page shows want instances and builds for the tenant.
func (ns *testNamespace) awaitCounted(want int) {
	ns.t.Helper()
	operator := ns.srv.visitAs(ns.t, ns.srv.admin.Token)
	testenv.Eventually(ns.t, func() error {
		return operator.page("/operator/tenants/"+ns.name).is(200, fmt.Sprintf("<dt>Instances</dt><dd>%d</dd>", want))
	})
}

func (ns *testNamespace) deployActions(names ...string) {
	ns.t.Helper()
	for _, name := range names {
		ns.deploy(function{name: name, code: testdata(ns.t, "actions.js"), spec: func(f *functionSpec) { f.FunctionTimeout = 600 }})
	}
}

// slowBuild makes a Package whose build lasts until the test ends.
func (ns *testNamespace) slowBuild(name string) {
	ns.t.Helper()
	objects := ns.objects(function{name: name, code: says("built"), source: true})
	objects[1].(*fissionv1.Package).Spec.BuildCommand = "sleep 600"
	ns.create(objects[:2]...)
}

func TestTheQuotaOfPods(t *testing.T) {
	t.Parallel()
	ns := serverForCounting(t).tenantOnPlan(t, object{"quotas": object{"pods": 2}})
	ns.deployActions("a", "b", "c")
	ns.get("/a").want(t, 200)
	b := ns.hold("/b").keepAlive()
	c := ns.hold("/c").keepAlive() // evicts a's idle instance
	ns.awaitRunning(2)

	ns.get("/a").want(t, 429, "pods has the limit 2, with 2 in use")
	ns.awaitEvent("QuotaReached", "pods has the limit 2")

	ns.setOwnPlan(object{"quotas": object{"pods": 1, "limitsMemory": "1Gi"}})
	ns.deploy(function{name: "large", code: says("hi"), env: func(e *fissionv1.EnvironmentSpec) {
		e.Resources = raw(`{"limits":{"memory":"2Gi"}}`)
	}})
	ns.awaitEvent("OverQuota", "limitsMemory, whose limit is 1Gi")
	ns.get("/large").want(t, 500, "too large for the tenant's plan")
	b.release().want(t, 200)
	c.release().want(t, 200)
	ns.awaitRunning(1)
}

func TestStandardRunsTwentyFunctionsBesideABuild(t *testing.T) {
	t.Parallel()
	ns := sharedPlain(t).tenant(t, tenant.PlanLabel, plan.Standard)
	marker := unique("running")
	held := make([]heldCall, 20)
	for i := range held {
		ns.deployActions(fmt.Sprint("f", i))
		held[i] = ns.beginCall(fmt.Sprint("/f", i), marker).keepAlive()
	}
	testenv.Eventually(t, func() error {
		return same("functions that run at once", strings.Count(ns.srv.output.String(), marker), len(held))
	})
	ns.create(ns.objects(function{name: "built", language: golang, code: goSays("hi")})[:2]...)
	ns.awaitBuild("built", "succeeded")
	for _, call := range held {
		call.release().want(t, 200)
	}
}

func TestASuspendedTenantHasNoInstancePoolOrBuild(t *testing.T) {
	t.Parallel()
	ns := serverForCounting(t).tenant(t)
	ns.deploy(function{name: "w", code: testdata(t, "actions.js"), spec: func(f *functionSpec) { f.InvokeStrategy = newdeploy(1, 1) }})
	ns.create(ns.objects(function{name: "pooled", env: withPool(1)})[0])
	ns.slowBuild("slow")
	running := 2
	if onCluster && placementOf(t) != inWorkers { // where the build counts too. In workers it does, but there is no pool.
		running++
	}
	ns.awaitBuild("slow", "running")
	ns.awaitRunning(running)
	held := ns.hold("/w")

	ns.label(tenant.SuspendedLabel, "true")
	ns.await("/w", 403)
	held.release().want(t, 200)
	ns.awaitRunning(0)
	ns.awaitPhase(tenant.Suspended)
	pkg := ns.awaitBuild("slow", "running")
	ns.patch(pkg, `{"status":{"buildlog":"cut"}}`)

	ns.label(tenant.SuspendedLabel, nil)
	ns.awaitRunning(running)
	testenv.Eventually(t, func() error {
		return same("the build has begun again", ns.awaitBuild("slow", "running").Status.BuildLog != "cut", true)
	})
	ns.await("/w", 200)
}

func TestABusyTenantCannotKeepTheWholeMachine(t *testing.T) {
	t.Parallel()
	s := start(t, "--max-instances", "2")
	busy, quiet := s.tenant(t), s.tenant(t)
	busy.deployActions("w")
	quiet.deployActions("w")
	traffic := startLoad(t, 8, func() answer { return busy.get("/w/sleep/50") })
	s.awaitMetric(t, "tenon_instances", 2)
	quiet.get("/w").want(t, 200)
	countBodies(t, traffic.stop(t))
}

func TestOneTenantsBuildsHoldUpNoOthers(t *testing.T) {
	t.Parallel()
	flood, quiet := shared(t).tenant(t), shared(t).tenant(t)
	for i := range 50 {
		flood.slowBuild(fmt.Sprint("slow", i))
		flood.awaitBuild("slow0", "running")
	}
	objects := quiet.objects(function{name: "f", code: says("built"), source: true})
	objects[1].(*fissionv1.Package).Spec.BuildCommand = "env build"
	quiet.create(objects...)
	quiet.awaitBuild("f", "succeeded")
}
