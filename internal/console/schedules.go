package console

import (
	"cmp"
	"net/http"
	"slices"
	"time"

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

// NewSchedule asks for a TimeTrigger.
type NewSchedule struct {
	Name         string  `json:"name"`
	FunctionName string  `json:"functionName"`
	Cron         string  `json:"cron" doc:"Five fields, six with seconds first, @hourly or @every 10m; CRON_TZ=Europe/Paris may come first"`
	Method       *string `json:"method,omitempty" doc:"POST by default"`
	Subpath      *string `json:"subpath,omitempty"`
}

// ScheduleChanges are those of a TimeTrigger. A field that is left out stays as it is.
type ScheduleChanges struct {
	Name         string  `json:"name,omitempty" doc:"It cannot be changed"`
	FunctionName string  `json:"functionName,omitempty"`
	Cron         string  `json:"cron,omitempty"`
	Method       *string `json:"method,omitempty"`
	Subpath      *string `json:"subpath,omitempty"`
}

// Schedule is a TimeTrigger. Its times are in its own zone.
type Schedule struct {
	Name       string      `json:"name"`
	Namespace  string      `json:"namespace"`
	Cron       string      `json:"cron"`
	Method     string      `json:"method"`
	Subpath    string      `json:"subpath"`
	Function   string      `json:"function"`
	Timezone   string      `json:"timezone"`
	LastRun    *time.Time  `json:"last_run"`
	LastResult string      `json:"last_result" doc:"The status that the function answered, or why it did not"`
	NextRun    *time.Time  `json:"next_run"`
	NextRuns   []time.Time `json:"next_runs" doc:"The next five"`
	Message    string      `json:"message" doc:"Why it does not run, or not as often"`
	Raw        raw         `json:"raw" doc:"The TimeTrigger object"`
}

func (r *request) scheduleOf(trigger *fissionv1.TimeTrigger, err error) (Schedule, error) {
	if err != nil {
		return Schedule{}, err
	}
	spec, status, now := &trigger.Spec, &trigger.Status, time.Now()
	out := Schedule{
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

func (s *Server) createSchedule(r *request, in *NewSchedule) (Schedule, error) {
	changes := deploy.ScheduleChanges{Function: &in.FunctionName, Cron: &in.Cron, Method: in.Method, Subpath: in.Subpath}
	return r.scheduleOf(s.Functions.CreateSchedule(r.ctx, r.tenant, in.Name, changes))
}

func (s *Server) getSchedule(r *request, _ *none) (Schedule, error) {
	return r.scheduleOf(s.Functions.Schedule(r.ctx, r.tenant, r.name()))
}

// UpdatedSchedule is a TimeTrigger after a change.
type UpdatedSchedule struct {
	Updated bool     `json:"updated"`
	Trigger Schedule `json:"trigger"`
}

func (s *Server) updateSchedule(r *request, in *ScheduleChanges) (UpdatedSchedule, error) {
	if in.Name != "" && in.Name != r.name() {
		return UpdatedSchedule{}, apierror.Invalid("a time trigger cannot be renamed; create another, and delete this one")
	}
	changes := deploy.ScheduleChanges{Method: in.Method, Subpath: in.Subpath}
	if in.FunctionName != "" {
		changes.Function = &in.FunctionName
	}
	if in.Cron != "" {
		changes.Cron = &in.Cron
	}
	schedule, err := r.scheduleOf(s.Functions.UpdateSchedule(r.ctx, r.tenant, r.name(), changes))
	return UpdatedSchedule{true, schedule}, err
}

func (s *Server) deleteSchedule(r *request, _ *none) (Deleted, error) {
	return Deleted{true, r.name()}, s.Functions.DeleteSchedule(r.ctx, r.tenant, r.name())
}
