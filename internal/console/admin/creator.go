package admin

import (
	"context"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	// CreatedByLabel marks a namespace that the operator made in the web console.
	CreatedByLabel = "tenon.dev/created-by"
	// CreateRoute is the pattern of [Creator].
	CreateRoute = "POST /tenants"
	// createTimeout is how long a request waits for the registry to give a new tenant its first phase.
	createTimeout = 10 * time.Second
)

// Creator makes tenants for the operator. It runs in the console, the only role that may make namespaces.
type Creator struct {
	Client     client.Writer
	Namespaces Namespaces
	Plans      *tenant.Plans
	Record     AuditFunc
}

func (c Creator) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ns, refused := c.create(r)
	if refused != nil {
		refused.Write(w)
		return
	}
	c.Record(r, ns, "createTenant", ns.Labels[tenant.PlanLabel])
	ctx, cancel := context.WithTimeout(r.Context(), createTimeout)
	defer cancel()
	_ = lifecycle.Until(ctx, func() bool {
		seen := c.Namespaces.Get("", ns.Name)
		return seen != nil && tenant.PhaseOf(seen) != ""
	})
	WriteJSON(w, map[string]string{"name": ns.Name})
}

func (c Creator) create(r *http.Request) (*corev1.Namespace, *apierror.Error) {
	var in struct{ Name, Plan string }
	_ = readJSON(r, &in) // a field that is missing is refused below
	switch {
	case len(validation.IsDNS1123Label(in.Name)) > 0:
		return nil, apierror.New(http.StatusBadRequest,
			"a tenant's name has up to 63 lower-case letters, digits and hyphens, and no hyphen at either end")
	case strings.HasPrefix(in.Name, "kube-"), strings.HasPrefix(in.Name, "fission-"):
		return nil, apierror.New(http.StatusBadRequest,
			"names that start with kube- are Kubernetes', and with fission- are for those who sign up; choose another")
	case c.Plans.All()[in.Plan] == nil:
		return nil, apierror.New(http.StatusBadRequest, "there is no plan %.80q; use one of %v",
			in.Plan, c.Plans.Names())
	}
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: in.Name, Labels: map[string]string{
		tenant.Label:                         "true",
		tenant.PlanLabel:                     in.Plan,
		CreatedByLabel:                       "operator",
		"pod-security.kubernetes.io/enforce": "restricted",
	}}}
	err := c.Client.Create(r.Context(), ns)
	switch {
	case apierrors.IsAlreadyExists(err):
		return nil, apierror.New(http.StatusConflict,
			"the namespace %s exists; choose another name, or label it %s=true with kubectl", in.Name, tenant.Label)
	case err != nil:
		return nil, apierror.New(http.StatusServiceUnavailable,
			"the namespace could not be made: %v; try again, or run tenon doctor", err)
	}
	return ns, nil
}
