package backup

import (
	"context"
	"errors"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/auth/gate"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const ownerPrefix = "tenon.dev/owner-"

// wantedNamespace returns the exported Namespace as the import should leave it. have is nil if it does not exist yet.
func wantedNamespace(e tenantEntry, head *object, have *corev1.Namespace) *corev1.Namespace {
	want := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: e.Name, Labels: map[string]string{}, Annotations: map[string]string{},
	}}
	maps.Copy(want.Labels, head.GetLabels())
	maps.Copy(want.Annotations, head.GetAnnotations())
	if have != nil && hasBeenTenant(have) {
		// An operator changes these annotations to take access away, and no import may give that access back.
		keepAnnotation(want, have, tenant.TokenAnnotation)
		if e.isOf(have) {
			keepAnnotation(want, have, gate.CallersAnnotation)
		}
	}
	switch {
	case !e.Served:
	case have == nil || !served(have):
		// The exported tenant may have had no label, if its installation listed it by name.
		want.Labels[tenant.Label] = "true"
	default: // the namespace is a tenant already, so keep the labels that make it one
		for _, label := range []string{tenant.Label, tenant.EnabledLabel} {
			delete(want.Labels, label)
			if have.Labels[label] != "" {
				want.Labels[label] = have.Labels[label]
			}
		}
	}
	return want
}

func keepAnnotation(want, have *corev1.Namespace, name string) {
	delete(want.Annotations, name)
	if value, ok := have.Annotations[name]; ok {
		want.Annotations[name] = value
	}
}

// isOf reports whether ns is the very namespace that was exported, and not one made again under its name.
func (e tenantEntry) isOf(ns *corev1.Namespace) bool {
	return e.UID == ns.UID || e.UID == "" && e.CreatedAt.Equal(ns.CreationTimestamp.Time)
}

// checkNamespace returns an error for an existing namespace that must not be imported into, whatever the flags.
func checkNamespace(have, want *corev1.Namespace) error {
	if have.DeletionTimestamp != nil {
		return errors.New("its namespace is being deleted; import it once that is gone")
	}
	for _, key := range []string{account.ProviderAnnotation, account.SubjectAnnotation, account.TeamAnnotation} {
		if owned(have) && owned(want) && have.Annotations[key] != want.Annotations[key] {
			return errors.New("it has another owner here, who would get the exported one's secrets; " +
				"delete its namespace, or leave it out")
		}
	}
	return nil
}

func owned(ns *corev1.Namespace) bool { return ns.Annotations[account.ProviderAnnotation] != "" }

// readByTenon reports whether Tenon reads the Namespace label or annotation with this key.
func readByTenon(key string) bool {
	return strings.HasPrefix(key, "tenon.dev/") || strings.HasPrefix(key, "fission.io/") || key == tenant.ConsoleLabel
}

// namespaceAction compares only the labels and annotations that Tenon reads. A namespace that has never been a tenant
// may lack some without a conflict, as happens if the operator has prepared it or an import was interrupted.
func namespaceAction(have, want *corev1.Namespace) action {
	switch after := merged(have, want); {
	case maps.Equal(after.Labels, have.Labels) && maps.Equal(after.Annotations, have.Annotations):
		return unchanged
	case !hasBeenTenant(have) && isSubset(have.Labels, after.Labels) && isSubset(have.Annotations, after.Annotations):
		return create
	}
	return differs
}

func isSubset(some, all map[string]string) bool {
	for key, value := range some {
		if other, ok := all[key]; !ok || other != value {
			return false
		}
	}
	return true
}

// merged returns a copy of have in which the labels and annotations that Tenon reads are those of want. An owner who
// has adopted the namespace since the export is kept.
func merged(have, want *corev1.Namespace) *corev1.Namespace {
	merge := func(old, wanted map[string]string) map[string]string {
		all := map[string]string{}
		for key, value := range old {
			if !readByTenon(key) || strings.HasPrefix(key, ownerPrefix) ||
				strings.HasPrefix(key, tenant.ImportedPrefix) {
				all[key] = value
			}
		}
		for key, value := range wanted {
			if _, set := all[key]; readByTenon(key) || !set && !hasBeenTenant(have) {
				all[key] = value
			}
		}
		return all
	}
	after := have.DeepCopy()
	after.Labels = merge(have.Labels, want.Labels)
	after.Annotations = merge(have.Annotations, want.Annotations)
	return after
}

// createInactive creates the namespace without the labels that make it a tenant. So nothing runs before all of its
// objects exist, and no quota refuses some of them.
func (inst installation) createInactive(ctx context.Context, want *corev1.Namespace) error {
	ns := want.DeepCopy()
	delete(ns.Labels, tenant.Label)
	delete(ns.Labels, tenant.EnabledLabel)
	return inst.client.Create(ctx, ns)
}

func (inst installation) annotate(ctx context.Context, ns *corev1.Namespace, name, value string) error {
	if ns.Annotations[name] == value {
		return nil
	}
	after := ns.DeepCopy()
	metav1.SetMetaDataAnnotation(&after.ObjectMeta, name, value)
	return inst.client.Patch(ctx, after, client.MergeFrom(ns))
}

// activate gives a namespace the rest of its labels, which makes it a tenant.
func (inst installation) activate(ctx context.Context, want *corev1.Namespace) error {
	have := &corev1.Namespace{}
	if err := inst.client.Get(ctx, client.ObjectKeyFromObject(want), have); err != nil {
		return err
	}
	return inst.client.Patch(ctx, merged(have, want), client.MergeFrom(have))
}
