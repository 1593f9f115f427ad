package deploy

import (
	"context"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	// deletingAnnotation is on the settings from the start of a delete. The settings expire deletingTTL later.
	deletingAnnotation = "tenon.dev/deleting"
	deletingTTL        = 10 * time.Second
)

// Delete removes a function with its versions, stages, triggers, packages, archives and logs.
func (w *Writer) Delete(ctx context.Context, t tenant.Tenant, name string) (*fissionv1.Function, error) {
	var r *Removal
	err := w.withTenantLock(ctx, t, func(ctx context.Context) (err error) {
		if r, err = w.PlanRemoval(ctx, t, name); err != nil {
			return err
		}
		if r.Function == nil {
			return apierror.NotFound("function", name)
		}
		if beingCreated(r.Function) {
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
func (o *Objects) markDeleting(ctx context.Context, r *Removal) error {
	if !r.Settings.MadeFor(r.Function) || r.Settings.Labels[FunctionLabel] == "" {
		return nil
	}
	before := r.Settings.DeepCopy()
	metav1.SetMetaDataAnnotation(&r.Settings.ObjectMeta, deletingAnnotation, "true")
	r.Settings.Spec.ExpiresAt = &metav1.Time{Time: time.Now().Add(deletingTTL)}
	err := o.Client.Patch(ctx, r.Settings, mergeIfUnchanged(before))
	if apierrors.IsNotFound(err) {
		return conflict(r.name)
	}
	if err != nil && strings.Contains(err.Error(), "database space exceeded") {
		return nil // a full etcd takes only deletes, so the delete goes on without the mark
	}
	return err
}

// beingRemoved reports whether f is what an unfinished create or delete has left, which the janitor is about to remove.
func beingRemoved(f *Function) bool {
	if _, unfinished := CreateDeadline(f.Function); unfinished {
		return true
	}
	return f.Settings.MadeFor(f.Function) && f.Settings.Spec.ExpiresAt != nil &&
		f.Settings.Annotations[deletingAnnotation] != ""
}

// RemoveUnfinished deletes a Function whose create has not finished, and the objects that the console made with it.
func (o *Objects) RemoveUnfinished(ctx context.Context, t tenant.Tenant, fn *fissionv1.Function) error {
	r, err := o.PlanRemoval(ctx, t, fn.Name)
	if err != nil || r.Function == nil || r.Function.UID != fn.UID {
		return err
	}
	if _, unfinished := CreateDeadline(r.Function); !unfinished {
		return nil
	}
	if !r.Settings.MadeFor(r.Function) {
		r.Settings = nil
	}
	if err := o.markDeleting(ctx, r); err != nil {
		return err
	}
	if err := o.Remove(ctx, r, ConsoleMade); err != nil {
		return ignoreNotFound(err)
	}
	o.FreeStorage(ctx, t, r)
	return nil
}

// removeLeftovers deletes what the console made for an earlier function of fn's name. fn is new, and has no other
// object yet.
func (o *Objects) removeLeftovers(ctx context.Context, t tenant.Tenant, fn *fissionv1.Function) error {
	r, err := o.PlanRemoval(ctx, t, fn.Name)
	if err != nil {
		return err
	}
	r.Function = nil
	if err := o.Remove(ctx, r, ConsoleMade); err != nil {
		return err
	}
	o.FreeStorage(ctx, t, r)
	return nil
}
