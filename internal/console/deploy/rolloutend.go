package deploy

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// The states of a [Rollout].
const (
	RolloutRunning    = api.RolloutRunning
	RolloutSucceeded  = api.RolloutSucceeded
	RolloutRolledBack = api.RolloutRolledBack
	RolloutCancelled  = api.RolloutCancelled
)

// rolloutStartTime is how long a canary waits for its alias, before the console that was creating both counts as dead.
const rolloutStartTime = WriteTimeout + 5*time.Second

// Rollout is a move of production's calls from one revision to another.
type Rollout struct {
	Canary         *fissionv1.CanaryConfig
	State, Message string
	// From and To are revisions, and Share is the percentage of the calls that To gets.
	From, To, Share int
	// StartsBy is set while the roll-out has no alias yet.
	StartsBy time.Time
}

// rolloutAlias returns the alias that the console has made for a roll-out of f, in force or not, or nil.
func (f *Function) rolloutAlias() *fissionv1.FunctionAlias {
	if alias := f.Objects().Alias(RolloutName(f.Name)); alias != nil && alias.Labels[FunctionLabel] == f.Name {
		return alias
	}
	return nil
}

// Rollout returns the roll-out that is under way, or else the last, or nil. Its state follows from what calls do, and
// so is right also before [Objects.SettleRollout] has recorded it.
func (f *Function) Rollout() *Rollout {
	canary := f.Canary
	if canary == nil || canary.Labels[FunctionLabel] != f.Name || Abandoned(canary, f.Function) {
		return nil
	}
	spec, condition := &canary.Spec, canary.Condition()
	r := &Rollout{Canary: canary, From: sequenceIn(spec.OldFunction), To: sequenceIn(spec.NewFunction)}
	r.Message = r.retold(condition)
	objects, alias := f.Objects(), f.rolloutAlias()
	published := f.Annotations[tenonv1.VersionAnnotation]
	startsBy := canary.CreationTimestamp.Add(rolloutStartTime)
	switch {
	case condition.Reason == fissionv1.CanaryRollingBack, condition.Reason == fissionv1.CanaryRolledBack:
		r.State = RolloutRolledBack
	case canary.Status.Status == fissionv1.CanaryFailed:
		r.State = RolloutCancelled
	case canary.Finished() && (alias == nil || published == spec.NewFunction):
		r.State = RolloutSucceeded
	case published == spec.NewFunction:
		r.State, r.Message = RolloutSucceeded, "It was finished before its last step."
	case published != spec.OldFunction || objects.Published() == nil:
		r.State, r.Message = RolloutCancelled, "Another change of production has overtaken it."
	case objects.Version(spec.NewFunction) == nil:
		r.State, r.Message = RolloutCancelled, "Its revision has been deleted."
	case alias == nil && time.Now().Before(startsBy):
		r.State, r.StartsBy = RolloutRunning, startsBy
	case alias == nil || objects.Rollout() == nil:
		r.State, r.Message = RolloutCancelled, "Its FunctionAlias has been deleted or changed, or was never made."
	default:
		r.State = RolloutRunning
		r.Share = shareOf(alias, spec.NewFunction)
	}
	if r.State == RolloutSucceeded {
		r.Share = fissionv1.FullWeight
	}
	return r
}

// retold returns the canary's condition in the console's terms, which are revisions and shares.
func (r *Rollout) retold(condition metav1.Condition) string {
	switch condition.Reason {
	case "", "Progressing":
		return fmt.Sprintf("The calls of revision %d are judged every %s.", r.To, r.Canary.Spec.Duration)
	case "WaitingForCalls":
		return fmt.Sprintf("Revision %d has had no call to judge it by, so the next step waits.", r.To)
	case "Succeeded":
		return fmt.Sprintf("Revision %d has got all calls.", r.To)
	}
	terms := strings.NewReplacer(
		strconv.Quote(r.Canary.Spec.NewFunction), fmt.Sprint("revision ", r.To), "at a weight of", "at a share of")
	return terms.Replace(condition.Message)
}

// sequenceIn returns the number in a version's name, since the record of a roll-out outlasts its versions.
func sequenceIn(version string) int {
	sequence, _ := strconv.Atoi(version[strings.LastIndex(version, "v")+1:])
	return sequence
}

func shareOf(alias *fissionv1.FunctionAlias, version string) int {
	switch version {
	case alias.Spec.Version:
		return alias.PrimaryWeight()
	case alias.Spec.SecondaryVersion:
		return fissionv1.FullWeight - alias.PrimaryWeight()
	}
	return 0
}

// Abandoned reports whether the console made a canary for a function that is gone. fn is the function that has that
// one's name now, or nil.
func Abandoned(canary *fissionv1.CanaryConfig, fn *fissionv1.Function) bool {
	uid := canary.Labels[fissionv1.FunctionUIDLabel]
	return canary.Labels[FunctionLabel] != "" && (fn == nil || uid != string(fn.UID))
}

// RemoveAbandoned deletes a canary if it is [Abandoned], going by the API server.
func (o *Objects) RemoveAbandoned(ctx context.Context, t tenant.Tenant, canary *fissionv1.CanaryConfig) error {
	fn, err := find[fissionv1.Function](ctx, o.Client, t, canary.Labels[FunctionLabel])
	if err == nil && Abandoned(canary, fn) {
		_, err = o.deleteExact(ctx, canary)
	}
	return err
}

// RolloutUnsettled reports whether [Objects.SettleRollout] has something to write.
func (f *Function) RolloutUnsettled() bool {
	r := f.Rollout()
	switch {
	case r == nil:
		return f.rolloutAlias() != nil
	case r.State == RolloutRunning:
		return r.Canary.Finished()
	}
	return !r.Canary.Finished() || f.rolloutAlias() != nil
}

// SettleRollout does what is left of a roll-out that has ended: it publishes the new version if the canary has
// succeeded, records the outcome, and deletes the alias. After a conflict it must be called again.
func (o *Objects) SettleRollout(ctx context.Context, t tenant.Tenant, name string) error {
	// The alias is read first. The canary and the Function are then at least as new as those that it was made for.
	alias, err := find[fissionv1.FunctionAlias](ctx, o.Client, t, RolloutName(name))
	if err != nil {
		return err
	}
	f, err := o.Get(ctx, t, name)
	if err != nil || !f.RolloutUnsettled() {
		return err
	}
	present := f.rolloutAlias()
	if present != nil && (alias == nil || alias.UID != present.UID) {
		return conflict(name)
	}
	r := f.Rollout()
	switch {
	case r == nil:
	case r.State == RolloutRunning:
		f, err = o.PublishLoaded(ctx, t, f, f.Objects().Version(r.Canary.Spec.NewFunction))
	default:
		err = o.recordOutcome(ctx, r)
	}
	if err != nil || present == nil {
		return err
	}
	// A router that saw the alias go before it saw the publish would send calls to the old version again.
	failed := r == nil || r.Canary.Status.Status == fissionv1.CanaryFailed
	if !failed && !o.Observers.Await(ctx, changeOf(f)) {
		return apierror.Unavailable("a router or the controller", nil)
	}
	_, err = o.deleteExact(ctx, present)
	return err
}

// retireRollout comes before v is published. The alias of a roll-out that has ended would share calls again if v is the
// version that it began with, so that alias cannot wait for the janitor.
func (o *Objects) retireRollout(ctx context.Context, f *Function, v *fissionv1.FunctionVersion) error {
	alias := f.rolloutAlias()
	if alias == nil || alias.Annotations[tenonv1.ReplacesAnnotation] != v.Name {
		return nil
	}
	if r := f.Rollout(); r != nil && r.State != RolloutRunning {
		if err := o.recordOutcome(ctx, r); err != nil {
			return err
		}
	}
	if _, err := o.deleteExact(ctx, alias); err != nil {
		return err
	}
	o.Observers.Await(ctx, aliasChange(f, live.Deleted(alias), nil))
	return nil
}

// recordOutcome writes the end of a roll-out into its canary, which stops that. It fails with a conflict if the canary
// has changed since it was read.
func (o *Objects) recordOutcome(ctx context.Context, r *Rollout) error {
	status, verdict := fissionv1.CanaryFailed, kube.Verdict{Reason: "Cancelled", Message: r.Message}
	switch r.State {
	case RolloutSucceeded:
		status = fissionv1.CanarySucceeded
		verdict.Ready, verdict.Reason = true, "Succeeded"
	case RolloutRolledBack:
		verdict.Reason = fissionv1.CanaryRolledBack
	}
	canary := r.Canary
	if canary.Status.Status == status {
		return nil
	}
	before := canary.DeepCopy()
	canary.Status.Status = status
	canary.Status.Conditions, _ = verdict.Apply(canary.Status.Conditions, 0)
	return o.Client.Patch(ctx, canary, mergeIfUnchanged(before))
}
