package deploy

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/console/versioning"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

// Index names the objects that a change of one function concerns, so that the change reads none of the others.
type Index interface {
	// Lookup returns false if it cannot be sure that it is up to date. The caller then lists the objects.
	Lookup(ctx context.Context, q Query) (names []string, ok bool)
}

// Query asks for the objects of a relation that have a key. It is sent as JSON between processes of different releases,
// so fields can be added but not renamed or removed.
type Query struct {
	Namespace, Relation, Key string
	// Written, unless it is zero, is an object of the same kind that the index must have seen.
	Written live.Version
	// Count is how many objects of the kind the namespace has. Without Written, the index must have as many.
	Count int64
}

// object is a pointer to one of the API's types.
type object[T any] interface {
	*T
	client.Object
}

// relation is a way to find objects of one kind by something other than their name.
type relation[T any, P object[T]] struct {
	name string
	kind quota.Kind
	list client.ObjectList
	has  func(obj P, key string) bool
}

// The names of the relations, as a [Query] carries them.
const (
	functionsByPackage = "functions by package"
	packagesByFunction = "packages by function"
	triggersByFunction = "HTTP triggers by function"
	triggersByRoute    = "HTTP triggers by route"
	timersByFunction   = "time triggers by function"
	versionsByFunction = "versions by function"
	aliasesByFunction  = "aliases by function"
)

// NamesOf implements [versioning.Index].
func (o *Objects) NamesOf(ctx context.Context, namespace, function string, kind quota.Kind) ([]string, bool) {
	count, err := o.Count(ctx, tenant.Tenant{Name: namespace}, kind)
	switch {
	case err == nil && count == 0:
		return nil, true
	case err != nil, count <= versioning.FewObjects:
		return nil, false
	}
	q := Query{Namespace: namespace, Relation: aliasesByFunction, Key: function, Count: count}
	if kind.Kind == quota.Versions().Kind {
		q.Relation = versionsByFunction
	}
	return o.Index.Lookup(ctx, q)
}

// functionsOf returns the Functions that run a Package. For written, which may be zero, see [Query].
func (o *Objects) functionsOf(
	ctx context.Context, t tenant.Tenant, pkg string, written live.Version,
) ([]fissionv1.Function, error) {
	return relation[fissionv1.Function, *fissionv1.Function]{
		name: functionsByPackage, kind: quota.Functions(), list: &fissionv1.FunctionList{},
		has: func(fn *fissionv1.Function, key string) bool { return fn.Spec.Package.PackageRef.Name == key },
	}.find(ctx, o, t, pkg, written)
}

// PackagesOf returns the Packages that the console has made for a function.
func (o *Objects) PackagesOf(ctx context.Context, t tenant.Tenant, function string) ([]fissionv1.Package, error) {
	return relation[fissionv1.Package, *fissionv1.Package]{
		name: packagesByFunction, kind: quota.Packages(), list: &fissionv1.PackageList{},
		has: func(pkg *fissionv1.Package, key string) bool { return pkg.Labels[FunctionLabel] == key },
	}.find(ctx, o, t, function, live.Version{})
}

// triggersOf returns the HTTPTriggers that lead only to a function.
func (o *Objects) triggersOf(ctx context.Context, t tenant.Tenant, function string) ([]fissionv1.HTTPTrigger, error) {
	return relation[fissionv1.HTTPTrigger, *fissionv1.HTTPTrigger]{
		name: triggersByFunction, kind: quota.HTTPTriggers(), list: &fissionv1.HTTPTriggerList{},
		has: func(trigger *fissionv1.HTTPTrigger, key string) bool {
			return leadsTo(trigger.Spec.FunctionReference, key)
		},
	}.find(ctx, o, t, function, live.Version{})
}

// triggersAt returns the HTTPTriggers that have a [routeKey]. written may be zero.
func (o *Objects) triggersAt(
	ctx context.Context, t tenant.Tenant, key string, written live.Version,
) ([]fissionv1.HTTPTrigger, error) {
	return relation[fissionv1.HTTPTrigger, *fissionv1.HTTPTrigger]{
		name: triggersByRoute, kind: quota.HTTPTriggers(), list: &fissionv1.HTTPTriggerList{},
		has: func(trigger *fissionv1.HTTPTrigger, key string) bool { return routeKey(trigger) == key },
	}.find(ctx, o, t, key, written)
}

// timersOf returns the TimeTriggers that call only a function.
func (o *Objects) timersOf(ctx context.Context, t tenant.Tenant, function string) ([]fissionv1.TimeTrigger, error) {
	return relation[fissionv1.TimeTrigger, *fissionv1.TimeTrigger]{
		name: timersByFunction, kind: quota.TimeTriggers(), list: &fissionv1.TimeTriggerList{},
		has: func(timer *fissionv1.TimeTrigger, key string) bool {
			return leadsTo(timer.Spec.FunctionReference, key)
		},
	}.find(ctx, o, t, function, live.Version{})
}

// find returns the objects that have the key, sorted by name. The index only suggests
// names: each object is read from the API server, and checked again.
func (r relation[T, P]) find(
	ctx context.Context, o *Objects, t tenant.Tenant, key string, written live.Version,
) ([]T, error) {
	candidates, err := r.candidates(ctx, o, t, Query{Namespace: t.Name, Relation: r.name, Key: key, Written: written})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(candidates, func(a, b P) int { return strings.Compare(a.GetName(), b.GetName()) })
	var found []T
	for _, obj := range candidates {
		if r.has(obj, key) {
			found = append(found, *obj)
		}
	}
	return found, nil
}

func (r relation[T, P]) candidates(ctx context.Context, o *Objects, t tenant.Tenant, q Query) (all []P, err error) {
	q.Count, err = o.Count(ctx, t, r.kind)
	if err != nil || q.Count == 0 {
		return nil, err
	}
	names, ok := o.Index.Lookup(ctx, q)
	if !ok {
		return r.all(ctx, o, t)
	}
	for _, name := range names {
		obj, err := find[T, P](ctx, o.Client, t, name)
		if err != nil {
			return nil, err
		}
		if obj != nil {
			all = append(all, obj)
		}
	}
	return all, nil
}

func (r relation[T, P]) all(ctx context.Context, o *Objects, t tenant.Tenant) (all []P, err error) {
	if err := o.List(ctx, t, r.list); err != nil {
		return nil, err
	}
	err = meta.EachListItem(r.list, func(item runtime.Object) error {
		all = append(all, item.(P))
		return nil
	})
	return all, err
}

// Count returns how many objects of a kind the tenant has.
func (o *Objects) Count(ctx context.Context, t tenant.Tenant, kind quota.Kind) (int64, error) {
	return quota.Count(ctx, o.Client, t.Name, fissionv1.GroupVersion.WithKind(kind.Kind))
}

// checkQuota refuses one more object of a kind to a tenant that has used up its quota.
func (w *Writer) checkQuota(ctx context.Context, t tenant.Tenant, kind quota.Kind) error {
	quotas := w.Plans.Of(t).Quotas
	if kind.Limit(quotas) == 0 {
		return nil
	}
	used, err := w.Count(ctx, t, kind)
	if err != nil {
		return err
	}
	return kind.Check(quotas, int(used))
}

// inUse reports whether a function, other than the one named by except, runs a Package. written may be zero.
func (o *Objects) inUse(ctx context.Context, t tenant.Tenant, pkg, except string, written live.Version) (bool, error) {
	users, err := o.functionsOf(ctx, t, pkg, written)
	return slices.ContainsFunc(users, func(fn fissionv1.Function) bool { return fn.Name != except }), err
}
