package versioning

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

const (
	// DefaultRetain is how many versions a function keeps unless its spec.versioning says otherwise.
	DefaultRetain = 10
	// HeldAnnotation has the time at which a request began to load the version.
	HeldAnnotation = "tenon.dev/held"
	// holdTime is longer than a request takes to load a version and to point at it.
	holdTime = 3 * time.Minute
)

// retained returns how many of its newest versions a function keeps. prunes is false if it keeps them all, as one does
// that has neither spec.versioning nor anything to do with the console.
func retained(fn *fissionv1.Function) (count int, prunes bool) {
	if v := fn.Spec.Versioning; v != nil && v.Retain != nil {
		return max(*v.Retain, 1), true
	}
	ours := fn.Labels[ConsoleLabel] != "" || fn.Annotations[tenonv1.VersionAnnotation] != ""
	return DefaultRetain, ours || fn.Spec.Versioning != nil
}

// surplus returns the versions that retention lets go, the oldest first. used names those that must stay. next is when
// there may be more, or zero.
func surplus(
	o versions.Objects, used map[string]bool, now time.Time,
) (all []*fissionv1.FunctionVersion, next time.Time) {
	count, prunes := retained(o.Function)
	if !prunes {
		return nil, next
	}
	var previous int64 // where a rollback of production would go
	if history := tenonv1.History(o.Function); len(history) > 0 {
		previous = history[len(history)-1].Sequence
	}
	own := ownVersions(o)
	if len(own) <= count {
		return nil, next
	}
	// The newest versions that nothing uses may be of deploys that are still loading. They push out no other.
	settled := len(own)
	for settled > 0 && !used[own[settled-1].Name] && now.Before(deployedBy(own[settled-1])) {
		settled--
		next = deployedBy(own[settled])
	}
	for i, v := range own[:max(0, settled-count)] {
		until := heldUntil(v, now)
		if settled-i <= DefaultRetain && deployedBy(v).After(until) { // a later deploy may have overtaken its own
			until = deployedBy(v)
		}
		switch {
		case used[v.Name], v.Spec.Sequence == previous:
		case !now.Before(until):
			all = append(all, v)
		case next.IsZero() || until.Before(next):
			next = until
		}
	}
	return all, next
}

// deployedBy returns when the deploy that made a version has surely ended, or zero if no deploy made it.
func deployedBy(v *fissionv1.FunctionVersion) time.Time {
	if v.Labels[ConsoleLabel] == "" {
		return time.Time{}
	}
	return v.CreationTimestamp.Add(holdTime)
}

// heldUntil returns when the last [Store.Hold] of a version ends, or zero.
func heldUntil(v *fissionv1.FunctionVersion, now time.Time) time.Time {
	since, err := time.Parse(time.RFC3339, v.Annotations[HeldAnnotation])
	if err != nil || since.After(now.Add(holdTime)) { // no clock is that far ahead
		return time.Time{}
	}
	return since.Add(holdTime)
}

// usedBy returns the names of the versions that production, an alias or one of the triggers uses.
func usedBy(o versions.Objects, triggers []client.Object) map[string]bool {
	used := map[string]bool{}
	for _, name := range pointedAt(o) {
		used[name] = true
	}
	for _, trigger := range triggers {
		used[referenceOf(trigger).Version] = true
	}
	for _, v := range o.Versions {
		if snapshotPackage(v) != "" && snapshotPackage(v) == o.Function.Spec.Package.PackageRef.Name {
			used[v.Name] = true
		}
		for _, alias := range o.Aliases {
			if alias.Spec.PackageDigest == v.Spec.PackageDigest && v == resolve(o, alias) {
				used[v.Name] = true
			}
		}
	}
	return used
}

// resolve returns the first version of an alias as its spec has it, or nil.
func resolve(o versions.Objects, alias *fissionv1.FunctionAlias) *fissionv1.FunctionVersion {
	if alias.Spec.PackageDigest == "" {
		return o.Version(alias.Spec.Version)
	}
	for _, v := range slices.Backward(ownVersions(o)) {
		if v.Spec.PackageDigest == alias.Spec.PackageDigest && v.Annotations[tenonv1.FailureAnnotation] == "" {
			return v
		}
	}
	return nil
}

// snapshotPackage returns the name of the copy of its Package that Fission's CLI makes for a version, or "".
func snapshotPackage(v *fissionv1.FunctionVersion) string {
	if name := v.Spec.Snapshot.Package.PackageRef.Name; v.Spec.Code == nil && name == v.Name+"-pkg" {
		return name
	}
	return ""
}

// referenceOf returns the function of any kind of trigger.
func referenceOf(trigger runtime.Object) fissionv1.FunctionReference {
	switch trigger := trigger.(type) {
	case *fissionv1.HTTPTrigger:
		return trigger.Spec.FunctionReference
	case *fissionv1.TimeTrigger:
		return trigger.Spec.FunctionReference
	case *fissionv1.KubernetesWatchTrigger:
		return trigger.Spec.FunctionReference
	case *fissionv1.MessageQueueTrigger:
		return trigger.Spec.FunctionReference
	}
	return fissionv1.FunctionReference{}
}

// InUse returns the names of the versions that must not be deleted, because production, an alias or a trigger uses
// them. It lists the tenant's triggers.
func (s *Store) InUse(ctx context.Context, o versions.Objects) (map[string]bool, error) {
	lists := []client.ObjectList{
		&fissionv1.HTTPTriggerList{}, &fissionv1.TimeTriggerList{},
		&fissionv1.KubernetesWatchTriggerList{}, &fissionv1.MessageQueueTriggerList{},
	}
	var reads errgroup.Group
	for _, list := range lists {
		reads.Go(func() error { return s.Client.List(ctx, list, client.InNamespace(o.Function.Namespace)) })
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	var triggers []client.Object
	for _, list := range lists {
		items, _ := meta.ExtractList(list) // it fails only for what is no list
		for _, item := range items {
			triggers = append(triggers, item.(client.Object))
		}
	}
	return usedBy(o, triggers), nil
}

// Hold keeps retention from deleting one of a function's versions for the next minutes. A request calls it before it
// loads an existing version to point at it. It writes only to a version that is close to being deleted.
func (s *Store) Hold(ctx context.Context, o versions.Objects, v *fissionv1.FunctionVersion) error {
	count, prunes := retained(o.Function)
	own := ownVersions(o)
	at, _ := slices.BinarySearchFunc(own, v, bySequence)
	if !prunes || len(own)-at <= count/2 {
		return nil
	}
	held := v.DeepCopy()
	metav1.SetMetaDataAnnotation(&held.ObjectMeta, HeldAnnotation, time.Now().UTC().Format(time.RFC3339))
	err := s.Client.Patch(ctx, held, client.MergeFrom(v))
	if apierrors.IsNotFound(err) {
		return apierror.NotFound("version", v.Name)
	}
	return err
}

// Prune deletes the versions of a function that retention lets go. The [Controller] calls it whenever there are any.
//
// An alias or a trigger may come to name a version while it is being deleted. So Prune looks once more afterwards, and
// puts such a version back before its code is freed.
func (s *Store) Prune(ctx context.Context, t tenant.Tenant, name string) error {
	o, err := s.Read(ctx, t, name)
	if err != nil {
		return err
	}
	used, err := s.InUse(ctx, o)
	if err != nil {
		return err
	}
	all, _ := surplus(o, used, time.Now())
	var deleted []*fissionv1.FunctionVersion
	var failure error
	for _, v := range all {
		// The resource version tells of a Hold since the read.
		failure = s.Client.Delete(ctx, v, client.Preconditions{UID: &v.UID, ResourceVersion: &v.ResourceVersion})
		if failure != nil {
			break
		}
		deleted = append(deleted, v)
	}
	if len(deleted) == 0 {
		return failure
	}
	return errors.Join(failure, s.freeOrRestore(ctx, t, name, deleted))
}

func (s *Store) freeOrRestore(
	ctx context.Context, t tenant.Tenant, name string, deleted []*fissionv1.FunctionVersion,
) error {
	o, err := s.Read(ctx, t, name)
	if err != nil {
		return err // storage frees the archives by itself, only later
	}
	o.Versions = append(o.Versions, deleted...)
	used, err := s.InUse(ctx, o)
	if err != nil {
		return err
	}
	var errs []error
	for _, v := range deleted {
		if used[v.Name] && v.Of(o.Function) {
			errs = append(errs, s.putBack(ctx, v))
		} else {
			errs = append(errs, s.free(ctx, v))
		}
	}
	return errors.Join(errs...)
}

// putBack creates a version that has just been deleted. Nothing else has a copy, so it tries for some seconds, also if
// ctx ends.
func (s *Store) putBack(ctx context.Context, v *fissionv1.FunctionVersion) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), workTimeout)
	defer cancel()
	backoff := wait.Backoff{Steps: 8, Duration: 50 * time.Millisecond, Factor: 2}
	return retry.OnError(backoff, func(error) bool { return ctx.Err() == nil }, func() error {
		v.UID, v.ResourceVersion = "", ""
		return client.IgnoreAlreadyExists(quota.Create(ctx, s.Client, v))
	})
}

// Delete deletes versions, whatever uses them, with the archives and the Packages that only they have.
func (s *Store) Delete(ctx context.Context, all ...*fissionv1.FunctionVersion) error {
	for _, v := range all {
		if err := s.deleteExact(ctx, v); err != nil {
			return err
		}
	}
	return s.free(ctx, all...)
}

// free follows the deletion of versions. It releases only archives of the console's: a user's manifest may name any
// other, so storage keeps that for its retention.
func (s *Store) free(ctx context.Context, all ...*fissionv1.FunctionVersion) error {
	var archives []fissionv1.Blob
	for _, v := range all {
		if v.Labels[ConsoleLabel] != "" {
			archives = append(archives, v.Spec.Code.Blobs()...)
		}
		pkg, err := find[fissionv1.Package](ctx, s.Client, v.Namespace, snapshotPackage(v))
		if pkg != nil && owningVersion(pkg).UID == v.UID {
			err = s.deleteExact(ctx, pkg)
		}
		if err != nil {
			return err
		}
	}
	if len(archives) > 0 {
		_ = s.Archives.Release(ctx, archives) // storage frees them by itself too, only later
	}
	return nil
}

// owningVersion returns the reference to the FunctionVersion that owns a Package, or the zero value.
func owningVersion(pkg *fissionv1.Package) metav1.OwnerReference {
	if owners := pkg.OwnerReferences; len(owners) == 1 && owners[0].Kind == "FunctionVersion" {
		return owners[0]
	}
	return metav1.OwnerReference{}
}

// deleteExact deletes this very object, and not a later one of the same name. It may be gone already.
func (s *Store) deleteExact(ctx context.Context, obj client.Object) error {
	err := s.Client.Delete(ctx, obj, client.Preconditions{UID: new(obj.GetUID())})
	if apierrors.IsConflict(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}
