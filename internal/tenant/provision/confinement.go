package provision

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// ConfinedCondition is true on the Namespace of a tenant that is suspended, or whose plan limits its network or has
// quotas. The chart's admission policies read the condition, since they cannot read the plans.
const ConfinedCondition corev1.NamespaceConditionType = "tenon.dev/Confined"

// The reasons of ConfinedCondition.
const (
	// ByNetwork is for a plan that confines egress, with quotas or without.
	ByNetwork = "Network"
	byQuotas  = "Quotas"
	// bySuspension confines a tenant on any plan.
	bySuspension = "Suspended"
	// free is also the reason of a Namespace that lacks the condition.
	free = "Free"
)

// Confinement returns the reason of the Namespace's ConfinedCondition.
func Confinement(ns *corev1.Namespace) string {
	i := slices.IndexFunc(ns.Status.Conditions, func(c corev1.NamespaceCondition) bool {
		return c.Type == ConfinedCondition && c.Status == corev1.ConditionTrue
	})
	if i < 0 {
		return free
	}
	return ns.Status.Conditions[i].Reason
}

func (p *Provisioner) confinementOf(t tenant.Tenant) string {
	switch {
	case t.Suspended:
		return bySuspension
	case p.confinesEgress(t):
		return ByNetwork
	case p.opts.Plans.Of(t).Quotas != plan.Quotas{}:
		return byQuotas
	}
	return free
}

// watchConfinement has a tenant added again when its condition changes to one that does not fit its plan.
func (p *Provisioner) watchConfinement() {
	p.opts.Cluster.Namespaces.OnVersion(func(before, after *corev1.Namespace) {
		if before == nil || after == nil || Confinement(before) == Confinement(after) {
			return
		}
		if s := p.tenants.Get(after.Name); s != nil && Confinement(after) != p.confinementOf(*s.tenant.Load()) {
			p.opts.Recheck(after.Name)
		}
	})
}

// confine publishes the condition that fits the tenant. It writes nothing for a tenant that has never been confined.
func (p *Provisioner) confine(ctx context.Context, t tenant.Tenant) error {
	ns, reason := p.opts.Cluster.Namespaces.Get("", t.Name), p.confinementOf(t)
	if ns == nil || ns.UID != t.UID || Confinement(ns) == reason {
		return nil
	}
	return p.publishConfinement(ctx, ns, reason)
}

// release sets the condition of a removed tenant to false. It goes by the plan as well as by the cache, which may not
// have the condition yet.
func (p *Provisioner) release(ctx context.Context, t tenant.Tenant) error {
	ns := p.opts.Cluster.Namespaces.Get("", t.Name)
	if ns == nil || ns.UID != t.UID || Confinement(ns) == free && p.confinementOf(t) == free {
		return nil
	}
	return p.publishConfinement(ctx, ns, free)
}

func (p *Provisioner) publishConfinement(ctx context.Context, ns *corev1.Namespace, reason string) error {
	condition := corev1.NamespaceCondition{
		Type: ConfinedCondition, Status: corev1.ConditionTrue, Reason: reason, LastTransitionTime: metav1.Now(),
		Message: "Only those with rights in the whole cluster can change what holds the tenant to its plan.",
	}
	if reason == free {
		condition.Status = corev1.ConditionFalse
		condition.Message = "No plan confines the namespace."
	}
	if err := p.opts.Cluster.SetNamespaceCondition(ctx, ns, condition); err != nil {
		return fmt.Errorf("set the condition %s: %w", ConfinedCondition, err)
	}
	return nil
}
