package deploy

import (
	"context"
	"crypto/sha256"
	"encoding/base32"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/console/versioning"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

// The "mirror" is the Package that a published Function names. It holds the code of the production version, for the
// clients that read Packages, and for the moment at which someone edits the Function. No call needs it.

// packageName returns the name of a function's Package for the code with this digest.
func packageName(function, digest string) string {
	const suffix = len("-pkg-") + 6
	stem := strings.TrimRight(function[:min(len(function), maxObjectName-suffix)], "-")
	sum := sha256.Sum256([]byte(function + " " + digest)) // long names may have the same stem
	return stem + "-pkg-" + strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:6])
}

func packageOf(v *fissionv1.FunctionVersion) string { return v.Spec.Snapshot.Package.PackageRef.Name }

// newPackage returns a Package of fn that holds the code. It waits for a build if the code has no deployment.
func newPackage(t tenant.Tenant, fn *fissionv1.Function, name string, code *fissionv1.VersionCode) *fissionv1.Package {
	pkg := &fissionv1.Package{ObjectMeta: labelledMeta(t, fn.Name, name)}
	pkg.Annotations = map[string]string{
		versioning.FilenameAnnotation: code.Filename, versioning.DigestAnnotation: code.Digest,
	}
	pkg.Spec = fissionv1.PackageSpec{
		Environment: fissionv1.Reference{Namespace: t.Name, Name: fn.Spec.Environment.Name},
		Source:      code.Source.Archive(),
		Deployment:  code.Deployment.Archive(),
	}
	pkg.Status.BuildStatus = fissionv1.BuildSucceeded
	if url, _, built := strings.Cut(pkg.Spec.Deployment.URL, "#"); built {
		pkg.Spec.Deployment.URL = pkg.BuiltURL(url)
	}
	if code.Deployment == nil {
		pkg.Status.BuildStatus = fissionv1.BuildPending
	}
	versioning.MarkWritten(pkg)
	return pkg
}

// mirrorOf returns the mirror of a version, or nil for one that holds no code.
func mirrorOf(t tenant.Tenant, v *fissionv1.FunctionVersion) *fissionv1.Package {
	if !HasMirror(v) {
		return nil
	}
	fn := &fissionv1.Function{ObjectMeta: objectMeta(t, v.Spec.FunctionName), Spec: v.Spec.Snapshot}
	pkg := newPackage(t, fn, packageOf(v), v.Spec.Code)
	if v.Spec.Code.Deployment == nil {
		pkg.Status = fissionv1.PackageStatus{
			BuildStatus: fissionv1.BuildFailed, BuildLog: FailureOf(v), SourceDigest: pkg.SourceDigest(),
		}
	}
	return pkg
}

// HasMirror reports whether a version has a mirror while it is published. v may be nil.
func HasMirror(v *fissionv1.FunctionVersion) bool { return v != nil && len(v.Spec.Code.Blobs()) > 0 }

// sameArchives reports whether two Packages have the same content, inline or not.
func sameArchives(a, b *fissionv1.Package) bool {
	sum := func(a fissionv1.Archive) string {
		if a.LiteralSize() > 0 || a.Checksum.Sum == "" {
			return a.Digest()
		}
		return strings.ToLower(a.Checksum.Sum)
	}
	return sum(a.Spec.Source) == sum(b.Spec.Source) && sum(a.Spec.Deployment) == sum(b.Spec.Deployment)
}

// madeFor reports whether this console, or the earlier one, has made a Package for the function.
func madeFor(pkg *fissionv1.Package, function string) bool {
	return pkg.Labels[FunctionLabel] != "" || strings.HasPrefix(pkg.Name, function+"-pkg")
}

// tryMirror returns the mirror of a version that is about to be published, and writes it if need be. It returns nil if
// that fails, as it does at the quota.
func (o *Objects) tryMirror(
	ctx context.Context, t tenant.Tenant, f *Function, v *fissionv1.FunctionVersion,
) *fissionv1.Package {
	mirror := mirrorOf(t, v)
	existing := f.Package
	if packageOf(v) != f.Spec.Package.PackageRef.Name {
		existing = nil
	}
	if mirror == nil {
		return existing
	}
	if existing == nil {
		err := o.Client.Create(ctx, mirror)
		if err == nil {
			return mirror
		}
		if !apierrors.IsAlreadyExists(err) {
			return nil
		}
		existing, _ = find[fissionv1.Package](ctx, o.Client, t, mirror.Name)
	}
	if existing != nil && !sameArchives(existing, mirror) {
		o.bestEffort(ctx, t, "update a package", func(ctx context.Context) error {
			return o.refill(ctx, t, f.Name, existing, mirror)
		})
	}
	return existing
}

// refill gives a Package the content of a mirror. A Package that the tenant has made, or that another function runs,
// keeps its content, and is only marked so that this does not count as an edit.
func (o *Objects) refill(ctx context.Context, t tenant.Tenant, function string, pkg, mirror *fissionv1.Package) error {
	shared, err := o.inUse(ctx, t, pkg.Name, function, live.Version{})
	if err != nil {
		return err
	}
	filled := pkg.DeepCopy()
	delete(filled.Annotations, versioning.DigestAnnotation)
	if madeFor(pkg, function) && !shared {
		filled.Spec, filled.Status = mirror.Spec, mirror.Status
		for name, value := range mirror.Annotations {
			metav1.SetMetaDataAnnotation(&filled.ObjectMeta, name, value)
		}
	}
	versioning.MarkWritten(filled)
	if err := o.Client.Patch(ctx, filled, mergeIfUnchanged(pkg)); err != nil {
		return err
	}
	*pkg = *filled
	return nil
}

// removeOldMirror deletes the Package that a publication has replaced, unless something still runs it.
func (o *Objects) removeOldMirror(ctx context.Context, t tenant.Tenant, p publication) {
	old := p.before.Package
	if old == nil || old.Name == packageOf(p.version) || !madeFor(old, p.before.Name) {
		return
	}
	o.bestEffort(ctx, t, "delete a replaced package", func(ctx context.Context) error {
		_, err := o.RemovePackageIfUnused(ctx, t, p.after, old)
		return err
	})
}

// removeUnlessUsed deletes a Package, which may be nil, that a change has written and then not needed. It reads the
// function again, since a write that seemed to fail may have been made.
func (o *Objects) removeUnlessUsed(ctx context.Context, t tenant.Tenant, function string, pkg *fissionv1.Package) {
	if pkg == nil || pkg.Labels[FunctionLabel] != function {
		return
	}
	o.bestEffort(ctx, t, "delete an unused package", func(ctx context.Context) error {
		f, err := o.findVersioned(ctx, t, function)
		if err == nil {
			_, err = o.RemovePackageIfUnused(ctx, t, f, pkg)
		}
		return err
	})
}

// RemovePackageIfUnused deletes a Package and frees its archives, unless a function, or a version of f, runs the
// Package. f is nil if the function is gone. It reports whether the Package is gone.
func (o *Objects) RemovePackageIfUnused(
	ctx context.Context, t tenant.Tenant, f *Function, pkg *fissionv1.Package,
) (bool, error) {
	var written live.Version
	archives := blobsOf(pkg)
	if f != nil {
		if NeedsPackage(f.Function, f.Versions, pkg.Name) {
			return false, nil
		}
		written = live.Written(f.Function)
		archives = slices.DeleteFunc(archives, f.keeps)
	}
	used, err := o.inUse(ctx, t, pkg.Name, "", written)
	if err != nil || used {
		return false, err
	}
	if _, err := o.deleteExact(ctx, pkg); err != nil {
		return false, err
	}
	o.releaseArchives(ctx, t, archives)
	return true, nil
}

// NeedsPackage reports whether a Function names a Package, or one of its versions has no code but that Package's.
func NeedsPackage(fn *fissionv1.Function, versions []*fissionv1.FunctionVersion, name string) bool {
	return fn.Spec.Package.PackageRef.Name == name || versionsRun(fn, versions, name)
}

func versionsRun(fn *fissionv1.Function, versions []*fissionv1.FunctionVersion, name string) bool {
	return slices.ContainsFunc(versions, func(v *fissionv1.FunctionVersion) bool {
		return v.Of(fn) && v.Spec.Code == nil && packageOf(v) == name
	})
}

// RestoreMirror makes a published function's mirror if that is missing, and the quota has room for it.
func (o *Objects) RestoreMirror(ctx context.Context, t tenant.Tenant, name string) error {
	f, err := o.Get(ctx, t, name)
	if err != nil || f.Package != nil || beingRemoved(f) {
		return ignoreNotFound(err)
	}
	mirror, err := o.restoreMirror(ctx, t, f)
	o.removeUnlessUsed(ctx, t, name, mirror) // the function may have been changed or deleted meanwhile
	return err
}

// restoreMirror returns nil if f needs no mirror, or has no room for one.
func (o *Objects) restoreMirror(ctx context.Context, t tenant.Tenant, f *Function) (*fissionv1.Package, error) {
	mirror := mirrorOf(t, f.Objects().LastPublished())
	if mirror == nil || mirror.Name != f.Spec.Package.PackageRef.Name {
		return nil, nil
	}
	err := quota.Create(ctx, o.Client, mirror)
	if err == nil {
		return mirror, nil
	}
	if _, exceeded := quota.AsExceeded(err); exceeded || apierrors.IsAlreadyExists(err) {
		return nil, nil
	}
	return nil, err
}
