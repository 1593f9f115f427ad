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
	// tickHeader has the time of the tick, by which a function can recognise a repeat.
	tickHeader = "X-Fission-Timer-Tick"
	// A tick that Tenon itself refuses is tried again after a wait that doubles between these.
	firstRetry, longestRetry = 250 * time.Millisecond, 10 * time.Second
	// claimTimeout is how long a tick is left to another controller that may still run.
	claimTimeout = time.Minute
	// recordTimeout bounds the write that records a delivery, which is made also while the scheduler stops.
	recordTimeout = 2 * time.Second
)

// claim is a tick that this process has set out to deliver.
//
// The lasting record is the trigger's pendingRun, which is set before the call and cleared once the function
// has been sent it. A claim tells this process that the pending tick is its own, and how far it has come.
type claim struct {
	trigger types.UID
	tick    time.Time
	// settled is set once the tick needs no other try.
	settled  bool
	refusals int
	retryAt  time.Time
}

// claimOf returns this process's claim to the trigger's pending tick, or nil.
func (s *Scheduler) claimOf(k key, trigger *fissionv1.TimeTrigger) *claim {
	found, _ := s.claims.Load(k)
	held, _ := found.(*claim)
	pending := trigger.Status.PendingRun
	if held == nil || pending == nil || held.trigger != trigger.UID || !held.tick.Equal(pending.Time) {
		return nil
	}
	return held
}

// abandoned reports whether a pending tick was left by an earlier leader. pending may be nil.
func (s *Scheduler) abandoned(pending *metav1.Time, now time.Time) bool {
	return pending != nil && (pending.Time.Before(s.started) || now.Sub(pending.Time) > claimTimeout)
}

// deliver calls the function, and writes what came of that into the trigger's status.
func (s *Scheduler) deliver(ctx context.Context, trigger *fissionv1.TimeTrigger, held *claim) error {
	record := func(status map[string]any, v kube.Verdict) error {
		writing, cancel := context.WithTimeout(context.WithoutCancel(ctx), recordTimeout)
		defer cancel()
		return s.opts.Cluster.Report(writing, trigger, status, v)
	}
	result, fate := s.call(ctx, trigger, held.tick, func() {
		_ = record(map[string]any{"pendingRun": nil}, kube.Verdict{}) // it is written again after the call
	})
	status := map[string]any{"pendingRun": nil}
	if fate == invoke.Postponed {
		status["pendingRun"] = metav1.NewTime(held.tick)
		held.retryAt = time.Now().Add(min(firstRetry<<min(held.refusals, 10), longestRetry))
		held.refusals++
	} else {
		held.settled = true
		s.runs.WithLabelValues(map[bool]string{false: "succeeded", true: "failed"}[result.Warn]).Inc()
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
	path, _ := spec.Target() // plan has validated it
	request := &http.Request{
		Method: cmp.Or(spec.Method, http.MethodPost), URL: path, Host: "router.fission",
		Header: http.Header{}, Body: http.NoBody,
	}
	target := invoke.Target{
		Tenant: trigger.Namespace, Function: spec.FunctionReference.Name, Timer: trigger.Name,
		Headers: [][2]string{{tickHeader, tick.UTC().Format(time.RFC3339)}},
	}
	answer, fate, err := invoke.Track(s.opts.Router, request.WithContext(ctx), target, sent)
	if err != nil {
		return kube.Verdict{Reason: "CallFailed", Message: err.Error(), Warn: true}, fate
	}
	failed := answer.Status >= http.StatusBadRequest
	return kube.Verdict{Reason: "CallFailed", Message: strconv.Itoa(answer.Status), Warn: failed}, fate
}
