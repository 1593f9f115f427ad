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
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/store/unzip"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	// MaxCode is the most bytes of code that is one text.
	MaxCode = unzip.MaxText
	// filenameAnnotation is on each Package that the console makes, and blank unless that is of an archive.
	filenameAnnotation = "tenon.dev/archive-filename"
	maxFilename        = 255
)

// Code is one text, or else a zip.
type Code struct {
	Text     string
	Archive  *io.SectionReader
	Filename string
}

// ArchiveLimits returns those of a tenant's plan.
func (s *Service) ArchiveLimits(t tenant.Tenant) unzip.Limits {
	return unzip.LimitsOf(s.Plans.Of(t).Archives)
}

// Inspect refuses a zip that the tenant could not deploy, and returns its files.
func (s *Service) Inspect(t tenant.Tenant, zip *io.SectionReader) ([]string, error) {
	head := make([]byte, 2)
	if _, _ = zip.ReadAt(head, 0); string(head) != "PK" {
		return nil, apierror.Invalid("the archive is not a zip; zip the function's folder, and send that")
	}
	files, err := unzip.Inspect(zip, s.ArchiveLimits(t))
	switch {
	case errors.Is(err, unzip.ErrLimit):
		return nil, apierror.New(http.StatusRequestEntityTooLarge, "%v; leave out what the function does not need", err)
	case err != nil:
		return nil, apierror.Invalid("%v", err)
	}
	return files, nil
}

// stored is code that a Package can name.
type stored struct {
	archive  fissionv1.Archive
	filename string
	build    bool
	evicts   eviction
}

// store checks the code, and puts it into storage unless it fits into a Package.
func (s *Service) store(ctx context.Context, t tenant.Tenant, f *Function, code Code) (result stored, err error) {
	language := f.Language()
	result.build = language == runtimes.Go
	switch {
	case code.Archive != nil:
		files, err := s.Inspect(t, code.Archive)
		if err != nil {
			return result, err
		}
		hasBuilder := f.Environment != nil && f.Environment.Spec.Builder.Image != ""
		result.build = result.build || language.NamesDependencies(files) || language == "" && hasBuilder
		result.filename = cleanFilename(code.Filename)
		err = s.putCode(ctx, t, f, &result, code.Archive)
		return result, err
	case strings.TrimSpace(strings.TrimPrefix(code.Text, "\uFEFF")) == "":
		return result, apierror.Invalid("code is blank; send the function's source")
	case len(code.Text) > MaxCode:
		return result, apierror.New(http.StatusRequestEntityTooLarge, "code has %d bytes, and the limit is 1 MiB; send it as an archive", len(code.Text))
	case len(code.Text) > fissionv1.MaxLiteralSize:
		err = s.putCode(ctx, t, f, &result, textReader(code.Text))
	default:
		err = s.inlineCode(ctx, t, f, &result, code.Text)
	}
	return result, err
}

func cleanFilename(name string) string {
	name = path.Base(strings.ReplaceAll(name, `\`, "/"))
	name = strings.Join(strings.FieldsFunc(strings.ToValidUTF8(name[:min(len(name), maxFilename)], ""), unicode.IsControl), "")
	if strings.Trim(name, "./") == "" {
		return "archive.zip"
	}
	return name
}

func archiveAt(blob tenonv1.Blob) fissionv1.Archive {
	return fissionv1.Archive{Type: "url", URL: blob.URL, Checksum: fissionv1.Checksum{Type: "sha256", Sum: blob.SHA256}}
}

// blobsOf returns those of the archives that lie at a URL.
func blobsOf(archives ...fissionv1.Archive) (blobs []tenonv1.Blob) {
	for _, a := range archives {
		if len(a.Literal) == 0 && a.URL != "" {
			blobs = append(blobs, tenonv1.Blob{URL: a.URL, SHA256: a.Checksum.Sum})
		}
	}
	return blobs
}

// newPackage returns the Package of the code. If that is built, serving runs meanwhile should the build fail.
func (c stored) newPackage(t tenant.Tenant, fn *fissionv1.Function, name string, serving fissionv1.Archive) *fissionv1.Package {
	pkg := &fissionv1.Package{ObjectMeta: madeFor(t, fn.Name, name)}
	pkg.Annotations = map[string]string{filenameAnnotation: c.filename}
	pkg.Spec.Environment = fissionv1.Reference{Namespace: t.Name, Name: fn.Spec.Environment.Name}
	if pkg.Spec.Deployment, pkg.Status.BuildStatus = c.archive, fissionv1.BuildSucceeded; c.build {
		pkg.Spec.Source, pkg.Spec.Deployment, pkg.Status.BuildStatus = c.archive, serving, fissionv1.BuildPending
	}
	return pkg
}

// sent returns the archive that a Package's author wrote.
func sent(pkg *fissionv1.Package) fissionv1.Archive {
	if pkg.Spec.Source.Digest() != "" {
		return pkg.Spec.Source
	}
	return pkg.Spec.Deployment
}

// FilenameOf returns the name of a Package's zip, or "" if its code is one text.
func FilenameOf(pkg *fissionv1.Package) string {
	if name, ours := pkg.Annotations[filenameAnnotation]; ours && (name != "" || !isZip(sent(pkg).Literal)) {
		return name
	}
	if a := sent(pkg); isZip(a.Literal) || len(a.Literal) == 0 && a.URL != "" {
		return pkg.Name + ".zip"
	}
	return ""
}

func isZip(data []byte) bool { return bytes.HasPrefix(data, []byte("PK\x03\x04")) }

// text returns code that is one text, or "" for one that is not Tenon's to read.
func (s *Service) text(ctx context.Context, a fissionv1.Archive) (string, error) {
	id, ours := blobs.ID(a.URL)
	if len(a.Literal) > 0 || !ours {
		return string(a.Literal), nil
	}
	content, err := s.Archives.Open(ctx, id)
	if errors.Is(err, blobs.ErrNotFound) {
		return "", nil
	}
	if err != nil {
		return "", apierror.Unavailable("storage", err)
	}
	defer content.Close()
	var text strings.Builder
	sum, err := blobs.Copy(&text, io.LimitReader(content, MaxCode))
	if err != nil {
		return "", apierror.Unavailable("storage", err)
	}
	if !strings.EqualFold(sum, a.Checksum.Sum) { // an id alone proves nothing
		return "", nil
	}
	return text.String(), nil
}
