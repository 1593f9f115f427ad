// Package provision makes what Tenon needs in each tenant of a cluster, and keeps it so.
//
// Each kind has one watch for the whole cluster, narrowed to the one name that is
// Tenon's. A tenant that is in order therefore costs no request, at start or ever.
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
	// Recheck has a tenant's parts added again.
	Recheck func(namespace string)
	// Vacate returns once Tenon has no pod in a namespace.
	Vacate func(ctx context.Context, namespace string) error
	// Replace has the instances of a namespace that were started before a time replaced.
	Replace func(ctx context.Context, namespace string, before time.Time) error
	// LastWrites is called before Tenon gives up its rights in a namespace.
	LastWrites func(ctx context.Context, namespace string) error
	Log        *slog.Logger
}

// Provisioner has two parts, Access and Isolation.
type Provisioner struct {
	opts             Options
	accounts         []resource[*corev1.ServiceAccount]
	binding, console resource[*rbacv1.RoleBinding]
	policy, others   resource[*networkingv1.NetworkPolicy]
	quota            resource[*corev1.ResourceQuota]
	limits           resource[*corev1.LimitRange]
	books            *books
	apiServer        *apiServer
	// allPolicies has every NetworkPolicy, whoever made it.
	allPolicies policyCache
	// replacements holds the tenants whose instances may be older than their network rules.
	replacements *work.Queue[string]

	// mu makes sure that both parts get one state.
	mu      sync.Mutex
	tenants tenant.Table[state]
}

type state struct {
	tenant atomic.Pointer[tenant.Tenant]
	made   record
	// enforced is the plan that this process last saw in the instances' policy, or nil.
	enforced atomic.Pointer[plan.Plan]

	// binding lets the parts, which both need it, make it once.
	binding sync.Mutex
	bound   atomic.Bool
	rebound error
}

// New adds the watches to the cluster, which must not be running yet.
func New(opts Options) *Provisioner {
	p := &Provisioner{opts: opts}
	for _, name := range []string{rbac.FetcherAccount, rbac.BuilderAccount} {
		p.accounts = append(p.accounts, account(name).watch(p, nil))
	}
	p.binding = binding(rbac.TenantBinding, rbac.TenantRole, opts.Namespace, rbac.Controller).watch(p, func(s *state) { s.bound.Store(false) })
	p.console = binding(rbac.ConsoleBinding, rbac.ConsoleRole, opts.Namespace, rbac.Console).watch(p, nil)
	p.policy = networkPolicy(rbac.InstancePolicy, p.aroundInstances).watch(p, nil)
	p.others = networkPolicy(rbac.EgressPolicy, p.aroundOthers).watch(p, nil)
	p.quota, p.limits = resourceQuota(opts.Plans).watch(p, nil), limitRange(opts.Plans).watch(p, nil)
	p.books = newBooks(opts.Cluster.Client, p.serves, opts.Log)
	p.books.counts = newCensus(opts.Cluster, p.books.recount)
	p.quota.cache.OnVersion(p.books.observe)
	p.watchConfinement()
	p.watchNarrowing()
	p.watchOwnPolicies()
	p.apiServer = watchAPIServer(opts.Cluster, func() {
		for s := range p.tenants.All() {
			if t := *s.tenant.Load(); !p.policy.inOrder(t) {
				opts.Recheck(t.Name)
			}
		}
	})
	return p
}

// Run keeps the use that the tenants' quotas state true, and replaces the instances that
// are older than their network rules, until ctx ends.
func (p *Provisioner) Run(ctx context.Context) {
	defer lifecycle.Start(ctx, p.replacements.Run)()
	p.books.queue.Run(ctx)
}

// APIServer returns the API server's public addresses.
func (p *Provisioner) APIServer() []netip.Addr { return p.apiServer.addresses() }

func (p *Provisioner) serves(namespace string) bool { return p.tenants.Get(namespace) != nil }

func (p *Provisioner) stateOf(t tenant.Tenant) *state {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.tenants.Get(t.Name)
	if s == nil {
		s = &state{}
		defer p.tenants.Put(t.Name, s)
	}
	s.tenant.Store(&t)
	return s
}

// bind gives the controller its rights in the tenant.
func (p *Provisioner) bind(ctx context.Context, s *state) error {
	s.binding.Lock()
	defer s.binding.Unlock()
	if s.bound.Swap(true) { // before the write, so that the watch has the last word
		return nil
	}
	err := p.binding.ensure(ctx, *s.tenant.Load(), &s.made)
	if errors.Is(err, tenant.ErrRepaired) {
		s.rebound, err = err, nil
	}
	if err != nil {
		s.bound.Store(false)
	}
	return err
}

// exists reports whether t's namespace is there to stay. If not, what is in it goes with it.
func (p *Provisioner) exists(t tenant.Tenant) bool {
	ns := p.opts.Cluster.Namespaces.Get("", t.Name)
	return ns != nil && ns.UID == t.UID && ns.DeletionTimestamp == nil
}

// Access is the part that makes the accounts and the bindings.
type Access struct{ *Provisioner }

// Add leaves an account that exists as it is, whoever made it.
func (a Access) Add(ctx context.Context, t tenant.Tenant) error {
	s := a.stateOf(t)
	if err := a.bind(ctx, s); err != nil {
		return err
	}
	steps := []func() error{func() error { return a.console.ensure(ctx, t, &s.made) }}
	for _, account := range a.accounts {
		steps = append(steps, func() error { return account.ensure(ctx, t, &s.made) })
	}
	err := together(steps...)
	if failed(err) {
		return err
	}
	s.binding.Lock()
	defer s.binding.Unlock()
	err, s.rebound = errors.Join(err, s.rebound), nil
	return err
}

// Remove keeps the accounts: they grant nothing, and others may have put pull secrets on them.
func (a Access) Remove(ctx context.Context, t tenant.Tenant) error {
	a.tenants.Take(t.Name)
	if !a.exists(t) {
		return nil
	}
	if err := a.opts.LastWrites(ctx, t.Name); err != nil && !apierrors.IsForbidden(err) {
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

// Add returns once the API server has t's plan in force. With an unknown plan, t's instances
// reach nothing, and the rest stays as it is: a slip in a label must neither lift limits nor confine what runs there.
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
			func() error { return i.others.ensure(ctx, t, &s.made) },
			func() error { return i.confine(ctx, t) })
	}
	if unknown == nil {
		steps = append(steps,
			func() error { return i.limits.ensure(ctx, t, &s.made) },
			func() error { return i.enforceQuota(ctx, t, s) })
	}
	return together(steps...)
}

func (i Isolation) enforceQuota(ctx context.Context, t tenant.Tenant, s *state) error {
	err := i.quota.ensure(ctx, t, &s.made)
	if failed(err) {
		return err
	}
	return cmp.Or(i.books.open(ctx, t.Name, hardLimits(i.opts.Plans.Of(t).Quotas)), err)
}

// Remove takes the policies and limits away only once the pods have gone.
func (i Isolation) Remove(ctx context.Context, t tenant.Tenant) error {
	made := &cmp.Or(i.tenants.Take(t.Name), &state{}).made
	// If someone has deleted the binding, it can be made again only while the namespace has its label.
	bound := i.exists(t) && i.binding.ensure(ctx, t, &record{}) == nil
	if err := i.opts.Vacate(ctx, t.Name); err != nil || !i.exists(t) {
		return err
	}
	if err := i.release(ctx, t); err != nil || !bound {
		return err
	}
	return together(
		func() error { return i.policy.delete(ctx, t) },
		func() error { return i.settleOwnPolicies(ctx, t.Name, false) },
		func() error { return i.others.drop(ctx, t, made) },
		func() error { return i.limits.drop(ctx, t, made) },
		func() error { return i.quota.drop(ctx, t, made) },
	)
}
