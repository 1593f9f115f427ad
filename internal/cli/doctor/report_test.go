package doctor

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestReportHoldsOnlyPlainText(t *testing.T) {
	const hostile = "café\x1b[2J\u009b\u202e\r\nok  forged"
	r := report{Namespace: hostile}
	r.add("tenants", failed.finding("%s", hostile).with(hostile).fix(hostile, hostile))
	var text, json strings.Builder
	testenv.Must(t, r.writeText(&text))
	got := text.String()
	if strings.ContainsAny(got, "\x1b\u009b\u202e\r") || strings.Contains(got, "\nok") || strings.Count(got, "café") != 5 {
		t.Errorf("the text is %q", got)
	}
	r.Namespace = "tenon"
	testenv.Must(t, cli.WriteJSON(&json, r))
	if got := json.String(); strings.Contains(got, `\u001b`) || strings.Contains(got, "\u009b") {
		t.Errorf("the JSON is %q", got)
	}
}

func TestTextCountsTheDetailsThatItLeavesOut(t *testing.T) {
	var r report
	r.add("tenants", failed.finding("many").with(slices.Repeat([]string{"acme"}, maxDetails+3)...))
	var text strings.Builder
	testenv.Must(t, r.writeText(&text))
	if got := text.String(); strings.Count(got, "acme") != maxDetails || !strings.Contains(got, "and 3 more") {
		t.Errorf("the text is:\n%s", got)
	}
}

func TestCommandsKeepTheirWordsAndTheirCluster(t *testing.T) {
	d := doctor{options: options{kubeconfig: "/my files/config", context: "it's"}}
	line := d.kubectl("get", "$(echo no); *", "")
	out, err := exec.Command("sh", "-c", `printf '%s|' `+line).Output()
	testenv.Must(t, err)
	if want := "kubectl|--kubeconfig|/my files/config|--context|it's|get|$(echo no); *||"; string(out) != want {
		t.Errorf("a shell reads %s as %s, want %s", line, out, want)
	}
}
