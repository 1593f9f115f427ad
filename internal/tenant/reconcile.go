package tenant

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// reconcile brings one name to the state that its namespace implies. seen is when its turn came.
func (r *Registry) reconcile(ctx context.Context, name string, seen time.Time) error {
	ns, rec := r.opts.Namespaces.Get("", name), r.lookup(name)
	if rec != nil {
		own := ns
		if ns == nil || ns.UID != rec.tenant.UID {
			own = nil
		}
		if rec.held && (!rec.serving || !r.keeps(own)) {
			if err := r.deregister(ctx, rec, own); err != nil {
				return errors.Join(err, r.publish(ctx, rec, own))
			}
		}
		if own == nil {
			r.locked(func() { delete(r.records, name) })
			rec = nil
		}
	}

	var err error
	switch {
	case r.opts.Policy.wants(ns):
		if rec == nil || rec.status.Phase == Removed {
			rec = r.discover(rec, ns)
			defer r.metrics.observeOnboarding(rec, seen)
		}
		err = r.register(ctx, rec, ns)
	case rec != nil && rec.serving:
		err = r.track(ctx, rec, ns)
	case alive(ns) && r.opts.Policy.source(ns) != "":
		r.opts.Publisher.Warn(ns, "Reserved", ReservedMessage)
	}
	return errors.Join(err, r.publish(ctx, rec, ns))
}

// keeps reports whether a namespace that is being served stays so.
func (r *Registry) keeps(ns *corev1.Namespace) bool {
	return r.opts.Policy.wants(ns) || (alive(ns) && !r.Reserved(ns.Name) && r.opts.Policy.RemovalStrategy == TrackOnly)
}

// restore picks up where an earlier process left ns. It is for the start only:
// later the cached condition may lag behind what this process has published.
func (r *Registry) restore(ns *corev1.Namespace) {
	c, ok := findCondition(ns)
	if !ok {
		return
	}
	since, serving := servedSince(c)
	rec := &record{serving: serving, held: serving || PhaseOf(ns) != Removed}
	rec.tenant = r.opts.Policy.describe(Tenant{Since: since, Guards: NewGuards()}, ns)
	rec.status = Status{Name: ns.Name, Source: rec.tenant.Source, Plan: rec.tenant.Plan, Since: since, ChangedAt: c.LastTransitionTime.Time}
	switch rec.status.Phase = PhaseOf(ns); {
	case !rec.held:
		rec.status.Parts = r.parts(PartRemoved)
	case rec.status.Phase == Active, rec.status.Phase == Suspended, rec.status.Phase == Removed:
		rec.status.Parts = r.parts(PartPending)
	default:
		rec.status.Phase, rec.status.Parts = Failed, r.parts(PartPending)
	}
	r.locked(func() { r.records[ns.Name] = rec })
}

// discover starts a tenancy. One that never stopped serving keeps its age.
func (r *Registry) discover(rec *record, ns *corev1.Namespace) *record {
	now := time.Now().UTC().Truncate(time.Microsecond)
	next := &record{serving: true, held: true, tenant: Tenant{Since: now, Guards: NewGuards()}}
	if rec != nil && rec.serving {
		next.tenant = rec.tenant
	}
	next.tenant = r.opts.Policy.describe(next.tenant, ns)
	next.status = Status{
		Name: ns.Name, Phase: Discovered, Source: next.tenant.Source, Plan: next.tenant.Plan,
		Parts: r.parts(PartPending), Since: next.tenant.Since, ChangedAt: now,
	}
	r.locked(func() { r.records[ns.Name] = next })
	r.metrics.entered(Discovered)
	r.enter(next, Registering)
	return next
}

func (r *Registry) register(ctx context.Context, rec *record, ns *corev1.Namespace) error {
	before := rec.status
	if err := r.addParts(ctx, rec, ns); err != nil {
		r.fail(ctx, rec, ns, before)
		return err
	}
	r.settle(rec, ns)
	switch before.Phase {
	case Registering:
		r.opts.Log.Info("registered namespace", "namespace", ns.Name, "source", rec.tenant.Source, "plan", rec.tenant.Plan)
		r.opts.Publisher.Note(ns, "Registered", "The namespace is a tenant, on the plan "+rec.tenant.Plan+".")
	case Failed:
		r.opts.Log.Info("resync succeeded", "namespace", ns.Name)
		r.opts.Publisher.Note(ns, "Recovered", "Every part of the tenant is in place.")
	}
	return nil
}

// settle enters the phase of a tenant whose parts are all in place.
func (r *Registry) settle(rec *record, ns *corev1.Namespace) {
	switch was := rec.status.Phase == Suspended; {
	case rec.tenant.Suspended:
		if r.enter(rec, Suspended); !was {
			r.opts.Log.Info("suspended namespace", "namespace", ns.Name)
			r.opts.Publisher.Note(ns, "Suspended", "The tenant runs nothing, and keeps all that it has.")
		}
	case was:
		r.opts.Log.Info("resumed namespace", "namespace", ns.Name)
		r.opts.Publisher.Note(ns, "Resumed", "The tenant is served again.")
		fallthrough
	default:
		r.enter(rec, Active)
	}
}

// track records that a namespace has lost its label, and goes on serving it.
func (r *Registry) track(ctx context.Context, rec *record, ns *corev1.Namespace) error {
	if rec.status.Phase != Removed {
		r.enter(rec, Deregistering)
		r.removed(rec, ns)
	}
	return r.addParts(ctx, rec, ns)
}

// deregister stops serving. ns is nil if the namespace is gone.
func (r *Registry) deregister(ctx context.Context, rec *record, ns *corev1.Namespace) error {
	before := rec.status
	r.locked(func() { rec.serving = false })
	r.enter(rec, Deregistering)
	if err := r.removeParts(ctx, rec, ns); err != nil {
		r.fail(ctx, rec, ns, before)
		return err
	}
	rec.held = false
	r.removed(rec, ns)
	return nil
}

func (r *Registry) removed(rec *record, ns *corev1.Namespace) {
	r.enter(rec, Removed)
	r.opts.Log.Info("deregistered namespace", "namespace", rec.tenant.Name, "still_serving", rec.serving)
	if alive(ns) {
		r.opts.Publisher.Note(ns, "Deregistered", condition(rec.status, rec.serving).Message)
	}
}

// fail speaks up only when the failure differs from the one before.
func (r *Registry) fail(ctx context.Context, rec *record, ns *corev1.Namespace, before Status) {
	r.enter(rec, Failed)
	problems := strings.Join(rec.status.Problems(), "; ")
	if ctx.Err() != nil || problems == strings.Join(before.Problems(), "; ") {
		return
	}
	r.opts.Log.Warn("tenant failed", "namespace", rec.tenant.Name, "error", problems)
	if alive(ns) {
		r.opts.Publisher.Warn(ns, "Failed", problems)
	}
}

func (r *Registry) enter(rec *record, next Phase) {
	if rec.status.Phase == next {
		return
	}
	if !rec.status.Phase.leadsTo(next) {
		r.opts.Log.Error("a tenant took a transition that is not in the table", "namespace", rec.tenant.Name, "from", rec.status.Phase, "to", next)
	}
	r.locked(func() { rec.status.Phase, rec.status.ChangedAt = next, time.Now().UTC() })
	r.metrics.entered(next)
}

// publish writes the condition if ns lacks it. rec and ns may be nil.
func (r *Registry) publish(ctx context.Context, rec *record, ns *corev1.Namespace) error {
	if rec == nil || ns == nil {
		return nil
	}
	want := condition(rec.status, rec.serving)
	if got, _ := findCondition(ns); got.Status == want.Status && got.Reason == want.Reason && got.Message == want.Message {
		return nil
	}
	if err := r.opts.Publisher.SetNamespaceCondition(ctx, ns, want); err != nil {
		return fmt.Errorf("publish the phase: %w", err)
	}
	return nil
}
