package console

import (
	"errors"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/datadir"
	"github.com/tenon-faas/tenon/internal/build/lint"
	"github.com/tenon-faas/tenon/internal/record/logs"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

// statusCallerGone is counted, as nginx does, when nobody is left to answer.
const statusCallerGone = 499

// explain returns what a tenant is told of an error. One that is not known is the Kubernetes API's.
func explain(err error) *apierror.Error {
	exceeded, overQuota := quota.AsExceeded(err)
	switch _, known := errors.AsType[*apierror.Error](err); {
	case known:
	case errors.Is(err, lint.ErrBadArchive), errors.Is(err, logs.ErrBadCursor):
		err = apierror.Invalid("%v", err)
	case errors.Is(err, lint.ErrBusy), errors.Is(err, logs.ErrTooManyFollowers):
		err = apierror.Later(retryPause, "%v", err)
	case errors.Is(err, logs.ErrUnavailable):
		err = apierror.Unavailable("storage", err)
	case overQuota:
		err = exceeded.Refusal()
	case quota.Unsettled(err):
		err = quota.Lagging(err)
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		err = apierror.Invalid("%.1000v", err)
	case apierrors.IsRequestEntityTooLargeError(err):
		err = apierror.New(http.StatusRequestEntityTooLarge, "this would make an object too large to store; send less")
	case apierrors.IsConflict(err):
		err = apierror.Taken("other changes to it keep getting in the way; try again")
	case apierrors.IsNotFound(err):
		err = apierror.New(http.StatusNotFound, "it has just been deleted; list what is left")
	case apierrors.IsForbidden(err):
		return &apierror.Error{Status: http.StatusServiceUnavailable, Cause: err, RetryAfter: retryPause,
			Message: "the Kubernetes API refuses the console; try again in a moment, and if that lasts, have the operator run tenon doctor"}
	case apierrors.HasStatusCause(err, datadir.CauseNoRoom):
		return &apierror.Error{Status: http.StatusServiceUnavailable, Cause: err, RetryAfter: retryPause,
			Message: "the Kubernetes API takes no changes, since its disk is full; have the operator make room"}
	default:
		err = apierror.Unavailable("the Kubernetes API", err)
	}
	e, _ := errors.AsType[*apierror.Error](err)
	return e
}
