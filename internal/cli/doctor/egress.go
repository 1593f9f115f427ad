package doctor

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/tenant/provision"
)

func (d *doctor) checkEgress(ctx context.Context) ([]finding, error) {
	var namespaces corev1.NamespaceList
	if err := d.client.List(ctx, &namespaces); err != nil {
		return nil, err
	}
	var policies networkingv1.NetworkPolicyList
	if err := d.client.List(ctx, &policies); err != nil {
		return nil, err
	}
	return []finding{d.judgeEgress(namespaces.Items, policies.Items)}, nil
}

// judgeEgress finds the NetworkPolicies that open more than their tenant's plan allows. A tenant cannot create such a
// policy, so it is older than the plan, or the operator made it.
func (d *doctor) judgeEgress(namespaces []corev1.Namespace, policies []networkingv1.NetworkPolicy) finding {
	confined := map[string]bool{}
	for _, ns := range namespaces {
		confined[ns.Name] = ns.DeletionTimestamp == nil && provision.Confinement(&ns) == provision.ByNetwork
	}
	var names, commands []string
	for _, p := range policies {
		tenons := p.Name == rbac.InstancePolicy || p.Name == rbac.EgressPolicy
		if confined[p.Namespace] && len(p.Spec.Egress) > 0 && !tenons {
			names = append(names, p.Namespace+"/"+p.Name)
			commands = append(commands, d.kubectl("delete", "networkpolicy", "-n", p.Namespace, p.Name))
		}
	}
	if len(names) == 0 {
		return passed.finding("No other NetworkPolicy has egress rules where a plan confines egress.")
	}
	return warning.finding("These NetworkPolicies have egress rules, which add to what their tenants' plans allow:").
		with(names...).
		fix("Delete those that are not meant to:", commands...)
}
