package deploy

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/versions"
)

// toProduction loads a new version, and publishes it.
func (d *deployment) toProduction(ctx context.Context, f *Function, v *fissionv1.FunctionVersion) (*Function, error) {
	if !Unbuilt(v) {
		err := d.w.checkVersion(ctx, d.t, f, v, d.NoCheck)
		if isUnfit(err) && d.code == nil && d.hasFailed(ctx, f) {
			d.w.recordFailure(ctx, d.t, v, err) // it may take several changes to repair a function
		} else if err != nil {
			return nil, err
		}
	}
	wanted, err := d.w.withAccess(ctx, d.t, f, &d.Changes)
	if err != nil {
		return nil, err
	}
	p := publication{before: f, after: narrowed(d.t, f, wanted), version: v, confirm: d.Public != nil && !*d.Public}
	widens := differs(p.after, wanted)
	published, err := d.w.publish(ctx, d.t, p)
	if err != nil || !widens {
		return published, err
	}
	d.TTL = nil // it is written already
	return d.finishAccess(ctx, published, v)
}

// hasFailed reports whether production's version does not load either.
func (d *deployment) hasFailed(ctx context.Context, f *Function) bool {
	v := f.Published()
	return FailureOf(v) != "" || isUnfit(d.w.load(ctx, d.t, versions.Key{Function: f.Name, Version: v.Name}))
}

// keepProduction ends a deploy that makes no version. It still reports code that does not load.
func (d *deployment) keepProduction(ctx context.Context, f *Function, v *fissionv1.FunctionVersion) (*Function, error) {
	if d.code != nil {
		err := d.w.checkVersion(ctx, d.t, f, v, d.NoCheck)
		if isUnfit(err) && d.first {
			d.w.recordFailure(ctx, d.t, v, err)
		}
		if err := f.excuseOutage(err); err != nil {
			return nil, err
		}
	}
	cancels := d.code != nil && f.rollingOut()
	if cancels {
		kept, err := d.w.keepOldVersion(ctx, d.t, f, "The old revision's code was deployed again.")
		if err != nil {
			return nil, err
		}
		kept.Outcome = f.Outcome
		f = kept
	}
	f.Deployed, f.Unchanged = v, !d.first && !cancels
	d.w.awaitLive(ctx, f)
	wanted, err := d.w.withAccess(ctx, d.t, f, &d.Changes)
	if err != nil || !differs(f, wanted) {
		return f, err
	}
	return d.finishAccess(ctx, f, v)
}

// finishAccess writes the rest of the access that has come with a version, which production has by now.
func (d *deployment) finishAccess(ctx context.Context, f *Function, v *fissionv1.FunctionVersion) (*Function, error) {
	done := fmt.Sprintf("revision %d is published", v.Spec.Sequence)
	ctx, cancel := detach(ctx)
	defer cancel()
	wanted, err := d.w.withAccess(ctx, d.t, f, &d.Changes)
	if err == nil && !f.Live && differs(narrowed(d.t, f, wanted), wanted) {
		return nil, unconfirmed(done, "the function has not got its wider access")
	}
	after, err := d.w.configureAccess(ctx, d.t, d.name, &d.Changes, v)
	if refusal, ok := errors.AsType[*apierror.Error](err); ok && refusal.Status != http.StatusNotFound {
		return nil, apierror.New(refusal.Status, "%s without its new access, since %s", done, refusal.Message)
	}
	if err != nil {
		return nil, err
	}
	live := after.Live
	after.Outcome = f.Outcome
	after.Live, after.Unchanged = live, false
	return after, nil
}

// saveAsWritten changes the settings of a function that can have no version yet, because its Package is being built.
func (d *deployment) saveAsWritten(ctx context.Context, f *Function, next Definition) (after *Function, err error) {
	err = d.w.onceWithTenantLock(ctx, d.t, func(ctx context.Context) error {
		if after, err = d.w.withAccess(ctx, d.t, f, &d.Changes); err != nil {
			return err
		}
		after.Settings.Spec.Variables, after.Settings.Spec.Memory = next.Settings.Variables, next.Settings.Memory
		after.Unchanged = !differs(f, after) && f.Production().equal(next)
		if err := d.w.saveAccess(ctx, f, after); err != nil {
			return err
		}
		fn := f.DeepCopy()
		fn.Spec = next.Spec
		recordHistory(fn, f)
		delete(fn.Annotations, tenonv1.VersionAnnotation) // or that version would put back a variable that is removed
		after.Function, err = d.w.saveFunction(ctx, d.t, f.Function, fn)
		return err
	})
	if err != nil {
		return nil, err
	}
	d.w.awaitLive(ctx, after)
	return after, nil
}
