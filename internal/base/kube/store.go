package kube

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
)

// Store is the cache of one kind. Its objects are shared, so callers must not change them. They lack the fields that
// strip removes, so they must not be written back whole.
type Store[T client.Object] struct {
	informer cache.SharedIndexInformer
	conn     *Conn
}

// Watcher is a [Conn], or one of the types that embed it.
type Watcher interface{ connection() *Conn }

func (c *Conn) connection() *Conn { return c }

// Watch adds a watch of the objects that the selectors pick, in one namespace or with "" in all. It must be called
// before the connection runs.
func Watch[T client.Object](to Watcher, example T, namespace string, selectors metav1.ListOptions) *Store[T] {
	c := to.connection()
	from, resource := c.restFor(example)
	informer := cache.NewSharedIndexInformer(
		untilReachable(cache.NewFilteredListWatchFromClient(from, resource, namespace, func(opts *metav1.ListOptions) {
			opts.LabelSelector = selectors.LabelSelector
			opts.FieldSelector = selectors.FieldSelector
		})),
		example, 0, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	utilruntime.Must(informer.SetTransform(strip)) // fails only once started
	c.informers = append(c.informers, informer)
	return &Store[T]{informer, c}
}

// strip drops the large fields that Tenon does not need in memory.
func strip(item any) (any, error) {
	if obj, ok := item.(client.Object); ok {
		obj.SetManagedFields(nil)
		delete(obj.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
	}
	if pkg, ok := item.(*fissionv1.Package); ok {
		pkg.Spec.Source.Strip()
		pkg.Spec.Deployment.Strip()
		pkg.Status.BuildLog = Excerpt(pkg.Status.BuildLog)
	}
	if pod, ok := item.(*corev1.Pod); ok {
		pod.Spec = corev1.PodSpec{HostNetwork: pod.Spec.HostNetwork, NodeName: pod.Spec.NodeName}
	}
	return item, nil
}

// stripVariables is strip, and also drops the variables of a version.
func stripVariables(item any) (any, error) {
	if v, ok := item.(*fissionv1.FunctionVersion); ok && v.Spec.Settings != nil {
		v.Spec.Settings.Variables = nil
	}
	return strip(item)
}

// Get returns one object, or nil.
func (s *Store[T]) Get(namespace, name string) T {
	item, _, _ := s.informer.GetStore().GetByKey(cache.NewObjectName(namespace, name).String())
	obj, _ := item.(T)
	return obj
}

// In returns the objects of a namespace, in no order.
func (s *Store[T]) In(namespace string) []T {
	items, _ := s.informer.GetIndexer().ByIndex(cache.NamespaceIndex, namespace)
	return typed[T](items)
}

// All returns the objects of every namespace, in no order.
func (s *Store[T]) All() []T { return typed[T](s.informer.GetStore().List()) }

func typed[T any](items []any) []T {
	objects := make([]T, len(items))
	for i, item := range items {
		objects[i] = item.(T)
	}
	return objects
}

// OnChange calls changed after each add, update and delete. It must be called
// before the cluster runs, and changed must not block.
func (s *Store[T]) OnChange(changed func(namespace, name string)) {
	notify := func(item any) {
		if name, err := cache.DeletionHandlingObjectToName(item); err == nil {
			changed(name.Namespace, name.Name)
		}
	}
	handler, err := s.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: notify, DeleteFunc: notify, UpdateFunc: func(_, item any) { notify(item) },
	})
	utilruntime.Must(err) // fails only once stopped
	s.conn.handlers = append(s.conn.handlers, handler)
}

// OnVersion is like OnChange, for a caller that must see each version of an object and not
// only the latest. before is nil for a new object, and after for one that is gone.
func (s *Store[T]) OnVersion(changed func(before, after T)) {
	var none T
	_, err := s.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(item any) { changed(none, item.(T)) },
		UpdateFunc: func(before, after any) { changed(before.(T), after.(T)) },
		DeleteFunc: func(item any) {
			if missed, ok := item.(cache.DeletedFinalStateUnknown); ok {
				item = missed.Obj
			}
			if last, ok := item.(T); ok {
				changed(last, none)
			}
		},
	})
	utilruntime.Must(err) // fails only once stopped
}
