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

// Standby keeps the NetworkPolicy of the standby pods: the way out of the plan standard, and none to each other.
// It writes nothing until the first pod is about to start.
type Standby struct {
	// space stands for their namespace, which is no tenant.
	space   tenant.Tenant
	policy  resource[*networkingv1.NetworkPolicy]
	repairs *work.Queue[string]
	wanted  atomic.Bool

	// writing keeps an earlier plan's policy from being written last.
	writing sync.Mutex
	made    record
}

// Standby must be called once, before the cluster runs.
func (p *Provisioner) Standby() *Standby {
	s := &Standby{space: tenant.Tenant{Name: rbac.StandbyNamespace(p.opts.Namespace), Plan: plan.Standard}}
	s.policy = networkPolicy(rbac.InstancePolicy, func(t tenant.Tenant) (networkingv1.NetworkPolicySpec, bool) {
		spec := p.closedInstances()
		spec.Egress = p.egress(p.rulesOf(t))
		return spec, true
	})
	s.policy.client, s.policy.cache = p.policy.client, p.policy.cache
	s.repairs = work.NewQueue(work.Options{Workers: 1, Log: p.opts.Log}, func(ctx context.Context, namespace string) error {
		if ns := p.opts.Cluster.Namespaces.Get("", namespace); ns == nil || ns.Status.Phase == corev1.NamespaceTerminating {
			return nil // the next start says so
		}
		return s.Enforce(ctx)
	})
	check := func() {
		if s.wanted.Load() {
			s.repairs.Add(s.space.Name)
		}
	}
	s.policy.cache.OnChange(func(namespace, _ string) {
		if namespace == s.space.Name {
			check()
		}
	})
	p.opts.Plans.OnChange(check)
	p.apiServer.services.OnChange(func(_, _ string) { check() })
	p.apiServer.endpoints.OnChange(func(_, _ string) { check() })
	return s
}

// Run puts the policy back, and has it follow the plans, until ctx ends.
func (s *Standby) Run(ctx context.Context) { s.repairs.Run(ctx) }

// Enforce returns once the API server has the policy. It costs no request if that is so.
func (s *Standby) Enforce(ctx context.Context) error {
	s.wanted.Store(true)
	s.writing.Lock()
	defer s.writing.Unlock()
	if err := s.policy.ensure(ctx, s.space, &s.made); !errors.Is(err, tenant.ErrRepaired) {
		return err
	}
	return nil
}

// InForce reports whether the watch shows it as it should be.
func (s *Standby) InForce() bool { return s.policy.inOrder(s.space) }
