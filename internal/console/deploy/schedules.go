package deploy

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

const (
	maxCron      = 256
	scheduleKind = "time trigger"
)

// ScheduleChanges are the fields of a TimeTrigger. One that is nil stays as it is.
type ScheduleChanges struct{ Function, Cron, Method, Subpath *string }

// Schedule returns a TimeTrigger.
func (s *Service) Schedule(ctx context.Context, t tenant.Tenant, name string) (*fissionv1.TimeTrigger, error) {
	trigger, err := find[fissionv1.TimeTrigger](ctx, s.Client, t, name)
	if trigger == nil && err == nil {
		err = apierror.NotFound(scheduleKind, name)
	}
	return trigger, err
}

// CreateSchedule makes a TimeTrigger.
func (s *Service) CreateSchedule(ctx context.Context, t tenant.Tenant, name string, c ScheduleChanges) (*fissionv1.TimeTrigger, error) {
	if err := checkName(name, maxObjectName); err != nil {
		return nil, err
	}
	trigger := &fissionv1.TimeTrigger{ObjectMeta: named(t, name), Spec: fissionv1.TimeTriggerSpec{Method: "POST"}}
	c.Function, c.Cron = cmp.Or(c.Function, new("")), cmp.Or(c.Cron, new(""))
	return trigger, s.write(ctx, t, func(ctx context.Context) error {
		if err := s.applyToSchedule(ctx, t, trigger, c); err != nil {
			return err
		}
		taken, err := find[fissionv1.TimeTrigger](ctx, s.Client, t, name)
		if err != nil {
			return err
		}
		if taken != nil {
			return nameTaken(scheduleKind, name)
		}
		if err := s.checkQuota(ctx, t, quota.TimeTriggers()); err != nil {
			return err
		}
		return s.createNew(ctx, scheduleKind, trigger)
	})
}

// UpdateSchedule changes a TimeTrigger.
func (s *Service) UpdateSchedule(ctx context.Context, t tenant.Tenant, name string, c ScheduleChanges) (*fissionv1.TimeTrigger, error) {
	before, err := s.Schedule(ctx, t, name)
	if err != nil {
		return nil, err
	}
	after := before.DeepCopy()
	if err := s.applyToSchedule(ctx, t, after, c); err != nil {
		return nil, err
	}
	return after, s.Client.Patch(ctx, after, client.MergeFrom(before))
}

// DeleteSchedule removes a TimeTrigger.
func (s *Service) DeleteSchedule(ctx context.Context, t tenant.Tenant, name string) error {
	trigger, err := s.Schedule(ctx, t, name)
	if err != nil {
		return err
	}
	removed, err := s.remove(ctx, trigger)
	if err == nil && !removed {
		err = apierror.NotFound(scheduleKind, name)
	}
	return err
}

func (s *Service) applyToSchedule(ctx context.Context, t tenant.Tenant, trigger *fissionv1.TimeTrigger, c ScheduleChanges) (err error) {
	spec := &trigger.Spec
	if c.Cron != nil {
		spec.Cron = strings.Join(strings.Fields(*c.Cron), " ")
		schedule, err := trigger.Schedule(time.Now())
		if len(spec.Cron) > maxCron {
			err = errors.New("it is too long")
		}
		if err != nil {
			return apierror.Invalid("cron is %.80q: %.200v; write five fields such as \"0 9 * * 1-5\", six with seconds first, or @every 10m", *c.Cron, err)
		}
		shortest := s.Plans.Of(t).ShortestSchedule
		if gap, below := schedule.GapBelow(shortest); below {
			return apierror.Invalid("cron is %.80q, which has runs only %s apart; the shortest schedule of the tenant's plan is %s", *c.Cron, gap, shortest)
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
			return apierror.Invalid("subpath is %.80q; write a path of up to %d characters, such as /report", spec.Subpath, maxRoute)
		}
	}
	switch {
	case c.Function == nil:
		return nil
	case *c.Function == "":
		return apierror.Invalid("functionName is missing; name the function to call")
	}
	spec.FunctionReference = fissionv1.FunctionReference{Type: fissionv1.ReferenceByName, Name: *c.Function}
	_, err = s.Find(ctx, t, *c.Function)
	return err
}
