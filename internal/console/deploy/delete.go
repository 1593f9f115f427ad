package deploy

import (
	"context"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	// deletingAnnotation is on the settings from the start of a delete. The settings expire deletingTTL later.
	deletingAnnotation = "tenon.dev/deleting"
	deletingTTL        = 10 * time.Second
)

// Delete removes a function with its triggers, packages, archives and logs.
func (w *Writer) Delete(ctx context.Context, t tenant.Tenant, name string) (*fissionv1.Function, error) {
	var r *Removal
	err := w.withTenantLock(ctx, t, func(ctx context.Context) (err error) {
		if r, err = w.PlanRemoval(ctx, t, name); err != nil {
			return err
		}
		if r.Function == nil {
			return apierror.NotFound("function", name)
		}
		if beingCreated(r.Settings) {
			return conflict(name)
		}
		if err := w.markDeleting(ctx, r); err != nil {
			return err
		}
		return w.Remove(ctx, r, Everything)
	})
	if err != nil {
		return nil, err
	}
	w.Observers.Await(ctx, r.change)
	w.FreeStorage(ctx, t, r)
	return r.Function, nil
}

// markDeleting makes the function expire soon, so that the janitor finishes a delete which is cut short.
func (w *Writer) markDeleting(ctx context.Context, r *Removal) error {
	if !r.Settings.MadeFor(r.Function) || r.Settings.Labels[FunctionLabel] == "" {
		return nil
	}
	before := r.Settings.DeepCopy()
	metav1.SetMetaDataAnnotation(&r.Settings.ObjectMeta, deletingAnnotation, "true")
	r.Settings.Spec.ExpiresAt = &metav1.Time{Time: time.Now().Add(deletingTTL)}
	err := w.Client.Patch(ctx, r.Settings, mergeIfUnchanged(before))
	if apierrors.IsNotFound(err) {
		return conflict(r.name)
	}
	if err != nil && strings.Contains(err.Error(), "database space exceeded") {
		return nil // a full etcd takes only deletes, so the delete goes on without the mark
	}
	return err
}

// beingRemoved reports whether f is what an unfinished create or delete has left, and so is about to expire.
func beingRemoved(f *Function) bool {
	return f.Settings.MadeFor(f.Function) && f.Settings.Spec.ExpiresAt != nil &&
		f.Settings.Annotations[CreatingAnnotation]+f.Settings.Annotations[deletingAnnotation] != ""
}

// removeLeftovers deletes these settings, if they still exist, and the objects that the console made along with them.
func (w *Writer) removeLeftovers(ctx context.Context, t tenant.Tenant, settings *tenonv1.FunctionSettings) error {
	r, err := w.PlanRemoval(ctx, t, settings.Name)
	if err != nil || r.Settings == nil || r.Settings.UID != settings.UID {
		return err
	}
	if r.Function != nil && !beingCreated(settings) {
		return nameTaken("function", settings.Name) // a create has finished since the settings were read
	}
	if r.Function != nil && !settings.MadeFor(r.Function) {
		// Another client's function has taken the name. It stays, and so does the Package that it runs.
		runs := r.Function.Spec.Package.PackageRef.Name
		r.packages = slices.DeleteFunc(r.packages, func(pkg fissionv1.Package) bool { return pkg.Name == runs })
		r.Function = nil
	}
	if err := w.Remove(ctx, r, ConsoleMade); err != nil {
		return err
	}
	w.FreeStorage(ctx, t, r)
	return nil
}
