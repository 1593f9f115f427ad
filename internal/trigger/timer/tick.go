package timer

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/invoke"
	"github.com/tenon-faas/tenon/internal/kube"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// A tick is still called when it is late by a tenth of the time to the next one, within these bounds.
const minLate, maxLate = time.Second, 5 * time.Minute

// due returns the tick to call now, or the zero time, and the next one to call. It passes
// over those that come sooner than shortest after a run.
func due(schedule fissionv1.Schedule, shortest time.Duration, last, now time.Time) (tick, next time.Time) {
	last = schedule.RestsUntil(last, shortest)
	if from := now.Add(-maxLate - time.Second); last.Before(from) {
		last = from
	}
	for next = schedule.After(last); !next.IsZero() && !next.After(now); next = schedule.After(next) {
		tick = next
	}
	if now.Sub(tick) > min(max(next.Sub(tick)/10, minLate), maxLate) {
		return time.Time{}, next
	}
	return tick, schedule.After(schedule.RestsUntil(tick, shortest))
}

// tick brings a trigger's status up to date, and makes the call if one is due. The
// write names the version that was read, so of two controllers only one calls.
func (s *Scheduler) tick(ctx context.Context, t tenant.Tenant, k key) error {
	trigger := s.opts.Cluster.TimeTriggers.Get(k.namespace, k.name)
	if trigger == nil || !trigger.Readable() {
		return nil
	}
	written := trigger.DeepCopy()
	verdict, fire := s.plan(t, written, time.Now())
	var news bool
	written.Status.Conditions, news = verdict.Apply(trigger.Status.Conditions, trigger.Generation)
	if !equality.Semantic.DeepEqual(written.Status, trigger.Status) {
		patch := client.MergeFromWithOptions(trigger, client.MergeFromWithOptimisticLock{})
		if err := s.opts.Cluster.Client.Status().Patch(ctx, written, patch); err != nil {
			return client.IgnoreNotFound(err)
		}
	}
	if news && verdict.Warn {
		s.opts.Cluster.Warn(trigger, verdict.Reason, verdict.Message)
	}
	if next := written.Status.NextRun; next != nil {
		s.wake(k, next.Time)
	}
	if !fire {
		return nil
	}
	result := s.call(ctx, trigger)
	if result.Message == trigger.Status.LastResult || ctx.Err() != nil {
		return nil
	}
	return s.opts.Cluster.Report(ctx, trigger, map[string]string{"lastResult": kube.Excerpt(result.Message)}, result)
}

// plan sets the times in the trigger's status.
func (s *Scheduler) plan(t tenant.Tenant, trigger *fissionv1.TimeTrigger, now time.Time) (v kube.Verdict, fire bool) {
	status, function := &trigger.Status, trigger.Spec.FunctionReference.Name
	status.NextRun = nil
	if err := trigger.Validate(); err != nil {
		return kube.Problem("Invalid", err.Error()), false
	}
	schedule, _ := trigger.Schedule(now)
	status.Cron, status.Since = trigger.Spec.Cron, &metav1.Time{Time: schedule.Since}
	if s.opts.Cluster.Functions.Get(trigger.Namespace, function) == nil {
		return kube.Problem("FunctionNotFound", fmt.Sprintf("There is no Function %q in this namespace; create it.", function)), false
	}
	switch {
	case t.Suspended:
		return kube.Verdict{Reason: "Suspended", Message: "The tenant is suspended. Ticks are dropped until it resumes."}, false
	case t.Capped != "":
		return kube.Problem("MonthlyCapReached", "Ticks are dropped while the tenant is over a monthly cap: "+t.Capped), false
	}
	var shortest time.Duration
	if s.opts.Plans != nil {
		shortest = s.opts.Plans.Of(t).ShortestSchedule
	}
	tick, next := due(schedule, shortest, cmp.Or(status.LastRun, &metav1.Time{}).Time, now)
	if !next.IsZero() {
		status.NextRun = &metav1.Time{Time: next}
	}
	if !tick.IsZero() {
		status.LastRun = &metav1.Time{Time: tick}
	}
	if gap, below := schedule.GapBelow(shortest); below {
		return kube.Problem(fissionv1.TooFrequent, fmt.Sprintf("It has ticks only %s apart, and the shortest schedule of the tenant's plan is %s. Those that come sooner after a run are dropped.", gap, shortest)), !tick.IsZero()
	}
	return kube.Verdict{Ready: true, Reason: "Scheduled", Message: "Times are reckoned in " + schedule.ZoneName() + "."}, !tick.IsZero()
}

func (s *Scheduler) call(ctx context.Context, trigger *fissionv1.TimeTrigger) kube.Verdict {
	spec := &trigger.Spec
	path, _ := spec.Target() // plan has validated it
	request := &http.Request{Method: cmp.Or(spec.Method, http.MethodPost), URL: path, Host: "router.fission", Header: http.Header{}, Body: http.NoBody}
	target := invoke.Target{Tenant: trigger.Namespace, Function: spec.FunctionReference.Name, Timer: trigger.Name}
	answer, err := invoke.Call(s.opts.Router, request.WithContext(ctx), target, 0)
	result := kube.Verdict{Reason: "CallFailed", Message: strconv.Itoa(answer.Status), Warn: err != nil || answer.Status >= http.StatusBadRequest}
	if err != nil {
		result.Message = err.Error()
	}
	s.runs.WithLabelValues(map[bool]string{false: "succeeded", true: "failed"}[result.Warn]).Inc()
	return result
}
