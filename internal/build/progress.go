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

// The bounds of the time between two writes of a running build's log. The time grows as the build
// goes on, because each write rewrites the whole Package.
const minReportPeriod, maxReportPeriod = time.Second, 5 * time.Second

// progress admits a build's steps to the slots, and keeps the Package's status up to date until stop is called.
type progress struct {
	manager *Manager
	builds  *tenantBuilds
	pkg     *fissionv1.Package
	log     *output.Tail

	cancel   context.CancelFunc
	reporter sync.WaitGroup
}

// admit runs a step in one of the manager's slots, after the tenant's earlier steps of that kind.
func (p *progress) admit(ctx context.Context, runsCommand bool, try func(context.Context) error) error {
	queue, slots := p.builds.inspecting, p.manager.quickSlots
	if runsCommand {
		queue, slots = p.builds.installing, p.manager.slots
	}
	logWait := sync.OnceFunc(func() { _, _ = fmt.Fprintln(p.log, "Waiting for other builds to end.") })
	if !runsCommand {
		logWait = func() {}
	}
	return queue.run(ctx, slots, logWait, func(slot context.Context) error {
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

// start marks the package as running, and starts reporting its log. It does so only for the first step.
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

// report writes the log to the status whenever it has grown, until ctx ends.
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
		stored.Status.BuildStatus = fissionv1.BuildRunning
		stored.Status.BuildLog = p.log.String()
		stored.Status.SourceDigest = p.pkg.SourceDigest()
	})
	return err
}

func (p *progress) stop() {
	if p.cancel != nil {
		p.cancel()
	}
	p.reporter.Wait()
}
