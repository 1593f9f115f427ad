package deploy

import (
	"context"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	// deletingAnnotation is on the settings from the start of a delete. They expire deletingTime later.
	deletingAnnotation = "tenon.dev/deleting"
	deletingTime       = 10 * time.Second
)

// Delete removes a function with its triggers, packages, archives and logs.
func (s *Service) Delete(ctx context.Context, t tenant.Tenant, name string) (*fissionv1.Function, error) {
	var r *removal
	err := s.write(ctx, t, func(ctx context.Context) (err error) {
		if r, err = s.survey(ctx, t, name); err != nil {
			return err
		}
		if r.function == nil {
			return apierror.NotFound("function", name)
		}
		if beingCreated(r.settings) {
			return overtaken(name)
		}
		if err := s.condemn(ctx, r); err != nil {
			return err
		}
		return s.carryOut(ctx, r, true)
	})
	if err != nil {
		return nil, err
	}
	s.Witnesses.Await(ctx, r.change)
	s.free(ctx, t, r)
	return r.function, nil
}

// condemn has the function expire, so that the scheduler ends a delete which is cut short.
func (s *Service) condemn(ctx context.Context, r *removal) error {
	if !r.settings.MadeFor(r.function) || r.settings.Labels[functionLabel] == "" {
		return nil
	}
	before := r.settings.DeepCopy()
	metav1.SetMetaDataAnnotation(&r.settings.ObjectMeta, deletingAnnotation, "true")
	r.settings.Spec.ExpiresAt = &metav1.Time{Time: time.Now().Add(deletingTime)}
	err := s.Client.Patch(ctx, r.settings, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	if apierrors.IsNotFound(err) {
		return overtaken(r.name)
	}
	if err != nil && strings.Contains(err.Error(), "database space exceeded") {
		return nil // a cluster's etcd that is full takes only deletes
	}
	return err
}

// doomed reports whether f is what a create or a delete has left, and is about to expire.
func doomed(f *Function) bool {
	return f.Settings.MadeFor(f.Function) && f.Settings.Spec.ExpiresAt != nil &&
		f.Settings.Annotations[creatingAnnotation]+f.Settings.Annotations[deletingAnnotation] != ""
}

// Expire deletes a function if its stored settings say that its time is up.
func (s *Service) Expire(ctx context.Context, t tenant.Tenant, name string) error {
	r, err := s.survey(ctx, t, name)
	if err != nil || r.settings == nil || r.settings.Spec.ExpiresAt == nil || time.Now().Before(r.settings.Spec.ExpiresAt.Time) {
		return err
	}
	if r.function == nil && r.settings.Labels[functionLabel] == "" || r.function != nil && !r.settings.MadeFor(r.function) {
		return nil
	}
	if err := s.carryOut(ctx, r, r.settings.Annotations[creatingAnnotation] == ""); err != nil && !r.lost {
		return err
	}
	s.Log.Info("function expired", "namespace", t.Name, "function", name)
	s.free(ctx, t, r)
	return nil
}

// removeLeftovers deletes the settings, if they are still there, and what the console has made along with them.
func (s *Service) removeLeftovers(ctx context.Context, t tenant.Tenant, settings *tenonv1.FunctionSettings) error {
	r, err := s.survey(ctx, t, settings.Name)
	if err != nil || r.settings == nil || r.settings.UID != settings.UID {
		return err
	}
	if r.function != nil && !beingCreated(settings) {
		return nameTaken("function", settings.Name) // it has been made since they seemed to be left over
	}
	if r.function != nil && !settings.MadeFor(r.function) {
		// Another client's function has taken the name. It stays, and so does the Package that it runs.
		runs := r.function.Spec.Package.PackageRef.Name
		r.packages = slices.DeleteFunc(r.packages, func(pkg fissionv1.Package) bool { return pkg.Name == runs })
		r.function = nil
	}
	if err := s.carryOut(ctx, r, false); err != nil {
		return err
	}
	s.free(ctx, t, r)
	return nil
}

// removal is what goes with a function.
type removal struct {
	name string
	// triggers and timers lead only to the function.
	triggers []fissionv1.HTTPTrigger
	timers   []fissionv1.TimeTrigger
	// packages are those that the console made for it and the one that it runs, unless another function runs them.
	packages []fissionv1.Package
	// Either may be nil.
	function *fissionv1.Function
	settings *tenonv1.FunctionSettings

	change live.Change
	freed  []tenonv1.Blob
	// lost is set if someone else deleted the Function first.
	lost bool
}

// holders returns the objects that have a function's name. Either may be nil.
func (s *Service) holders(
	ctx context.Context, t tenant.Tenant, name string,
) (*fissionv1.Function, *tenonv1.FunctionSettings, error) {
	fn, err := find[fissionv1.Function](ctx, s.Client, t, name)
	if err != nil {
		return nil, nil, err
	}
	settings, err := find[tenonv1.FunctionSettings](ctx, s.Client, t, name)
	return fn, settings, err
}

// version changes when the name gets another holder, or its settings are written. It is blank if it has none.
func (r *removal) version() (version string) {
	if r.function != nil {
		version = string(r.function.UID) + r.function.Spec.Package.PackageRef.Name
	}
	if r.settings != nil {
		version += string(r.settings.UID) + r.settings.ResourceVersion
	}
	return version
}

// survey reads the name's holders before and after the rest. So all that is
// found is theirs, and not of a function that has been made again meanwhile.
func (s *Service) survey(ctx context.Context, t tenant.Tenant, name string) (r *removal, err error) {
	r = &removal{name: name, change: live.Change{Namespace: t.Name}}
	r.function, r.settings, err = s.holders(ctx, t, name)
	before := r.version()
	if err != nil || before == "" {
		return r, err
	}
	var reads errgroup.Group
	reads.Go(func() (err error) {
		r.triggers, err = s.triggersOf(ctx, t, name)
		return err
	})
	reads.Go(func() (err error) {
		r.timers, err = s.timersOf(ctx, t, name)
		return err
	})
	reads.Go(func() (err error) {
		r.packages, err = s.unsharedPackages(ctx, t, name, r.function)
		return err
	})
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	r.function, r.settings, err = s.holders(ctx, t, name)
	if err == nil && r.version() != before {
		err = overtaken(name)
	}
	return r, err
}

// unsharedPackages returns what [removal.packages] holds. fn may be nil.
func (s *Service) unsharedPackages(
	ctx context.Context, t tenant.Tenant, name string, fn *fissionv1.Function,
) (unshared []fissionv1.Package, err error) {
	packages, err := s.packagesOf(ctx, t, name)
	if err != nil {
		return nil, err
	}
	if fn != nil {
		runs := fn.Spec.Package.PackageRef.Name
		if !slices.ContainsFunc(packages, func(pkg fissionv1.Package) bool { return pkg.Name == runs }) {
			pkg, err := find[fissionv1.Package](ctx, s.Client, t, runs)
			if err != nil {
				return nil, err
			}
			if pkg != nil {
				packages = append(packages, *pkg)
			}
		}
	}
	for _, pkg := range packages {
		shared, err := s.inUse(ctx, t, pkg.Name, name, live.Version{})
		if err != nil {
			return nil, err
		}
		if !shared {
			unshared = append(unshared, pkg)
		}
	}
	return unshared, nil
}

// carryOut deletes what the console made for the function and, with all, whatever else is only its.
// The Function and then the settings go last, so that whoever tries again finds them.
func (s *Service) carryOut(ctx context.Context, r *removal, all bool) error {
	for _, obj := range r.dependents(all) {
		if _, err := s.remove(ctx, obj); err != nil {
			return err
		}
	}
	if r.function != nil {
		removed, err := s.remove(ctx, r.function)
		if err != nil {
			return err
		}
		r.change.Function, r.lost = live.Deleted(r.function), !removed
	}
	if r.settings != nil {
		if _, err := s.remove(ctx, r.settings); err != nil {
			return err
		}
		for _, revision := range r.settings.Spec.Revisions {
			r.freed = append(r.freed, revision.Blobs()...)
		}
	}
	if r.lost {
		return apierror.NotFound("function", r.name)
	}
	return nil
}

func (r *removal) dependents(all bool) (objects []client.Object) {
	ours := func(obj client.Object) bool { return obj.GetLabels()[functionLabel] == r.name }
	for _, trigger := range r.triggers {
		if all || ours(&trigger) {
			objects, r.change.Triggers = append(objects, &trigger), append(r.change.Triggers, live.Deleted(&trigger))
		}
	}
	for _, timer := range r.timers {
		if all {
			objects = append(objects, &timer)
		}
	}
	for _, pkg := range r.packages {
		if all || ours(&pkg) {
			objects, r.freed = append(objects, &pkg), append(r.freed, blobsOf(pkg.Spec.Source, pkg.Spec.Deployment)...)
		}
	}
	return objects
}

// free drops what lies outside the Kubernetes API.
func (s *Service) free(ctx context.Context, t tenant.Tenant, r *removal) {
	if s.release(ctx, t, r.freed); r.function != nil {
		s.tidy(ctx, t, "drop logs", func(ctx context.Context) error { return s.Logs.Forget(ctx, t.UID, r.function.UID) })
	}
}
