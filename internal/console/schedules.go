package console

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/tenon-faas/tenon/internal/console/api"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/console/deploy"
)

const previewedRuns = 5

func (s *Server) addSchedules() {
	const path = "/timetriggers/{name}"
	add(s, operation{id: "createTimeTrigger", method: http.MethodPost, path: "/timetriggers", needs: needDeploy, status: http.StatusCreated, summary: "Call a function on a schedule"}, s.createSchedule)
	add(s, operation{id: "getTimeTrigger", method: http.MethodGet, path: path, needs: needRead, summary: "Get a schedule, with its last and next runs"}, s.getSchedule)
	add(s, operation{id: "updateTimeTrigger", method: http.MethodPut, path: path, needs: needDeploy, summary: "Change some fields of a schedule"}, s.updateSchedule)
	add(s, operation{id: "deleteTimeTrigger", method: http.MethodDelete, path: path, needs: needDeploy, summary: "Delete a schedule"}, s.deleteSchedule)
}

func (r *request) scheduleOf(trigger *fissionv1.TimeTrigger, err error) (api.Schedule, error) {
	if err != nil {
		return api.Schedule{}, err
	}
	spec, status, now := &trigger.Spec, &trigger.Status, time.Now()
	out := api.Schedule{
		Name: trigger.Name, Namespace: trigger.Namespace, Cron: spec.Cron, Method: cmp.Or(spec.Method, http.MethodPost), Subpath: spec.Subpath,
		Function: spec.FunctionReference.Name, LastResult: status.LastResult, NextRuns: []time.Time{}, Raw: rawOf(trigger),
	}
	schedule, problem := trigger.Schedule(now)
	if out.Timezone = schedule.ZoneName(); status.LastRun != nil {
		out.LastRun = new(status.LastRun.In(schedule.Zone))
	}
	if problem != nil {
		out.Message = problem.Error()
		return out, nil
	}
	if c := meta.FindStatusCondition(status.Conditions, fissionv1.ConditionReady); c != nil && c.ObservedGeneration == trigger.Generation && c.Status == metav1.ConditionFalse {
		if out.Message = c.Message; c.Reason != fissionv1.TooFrequent {
			return out, nil
		}
	}
	shortest := r.server.Functions.Plans.Of(r.tenant).ShortestSchedule
	if out.LastRun != nil {
		now = slices.MaxFunc([]time.Time{now, schedule.RestsUntil(*out.LastRun, shortest)}, time.Time.Compare)
	}
	for next := schedule.After(now); !next.IsZero() && len(out.NextRuns) < previewedRuns; next = schedule.After(schedule.RestsUntil(next, shortest)) {
		out.NextRuns, out.NextRun = append(out.NextRuns, next), cmp.Or(out.NextRun, new(next))
	}
	return out, nil
}

func (s *Server) createSchedule(r *request, in *api.NewSchedule) (api.Schedule, error) {
	changes := deploy.ScheduleChanges{Function: &in.FunctionName, Cron: &in.Cron, Method: in.Method, Subpath: in.Subpath}
	return r.scheduleOf(s.Functions.CreateSchedule(r.ctx, r.tenant, in.Name, changes))
}

func (s *Server) getSchedule(r *request, _ *none) (api.Schedule, error) {
	return r.scheduleOf(s.Functions.Schedule(r.ctx, r.tenant, r.name()))
}

func (s *Server) updateSchedule(r *request, in *api.ScheduleChanges) (api.UpdatedSchedule, error) {
	if in.Name != "" && in.Name != r.name() {
		return api.UpdatedSchedule{}, apierror.Invalid("a time trigger cannot be renamed; create another, and delete this one")
	}
	changes := deploy.ScheduleChanges{Method: in.Method, Subpath: in.Subpath}
	if in.FunctionName != "" {
		changes.Function = &in.FunctionName
	}
	if in.Cron != "" {
		changes.Cron = &in.Cron
	}
	schedule, err := r.scheduleOf(s.Functions.UpdateSchedule(r.ctx, r.tenant, r.name(), changes))
	return api.UpdatedSchedule{Updated: true, Trigger: schedule}, err
}

func (s *Server) deleteSchedule(r *request, _ *none) (api.Deleted, error) {
	return deleted(r.name()), s.Functions.DeleteSchedule(r.ctx, r.tenant, r.name())
}
