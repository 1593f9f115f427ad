package deploy

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/live"
	"github.com/tenon-faas/tenon/internal/refusal"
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
			return refusal.NotFound("function", name)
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
	*inventory
	// Either may be nil.
	function *fissionv1.Function
	settings *tenonv1.FunctionSettings

	change live.Change
	freed  []tenonv1.Blob
	// lost is set if someone else deleted the Function first.
	lost bool
}

// survey reads the name's holders before and after the lists. So all that is
// listed is theirs, and not of a function that has been made again meanwhile.
func (s *Service) survey(ctx context.Context, t tenant.Tenant, name string) (*removal, error) {
	holders := func() (r *removal, uids string, err error) {
		r = &removal{name: name, change: live.Change{Namespace: t.Name}}
		if r.function, err = find[fissionv1.Function](ctx, s.Client, t, name); r.function != nil {
			uids = string(r.function.UID)
		}
		if err == nil {
			if r.settings, err = find[tenonv1.FunctionSettings](ctx, s.Client, t, name); r.settings != nil {
				uids += string(r.settings.UID) + r.settings.ResourceVersion
			}
		}
		return r, uids, err
	}
	r, before, err := holders()
	if err != nil || before == "" {
		return r, err
	}
	have, err := s.inventory(ctx, t)
	if err != nil {
		return nil, err
	}
	r, after, err := holders()
	if r.inventory = have; err == nil && after != before {
		err = overtaken(name)
	}
	return r, err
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
		return refusal.NotFound("function", r.name)
	}
	return nil
}

func (r *removal) dependents(all bool) (objects []client.Object) {
	ours := func(obj client.Object) bool { return obj.GetLabels()[functionLabel] == r.name }
	for _, trigger := range r.triggers.Items {
		if (all || ours(&trigger)) && leadsTo(trigger.Spec.FunctionReference, r.name) {
			objects, r.change.Triggers = append(objects, &trigger), append(r.change.Triggers, live.Deleted(&trigger))
		}
	}
	for _, timer := range r.timers.Items {
		if all && leadsTo(timer.Spec.FunctionReference, r.name) {
			objects = append(objects, &timer)
		}
	}
	leaving := ""
	if r.function != nil {
		leaving = r.name
	}
	for _, pkg := range r.packages.Items {
		its := ours(&pkg) || all && r.function != nil && r.function.Spec.Package.PackageRef.Name == pkg.Name
		if its && !inUse(&pkg, r.functions.Items, leaving) {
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
