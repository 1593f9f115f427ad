package ingress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/kube"
)

// write brings one trigger's Ingress and status to what the last pass has decided.
func (c *Controller) write(ctx context.Context, key types.NamespacedName) error {
	r := (*c.requests.Load())[key]
	found, own := c.existing(key)
	if own && (r == nil || r.refusal != nil) {
		unchanged := client.Preconditions{UID: &found.UID, ResourceVersion: &found.ResourceVersion}
		if err := c.opts.Cluster.Client.Delete(ctx, found.DeepCopy(), unchanged); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	switch {
	case r == nil:
		return c.report(ctx, key, kube.Verdict{})
	case r.refusal != nil:
		return c.report(ctx, key, notMade(r.refusal))
	case found != nil && !own:
		taken := fmt.Errorf("its name, %s, is that of one which Tenon did not make; rename the trigger", found.Name)
		return c.report(ctx, key, notMade(taken))
	}
	err := c.put(ctx, found, r.object(c.opts.Namespace, c.opts.Class))
	switch {
	case apierrors.IsInvalid(err), apierrors.IsForbidden(err), apierrors.IsBadRequest(err):
		// For example, an ingress controller's webhook has refused it.
		rejected := kube.Problem("IngressRejected",
			"The cluster does not take the Ingress as it should be: "+err.Error())
		return errors.Join(err, c.report(ctx, key, rejected))
	case err != nil:
		return err
	}
	made := fmt.Sprintf("The Ingress %s has the host %s and the path %s.",
		nameOf(key), cmp.Or(r.draft.host, "*"), r.draft.path)
	if len(r.draft.notes) > 0 {
		return c.report(ctx, key, kube.Problem("IngressAltered", made+" "+strings.Join(r.draft.notes, " ")))
	}
	return c.report(ctx, key, kube.Verdict{Reason: "IngressMade", Message: made})
}

// put creates the wanted Ingress, or patches the one that was found if that differs.
func (c *Controller) put(ctx context.Context, found, wanted *networkingv1.Ingress) error {
	if found == nil {
		return c.opts.Cluster.Client.Create(ctx, wanted)
	}
	wanted = merged(found, wanted)
	if equality.Semantic.DeepEqual(found, wanted) {
		return nil
	}
	patch := client.MergeFromWithOptions(found, client.MergeFromWithOptimisticLock{})
	return c.opts.Cluster.Client.Patch(ctx, wanted, patch)
}

// report writes the verdict to the trigger's status, unless its namespace is no tenant any more.
func (c *Controller) report(ctx context.Context, key types.NamespacedName, v kube.Verdict) error {
	trigger := c.opts.Cluster.HTTPTriggers.Get(key.Namespace, key.Name)
	if trigger == nil || c.tenants.Get(key.Namespace) == nil {
		return nil
	}
	return writeStatus(ctx, c.opts.Cluster, trigger, v)
}
