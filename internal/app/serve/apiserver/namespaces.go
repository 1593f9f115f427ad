package apiserver

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage"
	storageerrors "k8s.io/apiserver/pkg/storage/errors"
	"k8s.io/apiserver/pkg/util/dryrun"
)

// A namespace is deleted in three steps, as on a cluster: a delete marks it
// Terminating, the sweeper empties it, and finalizing it removes it. Only the
// finalize subresource can change spec.finalizers.

func namespaceKind() kind[*corev1.Namespace] {
	return kind[*corev1.Namespace]{
		name: "Namespace", singular: "namespace", shortNames: []string{"ns"}, clusterScoped: true,
		empty: &corev1.Namespace{}, emptyList: &corev1.NamespaceList{},
		prepare: prepareNamespace,
		validate: func(n, _ *corev1.Namespace) field.ErrorList {
			path := field.NewPath("metadata")
			return apivalidation.ValidateObjectMeta(&n.ObjectMeta, false, apivalidation.ValidateNamespaceName, path)
		},
		fields: func(n *corev1.Namespace) fields.Set { return fields.Set{"status.phase": string(n.Status.Phase)} },
		columns: []column[*corev1.Namespace]{
			nameColumn[*corev1.Namespace](),
			{"Status", func(n *corev1.Namespace) any { return string(n.Status.Phase) }},
			ageColumn[*corev1.Namespace](),
		},
	}
}

func defaultNamespace(n *corev1.Namespace) {
	if n.Name != "" {
		metav1.SetMetaDataLabel(&n.ObjectMeta, corev1.LabelMetadataName, n.Name)
	}
}

func prepareNamespace(n, old *corev1.Namespace) {
	defaultNamespace(n) // a generated name is known only now
	if old != nil {
		n.Spec = old.Spec
		n.Status = old.Status
		return
	}
	n.Status = corev1.NamespaceStatus{Phase: corev1.NamespaceActive}
	if !slices.Contains(n.Spec.Finalizers, corev1.FinalizerKubernetes) {
		n.Spec.Finalizers = append(n.Spec.Finalizers, corev1.FinalizerKubernetes)
	}
}

// newNamespaceStorage returns the resource and its two subresources, by path.
func newNamespaceStorage(scheme *runtime.Scheme, getter generic.RESTOptionsGetter) (map[string]rest.Storage, error) {
	main, err := namespaceKind().newStore(scheme, getter)
	if err != nil {
		return nil, err
	}
	main.ReturnDeletedObject = true
	main.ShouldDeleteDuringUpdate = func(_ context.Context, _ string, obj, _ runtime.Object) bool {
		return len(obj.(*corev1.Namespace).Spec.Finalizers) == 0
	}
	sub := func(prepare func(n, old *corev1.Namespace)) subresource {
		store := *main.Store
		rules := main.UpdateStrategy.(strategy[*corev1.Namespace])
		rules.kind.prepare = prepare
		store.UpdateStrategy = rules
		return subresource{&store}
	}
	status := sub(func(n, old *corev1.Namespace) {
		n.Spec = old.Spec
		n.Status.Phase = old.Status.Phase
	})
	finalize := sub(func(n, old *corev1.Namespace) { n.Status = old.Status })
	return map[string]rest.Storage{
		"namespaces":          namespaceStore{main, main, main, main, main, main, main.Store},
		"namespaces/status":   status,
		"namespaces/finalize": finalize,
	}, nil
}

// namespaceStore has every verb but deletecollection, which would skip the sweep.
type namespaceStore struct {
	rest.Getter
	rest.Lister
	rest.Watcher
	rest.CreaterUpdater
	rest.SingularNameProvider
	rest.ShortNamesProvider
	store *registry.Store
}

func (namespaceStore) NamespaceScoped() bool { return false }
func (s namespaceStore) Destroy()            { s.store.Destroy() }

// Delete marks the namespace as terminating.
func (s namespaceStore) Delete(
	ctx context.Context, name string, validate rest.ValidateObjectFunc, opts *metav1.DeleteOptions,
) (runtime.Object, bool, error) {
	resource := s.store.DefaultQualifiedResource
	if name == metav1.NamespaceDefault {
		return nil, false, apierrors.NewForbidden(resource, name, errors.New("this namespace may not be deleted"))
	}
	key, err := s.store.KeyFunc(ctx, name)
	if err != nil {
		return nil, false, err
	}
	var preconditions storage.Preconditions
	if p := opts.Preconditions; p != nil {
		preconditions = storage.Preconditions{UID: p.UID, ResourceVersion: p.ResourceVersion}
	}
	terminate := storage.SimpleUpdate(func(obj runtime.Object) (runtime.Object, error) {
		n := obj.(*corev1.Namespace)
		if n.DeletionTimestamp == nil {
			n.DeletionTimestamp = new(metav1.Now())
			n.Status.Phase = corev1.NamespaceTerminating
		}
		return n, validate(ctx, n)
	})
	out := &corev1.Namespace{}
	isDryRun := dryrun.IsDryRun(opts.DryRun)
	err = s.store.Storage.GuaranteedUpdate(ctx, key, out, false, &preconditions, terminate, isDryRun, nil)
	if err != nil {
		return nil, false, storageerrors.InterpretUpdateError(err, resource, name)
	}
	return out, false, nil
}

// subresource serves get and update of a Namespace's status or finalize.
type subresource struct{ store *registry.Store }

func (s subresource) New() runtime.Object { return s.store.New() }
func (subresource) Destroy()              {} // the main resource owns the storage

func (s subresource) Get(ctx context.Context, name string, opts *metav1.GetOptions) (runtime.Object, error) {
	return s.store.Get(ctx, name, opts)
}

func (s subresource) Update(
	ctx context.Context, name string, info rest.UpdatedObjectInfo,
	create rest.ValidateObjectFunc, update rest.ValidateObjectUpdateFunc, _ bool, opts *metav1.UpdateOptions,
) (runtime.Object, bool, error) {
	return s.store.Update(ctx, name, info, create, update, false, opts)
}
