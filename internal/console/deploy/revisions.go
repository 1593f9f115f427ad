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

// maxRevisions is how many revisions a function keeps, the current one among them.
const maxRevisions = 10

// History returns the revisions, the oldest first. The last is the current one, even if another client has given the
// function its Package. Only the earlier revisions name archives: the code of the current one is in the Package.
func (f *Function) History() []tenonv1.Revision {
	current := tenonv1.Revision{Number: 1, CreatedAt: metav1.Now(), Package: f.Spec.Package.PackageRef.Name}
	if f.Package != nil && !f.Package.CreationTimestamp.IsZero() {
		current.CreatedAt = f.Package.CreationTimestamp
	}
	var kept []tenonv1.Revision
	if f.Settings != nil {
		for _, r := range f.Settings.Spec.Revisions {
			// A revision with neither the current Package nor an archive is of an update that failed, and is skipped.
			if r.Package == current.Package {
				current.Number = r.Number
				current.CreatedAt = r.CreatedAt
				current.RollbackOf = r.RollbackOf
			} else if len(r.Blobs()) > 0 {
				kept = append(kept, r)
				current.Number = max(current.Number, r.Number+1)
			}
		}
	}
	current.Entrypoint = f.Spec.Package.FunctionName
	if f.Package != nil {
		current.Filename = FilenameOf(f.Package)
		current.BuildFailed = f.Package.BuildState() == fissionv1.BuildFailed
	}
	return append(kept, current)
}

// CurrentRevision returns the last revision of [Function.History].
func (f *Function) CurrentRevision() tenonv1.Revision {
	history := f.History()
	return history[len(history)-1]
}

// historyToKeep returns the history of a function whose code is about to be replaced. The current revision gets a
// record of its access, and archives in storage that outlast its Package.
func (w *Writer) historyToKeep(ctx context.Context, f *Function) ([]tenonv1.Revision, error) {
	history := f.History()
	current := &history[len(history)-1]
	pkg := f.Package
	current.Access = accessOf(f)
	if pkg == nil {
		return history, nil
	}
	var err error
	if current.Source, err = w.blobOf(ctx, f.Namespace, pkg.Spec.Source); err != nil {
		return nil, err
	}
	if state := pkg.BuildState(); state == fissionv1.BuildSucceeded || state == fissionv1.BuildNone {
		current.Deployment, err = w.blobOf(ctx, f.Namespace, pkg.Spec.Deployment)
	}
	return history, err
}

// blobOf returns an archive as a blob in storage, where it first puts one that is inline. It returns nil for an empty
// archive.
func (w *Writer) blobOf(ctx context.Context, namespace string, a fissionv1.Archive) (_ *fissionv1.Blob, err error) {
	if len(a.Literal) > 0 {
		if a, err = w.putText(ctx, namespace, string(a.Literal)); err != nil {
			return nil, err
		}
	}
	if blobs := blobsOf(a); len(blobs) > 0 {
		return &blobs[0], nil
	}
	return nil, nil
}

// deleteReplaced deletes the Package that an update has replaced, and frees the archives of the revisions that are no
// longer kept.
func (w *Writer) deleteReplaced(ctx context.Context, t tenant.Tenant, before, after *Function) error {
	var freed []fissionv1.Blob
	for _, r := range before.History() {
		freed = append(freed, r.Blobs()...)
	}
	pkg := before.Package
	ours := pkg != nil && (pkg.Labels[FunctionLabel] != "" || strings.HasPrefix(pkg.Name, after.Name+"-pkg"))
	if ours && !after.overwrites {
		used, err := w.inUse(ctx, t, pkg.Name, "", live.Written(after.Function))
		if err == nil && !used {
			_, err = w.deleteExact(ctx, pkg)
			freed = append(freed, blobsOf(pkg.Spec.Source, pkg.Spec.Deployment)...)
		}
		if err != nil {
			return err
		}
	}
	for _, r := range after.Settings.Spec.Revisions {
		freed = slices.DeleteFunc(freed, func(blob fissionv1.Blob) bool { return slices.Contains(r.Blobs(), blob) })
	}
	w.releaseArchives(ctx, t, freed)
	return nil
}

// removeIfUnused deletes the new Package of an update that failed. It reads the Function first, since a write that
// seemed to fail may have been made.
func (w *Writer) removeIfUnused(ctx context.Context, t tenant.Tenant, f *Function) error {
	fn, err := find[fissionv1.Function](ctx, w.Client, t, f.Name)
	if err == nil && (fn == nil || fn.Spec.Package.PackageRef.Name != f.Package.Name) {
		_, err = w.deleteExact(ctx, f.Package)
	}
	return err
}

// Revision returns one of a function's revisions, with its code if the code is one text.
func (w *Writer) Revision(ctx context.Context, f *Function, number int) (tenonv1.Revision, string, error) {
	r, err := revisionOf(f, number)
	var code string
	switch blobs := r.Blobs(); {
	case err != nil, r.Filename != "":
	case len(blobs) == 0:
		code, err = w.Code(ctx, f)
	default:
		code, err = w.readText(ctx, archiveAt(blobs[0]))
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

// Rollback makes an earlier revision's code and entry point the next revision. With number 0 it takes the last earlier
// revision that did not fail to build. What was built is not built again. The function loses whatever access that
// revision did not have.
func (w *Writer) Rollback(ctx context.Context, t tenant.Tenant, name string, number int) (*Function, error) {
	return w.update(ctx, t, name, Changes{}, func(f *Function, name string) (*fissionv1.Package, int, error) {
		r, err := rollbackTarget(f, number)
		if err != nil {
			return nil, 0, err
		}
		f.Spec.Package.FunctionName = r.Entrypoint
		restrictAccess(f, r.Access)
		code := storedCode{archive: archiveAt(r.Blobs()[0]), filename: r.Filename, build: r.Source != nil}
		pkg := code.newPackage(t, f, name)
		if r.Source != nil && r.Deployment != nil {
			pkg.Spec.Deployment = archiveAt(*r.Deployment)
			pkg.Status.BuildStatus = fissionv1.BuildSucceeded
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
