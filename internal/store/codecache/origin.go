package codecache

import (
	"context"
	"errors"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/store/unzip"
)

// ErrOutdated means that the Package or the version has changed or gone since the caller's cache showed it. The
// caller's watch is about to deliver that change.
var ErrOutdated = errors.New("the package has changed")

// UnavailableError is a failure of the API server or of Tenon's storage. It says nothing of the archive.
type UnavailableError struct{ error }

func (e UnavailableError) Unwrap() error { return e.error }

// VersionRef returns the name of the deployment archive that a version holds. Versions with the same code get the same.
func VersionRef(v *fissionv1.FunctionVersion, layout unzip.Layout) Ref {
	code := v.Spec.Code
	ref := Ref{Digest: strings.ToLower(code.Deployment.SHA256), Built: code.Built(), Layout: layout}
	if ref.Digest == "" {
		ref.Nonce = string(v.UID)
	}
	return ref
}

// origin asks the API server where an entry's archive is, and whether Tenon built it.
type origin func(ctx context.Context, e *Entry) (archive fissionv1.Archive, built bool, err error)

// fromPackage is the origin of an entry whose Ref names a Package.
func fromPackage(ctx context.Context, e *Entry) (archive fissionv1.Archive, built bool, err error) {
	ref := e.key.ref
	var pkg fissionv1.Package
	err = e.lookUp(ctx, ref.Package, &pkg)
	if err == nil && (pkg.UID != ref.UID || pkg.Spec.Deployment.Digest() != ref.Digest) {
		err = ErrOutdated
	}
	return pkg.Spec.Deployment, pkg.BuiltFrom() != "", err
}

// fromVersion returns the origin of a version's code. A version never changes, so it only has to exist still.
func fromVersion(v *fissionv1.FunctionVersion) origin {
	return func(ctx context.Context, e *Entry) (archive fissionv1.Archive, built bool, err error) {
		var stored fissionv1.FunctionVersion
		err = e.lookUp(ctx, v.Name, &stored)
		if err == nil && stored.UID != v.UID {
			err = ErrOutdated
		}
		return v.Spec.Code.Deployment.Archive(), v.Spec.Code.Built(), err
	}
}

// lookUp reads an object of the entry's tenant from the API server.
func (e *Entry) lookUp(ctx context.Context, name string, obj client.Object) error {
	release, err := e.cache.lookups.Take(ctx, string(e.owner.UID))
	if err != nil {
		return err
	}
	defer release()
	switch err := e.cache.reader.Get(ctx, client.ObjectKey{Namespace: e.owner.Name, Name: name}, obj); {
	case apierrors.IsNotFound(err):
		return ErrOutdated
	case err != nil:
		return UnavailableError{err}
	}
	return nil
}
