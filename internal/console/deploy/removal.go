package deploy

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// Removal is the set of objects that go when a function is deleted.
type Removal struct {
	// Function and Settings are the objects that have the function's name. Either may be nil.
	Function *fissionv1.Function
	Settings *tenonv1.FunctionSettings
	// AlreadyGone is set by [Objects.Remove] if someone else deleted the Function first.
	AlreadyGone bool

	name string
	// triggers and timers are those that lead only to the function.
	triggers []fissionv1.HTTPTrigger
	timers   []fissionv1.TimeTrigger
	// packages are those that the console made for the function, and the one that it runs.
	// Any that another function runs is left out.
	packages []fissionv1.Package
	// versions and aliases are the Function's. Those that an earlier function has left are collected by themselves.
	versions []*fissionv1.FunctionVersion
	aliases  []*fissionv1.FunctionAlias
	// canary is that of the last roll-out, or nil.
	canary *fissionv1.CanaryConfig

	// Remove fills in these: what the observers have to see, and the archives that the deleted objects named.
	change live.Change
	freed  []fissionv1.Blob
}

// Scope says which of the triggers and packages of a [Removal] are deleted.
type Scope int

const (
	// ConsoleMade takes only those that the console made for the function, as after a create that has failed.
	ConsoleMade Scope = iota
	// Everything also takes schedules, and what other clients made for this function alone.
	Everything
)

// findByName returns the Function and the settings that have a name. Either may be nil.
func (o *Objects) findByName(
	ctx context.Context, t tenant.Tenant, name string,
) (*fissionv1.Function, *tenonv1.FunctionSettings, error) {
	fn, err := find[fissionv1.Function](ctx, o.Client, t, name)
	if err != nil {
		return nil, nil, err
	}
	settings, err := find[tenonv1.FunctionSettings](ctx, o.Client, t, name)
	return fn, settings, err
}

// version returns a text that changes when the Function is replaced or gets other code, or the settings are
// written. It is blank if neither object exists.
func (r *Removal) version() (version string) {
	if r.Function != nil {
		version = string(r.Function.UID) + r.Function.Spec.Package.PackageRef.Name +
			r.Function.Annotations[tenonv1.VersionAnnotation]
	}
	if r.Settings != nil {
		version += string(r.Settings.UID) + r.Settings.ResourceVersion
	}
	return version
}

// PlanRemoval finds what goes with a function, and deletes nothing. It reads the Function and the settings both before
// and after the other objects, and fails with a conflict if they have changed. So all that it finds belongs to this
// function, and not to one that has been created under the same name meanwhile.
func (o *Objects) PlanRemoval(ctx context.Context, t tenant.Tenant, name string) (r *Removal, err error) {
	r = &Removal{name: name, change: live.Change{Namespace: t.Name}}
	r.Function, r.Settings, err = o.findByName(ctx, t, name)
	before := r.version()
	if err != nil || before == "" {
		return r, err
	}
	var reads errgroup.Group
	reads.Go(func() (err error) {
		r.triggers, err = o.triggersOf(ctx, t, name)
		return err
	})
	reads.Go(func() (err error) {
		r.timers, err = o.timersOf(ctx, t, name)
		return err
	})
	reads.Go(func() (err error) {
		r.packages, err = o.unsharedPackages(ctx, t, name, r.Function)
		return err
	})
	reads.Go(func() error {
		f, err := o.findVersioned(ctx, t, name)
		if f != nil {
			r.versions, r.aliases = f.Versions, f.Aliases
		}
		return err
	})
	reads.Go(func() (err error) {
		r.canary, err = find[fissionv1.CanaryConfig](ctx, o.Client, t, RolloutName(name))
		return err
	})
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	r.Function, r.Settings, err = o.findByName(ctx, t, name)
	if err == nil && r.version() != before {
		err = conflict(name)
	}
	return r, err
}

// unsharedPackages returns the packages of a [Removal]. fn may be nil.
func (o *Objects) unsharedPackages(
	ctx context.Context, t tenant.Tenant, name string, fn *fissionv1.Function,
) (unshared []fissionv1.Package, err error) {
	packages, err := o.PackagesOf(ctx, t, name)
	if err != nil {
		return nil, err
	}
	if fn != nil {
		runs := fn.Spec.Package.PackageRef.Name
		if !slices.ContainsFunc(packages, func(pkg fissionv1.Package) bool { return pkg.Name == runs }) {
			pkg, err := find[fissionv1.Package](ctx, o.Client, t, runs)
			if err != nil {
				return nil, err
			}
			if pkg != nil {
				packages = append(packages, *pkg)
			}
		}
	}
	for _, pkg := range packages {
		shared, err := o.inUse(ctx, t, pkg.Name, name, live.Version{})
		if err != nil {
			return nil, err
		}
		if !shared {
			unshared = append(unshared, pkg)
		}
	}
	return unshared, nil
}

// Remove deletes the objects of a removal. The Function goes before its versions, so that it never lacks the one that
// it runs. The settings go last, so that whoever tries again after a failure still finds them.
func (o *Objects) Remove(ctx context.Context, r *Removal, scope Scope) error {
	for _, obj := range r.dependents(scope) {
		if _, err := o.deleteExact(ctx, obj); err != nil {
			return err
		}
	}
	if r.Function != nil {
		removed, err := o.deleteExact(ctx, r.Function)
		if err != nil {
			return err
		}
		r.change.Function = live.Deleted(r.Function)
		r.AlreadyGone = !removed
		if err := o.store().Delete(ctx, r.versions...); err != nil {
			return err
		}
	}
	if r.Settings != nil {
		if _, err := o.deleteExact(ctx, r.Settings); err != nil {
			return err
		}
		for _, revision := range r.Settings.Spec.Revisions {
			r.freed = append(r.freed, revision.Blobs()...)
		}
	}
	if r.AlreadyGone {
		return apierror.NotFound("function", r.name)
	}
	return nil
}

// dependents returns the triggers, stages and packages that are in scope, and adds them to r.change and r.freed.
func (r *Removal) dependents(scope Scope) (objects []client.Object) {
	all := scope == Everything
	ours := func(obj client.Object) bool { return obj.GetLabels()[FunctionLabel] == r.name }
	for _, trigger := range r.triggers {
		if all || ours(&trigger) {
			objects = append(objects, &trigger)
			r.change.Triggers = append(r.change.Triggers, live.Deleted(&trigger))
		}
	}
	if r.canary != nil && ours(r.canary) {
		objects = append(objects, r.canary)
	}
	for _, alias := range r.aliases {
		if all || ours(alias) {
			objects = append(objects, alias)
			r.change.Aliases = append(r.change.Aliases, live.Deleted(alias))
		}
	}
	for _, timer := range r.timers {
		if all {
			objects = append(objects, &timer)
		}
	}
	for _, pkg := range r.packages {
		if all || ours(&pkg) {
			objects = append(objects, &pkg)
			r.freed = append(r.freed, blobsOf(&pkg)...)
		}
	}
	return objects
}

// FreeStorage follows [Objects.Remove]. It drops what the function had outside the Kubernetes API: its archives and its
// logs.
func (o *Objects) FreeStorage(ctx context.Context, t tenant.Tenant, r *Removal) {
	o.releaseArchives(ctx, t, r.freed)
	if r.Function != nil {
		o.bestEffort(ctx, t, "drop logs", func(ctx context.Context) error {
			return o.Logs.Forget(ctx, t.UID, r.Function.UID)
		})
	}
}
