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
)

// sharedPolicy maintains the NetworkPolicy of a namespace of Tenon's own, whose pods run many tenants' code.
type sharedPolicy struct {
	// namespace stands for that namespace, which is no tenant.
	namespace tenant.Tenant
	policy    resource[*networkingv1.NetworkPolicy]
	repairs   *work.Queue[string]
	// wanted is set by the first Enforce.
	wanted atomic.Bool

	// mu is held during each write, so that an earlier plan's policy is never written last.
	mu      sync.Mutex
	applied fingerprints
}

// newSharedPolicy returns a maintainer that writes nothing until Enforce is called.
func (p *Provisioner) newSharedPolicy(namespace string, spec func() networkingv1.NetworkPolicySpec) *sharedPolicy {
	s := &sharedPolicy{namespace: tenant.Tenant{Name: namespace}}
	s.policy = networkPolicy(rbac.InstancePolicy, func(tenant.Tenant) (networkingv1.NetworkPolicySpec, bool) {
		return spec(), true
	})
	s.policy.client = p.instancePolicy.client
	s.policy.cache = p.instancePolicy.cache
	repair := func(ctx context.Context, namespace string) error {
		ns := p.opts.Cluster.Namespaces.Get("", namespace)
		if ns == nil || ns.Status.Phase == corev1.NamespaceTerminating {
			return nil // its pods go with it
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
func (s *sharedPolicy) Run(ctx context.Context) { s.repairs.Run(ctx) }

// Enforce returns once the API server has the policy. It costs no request if the cache already shows it.
func (s *sharedPolicy) Enforce(ctx context.Context) error {
	s.wanted.Store(true)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.policy.ensure(ctx, s.namespace, &s.applied); !errors.Is(err, tenant.ErrRepaired) {
		return err
	}
	return nil
}

// InForce reports whether the cache has the policy as it should be.
func (s *sharedPolicy) InForce() bool { return s.policy.upToDate(s.namespace) }
