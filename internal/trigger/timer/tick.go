package timer

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// tick updates a trigger's status, and makes the call if one is due. The status is written with an optimistic lock, so
// of two controllers only one calls. admitted is set if the call has already waited for the rate limit.
func (s *Scheduler) tick(ctx context.Context, t tenant.Tenant, k key, admitted bool) error {
	trigger := s.opts.Cluster.TimeTriggers.Get(k.namespace, k.name)
	if trigger == nil || !trigger.Readable() {
		s.owned.Delete(k)
		return nil
	}
	written := trigger.DeepCopy()
	now := time.Now()
	verdict, fresh := s.schedule(t, written, now)
	var changed bool
	written.Status.Conditions, changed = verdict.Apply(trigger.Status.Conditions, trigger.Generation)

	held := s.ownedTickOf(k, written)
	taken := held == nil && (fresh || s.abandoned(written.Status.PendingRun, now))
	if taken {
		held = &ownedTick{trigger: trigger.UID, tick: written.Status.PendingRun.Time}
	}
	if held != nil && held.settled {
		written.Status.PendingRun = nil
	}
	fire := held != nil && !held.settled && !now.Before(held.retryAt)
	if fire && !admitted {
		waited := s.awaitRateLimit(ctx, t, trigger)
		current := s.tenants.Get(t.Name)
		if current == nil || ctx.Err() != nil {
			return ctx.Err()
		}
		if waited { // meanwhile the trigger may have changed, and later ticks may be due
			return s.tick(ctx, *current, k, true)
		}
	}
	if taken { // recorded before the write, which may take effect even if it reports an error
		s.owned.Store(k, held)
	}
	if fire || !equality.Semantic.DeepEqual(written.Status, trigger.Status) {
		patch := client.MergeFromWithOptions(trigger, client.MergeFromWithOptimisticLock{})
		err := s.opts.Cluster.Client.Status().Patch(ctx, written, patch)
		if taken && apierrors.IsConflict(err) {
			s.owned.Delete(k)
		}
		if err != nil {
			return client.IgnoreNotFound(err)
		}
	}
	if changed && verdict.Warn {
		s.opts.Cluster.Warn(trigger, verdict.Reason, verdict.Message)
	}
	if next := written.Status.NextRun; next != nil {
		s.wake(k, next.Time)
	}
	if fire && fresh {
		s.reportMerged(trigger, trigger.Status.NextRun, held.tick)
	}
	var err error
	if fire {
		err = s.deliver(ctx, trigger, held)
	}
	if held != nil && !held.settled {
		s.wake(k, held.retryAt)
	}
	return err
}

// reportMerged warns that the ticks from first on passed while there was no leader, and were merged into one call.
func (s *Scheduler) reportMerged(trigger *fissionv1.TimeTrigger, first *metav1.Time, tick time.Time) {
	if first == nil || !first.Time.Before(tick) || !first.Time.Before(s.started) {
		return
	}
	s.opts.Cluster.Warn(trigger, "TicksMerged", fmt.Sprintf(
		"Tenon was away, so one call stands for the ticks from %s to %s.",
		first.UTC().Format(time.RFC3339), tick.UTC().Format(time.RFC3339)))
}

// schedule sets the times in the trigger's status. It returns the trigger's verdict, and whether a new tick is due.
func (s *Scheduler) schedule(
	t tenant.Tenant, trigger *fissionv1.TimeTrigger, now time.Time,
) (v kube.Verdict, fire bool) {
	status := &trigger.Status
	announced, pending := status.NextRun, status.PendingRun
	if status.Cron != trigger.Spec.Cron {
		announced = nil
	}
	status.NextRun, status.PendingRun = nil, nil
	if err := trigger.Validate(); err != nil {
		return kube.Problem("Invalid", err.Error()), false
	}
	schedule, _ := trigger.Schedule(now)
	status.Cron = trigger.Spec.Cron
	status.Since = &metav1.Time{Time: schedule.Since}
	missing := s.functions.Problem(trigger.Namespace, versions.RefOf(trigger.Spec.FunctionReference))
	if missing.Reason != "" {
		return missing, false
	}
	switch {
	case t.Suspended:
		return kube.Verdict{
			Reason:  "Suspended",
			Message: "The tenant is suspended. Ticks are dropped until it resumes.",
		}, false
	case t.Capped != "":
		message := "Ticks are dropped while the tenant is over a monthly cap: " + t.Capped
		return kube.Problem("MonthlyCapReached", message), false
	}
	var shortest time.Duration
	if s.opts.Plans != nil {
		shortest = s.opts.Plans.Of(t).ShortestSchedule
	}
	var tick, next time.Time
	if last := cmp.Or(status.LastRun, &metav1.Time{}).Time; announced == nil {
		tick, next = due(schedule, shortest, last, now)
	} else {
		tick, next = dueAnnounced(schedule, shortest, last, announced.Time, now)
	}
	if !next.IsZero() {
		status.NextRun = &metav1.Time{Time: next}
	}
	status.PendingRun = pending
	if !tick.IsZero() {
		status.LastRun = &metav1.Time{Time: tick}
		status.PendingRun = &metav1.Time{Time: tick}
	}
	if gap, below := schedule.GapBelow(shortest); below {
		message := fmt.Sprintf("It has ticks only %s apart, and the shortest schedule of the tenant's plan is %s. "+
			"Those that come sooner after a run are dropped.", gap, shortest)
		return kube.Problem(fissionv1.TooFrequent, message), !tick.IsZero()
	}
	message := "Times are reckoned in " + schedule.ZoneName() + "."
	return kube.Verdict{Ready: true, Reason: "Scheduled", Message: message}, !tick.IsZero()
}
