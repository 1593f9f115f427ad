package tenant

import (
	"context"
	"log/slog"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenon-faas/tenon/internal/base/work"
)

// Follower takes the registry's place in the processes that do not lead. It decides nothing: it reads the phases that
// the leader has published on the Namespaces, and passes each tenant to parts that only keep state in memory.
type Follower struct {
	policy     Policy
	namespaces Namespaces
	parts      []Part
	queue      *work.Queue[string]
	synced     chan struct{}
	records    Table[followed]
}

type followed struct {
	status Status
	// tenant is nil if the namespace is not served.
	tenant *Tenant
}

// NewFollower returns a follower that does nothing until it runs.
func NewFollower(policy Policy, namespaces Namespaces, log *slog.Logger, parts ...Part) *Follower {
	f := &Follower{policy: policy, namespaces: namespaces, parts: parts, synced: make(chan struct{})}
	f.queue = work.NewQueue(work.Options{Workers: 4, Log: log}, f.sync)
	policy.onChange(namespaces, f.queue.Add)
	return f
}

// Run keeps the parts in step with the Namespaces, until ctx ends. Every cache must have synced before.
func (f *Follower) Run(ctx context.Context) {
	for _, ns := range f.namespaces.In("") {
		_ = f.sync(ctx, ns.Name) // each is in the queue too, which retries
	}
	close(f.synced)
	f.queue.Run(ctx)
}

// Synced is closed once the parts have the tenants that existed at start.
func (f *Follower) Synced() <-chan struct{} { return f.synced }

// sync brings the parts in line with one Namespace. A tenant with a new UID or Since is removed before it is added.
func (f *Follower) sync(ctx context.Context, name string) error {
	next := f.read(f.namespaces.Get("", name))
	var was, is *Tenant
	if old := f.records.Get(name); old != nil {
		was = old.tenant
	}
	if next != nil {
		is = next.tenant
	}
	for _, part := range f.parts {
		if was != nil && (is == nil || is.UID != was.UID || !is.Since.Equal(was.Since)) {
			if err := part.Remove(ctx, *was); err != nil {
				return err
			}
		}
		if is != nil && (was == nil || *is != *was) {
			if err := part.Add(ctx, *is); err != nil {
				return err
			}
		}
	}
	if next == nil {
		f.records.Take(name)
	} else {
		f.records.Put(name, next)
	}
	return nil
}

// read returns what is published on ns, or nil if the namespace is gone or never was a tenant.
func (f *Follower) read(ns *corev1.Namespace) *followed {
	if ns == nil || PhaseOf(ns) == "" {
		return nil
	}
	c, _ := findCondition(ns)
	since, serving := servedSince(c)
	t := f.policy.describe(Tenant{Since: since}, ns)
	next := &followed{status: Status{
		Name: ns.Name, Phase: PhaseOf(ns), Source: t.Source, Plan: t.Plan,
		Since: since, ChangedAt: c.LastTransitionTime.Time,
	}}
	next.status.Parts = partsIn(c, next.status.Phase, serving)
	if serving && alive(ns) {
		next.tenant = &t
	}
	return next
}

// PartsOf returns the states of the parts, as they are published on ns.
func PartsOf(ns *corev1.Namespace) []PartStatus {
	c, _ := findCondition(ns)
	_, serving := servedSince(c)
	return partsIn(c, PhaseOf(ns), serving)
}

// partsIn reads the states of the parts back from the message that the function condition has written.
func partsIn(c corev1.NamespaceCondition, phase Phase, serving bool) []PartStatus {
	state := PartPending
	switch {
	case phase == Active, serving && phase != Registering:
		state = PartReady
	case phase == Removed:
		state = PartRemoved
	}
	problems, _, _ := strings.Cut("; "+c.Message, retrying)
	var parts []PartStatus
	for _, name := range slices.Backward(partNames()) {
		part := PartStatus{Name: name, State: state}
		if before, problem, ok := strings.Cut(problems, "; "+name+": "); ok && phase == Failed {
			part.State = PartFailed
			part.Error = problem
			problems = before
		}
		parts = append(parts, part)
	}
	slices.Reverse(parts)
	return parts
}

// Get returns one tenant's status.
func (f *Follower) Get(name string) (Status, bool) {
	if rec := f.records.Get(name); rec != nil {
		return rec.status, true
	}
	return Status{}, false
}

// List returns every tenant's status, by name.
func (f *Follower) List() []Status {
	var all []Status
	for rec := range f.records.All() {
		all = append(all, rec.status)
	}
	slices.SortFunc(all, byName)
	return all
}

func byName(a, b Status) int { return strings.Compare(a.Name, b.Name) }
