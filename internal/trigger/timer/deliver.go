package timer

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/call/invoke"
)

const (
	// tickHeader carries the time of the tick, by which a function can recognise a duplicate.
	tickHeader = "X-Fission-Timer-Tick"
	// A tick that Tenon itself refuses is retried with a backoff that doubles between these bounds.
	firstRetry, longestRetry = 250 * time.Millisecond, 10 * time.Second
	// takeoverAfter is how long a pending tick is left to another controller, which may still be running.
	takeoverAfter = time.Minute
	// recordTimeout bounds the write that records a delivery. That write is made even while the scheduler stops.
	recordTimeout = 2 * time.Second
)

// ownedTick is a tick that this process has undertaken to deliver.
//
// The durable record is the trigger's status.pendingRun, which is set before the call and cleared
// once the call has been sent to the function. An ownedTick tells this process that the pending
// tick is its own, and how far delivery has come.
type ownedTick struct {
	trigger types.UID
	tick    time.Time
	// settled is set once the tick needs no further attempt.
	settled  bool
	refusals int
	retryAt  time.Time
}

// ownedTickOf returns the trigger's pending tick if this process owns it, and otherwise nil.
func (s *Scheduler) ownedTickOf(k key, trigger *fissionv1.TimeTrigger) *ownedTick {
	found, _ := s.owned.Load(k)
	held, _ := found.(*ownedTick)
	pending := trigger.Status.PendingRun
	if held == nil || pending == nil || held.trigger != trigger.UID || !held.tick.Equal(pending.Time) {
		return nil
	}
	return held
}

// abandoned reports whether a pending tick was left by an earlier leader. pending may be nil.
func (s *Scheduler) abandoned(pending *metav1.Time, now time.Time) bool {
	return pending != nil && (pending.Time.Before(s.started) || now.Sub(pending.Time) > takeoverAfter)
}

// deliver calls the function, and writes the result to the trigger's status.
func (s *Scheduler) deliver(ctx context.Context, trigger *fissionv1.TimeTrigger, held *ownedTick) error {
	record := func(status map[string]any, v kube.Verdict) error {
		writing, cancel := context.WithTimeout(context.WithoutCancel(ctx), recordTimeout)
		defer cancel()
		return s.opts.Cluster.Report(writing, trigger, status, v)
	}
	result, fate := s.call(ctx, trigger, held.tick, func() {
		// If this write fails, the write after the call makes up for it.
		_ = record(map[string]any{"pendingRun": nil}, kube.Verdict{})
	})
	status := map[string]any{"pendingRun": nil}
	if fate == invoke.Postponed {
		status["pendingRun"] = metav1.NewTime(held.tick)
		held.retryAt = time.Now().Add(min(firstRetry<<min(held.refusals, 10), longestRetry))
		held.refusals++
	} else {
		held.settled = true
		outcome := "succeeded"
		if result.Warn {
			outcome = "failed"
		}
		s.runs.WithLabelValues(outcome).Inc()
	}
	refusedAgain := !held.settled && held.refusals > 1
	if ctx.Err() != nil || refusedAgain || result.Message == trigger.Status.LastResult {
		return record(status, kube.Verdict{})
	}
	status["lastResult"] = kube.Excerpt(result.Message)
	return record(status, result)
}

func (s *Scheduler) call(
	ctx context.Context, trigger *fissionv1.TimeTrigger, tick time.Time, sent func(),
) (kube.Verdict, invoke.Fate) {
	spec := &trigger.Spec
	path, _ := spec.Target() // schedule has validated it
	request := &http.Request{
		Method: cmp.Or(spec.Method, http.MethodPost), URL: path, Host: "router.fission",
		Header: http.Header{}, Body: http.NoBody,
	}
	target := invoke.Target{
		Tenant: trigger.Namespace, Function: spec.FunctionReference.Name, Timer: trigger.Name,
		Alias: spec.FunctionReference.Alias, Version: spec.FunctionReference.Version,
		Headers: [][2]string{{tickHeader, tick.UTC().Format(time.RFC3339)}},
	}
	answer, fate, err := invoke.Track(s.opts.Router, request.WithContext(ctx), target, sent)
	if err != nil {
		return kube.Verdict{Reason: "CallFailed", Message: err.Error(), Warn: true}, fate
	}
	failed := answer.Status >= http.StatusBadRequest
	return kube.Verdict{Reason: "CallFailed", Message: strconv.Itoa(answer.Status), Warn: failed}, fate
}
