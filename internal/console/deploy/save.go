package deploy

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

// saveSettingsOnly writes what differs, for a change that leaves the code as it is.
func (w *Writer) saveSettingsOnly(ctx context.Context, t tenant.Tenant, before, after *Function) error {
	if err := w.saveAccess(ctx, before, after); err != nil {
		return err
	}
	return w.saveSpec(ctx, t, before.Function, after.Function)
}

// saveCode writes an update of the code. The write that switches to the new code comes last, so the old code serves
// unless every other write has succeeded.
func (w *Writer) saveCode(ctx context.Context, t tenant.Tenant, before, after *Function, changes Changes) (err error) {
	if err := w.addPackage(ctx, t, before, after); err != nil {
		return err
	}
	defer func() {
		if err != nil && !after.overwrites {
			w.bestEffort(ctx, t, "undo an update", func(ctx context.Context) error {
				return w.removeIfUnused(ctx, t, after)
			})
		}
	}()
	revisions := after.Settings.Spec.Revisions
	rollback := revisions[len(revisions)-1].RollbackOf != 0
	// A request that is sent again finds the function private already, though a router may still not know that.
	mustBePrivate := (changes.Public != nil || rollback) && after.Settings.Private(after.Function)
	narrows := stageAccess(before, after, rollback)
	if err := w.saveAccess(ctx, before, after); err != nil {
		return err
	}
	if narrows || mustBePrivate {
		if err := w.confirmNarrowed(ctx, before, after); err != nil {
			return err
		}
	}
	if err := w.saveSpec(ctx, t, before.Function, after.Function); err != nil || !after.overwrites {
		return err
	}
	return w.overwrite(ctx, before.Package, after.Package)
}

// saveAccess writes the settings and the trigger, in the order that never has the function public on the wrong route.
func (w *Writer) saveAccess(ctx context.Context, before, after *Function) error {
	if after.Settings.Private(after.Function) {
		if err := w.saveSettings(ctx, before, after); err != nil {
			return err
		}
		return w.saveTrigger(ctx, before.Trigger, after.Trigger)
	}
	if err := w.saveTrigger(ctx, before.Trigger, after.Trigger); err != nil {
		return err
	}
	return w.saveSettings(ctx, before, after)
}

func (w *Writer) saveSettings(ctx context.Context, before, after *Function) error {
	if before.Settings != nil {
		unchanged := equality.Semantic.DeepEqual(before.Settings.Spec, after.Settings.Spec)
		if unchanged && before.Settings.MadeFor(before.Function) {
			return nil
		}
		return w.Client.Update(ctx, after.Settings)
	}
	if equality.Semantic.DeepEqual(after.Settings.Spec, tenonv1.FunctionSettingsSpec{}) {
		after.Settings = nil
		return nil
	}
	err := quota.Create(ctx, w.Client, after.Settings)
	if apierrors.IsAlreadyExists(err) {
		return conflict(after.Name)
	}
	return err
}

// saveSpec writes the Function's spec. It tries again if only the status has been written meanwhile, and fails with a
// conflict after any other change.
func (w *Writer) saveSpec(ctx context.Context, t tenant.Tenant, before, after *fissionv1.Function) error {
	if equality.Semantic.DeepEqual(before.Spec, after.Spec) {
		return nil
	}
	for {
		err := w.Client.Patch(ctx, after, mergeIfUnchanged(before))
		if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return err
		}
		now, err := w.Find(ctx, t, before.Name)
		if err != nil {
			return err
		}
		if now.UID != before.UID || now.Generation != before.Generation {
			return conflict(before.Name)
		}
		before.ResourceVersion, after.ResourceVersion = now.ResourceVersion, now.ResourceVersion
	}
}

func triggerChanges(before, after *fissionv1.HTTPTrigger) bool {
	return after != nil && (before == nil || !equality.Semantic.DeepEqual(before.Spec, after.Spec))
}

// checkTrigger refuses a route that the function cannot have, before anything is written.
func (w *Writer) checkTrigger(ctx context.Context, t tenant.Tenant, before, after *Function) error {
	if !triggerChanges(before.Trigger, after.Trigger) {
		return nil
	}
	if err := w.checkRoute(ctx, t, after.Trigger); err != nil || before.Trigger != nil {
		return err
	}
	if after.Package != before.Package && after.Package.BuildState() == fissionv1.BuildPending {
		// The janitor applies the settings that wait for a build, and has no right to create triggers.
		return apierror.Invalid(
			"the function %q has no route yet; send its code first, and set the route once that is built", after.Name)
	}
	return w.checkQuota(ctx, t, quota.HTTPTriggers())
}

func (w *Writer) saveTrigger(ctx context.Context, before, after *fissionv1.HTTPTrigger) error {
	switch {
	case !triggerChanges(before, after):
		return nil
	case before == nil:
		return w.createNew(ctx, "HTTP trigger", after)
	}
	return w.Client.Patch(ctx, after, client.MergeFrom(before))
}
