package admin

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/record/usage"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

// PageSize is how many tenants a Listing has.
const PageSize = 50

// Instances counts each tenant's instances.
type Instances interface {
	Use(namespace string) quota.Use
}

// MonthlyUse gives what each tenant has used in the month of now. It must not block.
type MonthlyUse interface {
	Month(tenant types.UID, now time.Time) usage.Counts
}

// OperatorAPI is the API behind the operator's pages: it lists, shows, changes and deletes tenants. It runs beside the
// tenant registry, which on a cluster is in the leading controller.
type OperatorAPI struct {
	Editor
	Namespaces Namespaces
	Instances  Instances
	Usage      MonthlyUse
	Metrics    prometheus.Gatherer
	Workers    Workers
}

// Tenant is a tenant's status, with the details that the operator's pages show. It travels from controller to console
// as JSON, under its Go field names, and templates read those names too.
type Tenant struct {
	tenant.Status
	UID       types.UID
	Owner     string
	Instances int64
	// CPUSeconds is the CPU time that the tenant has used this month.
	CPUSeconds float64
	// Capped says which monthly cap the tenant has reached, if any.
	Capped string
	// Held is set while the namespace has the label that suspends it, whatever the tenant's phase.
	Held bool
	// Plans names all plans that the tenant could be moved to. A Listing leaves them out.
	Plans []string `json:",omitempty"`
}

// Listing is one page of the tenants that match a search. Total, ByPhase and Onboarding count all tenants.
type Listing struct {
	Tenants               []Tenant
	Matching, Page, Pages int
	Total                 int
	ByPhase               map[tenant.Phase]int
	Plans                 []string
	Onboarding            []Bucket
	Workers               []WorkerGroup
}

// Bucket counts the tenants that took at most Seconds to become active, and longer than those of the previous bucket.
type Bucket struct {
	Seconds float64
	Count   uint64
}

// Handler returns every route but that of [Creator].
func (d OperatorAPI) Handler() *http.ServeMux {
	routes := Routes{
		"GET /tenants":           http.HandlerFunc(d.list),
		"GET /tenants/{name}":    http.HandlerFunc(d.get),
		"DELETE /tenants/{name}": http.HandlerFunc(d.delete),
		WorkersRoute:             d.Workers,
	}
	d.AddTo(routes)
	mux := http.NewServeMux()
	for pattern, handler := range routes {
		mux.Handle(pattern, handler)
	}
	return mux
}

func (d OperatorAPI) owner(name string) string {
	if ns := d.Namespaces.Get("", name); ns != nil {
		return ns.Annotations[account.NameAnnotation]
	}
	return ""
}

func (d OperatorAPI) cpuSeconds(name string) float64 {
	if ns := d.Namespaces.Get("", name); ns != nil {
		return d.Usage.Month(ns.UID, time.Now()).CPUSeconds()
	}
	return 0
}

// sortByCPU puts the tenants that have used the most CPU time this month first.
func (d OperatorAPI) sortByCPU(tenants []tenant.Status) {
	used := make(map[string]float64, len(tenants))
	for _, t := range tenants {
		used[t.Name] = d.cpuSeconds(t.Name)
	}
	slices.SortStableFunc(tenants, func(a, b tenant.Status) int { return cmp.Compare(used[b.Name], used[a.Name]) })
}

func (d OperatorAPI) describe(status tenant.Status) Tenant {
	t := Tenant{Status: status, Owner: d.owner(status.Name), Instances: d.Instances.Use(status.Name).Pods}
	if ns := d.Namespaces.Get("", status.Name); ns != nil {
		current := tenant.Of(ns)
		t.UID = current.UID
		t.CPUSeconds = d.cpuSeconds(status.Name)
		t.Capped = current.Capped
		t.Held = current.Suspended
	}
	return t
}

func (d OperatorAPI) get(w http.ResponseWriter, r *http.Request) {
	status, ok := d.Tenants.Get(r.PathValue("name"))
	if !ok {
		apierror.New(http.StatusNotFound, "there is no tenant %.80q; it may have been deleted",
			r.PathValue("name")).Write(w)
		return
	}
	t := d.describe(status)
	t.Plans = d.Plans.Names()
	WriteJSON(w, t)
}

// matches reports whether a search text, in lower case, is a tenant's plan, or part of its name or its owner's.
func (d OperatorAPI) matches(t tenant.Status, search string) bool {
	return strings.Contains(t.Name, search) || strings.EqualFold(t.Plan, search) ||
		strings.Contains(strings.ToLower(d.owner(t.Name)), search)
}

func (d OperatorAPI) list(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	search := strings.ToLower(strings.TrimSpace(query.Get("q")))
	phase := tenant.Phase(query.Get("phase"))
	out := Listing{ByPhase: map[tenant.Phase]int{}, Plans: d.Plans.Names(), Onboarding: d.onboarding()}
	out.Workers, _ = d.Workers() // the pages ask only the leader
	var matching []tenant.Status
	for _, t := range d.Tenants.List() {
		out.Total++
		out.ByPhase[t.Phase]++
		if (phase == "" || t.Phase == phase) && d.matches(t, search) {
			matching = append(matching, t)
		}
	}
	if usage.Order(query.Get("sort")) == usage.ByCPU {
		d.sortByCPU(matching)
	}
	page, _ := strconv.Atoi(query.Get("page"))
	out.Matching = len(matching)
	out.Pages = max(1, (len(matching)+PageSize-1)/PageSize)
	out.Page = min(max(page, 1), out.Pages)
	for _, t := range matching[(out.Page-1)*PageSize : min(out.Page*PageSize, len(matching))] {
		out.Tenants = append(out.Tenants, d.describe(t))
	}
	WriteJSON(w, out)
}

// onboarding reads the tenant registry's histogram of onboarding times, which starts empty when the process becomes
// the leader.
func (d OperatorAPI) onboarding() (buckets []Bucket) {
	families, _ := d.Metrics.Gather() // with an error, Gather still returns the metrics that it could read
	for _, family := range families {
		if family.GetName() != tenant.OnboardingMetric {
			continue
		}
		var below uint64
		for _, b := range family.GetMetric()[0].GetHistogram().GetBucket() {
			buckets = append(buckets, Bucket{b.GetUpperBound(), b.GetCumulativeCount() - below})
			below = b.GetCumulativeCount()
		}
	}
	return buckets
}

// delete requires the UID that the operator has seen, so that it never deletes a later tenant with the same name.
func (d OperatorAPI) delete(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	uid := types.UID(r.URL.Query().Get("uid"))
	ns := d.Namespaces.Get("", name)
	if _, known := d.Tenants.Get(name); !known || ns == nil || ns.UID != uid {
		apierror.New(http.StatusNotFound, "that tenant is gone already; reload the page").Write(w)
		return
	}
	err := d.Client.Delete(r.Context(), ns.DeepCopy(), client.Preconditions{UID: &uid})
	switch {
	case apierrors.IsForbidden(err):
		apierror.New(http.StatusForbidden, "Tenon may delete only a tenant that it serves and whose namespace "+
			"its console made; run: kubectl delete namespace %s", name).Write(w)
	case err != nil:
		apierror.New(http.StatusServiceUnavailable, "the namespace could not be deleted: %v; try again", err).Write(w)
	default:
		d.Record(r, ns, "deleteTenant", "")
		WriteJSON(w, map[string]bool{"deleted": true})
	}
}
