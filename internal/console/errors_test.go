package console

import (
	"context"
	"errors"
	"fmt"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/build/lint"
	"github.com/tenon-faas/tenon/internal/record/logs"
	"github.com/tenon-faas/tenon/test/deploytest"
)

// failingAPI fails every read of one object.
type failingAPI struct {
	client.Client
	err error
}

func (f failingAPI) Get(context.Context, client.ObjectKey, client.Object, ...client.GetOption) error {
	return f.err
}

func TestEachFailureHasAStatusAndHidesItsCause(t *testing.T) {
	u := newFixture(t).newTenant()
	cause := errors.New("the private cause")
	functions := schema.GroupResource{Resource: "functions"}
	for _, tt := range []struct {
		err     error
		status  int
		message string
	}{
		{cause, 503, "the Kubernetes API does not answer"},
		{apierrors.NewForbidden(functions, "f", cause), 503, "tenon doctor"},
		{apierrors.NewConflict(functions, "f", cause), 409, "try again"},
		{apierrors.NewBadRequest("the field is wrong"), 400, "the field is wrong"},
		{apierrors.NewRequestEntityTooLargeError(cause.Error()), 413, "too large to store"},
		{fmt.Errorf("%w: %w", logs.ErrUnavailable, cause), 503, "storage does not answer"},
		{logs.ErrBadCursor, 400, "cursor"},
		{lint.ErrBusy, 429, lint.ErrBusy.Error()},
		{fmt.Errorf("%w: %w", cause, apierror.Forbidden("as it is")), 403, "as it is"},
	} {
		u.Functions.Client = failingAPI{u.kube, tt.err}
		u.get("/functions/f").refused(tt.status, tt.message).omits(cause.Error())
	}
}

func TestCodeStaysWhileARouterMayHaveItPublic(t *testing.T) {
	u := newFixture(t).newTenant("f")
	u.Functions.Observers = deploytest.Observers{Silent: true}
	u.send("PATCH", "/functions/f", object{"public": true}).want(200, `"live":false`)
	u.send("PUT", "/functions/f/code", object{"code": "private", "public": false}).refused(503, "has not confirmed")
	u.get("/functions/f").want(200, `"code":"v1"`, `"public":false`)
}
