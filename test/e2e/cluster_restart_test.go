//go:build cluster

package e2e

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestClusterARestartedControllerAdopts(t *testing.T) {
	r := cluster(t)
	r.clear(t)
	type warm struct {
		ns       *testNamespace
		name, id string
	}
	var all []warm
	for range 2 {
		ns := r.tenant(t)
		for i := range 3 {
			name := fmt.Sprint("f", i)
			ns.create(ns.objects(function{name: name, code: testdata(t, "actions.js"), env: withPool(0), spec: func(f *functionSpec) {
				f.InvokeStrategy = newdeploy(1, 1)
			}})...)
			all = append(all, warm{ns: ns, name: name})
		}
	}
	for i, w := range all {
		w.ns.await("/"+w.name, 200)
		all[i].id = w.ns.get("/"+w.name).want(t, 200).body
	}
	ns := r.tenant(t)
	ns.create(&corev1.Secret{ObjectMeta: ns.meta("db"), StringData: map[string]string{"password": "one"}})
	ns.deploy(function{name: "secret", code: runtimeInfoJS, env: ownImage(t, 3), spec: usesSecret})
	ns.get("/secret").want(t, 200, `"secret":"one"`)
	ns.warm("deleted", nil)
	ns.warm("changed", nil)
	revision := ns.awaitFunction("changed", "Deployed")
	pooled := ns.warm("pooled", withPool(1))
	r.awaitMetric(t, "tenon_pooled_instances", 1)
	spare := ns.instances("managed", "true")[0]
	orphan := ns.pod("deleted")
	contacts := ns.runForgedPod(ns.pod("secret"))

	r.scaleControllers(t, 0)
	defer r.scaleControllers(t, 2)
	r.awaitMetric(t, "tenon_router_connected", 0)
	ns.get("/pooled").want(t, 200, pooled)
	ns.delete(&fissionv1.Function{ObjectMeta: ns.meta("deleted")})
	ns.setCode("changed", says("new code"))
	ns.patch(&corev1.Secret{ObjectMeta: ns.meta("db")}, `{"stringData":{"password":"two"}}`)
	cold := make(chan answer)
	ns.create(ns.objects(function{name: "cold", code: says("waited"), spec: func(f *functionSpec) { f.Environment.Name = "pooled" }})...)
	go func() {
		a := ns.get("/cold")
		for a.status == 404 { // until the router has seen the trigger
			a = ns.get("/cold")
		}
		cold <- a
	}()
	r.awaitMetric(t, "tenon_queued_calls", 1)

	r.scaleControllers(t, 2)
	testenv.Eventually(t, func() error {
		return same("the change is acknowledged", ns.awaitFunction("changed", "Deployed") != revision, true)
	})
	ns.get("/changed").want(t, 200, "new code")
	(<-cold).want(t, 200, "waited")
	r.awaitReady(t)
	r.awaitOutput(t, "adopt=9 cleanup=2")
	equal(t, "the pod that the waiting call got", ns.pod("cold").UID, spare.UID)
	for _, w := range all {
		w.ns.get("/"+w.name).want(t, 200, w.id)
	}
	ns.get("/pooled").want(t, 200, pooled)
	ns.await("/secret", 200, `"secret":"two"`)
	testenv.Eventually(t, func() error { return same("the orphan is gone", apierrors.IsNotFound(ns.read(&orphan)), true) })
	equal(t, "connections to a pod with forged labels", contacts(), "0")
}

// aRuntimeClassReplacesPods leaves the class set. The next upgrade restores the default values.
func aRuntimeClassReplacesPods(t *testing.T) {
	r := cluster(t)
	r.clear(t)
	const class = `{"apiVersion":"node.k8s.io/v1","kind":"RuntimeClass","metadata":{"name":"tenon-test"},"handler":"runc"}`
	if out, err := r.tryKubectl(t, class, "apply", "-f", "-"); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	ns := r.tenant(t)
	ns.warm("w", nil)
	traffic := startLoad(t, 1, func() answer { return ns.get("/w/sleep/20") })
	testenv.Must(t, upgrade("functions.runtimeClassName=tenon-test"))
	testenv.Eventually(t, func() error {
		return same("the class", *cmp.Or(ns.pod("w").Spec.RuntimeClassName, new("")), "tenon-test")
	})
	equal(t, "instances", len(countBodies(t, traffic.stop(t))), 2)
}

func TestClusterUpgradeUnderLoad(t *testing.T) {
	if runsAll() {
		t.Run("with a runtime class", aRuntimeClassReplacesPods)
	}
	r := cluster(t)
	testenv.Must(t, upgrade()) // an earlier test may have left values of its own
	r.clear(t)
	before := r.podIdentities(t)
	testenv.Must(t, upgrade())
	equal(t, "pods after an upgrade that changes nothing", r.podIdentities(t), before)

	ns := r.tenant(t)
	instance := ns.warm("w", nil)
	ns.deploy(function{name: "cold", code: says("cold"), source: true, env: withPool(1), spec: func(f *functionSpec) { f.OnceOnly = true }})
	// A POST, since Go's client would quietly send a GET again.
	warm := startLoad(t, 4, func() answer { return ns.do("POST", "/w/sleep/10", strings.NewReader("x")) })
	cold := &load{}
	cold.start(t, 1, func() answer { return ns.do("POST", "/cold", strings.NewReader("x")) })
	cold.awaitMore(t, 1)
	u := r.user(t)
	u.addFunction("private", "nodejs", says("private"))
	private := startLoad(t, 1, func() answer { return u.api("POST", "/functions/private/invoke", "x") })
	var values []string
	for _, role := range []string{"controller", "router", "console", "storage"} {
		values = append(values, role+".podAnnotations.upgrade="+ns.name)
	}
	testenv.Must(t, upgrade(values...))
	r.awaitReady(t)
	for line := range strings.Lines(before) {
		omits(t, r.podIdentities(t), strings.Fields(line)[0])
	}
	cold.awaitMore(t, 1)
	countBodies(t, cold.end())
	countBodies(t, private.end())
	answers := warm.stop(t)
	equal(t, "calls that the one warm instance answered", countBodies(t, answers)[instance], len(answers))

	if !runsAll() {
		return
	}
	t.Run("an uninstall keeps tenants' objects, and a new install their pods", func(t *testing.T) {
		ns := ns.in(t)
		defer r.hurryWorkersNamespace(t)()
		testenv.Must(t, cmp.Or(helm("uninstall", "tenon", "--wait"),
			ns.read(&fissionv1.Function{ObjectMeta: ns.meta("w")}), upgrade(), r.connect(t.Context())))
		r.awaitReady(t)
		ns.get("/w").want(t, 200, instance)
		ns.get("/cold").want(t, 200, "cold") // its archive is in storage
	})
}

func TestClusterWithoutTheAPIServer(t *testing.T) {
	signal := commandFromEnv(t, "TENON_TEST_SIGNAL_API", "sends the signal $1 to the API server")
	r := cluster(t)
	r.clear(t)
	ns := r.tenant(t)
	instance := ns.warm("w", nil)
	leader := r.leader(t)
	u := r.user(t)
	u.addFunction("private", "nodejs", says("private"))
	u.fn("/private").want(t, 200)
	traffic := startLoad(t, 2, func() answer { return ns.get("/w/sleep/10") })
	func() {
		signal("STOP")
		defer signal("CONT")
		u.api("GET", "/functions", nil).refused(t, 503, "Kubernetes API")
		u.fn("/private").want(t, 200)
		testenv.Eventually(t, func() error { return same("it still leads", leads(t.Context(), leader), false) })
		traffic.awaitMore(t, 100)
	}()
	r.awaitReady(t)
	ns.warm("after", nil)

	t.Run("nor with a leader that is deleted by force", func(t *testing.T) {
		r.replace(t, []corev1.Pod{r.leader(t)}, client.GracePeriodSeconds(0))
		ns.in(t).warm("later", nil)
	})
	answers := traffic.stop(t)
	equal(t, "calls that the one warm instance answered", countBodies(t, answers)[instance], len(answers))
}
