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

// wantedNamespace returns the Namespace of an export, as it should end up. have may be nil.
func wantedNamespace(e entry, head *object, have *corev1.Namespace) *corev1.Namespace {
	want := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.Name, Labels: map[string]string{}, Annotations: map[string]string{}}}
	maps.Copy(want.Labels, head.GetLabels())
	maps.Copy(want.Annotations, head.GetAnnotations())
	if have != nil && known(have) {
		// Changing these takes someone's access away, which no import may give back.
		keepAnnotation(want, have, tenant.TokenAnnotation)
		if e.isOf(have) {
			keepAnnotation(want, have, gate.CallersAnnotation)
		}
	}
	switch {
	case !e.Served:
	case have == nil || !served(have):
		want.Labels[tenant.Label] = "true" // it may have been a tenant by its name, which means nothing here
	default: // both are tenants, and how does not matter
		for _, label := range []string{tenant.Label, tenant.EnabledLabel} {
			if delete(want.Labels, label); have.Labels[label] != "" {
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
func (e entry) isOf(ns *corev1.Namespace) bool {
	return e.UID == ns.UID || e.UID == "" && e.CreatedAt.Equal(ns.CreationTimestamp.Time)
}

// checkNamespace refuses one that no flag makes fit to import into.
func checkNamespace(have, want *corev1.Namespace) error {
	if have.DeletionTimestamp != nil {
		return errors.New("its namespace is being deleted; import it once that is gone")
	}
	for _, key := range []string{account.ProviderAnnotation, account.SubjectAnnotation, account.TeamAnnotation} {
		if owned(have) && owned(want) && have.Annotations[key] != want.Annotations[key] {
			return errors.New("it has another owner here, who would get the exported one's secrets; delete its namespace, or leave it out")
		}
	}
	return nil
}

func owned(ns *corev1.Namespace) bool { return ns.Annotations[account.ProviderAnnotation] != "" }

// ours reports whether Tenon reads a label or annotation of a Namespace.
func ours(key string) bool {
	return strings.HasPrefix(key, "tenon.dev/") || strings.HasPrefix(key, "fission.io/") || key == tenant.ConsoleLabel
}

// namespaceAction goes by what Tenon reads. One that has never been a tenant may lack any of that,
// as it does if the operator has prepared it, or an import was interrupted.
func namespaceAction(have, want *corev1.Namespace) action {
	switch after := merged(have, want); {
	case maps.Equal(after.Labels, have.Labels) && maps.Equal(after.Annotations, have.Annotations):
		return unchanged
	case !known(have) && within(have.Labels, after.Labels) && within(have.Annotations, after.Annotations):
		return create
	}
	return differs
}

func within(some, all map[string]string) bool {
	for key, value := range some {
		if other, ok := all[key]; !ok || other != value {
			return false
		}
	}
	return true
}

// merged returns have with what Tenon reads as it is in want. An owner who has adopted it since stays.
func merged(have, want *corev1.Namespace) *corev1.Namespace {
	merge := func(old, wanted map[string]string) map[string]string {
		all := map[string]string{}
		for key, value := range old {
			if !ours(key) || strings.HasPrefix(key, ownerPrefix) || strings.HasPrefix(key, tenant.ImportedPrefix) {
				all[key] = value
			}
		}
		for key, value := range wanted {
			if _, set := all[key]; ours(key) || !set && !known(have) {
				all[key] = value
			}
		}
		return all
	}
	after := have.DeepCopy()
	after.Labels, after.Annotations = merge(have.Labels, want.Labels), merge(have.Annotations, want.Annotations)
	return after
}

// prepare makes a namespace that is no tenant yet. So nothing runs before all is there, and no quota refuses a part.
func (s site) prepare(ctx context.Context, want *corev1.Namespace) error {
	ns := want.DeepCopy()
	delete(ns.Labels, tenant.Label)
	delete(ns.Labels, tenant.EnabledLabel)
	return s.client.Create(ctx, ns)
}

func (s site) annotate(ctx context.Context, ns *corev1.Namespace, name, value string) error {
	if ns.Annotations[name] == value {
		return nil
	}
	after := ns.DeepCopy()
	metav1.SetMetaDataAnnotation(&after.ObjectMeta, name, value)
	return s.client.Patch(ctx, after, client.MergeFrom(ns))
}

// activate gives a namespace the rest of its labels.
func (s site) activate(ctx context.Context, want *corev1.Namespace) error {
	have := &corev1.Namespace{}
	if err := s.client.Get(ctx, client.ObjectKeyFromObject(want), have); err != nil {
		return err
	}
	return s.client.Patch(ctx, merged(have, want), client.MergeFrom(have))
}
