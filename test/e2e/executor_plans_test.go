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

// countable returns a server on which awaitRunning can tell what one tenant runs.
func countable(t *testing.T) *server {
	t.Helper()
	if onCluster {
		return shared(t)
	}
	return start(t)
}

// awaitRunning counts pods on a cluster. In serve it counts instances, and for none also builds.
func (sp *space) awaitRunning(want int) {
	sp.t.Helper()
	testenv.Eventually(sp.t, func() error {
		if onCluster {
			var pods corev1.PodList
			err := sp.srv.kube.List(sp.t.Context(), &pods, client.InNamespace(sp.name), client.HasLabels{kube.InstanceLabel})
			return cmp.Or(err, same("pods", len(pods.Items), want))
		}
		if want == 0 {
			return same("processes", sp.srv.running(sp.t), 0)
		}
		return same("instances", sp.srv.metric(sp.t, "tenon_instances"), float64(want))
	})
}

func (sp *space) deployWorkers(names ...string) {
	sp.t.Helper()
	for _, name := range names {
		sp.deploy(function{name: name, code: testdata(sp.t, "worker.js"), spec: func(f *functionSpec) { f.FunctionTimeout = 600 }})
	}
}

// slowBuild makes a Package whose build lasts until the test ends.
func (sp *space) slowBuild(name string) {
	sp.t.Helper()
	objects := sp.objects(function{name: name, code: says("built"), source: true})
	objects[1].(*fissionv1.Package).Spec.BuildCommand = "sleep 600"
	sp.create(objects[:2]...)
}

func TestTheQuotaOfPods(t *testing.T) {
	t.Parallel()
	sp := countable(t).tenantOn(t, object{"quotas": object{"pods": 2}})
	sp.deployWorkers("a", "b", "c")
	sp.get("/a").want(t, 200)
	b := sp.hold("/b").lasting()
	c := sp.hold("/c").lasting() // in the place of a's idle instance
	sp.awaitRunning(2)

	sp.get("/a").want(t, 429, "pods has the limit 2, with 2 in use")
	sp.awaitEvent("QuotaReached", "pods has the limit 2")

	sp.putOn(object{"quotas": object{"pods": 1, "limitsMemory": "1Gi"}})
	sp.deploy(function{name: "large", code: says("hi"), env: func(e *fissionv1.EnvironmentSpec) { e.Resources = raw(`{"limits":{"memory":"2Gi"}}`) }})
	sp.awaitEvent("OverQuota", "limitsMemory, whose limit is 1Gi")
	sp.get("/large").want(t, 500, "too large for the tenant's plan")
	b.release().want(t, 200)
	c.release().want(t, 200)
	sp.awaitRunning(1)
}

func TestSparesAndIdleInstancesMakeRoomInThatOrder(t *testing.T) {
	t.Parallel()
	s := start(t)
	sp := s.tenantOn(t, object{"quotas": object{"pods": 3}})
	sp.deployWorkers("a", "b", "c")
	a := sp.get("/a").want(t, 200).body
	sp.deploy(function{name: "pooled", code: says("hi"), env: withPool(5)})
	s.awaitMetric(t, "tenon_pooled_instances", 2)
	b, c := sp.get("/b").want(t, 200).body, sp.get("/c").want(t, 200).body
	s.awaitMetric(t, "tenon_pooled_instances", 0)
	sp.get("/a").want(t, 200, a)

	sp.slowBuild("slow")
	sp.awaitRunning(2)
	sp.get("/a").want(t, 200, a)
	sp.get("/c").want(t, 200, c)
	equal(t, "the least recently used instance was kept", sp.get("/b").want(t, 200).body == b, false)
}

func TestStandardRunsTwentyFunctionsBesideABuild(t *testing.T) {
	t.Parallel()
	sp := shared(t).tenant(t, tenant.PlanLabel, plan.Standard)
	word, held := unique("running"), make([]heldCall, 20)
	for i := range held {
		sp.deployWorkers(fmt.Sprint("f", i))
		held[i] = sp.begin(fmt.Sprint("/f", i), word).lasting()
	}
	testenv.Eventually(t, func() error {
		return same("functions that run at once", strings.Count(sp.srv.output.String(), word), len(held))
	})
	sp.create(sp.objects(function{name: "built", language: golang, code: goSays("hi")})[:2]...)
	sp.awaitBuild("built", "succeeded")
	for _, call := range held {
		call.release().want(t, 200)
	}
}

func TestAPlanCapsIdleTime(t *testing.T) {
	t.Parallel()
	s := start(t)
	sp := s.tenantOn(t, object{})
	sp.deploy(function{name: "scaled", code: says("hi"), spec: func(f *functionSpec) { f.InvokeStrategy = newdeploy(2, 2) }})
	sp.deploy(function{name: "retained", code: says("hi"), spec: func(f *functionSpec) { f.RetainPods, f.IdleTimeout, f.FunctionTimeout = 1, new(600), 600 }})
	sp.get("/retained").want(t, 200)
	sp.awaitRunning(3)

	sp.putOn(object{"instances": object{"longestIdle": "1s"}, "calls": object{"longestTimeout": "5m"}})
	sp.awaitEvent("CappedByPlan", "functionTimeout of 10m0s is over the plan's limit, so 5m0s applies", "idletimeout of 10m0s", "so 1s applies")
	sp.awaitRunning(0)
	sp.get("/scaled").want(t, 200)
	sp.awaitRunning(0)

	sp.putOn(object{})
	sp.awaitRunning(2)
}

func TestASuspendedTenantHasNoInstancePoolOrBuild(t *testing.T) {
	t.Parallel()
	sp := countable(t).tenant(t)
	sp.deploy(function{name: "w", code: testdata(t, "worker.js"), spec: func(f *functionSpec) { f.InvokeStrategy = newdeploy(1, 1) }})
	sp.create(sp.objects(function{name: "pooled", env: withPool(1)})[0])
	sp.slowBuild("slow")
	running := 2
	if onCluster {
		running++
	}
	sp.awaitBuild("slow", "running")
	sp.awaitRunning(running)
	held := sp.hold("/w")

	sp.label(tenant.SuspendedLabel, "true")
	sp.await("/w", 403)
	held.release().want(t, 200)
	sp.awaitRunning(0)
	sp.awaitPhase(tenant.Suspended)
	pkg := sp.awaitBuild("slow", "running")
	sp.patch(pkg, `{"status":{"buildlog":"cut"}}`)

	sp.label(tenant.SuspendedLabel, nil)
	sp.awaitRunning(running)
	testenv.Eventually(t, func() error {
		return same("the build has begun again", sp.awaitBuild("slow", "running").Status.BuildLog != "cut", true)
	})
	sp.await("/w", 200)
}

func TestABusyTenantCannotKeepTheWholeMachine(t *testing.T) {
	t.Parallel()
	s := start(t, "--max-instances", "2")
	busy, quiet := s.tenant(t), s.tenant(t)
	busy.deployWorkers("w")
	quiet.deployWorkers("w")
	traffic := startLoad(t, 8, func() answer { return busy.get("/w/sleep/50") })
	s.awaitMetric(t, "tenon_instances", 2)
	quiet.get("/w").want(t, 200)
	bodies(t, traffic.stop(t))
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
