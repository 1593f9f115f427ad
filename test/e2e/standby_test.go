package e2e

import (
	"net/url"
	"regexp"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

const (
	standbysReady  = `tenon_standby_instances{runtime="nodejs"}`
	standbysWanted = `tenon_standby_target_instances{runtime="nodejs"}`
	standbyHits    = `tenon_standby_claims_total{result="hit",runtime="nodejs"}`
)

func withStandby() object { return object{"instances": object{"standby": true}} }

// deployGated makes functions whose own instances load only once the gate is open. The gate may have one instance, so it is never a standby.
func (sp *space) deployGated(spec func(*functionSpec), names ...string) {
	sp.t.Helper()
	sp.deploy(function{name: "gate", code: testdata(sp.t, "gate.js"), spec: func(f *functionSpec) { f.Concurrency, f.RequestsPerPod, f.FunctionTimeout = 1, 50, 600 }})
	for _, name := range names {
		sp.deploy(function{name: name, code: testdata(sp.t, "gated.mjs"), spec: spec})
	}
	sp.get("/gate").want(sp.t, 200)
}

// awaitStandbys returns when the pool is full, and the gate can tell its instances from all that start later.
func (sp *space) awaitStandbys() {
	sp.t.Helper()
	testenv.Eventually(sp.t, func() error {
		all := sp.srv.series(sp.t)
		return same("the standby pool is full", all[standbysReady] >= max(all[standbysWanted], 2), true)
	})
	sp.get("/gate?mark=1").want(sp.t, 200)
}

// wake returns the answer of the standby instance that takes a function's first call.
func (sp *space) wake(path string) string {
	sp.t.Helper()
	sp.awaitStandbys()
	return sp.get(path).want(sp.t, 200, "standby ").body
}

func (sp *space) openGate() { sp.get("/gate?open=1").want(sp.t, 200) }

func manyCalls(f *functionSpec) { f.RequestsPerPod, f.FunctionTimeout = 50, 600 }

// bridgesFirstCalls is the life of a standby instance. inspect is called while it serves.
func bridgesFirstCalls(t *testing.T, s *server, inspect func(u *user)) *user {
	u, other := s.user(t), s.tenant(t)
	u.moveTo(withStandby())
	other.deploy(function{name: "private", code: says("theirs")})
	u.deployGated(manyCalls, "f", "next")
	standby := u.wake("/f?say=first")
	u.awaitCalls("f", 1)
	u.awaitLog("f", "stdout:first")
	byName := "/f?get=" + url.QueryEscape("http://router.fission/fission-function/")
	u.get(byName+u.name+"/gate").want(t, 200, "200 for "+standby)
	u.get(byName+other.name+"/private").want(t, 200, "404 for "+standby)
	inspect(u)

	held := u.hold("/f").lasting() // the last call of the standby instance
	calls := startLoad(t, 2, func() answer { return u.get("/f") })
	u.openGate()
	u.await("/f", 200, "own ")
	equal(t, "instances that answered during the handover, at most 2", len(bodies(t, calls.stop(t))) <= 2, true)
	u.get("/f").want(t, 200, "own ")
	s.awaitMetric(t, "tenon_instances", 3)
	held.release().want(t, 200, standby)
	u.awaitLog("f", "stdout:half a second after the answer")
	s.awaitMetric(t, "tenon_instances", 2)

	equal(t, "a standby instance served a second function", u.wake("/next") == standby, false)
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

func TestStandbysKeepToLimits(t *testing.T) {
	t.Parallel()
	s := start(t, "--standby-max", "2")
	// Each part leaves nothing running for the next.
	part := func(name string, settings object, test func(*testing.T, *space)) {
		t.Run(name, func(t *testing.T) {
			sp := s.tenantOn(t, settings)
			test(t, sp)
			sp.destroy()
			s.awaitMetric(t, "tenon_instances", 0)
		})
	}

	part("concurrency counts it until it is gone", withStandby(), func(t *testing.T, sp *space) {
		sp.deployGated(func(f *functionSpec) { f.Concurrency, f.FunctionTimeout = 2, 600 }, "f")
		standby := sp.wake("/f")
		first := sp.hold("/f").lasting()
		sp.openGate()
		second := sp.hold("/f").lasting()
		word := unique("third")
		third := sp.begin("/f", word).lasting()
		s.awaitMetric(t, "tenon_queued_calls", 1)
		equal(t, "instances, with the gate", s.metric(t, "tenon_instances"), 3)
		first.release().want(t, 200, standby)
		s.awaitOutput(t, word)
		equal(t, "the two own instances are one", second.release().want(t, 200, "own ").body == third.release().want(t, 200, "own ").body, false)
	})

	part("OnceOnly", withStandby(), func(t *testing.T, sp *space) {
		sp.deployGated(func(f *functionSpec) { f.OnceOnly = true }, "f")
		first := sp.wake("/f")
		sp.openGate()
		equal(t, "it took a second call", sp.get("/f").want(t, 200).body == first, false)
	})

	part("it counts in the quota", object{"instances": object{"standby": true}, "quotas": object{"pods": 3}}, func(t *testing.T, sp *space) {
		sp.deployGated(manyCalls, "f")
		sp.deployWorkers("g")
		sp.wake("/f")
		sp.openGate()
		s.awaitMetric(t, "tenon_instances", 2)
		sp.awaitStandbys()
		hits := s.metric(t, standbyHits)
		sp.get("/g").want(t, 200)
		equal(t, "claims by a tenant that has room for its own instance only", s.metric(t, standbyHits)-hits, 0)
	})

	part("only for what it is like", withStandby(), func(t *testing.T, sp *space) {
		sp.deployGated(nil, "f")
		sp.deploy(function{name: "large", code: says("hi"), env: func(e *fissionv1.EnvironmentSpec) { e.Resources = raw(`{"limits":{"memory":"300Mi"}}`) }})
		team := s.tenant(t)
		team.deployWorkers("f")
		sp.awaitStandbys()
		hits := s.metric(t, standbyHits)
		sp.get("/large").want(t, 200)
		team.get("/f").want(t, 200)
		equal(t, "claims with another memory limit, or on the plan team", s.metric(t, standbyHits)-hits, 0)
		team.destroy()
	})

	for name, change := range map[string]func(*space){
		"a plan that reaches less": func(sp *space) { sp.putOn(object{"network": []string{}}) },
		"a crash, which its owner is told of": func(sp *space) {
			sp.get("/f?exit=3").want(sp.t, 500)
			sp.awaitEvent("InstanceEnded", "3")
		},
		"a change of its Secret": func(sp *space) {
			sp.patch(&corev1.Secret{ObjectMeta: sp.meta("db")}, `{"stringData":{"password":"two"}}`)
		},
		"an unknown plan": func(sp *space) { sp.label(tenant.PlanLabel, "unknown") },
		"suspension":      func(sp *space) { sp.label(tenant.SuspendedLabel, "true") },
	} {
		part("it ends with "+name, withStandby(), func(t *testing.T, sp *space) {
			sp.create(&corev1.Secret{ObjectMeta: sp.meta("db"), StringData: map[string]string{"password": "one"}})
			sp.deployGated(func(f *functionSpec) { f.Secrets = []fissionv1.Reference{{Name: "db", Namespace: sp.name}} }, "f")
			sp.wake("/f?say=" + sp.name)
			printed := regexp.MustCompile(`instance=(\S+).* line=` + sp.name)
			s.awaitOutput(t, "line="+sp.name)
			pod := &corev1.Pod{ObjectMeta: sp.meta(printed.FindStringSubmatch(s.output.String())[1])}
			testenv.Must(t, sp.read(pod))
			change(sp)
			testenv.Eventually(t, func() error { return same("its Pod is gone", apierrors.IsNotFound(sp.read(pod)), true) })
		})
	}
}

func TestStandbyBoundsAreChecked(t *testing.T) {
	t.Parallel()
	contains(t, (&server{flags: []string{"--standby-min", "9"}}).refusal(t), "--standby-min is 9, above --standby-max")
}
