// Package live tells when a change to a function has reached all who serve it.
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

// Patience is how long a change is waited for.
const Patience = 5 * time.Second

// Change is what has been written of one function. It crosses between releases, so it can only gain fields.
type Change struct {
	Namespace          string
	Function, Settings Version
	Triggers           []Version
	// Package is set for one that was overwritten in place.
	Package Version
}

// Version is an object as it was written. The zero value asks for nothing.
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

// Witness is a router or the executor.
type Witness interface {
	// Has reports whether every call from now on sees the change.
	Has(Change) bool
}

// Local are witnesses in this process.
type Local []Witness

// Await reports whether all of them had the change in time.
func (l Local) Await(ctx context.Context, c Change) bool {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	for _, w := range l {
		if lifecycle.Until(ctx, func() bool { return w.Has(c) }) != nil {
			return false
		}
	}
	return true
}
