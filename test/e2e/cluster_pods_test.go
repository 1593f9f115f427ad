//go:build cluster

package e2e

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/test/testenv"
)

type environmentSpec = fissionv1.EnvironmentSpec

// restricted creates a tenant in which the API server admits only pods of the Pod Security level restricted.
func (s *server) restricted(t *testing.T) *testNamespace {
	t.Helper()
	return s.tenant(t, "pod-security.kubernetes.io/enforce", "restricted")
}

// ownImage is an environment of testdata/images/env.
func ownImage(t *testing.T, version int) func(*environmentSpec) {
	image := envImage(t)
	return func(e *environmentSpec) { e.Runtime.Image, e.Version = image, version }
}

// runtimeInfoJS is a function for the image of testdata/images/env. It answers with what the runtime was given.
const runtimeInfoJS = `const fs = require("fs");
	module.exports = (request, response, runtime) => response.end(JSON.stringify({
		...runtime, path: __filename, colour: process.env.COLOUR, token: fs.existsSync("/var/run/secrets/kubernetes.io"),
		secret: fs.readdirSync("/secrets").map((ns) => fs.readFileSync("/secrets/" + ns + "/db/password", "utf8")).join(),
	}));
	module.exports.named = module.exports;
	module.exports.crash = () => { console.log("last words"); process.exit(3); };`

type runtimeInfo struct {
	ID, Path, Colour, Secret string
	Loads                    int
	Token                    bool
	Request                  struct {
		Filepath, FunctionName string
		EnvVersion             int
		FunctionMetadata       struct{ Name string }
	}
}

func (a answer) runtimeInfo(t *testing.T) (got runtimeInfo) {
	t.Helper()
	a.decode(t, &got)
	return got
}

func TestClusterSpecializeProtocol(t *testing.T) {
	t.Parallel()
	ns := shared(t).restricted(t)
	ns.create(&corev1.Secret{ObjectMeta: ns.meta("db"), StringData: map[string]string{"password": "one"}})
	ns.deploy(function{name: "v1", code: runtimeInfoJS, env: ownImage(t, 1)})
	ns.deploy(function{name: "v3", code: string(testenv.Zip(t, files{"project/index.js": runtimeInfoJS})), entry: "named",
		spec: func(f *functionSpec) { f.Secrets = []fissionv1.Reference{{Name: "db"}} },
		env: func(e *environmentSpec) {
			ownImage(t, 3)(e)
			e.Runtime.Container = raw(`{"env":[{"name":"COLOUR","value":"red"}]}`)
		},
	})
	equal(t, "version 1's code", ns.get("/v1").runtimeInfo(t).Path, "/userfunc/user")
	got := ns.get("/v3").runtimeInfo(t)
	equal(t, "the request", fmt.Sprint(got.Request), "{/userfunc/deployarchive named 3 {v3}}")
	equal(t, "code, variable, secret and token", fmt.Sprint(got.Path, " ", got.Colour, " ", got.Secret, " ", got.Token),
		"/userfunc/deployarchive/index.js red one false")

	for _, path := range []string{"/specialize", "/v2/specialize", "/V2/Specialize/", "/%73pecialize"} {
		ns.do("POST", "/v3"+path, strings.NewReader(`{"filepath":"/userfunc/deployarchive"}`)).want(t, 404)
	}
	equal(t, "loads", ns.get("/v3/specialized").runtimeInfo(t).Loads, 1)

	ns.patch(&corev1.Secret{ObjectMeta: ns.meta("db")}, `{"stringData":{"password":"two"}}`)
	ns.await("/v3", 200, `"secret":"two"`)

	inV3 := func(f *functionSpec) { f.Environment.Name = "v3" }
	ns.deploy(function{name: "broken", code: `console.log("only in the log"); JSON.parse("(");`, spec: inV3})
	ns.getAsOperator("/broken").want(t, 500, "/v2/specialize with 500", "SyntaxError", "only in the log")
	ns.deploy(function{name: "crash", code: runtimeInfoJS, entry: "crash", spec: inV3})
	ns.getAsOperator("/crash").want(t, 500, "exited with status 3", "last words")
}

func (ns *testNamespace) deployContainer(name string, strategy fissionv1.InvokeStrategy, change func(*functionSpec)) {
	ns.t.Helper()
	objects := ns.objects(function{name: name, spec: func(f *functionSpec) {
		strategy.ExecutionStrategy.ExecutorType = fissionv1.ExecutorContainer
		*f = functionSpec{InvokeStrategy: strategy, PodSpec: raw(fmt.Sprintf(`{"imagePullSecrets":[{}],"containers":[
			{"name":%q,"image":%q,"args":["80"],"ports":[{"containerPort":80}],
			"readinessProbe":{"tcpSocket":{"port":80},"periodSeconds":1}}]}`,
			name, envImage(ns.t)))}
		change(f)
	}})
	ns.create(objects[2:]...)
	ns.awaitTrigger(name, "Routed")
	ns.awaitRouters("/" + name)
}

func TestClusterContainerExecutor(t *testing.T) {
	t.Parallel()
	ns := shared(t).restricted(t)
	ns.create(&corev1.Secret{ObjectMeta: ns.meta("s"), StringData: map[string]string{"WORD": "one"}},
		&corev1.ConfigMap{ObjectMeta: ns.meta("c"), Data: map[string]string{"COLOUR": "red"}})
	ns.deployContainer("app", newdeploy(0, 2), func(f *functionSpec) {
		f.Secrets = []fissionv1.Reference{{Name: "s"}}
		f.ConfigMaps = []fissionv1.Reference{{Name: "c"}}
		f.IdleTimeout = new(2)
	})
	ns.awaitFunction("app", "Deployed")
	equal(t, "pods before a call", len(ns.instances()), 0)
	ns.get("/app/specialize-is-its-own").want(t, 200, `"WORD":"one"`, `"COLOUR":"red"`, `"uid":65532`)

	traffic := startLoad(t, 2, func() answer { return ns.get("/app") })
	ns.patch(&corev1.Secret{ObjectMeta: ns.meta("s")}, `{"stringData":{"WORD":"two"}}`)
	ns.await("/app", 200, `"WORD":"two"`)
	countBodies(t, traffic.stop(t))
	testenv.Eventually(t, func() error { return same("pods once it is idle", len(ns.instances()), 0) })

	ns.patch(&fissionv1.Function{ObjectMeta: ns.meta("app")}, `{"spec":{"InvokeStrategy":{"ExecutionStrategy":{"MinScale":1}}}}`)
	equal(t, "the executor type", ns.pod("app").Labels["executorType"], "container")
}

func TestClusterPodSpec(t *testing.T) {
	t.Parallel()
	ns := shared(t).restricted(t)
	ns.create(&corev1.ConfigMap{ObjectMeta: ns.meta("c"), Data: map[string]string{"file": "mounted"}})
	ns.deploy(function{
		name: "f", code: `module.exports = () => ({ status: 200, body: require("fs").readFileSync("/data/file", "utf8") });`,
		spec: func(f *functionSpec) {
			f.InvokeStrategy = newdeploy(0, 1)
			f.Resources = raw(`{"limits":{"memory":"200Mi","cpu":"0"}}`)
		},
		env: func(e *environmentSpec) {
			e.ImagePullSecret = "registry"
			e.Resources = raw(`{"requests":{"cpu":"15m"},"limits":{"cpu":"1","memory":"100Mi"}}`)
			e.Runtime.PodSpec = raw(`{"nodeSelector":{"kubernetes.io/os":"linux"},"volumes":[{"name":"data","configMap":{"name":"c"}}],
				"containers":[{"name":"f","volumeMounts":[{"name":"data","mountPath":"/data"}]}]}`)
		},
	})
	ns.get("/f").want(t, 200, "mounted")
	pod := ns.pod("f")
	equal(t, "resources", string(asJSON(pod.Spec.Containers[0].Resources)),
		`{"limits":{"cpu":"1","ephemeral-storage":"256Mi","memory":"200Mi"},`+
			`"requests":{"cpu":"15m","ephemeral-storage":"0","memory":"64Mi"}}`)
	equal(t, "the rest", fmt.Sprint(pod.Spec.ImagePullSecrets, pod.Spec.NodeSelector, pod.Spec.ServiceAccountName),
		"[{registry}] map[kubernetes.io/os:linux]fission-fetcher")
	omits(t, string(asJSON(pod.Spec.Volumes)), "serviceAccountToken")

	ns.deploy(function{name: "greedy", code: says("x"), env: func(e *environmentSpec) {
		e.Runtime.Container = raw(`{"securityContext":{"privileged":true}}`)
		e.Runtime.PodSpec = raw(`{"hostNetwork":true,"serviceAccountName":"default","volumes":[{"name":"root","hostPath":{"path":"/"}}]}`)
	}})
	refused := []string{
		"container.securityContext.privileged is not allowed",
		"podspec.hostNetwork", "podspec.serviceAccountName", "podspec.volumes[0].hostPath",
	}
	ns.getAsOperator("/greedy").want(t, 500, refused...)
	ns.awaitEvent("PodSpecRefused", refused...)

	ns.deploy(function{name: "root", code: says("x"), env: func(e *environmentSpec) {
		e.Runtime.Container = raw(`{"securityContext":{"runAsUser":0}}`)
	}})
	ns.getAsOperator("/root").want(t, 500, "the cluster refused the function's pod", "violates PodSecurity")
	ns.label("pod-security.kubernetes.io/enforce", "baseline")
	ns.await("/root", 200)
}

func TestClusterPodsThatDoNotRunSayWhy(t *testing.T) {
	t.Parallel()
	for reason, tt := range map[string]struct {
		env            func(*environmentSpec)
		public, detail string
	}{
		"ImageNotPulled": {func(e *environmentSpec) {
			e.Runtime.Image = "tenon.test/absent:1"
			e.Runtime.Container = raw(`{"imagePullPolicy":"Never"}`)
			e.Poolsize = 1
		}, "image cannot be pulled", `"tenon.test/absent:1"`},
		"Unschedulable": {func(e *environmentSpec) {
			e.Resources = raw(`{"requests":{"cpu":"900"}}`)
		}, "no node has room", "Insufficient cpu"},
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			ns := shared(t).tenant(t)
			ns.deploy(function{name: "f", code: says("fixed"), env: tt.env})
			omits(t, ns.get("/f").want(t, 500, tt.public).body, tt.detail)
			ns.getAsOperator("/f").want(t, 500, tt.public, tt.detail)
			ns.awaitEvent(reason, tt.public, tt.detail)
			ns.awaitFunction("f", reason)

			ns.patch(&fissionv1.Environment{ObjectMeta: ns.meta("f")},
				`{"spec":{"poolsize":0,"resources":null,"runtime":{"image":"ghcr.io/fission/node-env"}}}`)
			ns.await("/f", 200, "fixed")
			testenv.Eventually(t, func() error { return same("pods", len(ns.instances()), 1) })
		})
	}
	t.Run("an image's own server runs out of memory", func(t *testing.T) {
		t.Parallel()
		ns := shared(t).tenant(t)
		const code = `module.exports = () => Array.from({ length: 200 }, () => Buffer.alloc(1 << 20, 1));`
		ns.deploy(function{name: "f", code: code, env: func(e *environmentSpec) {
			ownImage(t, 3)(e)
			e.Resources = raw(`{"limits":{"memory":"100Mi"}}`)
		}})
		ns.get("/f").want(t, 500, "ran out of memory (its limit is 100 MiB)")
		ns.awaitEvent("InstanceEnded", "ran out of memory")
	})
}

func TestClusterPodsDrain(t *testing.T) {
	t.Parallel()
	r := cluster(t)
	t.Run("a built-in runtime that is deleted", func(t *testing.T) {
		ns := r.tenant(t)
		ns.deploy(function{name: "w", code: testdata(t, "actions.js"), spec: func(f *functionSpec) { f.RequestsPerPod = 10 }})
		first := ns.get("/w").want(t, 200).body
		held := ns.hold("/w")
		traffic := startLoad(t, 2, func() answer { return ns.get("/w/sleep/5") })
		pod := ns.pod("w")
		ns.delete(&pod)
		testenv.Eventually(t, func() error { return same("another instance answers", ns.get("/w").want(t, 200).body != first, true) })
		held.release().want(t, 200, first)
		testenv.Eventually(t, func() error { return same("the pod is gone", apierrors.IsNotFound(ns.read(&pod)), true) })
		countBodies(t, traffic.stop(t))
		omits(t, r.kubectl(t, "get", "events", "-n", ns.name), "InstanceEnded")
	})
	t.Run("an image's own server that is evicted", func(t *testing.T) {
		ns := r.tenant(t)
		ns.deploy(function{name: "f", code: runtimeInfoJS, env: ownImage(t, 3)})
		first := ns.get("/f").runtimeInfo(t).ID
		body, sending := io.Pipe()
		defer sending.Close()
		held, err := open(t.Context(), "POST", r.router+"/f/hold", body, "Host", ns.host())
		testenv.Must(t, err)
		defer held.Body.Close()
		pod := ns.pod("f")
		testenv.Must(t, r.core.Pods(ns.name).EvictV1(t.Context(), &policyv1.Eviction{ObjectMeta: ns.meta(pod.Name)}))
		testenv.Eventually(t, func() error { return same("another instance answers", ns.get("/f").runtimeInfo(t).ID != first, true) })
		testenv.Must(t, sending.Close())
		rest, err := io.ReadAll(bufio.NewReader(held.Body))
		testenv.Must(t, err)
		equal(t, "the held call", string(rest), "held\n"+first)
		testenv.Eventually(t, func() error { return same("the pod is gone", apierrors.IsNotFound(ns.read(&pod)), true) })
	})
}

// Each router alone would let four calls in, and ask for two instances.
func limitsHoldOverBothRouters(t *testing.T) {
	t.Parallel()
	r := cluster(t)
	ns := r.tenant(t)
	ns.deploy(function{name: "f", spec: func(f *functionSpec) { f.Concurrency, f.RequestsPerPod = 2, 2 }, code: `
		const id = require("node:crypto").randomUUID();
		let inside = 0;
		module.exports = async () => {
			const found = ++inside;
			await require("node:timers/promises").setTimeout(10);
			inside--;
			return { status: found > 2 ? 409 : 200, body: id };
		};`})
	var loads []*load
	for _, pod := range r.pods(t, routers) {
		loads = append(loads, startLoad(t, 8, func() answer {
			return fetch(t.Context(), "GET", "http://"+pod.Status.PodIP+":8888/f", nil, "Host", ns.host())
		}))
	}
	equal(t, "routers", len(loads), 2)
	testenv.Eventually(t, func() error { return same("instances that have answered", loads[0].bodies(), 2) })
	loads[0].awaitMore(t, 200) // so neither keeps the instances to itself
	loads[1].awaitMore(t, 200)
	equal(t, "instances", len(countBodies(t, append(loads[0].stop(t), loads[1].stop(t)...))), 2)
	ns.awaitRunning(2)
}
