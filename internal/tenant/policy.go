package tenant

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
)

// The removal strategies.
const (
	// DispatchRemove stops serving a namespace that loses its label.
	DispatchRemove = "dispatch-remove"
	// TrackOnly records the removal, and serves the namespace until it is deleted.
	TrackOnly = "track-only"
)

// NamespacesVariable lists the namespaces that are tenants with no label.
const NamespacesVariable = "FISSION_RESOURCE_NAMESPACES"

// Policy says which namespaces are tenants.
type Policy struct {
	// Listed are tenants whatever their labels.
	Listed []string
	// AcceptEnabledLabel makes EnabledLabel count like Label.
	AcceptEnabledLabel bool
	RemovalStrategy    string
	// Own is Tenon's own namespace, if it has one.
	Own string
	// Plans is nil where no part depends on them.
	Plans *Plans
}

// ParseListed reads the value of NamespacesVariable, which means "default" when unset.
func ParseListed(value string, set bool) ([]string, error) {
	if !set {
		return []string{corev1.NamespaceDefault}, nil
	}
	names := strings.FieldsFunc(value, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	for _, name := range names {
		if len(validation.IsDNS1123Label(name)) > 0 || (Policy{}).reserved(name) {
			return nil, fmt.Errorf("%s holds %q, which cannot be a tenant; "+
				"list namespace names, none starting with kube-, with commas between them", NamespacesVariable, name)
		}
	}
	return names, nil
}

// ReservedMessage explains a namespace that is reserved.
const ReservedMessage = "Tenon's own namespaces, and those whose name starts with kube-, cannot be tenants; " +
	"use another namespace."

func (p Policy) reserved(name string) bool {
	derived := p.Own != "" && (name == rbac.StandbyNamespace(p.Own) || name == rbac.WorkerNamespace(p.Own))
	return strings.HasPrefix(name, "kube-") || name == p.Own || derived
}

// source returns why ns asks to be a tenant, or "".
func (p Policy) source(ns *corev1.Namespace) Source {
	switch {
	case slices.Contains(p.Listed, ns.Name):
		return SourceEnv
	case ns.Labels[Label] == "true", p.AcceptEnabledLabel && ns.Labels[EnabledLabel] == "true":
		return SourceWatcher
	}
	return ""
}

// wants reports whether ns, which may be nil, should be a tenant.
func (p Policy) wants(ns *corev1.Namespace) bool {
	return alive(ns) && !p.reserved(ns.Name) && p.source(ns) != ""
}

func alive(ns *corev1.Namespace) bool { return ns != nil && ns.DeletionTimestamp == nil }

// Of returns the tenant that ns is, or would be.
func Of(ns *corev1.Namespace) Tenant { return Policy{}.describe(Tenant{}, ns) }

// describe returns t with the fields that follow from ns.
func (p Policy) describe(t Tenant, ns *corev1.Namespace) Tenant {
	t.Name, t.UID = ns.Name, ns.UID
	t.Source = cmp.Or(p.source(ns), t.Source, SourceWatcher)
	t.Console = ns.Labels[ConsoleLabel] == ConsoleName
	t.Plan = cmp.Or(ns.Labels[PlanLabel], defaultPlan(t.Console))
	if p.Plans != nil {
		t.planVersion = p.Plans.All()[t.Plan]
	}
	t.Suspended = ns.Labels[SuspendedLabel] == "true"
	t.Capped = capReached(ns)
	t.TokenGeneration = ns.Annotations[TokenAnnotation]
	t.ImportedClaims = ImportedClaims(ns.Annotations[ImportedClaimsAnnotation])
	t.ImportedConsumers = ImportedConsumers(ns.Annotations[ImportedConsumersAnnotation])
	return t
}

// onChange calls changed for each namespace that changes, and for all when the plans do.
func (p Policy) onChange(namespaces Namespaces, changed func(name string)) {
	namespaces.OnChange(func(_, name string) { changed(name) })
	if p.Plans != nil {
		p.Plans.OnChange(func() {
			for _, ns := range namespaces.In("") {
				changed(ns.Name)
			}
		})
	}
}
