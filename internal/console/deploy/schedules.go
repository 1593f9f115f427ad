package deploy

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

const (
	maxCron      = 256
	scheduleKind = "time trigger"
)

// ScheduleChanges are changes to a TimeTrigger. A field that is nil stays as it is.
type ScheduleChanges struct{ Function, Cron, Method, Subpath, Stage *string }

// Schedule returns a TimeTrigger.
func (w *Writer) Schedule(ctx context.Context, t tenant.Tenant, name string) (*fissionv1.TimeTrigger, error) {
	trigger, err := find[fissionv1.TimeTrigger](ctx, w.Client, t, name)
	if trigger == nil && err == nil {
		err = apierror.NotFound(scheduleKind, name)
	}
	return trigger, err
}

// CreateSchedule makes a TimeTrigger.
func (w *Writer) CreateSchedule(
	ctx context.Context, t tenant.Tenant, name string, c ScheduleChanges,
) (*fissionv1.TimeTrigger, error) {
	if err := checkName(name, maxObjectName); err != nil {
		return nil, err
	}
	trigger := &fissionv1.TimeTrigger{ObjectMeta: objectMeta(t, name), Spec: fissionv1.TimeTriggerSpec{Method: "POST"}}
	// A new schedule needs both, so a field that is left out is checked as a blank one.
	c.Function = cmp.Or(c.Function, new(""))
	c.Cron = cmp.Or(c.Cron, new(""))
	return trigger, w.withTenantLock(ctx, t, func(ctx context.Context) error {
		if err := w.applyToSchedule(ctx, t, trigger, c); err != nil {
			return err
		}
		taken, err := find[fissionv1.TimeTrigger](ctx, w.Client, t, name)
		if err != nil {
			return err
		}
		if taken != nil {
			return nameTaken(scheduleKind, name)
		}
		if err := w.checkQuota(ctx, t, quota.TimeTriggers()); err != nil {
			return err
		}
		return w.createNew(ctx, scheduleKind, trigger)
	})
}

// UpdateSchedule changes a TimeTrigger.
func (w *Writer) UpdateSchedule(
	ctx context.Context, t tenant.Tenant, name string, c ScheduleChanges,
) (after *fissionv1.TimeTrigger, err error) {
	err = w.withTenantLock(ctx, t, func(ctx context.Context) error { // so that its stage is not deleted meanwhile
		before, err := w.Schedule(ctx, t, name)
		if err != nil {
			return err
		}
		after = before.DeepCopy()
		if err := w.applyToSchedule(ctx, t, after, c); err != nil {
			return err
		}
		return w.Client.Patch(ctx, after, client.MergeFrom(before))
	})
	return after, err
}

// DeleteSchedule removes a TimeTrigger.
func (w *Writer) DeleteSchedule(ctx context.Context, t tenant.Tenant, name string) error {
	trigger, err := w.Schedule(ctx, t, name)
	if err != nil {
		return err
	}
	removed, err := w.deleteExact(ctx, trigger)
	if err == nil && !removed {
		err = apierror.NotFound(scheduleKind, name)
	}
	return err
}

// applyToTimer checks and applies the changes that say when and how the trigger calls. shortest is the plan's limit.
func (c ScheduleChanges) applyToTimer(trigger *fissionv1.TimeTrigger, shortest time.Duration) (err error) {
	spec := &trigger.Spec
	if c.Cron != nil {
		spec.Cron = strings.Join(strings.Fields(*c.Cron), " ")
		schedule, err := trigger.Schedule(time.Now())
		if len(spec.Cron) > maxCron {
			err = errors.New("it is too long")
		}
		if err != nil {
			return apierror.Invalid(
				"cron is %.80q: %.200v; write five fields such as \"0 9 * * 1-5\", "+
					"six with seconds first, or @every 10m", *c.Cron, err)
		}
		if gap, below := schedule.GapBelow(shortest); below {
			return apierror.Invalid(
				"cron is %.80q, which has runs only %s apart; the shortest schedule of the tenant's plan is %s",
				*c.Cron, gap, shortest)
		}
	}
	if c.Method != nil && *c.Method != "" {
		if spec.Method, err = checkMethod(*c.Method); err != nil {
			return err
		}
	}
	if c.Subpath != nil {
		spec.Subpath = *c.Subpath
		if _, err := spec.Target(); err != nil || len(spec.Subpath) > maxRoute {
			return apierror.Invalid("subpath is %.80q; write a path of up to %d characters, such as /report",
				spec.Subpath, maxRoute)
		}
	}
	return nil
}

// applyToSchedule checks the changes, and applies them to the trigger in memory.
func (w *Writer) applyToSchedule(
	ctx context.Context, t tenant.Tenant, trigger *fissionv1.TimeTrigger, c ScheduleChanges,
) error {
	if err := c.applyToTimer(trigger, w.Plans.Of(t).ShortestSchedule); err != nil {
		return err
	}
	return w.applyToReference(ctx, t, &trigger.Spec.FunctionReference, c)
}

// applyToReference sets what a schedule calls. A schedule that gets another function calls the stage of the same name
// there, so that only a request which says so makes it call production.
func (w *Writer) applyToReference(
	ctx context.Context, t tenant.Tenant, ref *fissionv1.FunctionReference, c ScheduleChanges,
) error {
	if c.Function == nil && c.Stage == nil {
		return nil
	}
	name := *cmp.Or(c.Function, &ref.Name)
	if name == "" {
		return apierror.Invalid("functionName is missing; name the function to call")
	}
	f, err := w.Get(ctx, t, name)
	if err != nil || c.Stage == nil && ref.Type == fissionv1.ReferenceByName && ref.Name == name {
		return err
	}
	stage := cmp.Or(*cmp.Or(c.Stage, new(StageCalledBy(*ref))), tenonv1.Production)
	*ref = fissionv1.FunctionReference{Type: fissionv1.ReferenceByName, Name: name}
	if stage == tenonv1.Production {
		return nil
	}
	alias := f.StageAlias(stage)
	if alias == nil {
		return apierror.Invalid("the function %q has no stage %.80q; make it first, or name another stage", name, stage)
	}
	ref.Alias = alias.Name
	return nil
}

// StageCalledBy returns the name of the stage that a trigger calls, or "" if it calls one version.
func StageCalledBy(ref fissionv1.FunctionReference) string {
	if ref.Version != "" {
		return ""
	}
	return cmp.Or(strings.TrimPrefix(ref.Alias, ref.Name+"-"), tenonv1.Production)
}
