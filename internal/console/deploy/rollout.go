package deploy

import (
	"context"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

// A roll-out is a CanaryConfig and a FunctionAlias, both named <function>-production. The canary is created first, and
// stays as the record of the outcome. Its status is the one place where success and cancellation race. The alias shares
// production's calls, from its creation until the Function is published or edited, and is then deleted.

// Steps say how a roll-out moves. All but Interval are percentages.
type Steps struct {
	Share, Step, MaxErrors int
	Interval               string
}

// RolloutName returns the name of the CanaryConfig and of the FunctionAlias of a function's roll-out.
func RolloutName(function string) string { return tenonv1.AliasName(function, tenonv1.Production) }

// startRollout loads v, and gives it its first share of production's calls.
func (w *Writer) startRollout(
	ctx context.Context, t tenant.Tenant, f *Function, v *fissionv1.FunctionVersion, steps Steps, noCheck bool,
) (*Function, error) {
	needed, err := needsRollout(f, v, steps)
	if err == nil && needed {
		err = w.checkKept(ctx, t, f, v, noCheck)
	}
	if err != nil {
		return nil, err
	}
	if !needed && f.Objects().Rollout() == nil {
		f.Deployed, f.Unchanged = v, true
		w.awaitLive(ctx, f)
		return f, nil
	}
	var now *Function
	err = w.withTenantLock(ctx, t, func(ctx context.Context) (err error) {
		if err := w.SettleRollout(ctx, t, f.Name); err != nil {
			return err
		}
		if now, err = w.reread(ctx, t, f); err != nil {
			return err
		}
		if needed, err = needsRollout(now, v, steps); err != nil || !needed {
			return err
		}
		return w.createRollout(ctx, t, now, v, steps)
	})
	if err != nil {
		return nil, err
	}
	var written live.Version
	if alias := now.Objects().Rollout(); alias != nil {
		written = live.Written(alias)
	}
	now.Outcome = f.Outcome
	now.Live = w.Observers.Await(context.WithoutCancel(ctx), aliasChange(now, written, v))
	now.Deployed = v
	now.Unchanged = !needed && written.UID == ""
	return now, nil
}

// needsRollout reports false if production has v already, or if the very same roll-out is under way.
func needsRollout(f *Function, v *fissionv1.FunctionVersion, steps Steps) (bool, error) {
	objects := f.Objects()
	published, r := objects.Published(), f.Rollout()
	switch {
	case objects.Version(v.Name) == nil:
		return false, apierror.NotFound("revision", v.Name)
	case published == nil:
		return false, apierror.Conflict("production has no revision to roll out from; promote without a roll-out")
	case r != nil && r.State == RolloutRunning:
		if objects.Rollout() != nil && f.Trigger != nil && r.Canary.Spec == canarySpec(f, v, steps) {
			return false, nil
		}
		return false, apierror.Conflict("the roll-out of revision %d is under way; finish or cancel that first", r.To)
	case published.Name == v.Name:
		return false, nil
	case f.Trigger == nil:
		return false, apierror.Conflict("the function %q has no route, which a roll-out needs; give it one", f.Name)
	}
	ref := f.Trigger.Spec.FunctionReference
	if ref.Type != fissionv1.ReferenceByName || ref.Alias != "" || ref.Version != "" {
		return false, apierror.Conflict("the trigger %s does not call production; "+
			"give its functionref only the type name and the function's name", f.Trigger.Name)
	}
	return true, nil
}

func canarySpec(f *Function, v *fissionv1.FunctionVersion, steps Steps) fissionv1.CanaryConfigSpec {
	return fissionv1.CanaryConfigSpec{
		Trigger: f.Trigger.Name, OldFunction: f.Objects().Published().Name, NewFunction: v.Name,
		WeightIncrement: steps.Step, Duration: steps.Interval, FailureThreshold: steps.MaxErrors,
		FailureType: "status-code",
	}
}

// createRollout replaces the record of the last roll-out, and writes the alias. It adds both to f.
func (w *Writer) createRollout(
	ctx context.Context, t tenant.Tenant, f *Function, v *fissionv1.FunctionVersion, steps Steps,
) error {
	name := RolloutName(f.Name)
	if alias := f.Objects().Alias(name); alias != nil && alias.Labels[FunctionLabel] == "" {
		return nameTaken("FunctionAlias", name)
	}
	if f.Canary != nil && f.Canary.Labels[FunctionLabel] != f.Name {
		return nameTaken("CanaryConfig", name)
	}
	if err := w.freeAliasName(ctx, t, f, name); err != nil {
		return err
	}
	if f.Canary != nil {
		if _, err := w.deleteExact(ctx, f.Canary); err != nil {
			return err
		}
	}
	canary := &fissionv1.CanaryConfig{ObjectMeta: ownedMeta(t, f, name), Spec: canarySpec(f, v, steps)}
	canary.Status.Status = fissionv1.CanaryPending
	err := quota.Create(ctx, w.Client, canary)
	if apierrors.IsAlreadyExists(err) {
		return conflict(f.Name)
	}
	if err != nil {
		return err
	}
	alias := &fissionv1.FunctionAlias{ObjectMeta: ownedMeta(t, f, name), Spec: fissionv1.FunctionAliasSpec{
		FunctionName: f.Name, Version: canary.Spec.OldFunction,
		SecondaryVersion: v.Name, Weight: new(fissionv1.FullWeight - steps.Share),
	}}
	alias.Annotations = map[string]string{tenonv1.ReplacesAnnotation: canary.Spec.OldFunction}
	if err := w.createAlias(ctx, t, f, alias); err != nil {
		w.bestEffort(ctx, t, "delete a canary that has no alias", func(ctx context.Context) error {
			_, err := w.deleteExact(ctx, canary)
			return err
		})
		return err
	}
	f.Canary = canary
	return nil
}

// LastRollout is [Function.Rollout] for a function that must have one.
func (f *Function) LastRollout() (*Rollout, error) {
	if r := f.Rollout(); r != nil {
		return r, nil
	}
	return nil, apierror.New(http.StatusNotFound, "the function %q has had no roll-out; promote with one", f.Name)
}

// CancelRollout gives all of production's calls back to the old revision. A roll-out that has been cancelled or has
// rolled back stays as it is, and one that has succeeded is refused.
func (w *Writer) CancelRollout(ctx context.Context, t tenant.Tenant, name string) (*Rollout, error) {
	f, err := w.stopRollout(ctx, t, name, "It was cancelled.")
	if err != nil {
		return nil, err
	}
	r, err := f.LastRollout()
	if err == nil && r.State == RolloutSucceeded {
		return nil, apierror.Conflict("the roll-out of revision %d has succeeded already; roll back to undo it", r.To)
	}
	return r, err
}

// keepOldVersion cancels the roll-out that shares f's calls, for a request that wants production to have the version
// that is published. It fails with a conflict if the roll-out has succeeded first.
func (w *Writer) keepOldVersion(ctx context.Context, t tenant.Tenant, f *Function, why string) (*Function, error) {
	after, err := w.stopRollout(ctx, t, f.Name, why)
	if err != nil {
		return nil, err
	}
	if after.UID != f.UID || after.CurrentRevision() != f.CurrentRevision() {
		return nil, conflict(f.Name)
	}
	after.Deployed = after.Published()
	return after, nil
}

// rollingOut reports whether a roll-out of the console's shares production's calls.
func (f *Function) rollingOut() bool { return f.rolloutAlias() != nil && f.Objects().Rollout() != nil }

// stopRollout cancels a roll-out that is under way, or completes it if its canary has succeeded. It returns the
// function as it is then.
func (w *Writer) stopRollout(ctx context.Context, t tenant.Tenant, name, why string) (f *Function, err error) {
	var alias live.Version
	err = w.withTenantLock(ctx, t, func(ctx context.Context) (err error) {
		if f, err = w.Get(ctx, t, name); err != nil {
			return err
		}
		if present := f.rolloutAlias(); present != nil {
			alias = live.Deleted(present)
		}
		if r := f.Rollout(); r != nil && r.State == RolloutRunning && !r.Canary.Finished() {
			r.State, r.Message = RolloutCancelled, why
			if err := w.recordOutcome(ctx, r); err != nil {
				return err
			}
		}
		if err := w.SettleRollout(ctx, t, name); err != nil {
			return err
		}
		f, err = w.Get(ctx, t, name)
		return err
	})
	if err != nil {
		return nil, err
	}
	f.Live = w.Observers.Await(context.WithoutCancel(ctx), aliasChange(f, alias, nil))
	return f, nil
}
