//go:build cluster

package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/executor/process"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

// requestFlows sorts the API requests of Tenon's roles, so that the API server counts two sorts apart. The second holds
// those that a start in a worker must not make.
const requestFlows = `
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: tenon-test-expected}
spec:
  matchingPrecedence: 8000
  priorityLevelConfiguration: {name: workload-low}
  rules:
    - subjects: [{kind: Group, group: {name: "system:serviceaccounts:tenon"}}]
      resourceRules:
        - {verbs: [get], apiGroups: ["", fission.io], resources: [secrets, packages], namespaces: ["*"]}
        - {verbs: ["*"], apiGroups: [coordination.k8s.io], resources: [leases], namespaces: ["*"]}
        - {verbs: [watch], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}
        - {verbs: [create], apiGroups: [authorization.k8s.io], resources: ["*"], clusterScope: true}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: tenon-test-others}
spec:
  matchingPrecedence: 8001
  priorityLevelConfiguration: {name: workload-low}
  rules:
    - subjects: [{kind: Group, group: {name: "system:serviceaccounts:tenon"}}]
      resourceRules:
        - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}
`

// otherRequests returns how many requests of the second sort in requestFlows the API server has had.
func (r *release) otherRequests(t *testing.T) int {
	t.Helper()
	metrics, err := r.core.RESTClient().Get().AbsPath("/metrics").DoRaw(t.Context())
	testenv.Must(t, err)
	series := regexp.MustCompile(`apiserver_flowcontrol_dispatched_requests_total{flow_schema="tenon-test-others".* (\d+)`)
	match := series.FindSubmatch(metrics)
	if match == nil {
		t.Fatal("the API server has counted no request of Tenon's")
	}
	count, err := strconv.Atoi(string(match[1]))
	testenv.Must(t, err)
	return count
}

func TestClusterSleepingTenantsWakeAtOnce(t *testing.T) {
	const tenants = 40
	place(t, inWorkers)
	r := cluster(t)
	r.clear(t)
	if out, err := r.tryKubectl(t, requestFlows, "apply", "-f", "-"); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	var all []*testNamespace
	for range tenants {
		ns := r.namespace(t, unique("asleep"), tenant.Label, "true", tenant.PlanLabel, plan.Standard)
		ns.create(ns.objects(function{name: "f", language: python, entry: "main.main", code: pythonSays(ns.name)})...)
		all = append(all, ns)
	}
	for _, ns := range all {
		ns.awaitPhase(tenant.Active)
		ns.awaitFunction("f", "Deployed")
		ns.awaitTrigger("f", "Routed")
		ns.awaitRouters("/f")
	}
	r.worker(t, "python")
	equal(t, "instances before the calls", r.running(t), 0)

	before := r.otherRequests(t)
	var calls sync.WaitGroup
	for _, ns := range all {
		calls.Go(func() {
			if err := ns.get("/f").is(200, ns.name); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	testenv.Eventually(t, func() error { return same("instances in workers", r.sandboxes(t), tenants) })
	// The tenants' set-up may trail off meanwhile. A request for each start would make at least 40.
	if made := r.otherRequests(t) - before; made >= tenants/2 {
		t.Errorf("%d starts made %d API requests beside those for Secrets and code", tenants, made)
	}
	equal(t, "cold starts in workers", r.metric(t, `tenon_cold_start_seconds_count{instance_from="worker"}`), tenants)
}

func TestClusterWhatAWorkerCannotRunGetsAPod(t *testing.T) {
	t.Parallel()
	ns := shared(t).tenant(t, tenant.PlanLabel, plan.Standard)
	ns.deploy(function{name: "plain", code: says("plain")})
	ns.deploy(function{name: "image", code: runtimeInfoJS, env: ownImage(t, 3)})
	ns.deploy(function{name: "podspec", code: says("podspec"), env: func(e *environmentSpec) {
		e.Runtime.PodSpec = raw(`{"nodeSelector":{"kubernetes.io/os":"linux"}}`)
	}})
	ns.deployContainer("container", newdeploy(0, 1), func(*functionSpec) {})
	ns.get("/plain").want(t, 200)
	equal(t, "pods for a function that a worker can run", len(ns.instances()), 0)
	for _, name := range []string{"image", "podspec", "container"} {
		ns.get("/"+name).want(t, 200)
		ns.pod(name)
	}
}

// postLoad calls a function that warm has deployed. It uses POST, since Go's client would quietly send a GET again.
func (ns *testNamespace) postLoad(name string) *load {
	ns.t.Helper()
	return startLoad(ns.t, 2, func() answer { return ns.do("POST", "/"+name+"/sleep/10", strings.NewReader("x")) })
}

// awaitOtherInstance waits until the function w, which warm has deployed, answers from another instance, and returns its id.
func (ns *testNamespace) awaitOtherInstance(old string) (id string) {
	ns.t.Helper()
	testenv.Eventually(ns.t, func() error {
		id = ns.get("/w").want(ns.t, 200).body
		return same("another instance answers", id != old, true)
	})
	return id
}

func TestClusterAPlanMovesAFunctionBetweenAWorkerAndAPod(t *testing.T) {
	t.Parallel()
	ns := shared(t).tenant(t, tenant.PlanLabel, plan.Standard)
	instance := ns.warm("w", nil)
	equal(t, "pods at first", len(ns.instances()), 0)
	traffic := ns.postLoad("w")

	ns.label(tenant.PlanLabel, standardInPods)
	instance = ns.awaitOtherInstance(instance)
	ns.pod("w")

	ns.label(tenant.PlanLabel, plan.Standard)
	ns.awaitOtherInstance(instance)
	testenv.Eventually(t, func() error { return same("pods at last", len(ns.instances()), 0) })
	countBodies(t, traffic.stop(t))
}

func TestClusterATenantWithAPodOfItsOwnGetsPodsThatReachIt(t *testing.T) {
	t.Parallel()
	ns := shared(t).tenant(t, tenant.PlanLabel, plan.Standard)
	ns.functionProbe()("get="+url.QueryEscape("http://router.fission/nothing")).want(t, 200, "404")
	equal(t, "pods at first", len(ns.instances()), 0)
	database := ns.plainPod(&corev1.Pod{ObjectMeta: ns.meta("database")}, reachServer)
	ns.await("/reach?to="+database+":8080", 200, "open")
	ns.pod("reach")
}

func TestClusterAnInstanceIsAloneInItsWorker(t *testing.T) {
	t.Parallel()
	place(t, inWorkers)
	r := cluster(t)
	ns, neighbour := r.tenant(t, tenant.PlanLabel, plan.Standard), r.tenant(t, tenant.PlanLabel, plan.Standard)
	try := deployProbe(ns, "p", nil)
	neighbours := deployProbe(neighbour, "n", func(f *functionSpec) { f.Concurrency = 1 })
	neighbours("write", "/tmp/neighbours-file").want(t, 200, "1")
	worker := r.worker(t, "python")

	// The worker has no token, and its instances see none of what it has.
	const secrets = "/var/run/secrets/kubernetes.io"
	omits(t, string(asJSON(worker.Spec.Volumes)), "serviceAccountToken")
	r.kubectl(t, "exec", "-n", worker.Namespace, worker.Name, "--", "sh", "-c", "test -s /var/run/tenon/seed && ! test -e "+secrets)
	for _, path := range []string{"/var/run/tenon/seed", "/var/lib/tenon", "/tmp/neighbours-file", secrets} {
		try("read", path).want(t, 200, "failed: ENOENT")
	}
	omits(t, try("sh", "env").want(t, 200).body, "POD_UID", "KUBERNETES")
	const none = "\t0000000000000000"
	try("read", "/proc/self/status").want(t, 200, "CapEff:"+none, "CapBnd:"+none, "NoNewPrivs:\t1", "Seccomp:\t2")

	traffic := startLoad(t, 1, func() answer { return neighbours("read", "/tmp/neighbours-file") })
	for _, action := range []string{"eat", "eat_in_children"} {
		try(action, "288").want(t, 500, "ran out of memory (its limit is 192 MiB)")
	}
	try("fork", fmt.Sprint(process.MaxProcesses+50)).want(t, 200, "stopped at")
	neighbours("sh", "echo forked").want(t, 200, "forked")
	equal(t, "the neighbour's answers, all from the instance with its file", len(countBodies(t, traffic.stop(t))), 1)
	equal(t, "the worker's container", containerOf(r.worker(t, "python")), containerOf(worker))
}

// checkDoctorOnWorkers returns nil if tenon doctor has something to say about workers, and all of that is good.
func (r *release) checkDoctorOnWorkers(t *testing.T, flags ...string) error {
	out, _ := r.shell(t.Context(), binary, append([]string{"doctor", "-o", "json"}, flags...)...).Output() // other checks may fail
	var report struct {
		Findings []struct{ Check, Status, Message string }
	}
	err := json.Unmarshal(out, &report)
	found := false
	for _, f := range report.Findings {
		if f.Check == "workers" {
			found = true
			err = cmp.Or(err, same(f.Message, f.Status, "ok"))
		}
	}
	return cmp.Or(err, same("doctor has checked the workers", found, true))
}

func TestClusterTheOperatorSeesWorkers(t *testing.T) {
	t.Parallel()
	place(t, inWorkers)
	r := cluster(t)
	r.tenant(t).warm("w", nil)
	worker := r.worker(t, "nodejs")
	operator := r.visitAs(t, r.admin.Token)
	testenv.Eventually(t, func() error { return operator.page("/operator/workers").is(200, worker.Name, "ready") })
	r.visitAs(t, r.user(t).token).page("/operator/workers").want(t, 403)
	contains(t, r.runTenon(t, 0, "workers", "--admin-url", adminURL(r.leader(t))), worker.Name)
	testenv.Eventually(t, func() error { return r.checkDoctorOnWorkers(t, "--skip-probe") })
}

func TestClusterADrainedWorkerHandsOver(t *testing.T) {
	place(t, inWorkers)
	r := cluster(t)
	ns := r.tenant(t)
	first := ns.warm("w", nil)
	held := ns.hold("/w").keepAlive()
	traffic := ns.postLoad("w")
	worker := r.worker(t, "nodejs")

	r.evict(t, worker)
	ns.awaitOtherInstance(first)
	held.release().want(t, 200, first)
	testenv.Eventually(t, func() error { return r.checkGone(t.Context(), worker) })
	countBodies(t, traffic.stop(t))
	omits(t, r.kubectl(t, "get", "events", "-n", ns.name), "InstanceEnded")
}

// A call may get a pod while the worker restarts, so this test has no placement.
func TestClusterAKilledWorkerFailsOnlyItsOwnCalls(t *testing.T) {
	send := containerKiller(t)
	r := cluster(t)
	ns := r.tenant(t, tenant.PlanLabel, plan.Standard)
	busy, idle := ns.warm("busy", nil), ns.warm("idle", nil)
	ns.deploy(function{name: "other", language: python, entry: "main.main", code: pythonSays("in another worker")})
	traffic := startLoad(t, 1, func() answer { return ns.do("POST", "/other", strings.NewReader("x")) })
	held := ns.hold("/busy")
	equal(t, "pods", len(ns.instances()), 0)
	worker := r.worker(t, "nodejs")

	_, id, _ := strings.Cut(containerOf(worker), "://")
	send(id)
	(<-held.answer).want(t, 500, "error sending request to function")
	omits(t, ns.do("POST", "/idle", strings.NewReader("x")).want(t, 200).body, idle)
	omits(t, ns.do("POST", "/busy", strings.NewReader("x")).want(t, 200).body, busy)
	countBodies(t, traffic.stop(t))
	testenv.Eventually(t, func() error {
		return same("the worker has restarted", containerOf(r.worker(t, "nodejs")) != containerOf(worker), true)
	})
}

func TestClusterANewLeaderAdoptsTheInstancesInWorkers(t *testing.T) {
	place(t, inWorkers)
	r := cluster(t)
	r.clear(t)
	u := r.user(t)
	u.setOwnPlanAndWait(object{"instances": object{"pauseAfter": "never"}})
	kept := u.warm("kept", nil)
	u.warm("deleted", nil)
	u.warm("changed", nil)
	u.deployPrinter(manyCalls)
	u.get("/f?tick=tick").want(t, 200)
	u.awaitLog("f", "tick 10\n")
	traffic := u.postLoad("kept")

	r.scaleControllers(t, 0)
	defer r.scaleControllers(t, 2)
	r.awaitMetric(t, "tenon_router_connected", 0)
	u.delete(&fissionv1.Function{ObjectMeta: u.meta("deleted")})
	u.setCode("changed", says("new code"))
	r.scaleControllers(t, 2)
	r.awaitReady(t)

	u.await("/changed", 200, "new code")
	testenv.Eventually(t, func() error {
		return cmp.Or(same("instances in workers", r.sandboxes(t), 3), same("instances", r.metric(t, "tenon_instances"), 3))
	})
	answers := traffic.stop(t)
	equal(t, "calls that the one warm instance answered", countBodies(t, answers)[kept], len(answers))
	u.get("/f?err=marker").want(t, 200)
	lines := withoutStderr(u.awaitLog("f", "stderr:marker\n"))
	equal(t, "the log", logText(lines), numberedLog("tick", len(lines)-1))
}

// Each part's upgrade is the next one's start, and the last restores the suite's values.
func TestClusterWorkersComeAndGo(t *testing.T) {
	r := cluster(t)
	r.clear(t)
	ns := r.tenant(t, tenant.PlanLabel, plan.Standard)
	instance := ns.warm("w", nil)
	worker := r.worker(t, "nodejs")
	defer func() {
		if t.Failed() {
			testenv.Must(t, upgrade())
		}
	}()

	t.Run("off, as the chart has them by default", func(t *testing.T) {
		ns := ns.in(t)
		traffic := ns.postLoad("w")
		defer r.hurryWorkersNamespace(t)()
		testenv.Must(t, upgrade("workers.enabled=false"))
		(&testNamespace{t, r.server, worker.Namespace}).awaitGone()
		r.awaitReady(t)
		ns.awaitOtherInstance(instance)
		ns.pod("w")
		countBodies(t, traffic.stop(t))
		testenv.Must(t, r.checkDoctorOnWorkers(t))

		u := r.user(t)
		u.addFunction("f", "python", pythonSays("in a pod"))
		u.fn("/f").want(t, 200, "in a pod")
		u.pod("f")
	})

	small := []string{"workers.max=4", "workers.maxInstances=4", "workers.languages={nodejs}", "workers.idle=2s"}
	t.Run("on again", func(t *testing.T) {
		ns := ns.in(t)
		traffic := ns.postLoad("w")
		testenv.Must(t, upgrade(small...))
		r.awaitReady(t)
		countBodies(t, traffic.stop(t))
	})
	ns.delete(&fissionv1.Function{ObjectMeta: ns.meta("w")})

	place(t, inWorkers)
	ns = r.tenant(t)
	ns.warm("w", nil)
	traffic := ns.postLoad("w")
	t.Run("their number follows demand", func(t *testing.T) {
		crowd := r.tenant(t)
		for i := range 8 {
			crowd.warm(fmt.Sprint("f", i), nil)
		}
		scaled := r.workers(t, "nodejs")
		equal(t, "there are at least 3 workers for 9 instances", len(scaled) >= 3, true)

		testenv.Must(t, upgrade(small...))
		equal(t, "an upgrade that changes nothing has kept the workers", len(r.workers(t, "nodejs")) >= len(scaled), true)

		crowd.label(tenant.SuspendedLabel, "true")
		r.worker(t, "nodejs")
	})

	t.Run("an upgraded one hands over", func(t *testing.T) {
		old := r.worker(t, "nodejs")
		testenv.Must(t, upgrade())
		r.awaitReady(t)
		testenv.Eventually(t, func() error { return r.checkGone(t.Context(), old) })
	})
	countBodies(t, traffic.stop(t))
}
