// Package process runs each instance as a sandboxed process on this machine.
package process

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"

	"github.com/tenon-faas/tenon/internal/egress"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/output"
	"github.com/tenon-faas/tenon/internal/runtimes"
	"github.com/tenon-faas/tenon/internal/sandbox"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	// MaxProcesses is how many processes and threads one instance may have.
	MaxProcesses = 512
	// tailSize is how much output is kept to explain a crash.
	tailSize = 2048
)

// Backend starts sandboxes with the built-in runtimes in them.
type Backend struct {
	Runner *sandbox.Runner
	Host   *runtimes.Host
	// CodeDir is the directory of the code cache.
	CodeDir string
	// SocketDir is a private directory with a short path.
	SocketDir string
	// Disk is how many bytes an instance may keep in /tmp.
	Disk int64
	// Router returns what answers a tenant's instances at router.fission.
	Router func(tenant.Tenant) http.Handler
	// Dialer returns a tenant's way to everything else.
	Dialer func(tenant.Tenant) egress.Dial
	Log    *slog.Logger

	started atomic.Int64
}

// FileName implements [executor.Backend].
func (*Backend) FileName(image string) (string, error) {
	language, err := runtimes.ForImage(image)
	return language.FileName(), err
}

// Start implements [executor.Backend]. A Go function is its own runtime, so its
// generic instance is an empty sandbox.
func (b *Backend) Start(ctx context.Context, t tenant.Tenant, template executor.Template) (executor.Instance, error) {
	language, err := runtimes.ForImage(template.Image)
	if err != nil {
		return nil, err
	}
	var command runtimes.Command
	if language != runtimes.Go {
		if command, err = b.Host.Interpreter(language); err != nil {
			return nil, &executor.Error{Reason: "InterpreterNotFound", Detail: err.Error()}
		}
	}
	id := strconv.FormatInt(b.started.Add(1), 10)
	i := &instance{
		language: language, memory: template.Memory, codeDir: b.CodeDir, socket: filepath.Join(b.SocketDir, id),
		tail: output.NewTail(tailSize), lines: output.NewLines(b.Log.With("namespace", t.Name, "instance", id)),
		done: make(chan struct{}),
	}
	if err := b.openSandbox(i, command); err != nil {
		return nil, errors.Join(err, os.RemoveAll(i.socket))
	}
	go i.follow(serveNetwork(i.box.Network, b.Router(t), b.Dialer(t)))
	if language != runtimes.Go {
		if err := i.exec(ctx, command.Argv(i.box.RuntimeDir), command.Env); err != nil {
			return nil, i.failure(ctx, fmt.Errorf("start the runtime: %w", err))
		}
	}
	return i, nil
}

// openSandbox keeps no copy of the runtime's listener, so that a dial fails as
// soon as the runtime is gone.
func (b *Backend) openSandbox(i *instance, command runtimes.Command) error {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: i.socket})
	if err != nil {
		return err
	}
	listener.SetUnlinkOnClose(false)
	defer listener.Close()
	calls, err := listener.File()
	if err != nil {
		return err
	}
	defer calls.Close()
	control, theirs, err := sandbox.SocketPair()
	if err != nil {
		return err
	}
	defer theirs.Close()

	i.control = runtimes.NewControl(control)
	i.box, err = b.Runner.Start(sandbox.Spec{
		ReadOnly: command.Paths, Runtime: command.Dir, Shelf: b.CodeDir, Network: true, Files: []*os.File{calls, theirs}, Output: i,
		Limits: sandbox.Limits{Memory: i.memory, Disk: b.Disk, Processes: MaxProcesses},
	})
	if err != nil {
		return errors.Join(err, control.Close())
	}
	return nil
}
