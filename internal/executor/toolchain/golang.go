package toolchain

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"go/version"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/tenon-faas/tenon/internal/base/datadir"
)

const (
	oldestGo = "go1.21"
	filesDir = "files"
	linksDir = "links"
	// warmPackages are compiled ahead, with all that they import. A build compiles any other itself.
	warmPackages = "net/http encoding/json runtime/debug log log/slog regexp text/template html/template " +
		"encoding/csv encoding/xml io/ioutil os/signal time/tzdata"
)

type goToolchain struct {
	root, version string
	// cache holds the compiled standard library, and a tree of links to it.
	cache string
}

func (t goToolchain) command() string { return filepath.Join(t.root, "bin", "go") }

// environment is the same for warming and building, or the cache would not match.
func (t goToolchain) environment() []string {
	return []string{
		"GOROOT=" + t.root, "CGO_ENABLED=0", "GOFLAGS=-buildvcs=false",
		"GOTOOLCHAIN=local", "GOPROXY=off", "GOENV=off", "GOWORK=off",
	}
}

// tools returns what a build's sandbox needs. It leaves GOPROXY for the build to set. TENON_GO_LINKS is the tree of
// links that a build copies to start a cache of its own.
func (t goToolchain) tools() Tools {
	isProxy := func(variable string) bool { return strings.HasPrefix(variable, "GOPROXY=") }
	env := slices.DeleteFunc(t.environment(), isProxy)
	return Tools{
		Paths: []string{t.root, t.cache}, Env: append(env, "TENON_GO_LINKS="+filepath.Join(t.cache, linksDir)),
		programs: map[string][]string{"go": {t.command()}},
	}
}

// hostEnvironment is for running go outside the sandbox, on the standard library alone.
func (t goToolchain) hostEnvironment(cache string) []string {
	return append(t.environment(), "GOCACHE="+cache, "GOPATH="+filepath.Join(t.cache, "go"), "TMPDIR="+os.TempDir())
}

type goFinder struct {
	cacheDir string
	log      *slog.Logger
	// warmLock lets one goroutine at a time fill the cache. It is a channel so that a wait can be cancelled, and is
	// taken before the file lock.
	warmLock chan struct{}
}

// find looks for Go again at each build, so that Go can be installed or upgraded without a restart.
func (f *goFinder) find(ctx context.Context) (goToolchain, error) {
	const fix = "install Go 1.21 or later, so that go is on the PATH of tenon serve"
	ask := exec.CommandContext(ctx, "go", "env", "-json", "GOROOT", "GOVERSION", "GOCACHE")
	ask.Dir = "/" // away from any go.mod that would pick another toolchain
	out, err := ask.Output()
	if errors.Is(err, exec.ErrNotFound) {
		return goToolchain{}, errors.New("go was not found; " + fix)
	}
	var env struct{ GOROOT, GOVERSION, GOCACHE string }
	if err == nil {
		err = json.Unmarshal(out, &env)
	}
	if err != nil {
		return goToolchain{}, fmt.Errorf("go does not run (%w); %s", err, fix)
	}
	t := goToolchain{root: env.GOROOT}
	t.version, _, _ = strings.Cut(env.GOVERSION, " ")
	if version.Compare(t.version, oldestGo) < 0 {
		return goToolchain{}, fmt.Errorf("%s is not a supported release; %s", env.GOVERSION, fix)
	}
	id := sha256.Sum256(fmt.Append(nil, env.GOVERSION, t.environment(), warmPackages))
	t.cache = filepath.Join(f.cacheDir, fmt.Sprintf("%s-%x", t.version, id[:4]))
	if err := f.warm(ctx, t, env.GOCACHE); err != nil {
		return goToolchain{}, fmt.Errorf("compile Go's standard library into %s: %w", t.cache, err)
	}
	return t, nil
}

// warm fills the cache once. No tenant's code takes part, so it needs no sandbox.
func (f *goFinder) warm(ctx context.Context, t goToolchain, userCache string) error {
	select {
	case f.warmLock <- struct{}{}:
		defer func() { <-f.warmLock }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := os.MkdirAll(t.cache, 0o755); err != nil {
		return err
	}
	lock := flock.New(t.cache + ".lock") // other servers may share the directory
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return err
	}
	defer lock.Close()
	ready := filepath.Join(t.cache, "ready")
	if _, err := os.Stat(ready); err == nil {
		return nil
	}

	f.log.Info("preparing Go's standard library, once for this Go version", "version", t.version)
	seed(ctx, t, userCache)
	compile := exec.CommandContext(ctx, t.command(), append([]string{"build"}, strings.Fields(warmPackages)...)...)
	compile.Dir, compile.Env = "/", t.hostEnvironment(filepath.Join(t.cache, filesDir))
	if out, err := compile.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	if err := errors.Join(linkEntries(t.cache), datadir.MakeReadable(t.cache)); err != nil {
		return err
	}
	return os.WriteFile(ready, nil, 0o644)
}

// linkEntries mirrors the entries of a Go build cache as links.
func linkEntries(cache string) error {
	files, links := filepath.Join(cache, filesDir), filepath.Join(cache, linksDir)
	if err := os.RemoveAll(links); err != nil {
		return err
	}
	dirs, err := os.ReadDir(files)
	if err != nil {
		return err
	}
	for _, dir := range dirs {
		entries, _ := os.ReadDir(filepath.Join(files, dir.Name())) // files at the top are notes, not entries
		for _, entry := range entries {
			name := filepath.Join(dir.Name(), entry.Name())
			if err := os.MkdirAll(filepath.Join(links, dir.Name()), 0o755); err != nil {
				return err
			}
			if err := os.Symlink(filepath.Join(files, name), filepath.Join(links, name)); err != nil {
				return err
			}
		}
	}
	return nil
}
