package tenant

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// reconcile brings one name to the state that its namespace implies. It first removes a tenant that must go, and then
// registers the namespace if that should be a tenant. seen is when the name left the queue.
func (r *Registry) reconcile(ctx context.Context, name string, seen time.Time) error {
	ns, rec := r.opts.Namespaces.Get("", name), r.lookup(name)
	if rec != nil {
		own := ns // the record's own namespace, or nil if that is gone or has been made again
		if ns == nil || ns.UID != rec.tenant.UID {
			own = nil
		}
		if rec.held && (!rec.serving || !r.keeps(own)) {
			if err := r.deregister(ctx, rec, own); err != nil {
				return errors.Join(err, r.publish(ctx, rec, own))
			}
		}
		if own == nil {
			r.withLock(func() { delete(r.records, name) })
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

// restore makes a record from the condition that an earlier process published on ns. It is for the start only: later
// the cached condition may lag behind what this process has published.
func (r *Registry) restore(ns *corev1.Namespace) {
	c, ok := findCondition(ns)
	if !ok {
		return
	}
	since, serving := servedSince(c)
	rec := &record{serving: serving, held: serving || PhaseOf(ns) != Removed}
	rec.tenant = r.opts.Policy.describe(Tenant{Since: since, Guards: NewGuards()}, ns)
	rec.status = Status{
		Name: ns.Name, Phase: PhaseOf(ns), Source: rec.tenant.Source, Plan: rec.tenant.Plan,
		Since: since, ChangedAt: c.LastTransitionTime.Time,
	}
	switch {
	case !rec.held:
		rec.status.Parts = r.parts(PartRemoved)
	case rec.status.Phase == Active, rec.status.Phase == Suspended, rec.status.Phase == Removed:
		rec.status.Parts = r.parts(PartPending)
	default:
		rec.status.Phase = Failed
		rec.status.Parts = r.parts(PartPending)
	}
	r.withLock(func() { r.records[ns.Name] = rec })
}

// discover makes the record of a new tenant. One that was served all along, under TrackOnly, keeps its Since.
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
	r.withLock(func() { r.records[ns.Name] = next })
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
		r.opts.Log.Info("registered namespace",
			"namespace", ns.Name, "source", rec.tenant.Source, "plan", rec.tenant.Plan)
		r.opts.Publisher.Note(ns, "Registered", "The namespace is a tenant, on the plan "+rec.tenant.Plan+".")
	case Failed:
		r.opts.Log.Info("resync succeeded", "namespace", ns.Name)
		r.opts.Publisher.Note(ns, "Recovered", "Every part of the tenant is in place.")
	}
	return nil
}

// settle enters the phase of a tenant whose parts are all in place.
func (r *Registry) settle(rec *record, ns *corev1.Namespace) {
	wasSuspended := rec.status.Phase == Suspended
	if rec.tenant.Suspended {
		r.enter(rec, Suspended)
		if !wasSuspended {
			r.opts.Log.Info("suspended namespace", "namespace", ns.Name)
			r.opts.Publisher.Note(ns, "Suspended", "The tenant runs nothing, and keeps all that it has.")
		}
		return
	}
	if wasSuspended {
		r.opts.Log.Info("resumed namespace", "namespace", ns.Name)
		r.opts.Publisher.Note(ns, "Resumed", "The tenant is served again.")
	}
	r.enter(rec, Active)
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
	r.withLock(func() { rec.serving = false })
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

// fail enters the phase Failed. It logs and leaves an Event only if the problems differ from those in before.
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
		r.opts.Log.Error("a tenant took a transition that is not in the table",
			"namespace", rec.tenant.Name, "from", rec.status.Phase, "to", next)
	}
	r.withLock(func() {
		rec.status.Phase = next
		rec.status.ChangedAt = time.Now().UTC()
	})
	r.metrics.entered(next)
}

// publish writes the condition if ns lacks it. rec and ns may be nil.
func (r *Registry) publish(ctx context.Context, rec *record, ns *corev1.Namespace) error {
	if rec == nil || ns == nil {
		return nil
	}
	want := condition(rec.status, rec.serving)
	got, _ := findCondition(ns)
	if got.Status == want.Status && got.Reason == want.Reason && got.Message == want.Message {
		return nil
	}
	if err := r.opts.Publisher.SetNamespaceCondition(ctx, ns, want); err != nil {
		return fmt.Errorf("publish the phase: %w", err)
	}
	return nil
}
