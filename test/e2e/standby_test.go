package e2e

import (
	"net/url"
	"regexp"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/test/testenv"
)

const (
	standbysReady  = `tenon_standby_instances{runtime="nodejs"}`
	standbysWanted = `tenon_standby_target_instances{runtime="nodejs"}`
	standbyHits    = `tenon_standby_claims_total{result="hit",runtime="nodejs"}`
)

func withStandby() object { return object{"instances": object{"standby": true}} }

// deployGated deploys functions whose own instances finish loading only after openGate. The gate function is limited to
// one instance, so a standby instance never serves it.
func (ns *testNamespace) deployGated(spec func(*functionSpec), names ...string) {
	ns.t.Helper()
	ns.deploy(function{name: "gate", code: testdata(ns.t, "gate.js"), spec: func(f *functionSpec) {
		f.Concurrency, f.RequestsPerPod, f.FunctionTimeout = 1, 50, 600
	}})
	for _, name := range names {
		ns.deploy(function{name: name, code: testdata(ns.t, "gated.mjs"), spec: spec})
	}
	ns.get("/gate").want(ns.t, 200)
}

// awaitStandbys returns when the pool is full, and the gate can tell its instances from all that start later.
func (ns *testNamespace) awaitStandbys() {
	ns.t.Helper()
	testenv.Eventually(ns.t, func() error {
		all := ns.srv.series(ns.t)
		return same("the standby pool is full", all[standbysReady] >= max(all[standbysWanted], 2), true)
	})
	ns.get("/gate?mark=1").want(ns.t, 200)
}

// callStandby returns the answer of the standby instance that takes a function's first call.
func (ns *testNamespace) callStandby(path string) string {
	ns.t.Helper()
	ns.awaitStandbys()
	return ns.get(path).want(ns.t, 200, "standby ").body
}

func (ns *testNamespace) openGate() { ns.get("/gate?open=1").want(ns.t, 200) }

func manyCalls(f *functionSpec) { f.RequestsPerPod, f.FunctionTimeout = 50, 600 }

// bridgesFirstCalls follows a standby instance from its first call to its handover. inspect is called while the
// instance serves.
func bridgesFirstCalls(t *testing.T, s *server, inspect func(u *user)) *user {
	u := s.user(t)
	other := s.tenant(t)
	u.setOwnPlanAndWait(withStandby())
	other.deploy(function{name: "private", code: says("theirs")})
	u.deployGated(manyCalls, "f", "next")
	standby := u.callStandby("/f?say=first")
	u.awaitCalls("f", 1)
	u.awaitLog("f", "stdout:first")
	byName := "/f?get=" + url.QueryEscape("http://router.fission/fission-function/")
	u.get(byName+u.name+"/gate").want(t, 200, "200 for "+standby)
	u.get(byName+other.name+"/private").want(t, 200, "404 for "+standby)
	inspect(u)

	held := u.hold("/f").keepAlive() // the last call of the standby instance
	calls := startLoad(t, 2, func() answer { return u.get("/f") })
	u.openGate()
	u.await("/f", 200, "own ")
	equal(t, "instances that answered during the handover, at most 2", len(countBodies(t, calls.stop(t))) <= 2, true)
	u.get("/f").want(t, 200, "own ")
	s.awaitMetric(t, "tenon_instances", 3)
	held.release().want(t, 200, standby)
	u.awaitLog("f", "stdout:half a second after the answer")
	s.awaitMetric(t, "tenon_instances", 2)

	equal(t, "a standby instance served a second function", u.callStandby("/next") == standby, false)
	return u
}

func TestAStandbyBridgesTheFirstCalls(t *testing.T) {
	t.Parallel()
	s := start(t)
	equal(t, "processes before any function", s.running(t), 0)
	u := bridgesFirstCalls(t, s, func(u *user) {
		contains(t, s.kubectl(t, "get", "pods", "-n", u.name, "-l", "functionName=f"), "Running")
	})
	s.setPlan(t, u.name, object{})
	u.destroy()
	testenv.Eventually(t, func() error { return same("processes once no plan has standby instances", s.running(t), 0) })
}

// TestStandbysKeepToLimits has the cases that need real instances. The executor's unit tests cover the other limits.
func TestStandbysKeepToLimits(t *testing.T) {
	t.Parallel()
	s := startPlain(t, "--standby-max", "2")
	// Each part leaves nothing running for the next.
	part := func(name string, settings object, test func(*testing.T, *testNamespace)) {
		t.Run(name, func(t *testing.T) {
			ns := s.tenantOnPlan(t, settings)
			test(t, ns)
			ns.destroy()
			s.awaitMetric(t, "tenon_instances", 0)
		})
	}

	part("only for what it is like", withStandby(), func(t *testing.T, ns *testNamespace) {
		ns.deployGated(nil, "f")
		ns.deploy(function{name: "large", code: says("hi"), env: func(e *fissionv1.EnvironmentSpec) {
			e.Resources = raw(`{"limits":{"memory":"300Mi"}}`)
		}})
		team := s.tenant(t)
		team.deployActions("f")
		ns.awaitStandbys()
		hits := s.metric(t, standbyHits)
		ns.get("/large").want(t, 200)
		team.get("/f").want(t, 200)
		equal(t, "claims with another memory limit, or on the plan team", s.metric(t, standbyHits)-hits, 0)
		team.destroy()
	})

	part("it ends with a crash, which its owner is told of", withStandby(), func(t *testing.T, ns *testNamespace) {
		ns.deployGated(nil, "f")
		ns.callStandby("/f?say=" + ns.name)
		printed := regexp.MustCompile(`instance=(\S+).* line=` + ns.name)
		s.awaitOutput(t, "line="+ns.name)
		pod := &corev1.Pod{ObjectMeta: ns.meta(printed.FindStringSubmatch(s.output.String())[1])}
		testenv.Must(t, ns.read(pod))
		ns.get("/f?exit=3").want(t, 500)
		ns.awaitEvent("InstanceEnded", "3")
		testenv.Eventually(t, func() error { return same("its Pod is gone", apierrors.IsNotFound(ns.read(pod)), true) })
	})
}

func TestStandbyBoundsAreChecked(t *testing.T) {
	t.Parallel()
	contains(t, (&server{flags: []string{"--standby-min", "9"}}).startFails(t), "--standby-min is 9, above --standby-max")
}
