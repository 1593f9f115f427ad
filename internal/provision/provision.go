// Package provision makes what Tenon needs in each tenant of a cluster, and keeps it so.
//
// Each kind has one watch for the whole cluster, narrowed to the one name that is
// Tenon's. A tenant that is in order therefore costs no request, at start or ever.
package provision

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/kube"
	"github.com/tenon-faas/tenon/internal/permission"
	"github.com/tenon-faas/tenon/internal/tenant"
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
	// LastWrites is called before Tenon gives up its rights in a namespace.
	LastWrites func(ctx context.Context, namespace string) error
}

// Provisioner has two parts, Access and Isolation.
type Provisioner struct {
	opts             Options
	accounts         []resource[*corev1.ServiceAccount]
	binding, console resource[*rbacv1.RoleBinding]
	policy           resource[*networkingv1.NetworkPolicy]

	// mu makes sure that both parts get one state.
	mu      sync.Mutex
	tenants tenant.Table[state]
}

type state struct {
	tenant atomic.Pointer[tenant.Tenant]
	// hasAccess and isIsolated are set once the part has been complete. What is amiss after that has been undone.
	hasAccess, hasConsole, isIsolated atomic.Bool

	// binding lets the parts, which both need it, make it once.
	binding sync.Mutex
	bound   atomic.Bool
	rebound error
}

// New adds the watches to the cluster, which must not be running yet.
func New(opts Options) *Provisioner {
	p := &Provisioner{opts: opts}
	for _, name := range []string{permission.FetcherAccount, permission.BuilderAccount} {
		p.accounts = append(p.accounts, account(name).watch(p, nil))
	}
	p.binding = binding(permission.TenantBinding, permission.TenantRole, opts.Namespace, permission.Controller).watch(p, func(s *state) { s.bound.Store(false) })
	p.console = binding(permission.ConsoleBinding, permission.ConsoleRole, opts.Namespace, permission.Console).watch(p, nil)
	p.policy = p.networkPolicy().watch(p, nil)
	return p
}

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
	err := p.binding.ensure(ctx, *s.tenant.Load(), s.hasAccess.Load())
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
	errs := make([]error, len(a.accounts)+1)
	var wg sync.WaitGroup
	wg.Go(func() { errs[len(a.accounts)] = a.admitConsole(ctx, s, t) })
	for i, account := range a.accounts {
		wg.Go(func() { errs[i] = account.ensure(ctx, t, s.hasAccess.Load()) })
	}
	wg.Wait()
	for _, err := range errs {
		if err != nil && !errors.Is(err, tenant.ErrRepaired) {
			return err
		}
	}
	s.hasAccess.Store(true)
	s.binding.Lock()
	defer s.binding.Unlock()
	errs, s.rebound = append(errs, s.rebound), nil
	return errors.Join(errs...)
}

// admitConsole gives the console its rights in a tenant of its own, and takes them away in any other.
func (a Access) admitConsole(ctx context.Context, s *state, t tenant.Tenant) error {
	if t.Prefix() != "" {
		err := a.console.ensure(ctx, t, s.hasConsole.Load())
		s.hasConsole.CompareAndSwap(false, err == nil)
		return err
	}
	if !s.hasConsole.Swap(false) && a.console.cache.Get(t.Name, a.console.name) == nil {
		return nil
	}
	return client.IgnoreNotFound(a.opts.Cluster.Client.Delete(ctx, a.console.want(t)))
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
		if err := client.IgnoreNotFound(a.opts.Cluster.Client.Delete(ctx, a.console.want(t))); err != nil {
			return err
		}
	}
	return client.IgnoreNotFound(a.opts.Cluster.Client.Delete(ctx, a.binding.want(t)))
}

// Isolation is the part that makes the NetworkPolicy.
type Isolation struct{ *Provisioner }

// Add puts the rules of t's plan in force. With an unknown plan, t's instances reach nothing.
func (i Isolation) Add(ctx context.Context, t tenant.Tenant) error {
	s := i.stateOf(t)
	if err := i.bind(ctx, s); err != nil {
		return fmt.Errorf("it waits for the RoleBinding %s", permission.TenantBinding)
	}
	err := i.policy.ensure(ctx, t, s.isIsolated.Load())
	if err == nil || errors.Is(err, tenant.ErrRepaired) {
		s.isIsolated.Store(true)
		if unknown := i.opts.Plans.Check(t); unknown != nil {
			return unknown
		}
	}
	return err
}

// Remove takes the policy away only once the pods have gone.
func (i Isolation) Remove(ctx context.Context, t tenant.Tenant) error {
	i.tenants.Take(t.Name)
	// If someone has deleted the binding, it can be made again only while the namespace has its label.
	bound := i.exists(t) && i.binding.ensure(ctx, t, false) == nil
	if err := i.opts.Vacate(ctx, t.Name); err != nil || !bound {
		return err
	}
	return persist(ctx, func() error { return client.IgnoreNotFound(i.opts.Cluster.Client.Delete(ctx, i.policy.want(t))) })
}
