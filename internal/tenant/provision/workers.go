package provision

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/podnames"
	"github.com/tenon-faas/tenon/internal/tenant/egress"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// workerPolicyRetry is the pause after a failure to make the workers' policy for the first time.
const workerPolicyRetry = 5 * time.Second

// Workers maintains the NetworkPolicy that lets the workers out, and tells which tenants' networks only a pod can have.
//
// A worker holds each sandbox to its own tenant's rules, but sees an address before the node has translated that of a
// Service. The policy judges the address after that, and also holds for code that has escaped from its sandbox.
type Workers struct {
	provisioner *Provisioner
	policy      *sharedPolicy
	// otherPods has every pod that is not an instance.
	otherPods *kube.Store[*corev1.Pod]
}

// Workers returns the maintainer of that policy. It must be called once, before the cluster runs. A tenant is added
// again when it comes to need pods.
func (p *Provisioner) Workers() *Workers {
	notInstances := metav1.ListOptions{LabelSelector: "!" + kube.InstanceLabel}
	w := &Workers{
		provisioner: p,
		policy:      p.newSharedPolicy(rbac.WorkerNamespace(p.opts.Namespace), p.workerPolicySpec),
		otherPods:   kube.Watch(p.opts.Cluster, &corev1.Pod{}, "", notInstances),
	}
	changed := func(namespace, _ string) {
		if s := p.tenants.Get(namespace); s != nil {
			w.noteNeed(namespace, s)
		}
	}
	w.otherPods.OnChange(changed)
	p.allPolicies.OnChange(changed)
	return w
}

// noteNeed has the tenant added again if it needs pods, and did not at the last change.
func (w *Workers) noteNeed(namespace string, s *tenantState) {
	needs := w.provisioner.opts.Plans.Of(*s.tenant.Load()).Instances.Workers && w.NeedsPods(namespace)
	needed := s.neededPods.Swap(needs)
	if needs && !needed {
		w.provisioner.opts.Recheck(namespace)
	}
}

// NeedsPods reports whether a tenant has pods or egress rules beside Tenon's. A function's pod reaches the former
// and obeys the latter, and a sandbox in a worker would do neither.
func (w *Workers) NeedsPods(namespace string) bool {
	return hasOwnNetwork(w.otherPods.In(namespace), w.provisioner.allPolicies.In(namespace))
}

func hasOwnNetwork(otherPods []*corev1.Pod, policies []*networkingv1.NetworkPolicy) bool {
	isAlive := func(pod *corev1.Pod) bool {
		return pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
	}
	opensMore := func(policy *networkingv1.NetworkPolicy) bool {
		return policy.Name != rbac.InstancePolicy && policy.Name != rbac.EgressPolicy && len(policy.Spec.Egress) > 0
	}
	return slices.ContainsFunc(otherPods, isAlive) || slices.ContainsFunc(policies, opensMore)
}

// Run makes the policy, and keeps it in step with the plans, until ctx ends.
func (w *Workers) Run(ctx context.Context) {
	defer lifecycle.Start(ctx, w.policy.Run)()
	for err := w.policy.Enforce(ctx); err != nil && ctx.Err() == nil; err = w.policy.Enforce(ctx) {
		w.provisioner.opts.Log.Warn("cannot open the workers' network", "error", err)
		lifecycle.Sleep(ctx, workerPolicyRetry)
	}
	<-ctx.Done()
}

// workerPolicySpec returns the policy that opens what any plan with workers allows. The chart's policy closes the rest.
func (p *Provisioner) workerPolicySpec() networkingv1.NetworkPolicySpec {
	return networkingv1.NetworkPolicySpec{
		PodSelector: *having(podnames.WorkerLabel, metav1.LabelSelectorOpExists),
		PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeEgress},
		Egress:      p.egressOfAll(p.opts.Plans.All(), p.APIServer()),
	}
}

// egressOfAll returns the rules of each plan with workers, each rule once. Joining the plans' lists first would open
// more: one plan's internet and another's private would add up to an open network, with the API server in it.
func (p *Provisioner) egressOfAll(plans plan.Set, apiServer []netip.Addr) []networkingv1.NetworkPolicyEgressRule {
	all := p.egress(egress.Rules{})
	for _, name := range slices.Sorted(maps.Keys(plans)) {
		if !plans[name].Instances.Workers {
			continue
		}
		for _, rule := range p.egress(egress.Rules{Allowed: plans[name].Network, APIServer: apiServer}) {
			same := func(other networkingv1.NetworkPolicyEgressRule) bool {
				return equality.Semantic.DeepEqual(rule, other)
			}
			if !slices.ContainsFunc(all, same) {
				all = append(all, rule)
			}
		}
	}
	return all
}
