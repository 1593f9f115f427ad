package deploy

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"path"
	"strings"
	"unicode"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/store/unzip"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	// maxCode is the most bytes that code can have as one text.
	maxCode = unzip.MaxText
	// filenameAnnotation is on each Package that the console makes. It holds the name of the uploaded zip, and is blank
	// for code that is one text.
	filenameAnnotation = "tenon.dev/archive-filename"
	maxFilename        = 255
)

// Code is a function's source: Text, or else the zip in Archive with its Filename.
type Code struct {
	Text     string
	Archive  *io.SectionReader
	Filename string
}

// ArchiveLimits returns the limits that a tenant's plan sets for a zip.
func (w *Writer) ArchiveLimits(t tenant.Tenant) unzip.Limits {
	return unzip.LimitsOf(w.Plans.Of(t).Archives)
}

// Inspect refuses a zip that the tenant could not deploy, and returns its files.
func (w *Writer) Inspect(t tenant.Tenant, zip *io.SectionReader) ([]string, error) {
	head := make([]byte, 2)
	_, _ = zip.ReadAt(head, 0) // a short read fails the check below
	if string(head) != "PK" {
		return nil, apierror.Invalid("the archive is not a zip; zip the function's folder, and send that")
	}
	files, err := unzip.Inspect(zip, w.ArchiveLimits(t))
	switch {
	case errors.Is(err, unzip.ErrLimit):
		return nil, apierror.New(http.StatusRequestEntityTooLarge, "%v; leave out what the function does not need", err)
	case err != nil:
		return nil, apierror.Invalid("%v", err)
	}
	return files, nil
}

// storedCode is code that has been checked and stored, so that a Package can name it.
type storedCode struct {
	archive  fissionv1.Archive
	filename string
	// build is set if the archive is source that has to be built.
	build  bool
	evicts eviction
}

// store checks the code, and puts it into storage unless it fits into a Package.
func (w *Writer) storeCode(
	ctx context.Context, t tenant.Tenant, f *Function, code Code,
) (result storedCode, err error) {
	language := f.Language()
	result.build = language == runtimes.Go
	switch {
	case code.Archive != nil:
		files, err := w.Inspect(t, code.Archive)
		if err != nil {
			return result, err
		}
		hasBuilder := f.Environment != nil && f.Environment.Spec.Builder.Image != ""
		result.build = result.build || language.NamesDependencies(files) || language == "" && hasBuilder
		result.filename = cleanFilename(code.Filename)
		err = w.putCode(ctx, t, f, &result, code.Archive)
		return result, err
	case strings.TrimSpace(strings.TrimPrefix(code.Text, "\uFEFF")) == "":
		return result, apierror.Invalid("code is blank; send the function's source")
	case len(code.Text) > maxCode:
		return result, apierror.New(http.StatusRequestEntityTooLarge,
			"code has %d bytes, and the limit is 1 MiB; send it as an archive", len(code.Text))
	case len(code.Text) > fissionv1.MaxLiteralSize:
		err = w.putCode(ctx, t, f, &result, textReader(code.Text))
	default:
		err = w.inlineCode(ctx, t, f, &result, code.Text)
	}
	return result, err
}

func cleanFilename(name string) string {
	name = path.Base(strings.ReplaceAll(name, `\`, "/"))
	name = strings.ToValidUTF8(name[:min(len(name), maxFilename)], "")
	name = strings.Join(strings.FieldsFunc(name, unicode.IsControl), "")
	if strings.Trim(name, "./") == "" {
		return "archive.zip"
	}
	return name
}

func archiveAt(blob fissionv1.Blob) fissionv1.Archive {
	checksum := fissionv1.Checksum{Type: "sha256", Sum: blob.SHA256}
	return fissionv1.Archive{Type: "url", URL: blob.URL, Checksum: checksum}
}

// blobsOf returns those of the archives that are named by a URL, and leaves out those that are inline or empty.
func blobsOf(archives ...fissionv1.Archive) (blobs []fissionv1.Blob) {
	for _, a := range archives {
		if len(a.Literal) == 0 && a.URL != "" {
			blobs = append(blobs, fissionv1.Blob{URL: a.URL, SHA256: a.Checksum.Sum})
		}
	}
	return blobs
}

// newPackage returns the next Package of f, which holds this code. If the code has to be built, the Package starts with
// the deployment of f's present Package, which so goes on serving should the build fail.
func (c storedCode) newPackage(t tenant.Tenant, f *Function, name string) *fissionv1.Package {
	pkg := &fissionv1.Package{ObjectMeta: labelledMeta(t, f.Name, name)}
	pkg.Annotations = map[string]string{filenameAnnotation: c.filename}
	pkg.Spec.Environment = fissionv1.Reference{Namespace: t.Name, Name: f.Spec.Environment.Name}
	if !c.build {
		pkg.Spec.Deployment = c.archive
		pkg.Status.BuildStatus = fissionv1.BuildSucceeded
		return pkg
	}
	pkg.Spec.Source = c.archive
	pkg.Status.BuildStatus = fissionv1.BuildPending
	if f.Package != nil {
		pkg.Spec.Deployment = f.Package.Spec.Deployment
	}
	return pkg
}

// sourceOf returns the archive that a Package's author wrote, and not the result of its build.
func sourceOf(pkg *fissionv1.Package) fissionv1.Archive {
	if pkg.Spec.Source.Digest() != "" {
		return pkg.Spec.Source
	}
	return pkg.Spec.Deployment
}

// FilenameOf returns the name of a Package's zip, or "" if its code is one text.
func FilenameOf(pkg *fissionv1.Package) string {
	if name, ours := pkg.Annotations[filenameAnnotation]; ours && (name != "" || !isZip(sourceOf(pkg).Literal)) {
		return name
	}
	if a := sourceOf(pkg); isZip(a.Literal) || len(a.Literal) == 0 && a.URL != "" {
		return pkg.Name + ".zip"
	}
	return ""
}

func isZip(data []byte) bool { return bytes.HasPrefix(data, []byte("PK\x03\x04")) }

// readText returns the code in an archive that is one text. It returns "" if the archive is not in Tenon's storage, or
// does not match its checksum.
func (w *Writer) readText(ctx context.Context, a fissionv1.Archive) (string, error) {
	id, ours := blobs.ID(a.URL)
	if len(a.Literal) > 0 || !ours {
		return string(a.Literal), nil
	}
	content, err := w.archives.Open(ctx, id)
	if errors.Is(err, blobs.ErrNotFound) {
		return "", nil
	}
	if err != nil {
		return "", apierror.Unavailable("storage", err)
	}
	defer content.Close()
	var text strings.Builder
	sum, err := blobs.Copy(&text, io.LimitReader(content, maxCode))
	if err != nil {
		return "", apierror.Unavailable("storage", err)
	}
	if !strings.EqualFold(sum, a.Checksum.Sum) { // knowing an id gives no right to the content
		return "", nil
	}
	return text.String(), nil
}
