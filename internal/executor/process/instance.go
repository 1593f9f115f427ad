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
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/socket"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/executor/podmeta"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/instance/sandbox"
	"github.com/tenon-faas/tenon/internal/record/logs"
	"github.com/tenon-faas/tenon/internal/store/unzip"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// exitPatience is how long a runtime that has hung up may take to exit.
const exitPatience = time.Second

type instance struct {
	backend  *Backend
	language runtimes.Language
	// command starts the interpreter, which Go has none of.
	command runtimes.Command
	memory  int64
	socket  string
	box     *sandbox.Box
	control *runtimes.Control
	printed printed
	source  logs.Source
	// logged is closed when the log has its last line. Unless Load takes that over, it is when life ends.
	logged         chan struct{}
	takeOverLogged func() bool
	pod            types.NamespacedName

	// mu guards the two below. leave undoes belongTo, and over is set once it is too late for that.
	mu    sync.Mutex
	leave func()
	over  bool

	stopped atomic.Bool
	// life ends when the sandbox is gone; ending is set before.
	life   context.Context
	end    context.CancelFunc
	ending *lease.Error
}

// belongTo gives the sandbox a tenant's ways out and identity, and shows it among that tenant's Pods.
func (i *instance) belongTo(t tenant.Tenant, template executor.Template) error {
	b := i.backend
	pod, err := newPod(t.Name, template)
	if err != nil {
		return err
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.over {
		return errors.New("the sandbox has ended")
	}
	i.source, i.pod = logs.Source{Tenant: t.UID, Instance: pod.Name}, types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
	i.printed.lines.With("namespace", t.Name, "instance", pod.Name)
	uid := pod.UID
	b.shown.Store(uid, i)
	context.AfterFunc(i.life, func() { b.shown.Delete(uid) })
	b.Pods.Add(pod)
	stopNetwork := serveNetwork(&b.clients, i.box.Network, b.Router(t), b.Dialer(t))
	i.leave = func() {
		stopNetwork()
		b.Pods.Delete(i.pod, i.showEnded)
	}
	return nil
}

// Assign implements [executor.Standby].
func (i *instance) Assign(t tenant.Tenant, template executor.Template) error {
	if err := i.belongTo(t, template); err != nil {
		return err
	}
	nice, release := i.backend.priorities.take(t.UID)
	context.AfterFunc(i.life, release)
	i.box.LowerPriority(nice)
	i.backend.Pods.Update(i.pod, showRunning)
	return nil
}

// startInterpreter starts one that has none of a function's variables, and can wait in a pool.
func (i *instance) startInterpreter(ctx context.Context) error {
	return i.exec(ctx, i.command.Argv(i.box.RuntimeDir), i.command.Env)
}

// restartInterpreter starts one in the code's directory, with the function's variables.
func (i *instance) restartInterpreter(ctx context.Context, dir string, variables map[string]string) error {
	argv, env := i.command.Restart(i.box.RuntimeDir, variables)
	if err := i.box.ExecIn(dir, argv, env); err != nil {
		return err
	}
	return i.control.Started(ctx)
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
	i.backend.Pods.Update(i.pod, func(pod *corev1.Pod) {
		maps.Copy(pod.Labels, podmeta.FunctionLabels(p.Function))
		pod.Labels[podmeta.RevisionLabel] = p.Revision
	})
	takenOver := i.takeOverLogged()
	kept := i.backend.Logs.Open(i.source)
	i.printed.kept.Store(kept)
	err := i.load(ctx, p)
	if err != nil {
		i.backend.Logs.Note(i.source, executor.Summary(cmp.Or(ctx.Err(), err)))
	}
	context.AfterFunc(i.life, func() {
		if kept.Close(); err == nil && i.ending != nil {
			i.backend.Logs.Note(i.source, executor.Summary(i.ending))
		}
		if takenOver {
			close(i.logged)
		}
	})
	return err
}

func (i *instance) load(ctx context.Context, p executor.Payload) error {
	unpacked := filepath.Join(i.backend.CodeDir, p.Code.Dir)
	top := unzip.Top(unpacked, p.Entrypoint)
	if _, err := runtimes.GoProgram(filepath.Join(unpacked, top)); err != nil && i.language == runtimes.Go {
		return err
	}
	restart := i.language.NeedsRestart(p.Env)
	if restart {
		if err := i.box.Reset(); err != nil {
			return i.failure(ctx, err)
		}
	}
	path, err := i.box.Attach(filepath.Join(p.Code.Dir, top), p.Files)
	if err == nil && restart {
		err = i.restartInterpreter(ctx, path, p.Env)
	}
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
		return &lease.Error{Reason: "LoadFailed", Detail: own.Message}
	}
	select {
	case <-i.life.Done():
		if i.ending != nil {
			return &lease.Error{Reason: "LoadFailed", Public: i.ending.Public + " while loading", Detail: i.ending.Detail}
		}
	case <-ctx.Done():
	case <-time.After(exitPatience):
	}
	return err
}

// follow cleans up once the sandbox is gone.
func (i *instance) follow() {
	<-i.box.Done()
	if !i.stopped.Load() {
		exit, printed := i.box.Exit(), i.printed.tail.String()
		exit.OutOfMemory = exit.OutOfMemory || i.language.RanOutOfMemory(printed)
		i.ending = &lease.Error{Reason: "InstanceEnded", Public: "the function " + exit.String(), Detail: printed, Own: true}
	}
	i.printed.flush()
	_ = i.control.Close()
	_ = os.Remove(i.socket)
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.over = true; i.leave != nil {
		i.leave()
	} else {
		i.box.Network.Close()
	}
	i.end()
}

func (i *instance) Dial() (net.Conn, error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: i.socket})
	if err != nil {
		return nil, err
	}
	return socket.Direct(conn), nil
}

// Terminate asks the program to end, and does not wait.
func (i *instance) Terminate() {
	i.stopped.Store(true)
	i.box.Terminate()
}

func (i *instance) Stop() {
	i.stopped.Store(true)
	i.box.Kill()
	<-i.life.Done()
}

func (i *instance) Done() <-chan struct{} { return i.life.Done() }

func (i *instance) Ending() *lease.Error { return i.ending }
