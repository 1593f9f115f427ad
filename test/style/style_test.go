// Package style checks the rules for Go source that no linter has.
package style

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tenon-faas/tenon/test/testenv"
)

const (
	tabWidth   = 4
	maxColumns = 120
	// maxTestColumns is wider, so that a row of a table test stays on one line.
	maxTestColumns = 140
)

// eachFile visits every Go file that is written by hand.
func eachFile(t *testing.T, visit func(name, source string, positions *token.FileSet, file *ast.File)) {
	checkout := os.DirFS("../..")
	for _, root := range []string{"api", "bench", "charts", "cmd", "internal", "test", "tools"} {
		testenv.Must(t, fs.WalkDir(checkout, root, func(name string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case entry.Name() == "node_modules" || entry.Name() == "testdata":
				return fs.SkipDir
			case !strings.HasSuffix(name, ".go"):
				return nil
			}
			source, err := fs.ReadFile(checkout, name)
			testenv.Must(t, err)
			positions := token.NewFileSet()
			file, err := parser.ParseFile(positions, name, source, parser.ParseComments)
			testenv.Must(t, err)
			if !ast.IsGenerated(file) {
				visit(name, string(source), positions, file)
			}
			return nil
		}))
	}
}

func TestLinesFitAScreen(t *testing.T) {
	eachFile(t, func(name, source string, _ *token.FileSet, _ *ast.File) {
		limit := maxColumns
		if strings.HasSuffix(name, "_test.go") {
			limit = maxTestColumns
		}
		for i, line := range strings.Split(source, "\n") {
			columns := utf8.RuneCountInString(line) + (tabWidth-1)*strings.Count(line, "\t")
			cannotWrap := strings.Contains(line, "// +kubebuilder:") || strings.HasSuffix(line, "\"`")
			if columns > limit && !cannotWrap {
				t.Errorf("%s:%d has %d columns, and the limit is %d", name, i+1, columns, limit)
			}
		}
	})
}

func TestHeadersHaveNoSideEffects(t *testing.T) {
	eachFile(t, func(_, _ string, positions *token.FileSet, file *ast.File) {
		for node := range ast.Preorder(file) {
			var header ast.Stmt
			switch statement := node.(type) {
			case *ast.IfStmt:
				header = statement.Init
			case *ast.SwitchStmt:
				header = statement.Init
			}
			if header != nil && !declaresOrChecksError(header) {
				t.Errorf("%s has a side effect in its header; give that a line of its own", positions.Position(header.Pos()))
			}
		}
	})
}

// declaresOrChecksError accepts Go's two usual headers: `x := f()`, and `x, err = f()`.
func declaresOrChecksError(header ast.Stmt) bool {
	assignment, ok := header.(*ast.AssignStmt)
	if !ok {
		return false
	}
	setsError := slices.ContainsFunc(assignment.Lhs, func(target ast.Expr) bool {
		name, ok := target.(*ast.Ident)
		return ok && name.Name == "err"
	})
	return assignment.Tok == token.DEFINE || setsError && len(assignment.Rhs) == 1
}
