package admin

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// editTimeout is how long a request waits for its change to show in the tenant's status. It is longer than the grace
// period that a suspended tenant's running calls get.
const editTimeout = 20 * time.Second

// Editor suspends and resumes tenants and changes their plans, by setting labels on their namespaces.
type Editor struct {
	Client  client.Writer
	Tenants Tenants
	Plans   *tenant.Plans
	Record  AuditFunc
}

// AddTo adds the editor's routes. Each answers with the tenant's status, once that shows the change.
func (s Editor) AddTo(routes Routes) {
	routes["POST /tenants/{name}/suspend"] = http.HandlerFunc(s.suspend)
	routes["POST /tenants/{name}/resume"] = http.HandlerFunc(s.resume)
	routes["PUT /tenants/{name}/plan"] = http.HandlerFunc(s.setPlan)
}

func (s Editor) suspend(w http.ResponseWriter, r *http.Request) {
	applied := func(t tenant.Status) bool { return t.Phase != tenant.Active }
	s.setLabel(w, r, "suspend", tenant.SuspendedLabel, "true", applied)
}

func (s Editor) resume(w http.ResponseWriter, r *http.Request) {
	applied := func(t tenant.Status) bool { return t.Phase != tenant.Suspended }
	s.setLabel(w, r, "resume", tenant.SuspendedLabel, "", applied)
}

func (s Editor) setPlan(w http.ResponseWriter, r *http.Request) {
	var in struct{ Plan string }
	err := readJSON(r, &in)
	switch {
	case err != nil || in.Plan == "":
		apierror.New(http.StatusBadRequest, `send the plan's name as JSON: {"plan": "standard"}`).Write(w)
	case s.Plans.All()[in.Plan] == nil:
		apierror.New(http.StatusBadRequest, "there is no plan %q; use one of %v", in.Plan, s.Plans.Names()).Write(w)
	default:
		applied := func(t tenant.Status) bool { return t.Plan == in.Plan }
		s.setLabel(w, r, "changePlan", tenant.PlanLabel, in.Plan, applied)
	}
}

// setLabel sets a label on the namespace in the request's path, or removes the label if value is blank. It answers
// once applied is true of the tenant's status, or after editTimeout. action names the change in the audit trail.
func (s Editor) setLabel(
	w http.ResponseWriter, r *http.Request, action, label, value string, applied func(tenant.Status) bool,
) {
	name := r.PathValue("name")
	status, ok := s.Tenants.Get(name)
	if !ok || status.Phase == tenant.Removed {
		writeNoTenant(w, r)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), editTimeout)
	defer cancel()
	labels := map[string]any{label: nil}
	if value != "" {
		labels[label] = value
	}
	patch, _ := json.Marshal(map[string]any{"metadata": map[string]any{"labels": labels}}) // plain data
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if err := s.Client.Patch(ctx, ns, client.RawPatch(types.MergePatchType, patch)); err != nil {
		apierror.New(http.StatusServiceUnavailable,
			"the label %s could not be changed: %v; try again, or use kubectl label", label, err).Write(w)
		return
	}
	s.Record(r, ns, action, label+"="+value)
	_ = lifecycle.Until(ctx, func() bool {
		status, ok = s.Tenants.Get(name)
		return !ok || applied(status)
	})
	WriteJSON(w, status)
}
