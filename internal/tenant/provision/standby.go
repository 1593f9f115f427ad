package provision

import (
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// Standby maintains the NetworkPolicy of the standby pods. They reach what the plan standard allows, and not each
// other. It writes nothing until the first pod is about to start.
type Standby struct{ *sharedPolicy }

// Standby returns the maintainer of that policy. It must be called once, before the cluster runs.
func (p *Provisioner) Standby() *Standby {
	return &Standby{p.newSharedPolicy(rbac.StandbyNamespace(p.opts.Namespace), func() networkingv1.NetworkPolicySpec {
		spec := p.closedInstances()
		spec.Egress = p.egress(p.rulesOf(tenant.Tenant{Plan: plan.Standard}))
		return spec
	})}
}
