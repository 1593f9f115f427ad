package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	// loadTimeout is a little more than a cold start may take by default.
	loadTimeout = 2*time.Minute + 10*time.Second
	// maxReason is how many characters of a failure go into a message. The log has the rest.
	maxReason = 300
)

// load returns nil once a key has an instance that has loaded its code. The error is a 422 if the code or its settings
// are at fault, a 403 if the tenant's limits allow no instance, and otherwise a 503.
func (w *Writer) load(ctx context.Context, t tenant.Tenant, key versions.Key) error {
	loading, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	err := w.Loader.Load(loading, t.Name, key)
	failure, failed := errors.AsType[*lease.Error](err)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case failed:
		return unfit("the code does not load", reasonIn(failure), failure.File, failure.Line, failure.Error())
	case errors.Is(err, lease.ErrQuota):
		return &apierror.Error{
			Status: http.StatusForbidden, Cause: err,
			Message: "no instance could be started to load the code, so nothing has changed; " +
				"send it again when there are fewer calls, or skip the load with no_check: " + err.Error(),
		}
	case errors.Is(err, lease.ErrTenant):
		return &apierror.Error{Status: http.StatusForbidden, Cause: err, Message: err.Error()}
	}
	return &apierror.Error{
		Status: http.StatusServiceUnavailable, RetryAfter: time.Second, Cause: err,
		Message: "no instance could be started to load the code, so nothing has changed; " +
			"send it again, or skip the load with no_check",
	}
}

// check is load for a change of f. A tenant that is over a monthly cap has no calls that the change could break, so
// there it goes on, and f.Unchecked says why.
func (w *Writer) check(ctx context.Context, t tenant.Tenant, f *Function, key versions.Key, noCheck bool) error {
	if noCheck {
		return nil
	}
	err := w.load(ctx, t, key)
	if errors.Is(err, lease.ErrTenant) {
		f.Unchecked = "the code has not been loaded, since " + err.Error()
		return nil
	}
	f.Loaded = err == nil
	return err
}

// checkVersion is check for a version with no stage's variables. A good load clears its failure.
func (w *Writer) checkVersion(
	ctx context.Context, t tenant.Tenant, f *Function, v *fissionv1.FunctionVersion, noCheck bool,
) error {
	err := w.check(ctx, t, f, versions.Key{Function: f.Name, Version: v.Name}, noCheck)
	if f.Loaded {
		w.recordFailure(ctx, t, v, nil)
	}
	return err
}

// excuseOutage lets a change go on although no instance could be started for it. It returns any other error.
func (f *Function) excuseOutage(err error) error {
	switch {
	case errors.Is(err, lease.ErrQuota):
		f.Unchecked = "the code has not been loaded, since the tenant's quota has no room for another instance"
	case apierror.HasStatus(err, http.StatusServiceUnavailable):
		f.Unchecked = "the code has not been loaded, since no instance could be started in time"
	default:
		return err
	}
	return nil
}

// recordFailure notes in a version why it does not load, or with nil that it does, and updates v.
func (o *Objects) recordFailure(ctx context.Context, t tenant.Tenant, v *fissionv1.FunctionVersion, failure error) {
	noted := v.DeepCopy()
	delete(noted.Annotations, tenonv1.FailureAnnotation)
	if failure != nil {
		metav1.SetMetaDataAnnotation(&noted.ObjectMeta, tenonv1.FailureAnnotation, kube.Excerpt(failure.Error()))
	}
	if FailureOf(noted) == FailureOf(v) {
		return
	}
	o.bestEffort(ctx, t, "note whether a version loads", func(ctx context.Context) error {
		return o.Client.Patch(ctx, noted, client.MergeFrom(v))
	})
	*v = *noted
}

// FailureOf returns why a version did not build or load, or "". v may be nil.
func FailureOf(v *fissionv1.FunctionVersion) string {
	if v == nil {
		return ""
	}
	return v.Annotations[tenonv1.FailureAnnotation]
}

// Unbuilt reports whether a version has no code to run, because its build has failed. v may be nil.
func Unbuilt(v *fissionv1.FunctionVersion) bool {
	return v != nil && v.Spec.Code != nil && v.Spec.Code.Deployment == nil
}

// unfit returns the 422 for code that does not build or load. file may be blank, and line 0.
func unfit(what, reason, file string, line int, log string) *apierror.Error {
	place := file
	if line > 0 {
		place = fmt.Sprintf("%s:%d", file, line)
	}
	if file != "" && !strings.Contains(reason, place) {
		what += ": " + place
	}
	e := apierror.New(http.StatusUnprocessableEntity, "%s: %.*s", what, maxReason, reason)
	e.File, e.Line, e.Log = file, line, log
	return e
}

func isUnfit(err error) bool { return apierror.HasStatus(err, http.StatusUnprocessableEntity) }

// reasonIn returns the one line that says most about a failed load.
func reasonIn(failure *lease.Error) string {
	detail := strings.TrimSpace(failure.Detail)
	first, _, _ := strings.Cut(detail, "\n")
	if strings.HasPrefix(first, "Traceback") || strings.HasPrefix(first, `File "`) { // Python puts it last
		first = lastLine(detail)
	}
	if failure.Public != "" && first != "" {
		return failure.Public + ": " + first
	}
	return cmp.Or(failure.Public, first, failure.Reason)
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return strings.TrimSpace(text[strings.LastIndexByte(text, '\n')+1:])
}
