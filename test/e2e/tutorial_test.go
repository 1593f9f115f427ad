package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

func TestTheTenantsTutorial(t *testing.T) {
	t.Parallel()
	followTutorial(t, "docs/tenant/tutorial.md")
}

func TestTheOperatorsTutorial(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "kubectl")
	followTutorial(t, "docs/operator/tutorial.md")
}

// followTutorial runs every step of a page in order, and checks that each prints what the page shows. A step's mode
// is one of:
//
//   - server: the step is a `tenon serve`, which keeps running. It gets free ports in place of the default ones.
//   - retry: the output lags behind an earlier step, so the step is repeated until it matches.
//   - fails: the step must end with an error.
func followTutorial(t *testing.T, page string) {
	t.Helper()
	testenv.Program(t, "curl")
	testenv.Program(t, "python3")
	reader := newTerminal(t)
	ports := strings.NewReplacer()
	for _, step := range readSteps(t, page) {
		check := func() error {
			out, err := reader.run(t, ports.Replace(step.commands))
			shown := ports.Replace(step.output)
			if failed := err != nil; failed != (step.mode == "fails") || !matchesPage(out, shown) {
				return fmt.Errorf("%s:\n%sended with the error %s, and printed:\n%s\nThe page shows:\n%s",
					page, step.commands, fmt.Sprint(err), out, shown)
			}
			return nil
		}
		switch step.mode {
		case "server":
			s := serveForReader(t, reader, step.commands)
			ports = strings.NewReplacer(":8080", portOf(s.env["TENON_CONSOLE_URL"]), ":8888", portOf(s.router))
		case "retry":
			testenv.Eventually(t, check)
		case "", "fails":
			testenv.Must(t, check())
		default:
			t.Fatalf("%s has a step with the unknown mode %q", page, step.mode)
		}
	}
}

// serveForReader starts the `tenon serve` of a page in the reader's folder, with the flags that the page gives it.
func serveForReader(t *testing.T, reader *readerTerminal, command string) *server {
	t.Helper()
	flags, ok := strings.CutPrefix(command, "tenon serve")
	if !ok {
		t.Fatalf("%q is no tenon serve", command)
	}
	s := &server{
		dir: filepath.Join(reader.dir, ".tenon"),
		// The empty value takes back the harness's own plans. The page's flags come later, and so win.
		flags:         append([]string{"--plans-config="}, strings.Fields(flags)...),
		defaultLogins: true,
		untrusted:     true,
		wrapper:       []string{"sh", "-c", `cd "$0" && exec "$@"`, reader.dir},
	}
	return s.start(t)
}
