package versioning

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"io"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/store/unzip"
)

const (
	// ConsoleLabel marks the objects that the console has made for a function. Its value is the function's name.
	ConsoleLabel = "tenon.dev/function"
	// FilenameAnnotation is on each Package that the console makes. It holds the name of the uploaded zip, and is blank
	// for code that is one text.
	FilenameAnnotation = "tenon.dev/archive-filename"
	// DigestAnnotation is beside it, and holds the [unzip.Digest] of the code that the console wrote.
	DigestAnnotation = "tenon.dev/code-digest"
	// writtenAnnotation holds the digest of the code that the console wrote into a Package.
	writtenAnnotation = "tenon.dev/written"
	maxFilename       = 255
)

// MarkWritten notes in a Package, before it is written, that its code is the console's. Any other code in the Package
// of a published function is taken for someone's edit, and the function then runs as it is written.
func MarkWritten(pkg *fissionv1.Package) {
	metav1.SetMetaDataAnnotation(&pkg.ObjectMeta, writtenAnnotation, tenonv1.CodeDigest(pkg))
}

// DigestOf returns the [unzip.Digest] of the code that the console has written into a Package. It is blank if the
// Package has other code.
func DigestOf(pkg *fissionv1.Package) string {
	digest := pkg.Annotations[DigestAnnotation]
	if len(digest) != 2*sha256.Size || pkg.Annotations[writtenAnnotation] != tenonv1.CodeDigest(pkg) {
		return ""
	}
	return digest
}

// edited reports whether the Package of a published version has been given other code to run. pkg may be nil.
func edited(pkg *fissionv1.Package, published *fissionv1.FunctionVersion) bool {
	if pkg == nil || published == nil || published.Spec.Code == nil || building(pkg) {
		return false
	}
	deployment := blobOf(pkg.Spec.Deployment)
	return deployment != nil && !sameBlob(deployment, published.Spec.Code.Deployment) &&
		pkg.Annotations[writtenAnnotation] != tenonv1.CodeDigest(pkg)
}

func building(pkg *fissionv1.Package) bool {
	state := pkg.BuildState()
	return state == fissionv1.BuildPending || state == fissionv1.BuildRunning
}

// SourceOf returns the archive that a Package's author wrote, and not the result of its build.
func SourceOf(pkg *fissionv1.Package) fissionv1.Archive {
	if pkg.Spec.Source.Digest() != "" {
		return pkg.Spec.Source
	}
	return pkg.Spec.Deployment
}

// FilenameOf returns the name of a Package's zip, or "" if its code is one text.
func FilenameOf(pkg *fissionv1.Package) string {
	source := SourceOf(pkg)
	zipped := bytes.HasPrefix(source.Literal, []byte("PK\x03\x04"))
	if name, ours := pkg.Annotations[FilenameAnnotation]; ours && (name != "" || !zipped) {
		return name
	}
	if zipped || len(source.Literal) == 0 && source.URL != "" {
		return pkg.Name + ".zip"
	}
	return ""
}

// blobOf returns nil for an empty archive. For one that is inline, the result has no URL.
func blobOf(a fissionv1.Archive) *fissionv1.Blob {
	switch {
	case a.LiteralSize() > 0:
		return &fissionv1.Blob{SHA256: a.Digest()}
	case a.URL != "":
		return &fissionv1.Blob{URL: a.URL, SHA256: a.Checksum.Sum}
	}
	return nil
}

// sameBlob reports whether two blobs have the same content. Either may be nil.
func sameBlob(a, b *fissionv1.Blob) bool {
	if a == nil || b == nil {
		return a == b
	}
	return strings.EqualFold(a.SHA256, b.SHA256) && (a.SHA256 != "" || a.URL == b.URL)
}

// sameCode reports whether two versions have the same archives. Either may be nil.
func sameCode(a, b *fissionv1.VersionCode) bool {
	if a == nil || b == nil {
		return a == b
	}
	return sameBlob(a.Source, b.Source) && sameBlob(a.Deployment, b.Deployment)
}

// codeOf describes a Package's code. See [blobOf] for the archives that are inline.
func codeOf(pkg *fissionv1.Package) *fissionv1.VersionCode {
	name := FilenameOf(pkg)
	code := &fissionv1.VersionCode{
		Source: blobOf(pkg.Spec.Source), Deployment: blobOf(pkg.Spec.Deployment),
		Filename: strings.ToValidUTF8(name[:min(len(name), maxFilename)], ""),
	}
	// The deployment of a failed build is that of an earlier source, so this source does not identify what runs.
	if pkg.BuildState() == fissionv1.BuildFailed && code.Deployment != nil {
		return code
	}
	code.Digest = cmp.Or(DigestOf(pkg), textDigest(code))
	if literal := SourceOf(pkg).Literal; len(literal) > 0 {
		code.Digest, _ = unzip.Digest(readerOf(literal)) // that of a broken zip stays blank
	}
	return code
}

// textDigest returns the digest of code that is one text. That of a zip is blank, since it would take a download.
func textDigest(code *fissionv1.VersionCode) string {
	if archives := code.Blobs(); len(archives) > 0 && code.Filename == "" {
		return strings.ToLower(archives[0].SHA256)
	}
	return ""
}

func readerOf(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

// storeInline puts the inline archives of a draft's Package into storage, and gives the draft their URLs. An archive
// that one of the versions already has is not stored again. No quota applies to what has counted while it was inline.
func (s *Store) storeInline(ctx context.Context, d *Draft, existing []*fissionv1.FunctionVersion) error {
	if d.from == nil {
		return nil
	}
	spec := &d.from.Spec
	literals := [][]byte{spec.Source.Literal, spec.Deployment.Literal}
	for i, blob := range []*fissionv1.Blob{d.Code.Source, d.Code.Deployment} {
		if len(literals[i]) == 0 {
			continue
		}
		blob.URL = storedAt(blob, existing)
		if blob.URL != "" {
			continue
		}
		id, _, err := s.Archives.PutWithin(ctx, blobs.Quota{Namespace: d.from.Namespace}, readerOf(literals[i]))
		if err != nil {
			return apierror.Unavailable("storage", err)
		}
		blob.URL = blobs.URL(id)
	}
	return nil
}

// storedAt returns the URL at which one of the versions keeps the blob's content in Tenon's storage, or "".
func storedAt(blob *fissionv1.Blob, existing []*fissionv1.FunctionVersion) string {
	for _, v := range existing {
		for _, other := range v.Spec.Code.Blobs() {
			if id, ours := blobs.ID(other.URL); ours && sameBlob(blob, &other) {
				return blobs.URL(id)
			}
		}
	}
	return ""
}
