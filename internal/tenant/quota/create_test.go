package quota

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
)

func forbidden(text string) error {
	return apierrors.NewForbidden(Functions().GroupResource(), "f", errors.New(text))
}

// refuser has some functions, and refuses a number of creates.
type refuser struct {
	client.Client
	have, times int
	err         error
}

func (r *refuser) Create(context.Context, client.Object, ...client.CreateOption) error {
	r.times--
	if r.times < 0 {
		return nil
	}
	return r.err
}

func (r *refuser) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	list.(*metav1.PartialObjectMetadataList).Items = make([]metav1.PartialObjectMetadata, r.have)
	return nil
}

func (*refuser) GroupVersionKindFor(runtime.Object) (schema.GroupVersionKind, error) {
	return fissionv1.GroupVersion.WithKind("Function"), nil
}

func TestCreateOutwaitsOnlyWhatPasses(t *testing.T) {
	full := Exceeded{Quota: "theirs", Resource: Functions().Resource(), Used: 2, Limit: 2}
	denied := forbidden("no rights")
	uncounted := forbidden("status unknown for quota: theirs, resources: count/functions.fission.io")
	conflict := apierrors.NewConflict(corev1.Resource("resourcequotas"), "theirs", errors.New("modified"))
	unavailable := func(err error) bool { return apierror.HasStatus(err, http.StatusServiceUnavailable) }
	is := func(want error) func(error) bool { return func(err error) bool { return errors.Is(err, want) } }
	for name, tt := range map[string]struct {
		refuser
		want func(error) bool
	}{
		"not counted yet":    {refuser{times: 5, err: uncounted}, is(nil)},
		"writers of a count": {refuser{times: 5, err: conflict}, is(nil)},
		"a stale count":      {refuser{have: 1, times: 5, err: forbidden(full.Error())}, is(nil)},
		"one that stays so":  {refuser{have: 1, times: 1000, err: forbidden(full.Error())}, unavailable},
		"a true count":       {refuser{have: 2, times: 1, err: forbidden(full.Error())}, is(full)},
		"another refusal":    {refuser{times: 1, err: denied}, is(denied)},
	} {
		synctest.Test(t, func(t *testing.T) {
			if err := Create(t.Context(), &tt.refuser, &fissionv1.Function{}); !tt.want(err) {
				t.Errorf("%s: got %v", name, err)
			}
		})
	}
}

const twoResources = "exceeded quota: a.b, requested: count/secrets=1,secrets=1, " +
	"used: count/secrets=1k,secrets=1k, limited: count/secrets=999,secrets=5"

func TestARefusalNamesQuotaLimitAndUse(t *testing.T) {
	e, _ := AsExceeded(forbidden(twoResources))
	const want = "the quota of count/secrets in the ResourceQuota a.b is used up: 1000 of 999; delete some, or ask the operator for more"
	if got := e.APIError().Error(); got != want {
		t.Errorf("got %q", got)
	}
}

func FuzzAsExceeded(f *testing.F) {
	f.Add(twoResources)
	f.Fuzz(func(t *testing.T, text string) {
		if e, ok := AsExceeded(forbidden(text)); ok && (e.Quota == "" || e.Resource == "") {
			t.Errorf("got %+v", e)
		}
	})
}
