package shell

import (
	"os/exec"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

func TestAShellReadsBackWhatWasWritten(t *testing.T) {
	for _, text := range []string{"", "plain", "a=b,c", "two words", "it's", `"$HOME" \n`, "`x` $(y) ; *", "~", "line\n", "żółw"} {
		out, err := exec.CommandContext(t.Context(), "/bin/sh", "-c", "printf '[%s]' "+Quote(text)+" "+Word(text)).Output()
		testenv.Must(t, err)
		if want := "[" + text + "][" + text + "]"; string(out) != want {
			t.Errorf("got %q, want %q", out, want)
		}
	}
}

func TestAPlainWordStaysBare(t *testing.T) {
	if got := Word("--set=a.b/c"); got != "--set=a.b/c" {
		t.Errorf("got %s", got)
	}
}
