package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/datadir"
	"github.com/tenon-faas/tenon/internal/base/httpserve"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/executor/toolchain"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/instance/sandbox"
	"github.com/tenon-faas/tenon/internal/instance/task"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/egress"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

const (
	// taskDisk is the size of a task's /tmp. That is a tmpfs, so it counts as memory too.
	taskDisk = 1 << 30
	taskDir  = "/tmp/packages"
)

// taskScript copies the task's directory, runs the command in the copy, and writes the result to descriptor 3 as a tar.
// Its arguments are the task's directory, the copy, the command's directory within the copy, and the command.
const taskScript = `
set -e
[ "$1" = "$2" ] || cp -RP "$1" "$2"
dir=$2
cd "$dir/$3"
shift 3
export PATH="$dir/` + task.Tools + `:$PATH"
"$@" 3>&-
cd "$dir/` + task.Out + `"
exec tar -cf - . >&3
`

// Tasks runs each task in a sandbox of its own, with this machine's toolchains.
type Tasks struct {
	Runner *sandbox.Runner
	Finder *toolchain.Finder
	// Dialer returns the dialer for the outgoing connections of a tenant's tasks.
	Dialer func(tenant.Tenant) egress.Dial

	// clients are the sandboxes' connections to the mirror and the proxy.
	clients httpserve.Group
}

// Toolchain returns the built-in toolchain for the environment's runtime, whatever builder image the environment names.
func (*Tasks) Toolchain(env *fissionv1.Environment) (task.Toolchain, error) {
	language, err := runtimes.ForHost(env.Spec.Runtime.Image)
	return task.Toolchain{Kind: task.BuiltIn, Language: language}, err
}

// TaskUse implements [executor.TaskBackend].
func (*Tasks) TaskUse(t task.Task) (quota.Use, error) {
	sizes := executor.TaskSizes(t, quota.Use{})
	return useOf(sizes, sizes.LimitMemory), nil
}

// RunTask implements [task.Runner]. Only a build has a network.
func (s *Tasks) RunTask(ctx context.Context, t task.Task, result io.Writer) error {
	err := s.run(ctx, t, result)
	if errors.Is(err, sandbox.ErrLauncherGone) {
		return fmt.Errorf("%w: %w", task.ErrInterrupted, err)
	}
	return err
}

func (s *Tasks) run(ctx context.Context, t task.Task, result io.Writer) error {
	tools, err := s.Finder.Find(ctx, t.Toolchain.Language)
	if err != nil {
		return err
	}
	packed, sink, err := os.Pipe()
	if err != nil {
		return err
	}
	defer packed.Close()
	box, err := s.Runner.Start(sandbox.Spec{
		Tenant: string(t.Tenant.UID), ReadOnly: tools.Paths, CodeRoot: t.Dir, Network: t.Env != nil,
		Files: []*os.File{sink}, Output: t.Log,
		Limits: sandbox.Limits{
			Memory: executor.TaskSizes(t, quota.Use{}).LimitMemory, Disk: taskDisk, Processes: MaxProcesses,
		},
	})
	_ = sink.Close()
	if err != nil {
		return err
	}
	defer box.Kill()
	defer context.AfterFunc(ctx, box.Kill)()

	// The mirror answers where a function finds the router.
	place := task.Place{Dir: taskDir, Mirror: "http://127.0.0.1"}
	network := box.Network
	if !s.Runner.Isolated() {
		if network.Router, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			return err
		}
		place = task.Place{Dir: t.Dir, Mirror: "http://" + network.Router.Addr().String()}
	}
	if t.Mirror == nil {
		t.Mirror = http.NotFoundHandler()
	}
	defer serveNetwork(&s.clients, network, answerWith(&s.clients, t.Mirror), s.Dialer(t.Tenant))()

	command, err := t.Prepare(place)
	if err != nil {
		return err
	}
	if err := cmp.Or(tools.Install(filepath.Join(t.Dir, task.Tools)), datadir.MakeReadable(t.Dir)); err != nil {
		return err
	}
	attached, err := box.Attach(".", "", nil)
	if err != nil {
		return err
	}
	argv := []string{"/bin/sh", "-c", taskScript, "tenon", attached.Code, place.Dir, command.Dir}
	argv = append(argv, command.Argv...)
	variables, _ := builderVariables(t.Env)
	program := sandbox.Program{Argv: argv, Env: slices.Concat(tools.Env, variables, command.Env)}
	if err := box.Exec(program); err != nil {
		return err
	}
	if _, err := io.Copy(result, packed); err != nil {
		return err
	}
	<-box.Done()
	if box.Exit().Unknown {
		return sandbox.ErrLauncherGone
	}
	if !box.Exit().Success() {
		return fmt.Errorf("the command %s", box.Exit())
	}
	return nil
}
