package cli

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/internal/console/admin"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestWorkersAreListedByTheLeaderOnly(t *testing.T) {
	t.Setenv("TENON_ADMIN_TOKEN", "token")
	list := func(groups []admin.WorkerGroup, leads bool, args ...string) string {
		server := httptest.NewServer(admin.Workers(func() ([]admin.WorkerGroup, bool) { return groups, leads }))
		defer server.Close()
		var out strings.Builder
		cmd := NewWorkersCommand()
		cmd.SetOut(&out)
		cmd.SilenceErrors, cmd.SilenceUsage = true, true
		cmd.SetArgs(append(args, "--admin-url", server.URL))
		if err := cmd.ExecuteContext(t.Context()); err != nil {
			return err.Error()
		}
		return strings.Join(strings.Fields(out.String()), " ")
	}
	groups := []admin.WorkerGroup{{Language: "go"}, {Language: "python", Workers: []admin.Worker{{
		Name: "w1", Node: "n1", State: "failing", Problem: "out\nof reach",
		Instances: 3, MaxInstances: 10, Paused: 2, Memory: 64 << 20, MaxMemory: 1 << 30,
	}}}}
	testenv.Equal(t, "the table", list(groups, true), "LANGUAGE NAME NODE STATE INSTANCES PAUSED MEMORY PROBLEM "+
		"go - - - - - - no worker yet python w1 n1 failing 3/10 2 64/1024 MiB out of reach")
	testenv.Equal(t, "with none", list(nil, true), "There are no workers.")
	testenv.Equal(t, "with none, in JSON", list(nil, true, "-o", "json"), "[]")
	if got := list(nil, false); !strings.Contains(got, "only the leading controller") {
		t.Errorf("a replica that stands by says %q", got)
	}
}
