// Package ingress maintains an Ingress for each HTTPTrigger that asks for one.
//
// All those Ingresses are in Tenon's namespace, beside the routers' Service, so nothing that a tenant writes reaches an
// Ingress unchecked. Because tenants compete for hosts, one pass in memory decides all of them together. The writes
// then go through a queue that serves tenants round-robin.
package ingress

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// Options configure a Controller.
type Options struct {
	Cluster *kube.Cluster
	// Ingresses holds all Ingresses of the cluster. Tenon's own are in Namespace.
	Ingresses *kube.Store[*networkingv1.Ingress]
	Namespace string
	Claims    Claims
	Plans     *tenant.Plans
	// Domain and Class are as in [Policy]. ConsoleHost may be blank.
	Domain, Class, ConsoleHost string
	Log                        *slog.Logger
}

// Controller maintains the Ingresses of all tenants. It implements [tenant.Part].
type Controller struct {
	opts    Options
	tenants tenant.Table[tenant.Tenant]
	passes  *work.Queue[struct{}]
	writes  *work.Queue[types.NamespacedName]
	// requests is the result of the last pass. The map and its values never change.
	requests atomic.Pointer[map[types.NamespacedName]*request]
	// busy is set while some trigger may ask for an Ingress. While none does, most changes need no pass.
	busy atomic.Bool
}

// New returns a controller with no tenants. It must be called before the cluster runs.
func New(opts Options) *Controller {
	c := &Controller{opts: opts}
	c.requests.Store(&map[types.NamespacedName]*request{})
	c.passes = work.NewQueue(work.Options{Workers: 1, Log: opts.Log}, c.decide)
	c.writes = work.NewQueue(work.Options{Workers: 4, Log: opts.Log}, c.write)
	opts.Cluster.HTTPTriggers.OnChange(func(namespace, name string) {
		if c.busy.Load() || involvesIngress(opts.Cluster.HTTPTriggers.Get(namespace, name)) {
			c.queuePass()
		}
	})
	opts.Ingresses.OnChange(func(namespace, _ string) {
		if namespace == opts.Namespace || c.busy.Load() {
			c.queuePass()
		}
	})
	opts.Plans.OnChange(c.queuePass)
	return c
}

// involvesIngress reports whether a trigger asks for an Ingress, or still has a status about one. trigger may be nil.
func involvesIngress(trigger *fissionv1.HTTPTrigger) bool {
	return trigger != nil && (trigger.Spec.CreateIngress || trigger.Status.Ingress != "")
}

// Run works until ctx ends. It deletes the Ingresses of every namespace that is not one of its tenants, so it must be
// called only once the tenants that existed at start have been added.
func (c *Controller) Run(ctx context.Context) {
	c.queuePass()
	defer lifecycle.Start(ctx, c.writes.Run)()
	c.passes.Run(ctx)
}

// Add gives t its Ingresses, or applies a change of its plan to them.
func (c *Controller) Add(_ context.Context, t tenant.Tenant) error {
	c.tenants.Put(t.Name, &t)
	c.queuePassFor(t.Name)
	return nil
}

// Remove queues the deletion of the Ingresses of t.
func (c *Controller) Remove(_ context.Context, t tenant.Tenant) error {
	c.tenants.Take(t.Name)
	c.queuePassFor(t.Name)
	return nil
}

func (c *Controller) queuePass() { c.passes.AddAfter(struct{}{}, kube.SettleTime) }

func (c *Controller) queuePassFor(namespace string) {
	if c.busy.Load() || slices.ContainsFunc(c.opts.Cluster.HTTPTriggers.In(namespace), involvesIngress) {
		c.queuePass()
	}
}

// decide is one pass. It works out every trigger's Ingress or refusal, and queues a write for each of those triggers
// and for each Ingress that Tenon has made.
func (c *Controller) decide(context.Context, struct{}) error {
	c.busy.Store(true)
	triggers := c.opts.Cluster.HTTPTriggers.All()
	hosts := c.operatorHosts()
	now := time.Now()
	var all []*request
	requests := map[types.NamespacedName]*request{}
	keys := map[types.NamespacedName]bool{}
	for _, trigger := range triggers {
		t := c.tenants.Get(trigger.Namespace)
		if t == nil || !involvesIngress(trigger) {
			continue
		}
		r := &request{trigger: trigger, tenantSince: t.Since}
		keys[r.key()] = true
		if trigger.Spec.CreateIngress {
			c.prepare(r, *t, hosts, now)
			all = append(all, r)
			requests[r.key()] = r
		}
	}
	resolveConflicts(all, triggers, c.opts.Claims)
	c.requests.Store(&requests)
	c.busy.Store(len(requests) > 0)
	for _, ingress := range c.opts.Ingresses.All() {
		if key, own := triggerOf(ingress); own && ingress.Namespace == c.opts.Namespace {
			keys[key] = true
		}
	}
	for key := range keys {
		c.writes.Add(key)
	}
	return nil
}

// prepare gives a request its draft or its refusal, and the time since when it has claimed what the draft holds. That
// time comes from the last pass, from the annotations that an earlier leader wrote, from an import, or else is now.
func (c *Controller) prepare(r *request, t tenant.Tenant, hosts operatorHosts, now time.Time) {
	policy := Policy{Plan: c.opts.Plans.Of(t), Domain: c.opts.Domain, Class: c.opts.Class, hosts: hosts}
	r.draft, r.refusal = newDraft(r.trigger, policy)
	if r.refusal != nil {
		return
	}
	old := (*c.requests.Load())[r.key()]
	found, own := c.existing(r.key())
	switch {
	case old != nil && old.draft != nil && old.claimKey() == r.claimKey():
		r.since = old.since
	case old == nil && own && found.Annotations[holdsAnnotation] == r.claimKey():
		r.since, _ = time.Parse(time.RFC3339Nano, found.Annotations[sinceAnnotation])
	}
	if imported, ok := t.ImportedClaims.Of(r.trigger.UID); ok && r.since.IsZero() && r.trigger.Generation == 1 {
		r.since = imported
	}
	if r.since.IsZero() {
		r.since = now
	}
}

// existing returns the Ingress that has the name of a trigger's Ingress, or nil, and whether Tenon made it.
func (c *Controller) existing(key types.NamespacedName) (ingress *networkingv1.Ingress, own bool) {
	ingress = c.opts.Ingresses.Get(c.opts.Namespace, nameOf(key))
	if ingress != nil {
		_, own = triggerOf(ingress)
	}
	return ingress, own
}

func (c *Controller) operatorHosts() operatorHosts {
	hosts := newOperatorHosts()
	if c.opts.ConsoleHost != "" {
		hosts.reserved[strings.ToLower(c.opts.ConsoleHost)] = true
	}
	for _, ingress := range c.opts.Ingresses.All() {
		_, own := triggerOf(ingress)
		switch {
		case ingress.Namespace != c.opts.Namespace:
			hosts.addForeign(ingress)
		case !own:
			hosts.addOperators(ingress)
		}
	}
	for _, p := range c.opts.Plans.All() {
		for _, host := range p.Ingress.Hosts {
			hosts.named[host] = true
		}
	}
	return hosts
}
