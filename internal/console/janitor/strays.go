package janitor

import (
	"context"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/console/deploy"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// sweepPackages deletes a function's stray Packages if the caches show any, and queues the function again for those
// that are still too young.
func (j *Janitor) sweepPackages(ctx context.Context, t tenant.Tenant, name string, cached versions.Objects) error {
	unused := slices.DeleteFunc(slices.Clone(j.packages.Get(t.Name, name)), func(pkg *fissionv1.Package) bool {
		return slices.ContainsFunc(j.functions.Get(t.Name, pkg.Name), func(fn *fissionv1.Function) bool {
			return fn.Name != name
		})
	})
	due, next := strays(cached, unused, time.Now())
	if !next.IsZero() {
		j.queue.AddAfter(types.NamespacedName{Namespace: t.Name, Name: name}, time.Until(next))
	}
	if len(due) == 0 {
		return nil
	}
	return j.removeStrays(ctx, t, name)
}

// removeStrays deletes a function's stray Packages, going by the API server and not by the caches. It reads the
// Packages before the Function, so the Function is at least as new as any update whose Package it has seen.
func (j *Janitor) removeStrays(ctx context.Context, t tenant.Tenant, function string) error {
	now := time.Now()
	packages, err := j.objects.PackagesOf(ctx, t, function)
	if err != nil {
		return err
	}
	var objects versions.Objects
	f, err := j.objects.Get(ctx, t, function)
	if err == nil {
		objects = f.Objects()
	} else if !apierror.HasStatus(err, http.StatusNotFound) {
		return err
	}
	due, _ := strays(objects, pointers(packages), now)
	for _, pkg := range due {
		removed, err := j.objects.RemovePackageIfUnused(ctx, t, f, pkg)
		if err != nil {
			return err
		}
		if removed {
			j.log.Info("deleted a package that a deploy had left", "namespace", t.Name, "package", pkg.Name)
		}
	}
	return nil
}

// strays returns those of the Packages which the console has made for a function that are due to be deleted. next is
// when one more is due, or zero. The Function in o may be nil.
//
// A candidate that the function does not name is due a while after its build has ended. Any other Package is due once
// no deploy can be still at work on it. That stays, however, unless the console decides what the function runs: an
// import, or the tenant, may still want it.
func strays(
	o versions.Objects, packages []*fissionv1.Package, now time.Time,
) (due []*fissionv1.Package, next time.Time) {
	for _, pkg := range packages {
		if o.Function != nil && deploy.NeedsPackage(o.Function, o.Versions, pkg.Name) {
			continue
		}
		at := pkg.CreationTimestamp.Add(deploy.UnfinishedTTL)
		switch _, candidate := pkg.Annotations[deploy.CandidateAnnotation]; {
		case candidate && deploy.IsBuilding(pkg):
			continue // the end of its build is an event
		case candidate:
			ended := []time.Time{pkg.CreationTimestamp.Time, pkg.Status.LastUpdateTimestamp.Time}
			at = slices.MaxFunc(ended, time.Time.Compare).Add(deploy.CandidateTTL)
		case o.Function == nil || !runsConsoleCode(o, packages):
			continue
		}
		if !now.Before(at) {
			due = append(due, pkg)
		} else if next.IsZero() || at.Before(next) {
			next = at
		}
	}
	return due, next
}

// runsConsoleCode reports whether a function runs a version, or one of the Packages that the console made for it.
func runsConsoleCode(o versions.Objects, packages []*fissionv1.Package) bool {
	named := func(pkg *fissionv1.Package) bool { return pkg.Name == o.Function.Spec.Package.PackageRef.Name }
	return o.Published() != nil || slices.ContainsFunc(packages, named)
}

func pointers[T any](items []T) []*T {
	all := make([]*T, len(items))
	for i := range items {
		all[i] = &items[i]
	}
	return all
}
