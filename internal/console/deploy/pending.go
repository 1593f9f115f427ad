package deploy

import (
	"context"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// HasPendingSettings reports whether settings that came with f's code have yet to be applied.
func (f *Function) HasPendingSettings() bool {
	return f.Settings.PendingFor(f.Package) != nil && f.Package.BuildState() != fissionv1.BuildFailed
}

// PendingDue reports whether settings are pending for pkg, and the build that they wait for has ended or is not needed.
// Both arguments may be nil.
func PendingDue(settings *tenonv1.FunctionSettings, pkg *fissionv1.Package) bool {
	if settings.PendingFor(pkg) == nil {
		return false
	}
	state := pkg.BuildState()
	return state != fissionv1.BuildPending && state != fissionv1.BuildRunning
}

// applyPendingTo is step 3 of an update (see access.go). If the pending settings of f are due, it applies them, or
// drops them if the build has failed, and updates f. They stay pending if the observers do not confirm the code.
//
// An update of the code writes the settings before the Function. So if f is out of date, the write of the settings
// fails with a conflict.
func (o *Objects) applyPendingTo(ctx context.Context, t tenant.Tenant, f *Function) error {
	if !PendingDue(f.Settings, f.Package) {
		return nil
	}
	settings := f.Settings.DeepCopy()
	if f.HasPendingSettings() {
		change := live.Change{
			Namespace: t.Name, Function: live.Written(f.Function),
			Settings: live.Written(f.Settings), Package: live.Written(f.Package),
		}
		if !o.Observers.Await(ctx, change) {
			return nil
		}
		if err := o.applyRoute(ctx, t, f, settings); err != nil {
			return err
		}
		settings.Spec.Variables = settings.Spec.Pending.Variables
		if settings.Spec.Pending.Public {
			settings.Spec.Public = new(true)
		}
		if settings.Spec.Pending.PublicAsync {
			settings.Spec.PublicAsync = new(true)
		}
	}
	settings.Spec.Pending = nil
	if err := o.Client.Update(ctx, settings); err != nil {
		return err
	}
	f.Settings = settings
	return nil
}

// applyRoute gives f's trigger the pending route and methods. If another trigger has taken those meanwhile, the
// function keeps its old route, and does not become public on that route.
func (o *Objects) applyRoute(
	ctx context.Context, t tenant.Tenant, f *Function, settings *tenonv1.FunctionSettings,
) error {
	pending := settings.Spec.Pending
	if pending.Route == "" && len(pending.Methods) == 0 {
		return nil
	}
	trigger := f.Trigger.DeepCopy()
	if trigger == nil {
		trigger = newTrigger(t, f.Name)
	}
	setRoute(&trigger.Spec, pending.Route, pending.Methods)
	if !pending.Applying {
		// This write fails if another update has dropped the pending settings. An update that comes after this
		// write finds them due, and applies them before its own changes.
		pending.Applying = true
		if err := o.Client.Update(ctx, settings); err != nil {
			return err
		}
	}
	err := o.checkRoute(ctx, t, trigger)
	switch {
	case err != nil:
	case f.Trigger == nil:
		err = o.createNew(ctx, "HTTP trigger", trigger)
	default:
		err = o.Client.Patch(ctx, trigger, mergeIfUnchanged(f.Trigger))
	}
	if apierror.HasStatus(err, http.StatusConflict) || f.Trigger == nil && apierrors.IsForbidden(err) {
		o.Log.Warn("new code keeps the old route", "namespace", t.Name, "function", f.Name, "error", err)
		settings.Spec.Pending.Public = false
		return nil
	}
	if err == nil {
		f.Trigger = trigger
	}
	return err
}

// ApplyPending applies a function's pending settings if they are due, and returns the function as it is afterwards.
func (o *Objects) ApplyPending(ctx context.Context, t tenant.Tenant, name string) (f *Function, err error) {
	err = retryOnConflict(func() error {
		f, err = o.Get(ctx, t, name)
		if err != nil {
			return err
		}
		return o.applyPendingTo(ctx, t, f)
	})
	return f, err
}
