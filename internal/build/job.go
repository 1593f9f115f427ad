package build

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/datadir"
	"github.com/tenon-faas/tenon/internal/build/mirror"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/instance/task"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/store/codecache"
	"github.com/tenon-faas/tenon/internal/store/unzip"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const buildMemory = 2 << 30

var errNeedsInstall = errors.New("the source has dependencies to install")

// Store stores the results of builds.
type Store interface {
	PutWithin(ctx context.Context, q blobs.Quota, content *io.SectionReader) (id, sum string, err error)
}

// Runner runs builds.
type Runner interface {
	task.Runner
	// Toolchain returns the toolchain that builds an environment's source.
	Toolchain(*fissionv1.Environment) (task.Toolchain, error)
}

// Builder turns source archives into deployment archives.
type Builder struct {
	Settings
	Fetcher *codecache.Fetcher
	Store   Store
	Runner  Runner
	// Scratch is a directory for the sources being built.
	Scratch string
}

// job is one build.
type job struct {
	tenant tenant.Tenant
	pkg    *fissionv1.Package
	env    *fissionv1.Environment
	log    io.Writer
	// admit waits for a slot and then calls try. runsCommand says which kind of slot the step needs.
	// If another tenant preempts the slot, admit calls try again later.
	admit func(ctx context.Context, runsCommand bool, try func(context.Context) error) error

	toolchain task.Toolchain
	argv      []string
}

// usesStockCommand reports whether the job has no build command of its own.
func (j *job) usesStockCommand() bool {
	return slices.Contains([]string{"", stockCommand, "/" + stockCommand, stockPath}, strings.Join(j.argv, " "))
}

// A step turns a source archive into a deployment archive, which may be the source itself.
type step func(
	ctx context.Context, j *job, w workspace, source *io.SectionReader, spool *os.File,
) (*io.SectionReader, error)

// build returns the stored deployment archive. Source that has nothing to install does not wait
// behind builds that run a command.
func (b *Builder) build(ctx context.Context, j *job) (deployment fissionv1.Archive, err error) {
	if err := j.pkg.Validate(); err != nil {
		return deployment, err
	}
	if j.toolchain, err = b.Runner.Toolchain(j.env); err != nil {
		return deployment, err
	}
	j.argv = strings.Fields(cmp.Or(j.pkg.Spec.BuildCommand, j.env.Spec.Builder.Command))
	if j.usesStockCommand() && j.toolchain.Kind != task.Image && j.toolchain.Language != runtimes.Go {
		if deployment, err = b.runStep(ctx, j, false, keepSource); !errors.Is(err, errNeedsInstall) {
			return deployment, err
		}
	}
	if j.toolchain.Kind == task.None {
		return deployment, fmt.Errorf(
			"the source needs a build, and the Environment %q has no builder; set its spec.builder.image", j.env.Name)
	}
	return b.runStep(ctx, j, true, b.runCommand)
}

// runStep waits for a slot, and runs one step in it.
func (b *Builder) runStep(
	ctx context.Context, j *job, runsCommand bool, do step,
) (deployment fissionv1.Archive, err error) {
	err = j.admit(ctx, runsCommand, func(ctx context.Context) (err error) {
		deployment, err = b.try(ctx, j, do)
		return err
	})
	return deployment, err
}

// try unpacks the source, runs a step within the time limit, and stores the step's result.
func (b *Builder) try(ctx context.Context, j *job, do step) (deployment fissionv1.Archive, err error) {
	spool, err := os.CreateTemp(b.Scratch, "result")
	if err != nil {
		return deployment, err
	}
	defer spool.Close()
	if err := os.Remove(spool.Name()); err != nil {
		return deployment, err
	}
	limited, cancel := context.WithTimeoutCause(ctx, b.Timeout,
		fmt.Errorf("the build took longer than the limit of %s", b.Timeout))
	defer cancel()
	err = b.readSource(limited, j, func(source *io.SectionReader) error {
		if err := datadir.CheckShare(b.Scratch, unzip.Footprint(source, unzip.Layout{}), 0); err != nil {
			return err
		}
		w, err := unpack(b.Scratch, source, cmp.Or(j.toolchain.Language.FileName(), "code"), j.argv...)
		defer os.RemoveAll(w.dir)
		if err == nil {
			source, err = do(limited, j, w, source, spool)
		}
		if err == nil {
			deployment, err = b.store(ctx, j, source)
		}
		return err
	})
	if err != nil && limited.Err() != nil && !errors.Is(err, blobs.ErrUnavailable) {
		err = context.Cause(limited)
	}
	return deployment, err
}

// keepSource is the step for source that can be deployed as it is. It fails with errNeedsInstall for any other.
func keepSource(
	_ context.Context, j *job, w workspace, source *io.SectionReader, spool *os.File,
) (*io.SectionReader, error) {
	needed, err := needsInstall(w.source(), j.toolchain.Language)
	if needed {
		err = errNeedsInstall
	}
	if err != nil || len(j.pkg.Spec.Source.Literal) > 0 {
		return source, err
	}
	return stamp(source, "built from "+j.pkg.SourceDigest(), spool)
}

// runCommand is the step that runs the build command as a task, and packs what the command leaves.
func (b *Builder) runCommand(
	ctx context.Context, j *job, w workspace, _ *io.SectionReader, spool *os.File,
) (*io.SectionReader, error) {
	language := cmp.Or(j.toolchain.Language, languageIn(w.source()))
	program := j.toolchain == task.Toolchain{Kind: task.BuiltIn, Language: runtimes.Go}
	p := &packer{fileName: cmp.Or(j.toolchain.Language.FileName(), deployName), log: j.log}
	if language == runtimes.Go {
		p.fileName = runtimes.GoBinary
	}
	if program {
		if err := addMain(w.source()); err != nil {
			return nil, err
		}
	} else if j.env.Spec.KeepArchive {
		p.fileName = ""
	}

	t := task.Task{Tenant: j.tenant, Toolchain: j.toolchain, Env: j.env, Dir: w.dir, Memory: buildMemory, Log: j.log}
	var gateway *mirror.Gateway
	if url := b.Mirrors.of(language); url != "" {
		var err error
		if gateway, err = mirror.New(url); err != nil {
			return nil, err
		}
		defer gateway.Close()
		t.Mirror = gateway
	}
	t.Prepare = func(place task.Place) (task.Command, error) { return j.prepare(w, place, language, gateway) }
	pack := func(result *tar.Reader) error { return p.pack(result, datadir.GuardWriter(b.Scratch, spool)) }
	if err := task.Run(ctx, b.Runner, t, pack); err != nil {
		return nil, err
	}
	size, err := spool.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil, err
	}
	result := io.NewSectionReader(spool, 0, size)
	if p.fileName == "" {
		return result, nil
	}
	return result, checkResult(result, program)
}

// checkResult fails the build for a result that an instance would refuse, so that the old code keeps serving.
func checkResult(result *io.SectionReader, program bool) error {
	limits := unzip.Limits{Packed: unzip.MaxPacked, Unpacked: unzip.MaxUnpacked, Files: unzip.MaxFiles}
	files, err := unzip.Inspect(result, limits)
	if err != nil {
		return fmt.Errorf("the build's result cannot be used: %w", err)
	}
	if program && !slices.Contains(files, runtimes.GoBinary) {
		return fmt.Errorf(
			"the build left no program; have its command end with `%s`, or with `go build -o $DEPLOY_PKG .`",
			stockCommand)
	}
	return nil
}
