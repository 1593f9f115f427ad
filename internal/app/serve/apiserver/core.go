package apiserver

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/options"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/names"
)

func coreObjects() []runtime.Object {
	return []runtime.Object{
		&corev1.Namespace{}, &corev1.NamespaceList{},
		&corev1.Secret{}, &corev1.SecretList{},
		&corev1.ConfigMap{}, &corev1.ConfigMapList{},
		&corev1.Event{}, &corev1.EventList{},
		&corev1.Pod{}, &corev1.PodList{},
		&corev1.Service{}, &corev1.ServiceList{},
	}
}

// newCoreScheme registers each type as its own internal version, so nothing is converted.
func newCoreScheme() (*runtime.Scheme, error) {
	s := runtime.NewScheme()
	v1 := corev1.SchemeGroupVersion
	s.AddKnownTypes(v1, coreObjects()...)
	s.AddKnownTypes(schema.GroupVersion{Version: runtime.APIVersionInternal}, coreObjects()...)
	metav1.AddToGroupVersion(s, v1)
	s.AddTypeDefaultingFunc(&corev1.Secret{}, func(o any) { defaultSecret(o.(*corev1.Secret)) })
	s.AddTypeDefaultingFunc(&corev1.Namespace{}, func(o any) { defaultNamespace(o.(*corev1.Namespace)) })
	return s, s.SetVersionPriority(v1)
}

// installCore serves core/v1 under /api.
func installCore(
	api *server.GenericAPIServer, scheme *runtime.Scheme, etcd options.EtcdOptions, gate *namespaceGate, views *views,
) error {
	codecs := serializer.NewCodecFactory(scheme)
	etcd.StorageConfig.Codec = codecs.LegacyCodec(corev1.SchemeGroupVersion)
	getter := etcd.CreateRESTOptionsGetter(&options.SimpleStorageFactory{StorageConfig: etcd.StorageConfig}, nil)

	namespaces, err := newNamespaceStorage(scheme, getter)
	if err != nil {
		return err
	}
	// The gate had to be in the server's configuration before there could be a store.
	gate.namespaces = namespaces["namespaces"].(rest.Getter)
	resources := namespaces
	for plural, newStore := range map[string]func(*runtime.Scheme, generic.RESTOptionsGetter) (namedStore, error){
		"secrets":    secretKind().newStore,
		"configmaps": configMapKind().newStore,
		"events":     eventKind().newStore,
	} {
		resources[plural], err = newStore(scheme, getter)
		if err != nil {
			return err
		}
	}
	resources["pods"] = views.pods
	resources["services"] = views.services
	err = errors.Join(views.pods.kind.registerFields(scheme), views.services.kind.registerFields(scheme))
	if err != nil {
		return err
	}
	group := server.NewDefaultAPIGroupInfo("", scheme, runtime.NewParameterCodec(scheme), codecs)
	group.VersionedResourcesStorageMap["v1"] = resources
	return api.InstallLegacyAPIGroup(server.DefaultLegacyAPIPrefix, &group)
}

type object interface {
	runtime.Object
	metav1.Object
}

// kind describes how one core kind is stored, checked and shown.
type kind[T object] struct {
	name, singular string
	shortNames     []string
	clusterScoped  bool
	empty          T
	emptyList      runtime.Object
	// ttl is how many seconds an object is kept, or 0 for ever.
	ttl uint64
	// prepare and validate get a nil old on a create. prepare may be nil.
	prepare  func(obj, old T)
	validate func(obj, old T) field.ErrorList
	// fields returns what a field selector can match, beside the name. It may be nil.
	fields  func(T) fields.Set
	columns []column[T]
}

type namedStore struct {
	*registry.Store
	shortNames []string
}

func (s namedStore) ShortNames() []string { return s.shortNames }

func (k kind[T]) newStore(scheme *runtime.Scheme, getter generic.RESTOptionsGetter) (namedStore, error) {
	rules := strategy[T]{ObjectTyper: scheme, NameGenerator: names.SimpleNameGenerator, kind: k}
	store := &registry.Store{
		NewFunc:                   k.empty.DeepCopyObject,
		NewListFunc:               k.emptyList.DeepCopyObject,
		DefaultQualifiedResource:  corev1.Resource(k.singular + "s"),
		SingularQualifiedResource: corev1.Resource(k.singular),
		CreateStrategy:            rules,
		UpdateStrategy:            rules,
		DeleteStrategy:            rules,
		TableConvertor:            table[T](k.columns),
		TTLFunc:                   func(runtime.Object, uint64, bool) (uint64, error) { return k.ttl, nil },
	}
	if err := k.registerFields(scheme); err != nil {
		return namedStore{}, err
	}
	var attrs storage.AttrFunc = func(obj runtime.Object) (labels.Set, fields.Set, error) {
		return obj.(T).GetLabels(), k.selectable(obj.(T)), nil
	}
	err := store.CompleteWithOptions(&generic.StoreOptions{RESTOptions: getter, AttrFunc: attrs})
	return namedStore{store, k.shortNames}, err
}

// registerFields lets field selectors name what the kind has, and nothing else.
func (k kind[T]) registerFields(scheme *runtime.Scheme) error {
	selectable := k.selectable(k.empty)
	gvk := corev1.SchemeGroupVersion.WithKind(k.name)
	return scheme.AddFieldLabelConversionFunc(gvk, func(label, value string) (string, string, error) {
		if !selectable.Has(label) {
			return "", "", fmt.Errorf("field label not supported: %s", label)
		}
		return label, value, nil
	})
}

func (k kind[T]) selectable(obj T) fields.Set {
	set := fields.Set{}
	if k.fields != nil {
		set = k.fields(obj)
	}
	set["metadata.name"] = obj.GetName()
	set["metadata.namespace"] = obj.GetNamespace()
	return set
}

// strategy adapts a kind to the interfaces of the generic registry.
type strategy[T object] struct {
	runtime.ObjectTyper
	names.NameGenerator
	kind kind[T]
}

func (s strategy[T]) NamespaceScoped() bool                       { return !s.kind.clusterScoped }
func (strategy[T]) AllowCreateOnUpdate(context.Context) bool      { return false }
func (strategy[T]) AllowUnconditionalUpdate(context.Context) bool { return true }
func (strategy[T]) Canonicalize(runtime.Object)                   {}

func (strategy[T]) WarningsOnCreate(context.Context, runtime.Object) []string { return nil }

func (strategy[T]) WarningsOnUpdate(context.Context, runtime.Object, runtime.Object) []string {
	return nil
}

func (s strategy[T]) PrepareForCreate(ctx context.Context, obj runtime.Object) {
	s.PrepareForUpdate(ctx, obj, *new(T))
}

func (s strategy[T]) PrepareForUpdate(_ context.Context, obj, old runtime.Object) {
	if s.kind.prepare != nil {
		s.kind.prepare(obj.(T), old.(T))
	}
}

func (s strategy[T]) Validate(ctx context.Context, obj runtime.Object) field.ErrorList {
	return s.ValidateUpdate(ctx, obj, *new(T))
}

func (s strategy[T]) ValidateUpdate(_ context.Context, obj, old runtime.Object) field.ErrorList {
	return s.kind.validate(obj.(T), old.(T))
}
