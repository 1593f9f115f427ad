package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestConcurrencyAndRequestsPerPod(t *testing.T) {
	t.Parallel()
	ns := shared(t).tenant(t)
	ns.deploy(function{name: "w", code: testdata(t, "actions.js"), spec: func(f *functionSpec) { f.Concurrency, f.RequestsPerPod = 5, 60 }})
	marker := unique("running")
	held := make([]heldCall, 300)
	for i := range held {
		held[i] = ns.beginCall("/w", marker)
	}
	testenv.Eventually(t, func() error {
		return same("calls that run at once", strings.Count(ns.srv.output.String(), marker), len(held))
	})
	var answers []answer
	for _, call := range held {
		answers = append(answers, call.release())
	}
	equal(t, "calls in each instance", fmt.Sprint(slices.Collect(maps.Values(countBodies(t, answers)))), "[60 60 60 60 60]")

	ns.deploy(function{name: "single", code: testdata(t, "actions.js")})
	first, second := ns.hold("/single"), ns.hold("/single")
	equal(t, "calls at once share an instance", first.release().want(t, 200).body == second.release().want(t, 200).body, false)
}

func TestOnceOnly(t *testing.T) {
	t.Parallel()
	s := alonePlain(t)
	ns := s.tenant(t)
	ns.deploy(function{name: "w", code: testdata(t, "actions.js"), spec: func(f *functionSpec) {
		f.OnceOnly = true
		f.Concurrency = 1
		f.RequestsPerPod = 10
	}})
	held := ns.hold("/w")
	answers := append(concurrently(3, func() answer { return ns.get("/w") }), ns.get("/w"), held.release())
	equal(t, "instances for 5 calls", len(countBodies(t, answers)), 5)
	ns.get("/w/exit").want(t, 500, "exited with status 3")
	s.awaitMetric(t, "tenon_instances", 0)
}

func TestPools(t *testing.T) {
	t.Parallel()
	s := alonePlain(t)
	ns := s.tenant(t)
	pooled := function{name: "w", code: testdata(t, "actions.js"), env: withPool(2), spec: func(f *functionSpec) { f.IdleTimeout = new(1) }}
	ns.deploy(pooled)
	s.awaitMetric(t, "tenon_pooled_instances", 2)
	ns.get("/w").want(t, 200)
	equal(t, "cold starts from the pool", s.metric(t, `tenon_cold_start_seconds_count{instance_from="pool"}`), 1)

	countBodies(t, concurrently(6, func() answer { return ns.get("/w/sleep/1000") }))
	s.awaitMetric(t, "tenon_pooled_instances", 2)

	for i := range 4 {
		f := function{name: fmt.Sprint("f", i), code: says(fmt.Sprint(i)), spec: func(f *functionSpec) {
			f.Environment.Name, f.IdleTimeout = "w", new(1)
		}}
		ns.deploy(f)
		ns.get("/"+f.name).want(t, 200, fmt.Sprint(i))
	}
	s.awaitMetric(t, "tenon_pooled_instances", 2)
	s.awaitMetric(t, "tenon_instances", 2)

	env := &fissionv1.Environment{ObjectMeta: ns.meta("w")}
	ns.patch(env, `{"spec":{"version":2}}`)
	s.awaitMetric(t, "tenon_pooled_instances", 3)
	ns.delete(env)
	s.awaitMetric(t, "tenon_instances", 0)
	equal(t, "processes", s.running(t), 0)
	ns.getAsOperator("/w").want(t, 500, `no Environment "w"`)
}

func TestPoolsSleepAndWake(t *testing.T) {
	t.Parallel()
	s := startPlain(t, "--pool-idle", "4s")
	ns := s.tenant(t)
	ns.deploy(function{name: "f", code: says("hi"), env: withPool(1), spec: func(f *functionSpec) { f.IdleTimeout = new(0) }})
	for range 2 {
		ns.get("/f").want(t, 200)
		s.awaitMetric(t, "tenon_pooled_instances", 1)
		s.awaitMetric(t, "tenon_instances", 0)
	}
	s.crash(t)
	equal(t, "processes after a restart", len(s.sandboxed(t)), 0)
}

func TestRetainPods(t *testing.T) {
	t.Parallel()
	s := alonePlain(t)
	ns := s.tenant(t)
	ns.deploy(function{name: "w", code: testdata(t, "actions.js"), spec: func(f *functionSpec) { f.IdleTimeout, f.RetainPods = new(0), 1 }})
	equal(t, "instances loaded in advance", s.metric(t, "tenon_instances"), 0)
	a, b, c := ns.hold("/w"), ns.hold("/w"), ns.hold("/w")
	used := countBodies(t, []answer{a.release(), b.release(), c.release()})
	s.awaitMetric(t, "tenon_instances", 1)
	equal(t, "the retained instance answers", used[ns.get("/w").want(t, 200).body], 1)
}

func TestNewDeploy(t *testing.T) {
	s := alonePlain(t)
	ns := s.tenant(t)
	ns.deploy(function{name: "w", code: testdata(t, "actions.js"), spec: func(f *functionSpec) {
		f.InvokeStrategy, f.IdleTimeout = newdeploy(1, 3), new(1)
		// These apply only to poolmgr, so they must be ignored.
		f.Concurrency = 1
		f.RequestsPerPod = 1
		f.OnceOnly = true
	}})
	s.awaitMetric(t, "tenon_instances", 1)
	equal(t, "instances for 10 calls at once", len(countBodies(t, concurrently(10, func() answer { return ns.get("/w/gather/10") }))), 1)

	var held []heldCall
	for range 100 {
		held = append(held, ns.beginCall("/w", ""))
	}
	s.awaitMetric(t, "tenon_calls_in_flight", 100)
	s.awaitMetric(t, `tenon_cold_start_seconds_count{instance_from="new"}`, 3)
	equal(t, "instances at MaxScale", s.metric(t, "tenon_instances"), 3)
	// Once another function's instance has been stopped as idle, enough time has passed for these busy ones to be
	// stopped by mistake.
	ns.deploy(function{name: "clock", code: says("tick"), spec: func(f *functionSpec) { f.IdleTimeout = new(2) }})
	ns.get("/clock").want(t, 200)
	s.awaitMetric(t, "tenon_instances", 3)
	equal(t, "cold starts while the calls last", s.metric(t, `tenon_cold_start_seconds_count{instance_from="new"}`), 4)
	for _, call := range held {
		call.release().want(t, 200)
	}
	s.awaitMetric(t, "tenon_instances", 1)

	ns.get("/w/exit-later").want(t, 200)
	s.awaitMetric(t, "tenon_instance_crashes_total", 1)
	s.awaitMetric(t, `tenon_cold_start_seconds_count{instance_from="new"}`, 5)

	ns.patch(&fissionv1.Function{ObjectMeta: ns.meta("w")}, `{"spec":{"InvokeStrategy":{"ExecutionStrategy":{"MinScale":0}}}}`)
	s.awaitMetric(t, "tenon_instances", 0)
	ns.get("/w").want(t, 200)
}

func TestUpdateUnderLoad(t *testing.T) {
	t.Parallel()
	for name, strategy := range map[string]fissionv1.InvokeStrategy{"poolmgr": {}, "newdeploy": newdeploy(1, 2)} {
		t.Run(name, func(t *testing.T) {
			ns := shared(t).tenant(t)
			version := func(v int) string {
				return strings.Replace(testdata(t, "actions.js"), "body: id", fmt.Sprintf(`body: "v%d"`, v), 1)
			}
			ns.deploy(function{name: "w", code: version(1), spec: func(f *functionSpec) {
				f.InvokeStrategy, f.RequestsPerPod = strategy, 2
			}})
			slow := ns.hold("/w")
			traffic := startLoad(t, 3, func() answer { return ns.get("/w/sleep/5") })
			for v := 2; v <= 4; v++ {
				before := ns.awaitFunction("w", "Deployed")
				ns.setCode("w", version(v))
				testenv.Eventually(t, func() error {
					return same("the revision has changed", ns.awaitFunction("w", "Deployed") != before, true)
				})
				for range 10 {
					ns.get("/w").want(t, 200, fmt.Sprint("v", v))
				}
				traffic.awaitMore(t, 10)
			}
			equal(t, "versions that answered", len(countBodies(t, traffic.stop(t))), 4)
			slow.release().want(t, 200, "v1")
		})
	}
}

func TestSecretsAndConfigMaps(t *testing.T) {
	t.Parallel()
	ns := shared(t).tenant(t)
	ns.create(&corev1.ConfigMap{ObjectMeta: ns.meta("settings"), Data: map[string]string{"colour": "red"}})
	ns.deploy(function{name: "f", code: fmt.Sprintf(`
		const read = (path) => require("fs").readFileSync(path, "latin1");
		const body = [read("/secrets/%s/db/password"), read("/configs/%[1]s/settings/colour")].join(" ");
		module.exports = async () => ({ status: 200, body });`, ns.name),
		spec: func(f *functionSpec) {
			f.Secrets = []fissionv1.Reference{{Namespace: ns.name, Name: "db"}}
			f.ConfigMaps = []fissionv1.Reference{{Name: "settings"}}
		},
	})
	ns.getAsOperator("/f").want(t, 500, `no Secret "db"`)
	ns.awaitEvent("SecretNotFound", `"db"`)
	secret := func(password string) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: ns.meta("db"), Data: map[string][]byte{"password": []byte(password)}}
	}
	ns.create(secret("one\xff"))
	ns.await("/f", 200, "oneÿ red")
	ns.awaitFunction("f", "Deployed")

	traffic := startLoad(t, 3, func() answer { return ns.get("/f") })
	testenv.Must(t, ns.srv.kube.Update(t.Context(), secret("two")))
	ns.await("/f", 200, "two red")
	ns.patch(&corev1.ConfigMap{ObjectMeta: ns.meta("settings")}, `{"data":{"colour":"blue"}}`)
	ns.await("/f", 200, "two blue")
	ns.delete(secret(""))
	traffic.awaitMore(t, 50)
	ns.create(secret("three"))
	ns.await("/f", 200, "three blue")
	countBodies(t, traffic.stop(t))
}

func TestVariablesAreSetBeforeImport(t *testing.T) {
	t.Parallel()
	ns := sharedPlain(t).tenant(t)
	ns.create(&corev1.Secret{ObjectMeta: ns.meta("s"), StringData: map[string]string{"KEY": "secret"}})
	for language, code := range map[string]string{
		node: `const body = [process.env.PLAIN, process.env.ONE, process.env.ALL_KEY].join("|");
			module.exports = async () => ({ status: 200, body });`,
		python: "import os\nbody = '|'.join(os.environ[n] for n in ('PLAIN', 'ONE', 'ALL_KEY'))\ndef main(): return body",
		golang: `package main
			import ("net/http"; "os")
			var body = os.ExpandEnv("$PLAIN|$ONE|$ALL_KEY")
			func Handler(w http.ResponseWriter, r *http.Request) { w.Write([]byte(body)) }`,
	} {
		ns.deploy(function{name: language, language: language, code: code, env: func(e *fissionv1.EnvironmentSpec) {
			e.Runtime.Container = raw(
				`{"envFrom":[{"prefix":"ALL_","secretRef":{"name":"s"}},{"configMapRef":{"name":"absent","optional":true}}],
				"env":[{"name":"PLAIN","value":"it's $(a) \"b\"\n"},{"name":"ONE","valueFrom":{"secretKeyRef":{"name":"s","key":"KEY"}}}]}`)
		}})
		ns.get("/"+language).want(t, 200, "it's $(a) \"b\"\n|secret|secret")
	}
}

func TestFieldsOfPodsAreSaidToHaveNoEffect(t *testing.T) {
	t.Parallel()
	ns := sharedPlain(t).tenant(t)
	ns.deploy(function{name: "f", code: says("runs"), env: func(e *fissionv1.EnvironmentSpec) {
		e.Runtime.PodSpec = raw(`{"hostNetwork":true}`)
	}})
	ns.get("/f").want(t, 200, "runs")
	ns.awaitEvent("FieldsIgnored", "spec.runtime.podspec.hostNetwork")
}

func TestAWronglyTypedFieldOfAPodIsNamed(t *testing.T) {
	t.Parallel()
	ns := alonePlain(t).tenant(t) // the object would break the lists of other tests' Fission CLI
	ns.deploy(function{name: "f", code: says("runs"), env: func(e *fissionv1.EnvironmentSpec) {
		e.Runtime.PodSpec = raw(`{"hostNetwork":"yes"}`)
	}})
	ns.awaitEvent("FieldMistyped", "spec.runtime.podspec", "hostNetwork")
}
func TestReferencesStayInTheirNamespace(t *testing.T) {
	t.Parallel()
	ns, victim := sharedPlain(t).tenant(t), sharedPlain(t).tenant(t)
	victim.create(&corev1.Secret{ObjectMeta: victim.meta("s")})
	victim.deploy(function{name: "package", code: says("victim")})
	for name, change := range map[string]func(*functionSpec){
		"secret":      func(f *functionSpec) { f.Secrets = []fissionv1.Reference{{Namespace: victim.name, Name: "s"}} },
		"package":     func(f *functionSpec) { f.Package.PackageRef.Namespace = victim.name },
		"environment": func(f *functionSpec) { f.Environment.Namespace = victim.name },
	} {
		ns.deploy(function{name: name, code: says("own"), spec: change})
		ns.getAsOperator("/"+name).want(t, 500, "references stay in their own namespace")
	}
}

func TestACrashFailsOnlyItsOwnCall(t *testing.T) {
	t.Parallel()
	s := alonePlain(t)
	ns := s.tenant(t)
	ns.deploy(function{name: "w", code: testdata(t, "actions.js"), env: func(e *fissionv1.EnvironmentSpec) {
		e.Resources = raw(`{"limits":{"memory":"128Mi"}}`)
	}})
	for path, cause := range map[string]string{
		"/w/exit": "exited with status 3", "/w/eat/256": "ran out of memory (its limit is 128 MiB)",
	} {
		ns.get(path).want(t, 500, cause)
		ns.awaitEvent("InstanceEnded", cause)
		for range 20 {
			ns.get("/w").want(t, 200)
		}
		s.awaitMetric(t, "tenon_instances", 1)
	}

	ns.get("/w/exit-later").want(t, 200)
	s.awaitMetric(t, "tenon_instances", 0)
	ns.get("/w").want(t, 200)
}

func TestOneOfThreeInstancesDiesUnderLoad(t *testing.T) {
	t.Parallel()
	ns := shared(t).tenant(t)
	ns.deploy(function{name: "w", code: testdata(t, "actions.js"), spec: func(f *functionSpec) { f.Concurrency = 3 }})
	a, b, c := ns.hold("/w"), ns.hold("/w"), ns.hold("/w")
	victim := b.release().want(t, 200).body
	countBodies(t, []answer{a.release(), c.release()})
	traffic := startLoad(t, 6, func() answer { return ns.get("/w/sleep/2") })
	testenv.Eventually(t, func() error { return ns.get("/w/exit-if/"+victim).is(500, "ended by a signal: killed") })
	countBodies(t, traffic.stop(t))
}

func TestAFunctionThatCannotLoad(t *testing.T) {
	t.Parallel()
	s := alonePlain(t)
	ns, stranger := s.tenant(t), s.tenant(t)
	ns.deploy(function{name: "f", language: python, code: "import os\n\ndef main(:\n    return 'hidden-source'\n"})
	own := []string{"main.py", "line 3", "SyntaxError", "def main(:"}
	ns.getAsOperator("/f").want(t, 500, own...)
	ns.get("/f", "X-Auth-Token", ns.token(), "Accept", "text/plain").want(t, 500, own...)
	ns.awaitEvent("LoadFailed", own...)
	ns.awaitFunction("f", "LoadFailed")
	for _, headers := range [][]string{nil, {"Authorization", "Bearer " + stranger.token()}} {
		a := ns.get("/f", headers...).want(t, 500)
		id := a.header.Get("X-Fission-Request-ID")
		equal(t, "the body", a.body, `{"error":"error sending request to function\nrequest id: `+id+
			`","component":"executor","reason":"specialization_failed","requestId":"`+id+`"}`+"\n")
		s.awaitOutput(t, "request_id="+id)
	}

	began := time.Now()
	before := s.metric(t, "tenon_cold_start_errors_total")
	for range 200 {
		ns.get("/f").want(t, 500)
	}
	if tries := s.metric(t, "tenon_cold_start_errors_total") - before; tries > 1+time.Since(began).Seconds() {
		t.Errorf("200 calls in %s made %v attempts to load", time.Since(began), tries)
	}

	ns.setCode("f", "def main(): return 'fixed'")
	ns.awaitFunction("f", "Deployed")
	ns.get("/f").want(t, 200, "fixed")
}

// SpecializationTimeout is never less than two minutes, and so neither is this test.
func TestWaitingIsBounded(t *testing.T) {
	if testing.Short() {
		testenv.Missing(t, "two minutes")
	}
	ns := sharedPlain(t).tenant(t)
	ns.deploy(function{name: "busy", code: testdata(t, "actions.js"), spec: func(f *functionSpec) {
		f.Concurrency, f.FunctionTimeout = 1, 3600
	}})
	ns.deploy(function{name: "stuck", language: python, code: "import time\ntime.sleep(3600)"})
	held := ns.hold("/busy").keepAlive()
	busy := make(chan answer, 1)
	stuck := make(chan answer, 1)
	go func() { busy <- ns.get("/busy") }()
	go func() { stuck <- ns.getAsOperator("/stuck") }()
	t.Parallel() // only now, so that the wait passes while other tests run

	equal(t, "Retry-After", (<-busy).want(t, 503, "became free in time").header.Get("Retry-After"), "1")
	// The call's wait and the load have the same timeout, and begin together. Either may end first.
	if a := <-stuck; a.status == 503 {
		a.want(t, 503, "became free in time")
	} else {
		a.want(t, 500, "still loading after its SpecializationTimeout")
	}
	ns.awaitEvent("LoadFailed", "still loading after its SpecializationTimeout")
	held.release().want(t, 200)
}
