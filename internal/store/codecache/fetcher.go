// Package codecache fetches the archives of Packages and versions, and keeps them unpacked for instances to run.
//
// An archive is used only once it matches its checksum, if it has one, and the limits of the tenant's plan. When the
// disk runs short, idle code of the largest tenant is evicted first. Code in use is never evicted.
// An entry may also have compiled forms, which are made in the background and evicted with it.
package codecache

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/datadir"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/store/unzip"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/egress"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

const (
	downloadTimeout = 5 * time.Minute
	maxHeaderBytes  = 256 << 10
)

// Store holds the archives that were uploaded or built.
type Store interface {
	Open(ctx context.Context, id string) (io.ReadCloser, error)
}

// Fetcher reads archives from wherever a Package says they are.
type Fetcher struct {
	Store Store
	// Dialer returns the dialer that enforces a tenant's network rules. A URL is fetched through it.
	Dialer func(tenant.Tenant) egress.Dial
	// Plans give the limits of a tenant's archives. With nil, only the limits for all archives apply.
	Plans *tenant.Plans
	// Scratch is a directory for downloads.
	Scratch string
}

// Read calls use with the content of an archive, once that is known to match its checksum and the tenant's plan.
func (f *Fetcher) Read(
	ctx context.Context, t tenant.Tenant, a *fissionv1.Archive, use func(*io.SectionReader) error,
) error {
	return f.readWithin(ctx, t, a, f.limits(t), use)
}

func (f *Fetcher) limits(t tenant.Tenant) plan.Archives {
	if f.Plans == nil {
		return plan.Archives{}
	}
	return f.Plans.Of(t).Archives
}

// Quota returns the quota that the tenant's uploads are charged to.
func (f *Fetcher) Quota(t tenant.Tenant) blobs.Quota {
	q := blobs.Quota{Namespace: t.Name}
	if f.Plans != nil {
		q.Limit = f.Plans.Of(t).Quotas.Storage
	}
	return q
}

func (f *Fetcher) readWithin(
	ctx context.Context, t tenant.Tenant, a *fissionv1.Archive, allowed plan.Archives,
	use func(*io.SectionReader) error,
) error {
	limits := unzip.LimitsOf(allowed)
	checked := func(content *io.SectionReader) error {
		if err := checkLimits(content, allowed); err != nil {
			return err
		}
		return use(content)
	}
	if len(a.Literal) > 0 {
		return checked(io.NewSectionReader(bytes.NewReader(a.Literal), 0, int64(len(a.Literal))))
	}
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	content, err := f.open(ctx, t, a)
	if err != nil {
		return fmt.Errorf("fetch the archive: %w", err)
	}
	defer content.Close()
	file, err := blobs.Spool(f.Scratch, datadir.Guard(f.Scratch, io.LimitReader(content, limits.Largest()+1)))
	if err != nil {
		return fmt.Errorf("fetch the archive: %w", err)
	}
	defer file.Close()
	// A download that was cut off at the limit has the wrong sum, and is refused for its size below.
	truncated := file.Size() > limits.Largest()
	// The error leaves out the real sum, because knowing both id and sum is what proves that an archive is the tenant's
	// own.
	if !truncated && a.Checksum.Sum != "" && !strings.EqualFold(a.Checksum.Sum, file.Sum) {
		return errors.New("the archive does not match checksum.sum; set that to the archive's SHA-256")
	}
	return checked(file.SectionReader)
}

// checkLimits refuses an archive that exceeds a limit of its tenant's plan.
func checkLimits(content *io.SectionReader, allowed plan.Archives) error {
	if allowed == (plan.Archives{}) {
		return nil
	}
	if err := unzip.LimitsOf(allowed).Check(content); err != nil {
		return fmt.Errorf("%w, which the tenant's plan sets; leave out what the function does not need", err)
	}
	return nil
}

func (f *Fetcher) open(ctx context.Context, t tenant.Tenant, a *fissionv1.Archive) (io.ReadCloser, error) {
	if id, ok := blobs.ID(a.URL); ok {
		if a.Checksum.Sum == "" {
			return nil, errors.New("an archive in Tenon's storage needs its SHA-256 in checksum.sum")
		}
		content, err := f.Store.Open(ctx, id)
		if err != nil && !errors.Is(err, blobs.ErrNotFound) {
			err = UnavailableError{err}
		}
		return content, err
	}
	id, inherited := blobs.InheritedID(t.Name, a.URL)
	if !inherited {
		return f.download(ctx, t, a.URL)
	}
	content, err := f.Store.Open(ctx, id)
	if err == nil {
		return content, nil
	}
	// There is no migrated copy. Fission's storage may still be running, or the URL may only look like one of
	// Fission's.
	content, failure := f.download(ctx, t, a.URL)
	switch {
	case failure == nil:
		return content, nil
	case errors.Is(err, blobs.ErrNotFound):
		return nil, fmt.Errorf("%w; if it lay in Fission's storage, "+
			"tenon migrate has not copied it for this namespace, so upload it again", failure)
	}
	return nil, err
}

func (f *Fetcher) download(ctx context.Context, t tenant.Tenant, address string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	// The transport has no proxy and only the tenant's dialer, so the tenant's rules apply to every redirect too.
	client := http.Client{Transport: &http.Transport{
		DialContext:       f.Dialer(t),
		DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: maxHeaderBytes,
	}}
	response, err := client.Do(request)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return nil, wrapped.Err // without the URL, which may hold a signature
	}
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, errors.Join(fmt.Errorf("%s answered %s", request.URL.Host, response.Status), response.Body.Close())
	}
	if response.ContentLength > unzip.MaxPacked {
		return nil, errors.Join(blobs.ErrTooLarge, response.Body.Close())
	}
	return response.Body, nil
}
