package admin

import (
	"context"
	"encoding/json"
	"io"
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

// steerPatience is how long a change is waited for. It is above the grace of a suspended tenant's calls.
const steerPatience = 20 * time.Second

// Steering suspends and resumes tenants and changes their plans, by the labels that the operator could set too.
type Steering struct {
	Client  client.Writer
	Tenants Tenants
	Plans   *tenant.Plans
	// Record is told of each change that was made.
	Record func(r *http.Request, ns *corev1.Namespace, action, detail string)
}

// AddTo adds the routes. Each answers with the tenant's status, once that shows the change.
func (s Steering) AddTo(routes Routes) {
	routes["POST /tenants/{name}/suspend"] = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.label(w, r, "suspend", tenant.SuspendedLabel, "true", func(t tenant.Status) bool { return t.Phase != tenant.Active })
	})
	routes["POST /tenants/{name}/resume"] = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.label(w, r, "resume", tenant.SuspendedLabel, "", func(t tenant.Status) bool { return t.Phase != tenant.Suspended })
	})
	routes["PUT /tenants/{name}/plan"] = http.HandlerFunc(s.plan)
}

func (s Steering) plan(w http.ResponseWriter, r *http.Request) {
	var in struct{ Plan string }
	if json.NewDecoder(io.LimitReader(r.Body, 4<<10)).Decode(&in) != nil || in.Plan == "" {
		apierror.New(http.StatusBadRequest, `send the plan's name as JSON: {"plan": "standard"}`).Write(w)
	} else if s.Plans.All()[in.Plan] == nil {
		apierror.New(http.StatusBadRequest, "there is no plan %q; use one of %v", in.Plan, s.Plans.Names()).Write(w)
	} else {
		s.label(w, r, "changePlan", tenant.PlanLabel, in.Plan, func(t tenant.Status) bool { return t.Plan == in.Plan })
	}
}

// label sets one, or with "" takes it off.
func (s Steering) label(w http.ResponseWriter, r *http.Request, action, label, value string, shown func(tenant.Status) bool) {
	name := r.PathValue("name")
	status, ok := s.Tenants.Get(name)
	if !ok || status.Phase == tenant.Removed {
		noTenant(w, r)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), steerPatience)
	defer cancel()
	labels := map[string]any{label: nil}
	if value != "" {
		labels[label] = value
	}
	patch, _ := json.Marshal(map[string]any{"metadata": map[string]any{"labels": labels}}) // plain data
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if err := s.Client.Patch(ctx, ns, client.RawPatch(types.MergePatchType, patch)); err != nil {
		apierror.New(http.StatusServiceUnavailable, "the label %s could not be changed: %v; try again, or use kubectl label", label, err).Write(w)
		return
	}
	s.Record(r, ns, action, label+"="+value)
	_ = lifecycle.Until(ctx, func() bool {
		status, ok = s.Tenants.Get(name)
		return !ok || shown(status)
	})
	write(w, status)
}
