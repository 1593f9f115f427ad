package selfservice

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestSettingChangesNameVariablesWithoutTheirValues(t *testing.T) {
	old := api.Revision{Timeout: 60, Env: map[string]string{"GONE": "", "KEPT": "1", "MODE": "slow", "DB": "DB"}, Secrets: []string{"KEY"}}
	next := api.Revision{
		Timeout: 5, Memory: "64Mi", Env: map[string]string{"KEPT": "1", "MODE": "fast", "NEW": ""},
		Secrets: []string{"DB"}, SecretEnv: map[string]string{"KEY": "KEY_2"},
	}
	want := []string{
		"~ timeout: 60 → 5", "~ memory: default → 64Mi", "~ variable DB, from the secret DB", "- variable GONE",
		"~ variable KEY, from the secret KEY_2", "~ variable MODE", "+ variable NEW",
	}
	if got := settingChanges(old, next); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if got := settingChanges(next, next); got != nil {
		t.Errorf("a revision differs from itself: %q", got)
	}
}

func TestRolloutFlagsAreCheckedBeforeAnythingIsSent(t *testing.T) {
	for args, want := range map[string]string{
		"--share 5":                  "add --gradual",
		"--wait":                     "add --gradual",
		"--gradual --share 0":        "from 1 to 100",
		"--gradual --step 101":       "step is 101",
		"--gradual --interval 5":     "such as 30s",
		"--gradual --interval 999ms": "from 1s to 24h",
		"--gradual --max-errors -1":  "from 0 to 100",
	} {
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		read := rolloutFlags(flags)
		testenv.Must(t, flags.Parse(strings.Fields(args)))
		if _, err := read(); !exitsWith(err, cli.ExitUsage) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
