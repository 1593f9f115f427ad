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
		sp       *space
		name, id string
	}
	var all []warm
	for range 4 {
		sp := r.tenant(t)
		for i := range 5 {
			name := fmt.Sprint("f", i)
			sp.create(sp.objects(function{name: name, code: testdata(t, "worker.js"), env: withPool(0), spec: func(f *functionSpec) {
				f.InvokeStrategy = newdeploy(1, 1)
			}})...)
			all = append(all, warm{sp: sp, name: name})
		}
	}
	for i, w := range all {
		w.sp.await("/"+w.name, 200)
		all[i].id = w.sp.get("/"+w.name).want(t, 200).body
	}
	sp := r.tenant(t)
	sp.create(&corev1.Secret{ObjectMeta: sp.meta("db"), StringData: map[string]string{"password": "one"}})
	sp.deploy(function{name: "secret", code: tells, env: ownImage(t, 3), spec: usesSecret})
	sp.get("/secret").want(t, 200, `"secret":"one"`)
	sp.warm("deleted", nil)
	sp.warm("changed", nil)
	revision := sp.awaitFunction("changed", "Deployed")
	pooled := sp.warm("pooled", withPool(1))
	r.awaitMetric(t, "tenon_pooled_instances", 1)
	spare, orphan := sp.instances("managed", "true")[0], sp.pod("deleted")
	contacts := sp.forge(sp.pod("secret"))

	r.scaleControllers(t, 0)
	defer r.scaleControllers(t, 2)
	r.awaitMetric(t, "tenon_router_connected", 0)
	sp.get("/pooled").want(t, 200, pooled)
	sp.delete(&fissionv1.Function{ObjectMeta: sp.meta("deleted")})
	sp.setCode("changed", says("new code"))
	sp.patch(&corev1.Secret{ObjectMeta: sp.meta("db")}, `{"stringData":{"password":"two"}}`)
	cold := make(chan answer)
	sp.create(sp.objects(function{name: "cold", code: says("waited"), spec: func(f *functionSpec) { f.Environment.Name = "pooled" }})...)
	go func() {
		a := sp.get("/cold")
		for a.status == 404 { // until the router has seen the trigger
			a = sp.get("/cold")
		}
		cold <- a
	}()
	r.awaitMetric(t, "tenon_queued_calls", 1)

	r.scaleControllers(t, 2)
	testenv.Eventually(t, func() error {
		return same("the change is acknowledged", sp.awaitFunction("changed", "Deployed") != revision, true)
	})
	sp.get("/changed").want(t, 200, "new code")
	(<-cold).want(t, 200, "waited")
	r.awaitReady(t)
	r.awaitOutput(t, "adopt=23 cleanup=2")
	equal(t, "the pod that the waiting call got", sp.pod("cold").UID, spare.UID)
	for _, w := range all {
		w.sp.get("/"+w.name).want(t, 200, w.id)
	}
	sp.get("/pooled").want(t, 200, pooled)
	sp.await("/secret", 200, `"secret":"two"`)
	testenv.Eventually(t, func() error { return same("the orphan is gone", apierrors.IsNotFound(sp.read(&orphan)), true) })
	equal(t, "connections to a pod with forged labels", contacts(), "0")
}

func TestClusterUpgradeUnderLoad(t *testing.T) {
	r := cluster(t)
	testenv.Must(t, upgrade()) // an earlier test may have left values of its own
	r.clear(t)
	before := r.generation(t)
	testenv.Must(t, upgrade())
	equal(t, "pods after an upgrade that changes nothing", r.generation(t), before)

	sp := r.tenant(t)
	instance := sp.warm("w", nil)
	sp.deploy(function{name: "cold", code: says("cold"), source: true, env: withPool(1), spec: func(f *functionSpec) { f.OnceOnly = true }})
	// A POST, since Go's client would quietly send a GET again.
	warm := startLoad(t, 4, func() answer { return sp.do("POST", "/w/sleep/10", strings.NewReader("x")) })
	cold := &load{}
	cold.start(t, 1, func() answer { return sp.do("POST", "/cold", strings.NewReader("x")) })
	cold.more(t, 1)
	u := r.user(t)
	u.add("private", "nodejs", says("private"))
	private := startLoad(t, 1, func() answer { return u.api("POST", "/functions/private/invoke", "x") })
	var values []string
	for _, role := range []string{"controller", "router", "console", "storage"} {
		values = append(values, role+".podAnnotations.upgrade="+sp.name)
	}
	testenv.Must(t, upgrade(values...))
	r.awaitReady(t)
	for line := range strings.Lines(before) {
		omits(t, r.generation(t), strings.Fields(line)[0])
	}
	cold.more(t, 1)
	bodies(t, cold.end())
	bodies(t, private.end())
	answers := warm.stop(t)
	equal(t, "calls that the one warm instance answered", bodies(t, answers)[instance], len(answers))

	t.Run("an uninstall keeps tenants' objects, and a new install their pods", func(t *testing.T) {
		sp := sp.in(t)
		testenv.Must(t, cmp.Or(helm("uninstall", "tenon", "--wait"), sp.read(&fissionv1.Function{ObjectMeta: sp.meta("w")}), upgrade(), r.connect(t.Context())))
		r.awaitReady(t)
		sp.get("/w").want(t, 200, instance)
		sp.get("/cold").want(t, 200, "cold") // its archive is in storage
	})
}

func TestClusterRuntimeClass(t *testing.T) {
	r := cluster(t)
	r.clear(t)
	if out, err := r.tryKubectl(t, `{"apiVersion":"node.k8s.io/v1","kind":"RuntimeClass","metadata":{"name":"tenon-test"},"handler":"runc"}`, "apply", "-f", "-"); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	sp := r.tenant(t)
	sp.warm("w", nil)
	traffic := startLoad(t, 1, func() answer { return sp.get("/w/sleep/20") })
	defer func() { testenv.Must(t, upgrade()) }()
	testenv.Must(t, upgrade("functions.runtimeClassName=tenon-test"))
	testenv.Eventually(t, func() error {
		return same("the class", *cmp.Or(sp.pod("w").Spec.RuntimeClassName, new("")), "tenon-test")
	})
	equal(t, "instances", len(bodies(t, traffic.stop(t))), 2)
}

func TestClusterWithoutTheAPIServer(t *testing.T) {
	signal := power(t, "TENON_TEST_SIGNAL_API", "sends the signal $1 to the API server")
	r := cluster(t)
	r.clear(t)
	sp := r.tenant(t)
	instance, leader := sp.warm("w", nil), r.leader(t)
	u := r.user(t)
	u.add("private", "nodejs", says("private"))
	u.fn("/private").want(t, 200)
	traffic := startLoad(t, 2, func() answer { return sp.get("/w/sleep/10") })
	func() {
		signal("STOP")
		defer signal("CONT")
		u.api("GET", "/functions", nil).refused(t, 503, "Kubernetes API")
		u.fn("/private").want(t, 200)
		testenv.Eventually(t, func() error { return same("it still leads", leads(t.Context(), leader), false) })
		traffic.more(t, 100)
	}()
	r.awaitReady(t)
	sp.warm("after", nil)

	t.Run("nor with a leader that is deleted by force", func(t *testing.T) {
		r.replace(t, []corev1.Pod{r.leader(t)}, client.GracePeriodSeconds(0))
		sp.in(t).warm("later", nil)
	})
	answers := traffic.stop(t)
	equal(t, "calls that the one warm instance answered", bodies(t, answers)[instance], len(answers))
}
