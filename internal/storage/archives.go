// Package storage keeps archives, and serves them through Fission's storage API.
//
// An archive's id is random. Its blob is stored under "v1/", the version of the
// format: the bytes as they were sent.
package storage

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"strings"

	"gocloud.dev/blob"
	"gocloud.dev/blob/fileblob"
	"gocloud.dev/gcerrors"

	"github.com/tenon-faas/tenon/internal/archive"
)

const (
	keyPrefix = "v1/archives/"
	// Path is where the storage API is served.
	Path = "/v1/archive"
)

// ErrNotFound is returned for an id that names no archive.
var ErrNotFound = errors.New("no such archive")

// ErrTooLarge is returned for an archive over the limit.
var ErrTooLarge = fmt.Errorf("the archive is over the limit of %d MiB", archive.MaxPacked>>20)

var idPattern = regexp.MustCompile(`^[a-z2-7]{26}$`)

// Archives is a store of archives.
type Archives struct {
	bucket *blob.Bucket
	// flush makes a written blob durable.
	flush func(key string) error
}

// OpenDir opens the archives in a directory.
func OpenDir(dir string) (*Archives, error) {
	bucket, err := fileblob.OpenBucket(dir, &fileblob.Options{
		CreateDir: true, DirFileMode: 0o700, NoTempDir: true, Metadata: fileblob.MetadataDontWrite,
	})
	return &Archives{bucket: bucket, flush: func(key string) error { return flushFile(dir, key) }}, err
}

// Close releases the store.
func (a *Archives) Close() error { return a.bucket.Close() }

// Put stores an archive, and returns its id and SHA-256.
func (a *Archives) Put(ctx context.Context, content io.Reader) (id, sum string, err error) {
	id = strings.ToLower(rand.Text()[:26])
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	w, err := a.bucket.NewWriter(ctx, keyPrefix+id, &blob.WriterOptions{ContentType: "application/octet-stream"})
	if err != nil {
		return "", "", err
	}
	if sum, err = Copy(w, content); err != nil {
		abort()
		_ = w.Close()
		return "", "", err
	}
	if err := w.Close(); err != nil {
		return "", "", err
	}
	return id, sum, a.flush(keyPrefix + id)
}

// Copy copies an archive, within the size limit, and returns its SHA-256.
func Copy(to io.Writer, from io.Reader) (sum string, err error) {
	hash := sha256.New()
	n, err := io.Copy(io.MultiWriter(to, hash), io.LimitReader(from, archive.MaxPacked+1))
	if n > archive.MaxPacked {
		err = ErrTooLarge
	}
	return hex.EncodeToString(hash.Sum(nil)), err
}

// Open returns an archive's content.
func (a *Archives) Open(ctx context.Context, id string) (io.ReadCloser, error) {
	if !idPattern.MatchString(id) {
		return nil, ErrNotFound
	}
	r, err := a.bucket.NewReader(ctx, keyPrefix+id, nil)
	if err != nil {
		return nil, translate(err)
	}
	return r, nil
}

// Delete removes an archive.
func (a *Archives) Delete(ctx context.Context, id string) error {
	if !idPattern.MatchString(id) {
		return ErrNotFound
	}
	return translate(a.bucket.Delete(ctx, keyPrefix+id))
}

// List returns every id.
func (a *Archives) List(ctx context.Context) ([]string, error) {
	ids := []string{}
	for objects := a.bucket.List(&blob.ListOptions{Prefix: keyPrefix}); ; {
		object, err := objects.Next(ctx)
		if errors.Is(err, io.EOF) {
			return ids, nil
		}
		if err != nil {
			return nil, err
		}
		if id := strings.TrimPrefix(object.Key, keyPrefix); idPattern.MatchString(id) {
			ids = append(ids, id)
		}
	}
}

func translate(err error) error {
	if gcerrors.Code(err) == gcerrors.NotFound {
		return ErrNotFound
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
