// Package versioning makes, keeps and removes the versions of functions.
//
// [Store] does so for the console and for the [Controller], which runs on the leader. What a call reaches is decided
// in package versions. The Store's errors are an [apierror.Error], or those of the API server. After a conflict, the
// caller reads the objects again and repeats the step.
package versioning

import (
	"context"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

// Archives is the storage of code.
type Archives interface {
	PutWithin(ctx context.Context, q blobs.Quota, content *io.SectionReader) (id, sum string, err error)
	// Release frees those of the archives that no object names any more.
	Release(ctx context.Context, archives []fissionv1.Blob) error
}

// Observers are the routers and the executor, which serve calls from their caches of the objects.
type Observers interface {
	// Await reports whether every observer has seen the change within a few seconds.
	Await(ctx context.Context, change live.Change) bool
}

// FewObjects is how many objects of a kind are listed faster than those of one function are looked up and read.
const FewObjects = 50

// Index spares a Store the list of a namespace's versions or aliases, which costs more the more it has.
type Index interface {
	// NamesOf suggests which objects of a kind are a function's. If it returns false, the Store lists them.
	NamesOf(ctx context.Context, namespace, function string, kind quota.Kind) (names []string, ok bool)
}

// Store reads and writes a function's versions. It keeps no state.
type Store struct {
	// Client reads from the API server, and not from a cache.
	Client   client.Client
	Archives Archives
	// Observers are needed only by Adopt.
	Observers Observers
	// Index may be nil.
	Index Index
}

// Read returns a function's objects, with its versions by sequence. It leaves out the versions of an earlier function
// of the name. If there is no such Function, the error is a 404.
func (s *Store) Read(ctx context.Context, t tenant.Tenant, name string) (o versions.Objects, err error) {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return o, apierror.NotFound("function", name)
	}
	var reads errgroup.Group
	reads.Go(func() (err error) {
		o.Function, err = find[fissionv1.Function](ctx, s.Client, t.Name, name)
		return err
	})
	reads.Go(func() (err error) {
		o.Settings, err = find[tenonv1.FunctionSettings](ctx, s.Client, t.Name, name)
		return err
	})
	reads.Go(func() error { return s.list(ctx, t.Name, name, &o) })
	if err := reads.Wait(); err != nil {
		return versions.Objects{}, err
	}
	if o.Function == nil {
		return versions.Objects{}, apierror.NotFound("function", name)
	}
	return s.complete(ctx, o)
}

// list fills in the versions and the aliases that name a function.
func (s *Store) list(ctx context.Context, namespace, function string, o *versions.Objects) error {
	var reads errgroup.Group
	reads.Go(func() (err error) {
		o.Versions, err = s.versionsOf(ctx, namespace, function)
		return err
	})
	reads.Go(func() (err error) {
		o.Aliases, err = s.aliasesOf(ctx, namespace, function)
		return err
	})
	return reads.Wait()
}

func (s *Store) versionsOf(ctx context.Context, namespace, function string) ([]*fissionv1.FunctionVersion, error) {
	if names, ok := s.namesOf(ctx, namespace, function, quota.Versions()); ok {
		return findAll[fissionv1.FunctionVersion](ctx, s.Client, namespace, names)
	}
	var list fissionv1.FunctionVersionList
	labels := client.MatchingLabels{fissionv1.FunctionNameLabel: function}
	err := s.Client.List(ctx, &list, client.InNamespace(namespace), labels)
	return pointers(list.Items), err
}

// aliasesOf goes by the spec, since an alias that kubectl has made need have no label.
func (s *Store) aliasesOf(ctx context.Context, namespace, function string) ([]*fissionv1.FunctionAlias, error) {
	others := func(alias *fissionv1.FunctionAlias) bool { return alias.Spec.FunctionName != function }
	if names, ok := s.namesOf(ctx, namespace, function, quota.Aliases()); ok {
		found, err := findAll[fissionv1.FunctionAlias](ctx, s.Client, namespace, names)
		return slices.DeleteFunc(found, others), err
	}
	var list fissionv1.FunctionAliasList
	err := s.Client.List(ctx, &list, client.InNamespace(namespace))
	return slices.DeleteFunc(pointers(list.Items), others), err
}

func (s *Store) namesOf(ctx context.Context, namespace, function string, kind quota.Kind) ([]string, bool) {
	if s.Index == nil {
		return nil, false
	}
	return s.Index.NamesOf(ctx, namespace, function, kind)
}

// complete adds the versions that the pointers name and the list lacked, because they are newer than it or have no
// label. It drops the versions of other functions, and sorts the rest.
func (s *Store) complete(ctx context.Context, o versions.Objects) (versions.Objects, error) {
	for _, name := range pointedAt(o) {
		if o.Version(name) != nil {
			continue
		}
		v, err := find[fissionv1.FunctionVersion](ctx, s.Client, o.Function.Namespace, name)
		if err != nil {
			return versions.Objects{}, err
		}
		if v != nil {
			o.Versions = append(o.Versions, v)
		}
	}
	o.Versions = ownVersions(o)
	return o, nil
}

// pointedAt returns the names of the versions that the Function's annotation and its aliases name. Some may be blank.
func pointedAt(o versions.Objects) []string {
	names := []string{o.Function.Annotations[tenonv1.VersionAnnotation]}
	for _, alias := range o.Aliases {
		names = append(names, alias.Spec.Version, alias.Spec.SecondaryVersion, alias.Status.ResolvedVersion)
	}
	return names
}

// ownVersions returns a new slice of the function's versions, the oldest first.
func ownVersions(o versions.Objects) []*fissionv1.FunctionVersion {
	foreign := func(v *fissionv1.FunctionVersion) bool { return !v.Of(o.Function) }
	own := slices.DeleteFunc(slices.Clone(o.Versions), foreign)
	slices.SortFunc(own, bySequence)
	return own
}

// object is a pointer to one of the API's types.
type object[T any] interface {
	*T
	client.Object
}

// find returns nil for an object that does not exist, and for a name that no object can have.
func find[T any, P object[T]](ctx context.Context, c client.Reader, namespace, name string) (P, error) {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, nil
	}
	obj := P(new(T))
	if err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, obj); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return obj, nil
}

// findAll returns those of the named objects that exist.
func findAll[T any, P object[T]](ctx context.Context, c client.Reader, namespace string, names []string) ([]P, error) {
	const atOnce = 8
	found := make([]P, len(names))
	var reads errgroup.Group
	reads.SetLimit(atOnce)
	for i, name := range names {
		reads.Go(func() (err error) {
			found[i], err = find[T, P](ctx, c, namespace, name)
			return err
		})
	}
	err := reads.Wait()
	return slices.DeleteFunc(found, func(obj P) bool { return obj == nil }), err
}

func pointers[T any](items []T) []*T {
	all := make([]*T, len(items))
	for i := range items {
		all[i] = &items[i]
	}
	return all
}
