package project

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/internal/store/unzip"
	"github.com/tenon-faas/tenon/test/testenv"
)

type files = map[string]string

// withSources returns a console that has a function for each source.
func withSources(t *testing.T, sources map[string]string, edits ...func(*api.Summary)) *recorder {
	var functions []api.Summary
	for _, name := range sortedKeys(sources) {
		f := deployed(t, name, edits...)
		f.CodeDigest, _ = unzip.Digest(io.NewSectionReader(strings.NewReader(sources[name]), 0, int64(len(sources[name]))))
		functions = append(functions, f)
	}
	console := newRecorder(functions...)
	console.sources = sources
	return console
}

func pullAndPlan(t *testing.T, console *recorder, dir string, force bool) *Pulled {
	t.Helper()
	pulled, err := Pull(t.Context(), console, dir, force)
	testenv.Must(t, err)
	p, err := Load(dir)
	testenv.Must(t, err)
	plan, err := planFor(t, p, console, Options{})
	testenv.Must(t, err)
	for _, c := range plan.Changes {
		t.Errorf("after a pull, apply would %s the %s: %v", c.Action, c.Subject(), c.Differences)
	}
	return pulled
}

func TestApplyChangesNothingAfterAPullOfAnyCode(t *testing.T) {
	zip := func(all files) string { return string(testenv.Zip(t, all)) }
	dir := t.TempDir()
	pulled := pullAndPlan(t, withSources(t, map[string]string{
		"text":    "\uFEFFx = 1\r\n",
		"latin":   "# \xe9\n",
		"wrapped": zip(files{"top/main.py": "x", "top/run*": "x", "top/link@": "main.py", `top\lib\a.py`: "\uFEFFx\r\n"}),
		"ignored": zip(files{"main.py": "", ".env": "A=1", "package.json": "{}", "node_modules/a/x~": "", "__pycache__/a.pyc": ""}),
		"rules":   zip(files{"main.py": "", ".tenonignore": "*.py"}),
		"git":     zip(files{"main.py": "", ".git/config": ""}),
		"case":    zip(files{"main.py": "", "a/x": "", "A/y": ""}),
	}), dir, false)
	for name, want := range map[string]string{
		"text": "text/main.py", "wrapped": "wrapped", "ignored": "ignored", "rules": "rules.zip", "git": "git.zip", "case": "case.zip",
	} {
		testenv.Equal(t, name, pulled.Sources[name], filepath.Join(dir, "functions", want))
	}
}

func TestApplyChangesNothingAfterAPullOfAnySettings(t *testing.T) {
	console := withSources(t, files{"true": "x"}, at("/u/{id}/*"), func(f *api.Summary) {
		f.Methods, f.Public, f.PublicAsync, f.ExpiresAt = []string{"PUT", "GET"}, true, true, new(time.Now().Add(100*time.Hour))
		f.Entrypoint, f.Timeout, f.Memory = "a.b", 5, "64Mi"
		f.Env = files{
			"A": "null", "B": "", "C": " a\n\tb\r\n", "D": "\x1b[2J\u0085\u00a0é😀",
			"E": "1.10", "F": "*x: #", "G": "<<", "null": "~",
		}
		f.Secrets, f.SecretEnv = []string{"S"}, files{"T": "S"}
		f.Stages = []api.FunctionStage{{Name: "s", Revision: 1, Public: true, Env: files{"A": "x"}, SecretEnv: files{"S": "S"}}}
	})
	overview := console.answers["/overview"].(api.Overview)
	overview.Schedules = []api.Schedule{{Name: "t", Function: "true", Cron: "*/5  * * * *", Method: "GET", Subpath: "/x?y", Stage: "s"}}
	console.answers["/overview"] = overview
	console.answers["/secrets"] = []api.Secret{{Name: "S"}}
	testenv.Equal(t, "the notes", pullAndPlan(t, console, t.TempDir(), false).Notes, []string{})
}

func TestPullLeavesOutWhatAFileCannotDescribe(t *testing.T) {
	console := newRecorder(deployed(t, "../up"), deployed(t, "image", func(f *api.Summary) { f.Language = "" }), deployed(t, "lost"),
		deployed(t, "routeless", func(f *api.Summary) { f.Route, f.Methods, f.CodeDigest, f.Entrypoint = "", nil, "", "" }))
	console.sources = files{"../up": "x", "routeless": "x"}
	pulled := pullAndPlan(t, console, t.TempDir(), false)
	testenv.Equal(t, "the functions", sortedKeys(pulled.Sources), []string{"routeless"})
	testenv.Equal(t, "the notes", len(pulled.Notes), 3)
}

func TestPullOverwritesOnlyWithForceAndKeepsWhatIsIgnored(t *testing.T) {
	dir := t.TempDir()
	pullAndPlan(t, withSources(t, files{"a": string(testenv.Zip(t, files{"main.py": "1", "old.py": ""}))}), dir, false)
	local := filepath.Join(dir, "functions/a/.env")
	testenv.Must(t, os.WriteFile(local, []byte("mine"), 0o600))

	console := withSources(t, files{"a": string(testenv.Zip(t, files{"main.py": "2"}))})
	_, err := Pull(t.Context(), console, dir, false)
	if code, _ := os.ReadFile(filepath.Join(dir, "functions/a/main.py")); !errors.Is(err, ErrExists) || string(code) != "1" {
		t.Errorf("without force: %v, and the code is %q", err, code)
	}
	pullAndPlan(t, console, dir, true)
	kept, _ := os.ReadFile(local)
	testenv.Equal(t, "an ignored file", string(kept), "mine")
}

func TestPullWritesNothingOutsideItsFolder(t *testing.T) {
	outside := t.TempDir()
	for name, code := range map[string]files{
		"a path": {"../../../x": ""}, "a link": {"up@": outside, "main.py": ""}, "a link in the folder": {"main.py": ""},
	} {
		dir := filepath.Join(outside, name)
		if name == "a link in the folder" {
			testenv.Must(t, os.MkdirAll(dir+"/functions", 0o755))
			testenv.Must(t, os.Symlink(outside, dir+"/functions/a"))
		}
		if _, err := Pull(t.Context(), withSources(t, files{"a": string(testenv.Zip(t, code))}), dir, true); err == nil {
			t.Errorf("%s was followed", name)
		}
		testenv.Must(t, os.RemoveAll(dir))
	}
	left, err := os.ReadDir(outside)
	testenv.Must(t, err)
	testenv.Equal(t, "the files outside", len(left), 0)
}
