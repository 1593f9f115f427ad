package build

import (
	"context"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/output"
)

// maxLog is how much of a build's output its Package keeps.
const maxLog = 64 << 10

var errSuperseded = errors.New("the package changed during its build")

func needsBuild(pkg *fissionv1.Package) bool {
	state := pkg.BuildState()
	return state == fissionv1.BuildPending || state == fissionv1.BuildRunning
}

func needsWork(pkg *fissionv1.Package) bool {
	return pkg.Readable() && (needsBuild(pkg) || pkg.BuildState() != pkg.Status.BuildStatus)
}

func (m *Manager) reconcile(ctx context.Context, key types.NamespacedName) error {
	tb, cached := m.tenants.Get(key.Namespace), m.Cluster.Packages.Get(key.Namespace, key.Name)
	if tb == nil || cached == nil || !needsWork(cached) {
		return nil
	}
	// The cache lacks the literal, and may not show the build that has just ended.
	pkg := &fissionv1.Package{}
	if err := m.Cluster.Client.Get(ctx, key, pkg); err != nil || !needsWork(pkg) {
		return client.IgnoreNotFound(err)
	}
	if !needsBuild(pkg) {
		return m.update(ctx, pkg, settle)
	}
	env := m.Cluster.Environments.Get(key.Namespace, pkg.Spec.Environment.Name)
	if env == nil && pkg.Validate() == nil {
		return m.update(ctx, pkg, func(p *fissionv1.Package) {
			p.Status.BuildStatus = fissionv1.BuildPending
			p.Status.BuildLog = fmt.Sprintf("Waiting for the Environment %q; create it.", p.Spec.Environment.Name)
		})
	}

	ctx, end := tb.begin(ctx, pkg.Name, pkg.UID, pkg.SourceDigest())
	defer end()
	if err := tb.tenant.Guards.Wait(ctx); err != nil {
		return err
	}
	for _, slot := range []chan struct{}{tb.turn, m.slots} {
		select {
		case slot <- struct{}{}:
			defer func() { <-slot }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return m.run(ctx, job{tenant: tb.tenant, pkg: pkg, env: env, log: output.NewTail(maxLog)})
}

// settle writes the state of a package that needs no build.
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
func (m *Manager) run(ctx context.Context, j job) error {
	digest := j.pkg.SourceDigest()
	err := m.update(ctx, j.pkg, func(p *fissionv1.Package) {
		p.Status = fissionv1.PackageStatus{BuildStatus: fissionv1.BuildRunning, SourceDigest: digest}
	})
	if err != nil {
		return err
	}
	deployment, failure := m.build(ctx, j)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	status := fissionv1.PackageStatus{BuildStatus: fissionv1.BuildSucceeded, BuildLog: j.log.String(), SourceDigest: digest}
	if failure != nil {
		status.BuildStatus, status.BuildLog = fissionv1.BuildFailed, strings.TrimSpace(status.BuildLog+"\n"+failure.Error())
	}
	err = m.update(ctx, j.pkg, func(p *fissionv1.Package) {
		if p.Status = status; failure == nil {
			p.Spec.Deployment = deployment
		}
	})
	if err != nil {
		return err
	}
	m.builds.WithLabelValues(status.BuildStatus).Inc()
	if failure != nil {
		m.Cluster.Warn(j.pkg, "BuildFailed", status.BuildLog)
		return nil
	}
	m.Cluster.Note(j.pkg, "Built", "The source was built.")
	return m.touchFunctions(ctx, j.pkg)
}

// update applies change to the stored package, as long as its source is still that of pkg.
func (m *Manager) update(ctx context.Context, pkg *fissionv1.Package, change func(*fissionv1.Package)) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		stored := &fissionv1.Package{}
		if err := m.Cluster.Client.Get(ctx, client.ObjectKeyFromObject(pkg), stored); err != nil {
			return err
		}
		if stored.UID != pkg.UID || stored.SourceDigest() != pkg.SourceDigest() {
			return errSuperseded
		}
		before := stored.DeepCopy()
		if change(stored); stored.Status == before.Status {
			return nil
		}
		stored.Status.LastUpdateTimestamp = metav1.Now()
		err := m.Cluster.Client.Patch(ctx, stored, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
		pkg.ResourceVersion = stored.ResourceVersion
		return err
	})
}

// touchFunctions copies the package's version into its functions, as Fission
// does. Otherwise the next `fission spec apply` would, and report a change.
func (m *Manager) touchFunctions(ctx context.Context, pkg *fissionv1.Package) error {
	var errs []error
	for _, fn := range m.Cluster.Functions.In(pkg.Namespace) {
		if ref := fn.Spec.Package.PackageRef; ref.Name == pkg.Name && ref.ResourceVersion != "" {
			touched := fn.DeepCopy()
			touched.Spec.Package.PackageRef.ResourceVersion = pkg.ResourceVersion
			errs = append(errs, client.IgnoreNotFound(m.Cluster.Client.Patch(ctx, touched, client.MergeFrom(fn))))
		}
	}
	return errors.Join(errs...)
}
