package e2e

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/module"
	modzip "golang.org/x/mod/zip"

	"github.com/tenon-faas/tenon/test/testenv"
)

// TestGoInstall publishes the checkout to a module proxy on disk, and installs from that.
func TestGoInstall(t *testing.T) {
	t.Parallel()
	version := module.Version{Path: "github.com/tenon-faas/tenon", Version: fmt.Sprintf("v0.0.%d", time.Now().UnixNano())}
	proxy, bin := tempDir(t), tempDir(t)
	base := filepath.Join(proxy, version.Path, "@v", version.Version)
	testenv.Must(t, os.MkdirAll(filepath.Dir(base), 0o755))
	listed, err := exec.Command(testenv.Program(t, "git"), "-C", "../..",
		"ls-files", "-z", "--cached", "--others", "--exclude-standard").Output()
	testenv.Must(t, err)
	var files []modzip.File
	for name := range strings.SplitSeq(strings.TrimSuffix(string(listed), "\x00"), "\x00") {
		if _, err := checkoutFile(name).Lstat(); err == nil {
			files = append(files, checkoutFile(name))
		}
	}
	archive, err := os.Create(base + ".zip")
	testenv.Must(t, err)
	goMod, err := os.ReadFile("../../go.mod")
	testenv.Must(t, errors.Join(err, modzip.Create(archive, version, files), archive.Close(),
		os.WriteFile(base+".mod", goMod, 0o644),
		os.WriteFile(base+".info", asJSON(version), 0o644),
		os.WriteFile(filepath.Join(filepath.Dir(base), "list"), []byte(version.Version), 0o644)))

	settings, err := exec.Command("go", "env", "GOMODCACHE", "GOPROXY").Output()
	testenv.Must(t, err)
	modCache, upstream, _ := strings.Cut(strings.TrimSpace(string(settings)), "\n")
	t.Cleanup(func() { forgetModule(modCache, version) })
	// The module's packages are in no cache under this path, and compile sooner unoptimised.
	install := exec.Command("go", "install", "-ldflags=-w",
		"-gcflags="+version.Path+"/...=-N -l -dwarf=false", version.Path+"/cmd/tenon@"+version.Version)
	install.Dir = bin
	install.Env = append(os.Environ(), "CGO_ENABLED=0", "GOBIN="+bin, "GOPROXY=file://"+proxy+","+upstream, "GONOSUMDB="+version.Path)
	if out, err := install.CombinedOutput(); err != nil {
		t.Fatalf("go install: %v\n%s", err, out)
	}
	u := (&server{binary: filepath.Join(bin, "tenon")}).start(t).user(t)
	u.srv.visitAs(t, u.token).page("/new").want(t, 200, `<meta name="editor" content="">`, `<textarea id="source"`)
	out, err := exec.Command(filepath.Join(bin, "tenon"), "version").Output()
	testenv.Must(t, err)
	equal(t, "tenon version", string(out), "tenon "+version.Version+"\n")
}

type checkoutFile string

func (f checkoutFile) Path() string                 { return string(f) }
func (f checkoutFile) Lstat() (os.FileInfo, error)  { return os.Lstat("../../" + string(f)) }
func (f checkoutFile) Open() (io.ReadCloser, error) { return os.Open("../../" + string(f)) }

// forgetModule takes the made-up version out of the module cache.
func forgetModule(modCache string, version module.Version) {
	unpacked := filepath.Join(modCache, version.String())
	_ = exec.Command("chmod", "-R", "u+w", unpacked).Run()
	downloads, _ := filepath.Glob(filepath.Join(modCache, "cache", "download", version.Path, "@v", version.Version+".*"))
	for _, path := range append(downloads, unpacked) {
		_ = os.RemoveAll(path)
	}
}
