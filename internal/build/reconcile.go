package build

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/output"
	"github.com/tenon-faas/tenon/internal/instance/task"
	"github.com/tenon-faas/tenon/internal/store/blobs"
)

const (
	// maxLog is how much of a build's output its Package keeps.
	maxLog = 64 << 10
	// restartPause is the wait between an interrupted build and the next attempt.
	restartPause = 3 * time.Second
)

var errSuperseded = errors.New("the package changed during its build")

func needsBuild(pkg *fissionv1.Package) bool {
	state := pkg.BuildState()
	return state == fissionv1.BuildPending || state == fissionv1.BuildRunning
}

func needsWork(pkg *fissionv1.Package) bool {
	return pkg.Readable() && (needsBuild(pkg) || pkg.BuildState() != pkg.Status.BuildStatus)
}

func (m *Manager) reconcile(ctx context.Context, key types.NamespacedName) error {
	tb := m.tenants.Get(key.Namespace)
	cached := m.Cluster.Packages.Get(key.Namespace, key.Name)
	if tb == nil || cached == nil || !needsWork(cached) {
		return nil
	}
	// Read from the API server: the cache lacks the literal, and may not show a build that has just ended.
	pkg := &fissionv1.Package{}
	if err := m.Cluster.Client.Get(ctx, key, pkg); err != nil || !needsWork(pkg) {
		return client.IgnoreNotFound(err)
	}
	if !needsBuild(pkg) {
		_, err := m.update(ctx, pkg, settle)
		return err
	}
	env := m.Cluster.Environments.Get(key.Namespace, pkg.Spec.Environment.Name)
	if env == nil && pkg.Validate() == nil {
		_, err := m.update(ctx, pkg, func(p *fissionv1.Package) {
			p.Status.BuildStatus = fissionv1.BuildPending
			p.Status.BuildLog = fmt.Sprintf("Waiting for the Environment %q; create it.", p.Spec.Environment.Name)
		})
		return err
	}

	ctx, end := tb.begin(ctx, pkg.Name, pkg.UID, pkg.SourceDigest())
	defer end()
	if err := tb.tenant.Load().Guards.Wait(ctx); err != nil {
		return err
	}
	return m.run(ctx, tb, pkg, env)
}

// settle sets the status of a package that needs no build.
func settle(p *fissionv1.Package) {
	if p.Status.BuildStatus == fissionv1.BuildFailed {
		p.Status.BuildLog = ""
	}
	if err := p.Validate(); err != nil {
		p.Status.BuildLog = err.Error()
	}
	p.Status.BuildStatus = p.BuildState()
}

// run takes one package through a build. A failed build keeps the old deployment.
func (m *Manager) run(ctx context.Context, tb *tenantBuilds, pkg *fissionv1.Package, env *fissionv1.Environment) error {
	p := &progress{manager: m, builds: tb, pkg: pkg, log: output.NewTail(maxLog)}
	deployment, failure := m.Builder.build(ctx, &job{
		tenant: *tb.tenant.Load(),
		pkg:    pkg,
		env:    env,
		log:    p.log,
		admit:  p.admit,
	})
	if errors.Is(failure, task.ErrInterrupted) || errors.Is(failure, blobs.ErrUnavailable) {
		_, _ = fmt.Fprintf(p.log, "\nThe build will start again, since %v\n", failure)
		// Pause here, because the build's own writes queue the package again at once, whatever the backoff.
		lifecycle.Sleep(ctx, restartPause)
		p.stop()
		return failure
	}
	p.stop()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	status := fissionv1.PackageStatus{
		BuildStatus:  fissionv1.BuildSucceeded,
		BuildLog:     p.log.String(),
		SourceDigest: pkg.SourceDigest(),
	}
	if failure != nil {
		status.BuildStatus = fissionv1.BuildFailed
		status.BuildLog = strings.TrimSpace(status.BuildLog + "\n" + failure.Error())
	}
	finished, err := m.update(ctx, pkg, func(stored *fissionv1.Package) {
		stored.Status = status
		if failure == nil {
			stored.Spec.Deployment = deployment
		}
	})
	if err != nil {
		return err
	}
	m.builds.WithLabelValues(status.BuildStatus).Inc()
	if failure != nil {
		m.Cluster.Warn(pkg, "BuildFailed", status.BuildLog)
		return nil
	}
	m.Cluster.Note(pkg, "Built", "The source was built.")
	m.pins.built(pkg, finished)
	return nil
}

// update applies change to the stored package and returns the result. It fails with errSuperseded
// if the stored package's source is no longer that of pkg.
func (m *Manager) update(
	ctx context.Context, pkg *fissionv1.Package, change func(*fissionv1.Package),
) (stored *fissionv1.Package, err error) {
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		stored = &fissionv1.Package{}
		if err := m.Cluster.Client.Get(ctx, client.ObjectKeyFromObject(pkg), stored); err != nil {
			return err
		}
		if stored.UID != pkg.UID || stored.SourceDigest() != pkg.SourceDigest() {
			return errSuperseded
		}
		before := stored.DeepCopy()
		change(stored)
		if stored.Status == before.Status {
			return nil
		}
		stored.Status.LastUpdateTimestamp = metav1.Now()
		patch := client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
		return m.Cluster.Client.Patch(ctx, stored, patch)
	})
	return stored, err
}
