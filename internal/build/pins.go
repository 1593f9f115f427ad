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

// pins copies a built package's version into the functions that pin one, as Fission
// does. Otherwise the next `fission spec apply` would, and report a change.
//
// A build can end before the client that asked for it has written those functions. A
// write before the client's would make that fail, or be undone by it. So a function
// has its turn once it pins the version that was built, or after [fissionv1.PinPatience].
type pins struct {
	cluster *kube.Cluster
	queue   *work.Queue[types.NamespacedName]

	mu sync.Mutex
	// recent holds the builds whose patience has not ended, by package.
	recent map[types.NamespacedName]*built
}

type built struct {
	// from is the version that the build began with, and to the one that it wrote.
	from, to   string
	uid        types.UID
	generation int64
	// contested is set if from may be the CLI's update, which clears the status.
	contested bool
	due       time.Time
}

func newPins(cluster *kube.Cluster, log *slog.Logger) *pins {
	p := &pins{cluster: cluster, recent: map[types.NamespacedName]*built{}}
	p.queue = work.NewQueue(work.Options{Log: log}, p.reconcile)
	cluster.Functions.OnChange(func(namespace, name string) {
		if fn := cluster.Functions.Get(namespace, name); fn != nil {
			if key := (types.NamespacedName{Namespace: namespace, Name: fn.Spec.Package.PackageRef.Name}); p.of(key) != nil {
				p.queue.Add(key)
			}
		}
	})
	return p
}

// follow takes a package as it was before and after its build.
func (p *pins) follow(before, after *fissionv1.Package) {
	key := client.ObjectKeyFromObject(after)
	p.mu.Lock()
	p.recent[key] = &built{
		from: before.ResourceVersion, to: after.ResourceVersion, uid: after.UID, generation: after.Generation,
		contested: before.Generation > 1 && before.Status.BuildLog == "" && before.Status.BuildStatus != fissionv1.BuildRunning,
		due:       time.Now().Add(fissionv1.PinPatience),
	}
	p.mu.Unlock()
	p.queue.Add(key)
}

func (p *pins) of(key types.NamespacedName) *built {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.recent[key]
}

func (p *pins) forget(key types.NamespacedName, b *built) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.recent[key] == b {
		delete(p.recent, key)
	}
}

func (b *built) supersededBy(pkg *fissionv1.Package) bool {
	return pkg.UID != b.uid || pkg.Generation > b.generation
}

// behind returns the functions whose pin is to be moved now. patient spares those that a client may be about to write.
func (p *pins) behind(key types.NamespacedName, b *built, patient bool) []*fissionv1.Function {
	return slices.DeleteFunc(p.cluster.Functions.In(key.Namespace), func(fn *fissionv1.Function) bool {
		ref := fn.Spec.Package.PackageRef
		awaited := patient && b.contested && ref.ResourceVersion != b.from
		return ref.Name != key.Name || ref.ResourceVersion == "" || ref.ResourceVersion == b.to || awaited
	})
}

func (p *pins) reconcile(ctx context.Context, key types.NamespacedName) error {
	b, pkg := p.of(key), p.cluster.Packages.Get(key.Namespace, key.Name)
	if b == nil || pkg == nil || b.supersededBy(pkg) {
		p.forget(key, b)
		return nil
	}
	left := time.Until(b.due)
	functions := p.behind(key, b, left > 0)
	if len(functions) > 0 {
		// The watch of functions can be ahead of that of packages, and show one that pins a later version.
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
		err := p.cluster.Client.Patch(ctx, pinned, client.MergeFromWithOptions(fn, client.MergeFromWithOptimisticLock{}))
		switch {
		case apierrors.IsConflict(err):
			left = max(left, kube.SettleTime) // the watch is behind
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
