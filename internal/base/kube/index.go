package kube

import (
	"maps"
	"slices"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
)

// Index finds the objects of a namespace that have a key, without visiting the others.
type Index[T client.Object] struct {
	store *Store[T]
	name  string
}

// NewIndex adds an index to a store, unless the store has one of that name. It must be called before the cluster runs.
func NewIndex[T client.Object](s *Store[T], name string, keys func(T) []string) Index[T] {
	if _, exists := s.informer.GetIndexer().GetIndexers()[name]; !exists {
		namespaced := func(item any) ([]string, error) {
			obj := item.(T)
			var all []string
			for _, key := range keys(obj) {
				all = append(all, obj.GetNamespace()+"/"+key)
			}
			return all, nil
		}
		utilruntime.Must(s.informer.AddIndexers(cache.Indexers{name: namespaced})) // fails only once stopped
	}
	return Index[T]{s, name}
}

// Get returns the objects that have the key, in no order.
func (i Index[T]) Get(namespace, key string) []T {
	items, _ := i.store.informer.GetIndexer().ByIndex(i.name, namespace+"/"+key)
	return typed[T](items)
}

// FunctionsByPackage indexes the Functions by the name of their Package.
func FunctionsByPackage(c *Cluster) Index[*fissionv1.Function] {
	return NewIndex(c.Functions, "package", func(fn *fissionv1.Function) []string {
		return []string{fn.Spec.Package.PackageRef.Name}
	})
}

// HTTPTriggersByFunction indexes the HTTPTriggers by each function that they name.
func (r *Routing) HTTPTriggersByFunction() Index[*fissionv1.HTTPTrigger] {
	return NewIndex(r.HTTPTriggers, "function", func(trigger *fissionv1.HTTPTrigger) []string {
		return slices.Collect(maps.Keys(trigger.Spec.FunctionReference.Weights()))
	})
}

// VersionsByFunction indexes the FunctionVersions by the name of their function.
func (r *Routing) VersionsByFunction() Index[*fissionv1.FunctionVersion] {
	return NewIndex(r.Versions, "function", func(v *fissionv1.FunctionVersion) []string {
		return []string{v.Spec.FunctionName}
	})
}

// AliasesByFunction indexes the FunctionAliases by the name of their function.
func (r *Routing) AliasesByFunction() Index[*fissionv1.FunctionAlias] {
	return NewIndex(r.Aliases, "function", func(alias *fissionv1.FunctionAlias) []string {
		return []string{alias.Spec.FunctionName}
	})
}
