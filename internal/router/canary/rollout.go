package canary

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
)

// maxMissed is how many polls in a row may lack a router before that is reported.
const maxMissed = 3

// rollout is the state of one reconcile of a pending canary.
type rollout struct {
	*Controller
	key    types.NamespacedName
	canary *fissionv1.CanaryConfig
	// split is nil if there is none.
	split    split
	interval time.Duration
}

// refusal returns why the canary must not write to its alias, or the zero verdict.
func (r *rollout) refusal() kube.Verdict {
	if alias, ok := r.split.(aliasSplit); ok {
		return alias.refusal()
	}
	return kube.Verdict{}
}

// refuse marks the canary as failed, and leaves its alias as it is. That cannot be taken back, so it does nothing if
// the cache is behind: the watch then brings the next reconcile.
func (r *rollout) refuse(ctx context.Context, why kube.Verdict) error {
	r.windows.Delete(r.key)
	cached := r.split.object()
	var stored fissionv1.FunctionAlias
	err := r.opts.Cluster.Client.Get(ctx, client.ObjectKeyFromObject(cached), &stored)
	if err != nil || stored.ResourceVersion != cached.GetResourceVersion() {
		return client.IgnoreNotFound(err)
	}
	return r.report(ctx, fissionv1.CanaryFailed, why)
}

// window returns the canary's current window. It starts a new one if the canary or its split has changed.
func (r *rollout) window() *window {
	split := r.split.object()
	b := windowInputs{
		canary: r.canary.UID, split: split.GetUID(), spec: r.canary.Spec, generation: split.GetGeneration(),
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
	current := r.split.weights()
	ended := !time.Now().Before(w.ends)
	readings, err := r.opts.Routers.Read(ctx, r.split.subject())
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
		decided := kube.Verdict{Reason: fissionv1.CanaryRollingBack, Message: why}
		if err := r.report(ctx, fissionv1.CanaryPending, decided); err != nil {
			return err
		}
		return r.rollBack(ctx, why)
	case err != nil: // no step, since the failed calls may all be at the router that did not answer
	case w.sum.calls() > 0, current == promoted && !r.split.needsCalls():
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

// step moves one increment of weight to the new code. seen are the calls of the window that has just ended.
func (r *rollout) step(ctx context.Context, from weights, seen Counts) error {
	spec := &r.canary.Spec
	to := from.stepped(spec.WeightIncrement)
	final := to == promoted && (seen.calls() > 0 || !r.split.needsCalls())
	if err := r.setWeights(ctx, to, final, "forward"); err != nil {
		return err
	}
	message := fmt.Sprintf("%q has a weight of %d, and %q of %d.",
		spec.NewFunction, to.newer, spec.OldFunction, to.older)
	if seen.calls() > 0 {
		message += fmt.Sprintf(" Before that, %d of %d calls to the first had failed.", seen.Failed, seen.calls())
	}
	r.windows.Delete(r.key)
	if !final { // the change of the weights brings the next reconcile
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

// rollBack gives all calls to the old function or version, and marks the canary as failed. A trigger that no longer has
// both functions is left alone, and so is an alias that has been pointed elsewhere.
func (r *rollout) rollBack(ctx context.Context, why string) error {
	if r.split != nil && r.refusal() == (kube.Verdict{}) {
		if err := r.setWeights(ctx, rolledBack, true, "back"); err != nil {
			return err
		}
	}
	r.windows.Delete(r.key)
	return r.report(ctx, fissionv1.CanaryFailed, kube.Problem(fissionv1.CanaryRolledBack, why))
}

func (r *rollout) setWeights(ctx context.Context, to weights, final bool, direction string) error {
	written := r.split.with(to, final)
	if reflect.DeepEqual(written, r.split.object()) {
		return nil
	}
	patch := client.MergeFromWithOptions(r.split.object(), client.MergeFromWithOptimisticLock{})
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
