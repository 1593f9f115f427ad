package provision

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	networkingv1 "k8s.io/api/networking/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
)

// parkedAnnotation holds the egress rules of a suspended tenant's own NetworkPolicy. NetworkPolicies add up, so none
// of Tenon's can close what another opens. While a tenant is suspended, the egress rules of all other policies in its
// namespace are therefore moved here ("parked"). The chart's admission policies keep the tenant from writing the
// annotation.
const parkedAnnotation = "tenon.dev/suspended-egress"

// watchOwnPolicies has a tenant added again when one of its own policies must be parked or unparked.
func (p *Provisioner) watchOwnPolicies() {
	p.allPolicies.OnChange(func(namespace, name string) {
		s, policy := p.tenants.Get(namespace), p.allPolicies.Get(namespace, name)
		if s != nil && policy != nil && needsParkingChange(policy, s.tenant.Load().Suspended) {
			p.opts.Recheck(namespace)
		}
	})
}

// needsParkingChange reports whether a policy is one of the tenant's own, and must be parked or unparked.
func needsParkingChange(policy *networkingv1.NetworkPolicy, suspended bool) bool {
	switch {
	case policy.Name == rbac.InstancePolicy, policy.Name == rbac.EgressPolicy:
		return false
	case suspended:
		return len(policy.Spec.Egress) > 0
	}
	return metav1.HasAnnotation(policy.ObjectMeta, parkedAnnotation)
}

// settleOwnPolicies parks the egress rules of a suspended tenant, and restores those of a tenant that is not
// suspended.
func (p *Provisioner) settleOwnPolicies(ctx context.Context, namespace string, suspended bool) error {
	var errs []error
	for _, policy := range p.allPolicies.In(namespace) {
		if !needsParkingChange(policy, suspended) {
			continue
		}
		key := client.ObjectKeyFromObject(policy)
		err := retryWrite(ctx, func() error { return p.settlePolicy(ctx, key, suspended) })
		if client.IgnoreNotFound(err) != nil {
			errs = append(errs, fmt.Errorf("change the egress rules of the NetworkPolicy %s: %w", policy.Name, err))
		}
	}
	return errors.Join(errs...)
}

// settlePolicy parks or unparks one policy. It reads the policy from the API server, since the cache leaves out
// kubectl's last-applied annotation, which counts towards the limit on the size of annotations.
func (p *Provisioner) settlePolicy(ctx context.Context, key client.ObjectKey, suspended bool) error {
	api, policy := p.opts.Cluster.Client, &networkingv1.NetworkPolicy{}
	if err := api.Get(ctx, key, policy); err != nil || !needsParkingChange(policy, suspended) {
		return err
	}
	patch := client.MergeFromWithOptions(policy.DeepCopy(), client.MergeFromWithOptimisticLock{})
	kept := true
	if suspended {
		kept = park(policy)
	} else {
		unpark(policy)
	}
	if err := api.Patch(ctx, policy, patch); err != nil || kept {
		return err
	}
	p.opts.Cluster.Warn(policy, "EgressRemoved",
		"The tenant is suspended, and this policy is too large for its egress rules to be kept. "+
			"Apply it again afterwards.")
	return nil
}

// park takes a policy's egress rules away, and reports whether they fitted into its annotations.
func park(policy *networkingv1.NetworkPolicy) (kept bool) {
	rules, _ := json.Marshal(policy.Spec.Egress) // plain data
	policy.Spec.Egress = nil
	metav1.SetMetaDataAnnotation(&policy.ObjectMeta, parkedAnnotation, string(rules))
	if apivalidation.ValidateAnnotationsSize(policy.Annotations) != nil {
		delete(policy.Annotations, parkedAnnotation)
		return false
	}
	return true
}

// unpark restores the parked rules, unless the policy has been given others since.
func unpark(policy *networkingv1.NetworkPolicy) {
	var rules []networkingv1.NetworkPolicyEgressRule
	err := json.Unmarshal([]byte(policy.Annotations[parkedAnnotation]), &rules)
	if err == nil && len(policy.Spec.Egress) == 0 {
		policy.Spec.Egress = rules
	}
	delete(policy.Annotations, parkedAnnotation)
}
