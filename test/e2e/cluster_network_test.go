//go:build cluster

package e2e

import (
	"bufio"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

// trustedNamespace is among the chart's router.trustedNamespaces.
const trustedNamespace = "tenon-test-trusted"

// reachJS connects to ?to=host:port, or fetches ?get=URL. Every target is a server of the suite's own.
const reachJS = `async (query) => {
	if (query.get("get")) return fetch(query.get("get")).then(async (r) => r.status + " " + await r.text());
	const [host, port] = query.get("to").split(":");
	return new Promise((resolve) => {
		const socket = require("net").connect({ host, port, timeout: 2000 }), end = (result) => { socket.destroy(); resolve(result); };
		socket.on("connect", () => end("open")).on("timeout", () => end("blocked")).on("error", (e) => end(e.code));
	});
}`

const (
	reachFunction = `const reach = ` + reachJS + `;
		module.exports = async ({ request }) => ({ status: 200, body: await reach(new URL(request.url, "http://x").searchParams) });`
	reachServer = `const reach = ` + reachJS + `;
		require("http").createServer(async (q, r) => r.end(await reach(new URL(q.url, "http://x").searchParams))).listen(8080);
		process.on("SIGTERM", () => process.exit());`
)

// plainPod runs a Node.js program in a pod that is none of Tenon's.
func (ns *testNamespace) plainPod(pod *corev1.Pod, program string) string {
	ns.t.Helper()
	pod.Spec = corev1.PodSpec{TerminationGracePeriodSeconds: new(int64(1)), Containers: []corev1.Container{
		{Name: "plain", Image: envImage(ns.t), Command: []string{"node", "-e", program}},
	}}
	testenv.Eventually(ns.t, func() error { return ns.srv.kube.Create(ns.t.Context(), pod) }) // once the namespace has its default account
	testenv.Eventually(ns.t, func() error {
		testenv.Must(ns.t, ns.read(pod))
		if pod.Status.PodIP == "" {
			return fmt.Errorf("%s has no address", pod.Name)
		}
		return fetch(ns.t.Context(), "GET", "http://"+pod.Status.PodIP+":8080/?to=127.0.0.1:8080", nil).is(200)
	})
	return pod.Status.PodIP
}

// networkProbe sends a query to reachJS in some pod, to find out what that pod can reach.
type networkProbe func(query string) answer

func (ns *testNamespace) functionProbe() networkProbe {
	ns.deploy(function{name: "reach", code: reachFunction, spec: func(f *functionSpec) { f.RequestsPerPod = 50 }})
	return func(query string) answer { return ns.get("/reach?" + query) }
}

func (ns *testNamespace) podProbe(name string, labels map[string]string) networkProbe {
	pod := &corev1.Pod{ObjectMeta: ns.meta(name)}
	pod.Labels = labels
	ip := ns.plainPod(pod, reachServer)
	return func(query string) answer { return fetch(ns.t.Context(), "GET", "http://"+ip+":8080/?"+query, nil) }
}

func (p networkProbe) check(t *testing.T, who string, want map[string]string) {
	t.Helper()
	var wg sync.WaitGroup
	for target, result := range want {
		wg.Go(func() {
			query := "to=" + target
			if strings.HasPrefix(target, "http") {
				query = "get=" + url.QueryEscape(target)
			}
			got := p(query).body
			for try := 1; try < 10 && got == "blocked" && result != got; try++ { // a lost packet, or DNS answer, looks the same
				got = p(query).body
			}
			if !strings.HasPrefix(got, result) {
				t.Errorf("%s → %s: got %q, want %q", who, target, got, result)
			}
		})
	}
	wg.Wait()
}

// This test is serial, because under the load of other tests a probe can time out and look blocked. Its parts are
// light enough to run beside each other.
func TestClusterNetworkIsolation(t *testing.T) {
	cluster(t).awaitReady(t)
	t.Run("within the cluster", isolationWithinTheCluster)
	t.Run("the internet and nothing link-local", reachesTheInternetAndNothingLinkLocal)
	t.Run("in and around a worker", isolationOfWorkers)
}

func isolationWithinTheCluster(t *testing.T) {
	t.Parallel()
	place(t, inPods)
	r := cluster(t)
	team := r.tenant(t)
	other := r.tenant(t)
	outside := r.namespace(t, unique("outside"))
	standard := r.namespace(t, unique("standard"), tenant.Label, "true", tenant.PlanLabel, plan.Standard)
	for _, ns := range []*testNamespace{team, standard} {
		ns.deploy(function{name: "own", code: says("own")})
	}
	other.deploy(function{name: "private", code: runtimeInfoJS, env: ownImage(t, 3)})
	other.get("/private").want(t, 200)
	victim := other.pod("private").Status.PodIP
	database := outside.plainPod(&corev1.Pod{ObjectMeta: outside.meta("database")}, reachServer) + ":8080"
	neighbour := standard.plainPod(&corev1.Pod{ObjectMeta: standard.meta("neighbour")}, reachServer) + ":8080"
	leader := r.leader(t).Status.PodIP
	router := r.pods(t, routers)[0].Status.PodIP
	storage := r.pods(t, storages)[0].Status.PodIP

	closed := map[string]string{
		victim + ":8888": "blocked", victim + ":9876": "blocked", victim + ":9877": "blocked",
		leader + ":8443": "blocked", storage + ":8443": "blocked",
	}
	for address := range closed { // or "blocked" would show nothing
		conn, err := net.Dial("tcp", address)
		testenv.Must(t, err)
		testenv.Must(t, conn.Close())
	}
	with := func(more map[string]string) map[string]string {
		maps.Copy(more, closed)
		return more
	}
	internal := "http://router.fission/fission-function/"
	for ns, private := range map[*testNamespace]string{team: "open", standard: "blocked"} {
		p := ns.functionProbe()
		p("to=127.0.0.1:9876").want(t, 200, "open")
		p.check(t, "a function in "+ns.name, with(map[string]string{
			"router." + releaseNamespace + ".svc:80": "open", database: private, "kubernetes.default.svc:443": private, neighbour: "open",
			leader + ":9090": "blocked", router + ":9090": "blocked", storage + ":9090": "blocked",
			internal + ns.name + "/own": "200 own", "http://router.fission/own": "200 own", internal + other.name + "/private": "404",
		}))
	}

	service := "http://router." + releaseNamespace + ".svc/fission-function/" + other.name + "/private"
	other.podProbe("impostor", map[string]string{"svc": "router"}).check(t,
		"a pod labelled as a router", with(map[string]string{service: "401", database: "open"}))
	r.namespace(t, trustedNamespace).podProbe("console", nil).check(t, "a trusted pod", map[string]string{service: "200"})

	t.Run("a change of plan takes effect on running pods", func(t *testing.T) {
		team := team.in(t)
		team.label(tenant.PlanLabel, standardInPods)
		team.await("/reach?to="+database, 200, "blocked")
		team.neverFailed()
	})
}

func isolationOfWorkers(t *testing.T) {
	t.Parallel()
	r := cluster(t)
	inPod := r.tenant(t)
	fromPod := inPod.functionProbe()
	fromPod("to=127.0.0.1:9876").want(t, 200, "open")
	victim := inPod.pod("reach").Status.PodIP

	place(t, inWorkers)
	public, linkLocal := listenAt(t, "TENON_TEST_PUBLIC_IP"), listenAt(t, "TENON_TEST_LINK_LOCAL_IP")
	private, port := serveCode(t, r.ownAddress(t))
	ns := r.tenantOnPlan(t, object{})
	ns.deploy(function{name: "own", code: says("own")})
	fromWorker := ns.functionProbe()
	ns.get("/own").want(t, 200)
	worker := r.worker(t, "nodejs").Status.PodIP
	leader := r.leader(t).Status.PodIP

	// A worker's network stack refuses at once what a NetworkPolicy would drop.
	const refused = "ECONNREFUSED"
	const internal = "http://router.fission/fission-function/"
	closed := map[string]string{
		linkLocal: refused, "127.0.0.1:9876": refused, "127.0.0.1:9090": refused, worker + ":9876": refused, worker + ":9090": refused,
	}
	fromWorker.check(t, "a function in a worker", closed)
	fromWorker.check(t, "a function in a worker", map[string]string{
		public: "open", private: refused, victim + ":9876": refused, leader + ":9090": refused,
		internal + ns.name + "/own": "200 own", "http://router.fission/own": "200 own", internal + inPod.name + "/reach": "404",
		"http://router." + releaseNamespace + "/fission-function/" + ns.name + "/own": "200 own",
	})
	fromPod.check(t, "a function in a pod", map[string]string{worker + ":9876": "blocked", worker + ":9090": "blocked"})

	ns.setOwnPlan(object{"network": []object{{"to": r.ownAddress(t), "ports": []int{port}}}})
	ns.await("/reach?to="+private, 200, "open")
	ns.await("/reach?to="+public, 200, refused)

	ns.setOwnPlan(object{"network": []string{"internet", "private"}})
	ns.await("/reach?to="+public, 200, "open")
	ns.await("/reach?to="+private, 200, "open")
	fromWorker.check(t, "a function that may reach private addresses", closed)
	// The workers' own NetworkPolicy keeps it from Tenon's roles, and the tenant's policy from another's instance.
	fromWorker.check(t, "a function that may reach private addresses", map[string]string{
		leader + ":9090": "blocked", victim + ":9876": "blocked",
		"http://" + r.pods(t, routers)[0].Status.PodIP + ":8888/fission-function/" + ns.name + "/own": "401",
	})
}

// listenAt answers at the address of this machine that a variable names.
func listenAt(t *testing.T, variable string) string {
	t.Helper()
	if os.Getenv(variable) == "" {
		testenv.Missing(t, variable)
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(os.Getenv(variable), "0"))
	testenv.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener.Addr().String()
}

func reachesTheInternetAndNothingLinkLocal(t *testing.T) {
	t.Parallel()
	place(t, inPods)
	public, linkLocal := listenAt(t, "TENON_TEST_PUBLIC_IP"), listenAt(t, "TENON_TEST_LINK_LOCAL_IP")
	s := shared(t)
	team := s.tenant(t)
	team.podProbe("plain", nil).check(t, "a pod that is none of Tenon's", map[string]string{public: "open", linkLocal: "open"})
	for _, ns := range []*testNamespace{team, s.namespace(t, unique("standard"), tenant.Label, "true", tenant.PlanLabel, plan.Standard)} {
		v := ns.functionProbe()
		v("to=127.0.0.1:9876").want(t, 200, "open")
		v.check(t, "a function in "+ns.name, map[string]string{public: "open", linkLocal: "blocked"})
	}

	program := fmt.Sprintf(`const first = (%s)(new URLSearchParams({ to: %q }));
		require("http").createServer(async (q, r) => r.end(await first)).listen(8080);`, reachJS, linkLocal)
	team.deployContainer("eager", newdeploy(0, 1), func(f *functionSpec) {
		f.PodSpec = raw(fmt.Sprintf(`{"containers":[{"image":%q,"command":["node","-e",%s],"ports":[{"containerPort":8080}]}]}`,
			envImage(t), asJSON(program)))
	})
	equal(t, "an image's very first connection", team.get("/eager").want(t, 200).body, "blocked")
}

func TestClusterPortForwardIsTheOperator(t *testing.T) {
	t.Parallel()
	ns := shared(t).tenant(t)
	ns.deploy(function{name: "f", code: says("by name")})
	forwarded := func(service, port string) string {
		forward := ns.srv.shell(t.Context(), "kubectl", "port-forward", "-n", releaseNamespace, "service/"+service, ":"+port)
		out, err := forward.StdoutPipe()
		testenv.Must(t, err)
		testenv.Must(t, forward.Start())
		t.Cleanup(func() { _ = forward.Wait() })
		line, err := bufio.NewReader(out).ReadString('\n')
		testenv.Must(t, err)
		return "http://" + regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(line)
	}
	path := "/fission-function/" + ns.name + "/f"
	fetch(t.Context(), "GET", forwarded("tenon-router-forward", "8889")+path, nil).want(t, 200, "by name")
	fetch(t.Context(), "GET", forwarded("router", "80")+path, nil).want(t, 401)
	fetch(t.Context(), "GET", forwarded("storagesvc", "80")+"/v1/archive", nil).want(t, 200, "[")
}

// runForgedPod runs a pod with the labels of a function's pod. The result returns how many connections the agent's and the
// runtime's port have had.
func (ns *testNamespace) runForgedPod(of corev1.Pod) (contacts func() string) {
	pod := &corev1.Pod{ObjectMeta: ns.meta("forged")}
	pod.Labels, pod.Annotations = of.Labels, of.Annotations
	ip := ns.plainPod(pod, `let contacts = 0;
		for (const port of [8888, 9876]) require("net").createServer((socket) => { contacts++; socket.destroy(); }).listen(port);
		require("http").createServer((q, r) => r.end(String(contacts))).listen(8080);`)
	return func() string {
		testenv.Must(ns.t, ns.read(pod))
		equal(ns.t, "the forged pod is being deleted", pod.DeletionTimestamp != nil, false)
		return fetch(ns.t.Context(), "GET", "http://"+ip+":8080", nil).body
	}
}

func usesSecret(f *functionSpec) { f.Secrets = []fissionv1.Reference{{Name: "db"}} }
