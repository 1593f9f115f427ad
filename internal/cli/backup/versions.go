package backup

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/console/versioning"
)

// A version names its Function by UID, and so do the console's aliases and roll-outs. An import gives a Function a new
// UID, so it binds these objects again.

// boundTo returns the name and the UID of the Function that an object is bound to. The UID is blank if there is none.
func boundTo(obj *object) (function string, uid types.UID) {
	labels := obj.GetLabels()
	switch obj.GetKind() {
	case kindVersion:
		return stringAt(obj.Object, "spec", "functionName"), types.UID(stringAt(obj.Object, "spec", "functionUID"))
	case kindAlias:
		return stringAt(obj.Object, "spec", "functionName"), types.UID(labels[fissionv1.FunctionUIDLabel])
	case kindCanary:
		if function := labels[versioning.ConsoleLabel]; function != "" {
			return function, types.UID(labels[fissionv1.FunctionUIDLabel])
		}
	}
	return "", ""
}

// bind makes obj one of the Function that has the UID.
func bind(obj *object, uid types.UID) {
	function, before := boundTo(obj)
	if before == "" {
		return
	}
	if labels := obj.GetLabels(); labels[fissionv1.FunctionUIDLabel] != "" {
		labels[fissionv1.FunctionUIDLabel] = string(uid)
		obj.SetLabels(labels)
	}
	if obj.GetKind() == kindVersion {
		_ = unstructured.SetNestedField(obj.Object, string(uid), "spec", "functionUID") // boundTo has read that field
		obj.SetOwnerReferences([]metav1.OwnerReference{fissionv1.OwnerReference(kindFunction, function, uid)})
	}
}

// withoutLeftovers drops the objects that are bound to a Function which is gone. An import would give them to the
// present Function of that name.
func withoutLeftovers(objects []*object) []*object {
	uids := map[string]types.UID{}
	for _, obj := range objects {
		if obj.GetKind() == kindFunction {
			uids[obj.GetName()] = obj.GetUID()
		}
	}
	return slices.DeleteFunc(objects, func(obj *object) bool {
		function, uid := boundTo(obj)
		return uid != "" && uid != uids[function]
	})
}

// isLeftover reports whether an object of the installation is bound to a Function that the installation does not have.
func (diff *tenantDiff) isLeftover(have *object) bool {
	function, uid := boundTo(have)
	return uid != "" && uid != diff.functions[function]
}

// writeBound writes an object that is bound to a Function, unless another function of that name is kept in its place.
func (i *importer) writeBound(ctx context.Context, diff *tenantDiff, want *object) error {
	key := objectKey(want)
	function, exported := boundTo(want)
	uid := diff.functions[function]
	kept := diff.actions[kindFunction+"/"+function] == differs && !i.writes(differs)
	if uid == "" || kept && uid != exported {
		diff.actions[key] = withheld
		return nil
	}
	bind(want, uid)
	// A version cannot be updated, and a leftover is about to be collected.
	if diff.leftovers[key] || want.GetKind() == kindVersion && diff.actions[key] == differs {
		if err := client.IgnoreNotFound(i.client.Delete(ctx, want.DeepCopy())); err != nil {
			return err
		}
		return i.write(ctx, want, create)
	}
	return i.write(ctx, want, diff.actions[key])
}

// ownSnapshot makes a version that Fission's CLI has published the owner of its Package again.
func (i *importer) ownSnapshot(ctx context.Context, version *object) error {
	name := stringAt(version.Object, "spec", "snapshot", "package", "packageref", "name")
	if name != version.GetName()+"-pkg" {
		return nil
	}
	pkg := &fissionv1.Package{ObjectMeta: metav1.ObjectMeta{Namespace: version.GetNamespace(), Name: name}}
	owned := pkg.DeepCopy()
	owner := fissionv1.OwnerReference(kindVersion, version.GetName(), version.GetUID())
	owned.OwnerReferences = []metav1.OwnerReference{owner}
	return client.IgnoreNotFound(i.client.Patch(ctx, owned, client.MergeFrom(pkg)))
}

// restoreAliasStatus writes where an alias points and has pointed, which a rollback goes by.
func (i *importer) restoreAliasStatus(ctx context.Context, alias *object, status map[string]any) error {
	if len(status) == 0 {
		return nil
	}
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		have, err := i.get(ctx, alias)
		if err != nil {
			return err
		}
		have.Object["status"] = status
		return i.client.Status().Update(ctx, have)
	})
}
