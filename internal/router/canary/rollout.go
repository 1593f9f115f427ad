package canary

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
)

const (
	// rollingBack is stored before the weights are written. Without it, a leader that died
	// between those and the status would leave a canary that looks as if it had not begun.
	rollingBack = "RollingBack"
	// maxMissed is how many readings may lack a router before that is reported.
	maxMissed = 3
)

// rollout is one visit to a pending canary.
type rollout struct {
	*Controller
	key    types.NamespacedName
	canary *fissionv1.CanaryConfig
	// trigger is nil if there is none.
	trigger  *fissionv1.HTTPTrigger
	interval time.Duration
}

func (r *rollout) condition() metav1.Condition {
	if ready := meta.FindStatusCondition(r.canary.Status.Conditions, fissionv1.ConditionReady); ready != nil {
		return *ready
	}
	return metav1.Condition{}
}

// weights reports false unless the trigger has one for both functions.
func (r *rollout) weights() (weights, bool) {
	if r.trigger == nil || r.trigger.Spec.FunctionReference.Type != fissionv1.ReferenceByWeights {
		return weights{}, false
	}
	all := r.trigger.Spec.FunctionReference.FunctionWeights
	older, hasOlder := all[r.canary.Spec.OldFunction]
	newer, hasNewer := all[r.canary.Spec.NewFunction]
	return weights{older, newer}, hasOlder && hasNewer
}

func (r *rollout) window() *window {
	b := basis{canary: r.canary.UID, trigger: r.trigger.UID, spec: r.canary.Spec, generation: r.trigger.Generation}
	found, _ := r.windows.Load(r.key)
	w, ok := found.(*window)
	if !ok || w.basis != b {
		w = newWindow(b, time.Now().Add(r.interval))
		r.windows.Store(r.key, w)
	}
	return w
}

// observe reads the routers, and judges the window if that has ended.
func (r *rollout) observe(ctx context.Context) error {
	w, spec := r.window(), &r.canary.Spec
	now, _ := r.weights()
	ended := !time.Now().Before(w.ends)
	readings, err := r.opts.Routers.Read(ctx, Subject{r.key.Namespace, spec.Trigger, spec.NewFunction})
	if w.add(readings, err == nil); w.missed == maxMissed && ctx.Err() == nil {
		r.opts.Log.Warn("a canary cannot read every router", "namespace", r.key.Namespace, "canary", r.key.Name, "error", err)
	}
	next := min(max(r.interval/4, minPoll), maxPoll)
	switch {
	case !ended:
		next = min(next, time.Until(w.ends))
	case now.newer == 0:
		return r.step(ctx, now, Counts{})
	case w.sum.percentFailed() > int64(spec.FailureThreshold):
		why := fmt.Sprintf("%d of %d calls to %q failed at a weight of %d. That is %d%%, and the threshold is %d%%.",
			w.sum.Failed, w.sum.calls(), spec.NewFunction, now.newer, w.sum.percentFailed(), spec.FailureThreshold)
		if err := r.report(ctx, fissionv1.CanaryPending, kube.Verdict{Reason: rollingBack, Message: why}); err != nil {
			return err
		}
		return r.rollBack(ctx, why)
	case err != nil: // the errors may all be at the router that is silent
	case w.sum.calls() > 0, now == promoted:
		return r.step(ctx, now, w.sum)
	default:
		w.ends, w.idle = time.Now().Add(r.interval), true
	}
	r.queue.AddAfter(r.key, next)
	return r.report(ctx, fissionv1.CanaryPending, r.progress(w, now))
}

func (r *rollout) progress(w *window, now weights) kube.Verdict {
	spec := &r.canary.Spec
	switch {
	case w.missed >= maxMissed:
		return kube.Problem("RoutersSilent", "Not every router gives its counts, so no step is taken. If this lasts, tell the operator.")
	case w.idle && w.sum.calls() == 0:
		return kube.Verdict{Ready: true, Reason: "WaitingForCalls", Message: fmt.Sprintf("%q has a weight of %d, and has had no call to judge it by.", spec.NewFunction, now.newer)}
	}
	return kube.Verdict{Ready: true, Reason: "Progressing", Message: fmt.Sprintf("%q has a weight of %d, and is judged every %s.", spec.NewFunction, now.newer, r.interval)}
}

func (r *rollout) step(ctx context.Context, from weights, seen Counts) error {
	spec := &r.canary.Spec
	to := from.stepped(spec.WeightIncrement)
	if err := r.setWeights(ctx, to, "forward"); err != nil {
		return err
	}
	said := fmt.Sprintf("%q has a weight of %d, and %q of %d.", spec.NewFunction, to.newer, spec.OldFunction, to.older)
	if seen.calls() > 0 {
		said += fmt.Sprintf(" Before that, %d of %d calls to the first had failed.", seen.Failed, seen.calls())
	}
	if r.windows.Delete(r.key); to != promoted { // the trigger's change brings the next visit
		r.opts.Cluster.Note(r.canary, "Stepped", said)
		return nil
	}
	if err := r.report(ctx, fissionv1.CanarySucceeded, kube.Verdict{Ready: true, Reason: "Succeeded", Message: said}); err != nil {
		return err
	}
	r.opts.Cluster.Note(r.canary, "Succeeded", said)
	return nil
}

// rollBack leaves a trigger alone that no longer has the two functions.
func (r *rollout) rollBack(ctx context.Context, why string) error {
	if _, ok := r.weights(); ok {
		if err := r.setWeights(ctx, rolledBack, "back"); err != nil {
			return err
		}
	}
	r.windows.Delete(r.key)
	return r.report(ctx, fissionv1.CanaryFailed, kube.Problem("RolledBack", why))
}

func (r *rollout) setWeights(ctx context.Context, to weights, direction string) error {
	if now, _ := r.weights(); now == to {
		return nil
	}
	written := r.trigger.DeepCopy()
	all := written.Spec.FunctionReference.FunctionWeights
	all[r.canary.Spec.OldFunction], all[r.canary.Spec.NewFunction] = to.older, to.newer
	if err := r.opts.Cluster.Client.Patch(ctx, written, client.MergeFromWithOptions(r.trigger, client.MergeFromWithOptimisticLock{})); err != nil {
		return err
	}
	r.moves.WithLabelValues(direction).Inc()
	return nil
}

// report writes the status, unless the canary has changed since it was read. The
// condition names no generation, since here each write of the status makes a new one.
func (r *rollout) report(ctx context.Context, state string, v kube.Verdict) error {
	conditions, news := v.Apply(r.canary.Status.Conditions, 0)
	if !news && state == r.canary.Status.Status {
		return nil
	}
	patch, err := json.Marshal(map[string]any{
		"metadata": map[string]string{"resourceVersion": r.canary.ResourceVersion},
		"status":   fissionv1.CanaryConfigStatus{Status: state, Conditions: conditions},
	})
	if err != nil {
		return err
	}
	written := r.canary.DeepCopy()
	if err := r.opts.Cluster.Client.Patch(ctx, written, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return err
	}
	if r.canary = written; v.Warn {
		r.opts.Cluster.Warn(written, v.Reason, v.Message)
	}
	return nil
}
