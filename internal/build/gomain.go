package build

import (
	"errors"
	"fmt"
	"go/ast"
	gobuild "go/build"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"

	"github.com/tenon-faas/tenon/internal/instance/runtimes"
)

const (
	serverDir = "tenon_runtime"
	// maxGoFile bounds the size of a file that Tenon itself parses, outside the sandbox.
	maxGoFile = 4 << 20
)

// addMain turns the Go package in dir into a program that can serve any of its exported names. The build
// cannot pick one, because the entry point is set on the Function and not on the Package.
func addMain(dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	module := modfile.ModulePath(readManifest(dir, "go.mod"))
	if _, err := root.Lstat("go.mod"); errors.Is(err, fs.ErrNotExist) {
		if lock := firstOf(dir, "Gopkg.lock", "glide.lock"); lock != "" {
			return fmt.Errorf("builds do not read %s; run `go mod init` and `go mod tidy`, and add go.mod", lock)
		}
		module = "function"
		if err := root.WriteFile("go.mod", []byte("module "+module+"\n"), 0o644); err != nil {
			return err
		}
	}
	if module == "" {
		return errors.New("go.mod has no module line; add one, or leave go.mod out")
	}
	if err := mergeGoWork(root); err != nil {
		return err
	}
	symbols, err := adoptPackage(root)
	if err != nil {
		return err
	}
	if err := addServer(root); err != nil {
		return err
	}
	const mainFormat = "package main\n\nimport tenon_runtime %q\n\n" +
		"func main() {\n\ttenon_runtime.Main(map[string]interface{}{\n%s\t})\n}\n"
	main := fmt.Sprintf(mainFormat, module+"/"+serverDir, strings.Join(symbols, ""))
	return root.WriteFile("tenon_main.go", []byte(main), 0o644)
}

// addServer writes the package of the Go runtime into the module.
func addServer(root *os.Root) error {
	server, err := runtimes.GoServer()
	if err != nil {
		return err
	}
	return fs.WalkDir(server, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() {
			return root.MkdirAll(serverDir+"/"+name, 0o755)
		}
		source, err := fs.ReadFile(server, name)
		if err != nil {
			return err
		}
		return root.WriteFile(serverDir+"/"+name, source, 0o644)
	})
}

// adoptPackage rewrites each file of the top-level package with adoptFile, and returns the lines of the symbol table.
func adoptPackage(root *os.Root) ([]string, error) {
	entries, err := fs.ReadDir(root.FS(), ".")
	if err != nil {
		return nil, err
	}
	target := gobuild.Default
	target.CgoEnabled = false
	var symbols, others []string
	found := false
	for _, entry := range entries {
		name := entry.Name()
		if !entry.Type().IsRegular() || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			others = append(others, name)
			continue
		}
		found = true
		if info, err := entry.Info(); err != nil || info.Size() > maxGoFile {
			continue // such a file holds data, not handlers
		}
		if match, _ := target.MatchFile(root.Name(), name); !match {
			continue
		}
		exported, err := adoptFile(root, name)
		if err != nil {
			return nil, err
		}
		symbols = append(symbols, exported...)
	}
	if !found {
		return nil, fmt.Errorf("there is no .go file at the top of the archive, which holds: %.500s",
			strings.Join(others, ", "))
	}
	slices.Sort(symbols)
	return slices.Compact(symbols), nil
}

// adoptFile moves a file into package main, renames its own main function, and returns its exported symbols. It keeps
// every line number, for the sake of error messages. A file that does not parse is left for the compiler to report.
func adoptFile(root *os.Root, name string) ([]string, error) {
	source, err := root.ReadFile(name)
	if err != nil {
		return nil, err
	}
	file, _ := parser.ParseFile(token.NewFileSet(), name, source, parser.SkipObjectResolution)
	if file == nil || !file.Name.Pos().IsValid() {
		return nil, nil
	}
	rename := func(id *ast.Ident, to string) {
		at := int(id.Pos() - file.FileStart)
		source = slices.Replace(source, at, at+len(id.Name), []byte(to)...)
	}
	var symbols []string
	export := func(id *ast.Ident, prefix string) {
		if id.IsExported() {
			symbols = append(symbols, fmt.Sprintf("\t\t%q: %s%[1]s,\n", id.Name, prefix))
		}
	}
	for _, decl := range slices.Backward(file.Decls) { // backwards, so that a rename shifts no later position
		switch d := decl.(type) {
		case *ast.FuncDecl:
			if d.Recv == nil && d.Name.Name == "main" {
				rename(d.Name, "_")
			} else if d.Recv == nil && d.Type.TypeParams == nil {
				export(d.Name, "")
			}
		case *ast.GenDecl:
			for _, spec := range d.Specs {
				if value, ok := spec.(*ast.ValueSpec); ok && d.Tok == token.VAR {
					for _, id := range value.Names {
						export(id, "&")
					}
				}
			}
		}
	}
	if token.IsIdentifier(file.Name.Name) && file.Name.Name != "_" {
		rename(file.Name, "main")
	}
	return symbols, root.WriteFile(name, source, 0o644)
}
