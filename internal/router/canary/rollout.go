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
	// rollingBack is the reason that is written to the status before the weights are rolled back. Without it, a leader
	// that died between writing the weights and the final status would leave a canary that looks as if it had not
	// begun.
	rollingBack = "RollingBack"
	// maxMissed is how many polls in a row may lack a router before that is reported.
	maxMissed = 3
)

// rollout is the state of one reconcile of a pending canary.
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

// weights returns the trigger's current weights, and whether it has a weight for both of the canary's functions.
func (r *rollout) weights() (weights, bool) {
	if r.trigger == nil || r.trigger.Spec.FunctionReference.Type != fissionv1.ReferenceByWeights {
		return weights{}, false
	}
	all := r.trigger.Spec.FunctionReference.FunctionWeights
	older, hasOlder := all[r.canary.Spec.OldFunction]
	newer, hasNewer := all[r.canary.Spec.NewFunction]
	return weights{older, newer}, hasOlder && hasNewer
}

// window returns the canary's current window. It starts a new one if the canary or its trigger has changed.
func (r *rollout) window() *window {
	b := windowInputs{
		canary: r.canary.UID, trigger: r.trigger.UID, spec: r.canary.Spec, generation: r.trigger.Generation,
	}
	found, _ := r.windows.Load(r.key)
	w, ok := found.(*window)
	if !ok || w.windowInputs != b {
		w = newWindow(b, time.Now().Add(r.interval))
		r.windows.Store(r.key, w)
	}
	return w
}

// observe polls the routers. If the window has ended, it steps forward, rolls back, or extends the window.
func (r *rollout) observe(ctx context.Context) error {
	w := r.window()
	spec := &r.canary.Spec
	current, _ := r.weights()
	ended := !time.Now().Before(w.ends)
	readings, err := r.opts.Routers.Read(ctx, Subject{r.key.Namespace, spec.Trigger, spec.NewFunction})
	w.add(readings, err == nil)
	if w.missed == maxMissed && ctx.Err() == nil {
		r.opts.Log.Warn("a canary cannot read every router",
			"namespace", r.key.Namespace, "canary", r.key.Name, "error", err)
	}
	next := min(max(r.interval/4, minPoll), maxPoll)
	switch {
	case !ended:
		next = min(next, time.Until(w.ends))
	case current.newer == 0:
		return r.step(ctx, current, Counts{})
	case w.sum.percentFailed() > int64(spec.FailureThreshold):
		why := fmt.Sprintf("%d of %d calls to %q failed at a weight of %d. That is %d%%, and the threshold is %d%%.",
			w.sum.Failed, w.sum.calls(), spec.NewFunction, current.newer, w.sum.percentFailed(), spec.FailureThreshold)
		decided := kube.Verdict{Reason: rollingBack, Message: why}
		if err := r.report(ctx, fissionv1.CanaryPending, decided); err != nil {
			return err
		}
		return r.rollBack(ctx, why)
	case err != nil: // no step, since the failed calls may all be at the router that did not answer
	case w.sum.calls() > 0, current == promoted:
		return r.step(ctx, current, w.sum)
	default:
		w.ends = time.Now().Add(r.interval)
		w.idle = true
	}
	r.queue.AddAfter(r.key, next)
	return r.report(ctx, fissionv1.CanaryPending, r.progress(w, current))
}

// progress returns the condition of a canary that is between two steps.
func (r *rollout) progress(w *window, current weights) kube.Verdict {
	weight := fmt.Sprintf("%q has a weight of %d", r.canary.Spec.NewFunction, current.newer)
	switch {
	case w.missed >= maxMissed:
		return kube.Problem("RoutersSilent",
			"Not every router gives its counts, so no step is taken. If this lasts, tell the operator.")
	case w.idle && w.sum.calls() == 0:
		message := weight + ", and has had no call to judge it by."
		return kube.Verdict{Ready: true, Reason: "WaitingForCalls", Message: message}
	}
	message := fmt.Sprintf("%s, and is judged every %s.", weight, r.interval)
	return kube.Verdict{Ready: true, Reason: "Progressing", Message: message}
}

// step moves one increment of weight to the new function. seen are the calls of the window that has just ended.
func (r *rollout) step(ctx context.Context, from weights, seen Counts) error {
	spec := &r.canary.Spec
	to := from.stepped(spec.WeightIncrement)
	if err := r.setWeights(ctx, to, "forward"); err != nil {
		return err
	}
	message := fmt.Sprintf("%q has a weight of %d, and %q of %d.",
		spec.NewFunction, to.newer, spec.OldFunction, to.older)
	if seen.calls() > 0 {
		message += fmt.Sprintf(" Before that, %d of %d calls to the first had failed.", seen.Failed, seen.calls())
	}
	r.windows.Delete(r.key)
	if to != promoted { // the change of the trigger brings the next reconcile
		r.opts.Cluster.Note(r.canary, "Stepped", message)
		return nil
	}
	succeeded := kube.Verdict{Ready: true, Reason: "Succeeded", Message: message}
	if err := r.report(ctx, fissionv1.CanarySucceeded, succeeded); err != nil {
		return err
	}
	r.opts.Cluster.Note(r.canary, "Succeeded", message)
	return nil
}

// rollBack gives all calls to the old function, and marks the canary as failed. A trigger that no longer has both
// functions is left alone.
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
	if current, _ := r.weights(); current == to {
		return nil
	}
	written := r.trigger.DeepCopy()
	all := written.Spec.FunctionReference.FunctionWeights
	all[r.canary.Spec.OldFunction] = to.older
	all[r.canary.Spec.NewFunction] = to.newer
	patch := client.MergeFromWithOptions(r.trigger, client.MergeFromWithOptimisticLock{})
	if err := r.opts.Cluster.Client.Patch(ctx, written, patch); err != nil {
		return err
	}
	r.moves.WithLabelValues(direction).Inc()
	return nil
}

// report writes the status, unless the canary has changed since it was read. The condition names no generation, because
// each write of a CanaryConfig's status raises its generation.
func (r *rollout) report(ctx context.Context, state string, v kube.Verdict) error {
	conditions, changed := v.Apply(r.canary.Status.Conditions, 0)
	if !changed && state == r.canary.Status.Status {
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
	r.canary = written
	if v.Warn {
		r.opts.Cluster.Warn(written, v.Reason, v.Message)
	}
	return nil
}
