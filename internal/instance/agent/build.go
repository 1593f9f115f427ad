package agent

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"

	"github.com/tenon-faas/tenon/internal/instance/agent/link"
)

var errNoTask = errors.New("this pod is not made for a build")

// build runs the request's command on its archive, and opens the result.
func (a *Agent) build(ctx context.Context, request link.Request, content io.Reader) (*os.File, error) {
	b, ok := a.runtime.(*builtin)
	if !ok {
		return nil, errNoTask
	}
	path, err := a.receiveCode(request, content)
	if err != nil {
		return nil, err
	}
	a.building.Store(true)
	if err := b.run(ctx, request.Command, path); err != nil {
		return nil, err
	}
	return os.OpenInRoot(a.opts.Root+link.CodeDir, link.BuildResult)
}

// stream answers the verbs Output and Tunnel, by joining the controller's connection to one of the task's.
func (a *Agent) stream(ctx context.Context, verb link.Verb, controller net.Conn) {
	task, err := a.taskConn(ctx, verb)
	if err != nil {
		_ = json.NewEncoder(controller).Encode(link.Reply{Error: err.Error()})
		return
	}
	defer task.Close()
	defer context.AfterFunc(ctx, func() { _ = task.Close() })()
	if json.NewEncoder(controller).Encode(link.Reply{}) != nil {
		return
	}
	go func() {
		_, _ = io.Copy(task, controller)
		_ = task.Close()
	}()
	_, _ = io.Copy(controller, task)
}

// taskConn returns the task's output for the verb Output, and its next connection to the mirror for Tunnel.
func (a *Agent) taskConn(ctx context.Context, verb link.Verb) (net.Conn, error) {
	b, ok := a.runtime.(*builtin)
	if !ok || !a.opts.Task {
		return nil, errNoTask
	}
	if verb == link.Output {
		if err := b.await(ctx); err != nil {
			return nil, err
		}
		return b.program, nil
	}
	defer context.AfterFunc(ctx, func() { _ = a.opts.Mirror.Close() })()
	return a.opts.Mirror.Accept()
}
