package e2e

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/call/async"
	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/internal/trigger/timer"
	"github.com/tenon-faas/tenon/test/testenv"
	"github.com/tenon-faas/tenon/test/testenv/broker"
)

// ownStreams returns a JetStream for a controller that the test runs.
func ownStreams(t *testing.T) *stream.Conn {
	t.Helper()
	storage, err := stream.Embed(t.TempDir(), slog.New(slog.DiscardHandler))
	testenv.Must(t, err)
	conn := storage.Connect()
	t.Cleanup(func() {
		_ = conn.Close()
		storage.Close()
	})
	return conn
}

func TestStrangersStoreCallsOnlyByLeaveAndWithinAShare(t *testing.T) {
	t.Parallel()
	sh, u := shared(t).signedInShell(t)
	u.setOwnPlan(object{"async": object{"calls": 4, "tries": 1}})
	hasFields(t, u.addFunction("errand", "nodejs", asyncJS, object{"public": true}), object{"public_async": false})
	key := u.api("POST", "/keys", object{"scopes": []string{"invoke"}}).object(t, 201)["key"].(string)
	call := func(headers ...string) answer {
		return fetch(t.Context(), "GET", u.srv.router+u.prefix+"/errand?fail=9", nil,
			append(headers, prefer, respondAsync)...)
	}
	call().want(t, 200, `"prefer":"respond-async"`)
	call("Authorization", "Bearer "+key).accepted(t)

	sh.run("set", "errand", "--public-async")
	hasFields(t, u.function("errand"), object{"public_async": true})
	testenv.Eventually(t, func() error { return call().is(202) })
	testenv.Eventually(t, func() error { return call().is(429, "no credential") })
	u.api("POST", "/functions/errand/invoke", nil, prefer, respondAsync).accepted(t)
}

func TestAMessageThatCrashesItsFunctionIsADeadLetter(t *testing.T) {
	t.Parallel()
	ip := publicIP()
	brokers := []broker.Broker{broker.NewKafka(t, ip), broker.NewNATS(t, &natsserver.Options{Host: ip})}
	allowed := slices.Concat(brokers[0].Addrs(), brokers[1].Addrs())
	if onCluster {
		allowed = []string{plan.ByNetwork}
	}
	ns := shared(t).tenantOnPlan(t, object{"queues": object{"brokers": allowed}})
	ns.deploy(function{name: "consumer", code: `module.exports = async ({ request: { body, headers } }) => {
		if (body == "crash" && !headers["x-fission-call-id"]) process.exit(1);
		return { status: 200, body: [body, headers["x-own"], headers["x-tenon-message-id"]].join(" ") };
	};`})
	calls := async.RouterPath + ns.name
	token := []string{"Authorization", "Bearer " + ns.token()}
	for _, b := range brokers {
		trigger := ns.queueTrigger(b.Type(), b)
		trigger.Spec.ErrorTopic = ""
		ns.create(trigger)
		ns.awaitQueue(b.Type(), "Consuming")
		b.Send("in", "crash", "X-Own", "kept")
		testenv.Eventually(t, func() error { return same("acknowledged", b.Acknowledged(), 1) })

		var page async.CallPage
		testenv.Must(t, json.Unmarshal([]byte(ns.get(calls+"?state=dead", token...).want(t, 200).body), &page))
		if len(page.Calls) != 1 {
			t.Fatalf("the dead letters of %s are %+v", b.Type(), page.Calls)
		}
		contains(t, page.Calls[0].Error, "trigger "+b.Type(), "502")
		letter := calls + "/" + page.Calls[0].ID
		ns.do("POST", letter+"/replay", nil, token...).want(t, 200)
		testenv.Eventually(t, func() error { return ns.get(letter+"/result", token...).is(200, "crash kept in/") })
	}
	ns.awaitEvent("MessageFailed", "dead letter")
}

// routerFunc is a fake router.
type routerFunc func(http.ResponseWriter, *http.Request)

func (f routerFunc) ServeCall(w http.ResponseWriter, r *http.Request, _ invoke.Target) { f(w, r) }

// The schedulers work on a namespace that the server leaves alone.
func TestATickOutlastsChangesOfLeaderAndIsDeliveredOnce(t *testing.T) {
	t.Parallel()
	ns := shared(t).namespace(t, unique("tick"))
	trigger := ns.timer("t", "f", "@yearly")
	ns.create(ns.objects(function{name: "f", code: says("x")})[2], trigger)
	lead := func(router routerFunc) (stop func()) {
		cluster := ns.ownCaches()
		cluster.TimeTriggers = kube.Watch(cluster, &fissionv1.TimeTrigger{}, ns.name, metav1.ListOptions{})
		cluster.Settings = kube.Watch(cluster, &tenonv1.FunctionSettings{}, ns.name, metav1.ListOptions{})
		scheduler := timer.New(timer.Options{Cluster: cluster, Router: router, Log: slog.New(slog.DiscardHandler)})
		return ns.runController(cluster, scheduler, scheduler.Run)
	}
	await := func(what string, holds func(fissionv1.TimeTriggerStatus) bool) {
		t.Helper()
		testenv.Eventually(t, func() error {
			trigger = ns.timer("t", "", "")
			return cmp.Or(ns.read(trigger), same(what, holds(trigger.Status), true))
		})
	}
	// Write the status as a leader leaves it that announced a tick and died. The tick was due an hour ago.
	tick := time.Now().UTC().Add(-time.Hour).Truncate(time.Second)
	cron := tick.Format("TZ=UTC 5 4 15 2 1 *")
	ns.patch(trigger, `{"spec":{"cron":%q}}`, cron)
	status := object{"cron": cron, "since": tick.Add(-time.Hour), "nextRun": tick}
	ns.srv.kubectl(t, "patch", "timetrigger", "t", "-n", ns.name, "--subresource=status", "--type=merge",
		"-p", string(asJSON(object{"status": status})))

	var refused, delivered atomic.Int64
	stop := lead(func(w http.ResponseWriter, _ *http.Request) {
		refused.Add(1)
		w.Header().Set(invoke.OutcomeHeader, invoke.Unsent)
		invoke.Refuse(w, apierror.New(http.StatusTooManyRequests, "not now"))
	})
	await("it is tried again",
		func(s fissionv1.TimeTriggerStatus) bool { return s.PendingRun != nil && refused.Load() > 1 })
	stop()

	slow := func(w http.ResponseWriter, r *http.Request) {
		delivered.Add(1)
		w.WriteHeader(http.StatusProcessing)
		<-r.Context().Done()
	}
	stop = lead(slow)
	await("it is sent", func(s fissionv1.TimeTriggerStatus) bool { return s.PendingRun == nil })
	stop()

	ns.patch(trigger, `{"spec":{"subpath":"edited"}}`)
	stop = lead(slow)
	await("the third leader has seen it", func(s fissionv1.TimeTriggerStatus) bool {
		return readyReason(s.Conditions, trigger.Generation) == "Scheduled"
	})
	stop()
	equal(t, "deliveries", delivered.Load(), 1)
	equal(t, "the tick", trigger.Status.LastRun.Unix(), tick.Unix())
}

func TestATickIsRecordedWhileItsFunctionRuns(t *testing.T) {
	t.Parallel()
	ns := shared(t).tenant(t)
	ns.deploy(function{name: "f", code: "module.exports = () => new Promise(() => {});", spec: func(s *fissionv1.FunctionSpec) {
		s.FunctionTimeout = 3600
	}})
	ns.create(ns.timer("t", "f", "@every 2s"))
	testenv.Eventually(t, func() error {
		trigger := ns.timer("t", "", "")
		err := ns.read(trigger)
		status := trigger.Status
		return cmp.Or(err, same("it is sent, and not answered",
			status.LastRun != nil && status.PendingRun == nil && status.LastResult == "", true))
	})
	ns.destroy() // a call that never ends must not hold up the deletion
}

func TestAWatchAndParkedEventsOutlastARestart(t *testing.T) {
	t.Parallel()
	var fixed atomic.Bool
	var taken buffer
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if strings.Contains(string(body), `"subject":"rejected"`) && !fixed.Load() {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		_, _ = taken.Write(body)
	}))
	t.Cleanup(receiver.Close)
	s := (&server{
		flags:   []string{"--hook-url", receiver.URL},
		environ: []string{"TENON_HOOK_SECRET=" + receiver.URL + "=" + hookSecret},
	}).start(t)
	s.namespace(t, "rejected", tenant.Label, "true")
	s.awaitMetric(t, fmt.Sprintf(`tenon_hook_parked_events{hook="1:%s"}`, receiver.Listener.Addr()), 1)

	ns := s.tenant(t)
	taken.await(t, ns.name)
	ns.deployListener()
	ns.create(ns.watchTrigger("all", "pod", nil))
	ns.deploy(function{name: "worker", code: says("done")})
	ns.await("/worker", 200)
	ns.awaitWatchEvent("all", "ADDED", "Pod", "worker")
	testenv.Must(t, errors.Join(s.stop(), s.launch()))
	omits(t, ns.awaitWatchEvent("all", "DELETED", "Pod", "worker"), "ADDED") // its instance has ended with the server

	contains(t, s.runTenon(t, 0, "hooks", "parked"), "400", "tenant-")
	fixed.Store(true)
	contains(t, s.runTenon(t, 0, "hooks", "resend", "--all"), "Delivered tenant-")
	taken.await(t, `"subject":"rejected"`)
	equal(t, "the events that are left", strings.TrimSpace(s.runTenon(t, 0, "hooks", "parked", "-o", "json")), "[]")
}

func TestAStrangersStoredCallRunsNoCodeThatIsPrivate(t *testing.T) {
	t.Parallel()
	u := shared(t).user(t)
	u.setOwnPlanAndWait(object{"async": object{"tries": 4, "backoff": "10ms"}})
	neverLoads := "import time\nprint('loading')\ntime.sleep(2)\n"
	u.addFunction("f", "python", neverLoads, object{"public": true, "public_async": true, "no_check": true})
	id, location := fetch(t.Context(), "GET", u.srv.router+u.prefix+"/f", nil, prefer, respondAsync).accepted(t)
	u.awaitLog("f", "loading")

	u.api("PUT", "/functions/f/code", object{"code": pythonSays("hush"), "public": false}).want(t, 200)
	u.awaitCall(id, object{"state": "dead"})
	u.api("GET", "/calls/"+id, nil).want(t, 200, "has become private")
	u.api("POST", "/calls/"+id+"/replay", nil).want(t, 200)
	u.awaitCall(id, object{"state": "done"})
	u.api("GET", "/calls/"+id+"/result", nil).want(t, 200, "hush")
	omits(t, fetch(t.Context(), "GET", u.srv.router+location+"/result", nil).want(t, 401).body, "hush")
}
