package provision

import (
	"context"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// A cluster's network rules apply only to new connections, so when a plan closes a destination ("narrows"), the
// tenant's instances are replaced. The write that narrows the policy also notes the time on it. Whichever controller
// leads afterwards goes by that note, and needs to remember nothing.
const (
	// narrowedAnnotation holds the time of the last narrowing.
	narrowedAnnotation = "tenon.dev/narrowed-at"
	// rulesDelay is the time that a cluster is given to put a changed policy in force.
	rulesDelay = 5 * time.Second
)

func (p *Provisioner) watchNarrowing() {
	replace := func(ctx context.Context, namespace string) error {
		return p.replaceOutdated(ctx, namespace, p.instancePolicy.cache.Get(namespace, rbac.InstancePolicy))
	}
	p.replacements = work.NewQueue(work.Options{Workers: 4, Log: p.opts.Log}, replace)
	p.instancePolicy.onChange(func(namespace string) {
		if p.serves(namespace) {
			p.replacements.Add(namespace)
		}
	})
}

// isolateInstances brings the policy of Tenon's pods in line with the tenant's plan.
func (p *Provisioner) isolateInstances(ctx context.Context, t tenant.Tenant, s *tenantState) error {
	p.replacements.Add(t.Name) // an earlier leader may have narrowed the policy, and not replaced the instances
	current := p.opts.Plans.Of(t)
	err := p.instancePolicy.ensure(ctx, t, &s.applied)
	if failed(err) {
		current = nil // the write may have taken effect or not
	}
	s.enforced.Store(current)
	return err
}

func (p *Provisioner) noteNarrowing(got, want *networkingv1.NetworkPolicy) {
	if s := p.tenants.Get(want.Namespace); s != nil {
		noteNarrowing(got, want, s.enforced.Load(), p.opts.Plans.Of(*s.tenant.Load()))
	}
}

// noteNarrowing gives want the present time if it may close something, and otherwise the time that got has. before is
// the plan that got was made for. It is nil if that is not known: in a new leader, and after a write that failed.
//
// With nil, every update counts as a narrowing unless the plan is open, although that may replace pods needlessly.
// Comparing got with want would not be safe: got may have been closed with no narrowing noted, as for a mistyped plan
// label, while running pods still hold the connections of wider rules.
func noteNarrowing(got, want *networkingv1.NetworkPolicy, before, after *plan.Plan) {
	at := got.Annotations[narrowedAnnotation]
	if !plan.Open(after.Network) && (before == nil || plan.Narrows(before, after)) {
		at = time.Now().UTC().Format(time.RFC3339Nano)
	}
	if at != "" {
		metav1.SetMetaDataAnnotation(&want.ObjectMeta, narrowedAnnotation, at)
	}
}

// replaceOutdated replaces the instances that have run under wider rules than those of policy, which may be nil.
func (p *Provisioner) replaceOutdated(
	ctx context.Context, namespace string, policy *networkingv1.NetworkPolicy,
) error {
	narrowed, noted := narrowedAt(policy)
	if !noted || !p.serves(namespace) {
		return nil
	}
	inForce := narrowed.Add(rulesDelay)
	if wait := time.Until(inForce); wait > 0 {
		p.replacements.AddAfter(namespace, wait)
		return nil
	}
	return p.opts.Replace(ctx, namespace, inForce)
}

func narrowedAt(policy *networkingv1.NetworkPolicy) (at time.Time, noted bool) {
	if policy == nil {
		return at, false
	}
	at, err := time.Parse(time.RFC3339Nano, policy.Annotations[narrowedAnnotation])
	return at, err == nil
}
