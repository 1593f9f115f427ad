package console

import (
	"errors"
	"io"
	"io/fs"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tenon-faas/tenon/internal/deploy"
	"github.com/tenon-faas/tenon/internal/refusal"
)

const (
	archiveField = "archive"
	// Uploads at once: one tenant's, and all.
	tenantUploads, allUploads = 16, 128
	uploadTime                = 15 * time.Minute
	// maxFields is the size of all the other fields together.
	maxFields, maxParts = 512 << 10, 100
)

// file stands for the archive in a form's description.
type file struct{}

// Schema implements [huma.SchemaProvider].
func (file) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeString, Format: "binary", Description: "A zip"}
}

// form is a multipart body. Its archive is on the disk until the request ends.
type form struct {
	url.Values
	code deploy.Code
}

func (r *request) isForm() bool {
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	return mediaType == formType
}

func (r *request) readForm() (*form, error) {
	noArchive := refusal.Invalid("archive is missing; send a zip in that field of a multipart form, as curl -F archive=@code.zip does")
	parts, err := r.MultipartReader()
	if err != nil {
		return nil, noArchive
	}
	limit := r.server.Functions.ArchiveLimits(r.tenant).Packed
	if r.ContentLength > limit+2*maxFields {
		return nil, archiveTooLarge(limit)
	}
	release, ok := r.server.uploads.take(r.tenant.Name)
	if !ok {
		return nil, refusal.Later(retryPause, "too many uploads are under way, of which a tenant can have %d; try again when one has ended", tenantUploads)
	}
	r.cleanUps = append(r.cleanUps, release)
	defer r.setReadTime(uploadTime)()
	f := &form{Values: url.Values{}}
	if err := r.readParts(parts, f, limit); err != nil {
		return nil, err
	}
	if r.consumed = true; f.code.Archive == nil {
		return nil, noArchive
	}
	r.limitWork()
	return f, nil
}

func (r *request) readParts(parts *multipart.Reader, f *form, limit int64) error {
	room := int64(maxFields)
	for range maxParts {
		part, err := parts.NextPart()
		switch {
		case err == io.EOF: //nolint:errorlint // a wrapped one means that the form was cut short
			return nil
		case err != nil:
			return brokenForm(err)
		case part.FormName() == archiveField && f.code.Archive == nil:
			if f.code.Archive, err = r.spool(part, limit); err != nil {
				return err
			}
			f.code.Filename = part.FileName()
			continue
		}
		value, err := io.ReadAll(io.LimitReader(part, room+1))
		if room -= int64(len(value)); err != nil {
			return brokenForm(err)
		}
		if room < 0 {
			break
		}
		f.Add(part.FormName(), strings.TrimSpace(string(value)))
	}
	return refusal.Invalid("beside one zip in the field archive, a form can have %d fields of %d KiB together", maxParts, maxFields>>10)
}

func brokenForm(err error) error {
	return refusal.Invalid("the multipart form could not be read (%.200v); send it again", err)
}

func archiveTooLarge(limit int64) error {
	size := strconv.FormatInt(limit, 10) + " bytes"
	if limit%(1<<20) == 0 {
		size = strconv.FormatInt(limit>>20, 10) + " MiB"
	}
	return refusal.New(http.StatusRequestEntityTooLarge, "the archive is over the limit of %s; leave out what the function does not need, and let the build install dependencies", size)
}

func (r *request) spool(content io.Reader, limit int64) (*io.SectionReader, error) {
	spooled, err := os.CreateTemp(r.server.Scratch, "upload")
	if err != nil {
		return nil, refusal.Unavailable("the console's disk", err)
	}
	r.cleanUps = append(r.cleanUps, func() { _ = spooled.Close() })
	_ = os.Remove(spooled.Name())
	size, err := io.Copy(spooled, io.LimitReader(content, limit+1))
	switch {
	case errors.As(err, new(*fs.PathError)):
		return nil, refusal.Unavailable("the console's disk", err)
	case err != nil:
		return nil, brokenForm(err)
	case size > limit:
		return nil, archiveTooLarge(limit)
	}
	return io.NewSectionReader(spooled, 0, size), nil
}

// slots counts the uploads that are under way.
type slots struct {
	mu       sync.Mutex
	all      int
	byTenant map[string]int
}

func (s *slots) take(namespace string) (release func(), ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.all == allUploads || s.byTenant[namespace] == tenantUploads {
		return nil, false
	}
	if s.byTenant == nil {
		s.byTenant = map[string]int{}
	}
	s.all++
	s.byTenant[namespace]++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.all--
		if s.byTenant[namespace]--; s.byTenant[namespace] == 0 {
			delete(s.byTenant, namespace)
		}
	}, true
}
