package e2e

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/record/usage"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

// usageAdmins returns the admin listeners that serve /usage. On a cluster they are the controllers'.
var usageAdmins = func(_ *testing.T, s *server) []string { return []string{s.admin.URL} }

// usageAt returns the tenant's usage since a day ago, so that a test still passes if the month changes while it runs.
func (ns *testNamespace) usageAt(adminURL, params string) (report usage.Report, err error) {
	a := fetch(ns.t.Context(), "GET", adminURL+"/usage?from=1d&tenant="+ns.name+params, nil, "Authorization", "Bearer "+ns.srv.admin.Token)
	err = cmp.Or(a.is(200), json.Unmarshal([]byte(a.body), &report))
	return report, err
}

func (ns *testNamespace) awaitCalls(function string, want int64) (report usage.Report) {
	ns.t.Helper()
	for _, url := range usageAdmins(ns.t, ns.srv) {
		testenv.Eventually(ns.t, func() (err error) {
			report, err = ns.usageAt(url, "&function="+function)
			return cmp.Or(err, same("calls", report.Total.Calls, want))
		})
	}
	return report
}

const statusJS = `module.exports = async ({ request }) => ({ status: Number(request.query.status ?? 200), body: "12345" });`

func TestUsageCountsWhatReachedAFunction(t *testing.T) {
	t.Parallel()
	s := shared(t)
	ns := s.tenantOnPlan(t, object{"calls": object{"bodySize": "1Ki"}, "prices": object{"currency": "EUR", "millionCalls": 250_000}})
	ns.deploy(function{name: "f", code: statusJS})
	ns.deploy(function{name: "broken", code: "this is no code"})
	ns.get("/nowhere").want(t, 404)
	ns.do("TRACE", "/f", nil).want(t, 405)
	ns.do("POST", "/f", strings.NewReader(strings.Repeat("x", 2000))).want(t, 413)
	ns.get("/broken").want(t, 500, "error sending request to function")
	for _, status := range []int{200, 404, 500} {
		ns.get(fmt.Sprint("/f?status=", status)).want(t, status, "12345")
	}
	total := ns.awaitCalls("", 3).Total
	equal(t, "errors and bytes", fmt.Sprint(total.Errors, total.BytesOut), "1 15")
	equal(t, fmt.Sprintf("a cold start, time and memory in %+v", total),
		total.ColdStarts > 0 && total.GBMicroseconds > 0 && total.Microseconds > total.GBMicroseconds, true)

	url := usageAdmins(t, s)[0]
	command := func(args ...string) string {
		return s.runTenonAtController(t, 0, append([]string{"usage", "--from", "1d", "--tenant", ns.name}, args...)...)
	}
	contains(t, command(), "CALLS", ns.name, "0.7500 EUR")
	contains(t, command("-o", "json", "--by", "minute"), `"by": "minute"`, `"EUR": 0.75`)
	lines, err := csv.NewReader(strings.NewReader(command("-o", "csv", "--function", "f"))).ReadAll()
	testenv.Must(t, cmp.Or(err, same("lines", len(lines), 2)))
	equal(t, "the line", strings.Join([]string{lines[1][1], lines[1][3], lines[1][5], lines[1][12], lines[1][13]}, " "),
		ns.name+" f 3 0.75 EUR")
	contains(t, s.runTenonAtController(t, 2, "usage", "--from", "yesterday"), "write a month")
	fetch(t.Context(), "GET", url+"/usage", nil, "Authorization", "Bearer "+ns.token()).want(t, 401)

	ns.destroy()
	again := s.namespace(t, ns.name, tenant.Label, "true")
	again.awaitPhase(tenant.Active)
	again.deploy(function{name: "f", code: statusJS})
	again.get("/f").want(t, 200)
	report := again.awaitCalls("f", 4)
	equal(t, "rows, and their cost", fmt.Sprint(len(report.Rows), report.Cost), "2 map[EUR:0.75]")
}

func TestTimersAndTheConsoleAreMetered(t *testing.T) {
	t.Parallel()
	u := shared(t).user(t)
	u.addFunction("ticker", "nodejs", tickerJS)
	u.api("POST", "/functions/ticker/invoke", "x").want(t, 200)
	u.fn("/ticker").want(t, 200)
	u.awaitCalls("ticker", 2)
	u.api("POST", "/timetriggers", object{"name": "t", "functionName": "ticker", "cron": "@every 1s"}).want(t, 201)
	url := usageAdmins(t, u.srv)[0]
	testenv.Eventually(t, func() error {
		report, err := u.usageAt(url, "")
		return cmp.Or(err, same("the timer's calls count", report.Total.Calls >= 4, true))
	})
}

func TestAMonthlyCapRefusesCallsUntilThePlanIsRaised(t *testing.T) {
	t.Parallel()
	ns := shared(t).tenantOnPlan(t, object{"monthly": object{"calls": 3}})
	ns.deploy(function{name: "f", code: statusJS})
	var served int64
	until := func(status int, texts ...string) {
		testenv.Eventually(t, func() error {
			a := ns.getAsOperator("/f")
			if a.status == 200 {
				served++
			}
			return a.is(status, texts...)
		})
	}
	until(403, "monthly.calls is 3", "-01T00:00:00Z")
	equal(t, "the cap's calls were served", served >= 3, true)
	ns.setOwnPlan(object{"monthly": object{"calls": 1_000_000}})
	until(200)
	ns.awaitCalls("", served)
}

func TestHooksThroughRestarts(t *testing.T) {
	t.Parallel()
	r := startReceiver(t)
	fetch(t.Context(), "POST", r.example, strings.NewReader("{}"), "Webhook-Id", "a",
		"Webhook-Timestamp", fmt.Sprint(time.Now().Unix()), "Webhook-Signature", "v1,AAAA").want(t, 401)
	down := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(down.Close)
	s := (&server{
		flags:   []string{"--hook-url", down.URL, "--hook-url", r.url, "--usage-period", "1s"},
		environ: []string{"TENON_HOOK_SECRET=whsec_" + strings.Repeat("A", 44) + " " + hookSecret},
	}).start(t)
	ns := s.tenantOnPlan(t, object{"quotas": object{"functions": 1}, "prices": object{"currency": "EUR", "millionCalls": 1000}})
	r.awaitEvents(ns.name, "active")
	ns.deploy(function{name: "w", code: testdata(t, "actions.js"), spec: func(f *fissionv1.FunctionSpec) { f.RequestsPerPod = 10 }})
	r.awaitEvents(ns.name, "active", "quotas.functions")
	awaitMatchingBill := func() usage.Counts {
		var report usage.Report
		testenv.Eventually(t, func() (err error) {
			report, err = ns.usageAt(s.admin.URL, "") // each time, since an idle instance may use a little CPU
			got, total := r.total(ns.name), report.Total
			want := billed{ns.name, total.Calls, total.GBMicroseconds, total.BytesOut, total.CPUMicroseconds, got.Cost}
			return cmp.Or(err, same("what is billed", got, want),
				same("it costs what the report says", math.Abs(got.Cost-report.Cost["EUR"]) < 1e-5, true))
		})
		return report.Total
	}

	const callers = 2
	call := func() answer { return ns.do("POST", "/w/sleep/20", strings.NewReader("x")) }
	answers := startLoad(t, callers, call).stop(t)
	countBodies(t, answers)
	testenv.Must(t, errors.Join(s.stop(), s.launch()))
	stopped := awaitMatchingBill()
	before := stopped.Calls
	equal(t, "CPU time is billed after a graceful stop", stopped.CPUMicroseconds > 0, true)
	equal(t, "calls after a graceful stop", before, int64(len(answers)))

	traffic := startLoad(t, callers, call)
	safe := traffic.calls.Load()
	time.Sleep(5 * time.Second) // as much as a crash may lose
	traffic.done.Store(true)
	s.kill()
	var served int64
	for _, a := range traffic.end() {
		if a.status == 200 {
			served++
		}
	}
	testenv.Must(t, errors.Join(s.stop(), s.launch()))
	counted := awaitMatchingBill().Calls - before
	if counted < safe || counted > served+callers {
		t.Errorf("%d calls are counted of %d, though %d were served 5 s before the crash", counted, served, safe)
	}
	s.crash(t) // now that all usage is aggregated, and the journal is empty
	call().want(t, 200)
	ns.awaitCalls("", before+counted+1)
	awaitMatchingBill()

	small := s.tenantOnPlan(t, object{"quotas": object{"pods": 1}})
	small.deploy(function{name: "w", code: testdata(t, "actions.js")})
	queueing := startLoad(t, 3, func() answer { return small.get("/w/sleep/20") })
	r.awaitEvents(small.name, "active", "quotas.pods")
	queueing.end()

	events := []string{"active", "quotas.functions"}
	for _, step := range []struct {
		label string
		value any
		event string
	}{
		{tenant.SuspendedLabel, "true", "suspended"}, {tenant.SuspendedLabel, nil, "active"},
		{tenant.PlanLabel, "none", "failed"}, {tenant.PlanLabel, ns.name, "active"},
	} {
		ns.label(step.label, step.value)
		events = append(events, step.event)
		r.awaitEvents(ns.name, events...)
	}
	ns.setOwnPlan(object{"monthly": object{"calls": 1}})
	testenv.Eventually(t, func() error { return ns.get("/w").is(403) })
	r.awaitEvents(ns.name, append(events, "monthly.calls")...)
	ns.destroy()
	r.awaitEvents(ns.name, append(events, "monthly.calls", "removed")...)
	s.awaitMetric(t, fmt.Sprintf(`tenon_hook_backlog{hook="2:%s"}`, strings.TrimPrefix(r.url, "http://")), 0)
	equal(t, "events wait for the URL that is down",
		s.metric(t, fmt.Sprintf(`tenon_hook_backlog{hook="1:%s"}`, down.Listener.Addr())) > 8, true)
}
