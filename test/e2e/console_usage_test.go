package e2e

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/internal/record/usage"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestConsoleShowsATenantItsOwnUsage(t *testing.T) {
	t.Parallel()
	sh, u := shared(t).signedInShell(t)
	u.addFunction("f", "nodejs", says("x"))
	u.setOwnPlanAndWait(object{"prices": object{"currency": "EUR", "millionCalls": 500_000}})
	const span = "/usage?from=1d&to=now"
	var report usage.Report
	testenv.Eventually(t, func() error { // a router may not have the plan yet
		u.fn("/f").want(t, 200)
		report = usage.Report{}
		a := u.api("GET", span, nil)
		return cmp.Or(a.is(200), json.Unmarshal([]byte(a.body), &report), same("there is a cost", report.Cost["EUR"] > 0, true))
	})
	for _, row := range report.Rows {
		equal(t, "the row's function", row.Tenant+"/"+row.Function, u.name+"/f")
		if row.Currency != "" {
			equal(t, "its cost", row.Cost, float64(row.Calls)/2)
		}
	}
	testenv.Eventually(t, func() error {
		u.fn("/f").want(t, 200) // in case a month has just ended
		all := u.allowances()
		return cmp.Or(lacks(all, " monthly.calls="),
			same("no call is counted", strings.Contains(all, " monthly.calls=0/") || strings.Contains(all, " monthly.calls=/"), false))
	})
	u.api("GET", span+"&function=other", nil).want(t, 200, `"rows":[]`)
	u.api("GET", span+"&format=xml", nil).refused(t, 400, "csv")
	u.api("GET", "/usage?by=week", nil).refused(t, 400, "by")
	other := u.srv.user(t)
	other.api("GET", span, nil).want(t, 200, `"rows":[]`)
	other.api("GET", span+"&tenant="+u.name, nil).refused(t, 400, "operator")

	u.label(tenant.SuspendedLabel, "true")
	testenv.Eventually(t, func() error { return u.api("GET", "/functions", nil).is(403) })
	byHeader := u.api("GET", span, nil, "Accept", "text/csv").want(t, 200)
	contains(t, byHeader.header.Get("Content-Type"), "text/csv")
	for _, text := range []string{
		byHeader.body, u.api("GET", span+"&format=csv", nil).body, sh.run("usage", "--from", "1d", "--to", "now", "-o", "csv"),
	} {
		lines, err := csv.NewReader(strings.NewReader(text)).ReadAll()
		testenv.Must(t, err)
		equal(t, "the tenant in the first row", len(lines) > 1 && lines[1][1] == u.name, true)
	}
}
