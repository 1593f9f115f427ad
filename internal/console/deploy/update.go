package deploy

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

// Configure changes a function's settings.
func (s *Service) Configure(ctx context.Context, t tenant.Tenant, name string, changes Changes) (*Function, error) {
	return s.update(ctx, t, name, changes, nil)
}

// Replace gives a function new code, in a new Package.
func (s *Service) Replace(ctx context.Context, t tenant.Tenant, name string, code Code, changes Changes) (*Function, error) {
	f, err := s.read(ctx, t, name)
	if err != nil {
		return nil, err
	}
	content, err := s.store(ctx, t, f, code)
	if err != nil {
		return nil, err
	}
	changes.evicts = content.evicts
	f, err = s.update(ctx, t, name, changes, func(f *Function, name string) (*fissionv1.Package, int, error) {
		var serving fissionv1.Archive
		if f.Package != nil {
			serving = f.Package.Spec.Deployment
		}
		return content.newPackage(t, f.Function, name, serving), 0, nil
	})
	if err != nil {
		s.release(ctx, t, blobsOf(content.archive))
	}
	return f, err
}

// successor returns a function's next Package, and the number of the revision that it repeats.
type successor func(f *Function, name string) (pkg *fissionv1.Package, rollbackOf int, err error)

// update keeps the old Package until calls have stopped reaching it. next may be nil.
func (s *Service) update(ctx context.Context, t tenant.Tenant, name string, changes Changes, next successor) (*Function, error) {
	var before, after *Function
	err := s.write(ctx, t, func(ctx context.Context) (err error) {
		if before, err = s.settled(ctx, t, name); err != nil {
			return err
		}
		if beingCreated(before.Settings) {
			return overtaken(name)
		}
		if doomed(before) {
			return apierror.NotFound("function", name)
		}
		if next != nil && pendingDue(before.Settings, before.Package) {
			return unconfirmed("the last update is saved")
		}
		if history := before.History(); changes.Replaces != 0 && history[len(history)-1].Number != changes.Replaces {
			return apierror.Taken("the current revision is %d, and not %d; look at what has changed, and send it again", history[len(history)-1].Number, changes.Replaces)
		}
		if after, err = s.revise(ctx, t, before, changes, next); err != nil {
			return err
		}
		if err := s.checkTrigger(ctx, t, before, after); err != nil {
			return err
		}
		if next == nil {
			return s.saveSettingsOnly(ctx, t, before, after)
		}
		return s.saveCode(ctx, t, before, after, changes)
	})
	if err != nil {
		return nil, err
	}
	s.await(ctx, after)
	if next == nil {
		return after, nil
	}
	s.tidy(ctx, t, "delete a replaced package", func(ctx context.Context) error { return s.retire(ctx, t, before, after) })
	if after.Live && pendingDue(after.Settings, after.Package) {
		s.tidy(ctx, t, "apply pending settings", func(ctx context.Context) error { return s.finish(ctx, t, after) })
	}
	return after, nil
}

// finish applies the settings that came with f's code, and updates f. If it fails, the janitor applies them.
func (s *Service) finish(ctx context.Context, t tenant.Tenant, f *Function) error {
	now, err := s.settled(ctx, t, f.Name)
	if err != nil {
		f.Live = false
		return err
	}
	*f = *now
	s.await(ctx, f)
	return nil
}

// overtaken has the change start again, from what is there by then.
func overtaken(name string) error {
	return apierrors.NewConflict(schema.GroupResource{Resource: "functions"}, name, errors.New("another change is under way"))
}

// revise returns the function as it is to be.
func (s *Service) revise(ctx context.Context, t tenant.Tenant, before *Function, changes Changes, next successor) (*Function, error) {
	f := &Function{Function: before.DeepCopy(), Settings: ownSettings(t, before), Package: before.Package, Environment: before.Environment, Trigger: before.Trigger.DeepCopy()}
	if f.Trigger == nil && (changes.Route != "" || len(changes.Methods) > 0) {
		f.Trigger = newTrigger(t, f.Name)
	}
	if err := s.apply(ctx, t, f, changes); err != nil {
		return nil, err
	}
	if next == nil && f.Settings.Spec.Pending != nil {
		return f, changes.amend(f.Settings.Spec.Pending)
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
	history, err := s.keep(ctx, before)
	if err != nil {
		return nil, err
	}
	f.Package, f.Settings.Spec.Revisions = pkg, history
	f.Spec.Package.PackageRef = fissionv1.PackageReference{Reference: fissionv1.Reference{Namespace: t.Name, Name: pkg.Name}}
	history = f.History()
	history[len(history)-1].RollbackOf = rollbackOf
	if history, err = s.evict(ctx, t, before, history, changes.evicts); err != nil {
		return nil, err
	}
	f.Settings.Spec.Revisions = history[max(0, len(history)-MaxRevisions):]
	return f, nil
}

func packageName(function string) string {
	const suffix = len("-pkg-") + 6
	return strings.TrimRight(function[:min(len(function), maxObjectName-suffix)], "-") + "-pkg-" + strings.ToLower(rand.Text()[:6])
}

// ownSettings returns a copy of a function's settings, or new ones. Those of an earlier function of the name lose their expiry.
func ownSettings(t tenant.Tenant, f *Function) *tenonv1.FunctionSettings {
	settings := cmp.Or(f.Settings.DeepCopy(), &tenonv1.FunctionSettings{ObjectMeta: madeFor(t, f.Name, f.Name)})
	if !settings.MadeFor(f.Function) {
		if f.Settings.Awaited(f.Function) {
			settings.Spec.Public = new(false) // as it has been without them
		}
		metav1.SetMetaDataAnnotation(&settings.ObjectMeta, tenonv1.PairAnnotation, f.Annotations[tenonv1.PairAnnotation])
		settings.Spec.ExpiresAt, settings.Spec.Pending = nil, nil
		delete(settings.Annotations, creatingAnnotation)
		delete(settings.Annotations, deletingAnnotation)
	}
	return settings
}

// apply changes f in memory.
func (s *Service) apply(ctx context.Context, t tenant.Tenant, f *Function, c Changes) error {
	most := s.bounds(t)
	err := cmp.Or(c.applyToFunction(&f.Spec, most.timeout), c.applyToSettings(&f.Settings.Spec, most.memory))
	if err == nil && f.Trigger != nil {
		err = c.applyToTrigger(t, &f.Trigger.Spec)
	}
	if err != nil || len(c.Secrets) == 0 {
		return err
	}
	names, err := s.SecretNames(ctx, t)
	for _, name := range c.Secrets {
		if err == nil && !slices.Contains(names, name) {
			err = apierror.Invalid("there is no secret %.80q; set it first", name)
		}
	}
	return err
}

// saveSettingsOnly writes what differs, for a change that leaves the code as it is.
func (s *Service) saveSettingsOnly(ctx context.Context, t tenant.Tenant, before, after *Function) error {
	if err := s.saveAccess(ctx, before, after); err != nil {
		return err
	}
	return s.saveSpec(ctx, t, before.Function, after.Function)
}

// saveCode writes what differs. What changes the code comes last, so the old code serves unless all has gone well.
func (s *Service) saveCode(ctx context.Context, t tenant.Tenant, before, after *Function, changes Changes) (err error) {
	if err := s.addPackage(ctx, t, before, after); err != nil {
		return err
	}
	defer func() {
		if err != nil && !after.overwrites {
			s.tidy(ctx, t, "undo an update", func(ctx context.Context) error { return s.removeIfUnused(ctx, t, after) })
		}
	}()
	revisions := after.Settings.Spec.Revisions
	rollback := revisions[len(revisions)-1].RollbackOf != 0
	// A request that is sent again finds the function private already, though a router may still not know that.
	mustBePrivate := (changes.Public != nil || rollback) && after.Settings.Private(after.Function)
	narrows := stage(before, after, rollback)
	if err := s.saveAccess(ctx, before, after); err != nil {
		return err
	}
	if narrows || mustBePrivate {
		if err := s.confirm(ctx, before, after); err != nil {
			return err
		}
	}
	if err := s.saveSpec(ctx, t, before.Function, after.Function); err != nil || !after.overwrites {
		return err
	}
	return s.overwrite(ctx, before.Package, after.Package)
}

// saveAccess writes the settings and the trigger, in the order that never has the function public on the wrong route.
func (s *Service) saveAccess(ctx context.Context, before, after *Function) error {
	if after.Settings.Private(after.Function) {
		if err := s.saveSettings(ctx, before, after); err != nil {
			return err
		}
		return s.saveTrigger(ctx, before.Trigger, after.Trigger)
	}
	if err := s.saveTrigger(ctx, before.Trigger, after.Trigger); err != nil {
		return err
	}
	return s.saveSettings(ctx, before, after)
}

func (s *Service) saveSettings(ctx context.Context, before, after *Function) error {
	if before.Settings != nil {
		if before.Settings.MadeFor(before.Function) && equality.Semantic.DeepEqual(before.Settings.Spec, after.Settings.Spec) {
			return nil
		}
		return s.Client.Update(ctx, after.Settings)
	}
	if equality.Semantic.DeepEqual(after.Settings.Spec, tenonv1.FunctionSettingsSpec{}) {
		after.Settings = nil
		return nil
	}
	err := quota.Create(ctx, s.Client, after.Settings)
	if apierrors.IsAlreadyExists(err) {
		return overtaken(after.Name)
	}
	return err
}

// saveSpec is not put off by a write of the status, but is by any other.
func (s *Service) saveSpec(ctx context.Context, t tenant.Tenant, before, after *fissionv1.Function) error {
	if equality.Semantic.DeepEqual(before.Spec, after.Spec) {
		return nil
	}
	for {
		err := s.Client.Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
		if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return err
		}
		now, err := s.Find(ctx, t, before.Name)
		if err != nil {
			return err
		}
		if now.UID != before.UID || now.Generation != before.Generation {
			return overtaken(before.Name)
		}
		before.ResourceVersion, after.ResourceVersion = now.ResourceVersion, now.ResourceVersion
	}
}

func triggerChanges(before, after *fissionv1.HTTPTrigger) bool {
	return after != nil && (before == nil || !equality.Semantic.DeepEqual(before.Spec, after.Spec))
}

// checkTrigger refuses a route that the function cannot have, before anything is written.
func (s *Service) checkTrigger(ctx context.Context, t tenant.Tenant, before, after *Function) error {
	if !triggerChanges(before.Trigger, after.Trigger) {
		return nil
	}
	if err := s.checkRoute(ctx, t, after.Trigger); err != nil || before.Trigger != nil {
		return err
	}
	if after.Package != before.Package && after.Package.BuildState() == fissionv1.BuildPending {
		// The leader applies what waits for a build, and has no right to create triggers.
		return apierror.Invalid("the function %q has no route yet; send its code first, and set the route once that is built", after.Name)
	}
	return s.checkQuota(ctx, t, quota.HTTPTriggers())
}

func (s *Service) saveTrigger(ctx context.Context, before, after *fissionv1.HTTPTrigger) error {
	switch {
	case !triggerChanges(before, after):
		return nil
	case before == nil:
		return s.createNew(ctx, "HTTP trigger", after)
	}
	return s.Client.Patch(ctx, after, client.MergeFrom(before))
}
