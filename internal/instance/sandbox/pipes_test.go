package sandbox

import (
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/internal/base/datadir"

	"github.com/tenon-faas/tenon/test/testenv"
)

func TestErrorsCanGoApartFromOutput(t *testing.T) {
	codeRoot := t.TempDir()
	testenv.Must(t, datadir.MakeReadable(codeRoot))
	runner, err := NewRunner(t.TempDir(), nil)
	testenv.Must(t, err)
	defer runner.Close()
	var stdout, stderr strings.Builder
	box, err := runner.Start(Spec{
		CodeRoot: codeRoot, Output: &stdout, Errors: &stderr, Limits: Limits{Memory: 64 << 20, Disk: 1 << 20, Processes: 64},
	})
	testenv.Must(t, err)
	defer box.Kill()
	_, err = box.Attach(".", "", nil)
	testenv.Must(t, err)
	testenv.Must(t, box.Exec(Program{Argv: []string{"/bin/sh", "-c", "echo one; echo two >&2; echo three >/dev/stderr"}}))
	<-box.Done()
	if got, want := stdout.String()+"|"+stderr.String(), "one\n|two\nthree\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
