// Package provision makes the objects that Tenon needs in each tenant of a cluster, and repairs them: accounts,
// RoleBindings, NetworkPolicies, and the ResourceQuota and LimitRange of its plan.
//
// The watches are for the whole cluster: one of all NetworkPolicies, and for the other kinds one of each name that is
// Tenon's. A tenant whose objects are correct therefore costs no request, at start or later.
//
// Lock order: tenantState.bindMu and sharedPolicy.mu are held across writes, and come before fingerprints.mu and
// apiServer.mu. No other two locks are held together.
package provision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// Options configure a Provisioner.
type Options struct {
	Cluster *kube.Cluster
	Plans   *tenant.Plans
	// Namespace is Tenon's own.
	Namespace string
	// DNS are servers beside the cluster's that instances may ask.
	DNS []netip.Prefix
	// Recheck has the registry add a tenant's parts again.
	Recheck func(namespace string)
	// Vacate returns once Tenon has no pod in a namespace.
	Vacate func(ctx context.Context, namespace string) error
	// Replace replaces the instances of a namespace that were started before the given time.
	Replace func(ctx context.Context, namespace string, before time.Time) error
	// BeforeUnbind is the last chance to write in a removed tenant, before Tenon gives up its rights there.
	BeforeUnbind func(ctx context.Context, namespace string) error
	Log          *slog.Logger
}

// Provisioner implements two of a tenant's parts, [Access] and [Isolation].
type Provisioner struct {
	opts     Options
	accounts []resource[*corev1.ServiceAccount]
	// binding gives the controller its rights in a tenant, and console gives the console its own.
	binding, console resource[*rbacv1.RoleBinding]
	// instancePolicy selects Tenon's pods, and egressPolicy all the tenant's others.
	instancePolicy, egressPolicy resource[*networkingv1.NetworkPolicy]
	quota                        resource[*corev1.ResourceQuota]
	limits                       resource[*corev1.LimitRange]
	auditor                      *quotaAuditor
	apiServer                    *apiServer
	// allPolicies has every NetworkPolicy, whoever made it. It is the cache of Tenon's two as well.
	allPolicies *kube.Store[*networkingv1.NetworkPolicy]
	// replacements holds the tenants whose instances may be older than their network rules.
	replacements *work.Queue[string]

	// mu guards adding to tenants, so that both parts, which run at the same time, get the same state.
	mu      sync.Mutex
	tenants tenant.Table[tenantState]
}

// tenantState is what the two parts know of one tenant.
type tenantState struct {
	tenant  atomic.Pointer[tenant.Tenant]
	applied fingerprints
	// enforced is the plan that this process last saw in the instances' policy, or nil.
	enforced atomic.Pointer[plan.Plan]
	// neededPods is what [Workers.NeedsPods] said at the last change of the tenant's pods or policies.
	neededPods atomic.Bool

	// bindMu is held while the controller's RoleBinding is made, so that the parts, which both need it, make it
	// once. It guards rebound.
	bindMu sync.Mutex
	// bound is true while that RoleBinding is believed to be in place.
	bound atomic.Bool
	// rebound is the report that the RoleBinding was repaired, until Access has returned it.
	rebound error
}

// New adds the watches to the cluster, which must not be running yet.
func New(opts Options) *Provisioner {
	allPolicies := kube.Watch(opts.Cluster, &networkingv1.NetworkPolicy{}, "", metav1.ListOptions{})
	p := &Provisioner{opts: opts, allPolicies: allPolicies}
	for _, name := range []string{rbac.FetcherAccount, rbac.BuilderAccount} {
		p.accounts = append(p.accounts, account(name).watch(p, nil))
	}
	unbound := func(s *tenantState) { s.bound.Store(false) }
	p.binding = binding(rbac.TenantBinding, rbac.TenantRole, opts.Namespace, rbac.Controller).watch(p, unbound)
	p.console = binding(rbac.ConsoleBinding, rbac.ConsoleRole, opts.Namespace, rbac.Console).watch(p, nil)
	instancePolicy := networkPolicy(rbac.InstancePolicy, p.instancePolicySpec)
	instancePolicy.beforeUpdate = p.noteNarrowing
	p.instancePolicy = instancePolicy.watchIn(allPolicies, p, nil)
	p.egressPolicy = networkPolicy(rbac.EgressPolicy, p.egressPolicySpec).watchIn(allPolicies, p, nil)
	p.quota = resourceQuota(opts.Plans).watch(p, nil)
	p.limits = limitRange(opts.Plans).watch(p, nil)
	counts := newObjectCounter(opts.Cluster)
	p.auditor = newQuotaAuditor(opts.Cluster.Client, counts, p.serves, opts.Log)
	counts.onChange(p.auditor.recount)
	p.quota.cache.OnVersion(p.auditor.observe)
	p.watchConfinement()
	p.watchNarrowing()
	p.watchOwnPolicies()
	p.apiServer = watchAPIServer(opts.Cluster, func() {
		for s := range p.tenants.All() {
			if t := *s.tenant.Load(); !p.instancePolicy.upToDate(t) {
				opts.Recheck(t.Name)
			}
		}
	})
	return p
}

// Run audits the tenants' ResourceQuotas, and replaces the instances that are older than their network rules, until
// ctx ends.
func (p *Provisioner) Run(ctx context.Context) {
	defer lifecycle.Start(ctx, p.replacements.Run)()
	p.auditor.queue.Run(ctx)
}

// APIServer returns the API server's public addresses.
func (p *Provisioner) APIServer() []netip.Addr { return p.apiServer.addresses() }

func (p *Provisioner) serves(namespace string) bool { return p.tenants.Get(namespace) != nil }

func (p *Provisioner) stateOf(t tenant.Tenant) *tenantState {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.tenants.Get(t.Name)
	if s == nil {
		s = &tenantState{}
		defer p.tenants.Put(t.Name, s)
	}
	s.tenant.Store(&t)
	return s
}

// bind gives the controller its rights in the tenant.
func (p *Provisioner) bind(ctx context.Context, s *tenantState) error {
	s.bindMu.Lock()
	defer s.bindMu.Unlock()
	if s.bound.Swap(true) { // set before the write, so that a watch that finds the binding changed can clear it
		return nil
	}
	err := p.binding.ensure(ctx, *s.tenant.Load(), &s.applied)
	if errors.Is(err, tenant.ErrRepaired) {
		s.rebound = err
		return nil
	}
	if err != nil {
		s.bound.Store(false)
	}
	return err
}

// exists reports whether t's namespace exists and is not being deleted. Otherwise Kubernetes removes Tenon's objects
// with it.
func (p *Provisioner) exists(t tenant.Tenant) bool {
	ns := p.opts.Cluster.Namespaces.Get("", t.Name)
	return ns != nil && ns.UID == t.UID && ns.DeletionTimestamp == nil
}

// Access is the part that makes the accounts and the bindings.
type Access struct{ *Provisioner }

// Add makes the bindings and the accounts. It leaves an account that exists as it is, whoever made it.
func (a Access) Add(ctx context.Context, t tenant.Tenant) error {
	s := a.stateOf(t)
	if err := a.bind(ctx, s); err != nil {
		return err
	}
	steps := []func() error{func() error { return a.console.ensure(ctx, t, &s.applied) }}
	for _, account := range a.accounts {
		steps = append(steps, func() error { return account.ensure(ctx, t, &s.applied) })
	}
	err := inParallel(steps...)
	if failed(err) {
		return err
	}
	s.bindMu.Lock()
	defer s.bindMu.Unlock()
	err = errors.Join(err, s.rebound)
	s.rebound = nil
	return err
}

// Remove deletes the bindings. It keeps the accounts: they grant nothing, and others may have put pull secrets on
// them.
func (a Access) Remove(ctx context.Context, t tenant.Tenant) error {
	a.tenants.Take(t.Name)
	if !a.exists(t) {
		return nil
	}
	if err := a.opts.BeforeUnbind(ctx, t.Name); err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	if t.Prefix() != "" {
		if err := client.IgnoreNotFound(a.opts.Cluster.Client.Delete(ctx, a.console.named(t))); err != nil {
			return err
		}
	}
	return client.IgnoreNotFound(a.opts.Cluster.Client.Delete(ctx, a.binding.named(t)))
}

// Isolation is the part that holds a tenant to its plan's network rules and quotas.
type Isolation struct{ *Provisioner }

// Add returns once the API server has t's plan in force. With an unknown plan, t's instances reach nothing, and the
// rest stays as it is: a typing error in a label must neither lift limits nor confine the tenant's other pods.
func (i Isolation) Add(ctx context.Context, t tenant.Tenant) error {
	s := i.stateOf(t)
	if err := i.bind(ctx, s); err != nil {
		return fmt.Errorf("it waits for the RoleBinding %s", rbac.TenantBinding)
	}
	unknown := i.opts.Plans.Check(t)
	steps := []func() error{
		func() error { return i.isolateInstances(ctx, t, s) },
		func() error { return i.settleOwnPolicies(ctx, t.Name, t.Suspended) },
		func() error { return unknown },
	}
	if unknown == nil || t.Suspended {
		steps = append(steps,
			func() error { return i.egressPolicy.ensure(ctx, t, &s.applied) },
			func() error { return i.confine(ctx, t) })
	}
	if unknown == nil {
		steps = append(steps,
			func() error { return i.limits.ensure(ctx, t, &s.applied) },
			func() error { return i.enforceQuota(ctx, t, s) })
	}
	return inParallel(steps...)
}

func (i Isolation) enforceQuota(ctx context.Context, t tenant.Tenant, s *tenantState) error {
	err := i.quota.ensure(ctx, t, &s.applied)
	if failed(err) {
		return err
	}
	return cmp.Or(i.auditor.enforce(ctx, t.Name, hardLimits(i.opts.Plans.Of(t).Quotas)), err)
}

// Remove takes the policies and limits away only once the pods have gone.
func (i Isolation) Remove(ctx context.Context, t tenant.Tenant) error {
	applied := &cmp.Or(i.tenants.Take(t.Name), &tenantState{}).applied
	// If someone has deleted the binding, it can be made again only while the namespace has its label.
	bound := i.exists(t) && i.binding.ensure(ctx, t, &fingerprints{}) == nil
	if err := i.opts.Vacate(ctx, t.Name); err != nil || !i.exists(t) {
		return err
	}
	if err := i.release(ctx, t); err != nil || !bound {
		return err
	}
	return inParallel(
		func() error { return i.instancePolicy.delete(ctx, t) },
		func() error { return i.settleOwnPolicies(ctx, t.Name, false) },
		func() error { return i.egressPolicy.drop(ctx, t, applied) },
		func() error { return i.limits.drop(ctx, t, applied) },
		func() error { return i.quota.drop(ctx, t, applied) },
	)
}
