package doctor

import (
	"context"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
)

// admissionPolicies returns the names of the chart's policies.
func admissionPolicies() []string {
	return []string{
		"tenon-role-bindings", "tenon-namespace-status", "tenon-service-accounts", "tenon-network-policies",
		"tenon-limits", "tenon-pod-creation", "tenon-pod-updates", "tenon-pod-deletion", "tenon-namespace-labels",
		"tenon-namespace-creation", "tenon-namespace-deletion", "tenon-namespace-owners", "tenon-secrets",
		"tenon-ingresses", "tenon-tenant-namespaces", "tenon-tenant-limits", "tenon-tenant-network",
		"tenon-tenant-bindings", "tenon-tenant-pods", "tenon-suspended-pods",
	}
}

func (d *doctor) checkAdmission(ctx context.Context) ([]finding, error) {
	var policies admissionv1.ValidatingAdmissionPolicyList
	if err := d.client.List(ctx, &policies); err != nil {
		return nil, err
	}
	var bindings admissionv1.ValidatingAdmissionPolicyBindingList
	if err := d.client.List(ctx, &bindings); err != nil {
		return nil, err
	}
	if gaps := admissionGaps(policies.Items, bindings.Items); len(gaps) > 0 {
		return []finding{failed.finding("Admission policies are missing, "+
			"so Tenon's accounts could take rights outside tenants, or a tenant leave its plan:").with(gaps...).
			fix("Apply the chart with them:", d.applyChart("--set", "admissionPolicy.enabled=true"))}, nil
	}
	return []finding{passed.finding("Every admission policy is present and bound.")}, nil
}

// admissionGaps describes each of the chart's policies that is missing, unbound, or admits requests when it fails.
func admissionGaps(
	policies []admissionv1.ValidatingAdmissionPolicy, bindings []admissionv1.ValidatingAdmissionPolicyBinding,
) []string {
	var gaps []string
	for _, name := range admissionPolicies() {
		i := slices.IndexFunc(policies, func(p admissionv1.ValidatingAdmissionPolicy) bool { return p.Name == name })
		bound := slices.ContainsFunc(bindings, func(b admissionv1.ValidatingAdmissionPolicyBinding) bool {
			return b.Spec.PolicyName == name && slices.Contains(b.Spec.ValidationActions, admissionv1.Deny)
		})
		switch {
		case i < 0:
			gaps = append(gaps, name+" does not exist")
		case !bound:
			gaps = append(gaps, name+" has no binding that denies")
		case policies[i].Spec.FailurePolicy != nil && *policies[i].Spec.FailurePolicy != admissionv1.Fail:
			gaps = append(gaps, name+" admits a request when it fails")
		}
	}
	return gaps
}
