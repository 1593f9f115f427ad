package console

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/internal/console/deploy"
)

const previewedRuns = 5

func (s *Server) addSchedules() {
	const path = "/timetriggers/{name}"
	addJSON(s, operation{
		id: "createTimeTrigger", method: http.MethodPost, path: "/timetriggers", needs: needDeploy,
		status:  http.StatusCreated,
		summary: "Call a function on a schedule",
	}, s.createSchedule)
	addJSON(s, operation{
		id: "getTimeTrigger", method: http.MethodGet, path: path, needs: needRead,
		summary: "Get a schedule, with its last and next runs",
	}, s.getSchedule)
	addJSON(s, operation{
		id: "updateTimeTrigger", method: http.MethodPut, path: path, needs: needDeploy,
		summary: "Change some fields of a schedule",
	}, s.updateSchedule)
	addJSON(s, operation{
		id: "deleteTimeTrigger", method: http.MethodDelete, path: path, needs: needDeploy,
		summary: "Delete a schedule",
	}, s.deleteSchedule)
}

// scheduleOf describes a TimeTrigger, with its next runs under the limits of the tenant's plan.
func (r *request) scheduleOf(trigger *fissionv1.TimeTrigger) api.Schedule {
	spec, status := &trigger.Spec, &trigger.Status
	out := api.Schedule{
		Name: trigger.Name, Namespace: trigger.Namespace, Cron: spec.Cron,
		Method: cmp.Or(spec.Method, http.MethodPost), Subpath: spec.Subpath, Function: spec.FunctionReference.Name,
		Stage:      deploy.StageCalledBy(spec.FunctionReference),
		LastResult: status.LastResult, NextRuns: []time.Time{}, Raw: rawOf(trigger),
	}
	from := time.Now()
	schedule, problem := trigger.Schedule(from)
	out.Timezone = schedule.ZoneName()
	if status.LastRun != nil {
		out.LastRun = new(status.LastRun.In(schedule.Zone))
	}
	if problem != nil {
		out.Message = problem.Error()
		return out
	}
	if c := notReady(status.Conditions, trigger.Generation); c != nil {
		out.Message = c.Message
		if c.Reason != fissionv1.TooFrequent { // a schedule that is too frequent still runs, but less often
			return out
		}
	}
	shortest := r.server.Functions.Plans.Of(r.tenant).ShortestSchedule
	if out.LastRun != nil {
		from = slices.MaxFunc([]time.Time{from, schedule.RestsUntil(*out.LastRun, shortest)}, time.Time.Compare)
	}
	next := schedule.After(from)
	for !next.IsZero() && len(out.NextRuns) < previewedRuns {
		out.NextRuns = append(out.NextRuns, next)
		next = schedule.After(schedule.RestsUntil(next, shortest))
	}
	if len(out.NextRuns) > 0 {
		out.NextRun = new(out.NextRuns[0])
	}
	return out
}

// scheduleResult turns the result of reading or writing a TimeTrigger into its answer.
func (r *request) scheduleResult(trigger *fissionv1.TimeTrigger, err error) (api.Schedule, error) {
	if err != nil {
		return api.Schedule{}, err
	}
	return r.scheduleOf(trigger), nil
}

func (s *Server) createSchedule(r *request, in *api.NewSchedule) (api.Schedule, error) {
	changes := deploy.ScheduleChanges{
		Function: &in.FunctionName, Cron: &in.Cron, Method: in.Method, Subpath: in.Subpath, Stage: in.Stage,
	}
	return r.scheduleResult(s.Functions.CreateSchedule(r.ctx, r.tenant, in.Name, changes))
}

func (s *Server) getSchedule(r *request, _ *none) (api.Schedule, error) {
	return r.scheduleResult(s.Functions.Schedule(r.ctx, r.tenant, r.name()))
}

func (s *Server) updateSchedule(r *request, in *api.ScheduleChanges) (api.UpdatedSchedule, error) {
	if in.Name != "" && in.Name != r.name() {
		return api.UpdatedSchedule{}, apierror.Invalid(
			"a time trigger cannot be renamed; create another, and delete this one")
	}
	changes := deploy.ScheduleChanges{Method: in.Method, Subpath: in.Subpath, Stage: in.Stage}
	if in.FunctionName != "" {
		changes.Function = &in.FunctionName
	}
	if in.Cron != "" {
		changes.Cron = &in.Cron
	}
	schedule, err := r.scheduleResult(s.Functions.UpdateSchedule(r.ctx, r.tenant, r.name(), changes))
	return api.UpdatedSchedule{Updated: true, Trigger: schedule}, err
}

func (s *Server) deleteSchedule(r *request, _ *none) (api.Deleted, error) {
	return deleted(r.name()), s.Functions.DeleteSchedule(r.ctx, r.tenant, r.name())
}
