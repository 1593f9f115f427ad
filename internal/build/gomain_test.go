package build

import (
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

// Rewriting a file moves no line, and leaves source that parsed still parsing, in package main.
func FuzzAddMain(f *testing.F) {
	f.Add("// doc\npackage handler\n\nfunc main() {}\nfunc Handler() {}\nvar A, b = 1, 2\nfunc G[T any]() {}\n")
	f.Add("package\nfunc main(")
	f.Add("")
	f.Fuzz(func(t *testing.T, source string) {
		dir := t.TempDir()
		path := filepath.Join(dir, "main.go")
		testenv.Must(t, os.WriteFile(path, []byte(source), 0o644))
		testenv.Must(t, addMain(dir))
		rewritten, err := os.ReadFile(path)
		testenv.Must(t, err)
		if strings.Count(string(rewritten), "\n") != strings.Count(source, "\n") {
			t.Fatalf("%q became %q", source, rewritten)
		}
		if _, err := parser.ParseFile(token.NewFileSet(), path, source, 0); err != nil {
			return
		}
		for _, name := range []string{path, filepath.Join(dir, "tenon_main.go")} {
			if _, err := parser.ParseFile(token.NewFileSet(), name, nil, 0); err != nil {
				t.Fatalf("from %q: %v", source, err)
			}
		}
	})
}
