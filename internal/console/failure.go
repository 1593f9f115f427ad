package console

import (
	"errors"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenon-faas/tenon/internal/datadir"
	"github.com/tenon-faas/tenon/internal/lint"
	"github.com/tenon-faas/tenon/internal/logs"
	"github.com/tenon-faas/tenon/internal/quota"
	"github.com/tenon-faas/tenon/internal/refusal"
)

// statusCallerGone is counted, as nginx does, when nobody is left to answer.
const statusCallerGone = 499

// explain returns what a tenant is told of an error. One that is not known is the Kubernetes API's.
func explain(err error) *refusal.Error {
	exceeded, overQuota := quota.AsExceeded(err)
	switch _, known := errors.AsType[*refusal.Error](err); {
	case known:
	case errors.Is(err, lint.ErrBadArchive), errors.Is(err, logs.ErrBadCursor):
		err = refusal.Invalid("%v", err)
	case errors.Is(err, lint.ErrBusy), errors.Is(err, logs.ErrTooManyFollowers):
		err = refusal.Later(retryPause, "%v", err)
	case errors.Is(err, logs.ErrUnavailable):
		err = refusal.Unavailable("storage", err)
	case overQuota:
		err = exceeded.Refusal()
	case quota.Unsettled(err):
		err = quota.Lagging(err)
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		err = refusal.Invalid("%.1000v", err)
	case apierrors.IsRequestEntityTooLargeError(err):
		err = refusal.New(http.StatusRequestEntityTooLarge, "this would make an object too large to store; send less")
	case apierrors.IsConflict(err):
		err = refusal.Taken("other changes to it keep getting in the way; try again")
	case apierrors.IsNotFound(err):
		err = refusal.New(http.StatusNotFound, "it has just been deleted; list what is left")
	case apierrors.IsForbidden(err):
		return &refusal.Error{Status: http.StatusServiceUnavailable, Cause: err, RetryAfter: retryPause,
			Message: "the Kubernetes API refuses the console; try again in a moment, and if that lasts, have the operator run tenon doctor"}
	case apierrors.HasStatusCause(err, datadir.CauseNoRoom):
		return &refusal.Error{Status: http.StatusServiceUnavailable, Cause: err, RetryAfter: retryPause,
			Message: "the Kubernetes API takes no changes, since its disk is full; have the operator make room"}
	default:
		err = refusal.Unavailable("the Kubernetes API", err)
	}
	e, _ := errors.AsType[*refusal.Error](err)
	return e
}
