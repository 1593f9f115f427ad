package janitor

import (
	"context"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/console/deploy"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// watchRollouts queues a function when its canary changes.
func (j *Janitor) watchRollouts() {
	j.cluster.Canaries.OnVersion(func(before, after *fissionv1.CanaryConfig) {
		for _, canary := range []*fissionv1.CanaryConfig{before, after} {
			if canary != nil {
				j.enqueue(canary.Namespace, canary.Labels[deploy.FunctionLabel])
			}
		}
	})
}

// enqueueRollouts queues the functions that a tenant's canaries were made for, which may be gone.
func (j *Janitor) enqueueRollouts(t tenant.Tenant) {
	for _, canary := range j.cluster.Canaries.In(t.Name) {
		j.enqueue(t.Name, canary.Labels[deploy.FunctionLabel])
	}
}

// settleRollout ends a roll-out that is over, and deletes the canary of a function that is gone.
func (j *Janitor) settleRollout(ctx context.Context, t tenant.Tenant, name string, objects versions.Objects) error {
	canary := j.cluster.Canaries.Get(t.Name, deploy.RolloutName(name))
	if canary != nil && deploy.Abandoned(canary, objects.Function) {
		return j.objects.RemoveAbandoned(ctx, t, canary)
	}
	if objects.Function == nil {
		return nil
	}
	f := &deploy.Function{
		Function: objects.Function, Settings: objects.Settings,
		Versions: objects.Versions, Aliases: objects.Aliases, Canary: canary,
	}
	if r := f.Rollout(); r != nil && !r.StartsBy.IsZero() {
		j.queue.AddAfter(types.NamespacedName{Namespace: t.Name, Name: name}, time.Until(r.StartsBy))
	}
	if !f.RolloutUnsettled() {
		return nil
	}
	err := j.objects.SettleRollout(ctx, t, name)
	if apierror.HasStatus(err, http.StatusNotFound) {
		return nil
	}
	return err
}
