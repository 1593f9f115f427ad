package console

import (
	"cmp"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tenon-faas/tenon/internal/console/deploy"
)

// operation is one method of one route. It both configures how the route is served, and documents it.
type operation struct {
	id, method, path, summary string
	needs                     need
	// changesNothing keeps an operation that is no GET out of the audit trail, and gives it the rate of reads.
	changesNothing bool
	// whileSuspended lets a suspended tenant use the operation.
	whileSuspended bool
	// isCall marks an operation that calls a function. The router holds it to the plan's limits for calls.
	isCall bool
	// builds marks an operation that takes code, and waits for its build.
	builds bool
	// memory is how many bytes the work can take. 0 means the default for a read or for a change.
	memory int64
	// readsJSON is set if the request has a JSON body, which is read whole.
	readsJSON bool
	// status is the status of success. 0 means 200.
	status int
	// params are the parameters other than those in the path.
	params []*huma.Param
}

func (op operation) successStatus() int { return cmp.Or(op.status, http.StatusOK) }

// timeout returns how long the work may take, once the body has been read.
func (op operation) timeout() time.Duration {
	switch {
	case op.builds:
		return deploy.MaxBuildWait + changeTimeout
	case op.audited():
		return changeTimeout
	}
	return workTimeout
}

// none is the body type of an operation that takes no body.
type none struct{}

// addJSON adds an operation that takes and returns JSON, and documents it by the handler's types.
func addJSON[In, Out any](s *Server, op operation, handle func(*request, *In) (Out, error)) {
	in := new(In)
	_, bodiless := any(in).(*none)
	bodies := map[string]any{jsonType: in}
	if bodiless {
		bodies = nil
	}
	addCustom(s, op, bodies, func(r *request) (out Out, err error) {
		in := new(In)
		if !bodiless {
			if err := r.decode(in); err != nil {
				return out, err
			}
		}
		r.startWorkTimeout()
		return handle(r, in)
	})
}

// addCustom is addJSON for a handler that reads the request's body itself. bodies holds, for each media type that the
// handler takes, a pointer to a value of the type that describes it.
func addCustom[Out any](s *Server, op operation, bodies map[string]any, handle func(*request) (Out, error)) {
	op.readsJSON = bodies[jsonType] != nil
	s.describe(op, bodies, map[string]any{jsonType: new(Out)})
	s.mount(op.method, op.path, s.serve(op, func(r *request) error {
		out, err := handle(r)
		if err != nil {
			return err
		}
		return r.answer(out)
	}))
}
