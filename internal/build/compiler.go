package build

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/sandbox"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// The limits of one compilation.
const (
	compileMemory    = 2 << 30
	compileDisk      = 1 << 30
	compileProcesses = 512
)

// compileScript gives the build a cache of its own, made of links into the warm
// one, which it can only read. The program leaves on descriptor 3.
const compileScript = `
set -e
cp -RP "$1" "$TMPDIR/src"
cp -RP "$2" "$TMPDIR/cache"
cd "$TMPDIR/src"
unset HOME
export GOCACHE="$TMPDIR/cache" GOPATH="$TMPDIR/go"
"$3" build -ldflags='-s -w' -o "$TMPDIR/program" . 3>&-
cat "$TMPDIR/program" >&3
`

// GoCompiler compiles functions with this machine's Go, inside the sandbox.
type GoCompiler struct {
	runner    *sandbox.Runner
	toolchain *toolchainFinder
}

// NewGoCompiler returns a compiler that keeps the compiled standard library in cacheDir.
func NewGoCompiler(runner *sandbox.Runner, cacheDir string, log *slog.Logger) *GoCompiler {
	return &GoCompiler{runner: runner, toolchain: &toolchainFinder{cacheDir: cacheDir, log: log, turn: make(chan struct{}, 1)}}
}

// Compile implements [Compiler].
func (c *GoCompiler) Compile(ctx context.Context, _ tenant.Tenant, _ *fissionv1.Environment, dir string, program, log io.Writer) error {
	tc, err := c.toolchain.find(ctx)
	if err != nil {
		return err
	}
	if err := addMain(dir, tc.languageVersion()); err != nil {
		return err
	}
	if err := sandbox.MakeReadable(dir); err != nil {
		return err
	}
	result, sink, err := os.Pipe()
	if err != nil {
		return err
	}
	defer result.Close()
	box, err := c.runner.Start(sandbox.Spec{
		ReadOnly: []string{tc.root, tc.cache}, Shelf: dir, Files: []*os.File{sink}, Output: log,
		Limits: sandbox.Limits{Memory: compileMemory, Disk: compileDisk, Processes: compileProcesses},
	})
	_ = sink.Close()
	if err != nil {
		return err
	}
	defer box.Kill()
	defer context.AfterFunc(ctx, box.Kill)()
	source, err := box.Attach(".", nil)
	if err != nil {
		return err
	}
	argv := []string{"/bin/sh", "-c", compileScript, "build", source, filepath.Join(tc.cache, linksDir), tc.command()}
	if err := box.Exec(argv, append(tc.environment(), "GOMAXPROCS=4")); err != nil {
		return err
	}
	if _, err := io.Copy(program, result); err != nil {
		return err
	}
	if <-box.Done(); !box.Exit().Success() {
		return fmt.Errorf("go build %s", box.Exit())
	}
	return nil
}
