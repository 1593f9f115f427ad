package build

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/work"
)

// pinUpdater writes a built package's resource version into the functions that pin a version of it, as
// Fission does. Otherwise the next `fission spec apply` would do so, and report a change.
//
// A build can end before the client that asked for it has written those functions. A write of Tenon's
// before the client's would make the client's write fail, or be undone by it. So a function is updated only
// once it pins the version that was built, or after [fissionv1.PinPatience].
type pinUpdater struct {
	cluster *kube.Cluster
	queue   *work.Queue[types.NamespacedName]

	mu sync.Mutex // guards recent
	// recent holds the builds whose functions may still need updating, by package.
	recent map[types.NamespacedName]*finishedBuild
}

type finishedBuild struct {
	// from is the package's resource version when the build began, and to is the version that the build wrote.
	from, to   string
	uid        types.UID
	generation int64
	// contested is set if from may be an update by Fission's CLI, which clears the status. The CLI may
	// then be about to write the functions, so they are left alone until due.
	contested bool
	due       time.Time
}

func newPinUpdater(cluster *kube.Cluster, log *slog.Logger) *pinUpdater {
	p := &pinUpdater{cluster: cluster, recent: map[types.NamespacedName]*finishedBuild{}}
	p.queue = work.NewQueue(work.Options{Log: log}, p.reconcile)
	cluster.Functions.OnChange(func(namespace, name string) {
		if fn := cluster.Functions.Get(namespace, name); fn != nil {
			key := types.NamespacedName{Namespace: namespace, Name: fn.Spec.Package.PackageRef.Name}
			if p.of(key) != nil {
				p.queue.Add(key)
			}
		}
	})
	return p
}

// built schedules the update of pins after a build. It takes the package as it was before and after.
func (p *pinUpdater) built(before, after *fissionv1.Package) {
	key := client.ObjectKeyFromObject(after)
	p.mu.Lock()
	p.recent[key] = &finishedBuild{
		from: before.ResourceVersion, to: after.ResourceVersion, uid: after.UID, generation: after.Generation,
		contested: before.Generation > 1 && before.Status.BuildLog == "" &&
			before.Status.BuildStatus != fissionv1.BuildRunning,
		due: time.Now().Add(fissionv1.PinPatience),
	}
	p.mu.Unlock()
	p.queue.Add(key)
}

func (p *pinUpdater) of(key types.NamespacedName) *finishedBuild {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.recent[key]
}

func (p *pinUpdater) forget(key types.NamespacedName, b *finishedBuild) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.recent[key] == b {
		delete(p.recent, key)
	}
}

func (b *finishedBuild) supersededBy(pkg *fissionv1.Package) bool {
	return pkg.UID != b.uid || pkg.Generation > b.generation
}

// outdated returns the functions whose pin must be updated now. With waitForClient, it leaves out
// those that a client may be about to write.
func (p *pinUpdater) outdated(key types.NamespacedName, b *finishedBuild, waitForClient bool) []*fissionv1.Function {
	return slices.DeleteFunc(p.cluster.Functions.In(key.Namespace), func(fn *fissionv1.Function) bool {
		ref := fn.Spec.Package.PackageRef
		awaited := waitForClient && b.contested && ref.ResourceVersion != b.from
		return ref.Name != key.Name || ref.ResourceVersion == "" || ref.ResourceVersion == b.to || awaited
	})
}

func (p *pinUpdater) reconcile(ctx context.Context, key types.NamespacedName) error {
	b := p.of(key)
	pkg := p.cluster.Packages.Get(key.Namespace, key.Name)
	if b == nil || pkg == nil || b.supersededBy(pkg) {
		p.forget(key, b)
		return nil
	}
	left := time.Until(b.due)
	functions := p.outdated(key, b, left > 0)
	if len(functions) > 0 {
		// The cache of functions can be ahead of the cache of packages, and show a function that pins a
		// later version. So check with the API server that the build is still the latest.
		stored := &fissionv1.Package{}
		err := p.cluster.Client.Get(ctx, key, stored)
		if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
			return err
		}
		if err != nil || b.supersededBy(stored) {
			p.forget(key, b)
			return nil
		}
	}
	var errs []error
	for _, fn := range functions {
		pinned := fn.DeepCopy()
		pinned.Spec.Package.PackageRef.ResourceVersion = b.to
		patch := client.MergeFromWithOptions(fn, client.MergeFromWithOptimisticLock{})
		err := p.cluster.Client.Patch(ctx, pinned, patch)
		switch {
		case apierrors.IsConflict(err):
			left = max(left, kube.SettleTime) // the cache is behind
		case !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err): // the tenant may have left
			errs = append(errs, err)
		}
	}
	err := errors.Join(errs...)
	if left > 0 {
		p.queue.AddAfter(key, left)
	} else if err == nil {
		p.forget(key, b)
	}
	return err
}
