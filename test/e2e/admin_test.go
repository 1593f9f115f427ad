package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/internal/console/admin"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestAdminListener(t *testing.T) {
	t.Parallel()
	s := startPlain(t)
	get := func(path, token string) answer {
		return fetch(t.Context(), "GET", s.admin.URL+path, nil, "Authorization", "Bearer "+token)
	}
	series := func() int { return strings.Count(get("/metrics", "").want(t, 200).body, "\ntenon_") }
	before := series()
	var last *testNamespace
	for _, name := range []string{"a", "b", "c"} {
		last = s.namespace(t, name, tenant.Label, "true")
		last.deploy(function{name: "f", code: `module.exports = ({ request }) => ({ status: Number(request.query.s) });`})
		last.awaitPhase(tenant.Active)
		for _, status := range []int{200, 299, 418, 777} {
			last.get(fmt.Sprint("/f?s=", status)).want(t, status)
		}
	}
	equal(t, "series after three tenants", series(), before)
	for name, want := range map[string]float64{
		`tenon_tenants{phase="active",source="watcher"}`: 3, `tenon_tenants{phase="active",source="env"}`: 1,
		`tenon_tenant_lifecycle_events_total{phase="registering"}`: 4, "tenon_tenant_onboarding_seconds_count": 4,
		`tenon_calls_total{code="2xx"}`: 6, `tenon_calls_total{code="4xx"}`: 3, "tenon_call_duration_seconds_count": 12,
		`tenon_cold_start_seconds_count{instance_from="new"}`: 3, "tenon_queue_wait_seconds_count": 3, "tenon_calls_in_flight": 0,
	} {
		s.awaitMetric(t, name, want)
	}

	get("/healthz", "").want(t, 200)
	get("/readyz", "").want(t, 200)
	for _, path := range []string{"/tenants", "/tenants/a", "/tenants/a/token", "/debug/pprof/"} {
		get(path, "").want(t, 401, `"error"`)
		get(path, last.token()).want(t, 401)
		get(path, s.admin.Token).want(t, 200)
	}
	get("/tenants/nobody", s.admin.Token).want(t, 404, "not a tenant")
	get("/tenants?limit=0", s.admin.Token).want(t, 400, "limit")
	get("/tenants?phase=asleep", s.admin.Token).want(t, 400, "phase")
	get("/tenants/a", s.admin.Token).want(t, 200, `"name":"a","phase":"active","source":"watcher","plan":"team"`, `"since"`,
		`{"name":"access","state":"ready"}`, `"isolation"`, `"executor"`, `"router"`, `"buildermgr"`)

	var first, second admin.Page
	get("/tenants?limit=3", s.admin.Token).decode(t, &first)
	get("/tenants?limit=3&after="+first.Next, s.admin.Token).decode(t, &second)
	equal(t, "the first page", fmt.Sprint(first.Total, first.ByPhase, first.BySource, len(first.Tenants)),
		"4 map[active:4] map[env:1 watcher:3] 3")
	equal(t, "the second page", fmt.Sprint(len(second.Tenants), second.Tenants[0].Name, second.Next), "1default")
}

func TestTenantsCommand(t *testing.T) {
	t.Parallel()
	s := startPlain(t, "--log-format", "json")
	tenon := func(args ...string) string {
		t.Helper()
		out, err := s.shell(t.Context(), binary, args...).Output()
		testenv.Must(t, err)
		return string(out)
	}
	watched := &buffer{}
	watch := s.shell(t.Context(), binary, "tenants", "--watch")
	watch.Stdout = watched
	testenv.Must(t, watch.Start())
	rows := func() string { return words(watched.String()) }
	testenv.Eventually(t, func() error { return lacks(rows(), "NAME PHASE SOURCE PLAN FOR PROBLEM default active env team") })

	ns := s.namespace(t, "acme", tenant.Label, "true")
	testenv.Eventually(t, func() error { return lacks(rows(), "acme active watcher team") })
	var listed []tenant.Status
	testenv.Must(t, json.Unmarshal([]byte(tenon("tenants", "-o", "json")), &listed))
	equal(t, "tenants in JSON", fmt.Sprint(len(listed), listed[0].Name), "2acme")
	equal(t, "tenants token", tenon("tenants", "token", "acme"), ns.token()+"\n")

	ns.deploy(function{name: "f", code: `console.log("forged\u001b[2J\" level=ERR"); ` + says("hi")})
	ns.get("/f").want(t, 200)
	s.awaitOutput(t, `"function":"f","line":"forged\u001b[2J\" level=ERR"`)
	s.awaitOutput(t, `"msg":"registered namespace","namespace":"acme"`)

	ns.destroy()
	testenv.Eventually(t, func() error { return lacks(rows(), "acme removed") })
	equal(t, "rows for default", strings.Count(rows(), "default"), 1)
	testenv.Must(t, watch.Process.Signal(os.Interrupt))
	testenv.Must(t, watch.Wait())

	for _, tt := range []struct {
		args, env []string
		code      int
		want      string
	}{
		{[]string{"tenants"}, nil, 1, "source .tenon/env"},
		{[]string{"tenants"}, []string{"TENON_ADMIN_URL=" + s.admin.URL, "TENON_ADMIN_TOKEN=wrong"}, 1, "operator's token"},
		{[]string{"tenants", "-o", "xml"}, nil, 2, "table, json"},
	} {
		cmd := exec.Command(binary, tt.args...)
		cmd.Env = append(tt.env, "GORACE=atexit_sleep_ms=0")
		out, _ := cmd.CombinedOutput()
		equal(t, "exit code", cmd.ProcessState.ExitCode(), tt.code)
		contains(t, string(out), tt.want)
	}
}
