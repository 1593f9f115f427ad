// Its routes are on no listener of their own: the console reaches them by a call, or over mutual TLS.
package admin

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

// PageSize is how many tenants a Listing has.
const PageSize = 50

// Namespaces is the cache of Namespaces.
type Namespaces interface {
	Get(namespace, name string) *corev1.Namespace
}

// Instances counts each tenant's.
type Instances interface {
	Use(namespace string) quota.Use
}

// Desk shows tenants and changes them.
type Desk struct {
	Steering
	Namespaces Namespaces
	Instances  Instances
	Metrics    prometheus.Gatherer
}

// Tenant is one, with what the operator knows it by.
type Tenant struct {
	tenant.Status
	UID       types.UID
	Owner     string
	Instances int64
	// Capped says which monthly cap it has reached.
	Capped string
	// Held is set while it has the label that suspends it, whatever its phase.
	Held bool
	// Plans are those that it could be on. A Listing leaves them out.
	Plans []string `json:",omitempty"`
}

// Listing is one page of the tenants that match a search. Its other fields are about all tenants.
type Listing struct {
	Tenants               []Tenant
	Matching, Page, Pages int
	Total                 int
	ByPhase               map[tenant.Phase]int
	Plans                 []string
	Onboarding            []Bucket
}

// Bucket counts the tenants that took up to a time to become active, and longer than the bucket before.
type Bucket struct {
	Seconds float64
	Count   uint64
}

// Handler returns every route but that of [Creator].
func (d Desk) Handler() *http.ServeMux {
	routes := Routes{
		"GET /tenants": http.HandlerFunc(d.list), "GET /tenants/{name}": http.HandlerFunc(d.get), "DELETE /tenants/{name}": http.HandlerFunc(d.delete),
	}
	d.AddTo(routes)
	mux := http.NewServeMux()
	for pattern, handler := range routes {
		mux.Handle(pattern, handler)
	}
	return mux
}

func answer(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value)
}

func (d Desk) owner(name string) string {
	if ns := d.Namespaces.Get("", name); ns != nil {
		return ns.Annotations[account.NameAnnotation]
	}
	return ""
}

func (d Desk) describe(status tenant.Status) Tenant {
	t := Tenant{Status: status, Owner: d.owner(status.Name), Instances: d.Instances.Use(status.Name).Pods}
	if ns := d.Namespaces.Get("", status.Name); ns != nil {
		now := tenant.Of(ns)
		t.UID, t.Capped, t.Held = now.UID, now.Capped, now.Suspended
	}
	return t
}

func (d Desk) get(w http.ResponseWriter, r *http.Request) {
	status, ok := d.Tenants.Get(r.PathValue("name"))
	if !ok {
		apierror.New(http.StatusNotFound, "there is no tenant %.80q; it may have been deleted", r.PathValue("name")).Write(w)
		return
	}
	t := d.describe(status)
	t.Plans = d.Plans.Names()
	answer(w, t)
}

func (d Desk) list(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	search, phase := strings.ToLower(strings.TrimSpace(query.Get("q"))), tenant.Phase(query.Get("phase"))
	out := Listing{ByPhase: map[tenant.Phase]int{}, Plans: d.Plans.Names(), Onboarding: d.onboarding()}
	var matching []tenant.Status
	for _, t := range d.Tenants.List() {
		out.Total++
		out.ByPhase[t.Phase]++
		if (phase == "" || t.Phase == phase) &&
			(strings.Contains(t.Name, search) || strings.EqualFold(t.Plan, search) || strings.Contains(strings.ToLower(d.owner(t.Name)), search)) {
			matching = append(matching, t)
		}
	}
	page, _ := strconv.Atoi(query.Get("page"))
	out.Matching, out.Pages = len(matching), max(1, (len(matching)+PageSize-1)/PageSize)
	out.Page = min(max(page, 1), out.Pages)
	for _, t := range matching[(out.Page-1)*PageSize : min(out.Page*PageSize, len(matching))] {
		out.Tenants = append(out.Tenants, d.describe(t))
	}
	answer(w, out)
}

// onboarding reads the registry's histogram, which begins when the process takes the lead.
func (d Desk) onboarding() (buckets []Bucket) {
	families, _ := d.Metrics.Gather() // it returns what it has
	for _, family := range families {
		if family.GetName() != tenant.OnboardingMetric {
			continue
		}
		var below uint64
		for _, b := range family.GetMetric()[0].GetHistogram().GetBucket() {
			buckets, below = append(buckets, Bucket{b.GetUpperBound(), b.GetCumulativeCount() - below}), b.GetCumulativeCount()
		}
	}
	return buckets
}
