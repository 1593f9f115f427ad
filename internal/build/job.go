package build

import (
	"archive/zip"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/archive"
	"github.com/tenon-faas/tenon/internal/output"
	"github.com/tenon-faas/tenon/internal/runtimes"
	"github.com/tenon-faas/tenon/internal/storage"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const buildTimeout = 10 * time.Minute

// job is one build.
type job struct {
	tenant tenant.Tenant
	pkg    *fissionv1.Package
	env    *fissionv1.Environment
	log    *output.Tail
}

// build returns the stored deployment archive.
func (m *Manager) build(ctx context.Context, j job) (fissionv1.Archive, error) {
	var deployment fissionv1.Archive
	language, err := m.languageOf(j)
	if err != nil {
		return deployment, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, buildTimeout, fmt.Errorf("the build took longer than the limit of %s", buildTimeout))
	defer cancel()
	workDir, err := os.MkdirTemp(m.Scratch, "build")
	if err != nil {
		return deployment, err
	}
	defer os.RemoveAll(workDir)

	err = m.Fetcher.Read(ctx, j.tenant, &j.pkg.Spec.Source, func(source *io.SectionReader) error {
		if _, err := archive.Unpack(source, workDir, archive.Layout{FileName: language.FileName()}); err != nil {
			return err
		}
		top := filepath.Join(workDir, archive.Top(workDir, ""))
		var result io.Reader = io.NewSectionReader(source, 0, source.Size())
		if language == runtimes.Go {
			compiled := m.compileGo(ctx, j, top)
			defer compiled.Close()
			result = compiled
		} else if err := checkSelfContained(top); err != nil {
			return err
		}
		id, sum, err := m.Store.Put(ctx, result)
		if err == nil {
			deployment = fissionv1.Archive{Type: "url", URL: j.pkg.BuiltURL(storage.URL(id)), Checksum: fissionv1.Checksum{Type: "sha256", Sum: sum}}
		}
		return err
	})
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return deployment, err
}

func (m *Manager) languageOf(j job) (runtimes.Language, error) {
	if err := j.pkg.Validate(); err != nil {
		return "", err
	}
	command := cmp.Or(j.pkg.Spec.BuildCommand, j.env.Spec.Builder.Command)
	if !slices.Contains([]string{"", "build", "/build"}, command) {
		return "", fmt.Errorf("the build command %q cannot be run; leave it out, or build on your side and send the result as spec.deployment", command)
	}
	return m.Language(j.env)
}

// compileGo returns a zip of the compiled program. Reading it reports a failed build.
func (m *Manager) compileGo(ctx context.Context, j job, dir string) io.ReadCloser {
	r, w := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		zipper := zip.NewWriter(w)
		header := &zip.FileHeader{Name: runtimes.GoBinary}
		header.SetMode(0o755)
		program, err := zipper.CreateHeader(header)
		if err == nil {
			err = m.Go.Compile(ctx, j.tenant, j.env, dir, program, j.log)
		}
		w.CloseWithError(cmp.Or(err, zipper.Close()))
	}()
	return waitOnClose{r, done}
}

type waitOnClose struct {
	*io.PipeReader
	done <-chan struct{}
}

func (w waitOnClose) Close() error {
	err := w.PipeReader.Close()
	<-w.done
	return err
}

var requirement = regexp.MustCompile(`(?m)^\s*[\w-]`)

// checkSelfContained refuses Python or Node.js source that needs packages installed.
func checkSelfContained(dir string) error {
	const fix = "; Tenon installs none, so add them to the zip and send it as spec.deployment"
	if requirement.Match(bytes.TrimPrefix(readManifest(dir, "requirements.txt"), []byte("\uFEFF"))) {
		return errors.New("requirements.txt names packages" + fix)
	}
	var manifest struct{ Dependencies map[string]any }
	_ = json.Unmarshal(readManifest(dir, "package.json"), &manifest) // Node.js reports a bad one, with its place
	if _, err := os.Lstat(filepath.Join(dir, "node_modules")); err != nil && len(manifest.Dependencies) > 0 {
		return errors.New("package.json names dependencies" + fix)
	}
	return nil
}

// maxManifest bounds what is read of a file that lists dependencies.
const maxManifest = 1 << 20

// readManifest returns nothing for a file that is missing.
func readManifest(dir, name string) []byte {
	f, err := os.OpenInRoot(dir, name)
	if err != nil {
		return nil
	}
	defer f.Close()
	data, _ := io.ReadAll(io.LimitReader(f, maxManifest))
	return data
}
