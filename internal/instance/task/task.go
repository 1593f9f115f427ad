// Package task describes one command that works on a tenant's files, such as a
// build. A sandbox or a pod runs it, and is used for nothing else.
package task

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// The subdirectories of a task's directory.
const (
	// Source holds the tenant's files.
	Source = "source"
	// Tools holds Tenon's scripts. With a built-in toolchain it comes first on the PATH.
	Tools = "tools"
	// Out is what the task hands back.
	Out = "out"
)

// maxTrailer bounds what may follow the end of a result.
const maxTrailer = 1 << 20

// ErrInterrupted marks a task that ended through no fault of its own, and is worth running again.
var ErrInterrupted = errors.New("it was interrupted")

// Kind says where a toolchain's programs come from.
type Kind int

// The kinds.
const (
	// BuiltIn uses the programs of a built-in runtime: this machine's, or the stock image's.
	BuiltIn Kind = iota
	// Image is an environment's own builder image.
	Image
	// None runs nothing, so it accepts only source that needs no build.
	None
)

// Toolchain is what a task runs in. Only an Image may be of no known language.
type Toolchain struct {
	Kind     Kind
	Language runtimes.Language
}

// Task is one command, with all that it gets.
type Task struct {
	Tenant    tenant.Tenant
	Toolchain Toolchain
	// Env is the environment that a build is for. Other tasks have none.
	Env *fissionv1.Environment
	// Dir comes from NewDir. The command gets a copy of it that it can write to.
	Dir string
	// Prepare returns the command, once its surroundings are known. It may still change the files in Dir.
	Prepare func(Place) (Command, error)
	// Memory is the limit in bytes. It is lowered if the quotas of Plan do not allow that much.
	Memory int64
	Plan   plan.Plan
	// EvictIdle stops an idle instance of the tenant, to free some of those quotas. It reports whether there was one.
	// The caller that counts the task against the quotas sets this field and the next.
	EvictIdle func() bool
	// CleanUp runs a clean-up in the background. The task counts against the quotas until that has returned.
	CleanUp func(func())
	// Mirror, if set, answers the command's requests to Place.Mirror.
	Mirror http.Handler
	// Log receives the command's output as it is printed.
	Log io.Writer
}

// Place has the path and the URL at which the command finds its surroundings.
type Place struct {
	// Dir is its copy of Task.Dir.
	Dir string
	// Mirror is a URL with no path.
	Mirror string
}

// Command is run in the directory Dir, which is relative to Place.Dir. Env is added to its toolchain's.
type Command struct {
	Argv, Env []string
	Dir       string
}

// Runner runs tasks.
type Runner interface {
	// RunTask writes the directory Out to result as a tar, if the command succeeds.
	RunTask(ctx context.Context, t Task, result io.Writer) error
}

// NewDir makes a task's directory in scratch. The caller removes it.
func NewDir(scratch string) (string, error) {
	dir, err := os.MkdirTemp(scratch, "task")
	if err != nil {
		return "", err
	}
	for _, name := range []string{Source, Tools, Out} {
		if err := os.Mkdir(filepath.Join(dir, name), 0o755); err != nil {
			return "", errors.Join(err, os.RemoveAll(dir))
		}
	}
	return dir, nil
}

// Run runs a task, and hands its result to read as that arrives. The result is the tenant's, and untrusted.
func Run(ctx context.Context, runner Runner, t Task, read func(*tar.Reader) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r, w := io.Pipe()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		w.CloseWithError(runner.RunTask(ctx, t, w))
	}()
	err := read(tar.NewReader(r))
	if err == nil {
		_, err = io.Copy(io.Discard, io.LimitReader(r, maxTrailer)) // the task may yet fail
	}
	cancel()
	_ = r.Close()
	<-ended
	return err
}
