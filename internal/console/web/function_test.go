package web

import (
	"strings"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/auth/session"
	"github.com/tenon-faas/tenon/internal/console"
	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

func renderFunction(t *testing.T, data functionData) string {
	t.Helper()
	site := &Site{shared: &console.Options{MetersCPU: true}, assets: newAssets()}
	var html strings.Builder
	testenv.Must(t, site.parsePages()["function"].Execute(&html, page{Name: "function", Session: &session.Session{}, Data: data}))
	return html.String()
}

func TestTheTestPanelStartsWithAPathOfTheRoute(t *testing.T) {
	const namespace = "fission-a3f9c1b2d4e6f8a1"
	prefix := "/" + tenant.Tenant{Name: namespace, Console: true}.Prefix()
	for route, want := range map[string]string{
		"": "/", prefix + "/f": "/", prefix + "/users/{id}": "/users/1", prefix + "/a/{n:[0-9]{1,3}}/{m}": "/a/1/1",
		prefix + "/files/*": "/files/",
	} {
		data := functionData{Function: api.Function{Summary: api.Summary{Name: "f", Namespace: namespace, Route: route}}}
		testenv.Equal(t, "the path for "+route, data.TestPath(), want)
	}
}

func TestAFailedRollOutIsAnnouncedUntilTheNextDeploy(t *testing.T) {
	rollout := &api.Rollout{State: api.RolloutRolledBack, From: 1, To: 2, Message: "<b>9 of 10</b> calls failed", StartedAt: time.Now()}
	data := functionData{
		Function:  api.Function{Summary: api.Summary{Name: "f", Revision: 1, SourceType: "code", Rollout: rollout}},
		Revisions: []api.Revision{{Revision: 2}, {Revision: 1, Current: true}},
	}
	html := renderFunction(t, data)
	testenv.Equal(t, "it is announced", strings.Contains(html, "Revision 2 was rolled back"), true)
	testenv.Equal(t, "the reason is text", strings.Contains(html, "&lt;b&gt;9 of 10&lt;/b&gt; calls failed"), true)

	data.Revisions = append([]api.Revision{{Revision: 3}}, data.Revisions...)
	html = renderFunction(t, data)
	testenv.Equal(t, "it is still announced", strings.Contains(html, "Revision 2 was rolled back"), false)
	testenv.Equal(t, "the stages still have the reason", strings.Contains(html, "calls failed"), true)
}

func TestChartsCountCallsThatReachedNoInstance(t *testing.T) {
	total := api.CallCounts{Calls: 10, Errors: 8, P50MS: 2, P95MS: 1500}
	m := measured{api.Metrics{Total: total, Periods: []api.MetricPeriod{{}, {CallCounts: total}}}, windowNamed("1h")}
	var got []string
	for _, c := range m.Charts() {
		got = append(got, c.Summary)
	}
	testenv.Equal(t, "the summaries", strings.Join(got, "|"), "10|8|0|2 ms|1.5 s|–")
	testenv.Equal(t, "the error rate", m.ErrorRate(), "80%")
}
