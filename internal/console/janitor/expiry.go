package janitor

import (
	"context"
	"time"

	"github.com/tenon-faas/tenon/internal/console/deploy"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// Expire deletes a function if its stored settings say that its time is up.
func (j *Janitor) Expire(ctx context.Context, t tenant.Tenant, name string) error {
	r, err := j.objects.PlanRemoval(ctx, t, name)
	if err != nil || !expired(r) {
		return err
	}
	err = j.objects.Remove(ctx, r, deploy.Everything)
	if err != nil && !r.AlreadyGone {
		return err
	}
	j.log.Info("function expired", "namespace", t.Name, "function", name)
	j.objects.FreeStorage(ctx, t, r)
	return nil
}

// expired reports whether the settings have run out, and are the function's own. Settings without a Function
// expire only if the console made them, since another client may yet create the Function.
func expired(r *deploy.Removal) bool {
	if r.Settings == nil || r.Settings.Spec.ExpiresAt == nil || time.Now().Before(r.Settings.Spec.ExpiresAt.Time) {
		return false
	}
	if r.Function == nil {
		return r.Settings.Labels[deploy.FunctionLabel] != ""
	}
	return r.Settings.MadeFor(r.Function)
}
