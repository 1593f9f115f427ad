package deploy

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// Configure changes a function's settings.
func (w *Writer) Configure(ctx context.Context, t tenant.Tenant, name string, changes Changes) (*Function, error) {
	return w.update(ctx, t, name, changes, nil)
}

// Replace gives a function new code, in a new Package.
func (w *Writer) Replace(
	ctx context.Context, t tenant.Tenant, name string, code Code, changes Changes,
) (*Function, error) {
	f, err := w.read(ctx, t, name)
	if err != nil {
		return nil, err
	}
	content, err := w.storeCode(ctx, t, f, code)
	if err != nil {
		return nil, err
	}
	changes.evicts = content.evicts
	f, err = w.update(ctx, t, name, changes, func(f *Function, name string) (*fissionv1.Package, int, error) {
		return content.newPackage(t, f, name), 0, nil
	})
	if err != nil {
		w.releaseArchives(ctx, t, blobsOf(content.archive))
	}
	return f, err
}

// nextPackage returns a function's next Package under the given name. rollbackOf is the number of the revision that the
// Package repeats, or 0 for new code.
type nextPackage func(f *Function, name string) (pkg *fissionv1.Package, rollbackOf int, err error)

// update changes a function's settings and, unless next is nil, its code. It deletes the old Package only after calls
// have stopped reaching that.
func (w *Writer) update(
	ctx context.Context, t tenant.Tenant, name string, changes Changes, next nextPackage,
) (*Function, error) {
	var before, after *Function
	err := w.withTenantLock(ctx, t, func(ctx context.Context) (err error) {
		if before, err = w.ApplyPending(ctx, t, name); err != nil {
			return err
		}
		if beingCreated(before.Settings) {
			return conflict(name)
		}
		if beingRemoved(before) {
			return apierror.NotFound("function", name)
		}
		if next != nil && PendingDue(before.Settings, before.Package) {
			return unconfirmed("the last update is saved")
		}
		if current := before.CurrentRevision().Number; changes.Replaces != 0 && current != changes.Replaces {
			return apierror.Conflict(
				"the current revision is %d, and not %d; look at what has changed, and send it again",
				current, changes.Replaces)
		}
		if after, err = w.revised(ctx, t, before, changes, next); err != nil {
			return err
		}
		if err := w.checkTrigger(ctx, t, before, after); err != nil {
			return err
		}
		if next == nil {
			return w.saveSettingsOnly(ctx, t, before, after)
		}
		return w.saveCode(ctx, t, before, after, changes)
	})
	if err != nil {
		return nil, err
	}
	w.awaitLive(ctx, after)
	if next == nil {
		return after, nil
	}
	w.bestEffort(ctx, t, "delete a replaced package", func(ctx context.Context) error {
		return w.deleteReplaced(ctx, t, before, after)
	})
	if after.Live && PendingDue(after.Settings, after.Package) {
		w.bestEffort(ctx, t, "apply pending settings", func(ctx context.Context) error {
			return w.finishUpdate(ctx, t, after)
		})
	}
	return after, nil
}

// finishUpdate applies the settings that came with f's code, and updates f. If it fails, the janitor applies them.
func (w *Writer) finishUpdate(ctx context.Context, t tenant.Tenant, f *Function) error {
	now, err := w.ApplyPending(ctx, t, f.Name)
	if err != nil {
		f.Live = false
		return err
	}
	*f = *now
	w.awaitLive(ctx, f)
	return nil
}

// revised returns the function as the update is to leave it. It writes no object.
func (w *Writer) revised(
	ctx context.Context, t tenant.Tenant, before *Function, changes Changes, next nextPackage,
) (*Function, error) {
	f := &Function{
		Function: before.DeepCopy(), Settings: ownSettings(t, before), Trigger: before.Trigger.DeepCopy(),
		Package: before.Package, Environment: before.Environment,
	}
	if f.Trigger == nil && (changes.Route != "" || len(changes.Methods) > 0) {
		f.Trigger = newTrigger(t, f.Name)
	}
	if err := w.apply(ctx, t, f, changes); err != nil {
		return nil, err
	}
	if next == nil && f.Settings.Spec.Pending != nil {
		return f, changes.amendPending(f.Settings.Spec.Pending)
	}
	if next == nil {
		return f, nil
	}
	if f.Spec.Executor() == fissionv1.ExecutorContainer {
		return nil, apierror.Invalid("the function %q runs a container's image, and has no code to replace", f.Name)
	}
	pkg, rollbackOf, err := next(f, packageName(f.Name))
	if err != nil {
		return nil, err
	}
	history, err := w.historyToKeep(ctx, before)
	if err != nil {
		return nil, err
	}
	f.Package = pkg
	f.Settings.Spec.Revisions = history
	f.Spec.Package.PackageRef = fissionv1.PackageReference{
		Reference: fissionv1.Reference{Namespace: t.Name, Name: pkg.Name},
	}
	history = f.History()
	history[len(history)-1].RollbackOf = rollbackOf
	if history, err = w.evict(ctx, t, before, history, changes.evicts); err != nil {
		return nil, err
	}
	f.Settings.Spec.Revisions = history[max(0, len(history)-maxRevisions):]
	return f, nil
}

func packageName(function string) string {
	const suffix = len("-pkg-") + 6
	stem := strings.TrimRight(function[:min(len(function), maxObjectName-suffix)], "-")
	return stem + "-pkg-" + strings.ToLower(rand.Text()[:6])
}

// ownSettings returns a copy of a function's settings, or new ones. Settings that are left from an earlier function of
// the name are taken over, without their expiry and their pending changes.
func ownSettings(t tenant.Tenant, f *Function) *tenonv1.FunctionSettings {
	settings := cmp.Or(f.Settings.DeepCopy(), &tenonv1.FunctionSettings{ObjectMeta: labelledMeta(t, f.Name, f.Name)})
	if !settings.MadeFor(f.Function) {
		if f.Settings.Awaited(f.Function) {
			settings.Spec.Public = new(false) // the function has been private while it lacked its settings
		}
		pair := f.Annotations[tenonv1.PairAnnotation]
		metav1.SetMetaDataAnnotation(&settings.ObjectMeta, tenonv1.PairAnnotation, pair)
		settings.Spec.ExpiresAt = nil
		settings.Spec.Pending = nil
		delete(settings.Annotations, CreatingAnnotation)
		delete(settings.Annotations, deletingAnnotation)
	}
	return settings
}

// apply checks the changes, and applies them to f in memory.
func (w *Writer) apply(ctx context.Context, t tenant.Tenant, f *Function, c Changes) error {
	most := w.limitsOf(t)
	err := cmp.Or(c.applyToFunction(&f.Spec, most.timeout), c.applyToSettings(&f.Settings.Spec, most.memory))
	if err == nil && f.Trigger != nil {
		err = c.applyToTrigger(t, &f.Trigger.Spec)
	}
	if err != nil || len(c.Secrets) == 0 {
		return err
	}
	names, err := w.SecretNames(ctx, t)
	for _, name := range c.Secrets {
		if err == nil && !slices.Contains(names, name) {
			err = apierror.Invalid("there is no secret %.80q; set it first", name)
		}
	}
	return err
}
