package e2e

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

// pathWith returns a PATH on which there are only the named programs.
func pathWith(t *testing.T, programs ...string) string {
	t.Helper()
	dir := tempDir(t)
	for _, name := range programs {
		path := testenv.Program(t, name)
		if name == "go" { // not a version manager's shim, which needs more
			root, err := exec.Command(path, "env", "GOROOT").Output()
			testenv.Must(t, err)
			path = filepath.Join(strings.TrimSpace(string(root)), "bin", "go")
		}
		testenv.Must(t, os.Symlink(path, filepath.Join(dir, name)))
	}
	return "PATH=" + dir
}

// TestWalk follows the README: `make run` on a machine with only Go, and then the README's commands as they stand.
func TestWalk(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "kubectl")
	testenv.Program(t, "curl")
	cache := tempDir(t)
	s := (&server{flags: []string{"--example", "--cache-dir", cache}, environ: []string{pathWith(t, "go")}}).start(t)
	s.awaitOutput(t, "To add a tenant")
	contains(t, s.output.String(), s.router, s.admin.URL, "Hello from the tenant example!")
	equal(t, "timed steps", len(regexp.MustCompile(`(?m) \d+\.\d ms$`).FindAllString(s.output.String(), -1)), 6)

	warm := fingerprint(t, cache)

	readme := readSteps(t, "README.md")
	operator := newTerminal(t)
	testenv.Must(t, os.Symlink(s.dir, filepath.Join(operator.dir, ".tenon")))
	contains(t, operator.mustRun(t, stepWith(t, readme, "source .tenon/env").commands), "Hello from the tenant acme!")
	contains(t, s.output.String(), `msg="registered namespace" namespace=acme`)

	t.Run("a tenant's quick start", func(t *testing.T) {
		tenant := newTerminal(t, "TENON_CONSOLE_URL="+s.env["TENON_CONSOLE_URL"])
		out := tenant.mustRun(t, stepWith(t, readme, "bin/tenon login").commands)
		contains(t, out, "Hello from the tenant fission-", "GET http://hello-fn", ".localhost"+portOf(s.router))
	})

	t.Run("a build leaves the shared cache as it was", func(t *testing.T) {
		sp := s.tenant(t)
		code := strings.Replace(goSays("built"), "import", "import _ \"image/png\"\nimport", 1)
		sp.deploy(function{name: "f", language: golang, code: code})
		sp.get("/f").want(t, 200, "built")
		equal(t, "the cache is the same", fingerprint(t, cache) == warm, true)
	})

	t.Run("a missing interpreter is named", func(t *testing.T) {
		sp := s.tenant(t)
		sp.deploy(function{name: "js", code: says("hi")})
		sp.deploy(function{name: "py", language: python, code: "def main(): return 'hi'"})
		sp.getAsOperator("/js").want(t, 500, "node was not found", "install Node.js")
		sp.getAsOperator("/py").want(t, 500, "python3 was not found", "install Python")
		sp.awaitEvent("InterpreterNotFound", "node was not found")
	})

	t.Run("a second start is quiet, and serves the same", func(t *testing.T) {
		testenv.Must(t, cmp.Or(s.stop(), s.launch()))
		s.awaitOutput(t, "To add a tenant")
		omits(t, s.output.String(), "A first tenant", "level=")
		fetch(t.Context(), "GET", s.router+"/hello", nil).want(t, 200, "acme")
	})
}

// fingerprint lists every file of a tree with its size and time.
func fingerprint(t *testing.T, dir string) string {
	t.Helper()
	var list strings.Builder
	testenv.Must(t, filepath.Walk(dir, func(path string, info os.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			fmt.Fprintln(&list, path, info.Size(), info.ModTime())
		}
		return err
	}))
	return list.String()
}
