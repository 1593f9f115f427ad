package build

import (
	"context"
	"fmt"
	"sync"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/build/task"
	"github.com/tenon-faas/tenon/internal/lifecycle"
	"github.com/tenon-faas/tenon/internal/output"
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

// admit marks the package as running once its first step has room.
func (p *progress) admit(ctx context.Context, runs bool) (release func(), err error) {
	slots := []chan struct{}{p.builds.quickTurn, p.manager.quickSlots}
	if runs {
		slots = []chan struct{}{p.builds.turn, p.manager.slots}
	}
	var held []chan struct{}
	release = func() {
		for _, slot := range held {
			<-slot
		}
	}
	tell := sync.OnceFunc(func() { _, _ = fmt.Fprintln(p.log, "Waiting for other builds to end.") })
	for _, slot := range slots {
		if runs && len(slot) == cap(slot) {
			tell()
		}
		select {
		case slot <- struct{}{}:
			held = append(held, slot)
		case <-ctx.Done():
			release()
			return nil, ctx.Err()
		}
	}
	if p.cancel != nil {
		return release, nil
	}
	if err := p.write(ctx); err != nil {
		release()
		return nil, fmt.Errorf("%w: %w", task.ErrInterrupted, err)
	}
	ctx, p.cancel = context.WithCancel(ctx)
	p.reporter.Go(func() { p.report(ctx) })
	return release, nil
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
