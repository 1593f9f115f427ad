package e2e

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/console/admin"
	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

// awaitEverywhere waits until check passes for the tenant's status at every replica, because a request may reach any
// console.
func (u *user) awaitEverywhere(check func(tenant.Status) error) {
	u.t.Helper()
	for _, url := range u.srv.admins(u.t) {
		testenv.Eventually(u.t, func() error {
			status, err := admin.Client{URL: url, Token: u.srv.admin.Token}.Get(u.t.Context(), u.name)
			return cmp.Or(err, check(status))
		})
	}
}

// setOwnPlanAndWait is like setOwnPlan, but waits until every role applies the plan.
func (u *user) setOwnPlanAndWait(settings object) {
	u.t.Helper()
	u.setOwnPlan(settings)
	u.awaitPlan(u.name)
}

// awaitPlan returns once every role has the tenant on the plan.
func (u *user) awaitPlan(name string) {
	u.t.Helper()
	testenv.Eventually(u.t, func() error {
		nsObject := u.object()
		return cmp.Or(u.read(nsObject), lacks(fmt.Sprint(nsObject.Status.Conditions), "Serving, on the plan "+name))
	})
	u.awaitEverywhere(func(status tenant.Status) error { return same("the plan", status.Plan, name) })
}

// allowances returns /quota as words such as functions=1/20, with a space on both sides of each.
func (u *user) allowances() string {
	u.t.Helper()
	var q api.Quota
	u.api("GET", "/quota", nil).decode(u.t, &q)
	text := " "
	add := func(prefix string, all []api.Allowance) {
		for _, a := range all {
			text += fmt.Sprintf("%s%s=%s/%s ", prefix, a.Name, asJSON(a.Used), asJSON(a.Limit))
		}
	}
	add("", append(q.Quotas, q.Limits...))
	add("monthly.", q.Monthly)
	for _, other := range q.ResourceQuotas {
		add(other.Name+":", other.Quotas)
	}
	return strings.ReplaceAll(text, "null", "")
}

func (u *user) awaitAllowances(words ...string) {
	u.t.Helper()
	testenv.Eventually(u.t, func() error {
		var err error
		for all, i := u.allowances(), 0; i < len(words); i++ {
			err = cmp.Or(err, lacks(all, " "+words[i]+" "))
		}
		return err
	})
}

func TestConsoleQuotas(t *testing.T) {
	t.Parallel()
	u := shared(t).user(t)
	u.setOwnPlanAndWait(object{"quotas": object{"functions": 2, "packages": 2, "timeTriggers": 1}, "monthly": object{"calls": 1000}})
	u.awaitAllowances("functions=0/2")
	u.addFunction("a", "nodejs", says("a1"))
	var n atomic.Int64
	create := func() answer {
		return u.api("POST", "/functions", object{"name": fmt.Sprint("f", n.Add(1)), "language": "nodejs", "code": says("x")})
	}
	equal(t, "creates for the last place", countStatuses(concurrently(6, create)), "[201:1 403:5]")
	before := u.storedObjects()
	equal(t, "objects", len(strings.Fields(before)), 9)
	create().refused(t, 403, "quota of functions", "2 of 2")
	u.fn("/a").want(t, 200, "a1")
	u.awaitAllowances("functions=2/2", "packages=2/2", "httpTriggers=2/20", "timeTriggers=0/1", "calls.inFlight=/500", "shortestSchedule=/")
	countsPods := regexp.MustCompile(` pods=[1-9]\d*/30 `)
	testenv.Eventually(t, func() error { return same("a pod is counted", countsPods.MatchString(u.allowances()), true) })
	testenv.Eventually(t, func() error {
		err := u.srv.kube.Create(t.Context(), u.objects(function{name: "by-kubectl", code: says("x")})[2], client.DryRunAll)
		return lacks(fmt.Sprint(err), "exceeded quota")
	})

	update := func(text string) {
		hasFields(t, u.api("PUT", "/functions/a/code", object{"code": says(text)}).object(t, 200), object{"live": true})
		u.fn("/a").want(t, 200, text)
	}
	update("a2")
	contains(t, u.storedObjects(), "Package/a-pkg-")

	// Over its quota, a function runs without its Package.
	u.setOwnPlanAndWait(object{"quotas": object{"functions": 1, "packages": 1, "timeTriggers": 1}})
	u.awaitAllowances("functions=2/1", "packages=2/1")
	update("a3")
	hasFields(t, u.api("POST", "/functions/a/rollback", object{"revision": 1}).object(t, 200), object{"revision": 1})
	u.fn("/a").want(t, 200, "a1")
	hasFields(t, u.api("GET", "/functions/a/revisions/3", nil).object(t, 200), object{"code": says("a3"), "current": false})
	equal(t, "objects", u.storedObjects(), strings.Replace(before, " Package/a-pkg", "", 1))

	u.api("POST", "/timetriggers", object{"name": "one", "functionName": "a", "cron": "@yearly"}).want(t, 201)
	u.api("POST", "/timetriggers", object{"name": "two", "functionName": "a", "cron": "@yearly"}).refused(t, 403, "time triggers", "1 of 1")
	u.api("DELETE", "/functions/a", nil).want(t, 200)
	u.awaitAllowances("functions=1/1", "packages=1/1", "timeTriggers=0/1")
}

func TestConsoleHoldsToTheRestOfThePlan(t *testing.T) {
	t.Parallel()
	u := sharedPlain(t).user(t)
	u.setOwnPlanAndWait(object{
		"calls":            object{"longestTimeout": "30s"},
		"quotas":           object{"limitsMemory": "2Gi"},
		"shortestSchedule": "5m",
		"archives":         object{"unpackedSize": "1Ki"},
	})
	u.awaitAllowances("calls.longestTimeout=/30", "shortestSchedule=/300", "archives.unpackedSize=/1024")
	hasFields(t, u.addFunction("f", "nodejs",
		`module.exports = async () => { console.log("printed"); return { status: 200, body: "" }; };`), object{"timeout": 30})
	u.api("PUT", "/functions/f/timeout", object{"timeout": 31}).refused(t, 400, "30 seconds", "plan")
	u.api("PATCH", "/functions/f", object{"memory": "3Gi"}).refused(t, 400, "memory")
	u.api("POST", "/timetriggers", object{"name": "t", "functionName": "f", "cron": "*/7 * * * *"}).refused(t, 400, "4m0s", "5m0s")

	u.create(u.timer("eager", "f", "@every 1s"))
	u.awaitEvent(fissionv1.TooFrequent, "1s", "5m0s")
	var schedule api.Schedule
	testenv.Eventually(t, func() error {
		u.api("GET", "/timetriggers/eager", nil).decode(t, &schedule)
		return same("the result", schedule.LastResult, "200")
	})
	equal(t, "the time to the next run", schedule.NextRun.Sub(*schedule.LastRun), 5*time.Minute)

	big := testenv.Zip(t, files{"main.js": says("big") + strings.Repeat(" ", 2000)})
	u.create(u.objects(function{name: "big", code: string(big), entry: "main"})[1:]...)
	u.create(u.objects(function{name: "big"})[0])
	invoke := func() answer { return u.api("POST", "/functions/big/invoke", nil) }
	testenv.Eventually(t, func() error { return invoke().is(502, "limit of 1024 bytes", "plan") })

	u.awaitLog("f", "printed")
	u.setOwnPlanAndWait(object{"logRetention": "1s"})
	first := *schedule.LastRun
	testenv.Eventually(t, func() error {
		u.api("GET", "/timetriggers/eager", nil).decode(t, &schedule)
		return cmp.Or(invoke().is(200, "big"), same("it has run again", schedule.LastRun.After(first), true),
			same("the message", schedule.Message, ""))
	})
	u.api("DELETE", "/timetriggers/eager", nil).want(t, 200)
	testenv.Eventually(t, func() error { return u.api("GET", "/functions/f/logs", nil).is(200, `"lines":[]`) })
}

func TestConsolePassesOnTheRoutersRefusals(t *testing.T) {
	t.Parallel()
	u := shared(t).user(t)
	u.addFunction("f", "nodejs", says("x"))
	u.setOwnPlanAndWait(object{"calls": object{"perSecond": 1, "burst": 1}})
	for _, call := range []func() answer{
		func() answer { return u.fn("/f") },
		func() answer { return u.api("POST", "/functions/f/invoke", nil) },
	} {
		var refused answer
		testenv.Eventually(t, func() error {
			for _, a := range concurrently(5, call) {
				if a.status == 429 {
					refused = a
				}
			}
			return refused.is(429)
		})
		equal(t, "there is a Retry-After", refused.refused(t, 429).header.Get("Retry-After") != "", true)
	}
}

func TestConsoleOfASuspendedTenant(t *testing.T) {
	t.Parallel()
	u := shared(t).user(t)
	u.addFunction("f", "nodejs", says("x"))
	u.addFunction("brief", "nodejs", says("x"))
	key := u.as(u.api("POST", "/keys", object{"scopes": []string{"deploy"}}).object(t, 201)["key"].(string))
	u.api("POST", "/timetriggers", object{"name": "t", "functionName": "f", "cron": "@every 1s"}).want(t, 201)
	trigger := u.timer("t", "", "")
	state := func() string {
		trigger = u.timer("t", "", "")
		testenv.Must(t, u.read(trigger))
		return readyReason(trigger.Status.Conditions, 1)
	}

	u.label(tenant.SuspendedLabel, "true")
	u.awaitEverywhere(func(status tenant.Status) error { return same("the phase", status.Phase, tenant.Suspended) })
	testenv.Eventually(t, func() error { return same("the timer", state(), "Suspended") })
	testenv.Eventually(t, func() error { return lacks(u.api("GET", "/ns/status", nil).body, `"phase":"suspended"`) })
	last := fmt.Sprint(trigger.Status.LastRun)
	end := time.Now().Add(2 * time.Second)
	u.expire("brief", time.Now())
	for _, caller := range []*user{u, key} {
		caller.api("DELETE", "/functions/f", nil).refused(t, 403, "suspended", "operator")
		hasFields(t, caller.api("POST", "/auth", object{"token": caller.token}).object(t, 200), object{"ok": true, "suspended": true})
		hasFields(t, caller.api("GET", "/ns/status", nil).object(t, 200), object{"ready": false, "phase": "suspended"})
		hasFields(t, caller.api("GET", "/quota", nil).object(t, 200), object{"suspended": true})
		caller.api("GET", "/audit?outcome=refused", nil).want(t, 200, "deleteFunction", "suspended")
	}
	u.fn("/f").refused(t, 403, "suspended")
	testenv.Eventually(t, func() error { return same("two ticks have passed", time.Now().After(end), true) })
	equal(t, "the timer and its last run", fmt.Sprint(state(), trigger.Status.LastRun), "Suspended"+last)
	contains(t, u.storedObjects(), "Function/brief")

	u.label(tenant.SuspendedLabel, nil)
	testenv.Eventually(t, func() error {
		return cmp.Or(u.api("GET", "/functions/brief", nil).is(404), same("the timer", state(), "Scheduled"),
			same("it has run again", fmt.Sprint(trigger.Status.LastRun) != last, true))
	})
}
