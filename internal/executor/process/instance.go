package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/archive"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/executor/podmeta"
	"github.com/tenon-faas/tenon/internal/logs"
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
	printed  printed
	logs     *logs.Store
	source   logs.Source
	// logged is closed when the log has its last line. Unless Load takes that over, it is when life ends.
	logged         chan struct{}
	takeOverLogged func() bool
	pods           Pods
	pod            types.NamespacedName

	stopped atomic.Bool
	// life ends when the sandbox is gone; ending is set before.
	life   context.Context
	end    context.CancelFunc
	ending *executor.Error
}

func (i *instance) exec(ctx context.Context, argv, env []string) error {
	if err := i.box.Exec(argv, env); err != nil {
		return err
	}
	return i.control.Started(ctx)
}

func (i *instance) Load(ctx context.Context, p executor.Payload) error {
	i.printed.lines.With("function", p.Function.Name)
	i.source.Function = p.Function.UID
	i.pods.Update(i.pod, func(pod *corev1.Pod) {
		maps.Copy(pod.Labels, podmeta.FunctionLabels(p.Function))
		pod.Labels[podmeta.RevisionLabel] = p.Revision
	})
	takenOver := i.takeOverLogged()
	kept := i.logs.Open(i.source)
	i.printed.kept.Store(kept)
	err := i.load(ctx, p)
	if err != nil {
		i.logs.Note(i.source, executor.Summary(cmp.Or(ctx.Err(), err)))
	}
	context.AfterFunc(i.life, func() {
		if kept.Close(); err == nil && i.ending != nil {
			i.logs.Note(i.source, executor.Summary(i.ending))
		}
		if takenOver {
			close(i.logged)
		}
	})
	return err
}

func (i *instance) load(ctx context.Context, p executor.Payload) error {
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
	case <-i.life.Done():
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
		exit, printed := i.box.Exit(), i.printed.tail.String()
		exit.OutOfMemory = exit.OutOfMemory || i.language.RanOutOfMemory(printed)
		i.ending = &executor.Error{Reason: "InstanceEnded", Public: "the function " + exit.String(), Detail: printed, Own: true}
	}
	i.printed.flush()
	stopNetwork()
	_ = i.control.Close()
	_ = os.Remove(i.socket)
	i.pods.Delete(i.pod, i.showEnded)
	i.end()
}

func (i *instance) Dial() (net.Conn, error) {
	return net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: i.socket})
}

func (i *instance) Stop() {
	i.stopped.Store(true)
	i.box.Kill()
	<-i.life.Done()
}

func (i *instance) Done() <-chan struct{} { return i.life.Done() }

func (i *instance) Ending() *executor.Error { return i.ending }
