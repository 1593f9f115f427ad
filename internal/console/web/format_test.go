package web

import (
	"os/exec"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/internal/record/usage"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestTimesInWords(t *testing.T) {
	now := time.Now()
	for d, want := range map[time.Duration]string{
		0: "just now", -5 * time.Second: "5 seconds ago", 60 * time.Second: "in 1 minute",
		75 * time.Second: "in 75 seconds", -10 * time.Minute: "10 minutes ago",
		3599 * time.Second: "in 1 hour", 24 * time.Hour: "in 24 hours", 72*time.Hour - time.Second: "in 3 days",
	} {
		if got := relative(now.Add(d), now); got != want {
			t.Errorf("%s: got %q, want %q", d, got, want)
		}
	}
}

func TestASeriesPutsRowsInTheirSteps(t *testing.T) {
	day := windowNamed("24h")
	row := func(step int, function string, calls int64) usage.Row {
		return usage.Row{Start: day.at(step), Function: function, Counts: usage.Counts{Calls: calls}}
	}
	c := day.series([]usage.Row{
		row(0, "f", 1), row(23, "f", 600_000), row(23, "f", 400_000), row(5, "other", 9), row(24, "f", 9),
	}, "f").Calls()
	if c.Summary != "1,000,001" || c.Top != "1,000,000" || c.Bars[0].Height != 3 || c.Bars[5].Height != 0 || c.Bars[23].Height != 100 {
		t.Errorf("got %+v", c)
	}
}

func TestARouteStaysTextInTheCurlLine(t *testing.T) {
	const address = "http://host/a'b/$(echo c)/`d`"
	summary := api.Summary{URL: address, Public: true, Methods: []string{"PUT"}}
	command := functionData{Function: api.Function{Summary: summary}}.Curl()
	out, err := exec.Command(testenv.Program(t, "sh"), "-c", `curl() { printf '%s|' "$@"; }; `+command).Output()
	if want := "-X|PUT|" + address + "|"; err != nil || string(out) != want {
		t.Errorf("got %q and %v, want %q", out, err, want)
	}
}
