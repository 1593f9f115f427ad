package tenant

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	// partTimeout bounds one call of a part.
	partTimeout = 30 * time.Second
	// slowPhase is how long a transient phase must last before it is worth a write to the Namespace.
	slowPhase = 250 * time.Millisecond
)

type partResult struct {
	index int
	err   error
}

func (r *Registry) parts(state PartState) []PartStatus {
	parts := make([]PartStatus, len(r.opts.Parts))
	for i, sub := range r.opts.Parts {
		parts[i] = PartStatus{Name: sub.Name, State: state}
	}
	return parts
}

// addParts adds the tenant to all parts in parallel, unless they already have it as it is now. It sets the tenant's
// Guards as soon as the guard parts have returned.
func (r *Registry) addParts(ctx context.Context, rec *record, ns *corev1.Namespace) error {
	t := r.opts.Policy.describe(rec.tenant, ns)
	if rec.applied && t == rec.tenant {
		return nil
	}
	rec.tenant = t
	r.withLock(func() {
		rec.status.Source = t.Source
		rec.status.Plan = t.Plan
	})

	results := make(chan partResult, len(r.opts.Parts))
	guards := 0
	for i, sub := range r.opts.Parts {
		if sub.Guard {
			guards++
		}
		go call(ctx, sub.Part.Add, t, i, results)
	}
	var all, ofGuards error
	for range r.opts.Parts {
		result := r.await(ctx, rec, ns, results, PartReady)
		sub := r.opts.Parts[result.index]
		all = errors.Join(all, result.err)
		if sub.Guard {
			guards--
			if !errors.Is(result.err, ErrRepaired) {
				ofGuards = errors.Join(ofGuards, result.err)
			}
		}
		if guards == 0 {
			t.Guards.Set(ofGuards)
		}
	}
	rec.applied = all == nil
	return all
}

// removeParts goes from the last part to the first and stops at a failure, so that isolation is never removed before
// the instances that it confines.
func (r *Registry) removeParts(ctx context.Context, rec *record, ns *corev1.Namespace) error {
	results := make(chan partResult, 1)
	for i, sub := range slices.Backward(r.opts.Parts) {
		go call(ctx, sub.Part.Remove, rec.tenant, i, results)
		if result := r.await(ctx, rec, ns, results, PartRemoved); result.err != nil {
			return fmt.Errorf("%s: %w", sub.Name, result.err)
		}
	}
	return nil
}

// call runs a part's Add or Remove within partTimeout.
func call(ctx context.Context, method func(context.Context, Tenant) error, t Tenant, index int, out chan<- partResult) {
	ctx, cancel := context.WithTimeout(ctx, partTimeout)
	defer cancel()
	out <- partResult{index, method(ctx, t)}
}

// await receives the next result, and records it in the tenant's status. If that takes long, it publishes the
// transient phase meanwhile.
func (r *Registry) await(
	ctx context.Context, rec *record, ns *corev1.Namespace, results <-chan partResult, success PartState,
) partResult {
	var slow <-chan time.Time
	if rec.status.Phase == Registering || rec.status.Phase == Deregistering {
		slow = time.After(slowPhase)
	}
	for {
		select {
		case <-slow:
			// In a burst all tenants are slow, and one more write for each would make them slower.
			if r.arrivals.hasWaiters() {
				slow = time.After(slowPhase)
				continue
			}
			_ = r.publish(ctx, rec, ns) // the settled phase is published, and retried, afterwards
		case result := <-results:
			parts := slices.Clone(rec.status.Parts) // readers hold the old slice
			part := PartStatus{Name: parts[result.index].Name, State: success}
			if result.err != nil {
				part.State = PartFailed
				part.Error = result.err.Error()
			}
			parts[result.index] = part
			r.withLock(func() { rec.status.Parts = parts })
			return result
		}
	}
}
