// Package live waits until a change to a function has reached the executor and every router.
//
// The console answers a deploy only then, so the caller's next call runs the new code at whichever router it arrives.
package live

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

// timeout is how long Await waits for a change.
const timeout = 5 * time.Second

// Change lists the objects of one function that have been written. It is sent between processes of different releases,
// so it can only gain fields.
type Change struct {
	Namespace          string
	Function, Settings Version
	Triggers           []Version
	// Versions and Aliases are FunctionVersions and FunctionAliases.
	Versions, Aliases []Version
	// Package is set only if the function's Package was overwritten in place.
	Package Version
}

// Version identifies an object as it was written or deleted. Every cache satisfies the zero value.
type Version struct {
	Name       string
	UID        types.UID
	Generation int64
	// ResourceVersion also tells of a write of only the annotations, which makes no new generation. It may be blank.
	ResourceVersion string
	Gone            bool
}

// Written returns the version of an object that exists.
func Written(obj client.Object) Version {
	return Version{
		Name: obj.GetName(), UID: obj.GetUID(),
		Generation: obj.GetGeneration(), ResourceVersion: obj.GetResourceVersion(),
	}
}

// Deleted returns the version of an object that is gone.
func Deleted(obj client.Object) Version {
	return Version{Name: obj.GetName(), UID: obj.GetUID(), Gone: true}
}

// In reports whether the executor's caches hold the change, or a later one.
func (c Change) In(cluster *kube.Cluster) bool {
	return holds(cluster.Packages, c.Namespace, c.Package) && c.InRouting(cluster.Routing)
}

// InRouting is In for a router, which does not watch Packages.
func (c Change) InRouting(cluster *kube.Routing) bool {
	return holds(cluster.Functions, c.Namespace, c.Function) &&
		holds(cluster.Settings, c.Namespace, c.Settings) &&
		holdsAll(cluster.HTTPTriggers, c.Namespace, c.Triggers) &&
		holdsAll(cluster.Versions, c.Namespace, c.Versions) &&
		holdsAll(cluster.Aliases, c.Namespace, c.Aliases)
}

// cached is a pointer to an object of a kind that is watched.
type cached interface {
	comparable
	client.Object
}

// holdsAll reports whether a cache has each of the versions, or a later one.
func holdsAll[T cached](store *kube.Store[T], namespace string, all []Version) bool {
	return !slices.ContainsFunc(all, func(v Version) bool { return !holds(store, namespace, v) })
}

// holds reports whether a cache has the version or a later one.
func holds[T cached](store *kube.Store[T], namespace string, v Version) bool {
	if v.UID == "" {
		return true
	}
	var none T
	obj := store.Get(namespace, v.Name)
	if obj == none || obj.GetUID() != v.UID {
		return v.Gone
	}
	return !v.Gone && v.reachedBy(obj)
}

// reachedBy reports whether obj is as new as v, which is a version of the same object.
func (v Version) reachedBy(obj client.Object) bool {
	order, err := resourceversion.CompareResourceVersion(obj.GetResourceVersion(), v.ResourceVersion)
	if err != nil {
		return obj.GetGeneration() >= v.Generation
	}
	return order >= 0
}

// Observer is a part that serves functions from its own caches: a routing controller, or the executor.
type Observer interface {
	// Has reports whether every call from now on sees the change.
	Has(Change) bool
}

// Local is the observers in this process.
type Local []Observer

// Await reports whether every observer had the change before the timeout.
func (l Local) Await(ctx context.Context, c Change) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for _, w := range l {
		if lifecycle.Until(ctx, func() bool { return w.Has(c) }) != nil {
			return false
		}
	}
	return true
}
