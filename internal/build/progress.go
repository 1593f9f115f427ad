package build

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/fair"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/output"
	"github.com/tenon-faas/tenon/internal/instance/task"
)

// The time between two writes of a running build's log. It grows, since each rewrites the whole Package.
const minReportPeriod, maxReportPeriod = time.Second, 5 * time.Second

// progress admits a build's steps, and keeps its Package's status up to date until stop.
type progress struct {
	manager *Manager
	builds  *tenantBuilds
	pkg     *fissionv1.Package
	log     *output.Tail

	cancel   context.CancelFunc
	reporter sync.WaitGroup
}

// admit runs a step in one of the manager's slots, after the tenant's earlier steps of that kind.
func (p *progress) admit(ctx context.Context, runs bool, try func(context.Context) error) error {
	lane, slots := p.builds.inspecting, p.manager.quickSlots
	if runs {
		lane, slots = p.builds.installing, p.manager.slots
	}
	tell := sync.OnceFunc(func() { _, _ = fmt.Fprintln(p.log, "Waiting for other builds to end.") })
	if !runs {
		tell = func() {}
	}
	return lane.run(ctx, slots, tell, func(slot context.Context) error {
		if err := p.start(ctx); err != nil {
			return err
		}
		err := try(slot)
		if err != nil && errors.Is(context.Cause(slot), fair.ErrPreempted) {
			_, _ = fmt.Fprintln(p.log, "\nThe build has made way for another tenant's, and will start again.")
		}
		return err
	})
}

// start marks the package as running, at its first step.
func (p *progress) start(ctx context.Context) error {
	if p.cancel != nil {
		return nil
	}
	if err := p.write(ctx); err != nil {
		return fmt.Errorf("%w: %w", task.ErrInterrupted, err)
	}
	ctx, p.cancel = context.WithCancel(ctx)
	p.reporter.Go(func() { p.report(ctx) })
	return nil
}

func (p *progress) report(ctx context.Context) {
	written := ""
	for began := time.Now(); ; {
		if !lifecycle.Sleep(ctx, min(minReportPeriod+time.Since(began)/20, maxReportPeriod)) {
			return
		}
		if log := p.log.String(); log != written && p.write(ctx) == nil {
			written = log
		}
	}
}

func (p *progress) write(ctx context.Context) error {
	_, err := p.manager.update(ctx, p.pkg, func(stored *fissionv1.Package) {
		stored.Status.BuildStatus, stored.Status.BuildLog, stored.Status.SourceDigest = fissionv1.BuildRunning, p.log.String(), p.pkg.SourceDigest()
	})
	return err
}

func (p *progress) stop() {
	if p.cancel != nil {
		p.cancel()
	}
	p.reporter.Wait()
}
