package host

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
)

const (
	// maxRequest bounds the body of every request but a load.
	maxRequest = 1 << 20
	// reportTimeout is how long the controller may take to read a report.
	reportTimeout = 10 * time.Second
)

var errOtherPod = errors.New("the request is for another pod")

// badRequest marks a request that the worker cannot make sense of.
type badRequest struct{ error }

func (b badRequest) Unwrap() error { return b.error }

// controlHandler answers the controller's requests.
func (h *Host) controlHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc(wire.Follow, h.follow)
	mux.Handle(wire.Records, h.records)
	for pattern, handle := range map[string]operation{
		wire.ListTenants:   h.listTenants,
		wire.PutTenant:     withBody(h.putTenant),
		wire.DrainWorker:   h.drainWorker,
		wire.StartInstance: withBody(h.startInstance),
		wire.LoadInstance:  h.loadInstance,
		wire.PutPolicy:     withBody(h.putPolicy),
		wire.CloseInstance: withBody(h.closeInstance),
		wire.DrainInstance: h.drainInstance,
		wire.StopInstance:  withBody(h.stopInstance),
	} {
		mux.Handle(pattern, handle)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get(wire.PodHeader) != h.opts.Pod {
			writeFailure(w, errOtherPod)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

// operation handles a request that has one answer. A nil answer has no body.
type operation func(*http.Request) (answer any, err error)

func (o operation) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answer, err := o(r)
	switch {
	case err != nil:
		writeFailure(w, err)
	case answer != nil:
		_ = json.NewEncoder(w).Encode(answer)
	}
}

// withBody returns the operation that decodes a request's body for handle.
func withBody[Body any](handle func(*http.Request, Body) (any, error)) operation {
	return func(r *http.Request) (any, error) {
		var body Body
		if err := json.NewDecoder(io.LimitReader(r.Body, maxRequest)).Decode(&body); err != nil {
			return nil, badRequest{fmt.Errorf("read the request: %w", err)}
		}
		return handle(r, body)
	}
}

func isFunctionsFault(err error) bool { return errors.As(err, new(*lease.Error)) }

func writeFailure(w http.ResponseWriter, err error) {
	failure := wire.Failure{
		Message: err.Error(), NoRoom: errors.Is(err, errNoRoom), NeedsCode: errors.Is(err, errNeedsCode),
		Interrupted: errors.Is(err, executor.ErrInterrupted),
	}
	failure.Why, _ = errors.AsType[*lease.Error](err)
	status := http.StatusInternalServerError
	switch {
	case errors.Is(err, errOtherPod):
		status = http.StatusMisdirectedRequest
	case failure.NoRoom || failure.Interrupted:
		status = http.StatusServiceUnavailable
	case failure.NeedsCode || errors.Is(err, errDuplicate):
		status = http.StatusConflict
	case failure.Why != nil:
		status = http.StatusUnprocessableEntity
	case errors.As(err, new(badRequest)):
		status = http.StatusBadRequest
	}
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(failure)
}

// follow answers [wire.Follow].
func (h *Host) follow(w http.ResponseWriter, r *http.Request) {
	f, instances := h.instances.follow()
	defer h.instances.unfollow(f)
	err := send(w, wire.Hello{Key: h.key, Language: h.opts.Language, Status: h.status(), Instances: instances})
	heartbeat := time.NewTicker(wire.Heartbeat)
	defer heartbeat.Stop()
	for err == nil && r.Context().Err() == nil {
		select {
		case <-f.replaced:
			return
		case <-f.wake:
		case <-heartbeat.C:
		case <-r.Context().Done(): // a worker that exits still sends its last changes
		}
		changed := h.instances.takeChanges(f)
		err = send(w, wire.Report{Status: h.status(), Changed: changed})
	}
}

// send writes one line of a stream.
func send(w http.ResponseWriter, line any) error {
	stream := http.NewResponseController(w)
	_ = stream.SetWriteDeadline(time.Now().Add(reportTimeout))
	if err := json.NewEncoder(w).Encode(line); err != nil {
		return err
	}
	return stream.Flush()
}

func (h *Host) listTenants(*http.Request) (any, error) {
	return h.network.list(), nil
}

func (h *Host) putTenant(r *http.Request, t wire.Tenant) (any, error) {
	if string(t.UID) != r.PathValue("uid") {
		return nil, badRequest{errors.New("the path and the body name different tenants")}
	}
	return nil, h.network.put(t)
}

func (h *Host) drainWorker(*http.Request) (any, error) {
	h.instances.drain()
	return nil, nil
}

func (h *Host) startInstance(r *http.Request, request wire.Start) (any, error) {
	return nil, h.start(r.Context(), r.PathValue("id"), request)
}

func (h *Host) loadInstance(r *http.Request) (any, error) {
	i := h.instances.find(r.PathValue("id"))
	if i == nil {
		return nil, errNoLoad
	}
	ctx, cancel := i.whileWanted(r.Context())
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = r.Body.Close() })() // which ends a read that waits for the controller
	return nil, h.load(ctx, i, r.Body)
}

func (h *Host) putPolicy(r *http.Request, policy wire.Policy) (any, error) {
	i := h.instances.find(r.PathValue("id"))
	if i == nil || i.currentPhase() == starting {
		return nil, fmt.Errorf("%w: the worker runs no such instance", executor.ErrInterrupted)
	}
	h.setPolicy(i, policy)
	return nil, nil
}

func (h *Host) closeInstance(r *http.Request, request wire.Close) (any, error) {
	id := r.PathValue("id")
	if i := h.instances.find(id); i != nil {
		i.admission.CloseIfIdle(request.Idle)
	}
	return h.instances.stateOf(id), nil
}

func (h *Host) drainInstance(r *http.Request) (any, error) {
	id := r.PathValue("id")
	if i := h.instances.find(id); i != nil {
		if err := i.drain(r.Context()); err != nil {
			return nil, err
		}
	}
	return h.instances.stateOf(id), nil
}

// stopInstance goes on with the stop if the controller hangs up.
func (h *Host) stopInstance(r *http.Request, request wire.Stop) (any, error) {
	id := r.PathValue("id")
	if i := h.instances.find(id); i != nil {
		if request.Graceful {
			i.stopGracefully()
		} else {
			i.kill(nil)
		}
		if err := lifecycle.Await(r.Context(), i.gone); err != nil {
			return nil, err
		}
	}
	h.instances.forget(id)
	return nil, nil
}
