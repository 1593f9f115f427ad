// Package blobs stores archives of code in a directory or an S3 bucket, and serves them through Fission's storage API.
//
// [Archives] holds the bytes. [Store] adds quotas and garbage collection, and never erases an archive that a Package or
// a version names. Other roles reach it with a [Client], and the CLI with a [Remote].
//
// An archive's id is random, unless it came from Fission. The version of the format is in the file VERSION of the
// bucket or the data directory. The format is:
//
//	v1/archives/<id>              the bytes as they were sent
//	v1/sums/<id>                  their SHA-256, which saves reading them
//	v1/marks/<id>.<kind>.<time>   empty; see mark
package blobs

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tenon-faas/tenon/internal/store/unzip"
)

const (
	archivePrefix = "v1/archives/"
	sumPrefix     = "v1/sums/"
	// Path is where the storage API is served.
	Path = "/v1/archive"
)

// ErrNotFound is returned for an id that names no archive.
var ErrNotFound = errors.New("no such archive")

// ErrUnavailable is wrapped when storage does not answer, or its bucket does not serve it.
var ErrUnavailable = errors.New("storage is unavailable")

// ErrTooLarge is returned for an archive over the limit.
var ErrTooLarge = fmt.Errorf("the archive is over the limit of %d MiB", unzip.MaxPacked>>20)

var idPattern = regexp.MustCompile(`^[a-z2-7]{26}$`)

// Archives reads, writes and deletes archives. It knows nothing of tenants, or of what names an archive.
type Archives struct {
	backend *backend
	// upload stores a blob durably, all or nothing, and returns its SHA-256.
	upload    func(ctx context.Context, key string, content io.Reader) (sum string, err error)
	sizeIndex sizeIndex
}

// Close releases the store.
func (a *Archives) Close() error { return a.backend.bucket.Close() }

// Put stores an archive, and returns its id and SHA-256.
func (a *Archives) Put(ctx context.Context, content io.Reader) (id, sum string, err error) {
	id = strings.ToLower(rand.Text()[:26])
	if sum, err = a.store(ctx, id, content); err != nil {
		return "", "", err
	}
	return id, sum, nil
}

func (a *Archives) store(ctx context.Context, id string, content io.Reader) (sum string, err error) {
	var size counter
	if sum, err = a.upload(ctx, archivePrefix+id, io.TeeReader(content, &size)); err != nil {
		return "", err
	}
	a.sizeIndex.add(id, int64(size))
	_ = a.backend.write(ctx, sumPrefix+id, sum) // if this fails, Archives.sum hashes the archive again
	return sum, nil
}

// Copy copies an archive, within the size limit, and returns its SHA-256.
func Copy(to io.Writer, from io.Reader) (sum string, err error) {
	hash := sha256.New()
	n, err := io.Copy(io.MultiWriter(to, hash), io.LimitReader(from, unzip.MaxPacked+1))
	if n > unzip.MaxPacked {
		err = ErrTooLarge
	}
	return hex.EncodeToString(hash.Sum(nil)), err
}

// Open returns an archive's content.
func (a *Archives) Open(ctx context.Context, id string) (io.ReadCloser, error) {
	if !ValidID(id) {
		return nil, ErrNotFound
	}
	return a.backend.open(ctx, archivePrefix+id)
}

// sum returns an archive's SHA-256.
func (a *Archives) sum(ctx context.Context, id string) (string, error) {
	sum, err := a.backend.read(ctx, sumPrefix+id)
	if len(sum) == hex.EncodedLen(sha256.Size) || err != nil && !errors.Is(err, ErrNotFound) {
		return sum, err
	}
	content, err := a.Open(ctx, id)
	if err != nil {
		return "", err
	}
	defer content.Close()
	return Copy(io.Discard, content)
}

// Delete removes an archive, whatever names it.
func (a *Archives) Delete(ctx context.Context, id string) error {
	if !ValidID(id) {
		return ErrNotFound
	}
	if err := ignoreNotFound(a.backend.delete(ctx, sumPrefix+id)); err != nil {
		return err
	}
	err := a.backend.delete(ctx, archivePrefix+id)
	if err == nil {
		a.sizeIndex.remove(id)
	}
	return err
}

// List returns every id.
func (a *Archives) List(ctx context.Context) ([]string, error) {
	sizes, err := a.backend.list(ctx, archivePrefix)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(sizes, func(name string, _ int64) bool { return !ValidID(name) })
	ids := slices.AppendSeq([]string{}, maps.Keys(sizes))
	slices.Sort(ids)
	a.sizeIndex.reset(sizes)
	return ids, nil
}

// ignoreNotFound returns err, or nil for ErrNotFound.
func ignoreNotFound(err error) error {
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// URL returns what a Package writes to name an archive. Only the path and id count.
func URL(id string) string { return "http://storagesvc.fission" + Path + "?id=" + id }

// ID returns the id in a Package's URL, if that names an archive in a store like this one.
func ID(rawURL string) (string, bool) {
	u, err := url.Parse(rawURL)
	if err != nil || u.Path != Path {
		return "", false
	}
	id := u.Query().Get("id")
	return id, idPattern.MatchString(id)
}
