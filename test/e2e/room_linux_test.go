package e2e

import (
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

// holdsPython keeps as many more MiB as its body says, and answers with how many it has.
const holdsPython = `
held = []
def main(event):
    held.append(b"x" * (int(event["body"]) << 20))
    return "%d MiB" % (sum(map(len, held)) >> 20)`

func TestInstancesKeepToTheMemoryBudget(t *testing.T) {
	t.Parallel()
	s := startPlain(t, "--memory-budget", "250Mi")
	u := s.user(t)
	u.setOwnPlanAndWait(object{"from": plan.Team, "instances": object{"pauseAfter": "100ms"}})
	for _, name := range []string{"old", "new", "grows"} {
		u.deploy(function{name: name, language: python, code: holdsPython})
	}
	hold := func(name, mibs string) answer { return u.do("POST", "/"+name, strings.NewReader(mibs)).want(t, 200) }
	for i, name := range []string{"old", "new", "grows"} {
		hold(name, "60")
		s.awaitMetric(t, "tenon_paused_instances", float64(i+1))
	}

	hold("grows", "45")
	testenv.Eventually(t, func() error { return same("instances", s.metric(t, "tenon_instances") < 3, true) })
	equal(t, "what the newer function holds", hold("new", "0").body, "60 MiB")
	equal(t, "what the growing function holds", hold("grows", "0").body, "105 MiB")
	equal(t, "what the least recently used function holds", hold("old", "0").body, "0 MiB")
}
