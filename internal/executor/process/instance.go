package process

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/tenon-faas/tenon/internal/archive"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/output"
	"github.com/tenon-faas/tenon/internal/runtimes"
	"github.com/tenon-faas/tenon/internal/sandbox"
)

// exitPatience is how long a runtime that has hung up may take to exit.
const exitPatience = time.Second

type instance struct {
	language runtimes.Language
	memory   int64
	codeDir  string
	socket   string
	box      *sandbox.Box
	control  *runtimes.Control
	tail     *output.Tail
	lines    *output.Lines

	stopped atomic.Bool
	done    chan struct{}
	ending  *executor.Error
}

// Write takes the sandbox's output.
func (i *instance) Write(p []byte) (int, error) {
	_, _ = i.tail.Write(p)
	return i.lines.Write(p)
}

func (i *instance) exec(ctx context.Context, argv, env []string) error {
	if err := i.box.Exec(argv, env); err != nil {
		return err
	}
	return i.control.Started(ctx)
}

func (i *instance) Load(ctx context.Context, p executor.Payload) error {
	i.lines.With("function", p.Function.Name)
	unpacked := filepath.Join(i.codeDir, p.Code.Dir)
	top := archive.Top(unpacked, p.Entrypoint)
	if _, err := runtimes.GoProgram(filepath.Join(unpacked, top)); err != nil && i.language == runtimes.Go {
		return err
	}
	path, err := i.box.Attach(filepath.Join(p.Code.Dir, top), p.Files)
	switch {
	case err != nil:
	case i.language == runtimes.Go:
		env := append([]string{fmt.Sprintf("GOMEMLIMIT=%d", i.memory*7/8)}, runtimes.Environ(p.Env)...)
		err = i.exec(ctx, []string{filepath.Join(path, runtimes.GoBinary)}, env)
	case p.Code.Single:
		path = filepath.Join(path, i.language.FileName())
	}
	if err == nil {
		err = i.control.Load(ctx, runtimes.Load{Path: path, Entrypoint: p.Entrypoint, Env: p.Env})
	}
	if err != nil {
		return i.failure(ctx, err)
	}
	return i.control.Close()
}

// failure stops an instance that did not start or load, and returns the best account of why.
func (i *instance) failure(ctx context.Context, err error) error {
	defer i.Stop()
	if own, ok := errors.AsType[*runtimes.CodeError](err); ok {
		return &executor.Error{Reason: "LoadFailed", Detail: own.Message}
	}
	select {
	case <-i.done:
		if i.ending != nil {
			return &executor.Error{Reason: "LoadFailed", Public: i.ending.Public + " while loading", Detail: i.ending.Detail}
		}
	case <-ctx.Done():
	case <-time.After(exitPatience):
	}
	return err
}

// follow cleans up once the sandbox is gone.
func (i *instance) follow(stopNetwork func()) {
	<-i.box.Done()
	if !i.stopped.Load() {
		exit, printed := i.box.Exit(), i.tail.String()
		exit.OutOfMemory = exit.OutOfMemory || i.language.RanOutOfMemory(printed)
		i.ending = &executor.Error{Reason: "InstanceEnded", Public: "the function " + exit.String(), Detail: printed}
	}
	i.lines.Flush()
	stopNetwork()
	_ = i.control.Close()
	_ = os.Remove(i.socket)
	close(i.done)
}

func (i *instance) Dial() (net.Conn, error) {
	return net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: i.socket})
}

func (i *instance) Stop() {
	i.stopped.Store(true)
	i.box.Kill()
	<-i.done
}

func (i *instance) Done() <-chan struct{} { return i.done }

func (i *instance) Ending() *executor.Error { return i.ending }
