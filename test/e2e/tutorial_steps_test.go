package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

// pageStep is one `sh` block of a Markdown page.
type pageStep struct {
	// mode comes from a comment such as <!-- test: retry --> on the line before the block. It is blank for
	// commands that must succeed at the first try.
	mode     string
	commands string
	// output is the `text` block that follows the commands. It is blank if there is none.
	output string
}

var stepBlocks = regexp.MustCompile("(?s)(?:<!-- test: (\\w+) -->\n)?```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?")

// readSteps returns the steps of a page, whose path starts at the top of the checkout.
func readSteps(t *testing.T, page string) []pageStep {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("../..", page))
	testenv.Must(t, err)
	var steps []pageStep
	outputs := 0
	for _, match := range stepBlocks.FindAllStringSubmatch(string(text), -1) {
		steps = append(steps, pageStep{mode: match[1], commands: match[2], output: match[3]})
		if match[3] != "" {
			outputs++
		}
	}
	if len(steps) == 0 || outputs != strings.Count(string(text), "```text") {
		t.Fatalf("%s has no sh block, or a text block that follows none", page)
	}
	return steps
}

// stepWith returns the first step whose commands contain text.
func stepWith(t *testing.T, steps []pageStep, text string) pageStep {
	t.Helper()
	i := slices.IndexFunc(steps, func(step pageStep) bool { return strings.Contains(step.commands, text) })
	if i < 0 {
		t.Fatalf("no step of the page has %q", text)
	}
	return steps[i]
}

// readerTerminal is the shell of someone who follows a page. Its folder has examples/ and bin/tenon as a checkout
// does, bin/ is on its PATH, and a variable that one step sets is still set in the next.
type readerTerminal struct {
	dir     string
	environ []string
}

func newTerminal(t *testing.T, environ ...string) *readerTerminal {
	t.Helper()
	dir := tempDir(t)
	bin := filepath.Join(dir, "bin")
	examples, err := filepath.Abs("../../examples")
	testenv.Must(t, err)
	testenv.Must(t, os.Mkdir(bin, 0o755))
	testenv.Must(t, os.Symlink(binary, filepath.Join(bin, "tenon")))
	testenv.Must(t, os.Symlink(examples, filepath.Join(dir, "examples")))
	testenv.Must(t, os.WriteFile(filepath.Join(dir, ".variables"), nil, 0o600))
	environ = append(environ,
		"PATH="+bin+":"+os.Getenv("PATH"),
		"HOME="+dir,
		"TENON_CONFIG="+filepath.Join(dir, ".logins"),
	)
	return &readerTerminal{dir: dir, environ: environ}
}

// run runs commands up to the first that fails, and returns their standard output and error together.
func (r *readerTerminal) run(t *testing.T, commands string) (string, error) {
	t.Helper()
	script := "set -ae -o pipefail\nsource .variables\n" + commands + "export -p >.variables\n"
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "bash"), "-c", script)
	cmd.Dir = r.dir
	cmd.Env = r.environ
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (r *readerTerminal) mustRun(t *testing.T, commands string) string {
	t.Helper()
	out, err := r.run(t, commands)
	if err != nil {
		t.Fatalf("%sended with %v:\n%s", commands, err, out)
	}
	return out
}

// matchesPage reports whether output is what a page shows. The amount of space between words does not count. On the
// page, "…" stands for any text within a line, or for any number of lines if it has a line to itself.
func matchesPage(output, shown string) bool {
	var pattern, got strings.Builder
	for line := range strings.Lines(shown) {
		line = regexp.QuoteMeta(words(line))
		if line == "…" {
			pattern.WriteString(`(.*\n)*`)
		} else {
			pattern.WriteString(strings.ReplaceAll(line, "…", ".*") + `\n`)
		}
	}
	for line := range strings.Lines(output) {
		got.WriteString(words(line) + "\n")
	}
	return regexp.MustCompile("^" + pattern.String() + "$").MatchString(got.String())
}

// portOf returns the port of a URL that has no path, with its colon.
func portOf(url string) string { return url[strings.LastIndexByte(url, ':'):] }

func TestOutputIsComparedWithThePage(t *testing.T) {
	for _, c := range []struct {
		output, shown string
		want          bool
	}{
		{"a   b", "a b\n", true},
		{"at 12:00 ok\n", "at … ok\n", true},
		{"a\nb\nc\n", "a\n…\n", true},
		{"a\nb\n", "a…\n", false},
		{"a\nb\n", "a\n", false},
		{"a\n", "a\nb\n", false},
		{"axb\n", "a.b\n", false},
		{"a warning\n", "", false},
	} {
		if got := matchesPage(c.output, c.shown); got != c.want {
			t.Errorf("matchesPage(%q, %q) = %v, want %v", c.output, c.shown, got, c.want)
		}
	}
}
