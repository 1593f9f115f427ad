package janitor

import (
	"context"
	"net/http"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/console/deploy"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// sweepPackages deletes a function's stray Packages if the caches show any, and queues the function again for those
// that are still too young.
func (j *Janitor) sweepPackages(ctx context.Context, t tenant.Tenant, fn *fissionv1.Function) error {
	packages := j.packages.Get(t.Name, fn.Name)
	var users []*fissionv1.Function
	for _, pkg := range packages {
		users = append(users, j.functions.Get(t.Name, pkg.Name)...)
	}
	due, next := strays(packages, users, time.Now())
	if !next.IsZero() {
		j.queue.AddAfter(client.ObjectKeyFromObject(fn), time.Until(next))
	}
	if len(due) == 0 {
		return nil
	}
	return j.removeStrays(ctx, t, fn.Name)
}

// removeStrays deletes a function's stray Packages, going by the API server and not by the caches. It reads the
// Packages before the Function, so the Function is at least as new as any update whose Package it has seen.
func (j *Janitor) removeStrays(ctx context.Context, t tenant.Tenant, function string) error {
	now := time.Now()
	packages, err := j.objects.PackagesOf(ctx, t, function)
	if err != nil {
		return err
	}
	fn, err := j.objects.Find(ctx, t, function)
	if apierror.HasStatus(err, http.StatusNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	due, _ := strays(pointers(packages), []*fissionv1.Function{fn}, now)
	for _, pkg := range due {
		removed, err := j.objects.RemovePackageIfUnused(ctx, t, pkg)
		if err != nil {
			return err
		}
		if removed {
			j.log.Info("deleted a package that an update had left", "namespace", t.Name, "package", pkg.Name)
		}
	}
	return nil
}

// strays returns the Packages that an update has left behind. A Package is a stray if the console made it for a
// function, no function runs it, and that function runs another Package that the console made for it. A stray is due
// once both Packages are too old for an update to be still at work on them. next is when one more is due, or zero.
//
// A Package stays if its function is missing, or runs a Package that the tenant made: an import, or the tenant, may
// still want it.
func strays(
	packages []*fissionv1.Package, functions []*fissionv1.Function, now time.Time,
) (due []*fissionv1.Package, next time.Time) {
	byName := map[string]*fissionv1.Package{}
	for _, pkg := range packages {
		byName[pkg.Name] = pkg
	}
	used := map[string]bool{}
	packageOf := map[string]*fissionv1.Package{}
	for _, fn := range functions {
		name := fn.Spec.Package.PackageRef.Name
		used[name] = true
		packageOf[fn.Name] = byName[name]
	}
	for _, pkg := range packages {
		function := pkg.Labels[deploy.FunctionLabel]
		current := packageOf[function]
		if used[pkg.Name] || function == "" || current == nil || current.Labels[deploy.FunctionLabel] != function {
			continue
		}
		created := []time.Time{pkg.CreationTimestamp.Time, current.CreationTimestamp.Time}
		at := slices.MaxFunc(created, time.Time.Compare).Add(deploy.UnfinishedTTL)
		if !now.Before(at) {
			due = append(due, pkg)
		} else if next.IsZero() || at.Before(next) {
			next = at
		}
	}
	return due, next
}

func pointers[T any](items []T) []*T {
	all := make([]*T, len(items))
	for i := range items {
		all[i] = &items[i]
	}
	return all
}
