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
	sp := shared(t).tenant(t)
	sp.deploy(function{name: "w", code: testdata(t, "worker.js"), spec: func(f *functionSpec) { f.Concurrency, f.RequestsPerPod = 5, 60 }})
	word, held := unique("running"), make([]heldCall, 300)
	for i := range held {
		held[i] = sp.begin("/w", word)
	}
	testenv.Eventually(t, func() error {
		return same("calls that run at once", strings.Count(sp.srv.output.String(), word), len(held))
	})
	var answers []answer
	for _, call := range held {
		answers = append(answers, call.release())
	}
	equal(t, "calls in each instance", fmt.Sprint(slices.Collect(maps.Values(bodies(t, answers)))), "[60 60 60 60 60]")

	sp.deploy(function{name: "single", code: testdata(t, "worker.js")})
	first, second := sp.hold("/single"), sp.hold("/single")
	equal(t, "calls at once share an instance", first.release().want(t, 200).body == second.release().want(t, 200).body, false)
}

func TestOnceOnly(t *testing.T) {
	t.Parallel()
	s := alone(t)
	sp := s.tenant(t)
	sp.deploy(function{name: "w", code: testdata(t, "worker.js"), spec: func(f *functionSpec) { f.OnceOnly, f.Concurrency, f.RequestsPerPod = true, 1, 10 }})
	held := sp.hold("/w")
	answers := append(atOnce(3, func() answer { return sp.get("/w") }), sp.get("/w"), held.release())
	equal(t, "instances for 5 calls", len(bodies(t, answers)), 5)
	sp.get("/w/exit").want(t, 500, "exited with status 3")
	s.awaitMetric(t, "tenon_instances", 0)
}

func TestPools(t *testing.T) {
	s := alone(t)
	sp := s.tenant(t)
	worker := function{name: "w", code: testdata(t, "worker.js"), env: withPool(2), spec: func(f *functionSpec) { f.IdleTimeout = new(1) }}
	sp.deploy(worker)
	s.awaitMetric(t, "tenon_pooled_instances", 2)
	sp.get("/w").want(t, 200)
	equal(t, "cold starts from the pool", s.metric(t, `tenon_cold_start_seconds_count{instance_from="pool"}`), 1)

	bodies(t, atOnce(20, func() answer { return sp.get("/w/sleep/1000") }))
	s.awaitMetric(t, "tenon_pooled_instances", 2)

	for i := range 20 {
		f := function{name: fmt.Sprint("f", i), code: says(fmt.Sprint(i)), spec: func(f *functionSpec) { f.Environment.Name, f.IdleTimeout = "w", new(1) }}
		sp.deploy(f)
		sp.get("/"+f.name).want(t, 200, fmt.Sprint(i))
	}
	s.awaitMetric(t, "tenon_pooled_instances", 2)
	s.awaitMetric(t, "tenon_instances", 2)

	env := &fissionv1.Environment{ObjectMeta: sp.meta("w")}
	sp.patch(env, `{"spec":{"version":2}}`)
	s.awaitMetric(t, "tenon_pooled_instances", 3)
	sp.delete(env)
	s.awaitMetric(t, "tenon_instances", 0)
	equal(t, "processes", s.running(t), 0)
	sp.getAsOperator("/w").want(t, 500, `no Environment "w"`)
}

func TestPoolsSleepAndWake(t *testing.T) {
	t.Parallel()
	s := start(t, "--pool-idle", "4s")
	sp := s.tenant(t)
	sp.deploy(function{name: "f", code: says("hi"), env: withPool(1), spec: func(f *functionSpec) { f.IdleTimeout = new(0) }})
	for range 2 {
		sp.get("/f").want(t, 200)
		s.awaitMetric(t, "tenon_pooled_instances", 1)
		s.awaitMetric(t, "tenon_instances", 0)
	}
	s.crash(t)
	equal(t, "processes after a restart", len(s.processes(t)), 0)
}

func TestRetainPods(t *testing.T) {
	t.Parallel()
	s := alone(t)
	sp := s.tenant(t)
	sp.deploy(function{name: "w", code: testdata(t, "worker.js"), spec: func(f *functionSpec) { f.IdleTimeout, f.RetainPods = new(0), 1 }})
	equal(t, "instances loaded in advance", s.metric(t, "tenon_instances"), 0)
	a, b, c := sp.hold("/w"), sp.hold("/w"), sp.hold("/w")
	used := bodies(t, []answer{a.release(), b.release(), c.release()})
	s.awaitMetric(t, "tenon_instances", 1)
	equal(t, "the retained instance answers", used[sp.get("/w").want(t, 200).body], 1)
}

func TestNewDeploy(t *testing.T) {
	s := alone(t)
	sp := s.tenant(t)
	sp.deploy(function{name: "w", code: testdata(t, "worker.js"), spec: func(f *functionSpec) {
		f.InvokeStrategy, f.IdleTimeout = newdeploy(1, 3), new(1)
		f.Concurrency, f.RequestsPerPod, f.OnceOnly = 1, 1, true // poolmgr's, and so ignored
	}})
	s.awaitMetric(t, "tenon_instances", 1)
	equal(t, "instances for 10 calls at once", len(bodies(t, atOnce(10, func() answer { return sp.get("/w/gather/10") }))), 1)

	var held []heldCall
	for range 100 {
		held = append(held, sp.begin("/w", ""))
	}
	s.awaitMetric(t, "tenon_calls_in_flight", 100)
	s.awaitMetric(t, `tenon_cold_start_seconds_count{instance_from="new"}`, 3)
	equal(t, "instances at MaxScale", s.metric(t, "tenon_instances"), 3)
	// Once another function's instance has idled out, these have had their chance to.
	sp.deploy(function{name: "clock", code: says("tick"), spec: func(f *functionSpec) { f.IdleTimeout = new(2) }})
	sp.get("/clock").want(t, 200)
	s.awaitMetric(t, "tenon_instances", 3)
	equal(t, "cold starts while the calls last", s.metric(t, `tenon_cold_start_seconds_count{instance_from="new"}`), 4)
	for _, call := range held {
		call.release().want(t, 200)
	}
	s.awaitMetric(t, "tenon_instances", 1)

	sp.get("/w/exit-later").want(t, 200)
	s.awaitMetric(t, "tenon_instance_crashes_total", 1)
	s.awaitMetric(t, `tenon_cold_start_seconds_count{instance_from="new"}`, 5)

	sp.patch(&fissionv1.Function{ObjectMeta: sp.meta("w")}, `{"spec":{"InvokeStrategy":{"ExecutionStrategy":{"MinScale":0}}}}`)
	s.awaitMetric(t, "tenon_instances", 0)
	sp.get("/w").want(t, 200)
}

func TestAFullMachineGivesUpIdleInstances(t *testing.T) {
	t.Parallel()
	s := start(t, "--max-instances", "2")
	sp := s.tenant(t)
	ids := map[string]string{}
	for _, name := range []string{"a", "b", "c"} {
		sp.deploy(function{name: name, code: testdata(t, "worker.js")})
		ids[name] = sp.get("/"+name).want(t, 200).body
	}
	sp.get("/b").want(t, 200, ids["b"])
	equal(t, "instances", s.metric(t, "tenon_instances"), 2)

	b, c, a := sp.hold("/b"), sp.hold("/c"), make(chan answer)
	go func() { a <- sp.get("/a") }()
	s.awaitMetric(t, "tenon_queued_calls", 1)
	b.release().want(t, 200)
	(<-a).want(t, 200)
	c.release().want(t, 200, ids["c"])
}

func TestUpdateUnderLoad(t *testing.T) {
	t.Parallel()
	for name, strategy := range map[string]fissionv1.InvokeStrategy{"poolmgr": {}, "newdeploy": newdeploy(1, 2)} {
		t.Run(name, func(t *testing.T) {
			sp := shared(t).tenant(t)
			version := func(v int) string {
				return strings.Replace(testdata(t, "worker.js"), "body: id", fmt.Sprintf(`body: "v%d"`, v), 1)
			}
			sp.deploy(function{name: "w", code: version(1), spec: func(f *functionSpec) { f.InvokeStrategy, f.RequestsPerPod = strategy, 2 }})
			slow := sp.hold("/w")
			traffic := startLoad(t, 3, func() answer { return sp.get("/w/sleep/5") })
			for v := 2; v <= 4; v++ {
				before := sp.awaitFunction("w", "Deployed")
				sp.setCode("w", version(v))
				testenv.Eventually(t, func() error {
					return same("the revision has changed", sp.awaitFunction("w", "Deployed") != before, true)
				})
				for range 10 {
					sp.get("/w").want(t, 200, fmt.Sprint("v", v))
				}
				traffic.more(t, 10)
			}
			equal(t, "versions that answered", len(bodies(t, traffic.stop(t))), 4)
			slow.release().want(t, 200, "v1")
		})
	}
}

func TestSecretsAndConfigMaps(t *testing.T) {
	t.Parallel()
	sp := shared(t).tenant(t)
	sp.create(&corev1.ConfigMap{ObjectMeta: sp.meta("settings"), Data: map[string]string{"colour": "red"}})
	sp.deploy(function{name: "f", code: fmt.Sprintf(`
		const read = (path) => require("fs").readFileSync(path, "latin1");
		const body = [read("/secrets/%s/db/password"), read("/configs/%[1]s/settings/colour")].join(" ");
		module.exports = async () => ({ status: 200, body });`, sp.name),
		spec: func(f *functionSpec) {
			f.Secrets, f.ConfigMaps = []fissionv1.Reference{{Namespace: sp.name, Name: "db"}}, []fissionv1.Reference{{Name: "settings"}}
		},
	})
	sp.getAsOperator("/f").want(t, 500, `no Secret "db"`)
	sp.awaitEvent("SecretNotFound", `"db"`)
	secret := func(password string) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: sp.meta("db"), Data: map[string][]byte{"password": []byte(password)}}
	}
	sp.create(secret("one\xff"))
	sp.await("/f", 200, "oneÿ red")
	sp.awaitFunction("f", "Deployed")

	traffic := startLoad(t, 3, func() answer { return sp.get("/f") })
	testenv.Must(t, sp.srv.kube.Update(t.Context(), secret("two")))
	sp.await("/f", 200, "two red")
	sp.patch(&corev1.ConfigMap{ObjectMeta: sp.meta("settings")}, `{"data":{"colour":"blue"}}`)
	sp.await("/f", 200, "two blue")
	sp.delete(secret(""))
	traffic.more(t, 50)
	sp.create(secret("three"))
	sp.await("/f", 200, "three blue")
	bodies(t, traffic.stop(t))
}

func TestVariablesAreSetBeforeImport(t *testing.T) {
	t.Parallel()
	sp := shared(t).tenant(t)
	sp.create(&corev1.Secret{ObjectMeta: sp.meta("s"), StringData: map[string]string{"KEY": "secret"}})
	for language, code := range map[string]string{
		node:   `const body = [process.env.PLAIN, process.env.ONE, process.env.ALL_KEY].join("|"); module.exports = async () => ({ status: 200, body });`,
		python: "import os\nbody = '|'.join(os.environ[n] for n in ('PLAIN', 'ONE', 'ALL_KEY'))\ndef main(): return body",
		golang: `package main
			import ("net/http"; "os")
			var body = os.ExpandEnv("$PLAIN|$ONE|$ALL_KEY")
			func Handler(w http.ResponseWriter, r *http.Request) { w.Write([]byte(body)) }`,
	} {
		sp.deploy(function{name: language, language: language, code: code, env: func(e *fissionv1.EnvironmentSpec) {
			e.Runtime.Container = raw(`{"envFrom":[{"prefix":"ALL_","secretRef":{"name":"s"}},{"configMapRef":{"name":"absent","optional":true}}],
				"env":[{"name":"PLAIN","value":"it's $(a) \"b\"\n"},{"name":"ONE","valueFrom":{"secretKeyRef":{"name":"s","key":"KEY"}}}]}`)
		}})
		sp.get("/"+language).want(t, 200, "it's $(a) \"b\"\n|secret|secret")
	}
}

func TestFieldsOfPodsAreSaidToHaveNoEffect(t *testing.T) {
	t.Parallel()
	sp := shared(t).tenant(t)
	sp.deploy(function{name: "f", code: says("runs"), env: func(e *fissionv1.EnvironmentSpec) { e.Runtime.PodSpec = raw(`{"hostNetwork":true}`) }})
	sp.get("/f").want(t, 200, "runs")
	sp.awaitEvent("FieldsIgnored", "spec.runtime.podspec.hostNetwork")
}

func TestAWronglyTypedFieldOfAPodIsNamed(t *testing.T) {
	t.Parallel()
	sp := alone(t).tenant(t) // it would break the lists of other tests' Fission CLI
	sp.deploy(function{name: "f", code: says("runs"), env: func(e *fissionv1.EnvironmentSpec) { e.Runtime.PodSpec = raw(`{"hostNetwork":"yes"}`) }})
	sp.awaitEvent("FieldMistyped", "spec.runtime.podspec", "hostNetwork")
}
func TestReferencesStayInTheirNamespace(t *testing.T) {
	t.Parallel()
	sp, victim := shared(t).tenant(t), shared(t).tenant(t)
	victim.create(&corev1.Secret{ObjectMeta: victim.meta("s")})
	victim.deploy(function{name: "package", code: says("victim")})
	for name, change := range map[string]func(*functionSpec){
		"secret":      func(f *functionSpec) { f.Secrets = []fissionv1.Reference{{Namespace: victim.name, Name: "s"}} },
		"package":     func(f *functionSpec) { f.Package.PackageRef.Namespace = victim.name },
		"environment": func(f *functionSpec) { f.Environment.Namespace = victim.name },
	} {
		sp.deploy(function{name: name, code: says("own"), spec: change})
		sp.getAsOperator("/"+name).want(t, 500, "references stay in their own namespace")
	}
}

func TestACrashFailsOnlyItsOwnCall(t *testing.T) {
	t.Parallel()
	s := alone(t)
	sp := s.tenant(t)
	sp.deploy(function{name: "w", code: testdata(t, "worker.js"), env: func(e *fissionv1.EnvironmentSpec) { e.Resources = raw(`{"limits":{"memory":"128Mi"}}`) }})
	for path, cause := range map[string]string{"/w/exit": "exited with status 3", "/w/eat/256": "ran out of memory (its limit is 128 MiB)"} {
		sp.get(path).want(t, 500, cause)
		sp.awaitEvent("InstanceEnded", cause)
		for range 20 {
			sp.get("/w").want(t, 200)
		}
		s.awaitMetric(t, "tenon_instances", 1)
	}

	sp.get("/w/exit-later").want(t, 200)
	s.awaitMetric(t, "tenon_instances", 0)
	sp.get("/w").want(t, 200)
}

func TestOneOfThreeInstancesDiesUnderLoad(t *testing.T) {
	t.Parallel()
	sp := shared(t).tenant(t)
	sp.deploy(function{name: "w", code: testdata(t, "worker.js"), spec: func(f *functionSpec) { f.Concurrency = 3 }})
	a, b, c := sp.hold("/w"), sp.hold("/w"), sp.hold("/w")
	victim := b.release().want(t, 200).body
	bodies(t, []answer{a.release(), c.release()})
	traffic := startLoad(t, 6, func() answer { return sp.get("/w/sleep/2") })
	testenv.Eventually(t, func() error { return sp.get("/w/exit-if/"+victim).is(500, "ended by a signal: killed") })
	bodies(t, traffic.stop(t))
}

func TestAFunctionThatCannotLoad(t *testing.T) {
	t.Parallel()
	s := alone(t)
	sp, stranger := s.tenant(t), s.tenant(t)
	sp.deploy(function{name: "f", language: python, code: "import os\n\ndef main(:\n    return 'hidden-source'\n"})
	own := []string{"main.py", "line 3", "SyntaxError", "def main(:"}
	sp.getAsOperator("/f").want(t, 500, own...)
	sp.get("/f", "X-Auth-Token", sp.token()).want(t, 500, own...)
	sp.awaitEvent("LoadFailed", own...)
	sp.awaitFunction("f", "LoadFailed")
	for _, headers := range [][]string{nil, {"Authorization", "Bearer " + stranger.token()}} {
		a := sp.get("/f", headers...).want(t, 500)
		id := a.header.Get("X-Tenon-Request-Id")
		equal(t, "the body", a.body, "error sending request to function\nrequest id: "+id+"\n")
		s.awaitOutput(t, "request_id="+id)
	}

	began, before := time.Now(), s.metric(t, "tenon_cold_start_errors_total")
	for range 200 {
		sp.get("/f").want(t, 500)
	}
	if tries := s.metric(t, "tenon_cold_start_errors_total") - before; tries > 1+time.Since(began).Seconds() {
		t.Errorf("200 calls in %s made %v attempts to load", time.Since(began), tries)
	}

	sp.setCode("f", "def main(): return 'mended'")
	sp.awaitFunction("f", "Deployed")
	sp.get("/f").want(t, 200, "mended")
}

// SpecializationTimeout is never less than two minutes, and so neither is this test.
func TestWaitingIsBounded(t *testing.T) {
	if testing.Short() {
		testenv.Missing(t, "two minutes")
	}
	sp := shared(t).tenant(t)
	sp.deploy(function{name: "busy", code: testdata(t, "worker.js"), spec: func(f *functionSpec) { f.Concurrency, f.FunctionTimeout = 1, 3600 }})
	sp.deploy(function{name: "stuck", language: python, code: "import time\ntime.sleep(3600)"})
	held, busy, stuck := sp.hold("/busy").lasting(), make(chan answer, 1), make(chan answer, 1)
	go func() { busy <- sp.get("/busy") }()
	go func() { stuck <- sp.get("/stuck") }()
	t.Parallel() // only now, so that the wait passes while other tests run

	equal(t, "Retry-After", (<-busy).want(t, 503, "became free in time").header.Get("Retry-After"), "1")
	if a := <-stuck; a.status != 500 && a.status != 503 {
		t.Errorf("a function that never loads answered %d", a.status)
	}
	sp.awaitEvent("LoadFailed", "still loading after its SpecializationTimeout")
	held.release().want(t, 200)
}
