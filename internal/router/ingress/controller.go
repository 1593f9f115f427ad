// Package ingress keeps an Ingress for each HTTPTrigger that asks for one.
//
// They are all in Tenon's namespace, beside the routers' Service, so nothing that a tenant
// writes reaches one unchecked. One pass in memory decides them all, since tenants compete
// for hosts. The writes follow from a queue in which tenants take turns.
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
	// Ingresses are all those of the cluster. Tenon's own are in Namespace.
	// It is nil where the API has none, and then no other option but Log is needed.
	Ingresses *kube.Store[*networkingv1.Ingress]
	Namespace string
	Claims    Claims
	Plans     *tenant.Plans
	// Domain and Class are as in [Terms]. ConsoleHost may be blank.
	Domain, Class, ConsoleHost string
	Log                        *slog.Logger
}

// Controller is a part of each tenant.
type Controller struct {
	opts    Options
	tenants tenant.Table[tenant.Tenant]
	passes  *work.Queue[struct{}]
	writes  *work.Queue[types.NamespacedName]
	// requests are those of the last pass, and never change.
	requests atomic.Pointer[map[types.NamespacedName]*request]
	// busy is set while there may be a request. Without one, only a change that makes one needs a pass.
	busy atomic.Bool
}

// New returns a controller that follows the triggers of its tenants.
func New(opts Options) *Controller {
	c := &Controller{opts: opts}
	c.requests.Store(&map[types.NamespacedName]*request{})
	c.passes = work.NewQueue(work.Options{Workers: 1, Log: opts.Log}, c.decide)
	c.writes = work.NewQueue(work.Options{Workers: 4, Log: opts.Log}, c.write)
	opts.Cluster.HTTPTriggers.OnChange(func(namespace, name string) {
		if c.busy.Load() || concerns(opts.Cluster.HTTPTriggers.Get(namespace, name)) {
			c.wake()
		}
	})
	if opts.Ingresses != nil {
		opts.Ingresses.OnChange(func(namespace, _ string) {
			if namespace == opts.Namespace || c.busy.Load() {
				c.wake()
			}
		})
		opts.Plans.OnChange(c.wake)
	}
	return c
}

func concerns(trigger *fissionv1.HTTPTrigger) bool {
	return trigger != nil && (trigger.Spec.CreateIngress || trigger.Status.Ingress != "")
}

// Run works until ctx ends. It deletes the Ingresses of all but its tenants, so
// it must be called only once those that existed at start have been added.
func (c *Controller) Run(ctx context.Context) {
	c.wake()
	defer lifecycle.Start(ctx, c.writes.Run)()
	c.passes.Run(ctx)
}

// Add gives t its Ingresses, or has them follow a change of its plan.
func (c *Controller) Add(_ context.Context, t tenant.Tenant) error {
	c.tenants.Put(t.Name, &t)
	c.wakeFor(t.Name)
	return nil
}

// Remove has them deleted.
func (c *Controller) Remove(_ context.Context, t tenant.Tenant) error {
	c.tenants.Take(t.Name)
	c.wakeFor(t.Name)
	return nil
}

func (c *Controller) wake() { c.passes.AddAfter(struct{}{}, kube.SettleTime) }

func (c *Controller) wakeFor(namespace string) {
	if c.busy.Load() || slices.ContainsFunc(c.opts.Cluster.HTTPTriggers.In(namespace), concerns) {
		c.wake()
	}
}

// decide replaces the requests, and has each of them, and each Ingress, looked at.
func (c *Controller) decide(context.Context, struct{}) error {
	c.busy.Store(true)
	triggers, hosts, now := c.opts.Cluster.HTTPTriggers.All(), c.operatorHosts(), time.Now()
	var all []*request
	requests, keys := map[types.NamespacedName]*request{}, map[types.NamespacedName]bool{}
	for _, trigger := range triggers {
		t := c.tenants.Get(trigger.Namespace)
		if t == nil || !concerns(trigger) {
			continue
		}
		r := &request{trigger: trigger, tenancy: t.Since}
		if keys[r.key()] = true; trigger.Spec.CreateIngress {
			c.fill(r, *t, hosts, now)
			all, requests[r.key()] = append(all, r), r
		}
	}
	contest(all, triggers, c.opts.Claims)
	c.requests.Store(&requests)
	c.busy.Store(len(requests) > 0)
	for _, ingress := range c.ingresses() {
		if key, own := triggerOf(ingress); own && ingress.Namespace == c.opts.Namespace {
			keys[key] = true
		}
	}
	for key := range keys {
		c.writes.Add(key)
	}
	return nil
}

func (c *Controller) fill(r *request, t tenant.Tenant, hosts operatorHosts, now time.Time) {
	if c.opts.Ingresses == nil {
		r.refusal = errNoIngresses
		return
	}
	terms := Terms{Plan: c.opts.Plans.Of(t), Domain: c.opts.Domain, Class: c.opts.Class, hosts: hosts}
	if r.draft, r.refusal = newDraft(r.trigger, terms); r.refusal != nil {
		return
	}
	old := (*c.requests.Load())[r.key()]
	switch found, own := c.found(r.key()); {
	case old != nil && old.draft != nil && old.subject() == r.subject():
		r.since = old.since
	case old == nil && own && found.Annotations[holdsAnnotation] == r.subject():
		r.since, _ = time.Parse(time.RFC3339Nano, found.Annotations[sinceAnnotation])
	}
	if imported, ok := t.ImportedClaims.Of(r.trigger.UID); ok && r.since.IsZero() && r.trigger.Generation == 1 {
		r.since = imported
	}
	if r.since.IsZero() {
		r.since = now
	}
}

func (c *Controller) ingresses() []*networkingv1.Ingress {
	if c.opts.Ingresses == nil {
		return nil
	}
	return c.opts.Ingresses.All()
}

// found returns the Ingress that has the name of a trigger's, or nil, and whether Tenon made it.
func (c *Controller) found(key types.NamespacedName) (ingress *networkingv1.Ingress, own bool) {
	if c.opts.Ingresses != nil {
		ingress = c.opts.Ingresses.Get(c.opts.Namespace, nameOf(key))
	}
	if ingress != nil {
		_, own = triggerOf(ingress)
	}
	return ingress, own
}

func (c *Controller) operatorHosts() operatorHosts {
	hosts := newOperatorHosts()
	if c.opts.Ingresses == nil {
		return hosts
	}
	if c.opts.ConsoleHost != "" {
		hosts.reserved[strings.ToLower(c.opts.ConsoleHost)] = true
	}
	for _, ingress := range c.ingresses() {
		_, own := triggerOf(ingress)
		switch {
		case ingress.Namespace != c.opts.Namespace:
			hosts.learnForeign(ingress)
		case !own:
			hosts.learn(ingress)
		}
	}
	for _, p := range c.opts.Plans.All() {
		for _, host := range p.Ingress.Hosts {
			hosts.named[host] = true
		}
	}
	return hosts
}
