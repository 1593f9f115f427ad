package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/trigger/timer"
	"github.com/tenon-faas/tenon/test/testenv"
)

// tickerJS records the calls of timers, and returns them to a GET.
const tickerJS = `const calls = [];
module.exports = async ({ request: r }) => {
	if (r.method !== "GET") calls.push({ at: Date.now(), what: [r.method, r.url, r.headers["x-fission-timer-name"]].join(" ") });
	return { status: r.method === "GET" ? 200 : 202, body: calls };
};`

type tick struct {
	At   int64
	What string
}

func (u *user) ticks(atLeast int) (ticks []tick) {
	u.t.Helper()
	testenv.Eventually(u.t, func() error {
		return cmp.Or(json.Unmarshal([]byte(u.fn("/ticker").body), &ticks), same("enough ticks", len(ticks) >= atLeast, true))
	})
	return ticks
}

func TestConsoleSchedules(t *testing.T) {
	t.Parallel()
	u := shared(t).user(t)
	u.addFunction("ticker", "nodejs", tickerJS)
	u.fn("/ticker").want(t, 200)
	for cron, reason := range map[string]string{
		"": "cron", "every day": "fields", "61 * * * *": "above maximum", "0 0 30 2 *": "never comes", "@every -1s": "above 0",
		"CRON_TZ=Mars/Base 0 1 * * *": "Mars/Base", "CRON_TZ=UTC": "no schedule",
	} {
		u.api("POST", "/timetriggers", object{"name": "t", "functionName": "ticker", "cron": cron}).refused(t, 400, reason)
	}
	u.api("POST", "/timetriggers", object{"name": "t", "cron": "@daily"}).refused(t, 400, "functionName")
	u.api("POST", "/timetriggers", object{"functionName": "ticker", "cron": "@daily"}).refused(t, 400, "name")

	fields := object{"name": "t", "functionName": "ticker", "cron": "CRON_TZ=Asia/Tokyo 0 1 1 * *"}
	created := u.api("POST", "/timetriggers", fields).object(t, 201)
	hasFields(t, created, object{
		"name": "t", "namespace": u.name, "cron": fields["cron"],
		"method": "POST", "subpath": "", "function": "ticker", "raw.kind": "TimeTrigger",
		"timezone": "Asia/Tokyo", "last_run": nil,
	})
	contains(t, created["next_run"].(string), "-01T01:00:00+09:00")
	u.api("POST", "/timetriggers", fields).refused(t, 409)
	trigger := &fissionv1.TimeTrigger{ObjectMeta: u.meta("t")}
	testenv.Eventually(t, func() error {
		return cmp.Or(u.read(trigger), same("it has a next run", trigger.Status.NextRun != nil, true))
	})
	previewed, _ := time.Parse(time.RFC3339, created["next_run"].(string))
	equal(t, "the scheduler's next run", trigger.Status.NextRun.Unix(), previewed.Unix())

	hasFields(t, u.api("PUT", "/timetriggers/t", object{"method": "put", "subpath": "report?full=1"}).object(t, 200),
		object{"updated": true, "trigger.cron": fields["cron"], "trigger.method": "PUT", "trigger.function": "ticker"})
	u.api("PUT", "/timetriggers/t", object{"cron": "soon"}).refused(t, 400)
	u.api("PUT", "/timetriggers/t", object{"cron": "@every 1s"}).want(t, 200)
	ticks := u.ticks(4)
	hasFields(t, u.api("GET", "/timetriggers/t", nil).object(t, 200), object{"last_result": "202", "subpath": "report?full=1"})
	equal(t, "the call", ticks[0].What, "PUT /report?full=1 t")
	// A call can be late, but never early. So two calls for one tick would make a later call look early.
	testenv.Must(t, u.read(trigger))
	for n, tick := range ticks {
		equal(t, fmt.Sprint("tick ", n, " is not early"), tick.At >= trigger.Status.Since.UnixMilli()+int64(n+1)*1000, true)
	}
	equal(t, "schedules", len(u.api("GET", "/timetriggers", nil).objects(t)), 1)
	hasFields(t, u.api("DELETE", "/timetriggers/t", nil).object(t, 200), object{"deleted": true, "name": "t"})
	u.api("GET", "/timetriggers/t", nil).refused(t, 404)

	for name, cron := range map[string]string{"invalid": "61 * * * *", "orphan": "@hourly"} {
		u.create(u.timer(name, "absent", cron))
	}
	u.awaitEvent("Invalid", "spec.cron", "above maximum")
	u.awaitEvent("FunctionNotFound", "absent")
}

// callCounter is a fake router that counts calls.
type callCounter struct{ calls atomic.Int64 }

func (c *callCounter) ServeCall(http.ResponseWriter, *http.Request, invoke.Target) { c.calls.Add(1) }

// Two controllers can both think that they lead. These two work on a namespace that the server leaves alone.
func TestTwoSchedulersCallEachTickOnce(t *testing.T) {
	t.Parallel()
	ns := shared(t).namespace(t, unique("two"))
	ns.create(ns.objects(function{name: "f", code: says("x")})[2])
	config, err := ns.srv.restConfig()
	testenv.Must(t, err)
	var router callCounter
	for range 2 {
		cluster, err := kube.New(config)
		testenv.Must(t, err)
		scheduler := timer.New(timer.Options{Cluster: cluster, Router: &router, Log: slog.New(slog.DiscardHandler)})
		defer lifecycle.Start(t.Context(), cluster.Run, scheduler.Run)()
		testenv.Must(t, cmp.Or(cluster.WaitForSync(t.Context()), scheduler.Add(t.Context(), tenant.Tenant{Name: ns.name})))
	}
	trigger := ns.timer("t", "f", "@every 1s")
	ns.create(trigger)
	testenv.Eventually(t, func() error {
		calls := router.calls.Load()
		if ticks := int64(time.Since(trigger.CreationTimestamp.Time) / time.Second); calls > ticks {
			t.Fatalf("%d calls for %d ticks", calls, ticks)
		}
		return same("there were five calls", calls >= 5, true)
	})
}

func TestTimeToLive(t *testing.T) {
	t.Parallel()
	u := shared(t).user(t)
	at, err := time.Parse(time.RFC3339, u.addFunction("brief", "nodejs", says("x"), object{"ttl": "2h"})["expires_at"].(string))
	equal(t, "it expires in two hours", err == nil && (time.Until(at)-2*time.Hour).Abs() < time.Minute, true)
	u.addFunction("spared", "nodejs", says("x"), object{"ttl": "1m"})
	hasFields(t, u.api("PATCH", "/functions/spared", object{"ttl": ""}).object(t, 200), object{"expires_at": nil})
	u.api("POST", "/timetriggers", object{"name": "t", "functionName": "brief", "cron": "@yearly"}).want(t, 201)
	u.expire("brief", time.Now().Add(time.Second))
	testenv.Eventually(t, func() error {
		return same("objects of brief", strings.Count(u.storedObjects(), "brief")+strings.Count(u.storedObjects(), "TimeTrigger"), 0)
	})
	u.api("GET", "/functions/brief", nil).refused(t, 404)
	u.function("spared")

	t.Run("what a console that died has half made", func(t *testing.T) {
		u := u.in(t)
		u.create(u.trigger("by-kubectl", "half", fissionv1.HTTPTriggerSpec{RelativeURL: "/other"}))
		before := u.storedObjects()
		u.addFunction("half", "nodejs", says("x"))
		u.patch(&fissionv1.Function{ObjectMeta: u.meta("half")},
			`{"metadata":{"annotations":{"tenon.dev/creating":%q}}}`, time.Now().Format(time.RFC3339))
		testenv.Eventually(t, func() error { return same("objects", u.storedObjects(), before) })
	})
}

// expire sets a function's expiry time directly, because the API's shortest time to live is a minute.
func (u *user) expire(name string, at time.Time) {
	u.t.Helper()
	u.patch(&tenonv1.FunctionSettings{ObjectMeta: u.meta(name)}, `{"spec":{"expiresAt":%q}}`, at.UTC().Format(time.RFC3339))
}

func TestTimersOutlastACrash(t *testing.T) {
	t.Parallel()
	s := startPlain(t)
	u := s.user(t)
	u.addFunction("ticker", "nodejs", tickerJS)
	u.addFunction("brief", "nodejs", says("x"))
	u.api("POST", "/timetriggers", object{"name": "t", "functionName": "ticker", "cron": "@every 3s"}).want(t, 201)
	end := time.Now().Add(2 * time.Second)
	u.expire("brief", end)
	s.kill()
	testenv.Eventually(t, func() error { return same("its time is up", time.Now().After(end), true) })
	s.crash(t)

	u.ticks(1)
	trigger := &fissionv1.TimeTrigger{ObjectMeta: u.meta("t")}
	testenv.Must(t, u.read(trigger))
	equal(t, "the tick's offset from the first phase", trigger.Status.LastRun.Sub(trigger.CreationTimestamp.Time)%(3*time.Second), 0)
	testenv.Eventually(t, func() error { return u.api("GET", "/functions/brief", nil).is(404) })
}

func TestCallsThatTenonMakesDoNotOutlastTheShutdownGrace(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "node")
	s := startPlain(t, "--shutdown-grace=100ms")
	ns := s.tenant(t)
	ns.deploy(function{
		name: "f",
		code: "module.exports = () => new Promise(() => {});",
		spec: func(s *fissionv1.FunctionSpec) { s.FunctionTimeout = 3600 },
	})
	ns.create(ns.timer("often", "f", "@every 1s"))
	ns.get("/f", "Prefer", "respond-async").want(t, 202)
	s.awaitMetric(t, "tenon_calls_in_flight", 2)
	s.awaitMetric(t, `tenon_cold_start_seconds_count{instance_from="new"}`, 2)
	testenv.Must(t, s.stop())
}
