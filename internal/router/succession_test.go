package router

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/upstream"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

var errSent = errors.New("the call was sent")

// leaseOf is the only instance there is, and belongs to one tenant.
type leaseOf struct {
	lease.Lease
	tenant types.UID
}

func (l leaseOf) Acquire(context.Context, string, string) (lease.Lease, error) { return l, nil }
func (l leaseOf) Tenant() types.UID                                            { return l.tenant }
func (leaseOf) Function() *fissionv1.Function                                  { return &fissionv1.Function{} }
func (leaseOf) ColdStart() time.Duration                                       { return 0 }

func (leaseOf) Send(*upstream.Request, time.Time) (*http.Response, *upstream.Exchange, error) {
	return nil, nil, errSent
}

// The watch of Namespaces can be behind that of Functions, by a whole life of a namespace.
func TestACallGoesOnlyToTheTenantThatAdmittedIt(t *testing.T) {
	for owner, want := range map[types.UID]error{"admitting": errSent, "": errSent, "next": lease.ErrTenant} {
		c := &call{
			router: &Router{opts: Options{Instances: leaseOf{tenant: owner}}}, in: httptest.NewRequest(http.MethodGet, "/", nil),
			limits: newLimits(tenant.Tenant{UID: "admitting"}, "", plan.Calls{}),
		}
		if _, err := c.send(); !errors.Is(err, want) { //nolint:bodyclose // there is no answer
			t.Errorf("with an instance of %q: got %v, want %v", owner, err, want)
		}
	}
}
