package build

import (
	"archive/zip"
	"context"
	"errors"
	"io"
	"os"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// podScript is compileScript for an image that has Go, of whatever version. It
// starts from links into the warm cache, if the image has one.
const podScript = `
set -e
export CGO_ENABLED=0 GOFLAGS=-buildvcs=false GOTOOLCHAIN=local GOPROXY=off GOWORK=off GOMAXPROCS=4
if [ -d "${GOCACHE:-}" ]; then
	cp -Rs "$GOCACHE" "$TMPDIR/cache"
	rm -f "$TMPDIR/cache/trim.txt"
fi
export GOCACHE="$TMPDIR/cache"
cp -RP . "$TMPDIR/src"
cd "$TMPDIR/src"
grep -q '^go ' go.mod || go mod edit -go="$(go env GOVERSION | sed 's/^go\([0-9]*\.[0-9]*\).*/\1/')"
GOPATH="$TMPDIR/go" go build -ldflags='-s -w' -o "$1" .
`

// Pods runs builds.
type Pods interface {
	RunBuild(ctx context.Context, t tenant.Tenant, env *fissionv1.Environment, script string, source *io.SectionReader, result, log io.Writer) error
}

// PodCompiler compiles each function in a pod of its own, in the tenant's namespace.
type PodCompiler struct {
	Pods Pods
	// Scratch is a directory for the source on its way.
	Scratch string
}

// Compile implements [Compiler].
func (c PodCompiler) Compile(ctx context.Context, t tenant.Tenant, env *fissionv1.Environment, dir string, program, log io.Writer) error {
	if err := addMain(dir, ""); err != nil {
		return err
	}
	source, err := os.CreateTemp(c.Scratch, "source")
	if err != nil {
		return err
	}
	defer source.Close()
	zipper := zip.NewWriter(source)
	if err := errors.Join(os.Remove(source.Name()), zipper.AddFS(os.DirFS(dir)), zipper.Close()); err != nil {
		return err
	}
	size, err := source.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	return c.Pods.RunBuild(ctx, t, env, podScript, io.NewSectionReader(source, 0, size), program, log)
}
