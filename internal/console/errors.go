package console

import (
	"context"
	"errors"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/datadir"
	"github.com/tenon-faas/tenon/internal/build/lint"
	"github.com/tenon-faas/tenon/internal/record/logs"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

// statusCallerGone is the status that is counted, as in nginx, when the caller hangs up before the answer.
const statusCallerGone = 499

// refusalFor returns what a tenant is told about an error. An error that it does not recognise is taken to be an
// outage of the Kubernetes API.
func refusalFor(err error) *apierror.Error {
	e, ok := errors.AsType[*apierror.Error](err)
	if !ok {
		e, _ = errors.AsType[*apierror.Error](translate(err))
	}
	return e
}

// translate turns another package's error into an [apierror.Error].
func translate(err error) error {
	exceeded, overQuota := quota.AsExceeded(err)
	switch {
	case errors.Is(err, lint.ErrBadArchive), errors.Is(err, logs.ErrBadCursor):
		return apierror.Invalid("%v", err)
	case errors.Is(err, lint.ErrBusy), errors.Is(err, logs.ErrTooManyFollowers):
		return apierror.TooManyRequests(retryPause, "%v", err)
	case errors.Is(err, logs.ErrUnavailable):
		return apierror.Unavailable("storage", err)
	case overQuota:
		return exceeded.APIError()
	case quota.IsTransient(err):
		return quota.Lagging(err)
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		return apierror.Invalid("%.1000v", err)
	case apierrors.IsRequestEntityTooLargeError(err):
		return apierror.New(http.StatusRequestEntityTooLarge, "this would make an object too large to store; send less")
	case apierrors.IsConflict(err):
		return apierror.Conflict("other changes to it keep getting in the way; try again")
	case apierrors.IsNotFound(err):
		return apierror.New(http.StatusNotFound, "it has just been deleted; list what is left")
	case apierrors.IsForbidden(err):
		return &apierror.Error{Status: http.StatusServiceUnavailable, Cause: err, RetryAfter: retryPause,
			Message: "the Kubernetes API refuses the console; try again in a moment, " +
				"and if that lasts, have the operator run tenon doctor"}
	case apierrors.HasStatusCause(err, datadir.CauseDiskFull):
		return &apierror.Error{Status: http.StatusServiceUnavailable, Cause: err, RetryAfter: retryPause,
			Message: "the Kubernetes API takes no changes, since its disk is full; have the operator make room"}
	}
	return apierror.Unavailable("the Kubernetes API", err)
}

// fail answers a request with the refusal for err, and logs a cause that the operator should know.
func (s *Server) fail(r *request, err error) {
	if cause := cancelledFor(r.Request); cause != nil {
		err = cause
	}
	e := refusalFor(err)
	r.status = e.Status
	if errors.Is(r.ctx.Err(), context.Canceled) && errors.Is(err, context.Canceled) {
		r.status = statusCallerGone
	} else if e.Cause != nil && e.Status != http.StatusForbidden {
		s.Log.Warn("console request failed",
			"operation", r.op.id, "namespace", r.tenant.Name, "status", e.Status, "error", e.Cause)
	}
	r.recordOutcome(e.Message)
	r.refuse(e)
}
