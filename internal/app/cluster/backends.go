package cluster

import (
	"context"
	"errors"
	"sync"
)

// backend has instances that outlive a leader: the pods, or the sandboxes in workers.
type backend interface {
	// Run leaves the instances to the next leader when ctx ends.
	Run(context.Context)
	// Survey finds the instances that an earlier leader has left, and RetireOrphans ends those that were not adopted.
	Survey(context.Context)
	RetireOrphans() (adopted, orphans int)
	// Vacate returns once a tenant has no instance.
	Vacate(ctx context.Context, namespace string) error
}

// backends acts on all of them. Whatever may wait is done side by side, so that a lost node holds up only its own.
type backends []backend

func (all backends) run(ctx context.Context) {
	var wg sync.WaitGroup
	for _, b := range all {
		wg.Go(func() { b.Run(ctx) })
	}
	wg.Wait()
}

func (all backends) survey(ctx context.Context) {
	var wg sync.WaitGroup
	for _, b := range all {
		wg.Go(func() { b.Survey(ctx) })
	}
	wg.Wait()
}

func (all backends) retireOrphans() (adopted, orphans int) {
	for _, b := range all {
		kept, retired := b.RetireOrphans()
		adopted += kept
		orphans += retired
	}
	return adopted, orphans
}

func (all backends) vacate(ctx context.Context, namespace string) error {
	errs := make([]error, len(all))
	var wg sync.WaitGroup
	for n, b := range all {
		wg.Go(func() { errs[n] = b.Vacate(ctx, namespace) })
	}
	wg.Wait()
	return errors.Join(errs...)
}
