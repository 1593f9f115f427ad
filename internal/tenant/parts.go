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
	// patience is how long a passing phase lasts before it is worth a write.
	patience = 250 * time.Millisecond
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

// addParts hands the tenant to every part at once, unless they have it as it is.
func (r *Registry) addParts(ctx context.Context, rec *record, ns *corev1.Namespace) error {
	t := r.opts.Policy.describe(rec.tenant, ns)
	if rec.applied && t == rec.tenant {
		return nil
	}
	rec.tenant = t
	r.locked(func() { rec.status.Source, rec.status.Plan = t.Source, t.Plan })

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
			if guards--; !errors.Is(result.err, ErrRepaired) {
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

// removeParts goes from last to first and stops at a failure, so that isolation
// never goes before the instances that it holds.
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

func call(ctx context.Context, method func(context.Context, Tenant) error, t Tenant, index int, results chan<- partResult) {
	ctx, cancel := context.WithTimeout(ctx, partTimeout)
	defer cancel()
	results <- partResult{index, method(ctx, t)}
}

// await records the next result, and publishes a passing phase if that takes long.
func (r *Registry) await(ctx context.Context, rec *record, ns *corev1.Namespace, results <-chan partResult, success PartState) partResult {
	var slow <-chan time.Time
	if rec.status.Phase == Registering || rec.status.Phase == Deregistering {
		slow = time.After(patience)
	}
	for {
		select {
		case <-slow:
			if r.arrivals.crowded() { // then all are slow, and one more write for each would make them slower
				slow = time.After(patience)
				continue
			}
			_ = r.publish(ctx, rec, ns) // the settled phase is published, and retried, afterwards
		case result := <-results:
			parts := slices.Clone(rec.status.Parts) // readers hold the old slice
			parts[result.index].State, parts[result.index].Error = success, ""
			if result.err != nil {
				parts[result.index].State, parts[result.index].Error = PartFailed, result.err.Error()
			}
			r.locked(func() { rec.status.Parts = parts })
			return result
		}
	}
}
