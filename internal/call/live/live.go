// Package live waits until a change to a function has reached the executor and every router.
//
// The console answers a deploy only then, so the caller's next call runs the new code at whichever router it arrives.
package live

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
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
	// Package is set only if the function's Package was overwritten in place.
	Package Version
}

// Version identifies an object as it was written or deleted. Every cache satisfies the zero value.
type Version struct {
	Name       string
	UID        types.UID
	Generation int64
	Gone       bool
}

// Written returns the version of an object that exists.
func Written(obj client.Object) Version {
	return Version{Name: obj.GetName(), UID: obj.GetUID(), Generation: obj.GetGeneration()}
}

// Deleted returns the version of an object that is gone.
func Deleted(obj client.Object) Version {
	return Version{Name: obj.GetName(), UID: obj.GetUID(), Gone: true}
}

// In reports whether the executor's caches hold the change, or a later one.
func (c Change) In(cluster *kube.Cluster) bool {
	return holds(cluster.Packages, c.Namespace, c.Package) &&
		c.heldBy(cluster.Functions, cluster.Settings, cluster.HTTPTriggers)
}

// InRouting is In for a router, which does not watch Packages.
func (c Change) InRouting(cluster *kube.Routing) bool {
	return c.heldBy(cluster.Functions, cluster.Settings, cluster.HTTPTriggers)
}

func (c Change) heldBy(
	functions *kube.Store[*fissionv1.Function],
	settings *kube.Store[*tenonv1.FunctionSettings],
	triggers *kube.Store[*fissionv1.HTTPTrigger],
) bool {
	for _, trigger := range c.Triggers {
		if !holds(triggers, c.Namespace, trigger) {
			return false
		}
	}
	return holds(functions, c.Namespace, c.Function) && holds(settings, c.Namespace, c.Settings)
}

// holds reports whether a cache has the version or a later one.
func holds[T interface {
	comparable
	client.Object
}](store *kube.Store[T], namespace string, v Version) bool {
	if v.UID == "" {
		return true
	}
	var none T
	obj := store.Get(namespace, v.Name)
	if obj == none || obj.GetUID() != v.UID {
		return v.Gone
	}
	return !v.Gone && obj.GetGeneration() >= v.Generation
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
