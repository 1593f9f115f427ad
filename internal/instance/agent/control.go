package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime/debug"
	"time"

	"github.com/tenon-faas/tenon/internal/instance/agent/link"
)

const (
	// maxRequest holds 128 Secrets and ConfigMaps of 1 MiB, in base64.
	maxRequest = 192 << 20
	// freeMemoryDelay is how long after a load the agent returns unused memory to the system. The delay keeps the
	// garbage collection out of the way of the first call.
	freeMemoryDelay = time.Second
)

// refusal marks an error that is the fault of the function's code or package.
type refusal struct{ error }

// control answers one request of the controller.
func (a *Agent) control(ctx context.Context, conn net.Conn) {
	var request link.Request
	content, err := link.ReadLine(conn, maxRequest, &request)
	if err != nil {
		return
	}
	if request.Pod == a.opts.Pod && (request.Verb == link.Output || request.Verb == link.Tunnel) {
		a.stream(ctx, request.Verb, conn)
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if request.Code == nil {
		go func() { // nothing more is sent, so this ends when the controller hangs up
			_, _ = io.Copy(io.Discard, content)
			cancel()
		}()
	}
	result, err := a.do(ctx, request, content)

	var reply link.Reply
	reply.Closed, reply.Unused = a.admission.State()
	a.withLock(func() {
		reply.Record = a.record
		reply.Lost = a.lost
		reply.Ending = a.exit
	})
	if err != nil {
		reply.Error = err.Error()
		reply.Refused = errors.As(err, new(refusal))
	}
	if result != nil {
		defer result.Close()
		reply.Size, _ = result.Seek(0, io.SeekEnd)
	}
	if json.NewEncoder(conn).Encode(reply) == nil && result != nil {
		_, _ = io.Copy(conn, io.NewSectionReader(result, 0, reply.Size))
	}
}

// do carries out a request that has no stream. Only a build returns a file, its result.
func (a *Agent) do(ctx context.Context, request link.Request, content io.Reader) (*os.File, error) {
	if request.Pod != a.opts.Pod {
		return nil, errors.New("the request is for another pod")
	}
	switch request.Verb {
	case link.State:
	case link.Enrol:
		a.enrol()
		if err := a.runtime.await(ctx); err != nil {
			return nil, err
		}
		a.withLock(func() { a.record = request.Record })
	case link.Load:
		return nil, a.load(ctx, request, content)
	case link.Build:
		return a.build(ctx, request, content)
	case link.Follow:
		return nil, wait(ctx, a.admission.Closed())
	case link.Close:
		a.admission.CloseIfIdle(request.Idle)
	case link.Drain:
		a.admission.Close()
		return nil, wait(ctx, a.admission.Drained())
	case link.Abort:
		a.admission.Abort()
	default:
		return nil, fmt.Errorf("this agent does not know the verb %q", request.Verb)
	}
	return nil, nil
}

func wait(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// receiveCode writes the request's code to the disk, and returns its path. It clears the record first, so that a
// controller which finds the agent half loaded does not adopt it.
func (a *Agent) receiveCode(request link.Request, content io.Reader) (string, error) {
	if request.Code == nil || a.hasCode.Swap(true) {
		return "", errors.New("the instance takes code once")
	}
	a.withLock(func() { a.record = "" })
	return writeCode(a.opts.Root, request.Code, content, a.opts.Launched())
}

func (a *Agent) load(ctx context.Context, request link.Request, content io.Reader) error {
	path, err := a.receiveCode(request, content)
	if err == nil {
		err = a.runtime.load(ctx, path, request.Code)
	}
	if err != nil {
		return err
	}
	a.withLock(func() { a.record = request.Record })
	a.admission.Start()
	time.AfterFunc(freeMemoryDelay, debug.FreeOSMemory)
	return nil
}
