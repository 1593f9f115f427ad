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

// usageAdmins returns the admin listeners that answer for usage. On a cluster they are the controllers'.
var usageAdmins = func(_ *testing.T, s *server) []string { return []string{s.admin.URL} }

// usageAt asks from a day ago, so that the month may turn during a test.
func (sp *space) usageAt(adminURL, params string) (report usage.Report, err error) {
	a := fetch(sp.t.Context(), "GET", adminURL+"/usage?from=1d&tenant="+sp.name+params, nil, "Authorization", "Bearer "+sp.srv.admin.Token)
	err = cmp.Or(a.is(200), json.Unmarshal([]byte(a.body), &report))
	return report, err
}

func (sp *space) awaitCalls(function string, want int64) (report usage.Report) {
	sp.t.Helper()
	for _, url := range usageAdmins(sp.t, sp.srv) {
		testenv.Eventually(sp.t, func() (err error) {
			report, err = sp.usageAt(url, "&function="+function)
			return cmp.Or(err, same("calls", report.Total.Calls, want))
		})
	}
	return report
}

const obedient = `module.exports = async ({ request }) => ({ status: Number(request.query.status ?? 200), body: "12345" });`

func TestUsageCountsWhatReachedAFunction(t *testing.T) {
	t.Parallel()
	s := shared(t)
	sp := s.tenantOn(t, object{"calls": object{"bodySize": "1Ki"}, "prices": object{"currency": "EUR", "millionCalls": 250_000}})
	sp.deploy(function{name: "f", code: obedient})
	sp.deploy(function{name: "broken", code: "this is no code"})
	sp.get("/nowhere").want(t, 404)
	sp.do("TRACE", "/f", nil).want(t, 405)
	sp.do("POST", "/f", strings.NewReader(strings.Repeat("x", 2000))).want(t, 413)
	equal(t, "a function that cannot load fails", sp.get("/broken").status >= 500, true)
	for _, status := range []int{200, 404, 500} {
		sp.get(fmt.Sprint("/f?status=", status)).want(t, status, "12345")
	}
	total := sp.awaitCalls("", 3).Total
	equal(t, "errors and bytes", fmt.Sprint(total.Errors, total.BytesOut), "1 15")
	equal(t, fmt.Sprintf("a cold start, time and memory in %+v", total), total.ColdStarts > 0 && total.GBMicroseconds > 0 && total.Microseconds > total.GBMicroseconds, true)

	url := usageAdmins(t, s)[0]
	command := func(args ...string) string {
		return s.steer(t, 0, append([]string{"usage", "--from", "1d", "--tenant", sp.name}, args...)...)
	}
	contains(t, command(), "CALLS", sp.name, "0.7500 EUR")
	contains(t, command("-o", "json", "--by", "minute"), `"by": "minute"`, `"EUR": 0.75`)
	lines, err := csv.NewReader(strings.NewReader(command("-o", "csv"))).ReadAll()
	testenv.Must(t, cmp.Or(err, same("lines", len(lines), 2)))
	equal(t, "the line", strings.Join([]string{lines[1][1], lines[1][3], lines[1][5], lines[1][12], lines[1][13]}, " "), sp.name+" f 3 0.75 EUR")
	contains(t, s.steer(t, 2, "usage", "--from", "yesterday"), "write a month")
	fetch(t.Context(), "GET", url+"/usage", nil, "Authorization", "Bearer "+sp.token()).want(t, 401)

	sp.destroy()
	again := s.namespace(t, sp.name, tenant.Label, "true")
	again.awaitPhase(tenant.Active)
	again.deploy(function{name: "f", code: obedient})
	again.get("/f").want(t, 200)
	report := again.awaitCalls("", 4)
	equal(t, "rows, and their cost", fmt.Sprint(len(report.Rows), report.Cost), "2 map[EUR:0.75]")
}

func TestTimersAndTheConsoleAreMetered(t *testing.T) {
	t.Parallel()
	u := shared(t).user(t)
	u.add("ticker", "nodejs", tickerJS)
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
	sp := shared(t).tenantOn(t, object{"monthly": object{"calls": 3}})
	sp.deploy(function{name: "f", code: obedient})
	var served int64
	until := func(status int, texts ...string) {
		testenv.Eventually(t, func() error {
			a := sp.getAsOperator("/f")
			if a.status == 200 {
				served++
			}
			return a.is(status, texts...)
		})
	}
	until(403, "monthly.calls is 3", "-01T00:00:00Z")
	equal(t, "the cap's calls were served", served >= 3, true)
	sp.putOn(object{"monthly": object{"calls": 1_000_000}})
	until(200)
	sp.awaitCalls("", served)
}

func TestHooksThroughRestarts(t *testing.T) {
	t.Parallel()
	r := startReceiver(t)
	fetch(t.Context(), "POST", r.example, strings.NewReader("{}"), "Webhook-Id", "a", "Webhook-Timestamp", fmt.Sprint(time.Now().Unix()), "Webhook-Signature", "v1,AAAA").want(t, 401)
	down := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(down.Close)
	s := (&server{
		flags:   []string{"--hook-url", down.URL, "--hook-url", r.url, "--usage-period", "1s"},
		environ: []string{"TENON_HOOK_SECRET=whsec_" + strings.Repeat("A", 44) + " " + hookSecret},
	}).start(t)
	sp := s.tenantOn(t, object{"quotas": object{"functions": 1}, "prices": object{"currency": "EUR", "millionCalls": 1000}})
	r.awaitStory(sp.name, "active")
	sp.deploy(function{name: "w", code: testdata(t, "worker.js"), spec: func(f *fissionv1.FunctionSpec) { f.RequestsPerPod = 10 }})
	r.awaitStory(sp.name, "active", "quotas.functions")
	agree := func() usage.Counts {
		report, err := sp.usageAt(s.admin.URL, "")
		testenv.Must(t, err)
		testenv.Eventually(t, func() error {
			got := r.total(sp.name)
			return cmp.Or(same("what is billed", got, billed{sp.name, report.Total.Calls, report.Total.GBMicroseconds, report.Total.BytesOut, got.Cost}),
				same("it costs what the report says", math.Abs(got.Cost-report.Cost["EUR"]) < 1e-5, true))
		})
		return report.Total
	}

	const callers = 2
	call := func() answer { return sp.do("POST", "/w/sleep/20", strings.NewReader("x")) }
	answers := startLoad(t, callers, call).stop(t)
	bodies(t, answers)
	testenv.Must(t, errors.Join(s.stop(), s.launch()))
	before := agree().Calls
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
	counted := agree().Calls - before
	if counted < safe || counted > served+callers {
		t.Errorf("%d calls are counted of %d, though %d were served 5 s before the crash", counted, served, safe)
	}
	s.crash(t) // now that all is booked, and the journal empty
	call().want(t, 200)
	sp.awaitCalls("", before+counted+1)
	agree()

	small := s.tenantOn(t, object{"quotas": object{"pods": 1}})
	small.deploy(function{name: "w", code: testdata(t, "worker.js")})
	crowd := startLoad(t, 3, func() answer { return small.get("/w/sleep/20") })
	r.awaitStory(small.name, "active", "quotas.pods")
	crowd.end()

	story := []string{"active", "quotas.functions"}
	for _, step := range []struct {
		label string
		value any
		event string
	}{
		{tenant.SuspendedLabel, "true", "suspended"}, {tenant.SuspendedLabel, nil, "active"},
		{tenant.PlanLabel, "none", "failed"}, {tenant.PlanLabel, sp.name, "active"},
	} {
		sp.label(step.label, step.value)
		story = append(story, step.event)
		r.awaitStory(sp.name, story...)
	}
	sp.putOn(object{"monthly": object{"calls": 1}})
	testenv.Eventually(t, func() error { return sp.get("/w").is(403) })
	r.awaitStory(sp.name, append(story, "monthly.calls")...)
	sp.destroy()
	r.awaitStory(sp.name, append(story, "monthly.calls", "removed")...)
	s.awaitMetric(t, fmt.Sprintf(`tenon_hook_backlog{hook="2:%s"}`, strings.TrimPrefix(r.url, "http://")), 0)
	equal(t, "events wait for the URL that is down", s.metric(t, fmt.Sprintf(`tenon_hook_backlog{hook="1:%s"}`, down.Listener.Addr())) > 8, true)
}
