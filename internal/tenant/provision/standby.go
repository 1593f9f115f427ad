package provision

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// Standby maintains the NetworkPolicy of the standby pods. They reach what the plan standard allows, and not each
// other. It writes nothing until the first pod is about to start.
type Standby struct {
	// namespace stands for the standby pods' namespace, which is no tenant.
	namespace tenant.Tenant
	policy    resource[*networkingv1.NetworkPolicy]
	repairs   *work.Queue[string]
	// wanted is set by the first Enforce.
	wanted atomic.Bool

	// mu is held during each write, so that an earlier plan's policy is never written last.
	mu      sync.Mutex
	applied fingerprints
}

// Standby returns the maintainer of that policy. It must be called once, before the cluster runs.
func (p *Provisioner) Standby() *Standby {
	s := &Standby{namespace: tenant.Tenant{Name: rbac.StandbyNamespace(p.opts.Namespace), Plan: plan.Standard}}
	s.policy = networkPolicy(rbac.InstancePolicy, func(t tenant.Tenant) (networkingv1.NetworkPolicySpec, bool) {
		spec := p.closedInstances()
		spec.Egress = p.egress(p.rulesOf(t))
		return spec, true
	})
	s.policy.client = p.instancePolicy.client
	s.policy.cache = p.instancePolicy.cache
	repair := func(ctx context.Context, namespace string) error {
		ns := p.opts.Cluster.Namespaces.Get("", namespace)
		if ns == nil || ns.Status.Phase == corev1.NamespaceTerminating {
			return nil // the next start of a standby pod reports that
		}
		return s.Enforce(ctx)
	}
	s.repairs = work.NewQueue(work.Options{Workers: 1, Log: p.opts.Log}, repair)
	check := func() {
		if s.wanted.Load() {
			s.repairs.Add(s.namespace.Name)
		}
	}
	s.policy.onChange(func(namespace string) {
		if namespace == s.namespace.Name {
			check()
		}
	})
	p.opts.Plans.OnChange(check)
	p.apiServer.services.OnChange(func(_, _ string) { check() })
	p.apiServer.endpoints.OnChange(func(_, _ string) { check() })
	return s
}

// Run repairs the policy, and updates it when the plans change, until ctx ends.
func (s *Standby) Run(ctx context.Context) { s.repairs.Run(ctx) }

// Enforce returns once the API server has the policy. It costs no request if the cache already shows it.
func (s *Standby) Enforce(ctx context.Context) error {
	s.wanted.Store(true)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.policy.ensure(ctx, s.namespace, &s.applied); !errors.Is(err, tenant.ErrRepaired) {
		return err
	}
	return nil
}

// InForce reports whether the cache has the policy as it should be.
func (s *Standby) InForce() bool { return s.policy.upToDate(s.namespace) }
