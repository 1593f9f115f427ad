package deploy

import (
	"context"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// MaxRevisions is how many a function keeps, the current one among them.
const MaxRevisions = 10

// History returns the revisions, the oldest first. The current one is the last,
// also where another client has given the function its Package.
func (f *Function) History() []tenonv1.Revision {
	current := tenonv1.Revision{Number: 1, CreatedAt: metav1.Now(), Package: f.Spec.Package.PackageRef.Name}
	if f.Package != nil && !f.Package.CreationTimestamp.IsZero() {
		current.CreatedAt = f.Package.CreationTimestamp
	}
	var kept []tenonv1.Revision
	if f.Settings != nil {
		for _, r := range f.Settings.Spec.Revisions {
			// One with neither a Package nor an archive is of an update that failed.
			if r.Package == current.Package {
				current.Number, current.CreatedAt, current.RollbackOf = r.Number, r.CreatedAt, r.RollbackOf
			} else if len(r.Blobs()) > 0 {
				kept, current.Number = append(kept, r), max(current.Number, r.Number+1)
			}
		}
	}
	if current.Entrypoint = f.Spec.Package.FunctionName; f.Package != nil {
		current.Filename, current.BuildFailed = FilenameOf(f.Package), f.Package.BuildState() == fissionv1.BuildFailed
	}
	return append(kept, current)
}

// keep returns the history, with the current revision's code where it outlasts the Package.
func (s *Service) keep(ctx context.Context, f *Function) ([]tenonv1.Revision, error) {
	history := f.History()
	current, pkg := &history[len(history)-1], f.Package
	current.Access = accessOf(f)
	if pkg == nil {
		return history, nil
	}
	var err error
	if current.Source, err = s.blobOf(ctx, f.Namespace, pkg.Spec.Source); err != nil {
		return nil, err
	}
	if state := pkg.BuildState(); state == fissionv1.BuildSucceeded || state == fissionv1.BuildNone {
		current.Deployment, err = s.blobOf(ctx, f.Namespace, pkg.Spec.Deployment)
	}
	return history, err
}

// blobOf returns nil for an empty archive.
func (s *Service) blobOf(ctx context.Context, namespace string, a fissionv1.Archive) (_ *tenonv1.Blob, err error) {
	if len(a.Literal) > 0 {
		if a, err = s.putText(ctx, namespace, string(a.Literal)); err != nil {
			return nil, err
		}
	}
	if blobs := blobsOf(a); len(blobs) > 0 {
		return &blobs[0], nil
	}
	return nil, nil
}

// retire deletes the Package that an update has replaced, and frees
// the archives of the revisions that are no longer kept.
func (s *Service) retire(ctx context.Context, t tenant.Tenant, before, after *Function) error {
	var freed []tenonv1.Blob
	for _, r := range before.History() {
		freed = append(freed, r.Blobs()...)
	}
	pkg := before.Package
	if pkg != nil && !after.overwrites && (pkg.Labels[functionLabel] != "" || strings.HasPrefix(pkg.Name, after.Name+"-pkg")) {
		used, err := s.inUse(ctx, t, pkg.Name, "", live.Written(after.Function))
		if err == nil && !used {
			_, err = s.remove(ctx, pkg)
			freed = append(freed, blobsOf(pkg.Spec.Source, pkg.Spec.Deployment)...)
		}
		if err != nil {
			return err
		}
	}
	for _, r := range after.Settings.Spec.Revisions {
		freed = slices.DeleteFunc(freed, func(blob tenonv1.Blob) bool { return slices.Contains(r.Blobs(), blob) })
	}
	s.release(ctx, t, freed)
	return nil
}

// removeIfUnused deletes the Package of an update that failed. It looks first, since
// a write that seemed to fail may have been made.
func (s *Service) removeIfUnused(ctx context.Context, t tenant.Tenant, f *Function) error {
	fn, err := find[fissionv1.Function](ctx, s.Client, t, f.Name)
	if err == nil && (fn == nil || fn.Spec.Package.PackageRef.Name != f.Package.Name) {
		_, err = s.remove(ctx, f.Package)
	}
	return err
}

// Revision returns one of a function's, with its code if that is one text.
func (s *Service) Revision(ctx context.Context, f *Function, number int) (tenonv1.Revision, string, error) {
	r, err := revisionOf(f, number)
	var code string
	switch blobs := r.Blobs(); {
	case err != nil, r.Filename != "":
	case len(blobs) == 0:
		code, err = s.Code(ctx, f)
	default:
		code, err = s.text(ctx, archiveAt(blobs[0]))
	}
	return r, code, err
}

func revisionOf(f *Function, number int) (tenonv1.Revision, error) {
	history := f.History()
	if at := slices.IndexFunc(history, func(r tenonv1.Revision) bool { return r.Number == number }); at >= 0 {
		return history[at], nil
	}
	return tenonv1.Revision{}, apierror.NotFound("revision", strconv.Itoa(number))
}

// Rollback makes an earlier revision's code and entry point the next revision. With 0 it
// takes the one before the current that did not fail to build. What was built is not built again.
// The function loses whatever access that revision did not have.
func (s *Service) Rollback(ctx context.Context, t tenant.Tenant, name string, number int) (*Function, error) {
	return s.update(ctx, t, name, Changes{}, func(f *Function, name string) (*fissionv1.Package, int, error) {
		r, err := rollbackTarget(f, number)
		if err != nil {
			return nil, 0, err
		}
		f.Spec.Package.FunctionName = r.Entrypoint
		restrict(f, r.Access)
		var serving fissionv1.Archive
		if f.Package != nil {
			serving = f.Package.Spec.Deployment
		}
		pkg := stored{archive: archiveAt(r.Blobs()[0]), filename: r.Filename, build: r.Source != nil}.newPackage(t, f.Function, name, serving)
		if r.Source != nil && r.Deployment != nil {
			pkg.Spec.Deployment, pkg.Status.BuildStatus = archiveAt(*r.Deployment), fissionv1.BuildSucceeded
			if url, _, built := strings.Cut(r.Deployment.URL, "#"); built {
				pkg.Spec.Deployment.URL = pkg.BuiltURL(url)
			}
		}
		return pkg, r.Number, nil
	})
}

func rollbackTarget(f *Function, number int) (tenonv1.Revision, error) {
	for _, r := range slices.Backward(f.History()) {
		if number == 0 && len(r.Blobs()) > 0 && !r.BuildFailed {
			return r, nil
		}
	}
	r, err := revisionOf(f, number)
	switch {
	case number == 0:
		err = apierror.Invalid("the function %q has no earlier revision to go back to", f.Name)
	case err != nil:
	case len(r.Blobs()) == 0:
		err = apierror.Invalid("revision %d is the current one; name an earlier one", number)
	case r.BuildFailed:
		err = apierror.Invalid("revision %d did not build; name another", number)
	}
	return r, err
}
