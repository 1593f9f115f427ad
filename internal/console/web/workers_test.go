package web

import (
	"strings"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/auth/session"
	"github.com/tenon-faas/tenon/internal/console"
	"github.com/tenon-faas/tenon/internal/console/admin"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestTheOperatorSeesWorkersOnlyWhereThereAreSome(t *testing.T) {
	site := &Site{shared: &console.Options{}, assets: newAssets()}
	templates := site.parsePages()
	render := func(name string, data any) string {
		var html strings.Builder
		operator := &session.Session{Operator: true, OnlyOperator: true}
		testenv.Must(t, templates[name].Execute(&html, page{Name: name, Session: operator, Data: data}))
		return html.String()
	}
	made := time.Now().Add(-time.Hour)
	groups := []admin.WorkerGroup{
		{Language: "go", Functions: 1, Waiting: 1},
		{Language: "nodejs", Functions: 40, Fallbacks: 3, Workers: []admin.Worker{
			{Name: "tenon-worker-nodejs-6f7c9d8b5-k2x9p", CreatedAt: made, State: "failing", Problem: "no node has <4Gi> of memory free"},
		}},
		{Language: "python", Functions: 1500, Workers: []admin.Worker{
			{
				Name: "tenon-worker-python-7d9f8c6b4-abcde", Node: "ip-10-0-12-34.eu-west-1.compute.internal", CreatedAt: made,
				State: "ready", Instances: 990, MaxInstances: 1000, Paused: 900, Memory: 3 << 30, MaxMemory: 4 << 30,
			},
			{
				Name: "tenon-worker-python-7d9f8c6b4-fghij", Node: "node-2", CreatedAt: made,
				State: "draining", Instances: 12, MaxInstances: 1000, Memory: 150 << 20, MaxMemory: 4 << 30,
			},
		}},
	}
	overviewOf := func(groups []admin.WorkerGroup) string {
		listing := admin.Listing{Workers: groups, Onboarding: []admin.Bucket{{Seconds: 1, Count: 1}}}
		return render("tenants", tenantsData{Listing: listing})
	}
	overview := overviewOf(groups)
	details := render("workers", groups)
	for _, want := range []string{"/console/operator/workers", "1 failing", "1 ready", "1,002"} {
		testenv.Equal(t, "the overview has "+want, strings.Contains(overview, want), true)
	}
	for _, want := range []string{"No worker yet", "No node has &lt;4Gi&gt;", "node-2", "Draining", "990 of 1,000", "3 GiB of 4 GiB"} {
		testenv.Equal(t, "the page has "+want, strings.Contains(details, want), true)
	}
	without := strings.ToLower(overviewOf(nil))
	testenv.Equal(t, "an overview with no workers names them", strings.Contains(without, "worker"), false)
}
